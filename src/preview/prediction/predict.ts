// Each object as it will be stored, worked out by reading alone.
import { builtinShape } from '../../compare/builtin-shapes.ts';
import type { Change } from '../../compare/changes.ts';
import { findChanges } from '../../compare/changes.ts';
import type { Shape } from '../../compare/shape.ts';
import { reversed } from '../../compare/sides.ts';
import { undoChanges } from '../../compare/undo-changes.ts';
import type { JsonObject } from '../../core/json.ts';
import { dig, jsonEqual, objectAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet, valueAt } from '../../manifest/field-path.ts';
import { withoutMarks } from '../../manifest/marks.ts';
import { mergePatch, withPatch } from '../../manifest/merge-patch.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, groupOf } from '../../manifest/object.ts';
import type { FieldFault } from '../../risk/failures.ts';
import { CONFLICT, faultFacts, IMMUTABLE, REJECTED } from '../../risk/failures.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { riskOf } from '../../risk/risk.ts';
import type { Method, Prediction } from '../model.ts';
import { findImmutable } from './immutable.ts';
import { applyServerSide } from './server-side-apply.ts';
import { mergeStrategically } from './strategic-merge.ts';
import { findInvalid } from './validation.ts';

export interface Sides {
  /** As Helm sends it. */
  next: KubeObject;
  recorded?: KubeObject;
  live?: KubeObject;
  /** Where a webhook had its say in the last write. */
  admitted?: { path: FieldPath }[];
}

// Helm has no Go types for these, and so treats them as custom resources.
const UNTYPED_GROUPS = ['apiextensions.k8s.io', 'apiregistration.k8s.io'];

/** For a kind that is not built in, Helm sends only what changed between the revisions, and never looks at the live object. */
export function patched(recorded: KubeObject, next: KubeObject, live: KubeObject): KubeObject {
  const shape = UNTYPED_GROUPS.includes(groupOf(next)) ? undefined : builtinShape(next);
  if (shape) return mergeStrategically(withoutMarks(recorded), next, live, shape);
  return withPatch(live, mergePatch(withoutMarks(recorded), next)) as KubeObject;
}

export function predictWrite({ next, recorded, live, admitted = [] }: Sides, method: Method, shape: Shape): Prediction {
  if (!live) return { stored: next, changes: [], failures: rejectionOf(next, findInvalid(next), 'chart'), shape };
  const { stored: merged, conflicts = [] } =
    method.kind === 'apply'
      ? applyServerSide(next, live, shape, method.takesOver)
      : { stored: method.kind === 'replace' ? replaced(next, live) : patched(recorded ?? next, next, live) };

  // A webhook that is sent the same again is taken to answer the same.
  const asked = new PathSet(recorded && admitted.length > 0 ? findChanges(recorded, next, 'neither', shape) : []);
  const setAgain = new PathSet(admitted.filter(({ path }) => !asked.overlaps(path)));
  const undone =
    admitted.length > 0
      ? findChanges(live, merged, 'neither', shape).filter(({ path }) => setAgain.overlaps(path))
      : [];
  const stored = undone.length > 0 ? undoChanges(merged, undone) : merged;

  // What the server dropped last time, it drops again.
  const isDropped = ({ path, undeclared }: Change) =>
    undeclared && jsonEqual(valueAt(recorded, path), valueAt(next, path));
  const changes = findChanges(stored, live, 'second', shape)
    .filter((change) => !isDropped(change))
    .map(reversed);
  const unforced = method.forceConflicts ? [] : conflicts;
  const owned = unforced.map(({ path, managers }) => ({ path, message: `is owned by ${managers.join(' and ')}` }));
  const managers = unforced.flatMap((conflict) => conflict.managers);
  const failures = [
    ...(owned.length > 0 ? [riskOf(CONFLICT, next, { ...faultFacts(owned), managers })] : []),
    ...immutabilityOf(live, findImmutable(changes, live)),
    ...rejectionOf(next, changes.length > 0 ? findInvalid(stored) : [], 'merge'),
  ];
  return { stored, changes, failures, shape };
}

export function rejectionOf(object: KubeObject, faults: FieldFault[], blame: 'chart' | 'merge'): Obstacle[] {
  return faults.length > 0 ? [riskOf(REJECTED, object, { ...faultFacts(faults), blame })] : [];
}

export function immutabilityOf(live: KubeObject, faults: FieldFault[]): Obstacle[] {
  return faults.length > 0 ? [riskOf(IMMUTABLE, live, { ...faultFacts(faults), live })] : [];
}

/** The fields on which a write fails for one of these reasons. */
export function failingFields(prediction: Prediction | undefined, fits: (failure: Obstacle) => boolean): PathSet {
  const paths = (prediction?.failures ?? []).filter(fits).flatMap(({ facts }) => facts.paths ?? []);
  return new PathSet(paths.map((path) => ({ path })));
}

/** The server keeps what it has assigned to a Service, and nothing else. */
function replaced(next: KubeObject, live: KubeObject): KubeObject {
  const { clusterIP, clusterIPs } = groupKind(live) === 'Service' ? objectAt(live, 'spec') : ({} as JsonObject);
  return clusterIP && !dig(next, 'spec', 'clusterIP')
    ? { ...next, spec: { ...objectAt(next, 'spec'), clusterIP, clusterIPs } }
    : next;
}
