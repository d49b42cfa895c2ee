// Every way in which a delete could take what is not the release's own.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { marksOf } from '../../src/manifest/marks.ts';
import { kubeStatus } from '../support/api-proxy.ts';
import {
  annotated,
  assertGone,
  assertThere,
  claim,
  deleting,
  hook,
  installWithCrd,
  KEEP,
  map,
  named,
  recordingProxy,
  recordsIn,
  statefulSet,
} from '../support/delete.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { eventually, manifestOf, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, customKind, deployment, service } from '../support/objects.ts';
import { recordRef } from '../support/records.ts';

const namespaceOf = (scene) => named('v1', 'Namespace', scene.namespace);
const handOver = (scene, object, name, namespace = scene.namespace) =>
  scene.edit(object, ({ metadata }) => Object.assign(metadata, marksOf({ name, namespace })));

async function assertRefused(scene, message, args = [], handle = undefined) {
  const proxy = await recordingProxy(scene, handle);
  assert.match((await deleting(scene, ['app', ...args], 2, proxy)).stderr, message);
  assert.deepEqual(
    proxy.calls.filter(({ isWrite }) => isWrite).map(({ url }) => url),
    [],
  );
}

describe('what a delete does not take', { concurrency: 4 }, () => {
  test('a volume stays with its claim, and goes with it', async () => {
    const scene = await newScene();
    const { namespace } = scene;
    const claimRef = { namespace, name: 'data-db-0' };
    const spec = {
      capacity: { storage: '1Gi' },
      accessModes: ['ReadWriteOnce'],
      hostPath: { path: '/none' },
      claimRef,
    };
    const volume = named('v1', 'PersistentVolume', namespace, { spec });
    await scene.install([volume, statefulSet()]);
    await eventually(async () => (await scene.get(claim('data-db-0')))?.spec.volumeName, 'the claim to be bound');
    const { stdout } = await deleting(scene, ['app', '--keep-history']);
    assert.match(stdout, /PersistentVolume\/\S+ +bound to PersistentVolumeClaim\/data-db-0 \(--delete-claims\)/);
    assert.equal((await scene.get(volume)).metadata.deletionTimestamp, undefined);
    await deleting(scene, ['app', '--delete-claims', '--yes']);
    assert.equal(await scene.get(volume), undefined);
  });

  test("another release's object stays whatever the flags, as does one with a policy set by hand", async () => {
    const scene = await newScene();
    const objects = ['taken', 'namesake', 'by-hand'].map((name) => map(name));
    await scene.install(objects);
    await handOver(scene, map('taken'), 'other');
    await handOver(scene, map('namesake'), 'app', 'elsewhere');
    await scene.edit(map('by-hand'), ({ metadata }) => Object.assign(metadata.annotations, KEEP));
    const { stdout } = await deleting(scene, [
      'app',
      '--allow-data-loss',
      '--delete-unmarked',
      '--sweep',
      'cm:app.kubernetes.io/managed-by=Helm',
    ]);
    assert.match(stdout, /stays +ConfigMap\/taken +belongs to release other/);
    await assertThere(scene, objects);
    assert.deepEqual(await recordsIn(scene), []);
  });

  test('a namesake made by hand stays, unless --delete-unmarked; one that merely lost its marks goes', async () => {
    const scene = await newScene();
    await scene.install(map('dropped'));
    await scene.install([map('remade'), map('stripped')]);
    await scene.delete(map('remade'));
    await Promise.all([scene.create(map('dropped')), scene.create(map('remade'))]);
    await scene.edit(map('stripped'), ({ metadata }) => delete metadata.annotations);
    assert.match(
      (await deleting(scene, ['app', '--keep-history'])).stdout,
      /stays +ConfigMap\/remade +has no Helm marks/,
    );
    await assertThere(scene, [map('dropped'), map('remade')]);
    await assertGone(scene, [map('stripped')]);
    await deleting(scene, ['app', '--delete-unmarked']);
    await assertGone(scene, [map('dropped'), map('remade')]);
  });

  test('an object that changes hands, or a revision that appears, during the delete is noticed', async () => {
    const scene = await newScene();
    await scene.install([deployment(), map('taken')]);
    const proxy = await recordingProxy(scene, async (call) => {
      if (call.method === 'DELETE' && call.url.includes('/deployments/')) {
        await handOver(scene, map('taken'), 'other');
        const { data, type, metadata } = await scene.get(recordRef());
        await scene.create({
          ...recordRef('app', 2),
          data,
          type,
          metadata: { ...recordRef('app', 2).metadata, labels: { ...metadata.labels, version: '2' } },
        });
      }
      return call.forward();
    });
    assert.match((await deleting(scene, ['app'], 1, proxy)).stderr, /wrote a new revision/);
    await assertThere(scene, [map('taken'), recordRef()]);
  });

  test('hook objects and crds/ that another release lists stay until the last of them goes', async () => {
    const scene = await newScene();
    const { crd } = customKind();
    const shared = [hook(map('setup'), 'pre-install'), crd];
    const installAs = (name) => scene.install(shared[0], { name, files: { 'crds/widget.yaml': manifestOf(crd) } });
    await installAs('app');
    await installAs('other');
    assert.match(
      (await deleting(scene, ['app', '--delete-hooks', '--delete-crds'])).stdout,
      /ConfigMap\/setup +is shared: release other \(.*\) lists it too/,
    );
    await assertThere(scene, shared);
    await deleting(scene, ['other', '--delete-hooks', '--delete-crds']);
    await assertGone(scene, shared);
  });

  test('--delete-crds says so where the record holds no crds/', async () => {
    const scene = await newScene();
    await scene.install(map('plain'));
    assert.match((await deleting(scene, ['app', '--delete-crds'])).stderr, /--delete-crds deletes nothing/);
  });

  test("a CRD with others' resources, or kept ones, needs --allow-data-loss", async () => {
    const [scene, other] = await Promise.all([newScene(), newScene()]);
    const { crd, make } = customKind();
    await installWithCrd(scene, crd, [make(), annotated(make({}, { name: 'kept' }), KEEP)]);
    const theirs = await other.create(make({}, { name: 'theirs' }));
    await assertRefused(
      scene,
      /takes 2 other objects with it: (?=.*Widget\/kept)(?=.*Widget\/theirs \(t-).*--allow-data-loss/,
    );
    await assertRefused(scene, /CustomResourceDefinition.*: cannot tell what deleting it takes/, [], (call) =>
      /v1\/widgets\?/.test(call.url) ? kubeStatus(403, 'Forbidden') : call.forward(),
    );
    assert.doesNotMatch((await deleting(scene, ['app', '--allow-data-loss'])).stdout, /stays/);
    await assertGone(scene, [crd, theirs]);
  });

  test('a resource that someone makes during the delete saves its CRD', async () => {
    const scene = await newScene();
    const { crd, make } = customKind();
    await installWithCrd(scene, crd, [deployment()]);
    const proxy = await recordingProxy(scene, async (call) => {
      if (call.method === 'DELETE' && call.url.includes('/deployments/')) await scene.create(make());
      return call.forward();
    });
    assert.match((await deleting(scene, ['app'], 2, proxy)).stderr, /takes 1 other object with it: Widget\/one/);
    await assertThere(scene, [crd, make(), recordRef('app', 2)]);
  });

  test("a Namespace goes last and with its records, but not with others' objects or the history", async (context) => {
    // Looking into a Namespace needs every API, and other tests make and remove them all the time.
    const plane = await ownControlPlane();
    context.after(plane.stop);
    const scene = await newScene({ plane });
    await handOver(scene, namespaceOf(scene), 'app');
    await scene.install([namespaceOf(scene), deployment(), service(), hook(map('setup'), 'post-install')]);
    await eventually(async () => /pod\//.test(await scene.kubectl('get', 'pods', '-o', 'name')), 'a pod');
    await scene.create(claim('theirs'));
    await assertRefused(scene, /takes 1 other object with it: PersistentVolumeClaim\/theirs;/);
    await scene.delete(claim('theirs'));
    assert.match((await deleting(scene, ['app', '--keep-history'])).stdout, /stays +Namespace\/\S+ +holds the history/);
    await eventually(async () => !(await scene.get(claim('theirs'))), 'the claim to go');
    assert.match((await deleting(scene)).stdout, /deleted +ConfigMap\/setup +goes with Namespace/);
    await assertGone(scene, [namespaceOf(scene)]);
  });

  test('an unreadable record stops the delete, unless it is superseded or --ignore-unreadable is given', async () => {
    const scene = await newScene();
    await scene.install(map('first'));
    await scene.install(map('second'));
    const corrupt = (revision) =>
      scene.edit(recordRef('app', revision), (live) => Object.assign(live.data, { release: base64('junk') }));
    await corrupt(1);
    assert.match((await deleting(scene, ['app', '--dry-run'])).stderr, /warning: .*app\.v1/);
    await corrupt(2);
    await assertRefused(scene, /app\.v2.*its objects are unknown/);
    await deleting(scene, ['app', '--ignore-unreadable']);
    await assertThere(scene, [map('second')]);
    assert.deepEqual(await recordsIn(scene), []);
  });

  test('a kind that discovery misses, or that its CRD does not serve, is not taken for gone', async () => {
    const scene = await newScene();
    const { crd, make, group } = customKind();
    await scene.install(make(), { files: { 'crds/widget.yaml': manifestOf(crd) } });
    const withoutGroup = async (call) => {
      const answer = await call.forward();
      if (call.url !== '/apis') return answer;
      const body = JSON.parse(answer.body);
      for (const key of ['items', 'groups'])
        body[key] = body[key]?.filter((entry) => (entry.name ?? entry.metadata.name) !== group);
      return { ...answer, body: JSON.stringify(body) };
    };
    await assertRefused(scene, /leaves it out of discovery/, [], withoutGroup);
    await assertRefused(scene, /cannot tell whether Widget\/one exists/, [], (call) =>
      call.url.includes(`/apis/${group}`) ? kubeStatus(403, 'Forbidden') : call.forward(),
    );
    await scene.edit(crd, (live) => Object.assign(live.spec.versions[0], { served: false }));
    await eventually(async () => !(await scene.kubectl('api-versions')).includes(group), 'the version to go');
    await assertRefused(scene, /exists but is not served/);
  });

  test("a sweep keeps to the namespace, and passes over records and other releases' objects", async () => {
    const [scene, other] = await Promise.all([newScene(), newScene()]);
    const labelled = (name, metadata) => map(name, { labels: { caused: 'yes' }, ...metadata });
    await scene.install(map('plain'));
    await installWithHelm2(scene, labelled('tillers'), { name: 'old' });
    await Promise.all([
      scene.create(labelled('caused')),
      scene.create(labelled('kept', { annotations: KEEP })),
      other.create(labelled('caused')),
    ]);
    for (const sweep of [
      'nodes',
      'nodes:',
      'nodes: ',
      'nodes:,',
      'nodes:pool=',
      'nodes:pool!=a',
      'nodes:!pool',
      'nodes:pool in ()',
      'nodez:a=b',
      'nodes:a=b,(',
    ]) {
      await assertRefused(scene, /--sweep node/, ['--sweep', sweep]);
    }
    await deleting(scene, ['app', '--sweep', 'configmaps:caused in (yes, too)', '--sweep', 'cm:OWNER']);
    await assertGone(scene, [map('caused')]);
    await assertThere(scene, [map('tillers'), map('kept'), map('old.v1')]);
    await assertThere(other, [map('caused')]);
  });
});
