// Finds objects that a failed upgrade left behind, after the record that named them has gone. Only Helm's
// ownership labels and annotations still tie them to the release. An upgrade that only adds objects, and then fails in a
// hook or is killed, writes neither to the earlier record nor to its objects. So every release is searched.
import { hasStatus, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Located, Observed } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { isHelmManager, OUR_MANAGER } from '../compare/managed-fields.ts';
import { lastHandEditOf } from '../compare/pins.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { indexBy, once } from '../core/collections.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { claimedBy, MANAGED_BY_LABEL, type ReleaseName, releaseLabel } from '../manifest/marks.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import { annotationOf, groupKind, identityOf, refOf } from '../manifest/object.ts';
import { instanceOf } from '../release/hooks.ts';
import type { Release, Revision } from '../release/model.ts';
import { ownershipByMarks, signOfAnotherOwner } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { SharedLists } from './shared-lists.ts';

const kindsIn = (table: Record<string, string[]>): KindRef[] =>
  Object.entries(table).flatMap(([apiVersion, kinds]) => kinds.map((kind) => ({ apiVersion, kind })));

/**
 * The kinds that are searched besides the release's own, since a forgotten one still has an effect: workloads, what
 * scales them or is read by them, and what lets traffic in or grants rights.
 */
const ACTIVE_KINDS = kindsIn({
  'apps/v1': ['Deployment', 'StatefulSet', 'DaemonSet'],
  'batch/v1': ['CronJob'],
  'autoscaling/v1': ['HorizontalPodAutoscaler'],
  'policy/v1': ['PodDisruptionBudget'],
  v1: ['Service', 'ConfigMap', 'Secret', 'PersistentVolumeClaim'],
  'networking.k8s.io/v1': ['Ingress', 'NetworkPolicy'],
  'rbac.authorization.k8s.io/v1': ['RoleBinding', 'ClusterRoleBinding'],
});

/** A record holds no template of a subchart. These are the other kinds that charts usually have a switch for. */
const OPTIONAL_KINDS = kindsIn({
  v1: ['ServiceAccount'],
  'rbac.authorization.k8s.io/v1': ['Role', 'ClusterRole'],
  'monitoring.coreos.com/v1': ['ServiceMonitor', 'PodMonitor', 'PrometheusRule'],
  'gateway.networking.k8s.io/v1': ['HTTPRoute'],
  'cert-manager.io/v1': ['Certificate'],
});

export const MARKED = { labelSelector: `${MANAGED_BY_LABEL}=Helm`, metadataOnly: true };
/** The server's cache will do for a first search, because a find leads to the search in every kind, which asks anew. */
export const MARKED_IN_CACHE = { ...MARKED, mayBeStale: true };

/** The objects of one kind that carry a release's marks, or why they could not be listed. */
export interface Marked {
  resource: Resource;
  found: KubeObject[] | UserError;
}

/** Searches the kinds that the revision's chart can render, or with no revision, every kind. */
export type MarkSearch = (release: Release, objects: Located[], revision?: Revision) => Promise<Marked[]>;

// Events are left out because they are many and no chart makes them. CRDs are left out because a deployer may mark those
// of `crds/`, which no manifest lists.
const mayBeLeftOver = ({ kind, verbs = [] }: Resource) =>
  ['create', 'list', 'delete'].every((verb) => verbs.includes(verb)) &&
  !/^(Event|CustomResourceDefinition)$/.test(kind);

async function servedAmong({ discovery }: Cluster, kinds: KindRef[]): Promise<Resource[]> {
  const found = await Promise.all(kinds.map((kind) => unless(isUserError, discovery.find(kind))));
  return found.flatMap((resource) => resource ?? []);
}

export const activeKindsOf = (cluster: Cluster) => servedAmong(cluster, ACTIVE_KINDS);
export const everyKindOf = async ({ discovery }: Cluster) => (await discovery.all()).resources.filter(mayBeLeftOver);

/** A hook has no marks, but may have its chart's labels. */
const releaseOf = (live: KubeObject) =>
  releaseLabel(claimedBy(live) ?? { name: instanceOf(live) ?? '', namespace: live.metadata.namespace ?? '' });

