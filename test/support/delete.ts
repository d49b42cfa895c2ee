// What the tests of delete share.
import assert from 'node:assert/strict';
import { startProxy } from './api-proxy.ts';
import { configMap, deployment } from './objects.ts';

export const FINALIZER = 'example.com/teardown';
export const KEEP = { 'helm.sh/resource-policy': 'keep' };

export const named = (apiVersion, kind, name, rest = {}) => ({
  apiVersion,
  kind,
  ...rest,
  metadata: { name, ...rest.metadata },
});
export const account = (name = 'operator') => named('v1', 'ServiceAccount', name);
export const annotated = (object, annotations) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...annotations } },
});
export const ownerOf = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  ownerReferences: [{ apiVersion, kind, name, uid }],
});

export function hook(object, events, { policy, weight } = {}) {
  return annotated(object, {
    'helm.sh/hook': events,
    ...(policy && { 'helm.sh/hook-delete-policy': policy }),
    ...(weight && { 'helm.sh/hook-weight': String(weight) }),
  });
}

export const CLAIM_SPEC = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
export const claim = (name, metadata = {}) =>
  named('v1', 'PersistentVolumeClaim', name, { metadata, spec: CLAIM_SPEC });
export const statefulSet = (spec = {}) =>
  deployment({
    name: 'db',
    kind: 'StatefulSet',
    spec: { serviceName: 'db', volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: CLAIM_SPEC }], ...spec },
  });

/** Runs `delete` with no helm at hand, and checks its exit code. */
export async function deleting(scene, args = ['app'], code = 0, { env } = {}) {
  const result = await scene.run(['delete', ...args], { env: { HELM_BIN: '/nonexistent', ...env } });
  assert.equal(result.code, code, result.output);
  assert.doesNotMatch(result.output, /This is a bug/);
  return result;
}

/** The names of those that exist. A custom resource is asked for by path, since its kind may have gone. */
export async function existing(scene, objects) {
  const read = async (object) => {
    if (!object.apiVersion.includes('example.com')) return scene.get(object);
    const resource = { apiVersion: object.apiVersion, plural: `${object.kind.toLowerCase()}s`, namespaced: true };
    return scene.cluster
      .get(resource, object.metadata.namespace ?? scene.namespace, object.metadata.name)
      .catch((error) => assert.equal(error.status, 404));
  };
  const lives = await Promise.all(objects.map(read));
  return objects.filter((_, index) => lives[index]).map(({ metadata }) => metadata.name);
}

export async function assertThere(scene, objects) {
  assert.deepEqual(
    await existing(scene, objects),
    objects.map(({ metadata }) => metadata.name),
  );
  for (const object of objects)
    assert.equal((await scene.get(object)).metadata.deletionTimestamp, undefined, object.metadata.name);
}

export async function assertGone(scene, objects) {
  assert.deepEqual(await existing(scene, objects), []);
}

export async function namesOf(scene, apiVersion, kind, labelSelector) {
  const found = await scene.cluster.list(await scene.resource({ apiVersion, kind }), scene.namespace, {
    labelSelector,
  });
  return found.map(({ metadata }) => metadata.name);
}

/** The names of the records of both generations in the scene's namespace. */
export async function recordsIn(scene) {
  const lists = ['owner=helm', 'OWNER=TILLER'].flatMap((selector) =>
    ['Secret', 'ConfigMap'].map((kind) => namesOf(scene, 'v1', kind, selector)),
  );
  return (await Promise.all(lists)).flat();
}

export const leasesIn = (scene) => namesOf(scene, 'coordination.k8s.io/v1', 'Lease');

/** A proxy whose `writes()` are lines such as "DELETE configmaps/settings", without those to the Lease. */
export async function recordingProxy(scene, handle) {
  const proxy = await startProxy(scene, handle);
  const line = ({ method, url, body }) => {
    const steps = url.split('?')[0].split('/');
    return method === 'POST'
      ? `POST ${steps.at(-1)}/${JSON.parse(body).metadata.name}`
      : `${method} ${steps.slice(-2).join('/')}`;
  };
  return {
    ...proxy,
    writes: () => proxy.calls.filter(({ isWrite, url }) => isWrite && !url.includes('/leases')).map(line),
  };
}

/** Installs a chart whose CRD is among its templates, which takes Helm two steps. */
export async function installWithCrd(scene, crd, objects, options) {
  await scene.install(crd, options);
  await scene.resource({ apiVersion: `${crd.spec.group}/v1`, kind: crd.spec.names.kind });
  await scene.install([crd, ...objects], options);
}

export const map = (name, metadata) => configMap(name, { colour: 'blue' }, metadata);
