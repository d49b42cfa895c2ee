// Which releases a migration covers, and which Tillers may go afterwards.
import { unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Resource } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { isUserError, UserError } from '../../core/errors.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { findReleases, whereElse } from '../../release/find.ts';
import type { Release, ReleaseQuery } from '../../release/model.ts';
import { TILLERS_USUAL_NAMESPACE } from '../../release/model.ts';
import { listRecords } from '../../release/records.ts';
import { findTillers, type Tiller, tillerName } from '../find.ts';
import { storageResource } from '../settings.ts';
import { missingRevisions, readHistories } from './history.ts';

/** The Helm 2 entries of each release. A named release that only Helm 3 holds gives none; an unknown one fails. */
export async function selectHelm2Releases(
  cluster: Cluster,
  query: ReleaseQuery,
): Promise<{ selected: Release[][]; gaps: string[] }> {
  const { releases, gaps } = await findReleases(cluster, { ...query, wholeHistory: query.name === undefined });
  if (query.name && releases.length === 0) {
    const place = query.namespace ? ` in namespace ${query.namespace}` : '';
    throw new UserError(
      `no release "${query.name}"${place}: looked for ${describeSearch(query.tillerNamespace)}; ${await whereElse(cluster, query)}`,
    );
  }
  const helm2 = releases.filter(({ storage }) => storage === 'helm2');
  return { selected: [...groupBy(helm2, releaseLabel).values()], gaps };
}

export function describeSearch(tillerNamespace: string | undefined): string {
  return `Tiller's ConfigMaps and Secrets in ${tillerNamespace ?? 'every namespace that you can read'}`;
}

/** All of them under `-A` or `--tiller-namespace`; otherwise those that held the releases, or the usual one if it is alone. */
export async function selectTillers(cluster: Cluster, query: ReleaseQuery, selected: Release[][]): Promise<Tiller[]> {
  const { tillers, gaps } = await findTillers(cluster, query.tillerNamespace);
  if (gaps.length > 0)
    throw new UserError(`cannot look for Tiller: ${gaps[0]}; name its namespace with --tiller-namespace`);
  if (query.tillerNamespace || (!query.namespace && !query.name)) return tillers;
  const places = selected.flat().flatMap(({ records }) => records.map(({ object }) => object.metadata.namespace));
  if (places.length > 0) return tillers.filter(({ storageNamespace }) => places.includes(storageNamespace));
  if (tillers.length <= 1 && tillers.every(({ namespace }) => namespace === TILLERS_USUAL_NAMESPACE)) return tillers;
  throw new UserError(
    `no Helm 2 record says which Tiller to remove; there is one in ${unique(tillers.map(({ namespace }) => namespace)).join(', ')}. Choose with --tiller-namespace, or pass -A for all`,
  );
}

/** Fails while the Tiller holds a release that Helm 3 does not. `planned` count as migrated, for a dry run. */
export async function checkAllMigrated(cluster: Cluster, tiller: Tiller, planned: Set<string>): Promise<void> {
  const tillerNamespace = tiller.storageNamespace;
  // The search passes over what is forbidden, which here must not look like an empty store.
  await listRecords(cluster, {
    storage: 'helm2',
    resource: storageResource(tiller) as Resource,
    namespace: tillerNamespace,
    skipSuperseded: true,
  });
  const { selected } = await selectHelm2Releases(cluster, { tillerNamespace });
  const remaining: string[] = [];
  for (const stores of selected) {
    const release = stores[0] as Release;
    if (planned.has(releaseLabel(release))) continue;
    const histories = await unless(isUserError, readHistories(cluster, release, stores));
    if (!histories || missingRevisions(histories).length > 0) remaining.push(releaseLabel(release));
  }
  if (remaining.length > 0)
    throw new UserError(
      `${tillerName(tiller)} is not removed: these releases are not migrated: ${remaining.join(', ')}; migrate or delete them first`,
    );
}