/** Gives the search for a release's marks. The search needs no live object, so it can run while those are read. */
export function markSearch(snapshot: Snapshot): MarkSearch {
  const { cluster } = snapshot;
  const cachedLists = new SharedLists(snapshot, MARKED_IN_CACHE, releaseOf);
  const freshLists = new SharedLists(snapshot, MARKED, releaseOf);
  const [activeKinds, everyKind] = [once(() => activeKindsOf(cluster)), once(() => everyKindOf(cluster))];
  const kindsOfChart = async ({ templateKinds = [], rendersSubchart }: Revision) =>
    (await servedAmong(cluster, [...templateKinds, ...(rendersSubchart ? OPTIONAL_KINDS : [])])).filter(mayBeLeftOver);
  return async (release, objects, revision) => {
    const lists = revision ? cachedLists : freshLists;
    const kinds = [
      ...(await Promise.all([revision ? kindsOfChart(revision) : everyKind(), activeKinds()])).flat(),
      ...objects.map(({ resource }) => resource),
    ];
    const places = [
      ...kinds.map((resource) => ({ resource, namespace: release.namespace })),
      ...objects.map(({ resource, object }) => ({ resource, namespace: object.metadata.namespace ?? '' })),
    ].flatMap(({ resource, namespace }) =>
      resource ? { resource, namespace: resource.namespaced ? namespace : '' } : [],
    );
    const distinct = indexBy(places, ({ resource, namespace }) => `${groupKind(resource)} ${namespace}`);
    return Promise.all(
      [...distinct.values()].map(async ({ resource, namespace }) => {
        const listing = lists.find(resource, namespace, releaseLabel(release));
        return { resource, found: (await orUserError(unless(isUnlistable, listing))) ?? [] };
      }),
    );
  };
}

const isUnlistable = (error: unknown) => hasStatus(error, 404, 405);

export const objectsIn = (marked: Marked[]) => marked.flatMap(({ found }) => (isUserError(found) ? [] : found));

/** The marked objects that the record lacks. Kinds that this user may not list are passed over. */
export function forgottenAmong(marked: Marked[], release: Release, observed: Observed[]): ObjectDiff[] {
  const identities = new Set(observed.map(({ object }) => identityOf(object)));
  // Two API groups can serve one object.
  const uids = new Set(observed.map(({ live }) => live?.metadata.uid));
  return [...indexBy(objectsIn(marked), (live) => live.metadata.uid ?? identityOf(live)).values()]
    .filter((live) => !identities.has(identityOf(live)) && !uids.has(live.metadata.uid) && isLeftBy(live, release))
    .map((live) => ({
      ref: refOf(live),
      state: 'extra',
      write: lastHandEditOf(live),
      isKnownByMarks: true,
      note: 'left by a revision whose record is gone',
    }));
}

/** Throws where a list failed, unless the report already has an unchecked object of that kind. */
export function requireSearched(marked: Marked[], observed: Observed[]): void {
  const unchecked = new Set(observed.flatMap(({ resource, error }) => (resource && error ? groupKind(resource) : [])));
  for (const { resource, found } of marked)
    if (isUserError(found) && !unchecked.has(groupKind(resource)))
      throw new UserError(`${resource.plural} that a failed revision left cannot be looked for: ${found.message}`, {
        cause: found,
      });
}

/** Whether Helm made the object for the release, no policy keeps it, and nothing else has taken it over. */
export const isLeftBy = (live: KubeObject, release: ReleaseName) =>
  isMadeByHelm(live) && ownershipByMarks(live, release).verdict === 'ours' && !signOfAnotherOwner(live);

/** People and controllers copy marks, so the field managers have to show Helm's own write. */
function isMadeByHelm(live: KubeObject): boolean {
  const { managedFields = [], ownerReferences = [], deletionTimestamp } = live.metadata;
  if (deletionTimestamp || ownerReferences.length > 0 || annotationOf(live, 'helm.sh/hook')) return false;
  return managedFields.some(({ manager = '' }) => isHelmManager(manager) || manager === OUR_MANAGER);
}
