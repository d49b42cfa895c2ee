// Objects that several releases of one plan will create. Each preview alone finds the name free.
import type { UpgradeResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { identityOfRef, type ObjectRef } from '../manifest/object.ts';
import type { PlannedRelease } from './model.ts';
import { withRisks } from './together.ts';

type Risks = UpgradeResult['attention'];

/** Any of them may come second, so each gets the risk. */
export function withSharedObjects(
  planned: PlannedRelease[],
  takesOwnership: (release: PlannedRelease, index: number) => boolean,
): PlannedRelease[] {
  const createdBy = ({ upgrade }: PlannedRelease) =>
    (upgrade?.objects ?? []).filter(({ status, name }) => status === 'extra' && name);
  const keyOf = ({ context }: PlannedRelease, object: ObjectRef) => `${context} ${identityOfRef(object)}`;
  const creators = groupBy(
    planned.flatMap((release) => createdBy(release).map((object) => ({ release, object }))),
    ({ release, object }) => keyOf(release, object),
  );
  return planned.map((release, index) => {
    const { upgrade } = release;
    if (!upgrade) return release;
    const takesOver = takesOwnership(release, index);
    const id = takesOver ? 'overwrite' : 'failure';
    const told = new Set(upgrade.attention.flatMap((risk) => (risk.id === id && risk.object) || []).map(identityOfRef));
    const risks = createdBy(release).flatMap(({ apiVersion, kind, namespace, name }): Risks => {
      const object = { apiVersion, kind, namespace, name };
      const others = (creators.get(keyOf(release, object)) ?? []).filter((each) => each.release !== release);
      if (others.length === 0 || told.has(identityOfRef(object))) return [];
      const names = someOf(others.map((each) => releaseLabel(each.release)));
      const message = `it is also new in ${names}, and whichever comes second ${takesOver ? 'takes it over' : 'fails on it'}`;
      return [{ id, object, message, remedy: 'rename it, or leave it to one release' }];
    });
    return withRisks(release, risks);
  });
}
