// A removal leaves no manager behind, but it raises a custom resource's generation. A write-back raises it only once for
// each write of the installer, since a second one finds nothing to respell.
import { dig, jsonEqual, own } from '../core/json.ts';
import { createdAt, type KubeObject } from '../manifest/object.ts';
import { type InstallHistory, lastInstalledAt } from './admission.ts';
import type { Change } from './changes.ts';
import { isWrittenBack } from './controllers/write-back.ts';
import type { DriftedObject } from './expected.ts';
import { REVERT_MANAGER } from './managed-fields.ts';

/** Whether the generation shows a write beyond those. False where another writer may have raised it any number of times. */
export function hasSpareWrite(changes: Change[], subject: DriftedObject, revision: number, history?: InstallHistory) {
  const { live, shape, installers } = subject;
  const { generation = 0, managedFields = [] } = live.metadata;
  const others = managedFields.filter(
    ({ manager = '', fieldsV1 }) => !installers.has(manager) && own(fieldsV1, 'f:spec') !== undefined,
  );
  const isCountable =
    // Flux also writes between revisions.
    !installers.has('helm-controller') &&
    typeof shape.scaledField !== 'string' &&
    dig(live, 'spec', 'replicas') === undefined &&
    others.every(({ manager, subresource }) => manager !== REVERT_MANAGER && !subresource) &&
    changes.every((change) => change.path[0] === 'metadata' || isWrittenBack(change, live, shape));
  return isCountable && generation > installerWrites(subject, revision, history) * (1 + others.length);
}

/** The most that there can have been. Without the history it may be too few, which has the history read. */
function installerWrites(subject: DriftedObject, revision: number, history?: InstallHistory): number {
  const { recorded, live, installers } = subject;
  if (!history) return lastInstalledAt(subject) > createdAt(live) ? revision : 1;
  const revisions = Math.max(revision, ...history.others.map((other) => other.revision));
  // An apply puts a dropped zero back in every upgrade. Helm 3 patches only what differs between two manifests.
  const isApplied = live.metadata.managedFields?.some(
    ({ manager = '', operation }) => installers.has(manager) && operation === 'Apply',
  );
  if (isApplied) return revisions;
  const specs = new Map<number, KubeObject | undefined>(history.others.map((other) => [other.revision, other.object]));
  specs.set(revision, recorded);
  const unchanged = [...specs].filter(
    ([number, object]) => specs.has(number - 1) && jsonEqual(specs.get(number - 1)?.spec, object?.spec),
  );
  return revisions - unchanged.length;
}
