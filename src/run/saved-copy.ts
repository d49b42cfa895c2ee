// The copy of an object that the cluster holds while we delete and create that object. If the run is killed in between,
// the next one finds the copy from any machine.
import { createHash } from 'node:crypto';
import { hasStatus, isAlreadyExists, isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { SECRETS } from '../cluster/resource.ts';
import { ifPossible } from '../core/errors.ts';
import { parseJson, stringAt, stringifyJson } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import type { StoredRecord } from '../release/model.ts';
import { packPayload, unpackPayload } from '../release/payload.ts';
import { resourceOfRecord } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';

const TYPE = 'tillerless/copy.v1';
const RELEASE_LABEL = 'tillerless/copy-for';

export interface SavedCopy {
  original: KubeObject;
  /** The UID of the record that was current when the copy was saved. Absent in a first install. */
  recordUid?: string;
}

function secretFor({ name, namespace }: ReleaseName, original: KubeObject): KubeObject {
  const digest = createHash('sha256').update(identityOf(original)).digest('hex').slice(0, 12);
  const labels = { 'app.kubernetes.io/managed-by': 'tillerless', [RELEASE_LABEL]: name };
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name: `tillerless.${name}.${digest}`, namespace, labels } };
}

/** `record` owns the Secret, so that an uninstall by any tool takes it along. */
export function secretWithCopy(release: ReleaseName, original: KubeObject, record?: StoredRecord): KubeObject {
  const { metadata, ...secret } = secretFor(release, original);
  const ownerReferences = record && [
    {
      apiVersion: 'v1',
      kind: resourceOfRecord(record).kind,
      name: record.object.metadata.name,
      uid: record.object.metadata.uid ?? '',
    },
  ];
  const data = { release: Buffer.from(packPayload(stringifyJson(original))).toString('base64') };
  return { ...secret, metadata: { ...metadata, ownerReferences }, type: TYPE, data };
}

export async function saveCopy(
  { cluster, log, masker }: Snapshot,
  release: ReleaseName,
  { original, record }: { original: KubeObject; record?: StoredRecord },
): Promise<void> {
  const secret = secretWithCopy(release, original, record);
  try {
    if (!(await unless(isAlreadyExists, cluster.create(SECRETS, secret)))) await cluster.replace(SECRETS, secret);
  } catch (error) {
    if (!hasStatus(error, 403, 413, 422)) throw error;
    log.warn(
      `going on without a copy of ${nameOf(original, release.namespace)}, so a kill before it is made anew would lose it: ${masker.failure(error.message)}`,
    );
  }
}

/** A copy that may not be deleted does no harm once its object is back. */
export async function dropCopy(cluster: Cluster, release: ReleaseName, original: KubeObject): Promise<void> {
  await unless(isForbidden, cluster.delete(SECRETS, secretFor(release, original)));
}

export const commandToDropCopies = ({ name, namespace }: ReleaseName) =>
  `kubectl delete secrets -l ${RELEASE_LABEL}=${name} -n ${namespace}`;

export function copyIn(secret: KubeObject): SavedCopy | undefined {
  const original = secret.type === TYPE ? ifPossible(() => parseJson(unpackPayload(secret).toString())) : undefined;
  if (!stringAt(original, 'apiVersion') || !stringAt(original, 'kind') || !stringAt(original, 'metadata', 'name'))
    return undefined;
  return { original: original as KubeObject, recordUid: secret.metadata.ownerReferences?.[0]?.uid };
}

export async function listCopies(cluster: Cluster, { name, namespace }: ReleaseName): Promise<SavedCopy[]> {
  const listing = cluster.list(SECRETS, namespace, { labelSelector: `${RELEASE_LABEL}=${name}` });
  return ((await unless(isForbidden, listing)) ?? []).flatMap((secret) => copyIn(secret) ?? []);
}
