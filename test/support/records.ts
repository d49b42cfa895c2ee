import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { changedRecord, resourceOfRecord } from '../../src/release/records.ts';
import { manifestOf } from './lab.ts';

/** A record as Helm 3 would have left it, for states that today's Helm and cluster cannot reach. */
export function helm3Record(scene, content, { name = 'app', version = 1, status = 'deployed', ...fields } = {}) {
  const chart = { metadata: { apiVersion: 'v2', name: 'app', version: '1.0.0' } };
  const json = {
    name,
    namespace: scene.namespace,
    version,
    info: { status },
    chart,
    manifest: manifestOf(content),
    ...fields,
  };
  return encodeHelm3Record(json, 'Secret');
}

export function recordRef(name = 'app', revision = 1) {
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name: `sh.helm.release.v1.${name}.v${revision}` } };
}

export async function writeStatus(cluster, record, word, description) {
  await cluster.replace(resourceOfRecord(record), await changedRecord(record, { status: { word, description } }));
}
