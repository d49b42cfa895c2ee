// Lists and rewrites the Secrets and ConfigMaps that hold revisions.
import { unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { CONFIG_MAPS, type Resource, SECRETS } from '../cluster/resource.ts';
import { groupBy, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { objectAt } from '../core/json.ts';
import { type KubeObject, labelOf } from '../manifest/object.ts';
import { HELM2_STATUSES } from './helm2-status.ts';
import { encodeHelm3Record, readHelm3Json } from './helm3-codec.ts';
import { newestRecord, type RecordFormat, type Release, type StoredRecord, storageNamespaceOf } from './model.ts';
import { CorruptRecordError } from './payload.ts';
import { decodeRecord } from './revision.ts';

const LABELS = {
  helm3: { owner: 'owner=helm', name: 'name', version: 'version', status: 'status', superseded: 'superseded' },
  helm2: { owner: 'OWNER=TILLER', name: 'NAME', version: 'VERSION', status: 'STATUS', superseded: 'SUPERSEDED' },
};
// A record can be 1 MiB, so pages are shorter than usual.
const PAGE_SIZE = 100;
const MAX_NAMES_IN_A_SELECTOR = 50;

/** Where Helm 3 and 4 write, by `HELM_DRIVER`. */
export function driverResource(): Resource {
  const driver = process.env.HELM_DRIVER ?? '';
  if (/^(secrets?)?$/.test(driver)) return SECRETS;
  if (/^configmaps?$/.test(driver)) return CONFIG_MAPS;
  throw new UserError(
    `HELM_DRIVER=${driver} is not supported: that driver keeps no release records in the cluster; use secret or configmap`,
  );
}

export function resourceOfRecord({ object }: StoredRecord): Resource {
  return object.kind === 'Secret' ? SECRETS : CONFIG_MAPS;
}

export const isReleaseName = (name: string) => /^[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/.test(name);

export function checkReleaseName(name: string): void {
  if (!isReleaseName(name)) {
    throw new UserError(`"${name}" is not a release name; use letters, digits, "-" and "."`);
  }
}

export interface RecordQuery {
  storage: RecordFormat;
  resource: Resource;
  /** Where the records are stored; empty for everywhere. */
  namespace: string;
  name?: string | string[];
  skipSuperseded?: boolean;
  metadataOnly?: boolean;
}

/** The term of a label selector that narrows records to these releases. None where they are too many. */
export function nameSelector(releases: string[], label = LABELS.helm3.name): string[] {
  const names = unique(releases);
  if (names.length === 0 || names.length > MAX_NAMES_IN_A_SELECTOR) return [];
  return [names.length === 1 ? `${label}=${names[0]}` : `${label} in (${names.join()})`];
}

/** Lists records, oldest first. */
export async function listRecords(cluster: Cluster, query: RecordQuery): Promise<StoredRecord[]> {
  const labels = LABELS[query.storage];
  const names = [query.name ?? []].flat();
  names.forEach(checkReleaseName);
  const terms = [labels.owner, ...nameSelector(names, labels.name)];
  if (query.skipSuperseded) terms.push(`${labels.status}!=${labels.superseded}`);
  const objects = await cluster.list(query.resource, query.namespace, {
    labelSelector: terms.join(','),
    pageSize: query.metadataOnly ? undefined : PAGE_SIZE,
    metadataOnly: query.metadataOnly,
  });
  const wanted = new Set(names);
  return objects
    .map((object) => toRecord(query.storage, object))
    .filter(({ name }) => name && (wanted.size === 0 || wanted.has(name)))
    .sort((a, b) => a.revision - b.revision);
}

export function toRecord(storage: RecordFormat, object: KubeObject): StoredRecord {
  const labels = LABELS[storage];
  const written = labelOf(object, labels.status);
  const status = storage === 'helm2' ? HELM2_STATUSES.find(([word]) => word === written)?.[1] : written;
  const revision = Number(labelOf(object, labels.version)) || 0;
  return { storage, object, name: labelOf(object, labels.name) ?? '', revision, status: status ?? 'unknown' };
}

/** Where the release's records are. */
export function storeOf(release: Release): RecordQuery {
  return {
    storage: release.storage,
    resource: resourceOfRecord(newestRecord(release)),
    namespace: storageNamespaceOf(release),
  };
}

/** Every record of the release, read afresh. */
export function readRecords(cluster: Cluster, release: Release): Promise<StoredRecord[]> {
  return listRecords(cluster, { ...storeOf(release), name: release.name });
}

/** Changes whenever anyone writes the record. */
export const versionOfRecord = ({ object: { metadata } }: StoredRecord) =>
  `${metadata.uid}@${metadata.resourceVersion}`;

export interface RecordChange {
  /** The new status, spelled as in Helm 3, with its description. */
  status?: { word: string; description: string };
  /** `manifest` and `labels` can be changed only in a record of Helm 3 or 4. */
  manifest?: string;
  labels?: Record<string, string>;
}

/** The record's Secret or ConfigMap, changed. */
export async function changedRecord(
  { storage, object }: StoredRecord,
  { status, manifest, labels }: RecordChange,
): Promise<KubeObject> {
  if (storage === 'helm2' && status)
    return (await import('./helm2-codec.ts')).withHelm2Status(object, status.word, status.description);
  const json = readHelm3Json(object);
  const deleted = status?.word.startsWith('uninstall') ? { deleted: new Date().toISOString() } : {};
  const info = {
    ...objectAt(json, 'info'),
    ...deleted,
    ...(status && { status: status.word, description: status.description }),
  };
  const metadata = { ...object.metadata, labels: { ...object.metadata.labels, ...labels } };
  return encodeHelm3Record({ ...json, info, manifest: manifest ?? json.manifest }, object.kind, {
    ...object,
    metadata,
  });
}

/** Groups records by release name, storage namespace and kind. */
export function groupRecords(records: StoredRecord[]): StoredRecord[][] {
  return [...groupBy(records, ({ name, object }) => `${object.kind}/${object.metadata.namespace}/${name}`).values()];
}

/** The namespace that the newest readable record names. */
export async function namespaceIn(records: StoredRecord[]): Promise<string | undefined> {
  for (const record of records.toReversed()) {
    const revision = await unless((error) => error instanceof CorruptRecordError, decodeRecord(record));
    if (revision) return revision.namespace;
  }
  return undefined;
}
