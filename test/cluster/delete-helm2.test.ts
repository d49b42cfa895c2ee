// Helm 2 releases, with no Tiller. Their objects carry no marks.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { readHelm2Revision } from '../../src/release/helm2-codec.ts';
import {
  annotated,
  assertGone,
  assertThere,
  deleting,
  existing,
  hook,
  KEEP,
  map,
  named,
  recordingProxy,
  recordsIn,
} from '../support/delete.ts';
import { caseNames, installWithHelm2, loadCase } from '../support/helm2.ts';
import { newScene, uniqueName } from '../support/lab.ts';
import { podTemplate } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

describe('delete under Helm 2', { concurrency: 4 }, () => {
  for (const caseName of caseNames()) {
    test(`the release that a real Tiller wrote goes: ${caseName}`, async () => {
      const [scene, tillers] = await Promise.all([newScene(), newScene()]);
      const { name, objects } = await loadCase(scene, caseName, { tillerNamespace: tillers.namespace });
      await deleting(scene, [name]);
      assert.deepEqual(
        await existing(scene, objects),
        caseName === 'hooks' ? [`${name}-kept`, `${name}-odd-policy`] : [],
      );
      assert.deepEqual(await recordsIn(tillers), []);
    });
  }

  test("its hooks follow Tiller's rules: no default policy, and no waiting for a Pod", async () => {
    const scene = await newScene();
    const hooks = [
      hook(map('left'), 'pre-install,pre-delete'),
      hook(map('fresh'), 'pre-install,pre-delete', { policy: 'before-hook-creation,hook-succeeded', weight: -1 }),
      hook(named('v1', 'Pod', 'task', { spec: podTemplate('task').spec }), 'post-delete'),
    ];
    await installWithHelm2(scene, annotated(map('plain'), { 'helm.sh/resource-policy': 'delete' }), { hooks });
    await Promise.all(hooks.slice(0, 2).map((object) => scene.create(object)));
    const proxy = await recordingProxy(scene);
    await deleting(scene, ['app', '--keep-history'], 0, proxy);
    assert.deepEqual(
      proxy.writes().filter((line) => !line.includes('app.v1')),
      [
        'DELETE configmaps/fresh',
        'POST configmaps/fresh',
        'DELETE configmaps/fresh',
        'DELETE configmaps/plain',
        'POST pods/task',
      ],
    );
    const record = await scene.get(map('app.v1'));
    assert.deepEqual([record.metadata.labels.STATUS, readHelm2Revision(record).status], ['DELETED', 'uninstalled']);
  });

  test('a failed upgrade loses the objects of both revisions', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, map('old'));
    await installWithHelm2(scene, map('new'), { revision: 2, status: 'FAILED' });
    await deleting(scene);
    await assertGone(scene, [map('old'), map('new')]);
  });

  test('a failed install leaves the object that was in its way, also when resumed; its owner still deletes it', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, map('theirs'), { name: 'owner' });
    await scene.create(map('by-hand'));
    const failed = { status: 'FAILED', live: false, ageSeconds: -60 };
    await installWithHelm2(scene, [map('theirs'), map('by-hand'), map('own')], failed);
    await deleting(scene, ['owner']);
    await assertGone(scene, [map('theirs')]);
    const proxy = await recordingProxy(scene, (call) =>
      call.method === 'DELETE' && call.url.includes('app.v1') ? { status: 403, headers: {}, body: '' } : call.forward(),
    );
    await deleting(scene, ['app'], 2, proxy);
    assert.match((await deleting(scene)).stdout, /stays +ConfigMap\/by-hand +has no Helm marks, and was there before/);
    await assertThere(scene, [map('by-hand')]);
  });

  test('namesakes of what it dropped, or had deleted, stay', async () => {
    const scene = await newScene();
    await installWithHelm2(scene, map('dropped'), { status: 'SUPERSEDED', live: false });
    await installWithHelm2(scene, map('plain'), { revision: 2 });
    await installWithHelm2(scene, map('deleted'), { name: 'gone', status: 'DELETED', live: false });
    await Promise.all([scene.create(map('dropped')), scene.create(map('deleted'))]);
    await deleting(scene, ['app', 'gone']);
    await assertThere(scene, [map('dropped'), map('deleted')]);
    assert.deepEqual(await recordsIn(scene), []);
  });

  test('what a delete with --keep-history left can be deleted later', async () => {
    const scene = await newScene();
    const left = [annotated(map('kept'), KEEP), hook(map('bye'), 'post-delete')];
    await installWithHelm2(scene, left[0], { hooks: [left[1]] });
    await deleting(scene, ['app', '--keep-history']);
    await assertThere(scene, left);
    await deleting(scene, ['app', '--delete-kept', '--delete-hooks']);
    await assertGone(scene, left);
  });

  test('what a release of either generation claims stays', async () => {
    const [scene, tillers] = await Promise.all([newScene(), newScene()]);
    await scene.install(map('marked'), { name: 'new' });
    await installWithHelm2(scene, map('listed'), { name: 'old', tillerNamespace: tillers.namespace, kind: 'Secret' });
    await installWithHelm2(scene, [map('marked'), map('listed')], { live: false });
    await deleting(scene, ['app', '--tiller-namespace', scene.namespace, '--delete-unmarked']);
    await assertThere(scene, [map('marked'), map('listed')]);
  });

  test('a release that both generations hold loses both sets of records, and runs its hooks once', async () => {
    const [scene, tillers] = await Promise.all([newScene(), newScene()]);
    const [name, bye] = [uniqueName('app'), hook(map('bye'), 'pre-delete')];
    await installWithHelm2(scene, map('old'), { name, tillerNamespace: tillers.namespace, hooks: [bye] });
    await scene.install([map('new'), bye], { name });
    await tillers.install(map('namesake'), { name });
    const proxy = await recordingProxy(scene);
    assert.match((await deleting(scene, [name], 0, proxy)).stdout, /2 objects and 1 record and 1 Helm 2 record in t-/);
    assert.equal(proxy.writes().filter((line) => line.startsWith('POST')).length, 1);
    assert.deepEqual([await recordsIn(scene), await recordsIn(tillers)], [[], [`sh.helm.release.v1.${name}.v1`]]);
  });

  test('a release that was converted without marks loses its objects', async () => {
    const scene = await newScene();
    await scene.create(map('plain'));
    // Creation times are in whole seconds.
    await sleep(1100);
    await scene.create(helm3Record(scene, map('plain')));
    await deleting(scene);
    await assertGone(scene, [map('plain')]);
  });
});
