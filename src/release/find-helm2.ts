import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { listWherePermitted } from '../cluster/live-objects.ts';
import { CONFIG_MAPS, SECRETS } from '../cluster/resource.ts';
import { UserError } from '../core/errors.ts';
import type { Release, ReleasesQuery, StoredRecord } from './model.ts';
import { DEFAULT_TILLER_NAMESPACE, newestRecord } from './model.ts';
import { groupRecords, listRecords, namespaceIn, readRecords } from './records.ts';

/** Helm 2's records in every namespace that this user can read, or in the one that was named. */
export async function listHelm2Records(cluster: Cluster, query: ReleasesQuery): Promise<StoredRecord[]> {
  const lists = [CONFIG_MAPS, SECRETS].map(async (resource) => {
    const base = { storage: 'helm2', resource, name: query.name, skipSuperseded: !query.wholeHistory } as const;
    const list = (namespace: string) => listRecords(cluster, { ...base, namespace });
    if (query.tillerNamespace) return unless(isForbidden, list(query.tillerNamespace));
    return (
      await listWherePermitted(cluster, list, [
        DEFAULT_TILLER_NAMESPACE,
        query.namespace ?? cluster.connection.namespace,
      ])
    ).items;
  });
  const [configMaps, secrets] = await Promise.all(lists);
  if (!configMaps && !secrets) {
    throw new UserError(`not allowed to list ConfigMaps or Secrets in Tiller's namespace ${query.tillerNamespace}`);
  }
  return [...(configMaps ?? []), ...(secrets ?? [])];
}

export async function findHelm2(cluster: Cluster, query: ReleasesQuery): Promise<Release[]> {
  const releases = await Promise.all(
    groupRecords(await listHelm2Records(cluster, query)).map(async (records): Promise<Release> => {
      const { name, object } = newestRecord({ records });
      const release: Release = { storage: 'helm2', name, namespace: '', records };
      // Only the payload names the release's namespace. If no record can be decoded, Tiller's namespace is used.
      const namespace = (await namespaceIn(records)) ?? (await namespaceIn(await readRecords(cluster, release)));
      return { ...release, namespace: namespace ?? object.metadata.namespace ?? '' };
    }),
  );
  return releases.filter((release) => !query.namespace || release.namespace === query.namespace);
}
