// Finds releases of every Helm generation, in both kinds of storage.
import { ApiError, isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { CONFIG_MAPS, NAMESPACES, SECRETS } from '../cluster/resource.ts';
import { compareText, groupBy, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { isInstalled, newestRecord, type Release, type StoredRecord } from './model.ts';
import { CorruptRecordError } from './payload.ts';
import { driverResource, listRecords, type RecordQuery, readRecords } from './records.ts';
import { decodeRecord } from './revision.ts';

export interface ReleaseQuery {
  /** The releases' own namespace; absent for all. */
  namespace?: string;
  name?: string;
  /** Narrows where Helm 2 records are looked for. */
  tillerNamespace?: string;
  /** Also reads superseded revisions. */
  wholeHistory?: boolean;
}

export interface Found {
  /** By namespace and name; of a release that both generations hold, Helm 3's entry comes first. */
  releases: Release[];
  /** Places that could not be searched, so that releases may be missing. */
  gaps: string[];
}

export const TILLERS_USUAL_NAMESPACE = 'kube-system';

export async function findReleases(cluster: Cluster, query: ReleaseQuery): Promise<Found> {
  const gaps: string[] = [];
  const [helm3, helm2] = await Promise.all([findHelm3(cluster, query, gaps), findHelm2(cluster, query)]);
  const releases = [...helm3, ...helm2].sort(
    (a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name),
  );
  // A release whose newest record was deleted by hand has only superseded ones.
  if (releases.length === 0 && query.name && !query.wholeHistory)
    return findReleases(cluster, { ...query, wholeHistory: true });
  return { releases, gaps };
}

type NamedQuery = ReleaseQuery & { name: string; namespace: string };

/**
 * The entries for one release. A search of the whole cluster for Helm 2 records makes the server read every Secret and
 * ConfigMap, so where Helm 3 has the release installed, only Tiller's usual namespace is searched for a twin.
 */
export async function findNamed(cluster: Cluster, query: NamedQuery): Promise<Release[]> {
  if (query.tillerNamespace) return (await findReleases(cluster, query)).releases;
  const nearby = unless(
    (error) => error instanceof UserError,
    findHelm2(cluster, { ...query, tillerNamespace: TILLERS_USUAL_NAMESPACE }),
  );
  const [helm3, helm2 = []] = await Promise.all([findHelm3(cluster, query, []), nearby]);
  return helm3.some(isInstalled) ? [...helm3, ...helm2] : (await findReleases(cluster, query)).releases;
}

/** The one release of that name, with the other entries that hold it too. Fails if there is none. */
export async function requireRelease(cluster: Cluster, query: NamedQuery) {
  const [release, ...twins] = await findNamed(cluster, query);
  if (release) return { release, twins };
  const elsewhere = await namespacesHolding(cluster, query.name, query.tillerNamespace);
  const hint =
    elsewhere.length > 0
      ? `there is one in ${elsewhere.join(', ')}: pass -n`
      : 'check the name, the namespace and the context';
  throw new UserError(
    `no release "${query.name}" in namespace ${query.namespace} (context "${cluster.connection.context}"); ${hint}`,
  );
}

/** A courtesy for messages: where the search fails, the answer is empty. */
export async function namespacesHolding(cluster: Cluster, name: string, tillerNamespace?: string): Promise<string[]> {
  const found = await unless((error) => error instanceof UserError, findReleases(cluster, { name, tillerNamespace }));
  return unique(found?.releases.map((release) => release.namespace) ?? []);
}

export async function findHelm3(cluster: Cluster, query: ReleaseQuery, gaps: string[]): Promise<Release[]> {
  const driver = driverResource();
  const base = { storage: 'helm3', name: query.name, skipSuperseded: !query.wholeHistory } as const;
  const namespace = query.namespace ?? '';
  const lists = await Promise.all([
    namespace
      ? listRecords(cluster, { ...base, resource: driver, namespace })
      : listEverywhere(cluster, { ...base, resource: driver }, gaps),
    // The other driver's releases are found too, where this user may look.
    unless(
      isForbidden,
      listRecords(cluster, { ...base, resource: driver === SECRETS ? CONFIG_MAPS : SECRETS, namespace }),
    ),
  ]).catch(explainDenial);
  return lists
    .flatMap((records) => groupRecords(records ?? []))
    .map((records) => {
      const { name, object } = newestRecord({ records });
      return { storage: 'helm3', name, namespace: object.metadata.namespace ?? '', records };
    });
}

function explainDenial(error: unknown): never {
  if (!(error instanceof ApiError) || !isForbidden(error)) throw error;
  const kind = driverResource().plural;
  throw new UserError(
    `cannot read the release records: ${error.message}; Helm keeps them in ${kind}, so grant get and list on those`,
    {
      cause: error,
    },
  );
}

/** For a user who may not list across namespaces, one namespace at a time. */
async function listEverywhere(cluster: Cluster, query: Omit<RecordQuery, 'namespace'>, gaps: string[]) {
  try {
    return await listRecords(cluster, { ...query, namespace: '' });
  } catch (error) {
    const namespaces = isForbidden(error) ? await visibleNamespaces(cluster) : undefined;
    if (!namespaces) throw error;
    const lists = await Promise.all(
      namespaces.map((namespace) => unless(isForbidden, listRecords(cluster, { ...query, namespace }))),
    );
    const denied = namespaces.filter((_, index) => !lists[index]);
    if (denied.length > 0) gaps.push(`not allowed to list ${query.resource.plural} in: ${denied.join(', ')}`);
    return lists.flatMap((records) => records ?? []);
  }
}

export async function visibleNamespaces(cluster: Cluster): Promise<string[] | undefined> {
  const namespaces = await unless(isForbidden, cluster.list(NAMESPACES, '', { metadataOnly: true }));
  return namespaces?.map(({ metadata }) => metadata.name);
}

/** Helm 2's records in every namespace that this user can read, or in the one that was named. */
export async function listHelm2Records(cluster: Cluster, query: ReleaseQuery): Promise<StoredRecord[]> {
  const lists = [CONFIG_MAPS, SECRETS].map(async (resource) => {
    const base = { storage: 'helm2', resource, name: query.name, skipSuperseded: !query.wholeHistory } as const;
    const listIn = (namespace: string) => unless(isForbidden, listRecords(cluster, { ...base, namespace }));
    const found = await listIn(query.tillerNamespace ?? '');
    if (found || query.tillerNamespace) return found;
    const namespaces = (await visibleNamespaces(cluster)) ?? [
      TILLERS_USUAL_NAMESPACE,
      query.namespace ?? cluster.connection.namespace,
    ];
    return (await Promise.all(unique(namespaces).map(listIn))).flatMap((records) => records ?? []);
  });
  const [configMaps, secrets] = await Promise.all(lists);
  if (!configMaps && !secrets) {
    throw new UserError(`not allowed to list ConfigMaps or Secrets in Tiller's namespace ${query.tillerNamespace}`);
  }
  return [...(configMaps ?? []), ...(secrets ?? [])];
}

export async function findHelm2(cluster: Cluster, query: ReleaseQuery): Promise<Release[]> {
  const releases = await Promise.all(
    groupRecords(await listHelm2Records(cluster, query)).map(async (records): Promise<Release> => {
      const { name, object } = newestRecord({ records });
      const release: Release = { storage: 'helm2', name, namespace: '', records };
      // Only the payload names the release's namespace. If no revision can be read, Tiller's has to stand in.
      const namespace = (await namespaceIn(records)) ?? (await namespaceIn(await readRecords(cluster, release)));
      return { ...release, namespace: namespace ?? object.metadata.namespace ?? '' };
    }),
  );
  return releases.filter((release) => !query.namespace || release.namespace === query.namespace);
}

async function namespaceIn(records: StoredRecord[]): Promise<string | undefined> {
  for (const record of records.toReversed()) {
    const revision = await unless((error) => error instanceof CorruptRecordError, decodeRecord(record));
    if (revision) return revision.namespace;
  }
  return undefined;
}

function groupRecords(records: StoredRecord[]): StoredRecord[][] {
  return [...groupBy(records, ({ name, object }) => `${object.kind}/${object.metadata.namespace}/${name}`).values()];
}
