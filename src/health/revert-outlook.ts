// What `revert` would refuse to undo, and what the rest would cost, so that no remedy advises it blindly.
import { reversed } from '../compare/sides.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { groupBy, unique } from '../core/collections.ts';
import { someOf } from '../core/text.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Effect } from '../risk/effect.ts';
import { changesIn } from '../risk/effect.ts';
import { riskLine, toRiskResult } from '../risk/risk.ts';
import { rulingOn } from '../risk/rulings.ts';
import { assessIn } from '../survey/survey.ts';
import { isRevertible } from './conflict-remedies.ts';
import { erasesData } from './effects.ts';
import type { Inspected } from './model.ts';

export interface RevertOutlook {
  refuses(object: KubeObject, path: FieldPath): boolean;
  /** What `revert` would warn of. It undoes every edit of the release, so these are of any object. */
  costs: string[];
}

export async function revertOutlook(
  snapshot: Snapshot,
  { current, objects, observed }: Inspected,
): Promise<RevertOutlook> {
  const entries = byObject(observed);
  const effects = objects.flatMap(({ ref, findings = [] }): Effect[] => {
    const { object, resource, live } = entries.get(identityOfRef(ref)) ?? {};
    const drift = findings.filter(isRevertible);
    if (!object || !live || drift.length === 0) return [];
    const after = undoChanges(live, drift);
    return [{ action: 'update', object, resource, before: live, after, changes: drift.map(reversed), drift }];
  });
  const risks = await assessIn(snapshot, { release: current.release, revisions: [current], ownsAll: true }, effects);
  const ruled = groupBy(risks, (risk) => rulingOn(risk, { command: 'revert', flags: [] }));
  const refused = groupBy(ruled.get('refused') ?? [], ({ object }) => (object ? identityOfRef(object) : ''));
  const { namespace } = current.release;
  const audience = { command: 'health', namespace, masker: snapshot.masker } as const;
  const refuses: RevertOutlook['refuses'] = (object, field) =>
    (refused.get(identityOf(object)) ?? []).some(
      ({ facts: { paths } }) => !paths || new PathSet(paths.map((path) => ({ path }))).overlaps(field),
    );
  const erasures = effects.flatMap((effect) => {
    const { object } = effect;
    const erased = changesIn(effect).filter((change) => erasesData(effect, change) && !refuses(object, change.path));
    const keys = unique(erased.map(({ path }) => snapshot.masker.path(path)));
    return keys.length > 0 ? `${nameOf(object, namespace)}: erases ${someOf(keys)}` : [];
  });
  const warnings = (ruled.get('warning') ?? [])
    .filter(({ id }) => id !== 'stale-config')
    .map((risk) => riskLine({ ...toRiskResult(risk, audience), remedy: undefined }, namespace));
  return { refuses, costs: [...erasures, ...warnings] };
}
