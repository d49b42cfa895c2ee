// Lists and rewrites the Secrets and ConfigMaps that hold revisions.
import type { Cluster } from '../cluster/cluster.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../cluster/resource.ts';
import { UserError } from '../core/errors.ts';
import { objectAt } from '../core/json.ts';
import { type KubeObject, labelOf } from '../manifest/object.ts';
import { HELM2_STATUSES } from './helm2-status.ts';
import { encodeHelm3Record, readHelm3Json } from './helm3-codec.ts';
import { newestRecord, type Release, type Storage, type StoredRecord } from './model.ts';

const LABELS = {
  helm3: { owner: 'owner=helm', name: 'name', version: 'version', status: 'status', superseded: 'superseded' },
  helm2: { owner: 'OWNER=TILLER', name: 'NAME', version: 'VERSION', status: 'STATUS', superseded: 'SUPERSEDED' },
};
// A record can be 1 MiB, so pages are shorter than usual.
const PAGE_SIZE = 100;

/** Where Helm 3 and 4 write, by `HELM_DRIVER`. */
export function driverResource(driver = process.env.HELM_DRIVER ?? ''): Resource {
  if (/^(secrets?)?$/.test(driver)) return SECRETS;
  if (/^configmaps?$/.test(driver)) return CONFIG_MAPS;
  throw new UserError(
    `HELM_DRIVER=${driver} is not supported: that driver keeps no release records in the cluster; use secret or configmap`,
  );
}

export function resourceOfRecord({ object }: StoredRecord): Resource {
  return object.kind === 'Secret' ? SECRETS : CONFIG_MAPS;
}

export function checkReleaseName(name: string): void {
  if (!/^[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/.test(name)) {
    throw new UserError(`"${name}" is not a release name; use letters, digits, "-" and "."`);
  }
}

export interface RecordQuery {
  storage: Storage;
  resource: Resource;
  /** Where the records are stored; empty for everywhere. */
  namespace: string;
  name?: string;
  skipSuperseded?: boolean;
}

/** Oldest first. */
export async function listRecords(cluster: Cluster, query: RecordQuery): Promise<StoredRecord[]> {
  const labels = LABELS[query.storage];
  const terms = [labels.owner];
  if (query.name !== undefined) {
    checkReleaseName(query.name);
    terms.push(`${labels.name}=${query.name}`);
  }
  if (query.skipSuperseded) terms.push(`${labels.status}!=${labels.superseded}`);
  const objects = await cluster.list(query.resource, query.namespace, {
    labelSelector: terms.join(','),
    pageSize: PAGE_SIZE,
  });
  return objects
    .map((object) => toRecord(query.storage, object))
    .filter(({ name }) => name)
    .sort((a, b) => a.revision - b.revision);
}

export function toRecord(storage: Storage, object: KubeObject): StoredRecord {
  const labels = LABELS[storage];
  const written = labelOf(object, labels.status);
  const status = storage === 'helm2' ? HELM2_STATUSES.find(([word]) => word === written)?.[1] : written;
  const revision = Number(labelOf(object, labels.version)) || 0;
  return { storage, object, name: labelOf(object, labels.name) ?? '', revision, status: status ?? 'unknown' };
}

/** Every stored revision of the release, read afresh. */
export function readRecords(cluster: Cluster, release: Release): Promise<StoredRecord[]> {
  const known = newestRecord(release);
  const namespace = known.object.metadata.namespace ?? '';
  return listRecords(cluster, {
    storage: release.storage,
    resource: resourceOfRecord(known),
    namespace,
    name: release.name,
  });
}

/** Fails with 409 if someone changed the record since it was read. */
export async function writeStatus(cluster: Cluster, record: StoredRecord, status: string, description: string) {
  const rewrite = record.storage === 'helm2' ? (await import('./helm2-codec.ts')).withHelm2Status : withHelm3Status;
  return toRecord(
    record.storage,
    await cluster.replace(resourceOfRecord(record), rewrite(record.object, status, description)),
  );
}

function withHelm3Status(object: KubeObject, status: string, description: string): KubeObject {
  const json = readHelm3Json(object);
  const deleted = status.startsWith('uninstall') ? { deleted: new Date().toISOString() } : {};
  return encodeHelm3Record(
    { ...json, info: { ...objectAt(json, 'info'), ...deleted, status, description } },
    object.kind,
    object,
  );
}
