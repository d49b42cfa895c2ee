import { messageOf } from '../core/errors.ts';
import { type JsonObject, objectAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseDocuments, withSourceName } from '../manifest/yaml/documents.ts';
import {
  decodeHelm2Message,
  encodeHelm2Message,
  type Helm2Hook,
  type Helm2Release,
  type Timestamp,
} from './helm2-messages.ts';
import { HELM2_STATUSES } from './helm2-status.ts';
import type { Hook, Revision } from './model.ts';
import { CorruptRecordError, packPayload, unpackPayload } from './payload.ts';

export const HOOK_EVENTS =
  `unknown pre-install post-install pre-delete post-delete pre-upgrade post-upgrade pre-rollback
  post-rollback test-success test-failure crd-install`.split(/\s+/);
export const DELETE_POLICIES = ['hook-succeeded', 'hook-failed', 'before-hook-creation'];

export function readHelm2Message(object: KubeObject): Helm2Release {
  const bytes = unpackPayload(object);
  let message: Helm2Release;
  try {
    message = decodeHelm2Message(bytes);
  } catch {
    throw new CorruptRecordError(object, 'its protobuf data is damaged, cut off or has too many fields');
  }
  // The namespace is the last protobuf field, so this also catches a record that was cut off between two fields.
  if (!message.name || !message.version || !message.namespace)
    throw new CorruptRecordError(object, 'it is not a whole Helm 2 release');
  return message;
}

export function readHelm2Revision(object: KubeObject): Revision {
  const {
    name = '',
    namespace = '',
    version = 0,
    info,
    chart,
    config,
    manifest = '',
    hooks = [],
  } = readHelm2Message(object);
  return {
    storage: 'helm2',
    name,
    namespace,
    revision: version,
    status: statusOfHelm2(info?.status?.code),
    chart: `${chart?.metadata?.name ?? 'unknown'}-${chart?.metadata?.version ?? '0'}`,
    appVersion: chart?.metadata?.appVersion,
    updated: formatTimestamp(info?.lastDeployed),
    deleted: formatTimestamp(info?.deleted),
    description: info?.description ?? '',
    manifest,
    hooks: hooks.map(hookFromHelm2),
    values: parseHelm2Values(config?.raw, object),
    crds: () => [],
    serverSideApply: false,
  };
}

export function statusOfHelm2(code = 0): string {
  return HELM2_STATUSES[code]?.[1] ?? 'unknown';
}

/** Helm 2 reads only the first document. */
export function parseHelm2Values(raw: string | undefined, record: KubeObject): JsonObject {
  try {
    return objectAt(withSourceName('its values', () => parseDocuments(raw ?? '', { storedByHelm: true }))[0]?.value);
  } catch (error) {
    throw new CorruptRecordError(record, messageOf(error));
  }
}

export function hookFromHelm2(hook: Helm2Hook): Hook {
  const { name = '', kind = '', path = '', manifest = '', weight = 0, events = [], deletePolicies = [] } = hook;
  return {
    name,
    kind,
    path,
    manifest,
    weight,
    events: events.map((code) => HOOK_EVENTS[code] ?? 'unknown'),
    deletePolicies: deletePolicies.flatMap((code) => DELETE_POLICIES[code] ?? []),
    // Tiller sets `lastRun` only once a hook has succeeded.
    phase: hook.lastRun ? 'Succeeded' : undefined,
  };
}

/** RFC 3339, with the nanoseconds kept. */
export function formatTimestamp(time: Timestamp | undefined): string | undefined {
  const date = new Date((time?.seconds ?? Number.NaN) * 1000);
  if (Number.isNaN(date.getTime())) return undefined;
  const fraction = `.${String(time?.nanos ?? 0).padStart(9, '0')}`.replace(/\.?0*$/, '');
  return `${date.toISOString().slice(0, -5)}${fraction}Z`;
}

/** The record with another status. `status` is spelled as in Helm 3. */
export function withHelm2Status(object: KubeObject, status: string, description: string): KubeObject {
  const message = readHelm2Message(object);
  const code = HELM2_STATUSES.findIndex(([, word]) => word === status);
  const seconds = Math.floor(Date.now() / 1000);
  const deleted = status.startsWith('uninstall') ? { seconds } : message.info?.deleted;
  const info = { ...message.info, description, deleted, status: { ...message.info?.status, code } };
  const payload = packPayload(encodeHelm2Message({ ...message, info }));
  const { CREATED_AT: _createdAt, ...kept } = object.metadata.labels ?? {};
  const labels = { ...kept, STATUS: HELM2_STATUSES[code]?.[0] ?? 'UNKNOWN', MODIFIED_AT: String(seconds) };
  const release = object.kind === 'Secret' ? Buffer.from(payload).toString('base64') : payload;
  return { ...object, metadata: { ...object.metadata, labels }, data: { release } };
}
