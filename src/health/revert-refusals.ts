// The edits that `revert` would refuse to undo, so that no remedy advises it for them.
import { reversed } from '../compare/sides.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { groupBy } from '../core/collections.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, identityOf, identityOfRef } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Effect } from '../risk/effect.ts';
import { rulingOn } from '../risk/rulings.ts';
import { assessIn } from '../survey/survey.ts';
import { isRevertible } from './conflict-remedies.ts';
import type { Inspected } from './model.ts';

export async function revertRefusals(
  snapshot: Snapshot,
  { current, objects, observed }: Inspected,
): Promise<(object: KubeObject, path: FieldPath) => boolean> {
  const entries = byObject(observed);
  const effects = objects.flatMap(({ ref, findings = [] }): Effect[] => {
    const { object, resource, live } = entries.get(identityOfRef(ref)) ?? {};
    const drift = findings.filter(isRevertible);
    if (!object || !live || drift.length === 0) return [];
    const after = undoChanges(live, drift);
    return [{ action: 'update', object, resource, before: live, after, changes: drift.map(reversed), drift }];
  });
  const risks = await assessIn(snapshot, { release: current.release, revisions: [current], ownsAll: true }, effects);
  const refused = groupBy(
    risks.filter((risk) => rulingOn(risk, { command: 'revert', flags: [] }) === 'refused'),
    ({ object }) => (object ? identityOfRef(object) : ''),
  );
  return (object, field) =>
    (refused.get(identityOf(object)) ?? []).some(
      ({ facts: { paths } }) => !paths || new PathSet(paths.map((path) => ({ path }))).overlaps(field),
    );
}
