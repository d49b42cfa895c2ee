// Finds releases of every Helm generation, in both kinds of storage.

import { unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { compareText, unique } from '../core/collections.ts';
import { isUserError, UserError } from '../core/errors.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { findHelm2 } from './find-helm2.ts';
import { findHelm3, findStoredIn } from './find-helm3.ts';
import type { ReleaseQuery, ReleasesQuery } from './model.ts';
import { DEFAULT_TILLER_NAMESPACE, filterReleases, isInstalled, type Release } from './model.ts';

export interface Found {
  /** Sorted by namespace and name. Where Helm 2 and Helm 3 both hold a release, Helm 3's entry comes first. */
  releases: Release[];
  /** Places that could not be searched, so that releases may be missing. */
  gaps: string[];
}

export async function findReleases(
  cluster: Cluster,
  query: ReleasesQuery,
  findHelm3Releases = findHelm3,
): Promise<Found> {
  const gaps: string[] = [];
  const [helm3, helm2] = await Promise.all([findHelm3Releases(cluster, query, gaps), findHelm2(cluster, query)]);
  const releases = [...helm3, ...helm2].sort(
    (a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name),
  );
  // A release whose newest record was deleted by hand has only superseded ones.
  if (releases.length === 0 && query.name && !query.wholeHistory)
    return findReleases(cluster, { ...query, wholeHistory: true });
  return { releases: filterReleases(releases, query), gaps };
}

/** The release or namespace that the user named is not in this cluster. */
export class NothingNamedError extends UserError {}

export type NamedQuery = ReleaseQuery & ReleaseName;

/**
 * The entries for one release. A cluster-wide search for Helm 2 records makes the server read every Secret and
 * ConfigMap. So if Helm 3 has the release installed, Helm 2 records are looked for only in kube-system.
 */
async function findNamed(cluster: Cluster, query: NamedQuery): Promise<Release[]> {
  if (query.tillerNamespace) return (await findReleases(cluster, query)).releases;
  const nearby = unless(isUserError, findHelm2(cluster, { ...query, tillerNamespace: DEFAULT_TILLER_NAMESPACE }));
  const [helm3, helm2 = []] = await Promise.all([findStoredIn(cluster, query, []), nearby]);
  return helm3.some(isInstalled) ? [...helm3, ...helm2] : (await findReleases(cluster, query)).releases;
}

/** The release of that name. `twins` are its entries in other storage, such as Helm 2's. Fails if there is none. */
export async function requireRelease(cluster: Cluster, query: NamedQuery) {
  const [release, ...twins] = await findNamed(cluster, query);
  if (release) return { release, twins };
  throw new NothingNamedError(
    `no release "${query.name}" in namespace ${query.namespace} (context "${cluster.connection.context}"); ${await notFoundAdvice(cluster, query)}`,
  );
}

/** The advice for a release that was not found: the namespaces that do have one of that name. */
export async function notFoundAdvice(
  cluster: Cluster,
  { name = '', tillerNamespace, namespaceFlag = '-n' }: ReleaseQuery,
): Promise<string> {
  const elsewhere = await namespacesHolding(cluster, name, tillerNamespace);
  return elsewhere.length > 0
    ? `there is one in ${elsewhere.join(', ')}: pass ${namespaceFlag}`
    : 'check the name, the namespace and the context';
}

/** The namespaces that have a release of this name. This only improves a message, so a failed search gives none. */
export async function namespacesHolding(cluster: Cluster, name: string, tillerNamespace?: string): Promise<string[]> {
  const found = await unless(isUserError, findReleases(cluster, { name, tillerNamespace }));
  return unique(found?.releases.map((release) => release.namespace) ?? []);
}
