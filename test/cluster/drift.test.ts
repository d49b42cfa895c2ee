import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { startProxy } from '../support/api-proxy.ts';
import { assertDrift, assertNoDrift, check } from '../support/drift.ts';
import { chartWith, eventually, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment, service } from '../support/objects.ts';

const APP = 'spec.template.spec.containers[name=app]';

for (const helm of [3, 4]) {
  describe(`drift under Helm ${helm}`, { concurrency: 3 }, () => {
    test('R24, R25: a changed field and an added one are found with their author, by reading alone', async () => {
      const scene = await newScene({ helm });
      await scene.install(deployment());
      await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:hotfix');
      await scene.kubectl('set', 'env', 'deployment/web', 'DEBUG=1');
      const { env, calls } = await startProxy(scene);
      const { json, differences } = await check(scene, [], { env });
      const { time } = differences[0].by;
      assert.ok(Math.abs(Date.now() - Date.parse(time)) < 120_000);
      assert.deepEqual(differences, [
        {
          path: `${APP}.image`,
          change: 'modified',
          from: 'shop/web:1',
          to: 'shop/web:hotfix',
          by: { manager: 'kubectl-set', time },
        },
        { path: `${APP}.env[name=DEBUG].value`, change: 'added', to: '1', by: { manager: 'kubectl-set', time } },
      ]);
      assert.deepEqual(
        [json.result, json.releases[0].result, json.releases[0].revision],
        ['different', 'different', 1],
      );
      assert.deepEqual([...new Set(calls.map(({ method }) => method))], ['GET']);
      assert.equal((await scene.run(['app', '--no-exit-code'])).code, 0);
    });

    test('R26: a custom resource is compared like any other kind', async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      await scene.create(crd);
      await scene.resource(make());
      await scene.install(make({ maxReplicaCount: 10, triggers: [{ type: 'cpu' }] }));
      await scene.edit(make(), (live) =>
        Object.assign(live.spec, { maxReplicaCount: 30, paused: false, triggers: [] }),
      );
      await assertDrift(
        scene,
        ['maxReplicaCount', 'paused', 'triggers[0]'].map((field) => `Widget/one spec.${field}`),
      );
      await scene.kubectl('delete', 'crd', crd.metadata.name);
      // An older server lists the group a moment longer than it serves it.
      await eventually(() => assertDrift(scene, ['Widget/one missing']), 'the group to go');
    });

    test('R27: a deleted or terminating object is drift; a forbidden one is unchecked, and that wins', async () => {
      const scene = await newScene({ helm });
      const held = configMap('held', {}, { finalizers: ['example.com/hold'] });
      await scene.install([configMap(), held, service()]);
      await scene.delete(configMap());
      await scene.delete(held);
      const { release } = await assertDrift(scene, ['ConfigMap/settings missing', 'ConfigMap/held missing']);
      assert.match(release.objects.find(({ terminating }) => terminating).note, /held by example.com\/hold/);
      const user = await scene.userWith([
        { apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['get', 'list'] },
      ]);
      const limited = await check(scene, [...user, '--no-exit-code']);
      assert.deepEqual([limited.code, limited.json.result], [2, 'incomplete']);
      assert.deepEqual(limited.drift.toSorted(), [
        'ConfigMap/held missing',
        'ConfigMap/settings missing',
        'Service/web unchecked',
      ]);
    });

    test("a failed upgrade's changes and objects are drift that names the revision", async () => {
      const scene = await newScene({ helm });
      await scene.install([configMap(), service()]);
      const kept = configMap('kept', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } });
      const broken = [
        configMap('settings', { colour: 'red' }),
        configMap('new'),
        kept,
        service('web', { ports: [{ port: 99999 }] }),
      ];
      assert.equal((await scene.exec(scene.helmProgram, ['upgrade', 'app', chartWith(broken)])).code, 1);
      const { release, differences } = await assertDrift(scene, [
        'ConfigMap/settings data.colour',
        'ConfigMap/new extra',
      ]);
      assert.deepEqual([release.revision, differences[0].revision], [1, 2]);
      assert.match(release.notes[0], /revision 2 is failed/);
      assert.match(release.notes[1], /ConfigMap\/kept is left by the failed revision 2/);
    });

    test("Helm's marks are no difference, but their absence is, and so is another release's claim", async () => {
      const scene = await newScene({ helm });
      await scene.install([
        configMap('settings', {}, { labels: { 'app.kubernetes.io/managed-by': 'me' } }),
        configMap('taken'),
      ]);
      await assertNoDrift(scene);
      await scene.kubectl('label', 'configmap/settings', 'app.kubernetes.io/managed-by-');
      const claim = (live) => {
        live.metadata.annotations['meta.helm.sh/release-name'] = 'other';
        live.data.colour = 'red';
      };
      await scene.edit(configMap('taken'), claim, 'helm');
      await assertDrift(scene, [
        'ConfigMap/settings metadata.labels["app.kubernetes.io/managed-by"]',
        'ConfigMap/taken metadata.annotations["meta.helm.sh/release-name"]',
        'ConfigMap/taken data.colour',
      ]);
    });
  });
}

test('objects that are read by one list are still found after their labels were removed', async () => {
  const scene = await newScene();
  const maps = [1, 2, 3, 4, 5].map((number) => configMap(`map-${number}`, {}, { labels: { app: 'web' } }));
  await scene.install(maps);
  await scene.kubectl('label', 'configmap/map-2', 'app-');
  await scene.delete(maps[2]);
  await assertDrift(scene, ['ConfigMap/map-2 metadata.labels.app', 'ConfigMap/map-3 missing']);
});
