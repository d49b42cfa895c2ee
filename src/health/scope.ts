// Which releases a check of health is about.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { unique } from '../core/collections.ts';
import type { Found } from '../release/find.ts';
import { findReleases } from '../release/find.ts';
import { findHelm2 } from '../release/find-helm2.ts';
import { filterReleases } from '../release/model.ts';
import { findWithHistories } from './histories.ts';
import type { HealthScope } from './model.ts';

export interface InScope extends Found {
  /** The namespaces that were searched. Absent for all. */
  places?: string[];
  onlyNamespace?: string;
}

export async function releasesInScope(scope: HealthScope): Promise<InScope> {
  const { snapshot, namespace, allNamespaces, tillerNamespace } = scope;
  if (namespace)
    return { ...(await findReleases(snapshot.cluster, queryOf(scope), findWithHistories)), places: [namespace] };
  if (allNamespaces) return findReleases(snapshot.cluster, queryOf(scope), findWithHistories);
  return tillerNamespace ? aroundTiller(scope, tillerNamespace) : withinReach(scope);
}

function queryOf({ namespace, tillerNamespace, excludedNamespaces, selector }: HealthScope) {
  return { namespace, tillerNamespace, excludedNamespaces, selector, wholeHistory: true };
}

/** The whole cluster or, for a team that may read no other namespace's releases, its own. */
async function withinReach(scope: HealthScope): Promise<InScope> {
  const { cluster } = scope.snapshot;
  const { namespace } = cluster.connection;
  const isDenied = (error: unknown) => isForbidden(error) || (error instanceof Error && isForbidden(error.cause));
  const everywhere = await unless(isDenied, findReleases(cluster, queryOf(scope), findWithHistories));
  if (everywhere && (everywhere.gaps.length === 0 || everywhere.releases.some((one) => one.namespace !== namespace)))
    return everywhere;
  return { ...(await releasesInScope({ ...scope, namespace })), onlyNamespace: namespace };
}

/** That Tiller's releases, and Helm 3's in the namespaces around it. */
async function aroundTiller(scope: HealthScope, tillerNamespace: string): Promise<InScope> {
  const { cluster } = scope.snapshot;
  const query = queryOf(scope);
  const gaps: string[] = [];
  const helm2 = await findHelm2(cluster, query);
  const places = unique([tillerNamespace, cluster.connection.namespace, ...helm2.map((release) => release.namespace)]);
  const helm3 = await Promise.all(
    places.map((place) => findWithHistories(cluster, { ...query, namespace: place }, gaps)),
  );
  return { releases: filterReleases([...helm3.flat(), ...helm2], query), gaps, places };
}
