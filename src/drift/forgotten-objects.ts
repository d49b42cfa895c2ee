// Finds objects that a failed upgrade left behind, after the record that named them has gone. Only Helm's
// ownership labels and annotations still tie them to the release.
import { unless } from '../cluster/api-error.ts';
import type { Observed } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { isHelmManager, isInteractiveClient, REVERT_MANAGER } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { claimedBy, MANAGED_BY_LABEL, releaseLabel } from '../manifest/marks.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import { annotationOf, createdAt, groupKind, identityOf, refOf } from '../manifest/object.ts';
import type { Release } from '../release/model.ts';
import { newestRecord } from '../release/model.ts';
import { ownershipByMarks } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';

/** Searched besides the kinds that the release has: what runs, what lets traffic in, and what grants rights. */
const ACTIVE_KINDS: KindRef[] = Object.entries({
  'apps/v1': ['Deployment', 'StatefulSet', 'DaemonSet'],
  'batch/v1': ['CronJob'],
  v1: ['Service'],
  'networking.k8s.io/v1': ['Ingress'],
  'rbac.authorization.k8s.io/v1': ['RoleBinding', 'ClusterRoleBinding'],
}).flatMap(([apiVersion, kinds]) => kinds.map((kind) => ({ apiVersion, kind })));

const MARKED = { labelSelector: `${MANAGED_BY_LABEL}=Helm`, metadataOnly: true };
const MOST_NAMESPACES_LISTED_APART = 3;

const namespacesAsked = new WeakMap<Snapshot, Set<string>>();
const byRelease = new WeakMap<KubeObject[], Map<string, KubeObject[]>>();

/**
 * A failed upgrade's record may have been pruned, or deleted and its number used again, as early as revision 2. At
 * revision 1 the search is worth its requests only where the record or an object bears the trace of another revision.
 */
export function mayHaveForgotten(release: Release, observed: Observed[]): boolean {
  const { revision, status, object: record } = newestRecord(release);
  if (revision > 1 || status === 'superseded') return true;
  const writes = record.metadata.managedFields ?? [];
  if (writes.length > 1 && writes.some(({ manager = '' }) => isInteractiveClient(manager))) return true;
  const [start, end = ''] = [createdAt(record), writes.at(-1)?.time];
  const isRewritten = ({ metadata: { managedFields = [], creationTimestamp = '' } }: KubeObject) =>
    managedFields.some(
      ({ manager = '', time = '' }) =>
        time > end && (manager === REVERT_MANAGER || (time > creationTimestamp && isHelmManager(manager))),
    );
  return observed.some(({ live }) => live && (createdAt(live) < start || isRewritten(live)));
}

/** Kinds that this user may not list are passed over. */
export async function findForgottenObjects(
  snapshot: Snapshot,
  release: Release,
  observed: Observed[],
): Promise<ObjectDiff[]> {
  const served = await Promise.all(
    ACTIVE_KINDS.map((kind) => unless(isUserError, snapshot.cluster.discovery.find(kind))),
  );
  const resources = [...served, ...observed.map(({ resource }) => resource)].flatMap((resource) => resource ?? []);
  const lists = [...indexBy(resources, groupKind).values()].map((resource) =>
    markedObjects(snapshot, resource, release),
  );
  const identities = new Set(observed.map(({ object }) => identityOf(object)));
  // Two API groups can serve one object.
  const uids = new Set(observed.map(({ live }) => live?.metadata.uid));
  return (await Promise.all(lists))
    .flat()
    .filter((live) => !identities.has(identityOf(live)) && !uids.has(live.metadata.uid) && isMadeByHelm(live))
    .filter((live) => ownershipByMarks(live, release).verdict === 'ours')
    .map((live) => ({ ref: refOf(live), state: 'extra', isKnownByMarks: true, note: 'left by an earlier revision' }));
}

/** People and controllers copy marks, so the field managers have to show Helm's own write. */
function isMadeByHelm(live: KubeObject): boolean {
  const { managedFields = [], ownerReferences = [], deletionTimestamp } = live.metadata;
  if (deletionTimestamp || ownerReferences.length > 0 || annotationOf(live, 'helm.sh/hook')) return false;
  return managedFields.some(({ manager = '' }) => isHelmManager(manager));
}

/** A check of many namespaces lists each kind once. */
async function markedObjects(snapshot: Snapshot, resource: Resource, release: Release): Promise<KubeObject[]> {
  const asked = (namespacesAsked.get(snapshot) ?? new Set<string>()).add(release.namespace);
  namespacesAsked.set(snapshot, asked);
  const listIn = (namespace: string) => unless(isUserError, snapshot.list(resource, namespace, MARKED));
  const isWide = !resource.namespaced || asked.size > MOST_NAMESPACES_LISTED_APART;
  const found = (isWide && (await listIn(''))) || (resource.namespaced && (await listIn(release.namespace))) || [];
  const grouped =
    byRelease.get(found) ?? groupBy(found, (live) => releaseLabel(claimedBy(live) ?? { name: '', namespace: '' }));
  byRelease.set(found, grouped);
  return (grouped.get(releaseLabel(release)) ?? []).filter(
    ({ metadata }) => !metadata.namespace || metadata.namespace === release.namespace,
  );
}
