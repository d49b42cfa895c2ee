import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { NAMESPACES } from '../cluster/resource.ts';
import type { Policy } from '../compare/conclude.ts';
import { type DiffResult, diffResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { type Found, findReleases, type ReleaseQuery, requireRelease } from '../release/find.ts';
import { isInstalled, type Release, releaseLabel } from '../release/model.ts';
import { DriftCheck } from './check.ts';

export interface Selected extends Pick<Found, 'gaps'> {
  /** One entry for each release: Helm 3's, where both generations hold it. */
  releases: Release[];
  heldTwice: Set<Release>;
}

/** The installed releases that a query means. One that is asked for by name must exist. */
export async function selectReleases(cluster: Cluster, query: ReleaseQuery): Promise<Selected> {
  const { name, namespace } = query;
  const found: Found =
    name !== undefined && namespace
      ? await requireRelease(cluster, { ...query, name, namespace }).then(({ release, twins }) => ({
          releases: [release, ...twins],
          gaps: [],
        }))
      : await findReleases(cluster, query);
  const groups = [...groupBy(found.releases.filter(isInstalled), releaseLabel).values()];
  if (name !== undefined && groups.length === 0 && found.gaps.length === 0) {
    const [uninstalled] = found.releases;
    throw new UserError(
      uninstalled
        ? `release ${releaseLabel(uninstalled)} is uninstalled; only its history is kept`
        : `no release "${name}" in any namespace`,
    );
  }
  const first = (group: Release[]) => group[0] as Release;
  const spansGenerations = (group: Release[]) => group.some(({ storage }) => storage !== first(group).storage);
  return {
    releases: groups.map(first),
    heldTwice: new Set(groups.filter(spansGenerations).map(first)),
    gaps: found.gaps,
  };
}

export async function checkReleases(
  cluster: Cluster,
  query: ReleaseQuery,
  policy: Policy,
  log: Log,
): Promise<DiffResult> {
  cluster.discovery.prefetch();
  const { releases, heldTwice, gaps } = await selectReleases(cluster, query);
  if (releases.length === 0 && query.namespace) await requireNamespace(cluster, query.namespace);
  const results = await new DriftCheck(cluster, policy, log).check(releases);
  for (const [index, release] of releases.entries()) {
    if (!heldTwice.has(release)) continue;
    results[index]?.notes?.push(
      'both Helm 2 and Helm 3 hold this release, and a Helm 2 delete would remove its objects; see migrate --cleanup',
    );
  }
  return diffResult(results, gaps);
}

/** A mistyped namespace has no releases, and must not pass for one without drift. */
async function requireNamespace(cluster: Cluster, name: string): Promise<void> {
  const exists = await unless(isForbidden, cluster.get(NAMESPACES, '', name).then(Boolean));
  if (exists === false)
    throw new UserError(`namespace ${name} does not exist in context "${cluster.connection.context}"; check -n`);
}
