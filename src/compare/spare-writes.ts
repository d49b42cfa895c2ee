// A removal leaves no manager behind, but it raises a custom resource's generation. A write-back raises it only after a
// write of the installer that gave it something to respell or drop.
import { isZero, type Json, jsonEqual, own } from '../core/json.ts';
import { valueAt } from '../manifest/field-path.ts';
import { createdAt, type KubeObject, type ManagedFieldsEntry } from '../manifest/object.ts';
import { type InstallHistory, lastInstalledAt } from './admission.ts';
import { type Change, findChanges } from './changes.ts';
import { isWrittenBack } from './controllers/write-back.ts';
import { type DriftedObject, scaledPathOf } from './expected.ts';
import { managersOf, REVERT_MANAGER } from './managed-fields.ts';

const specWritersOf = ({ live, installers }: DriftedObject) =>
  (live.metadata.managedFields ?? []).filter(
    ({ manager = '', fieldsV1 }) => !installers.has(manager) && own(fieldsV1, 'f:spec') !== undefined,
  );

/** A write to `scale` sends one number, and an apply drops a field only from a part that it takes whole. */
const mayDropFields = (entry: ManagedFieldsEntry, changes: Change[], live: KubeObject) =>
  !entry.subresource &&
  (entry.operation !== 'Apply' ||
    changes.some(
      ({ change, path }) => change === 'removed' && managersOf(live, path).some((owner) => owner.entry === entry),
    ));

/**
 * Whether the object shows a write beyond those. False where another writer may have raised the generation any number of
 * times. Without the history it errs towards true, which has the history read.
 */
export function hasSpareWrite(changes: Change[], subject: DriftedObject, revision: number, history?: InstallHistory) {
  const { live, shape, installers } = subject;
  const { generation = 0, managedFields = [] } = live.metadata;
  const others = specWritersOf(subject);
  if (others.length > 0 && !others.some((entry) => mayDropFields(entry, changes, live))) return true;
  const installedAt = lastInstalledAt(subject);
  const isCountable =
    // Flux also writes between revisions, to correct drift.
    !(installers.has('helm-controller') && history && !(installedAt <= Date.parse(history.recordedAt ?? ''))) &&
    !wasScaled(subject) &&
    others.every(({ manager, subresource }) => manager !== REVERT_MANAGER && !subresource) &&
    changes.every((change) => change.path[0] === 'metadata' || isWrittenBack(change, live, shape));
  if (!isCountable) return false;

  const writtenBackAt = Math.max(...others.map(({ time }) => Date.parse(time ?? '')));
  if (!history) {
    const revisions = installedAt > createdAt(live) && !(writtenBackAt < installedAt) ? revision : 1;
    return generation > revisions * (1 + others.length);
  }
  const writes = installerWrites(subject, revision, history);
  const isApplied = managedFields.some(
    ({ manager = '', operation }) => installers.has(manager) && operation === 'Apply',
  );
  // An apply puts a dropped zero back in every upgrade. Helm 3 patches only what differs between two manifests.
  const made = writes.filter(({ start, isChanged }) => (isApplied ? !(start > installedAt) : isChanged));
  const answered = made.filter(({ start, sendsZero }) => isApplied || sendsZero || !(start > writtenBackAt));
  if (generation > made.length + answered.length * others.length) return true;

  // An operator that drops the zero would have had to do so after each later apply, which takes more than one write.
  const later = writes.filter(({ start }) => isApplied && start > writtenBackAt);
  const needsMore = later.length > 1 || later.some(({ isChanged }) => !isChanged);
  return needsMore && generation === writes.filter(({ isChanged }) => isChanged).length + others.length + 1;
}

/** Whoever scales a resource takes its count from the installer. */
function wasScaled({ live, shape, installers }: DriftedObject): boolean {
  const path = scaledPathOf(shape);
  const owners = managersOf(live, path);
  return (
    valueAt(live, path) !== undefined && (owners.length === 0 || owners.some(({ manager }) => !installers.has(manager)))
  );
}

const holdsZero = (value: Json | undefined): boolean =>
  value !== undefined && (isZero(value) || (typeof value === 'object' && Object.values(value ?? {}).some(holdsZero)));

/** One for each revision. Of a revision that is not stored, the most is assumed. */
function installerWrites({ recorded, shape }: DriftedObject, revision: number, { others, starts }: InstallHistory) {
  const objects = new Map<number, KubeObject | undefined>(others.map((other) => [other.revision, other.object]));
  objects.set(revision, recorded);
  return Array.from({ length: Math.max(...objects.keys()) }, (_, index) => {
    const [before, after] = [objects.get(index), objects.get(index + 1)];
    const isKnown = objects.has(index) && objects.has(index + 1);
    const changes = before && after && findChanges(before, after, 'neither', shape);
    return {
      start: (after && starts?.get(index + 1)) ?? Number.NaN,
      isChanged: !isKnown || !jsonEqual(before?.spec, after?.spec),
      // A patch replaces a list whole, with its zeros.
      sendsZero:
        changes?.some(({ path, to }) => holdsZero(to) || path.some((step) => typeof step !== 'string')) ?? true,
    };
  });
}
