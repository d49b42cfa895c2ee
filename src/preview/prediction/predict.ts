// Each object as it will be stored, worked out by reading alone.
import type { Change } from '../../compare/changes.ts';
import { findChanges } from '../../compare/changes.ts';
import type { Shape } from '../../compare/shape.ts';
import { reversed } from '../../compare/sides.ts';
import { withoutStaleOwners } from '../../compare/stale-owners.ts';
import { undoChanges } from '../../compare/undo-changes.ts';
import type { JsonObject } from '../../core/json.ts';
import { dig, jsonEqual, listAt, objectAt, own } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet, valueAt } from '../../manifest/field-path.ts';
import { isClaim } from '../../manifest/kinds.ts';
import { hasNodePorts, keepsNodePort } from '../../manifest/node-ports.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import type { Blame, FieldFault } from '../../risk/failures.ts';
import { CONFLICT, faultFacts, IMMUTABLE, NO_PATCH, REJECTED } from '../../risk/failures.ts';
import { findErasedAssignments, findImmutable } from '../../risk/immutable.ts';
import { findInvalidValues } from '../../risk/invalid-values.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { riskOf } from '../../risk/risk.ts';
import type { Method, Prediction } from '../model.ts';
import type { PatchSides } from './client-side-patch.ts';
import { findUnpatchable, patched } from './client-side-patch.ts';
import { findInvalidName } from './invalid-names.ts';
import { findRefusedValues } from './refused-values.ts';
import { applyServerSide } from './server-side-apply.ts';
import { findDroppedVersions, findInvalid } from './validation.ts';

export interface Sides {
  /** As Helm sends it. */
  next: KubeObject;
  recorded?: KubeObject;
  live?: KubeObject;
  /** The fields that an admission webhook changed in the last write. */
  admitted?: { path: FieldPath }[];
}

export function predictWrite({ next, recorded, live, admitted = [] }: Sides, method: Method, shape: Shape): Prediction {
  const refusalsOf = (stored: KubeObject) =>
    findRefusedValues({ next, live, stored }, method, shape).flatMap(([blame, faults]) =>
      rejectionOf(next, faults, blame),
    );
  if (!live) {
    const failures = [
      ...refusalsOf(next),
      ...rejectionOf(next, [...findInvalidName(next), ...findInvalidValues(next), ...findInvalid(next)], 'chart'),
    ];
    return { stored: next, changes: [], failures, shape };
  }
  const { stored: sent, conflicts = [] } =
    method.kind === 'apply'
      ? applyServerSide(next, live, shape, method)
      : { stored: method.kind === 'replace' ? next : patched({ next, recorded, live }, method) };
  const merged = withItsAddress(sent, live);

  // A webhook that is sent the same again is taken to answer the same. A claim gets its default class only once.
  const recurring = admitted.filter(({ path }) => !(isClaim(live) && path[1] === 'storageClassName'));
  const asked = new PathSet(recorded && admitted.length > 0 ? findChanges(recorded, next, 'neither', shape) : []);
  const setAgain = new PathSet(recurring.filter(({ path }) => !asked.overlaps(path)));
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
    .map(reversed)
    .concat(reassignedNodePorts(stored, live));
  const unforced = method.forceConflicts ? [] : conflicts;
  const owned = unforced.map(({ path, managers }) => ({ path, message: `is owned by ${managers.join(' and ')}` }));
  const managers = unforced.flatMap((conflict) => conflict.managers);
  const isStale =
    recorded !== undefined &&
    unforced.length > 0 &&
    applyServerSide(next, withoutStaleOwners(recorded, live, method.takesOver, shape), shape, method).conflicts
      .length === 0;
  const failures = [
    ...(method.kind === 'patch' ? unpatchabilityOf({ next, recorded, live }) : []),
    ...(owned.length > 0 ? [riskOf(CONFLICT, next, { ...faultFacts(owned), managers, isStale })] : []),
    ...immutabilityOf(live, [...findImmutable(changes, live), ...findErasedAssignments(merged, live)], stored),
    ...refusalsOf(merged),
    ...rejectionOf(next, findInvalidValues(stored, live), 'chart'),
    ...rejectionOf(next, findDroppedVersions(stored, live), 'stored-version'),
    ...rejectionOf(
      next,
      changes.length > 0 ? findInvalid(stored) : [],
      findInvalid(next).length > 0 ? 'chart' : 'merge',
    ),
  ];
  return { stored, changes, failures, shape };
}

export function rejectionOf(object: KubeObject, faults: FieldFault[], blame: Blame): Obstacle[] {
  return faults.length > 0 ? [riskOf(REJECTED, object, { ...faultFacts(faults), blame })] : [];
}

function unpatchabilityOf(sides: PatchSides): Obstacle[] {
  const faults = findUnpatchable(sides).map(({ path, key }) => ({ path, message: `has an entry without ${key}` }));
  return faults.length > 0 ? [riskOf(NO_PATCH, sides.next, faultFacts(faults))] : [];
}

export function immutabilityOf(live: KubeObject, faults: FieldFault[], next?: KubeObject): Obstacle[] {
  return faults.length > 0 ? [riskOf(IMMUTABLE, live, { ...faultFacts(faults), live, next })] : [];
}

/** The fields on which a write fails for one of these reasons. */
export function failingFields(prediction: Prediction | undefined, fits: (failure: Obstacle) => boolean): PathSet {
  const paths = (prediction?.failures ?? []).filter(fits).flatMap(({ facts }) => facts.paths ?? []);
  return new PathSet(paths.map((path) => ({ path })));
}

/** A port without a node port is no change, unless the server has to assign it another. */
function reassignedNodePorts(next: KubeObject, live: KubeObject): Change[] {
  if (!hasNodePorts(live) || !hasNodePorts(next)) return [];
  const unnumbered = listAt(next.spec, 'ports').flatMap((port) => (own(port, 'nodePort') ? [] : [own(port, 'name')]));
  return listAt(live.spec, 'ports').flatMap((item, index): Change[] => {
    const { port, protocol, name, nodePort: from } = objectAt(item);
    const path = ['spec', 'ports', { keys: { port, protocol }, index, item }, 'nodePort'];
    return from && unnumbered.includes(name) && !keepsNodePort(next, item) ? [{ path, change: 'removed', from }] : [];
  });
}

/** However a Service is written, the server keeps its address, or its `None`, unless it becomes an ExternalName. */
function withItsAddress(next: KubeObject, live: KubeObject): KubeObject {
  const { clusterIP, clusterIPs } = groupKind(live) === 'Service' ? objectAt(live, 'spec') : ({} as JsonObject);
  return clusterIP && !dig(next, 'spec', 'clusterIP') && dig(next, 'spec', 'type') !== 'ExternalName'
    ? { ...next, spec: { ...objectAt(next, 'spec'), clusterIP, clusterIPs } }
    : next;
}
