// Finds releases of every Helm generation, in both kinds of storage.

import { unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { compareText, unique } from '../core/collections.ts';
import { isUserError, UserError } from '../core/errors.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { findHelm2 } from './find-helm2.ts';
import { findHelm3, findStoredIn } from './find-helm3.ts';
import type { ReleaseQuery, ReleasesQuery } from './model.ts';
import { isInstalled, narrowed, type Release, TILLERS_USUAL_NAMESPACE } from './model.ts';

export interface Found {
  /** By namespace and name; of a release that both generations hold, Helm 3's entry comes first. */
  releases: Release[];
  /** Places that could not be searched, so that releases may be missing. */
  gaps: string[];
}

export async function findReleases(cluster: Cluster, query: ReleasesQuery, ofHelm3 = findHelm3): Promise<Found> {
  const gaps: string[] = [];
  const [helm3, helm2] = await Promise.all([ofHelm3(cluster, query, gaps), findHelm2(cluster, query)]);
  const releases = [...helm3, ...helm2].sort(
    (a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name),
  );
  // A release whose newest record was deleted by hand has only superseded ones.
  if (releases.length === 0 && query.name && !query.wholeHistory)
    return findReleases(cluster, { ...query, wholeHistory: true });
  return { releases: narrowed(releases, query), gaps };
}

/** The release or namespace that the user named is not in this cluster. */
export class NothingNamedError extends UserError {}

export type NamedQuery = ReleaseQuery & ReleaseName;

/**
 * The entries for one release. A search of the whole cluster for Helm 2 records makes the server read every Secret and
 * ConfigMap, so where Helm 3 has the release installed, only Tiller's usual namespace is searched for a twin.
 */
async function findNamed(cluster: Cluster, query: NamedQuery): Promise<Release[]> {
  if (query.tillerNamespace) return (await findReleases(cluster, query)).releases;
  const nearby = unless(isUserError, findHelm2(cluster, { ...query, tillerNamespace: TILLERS_USUAL_NAMESPACE }));
  const [helm3, helm2 = []] = await Promise.all([findStoredIn(cluster, query, []), nearby]);
  return helm3.some(isInstalled) ? [...helm3, ...helm2] : (await findReleases(cluster, query)).releases;
}

/** The one release of that name, with the other entries that hold it too. Fails if there is none. */
export async function requireRelease(cluster: Cluster, query: NamedQuery) {
  const [release, ...twins] = await findNamed(cluster, query);
  if (release) return { release, twins };
  throw new NothingNamedError(
    `no release "${query.name}" in namespace ${query.namespace} (context "${cluster.connection.context}"); ${await whereElse(cluster, query)}`,
  );
}

export async function whereElse(cluster: Cluster, { name = '', tillerNamespace }: ReleaseQuery): Promise<string> {
  const elsewhere = await namespacesHolding(cluster, name, tillerNamespace);
  return elsewhere.length > 0
    ? `there is one in ${elsewhere.join(', ')}: pass -n`
    : 'check the name, the namespace and the context';
}

/** A courtesy for messages: where the search fails, the answer is empty. */
export async function namespacesHolding(cluster: Cluster, name: string, tillerNamespace?: string): Promise<string[]> {
  const found = await unless(isUserError, findReleases(cluster, { name, tillerNamespace }));
  return unique(found?.releases.map((release) => release.namespace) ?? []);
}
