// Finds the releases of Helm 3 and 4. A release's namespace is the one inside its record, since Flux may store the
// record in another.

import { setImmediate } from 'node:timers/promises';
import { ApiError, isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { listWherePermitted } from '../cluster/live-objects.ts';
import { CONFIG_MAPS, SECRETS } from '../cluster/resource.ts';
import { isUserError, UserError } from '../core/errors.ts';
import { isDeployedByFlux } from './deployers.ts';
import type { Narrowing, Release, ReleasesQuery, StoredRecord } from './model.ts';
import { isExcluded, isInstalled, newestRecord, storageNamespaceOf } from './model.ts';
import type { RecordQuery } from './records.ts';
import { driverResource, groupRecords, listRecords, namespaceIn, storeOf, toRecord } from './records.ts';
import { decodeRecord } from './revision.ts';

/**
 * Field managers that always store a record in the release's own namespace. Their records need no decoding to find it.
 */
const SAME_NAMESPACE_MANAGERS = /^(helm|tillerless|terraform-provider-helm.*)$/i;

function isStoredInOwnNamespace(records: StoredRecord[]): boolean {
  const { managedFields = [] } = newestRecord({ records }).object.metadata;
  return managedFields.length > 0 && managedFields.every(({ manager = '' }) => SAME_NAMESPACE_MANAGERS.test(manager));
}

export async function findHelm3(cluster: Cluster, query: ReleasesQuery, gaps: string[]): Promise<Release[]> {
  if (!query.namespace) return findStoredIn(cluster, query, gaps);
  if (query.name === undefined)
    return (await Promise.all([findStoredIn(cluster, query, gaps), findStoredElsewhere(cluster, query)])).flat();
  const here = await findStoredIn(cluster, query, gaps);
  const installed = new Set(here.filter(isInstalled).map(({ name }) => name));
  const name = [query.name].flat().filter((wanted) => !installed.has(wanted));
  return name.length > 0 ? [...(await findStoredElsewhere(cluster, { ...query, name })), ...here] : here;
}

/** Also the releases that have only superseded records, as when the newest was deleted by hand. */
export async function findEveryHelm3(cluster: Cluster, query: ReleasesQuery, gaps: string[]): Promise<Release[]> {
  if (query.name !== undefined || query.wholeHistory) return findHelm3(cluster, query, gaps);
  const store = { storage: 'helm3', resource: driverResource(), namespace: query.namespace ?? '' } as const;
  const [releases, labelled = []] = await Promise.all([
    findHelm3(cluster, query, gaps),
    unless(isForbidden, listRecords(cluster, { ...store, metadataOnly: true })),
  ]);
  const placeOf = (records: StoredRecord[]) => `${storageNamespaceOf({ records })}/${newestRecord({ records }).name}`;
  const found = new Set(releases.map(({ records }) => placeOf(records)));
  const groups = groupRecords(labelled);
  const numbers = new Map(groups.map((records) => [placeOf(records), records.map(({ revision }) => revision)]));
  const headless = groups.filter(
    (records) => !found.has(placeOf(records)) && records.every(({ status }) => status === 'superseded'),
  );
  const reread = headless.map((records) => {
    const [{ name }, namespace] = [newestRecord({ records }), storageNamespaceOf({ records })];
    return findStoredIn(cluster, { name, namespace, wholeHistory: true }, gaps);
  });
  return [...releases, ...(await Promise.all(reread)).flat()].map((release) => ({
    ...release,
    storedRevisions: numbers.get(placeOf(release.records)),
  }));
}

/** The releases whose records are in the query's namespace. */
export async function findStoredIn(cluster: Cluster, query: ReleasesQuery, gaps: string[]): Promise<Release[]> {
  const driver = driverResource();
  const namespace = query.namespace ?? '';
  const base = { storage: 'helm3', name: query.name, skipSuperseded: !query.wholeHistory, namespace } as const;
  const lists = await Promise.all([
    namespace
      ? listRecords(cluster, { ...base, resource: driver })
      : listEverywhere(cluster, { ...base, resource: driver }, query, gaps),
    // The other driver's releases are found too, where this user may look.
    unless(isForbidden, listRecords(cluster, { ...base, resource: driver === SECRETS ? CONFIG_MAPS : SECRETS })),
  ]).catch(explainDenial);
  const releases: Release[] = [];
  for (const records of groupRecords(lists.flatMap((list) => list ?? []))) {
    // A turn of the event loop lets decoded records be garbage-collected, and lets Ctrl-C through.
    if (releases.length > 0 && !isStoredInOwnNamespace(records)) await setImmediate();
    releases.push(await toRelease(cluster, records));
  }
  return releases;
}

/** The releases of the query's namespace whose records are in another, as far as this user may look. */
async function findStoredElsewhere(cluster: Cluster, query: ReleasesQuery): Promise<Release[]> {
  const base = { storage: 'helm3', resource: driverResource(), skipSuperseded: true } as const;
  const everywhere = await unless(
    isForbidden,
    listRecords(cluster, { ...base, namespace: '', name: query.name, metadataOnly: true }),
  );
  const found = groupRecords(everywhere ?? []).map(async (records) => {
    const { namespace = '', name } = newestRecord({ records }).object.metadata;
    if (isStoredInOwnNamespace(records) || namespace === query.namespace) return [];
    const newest = await unless(isForbidden, cluster.get(base.resource, namespace, name));
    const record = newest && toRecord('helm3', newest);
    if (!record || (await namespaceIn([record])) !== query.namespace) return [];
    const stored = await findStoredIn(cluster, { ...query, namespace, name: record.name }, []);
    return stored.filter((release) => release.namespace === query.namespace);
  });
  return (await Promise.all(found)).flat();
}

export async function toRelease(cluster: Cluster, records: StoredRecord[]): Promise<Release> {
  const { name } = newestRecord({ records });
  const release: Release = { storage: 'helm3', name, namespace: storageNamespaceOf({ records }), records };
  const namespace = isStoredInOwnNamespace(records) ? undefined : await namespaceIn(records);
  if (!namespace || namespace === release.namespace) return release;
  // If that namespace has a deployed release of this name, these records are a copy, and must not lead to the
  // original's objects.
  const isFromFlux = await unless(isUserError, decodeRecord(newestRecord(release)).then(isDeployedByFlux));
  const originals = isFromFlux
    ? []
    : await unless(isForbidden, listRecords(cluster, { ...storeOf(release), namespace, name, metadataOnly: true }));
  return originals?.some(({ status }) => status === 'deployed') ? release : { ...release, namespace };
}

function explainDenial(error: unknown): never {
  if (!(error instanceof ApiError) || !isForbidden(error)) throw error;
  const kind = driverResource().plural;
  throw new UserError(
    `cannot read the release records: ${error.message}; Helm keeps them in ${kind}, so grant list on those`,
    { cause: error },
  );
}

async function listEverywhere(
  cluster: Cluster,
  query: RecordQuery,
  narrowing: Narrowing,
  gaps: string[],
): Promise<StoredRecord[]> {
  const { items, denied } = await listWherePermitted(cluster, (namespace) =>
    listRecords(cluster, { ...query, namespace }),
  );
  const wanted = denied.filter((namespace) => !isExcluded(narrowing, namespace));
  if (wanted.length > 0) gaps.push(`not allowed to list ${query.resource.plural} in: ${wanted.join(', ')}`);
  return items;
}
