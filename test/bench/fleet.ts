import pLimit from 'p-limit';
import { withMarks } from '../../src/manifest/marks.ts';
import { parseManifest } from '../../src/manifest/parse.ts';
import { encodeHelm3Record, readHelm3Json } from '../../src/release/helm3-codec.ts';
import { recordRef } from '../support/records.ts';

/** Copies a release that Helm installed into namespaces of its own, `from` up to `to`. Far quicker than Helm. */
export async function cloneRelease(scene, name, { from, to, revisions }) {
  const json = readHelm3Json(await scene.get(recordRef(name)));
  const limit = pLimit(16);
  const namespaces = Array.from({ length: to - from }, (_, index) => `fleet-${from + index}`);
  await limit.map(namespaces, async (namespace) => {
    await scene.create({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
    const manifest = json.manifest.replace(new RegExp(`(namespace: "?)${scene.namespace}`, 'g'), `$1${namespace}`);
    for (const object of parseManifest(manifest, name)) {
      await scene.create(
        withMarks({ ...object, metadata: { ...object.metadata, namespace } }, { name, namespace }),
        'helm',
      );
    }
    // As under Helm, the record is the last write.
    for (let version = 1; version <= revisions; version++) {
      const info = { ...json.info, status: version === revisions ? 'deployed' : 'superseded' };
      await scene.create(encodeHelm3Record({ ...json, namespace, manifest, version, info }, 'Secret'), 'helm');
    }
  });
  return namespaces;
}
