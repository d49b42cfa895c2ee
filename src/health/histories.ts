// Superseded revisions are nine tenths of all records, and say nothing about most releases.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { CONFIG_MAPS, SECRETS } from '../cluster/resource.ts';
import { isKnownInstaller } from '../compare/managed-fields.ts';
import { findHelm3 } from '../release/find-helm3.ts';
import type { Release, ReleasesQuery, StoredRecord } from '../release/model.ts';
import { newestRecord } from '../release/model.ts';
import { driverResource, groupRecords, listRecords } from '../release/records.ts';

/** Helm does not corrupt its records, so only one that another field manager wrote is worth decoding. */
function isInstallersAlone({ object: { metadata } }: StoredRecord): boolean {
  return metadata.managedFields?.every(({ manager = '' }) => isKnownInstaller(manager.toLowerCase())) === true;
}

const needsHistory = (records: StoredRecord[]) =>
  newestRecord({ records }).status !== 'deployed' ||
  records.some((record) => record.status === 'superseded' && !isInstallersAlone(record));

/** The releases of Helm 3 and 4, with their superseded revisions only where those can hold a finding. */
export async function findWithHistories(cluster: Cluster, query: ReleasesQuery, gaps: string[]): Promise<Release[]> {
  const labelled = [SECRETS, CONFIG_MAPS].map((resource) =>
    unless(
      isForbidden,
      listRecords(cluster, { storage: 'helm3', resource, namespace: query.namespace ?? '', metadataOnly: true }),
    ),
  );
  const [releases, ...lists] = await Promise.all([
    findHelm3(cluster, { ...query, wholeHistory: false }, gaps),
    ...labelled,
  ]);
  if (!lists[driverResource() === SECRETS ? 0 : 1]) return findHelm3(cluster, { ...query, wholeHistory: true }, []);
  const histories = [...groupRecords(lists.flatMap((list) => list ?? [])), ...releases.map(({ records }) => records)];
  const names = new Set(histories.filter(needsHistory).map((records) => newestRecord({ records }).name));
  if (names.size === 0) return releases;
  const whole = await findHelm3(cluster, { ...query, name: [...names], wholeHistory: true }, []);
  const placeOf = ({ name, namespace }: Release) => `${namespace}/${name}`;
  const reread = new Set(whole.map(placeOf));
  return [...releases.filter((release) => !reread.has(placeOf(release))), ...whole];
}
