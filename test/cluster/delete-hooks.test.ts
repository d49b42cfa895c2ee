// Hooks that need no running pod. test/pods/delete-hooks.test.ts has the others.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import {
  account,
  assertGone,
  assertThere,
  deleting,
  hook,
  map,
  named,
  recordingProxy,
  recordsIn,
} from '../support/delete.ts';
import { eventually, needsHelm3, needsKubernetes, newScene } from '../support/lab.ts';
import { configMap, podTemplate, secret, service } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

const podHook = (events, options) =>
  hook(named('v1', 'Pod', 'task', { spec: podTemplate('task').spec }), events, options);

/** Does the kubelet's part. */
async function endPod(scene, phase) {
  await eventually(() => scene.get(podHook()), "the hook's pod");
  const path = `/api/v1/namespaces/${scene.namespace}/pods/task/status`;
  const contentType = 'application/merge-patch+json';
  await scene.cluster.requester.send({ method: 'PATCH', path, body: { status: { phase } }, contentType });
}

async function sceneForPods() {
  const scene = await newScene();
  await eventually(() => scene.get(account('default')), 'the default service account');
  return scene;
}

describe('delete hooks', { concurrency: 4 }, () => {
  test(
    'they are written in the same order, and under the same policies, as Helm writes them',
    needsHelm3(19),
    async () => {
      const chart = [
        map('plain'),
        hook(map('b'), 'pre-delete', { policy: 'hook-succeeded' }),
        hook(map('a'), 'pre-delete', { policy: 'hook-succeeded,hook-failed' }),
        hook(map('z'), 'pre-install,pre-delete', { weight: -5 }),
        hook(map('after'), 'post-delete', { policy: 'hook-failed', weight: -9 }),
      ];
      const writesOf = async (run) => {
        const scene = await newScene();
        await scene.install(chart);
        const proxy = await recordingProxy(scene);
        await run(scene, proxy);
        return proxy.writes().filter((line) => line.includes('configmaps'));
      };
      const [ours, helms] = await Promise.all([
        writesOf((scene, proxy) => deleting(scene, ['app'], 0, proxy)),
        writesOf((scene, { env }) => scene.exec(scene.helmProgram, ['uninstall', 'app'], { env })),
      ]);
      assert.equal(ours.length, 8);
      assert.deepEqual(ours, helms);
    },
  );

  test('--delete-hooks also takes what the delete hooks make, once they have all run', async () => {
    const scene = await newScene();
    const hooks = [
      hook(account('helper'), 'pre-install'),
      hook(map('again'), 'pre-install,pre-delete'),
      hook(map('after'), 'post-delete'),
    ];
    await scene.install(hooks);
    const proxy = await recordingProxy(scene);
    assert.doesNotMatch((await deleting(scene, ['app', '--delete-hooks'], 0, proxy)).stdout, /stays|remains/);
    assert.ok(
      proxy.writes().indexOf('DELETE serviceaccounts/helper') > proxy.writes().indexOf('POST configmaps/after'),
    );
    await assertGone(scene, hooks);
  });

  test('a failed pre-delete hook stops everything, and --no-hooks gets past it', async () => {
    const scene = await sceneForPods();
    const helper = hook(map('helper'), 'pre-delete', { policy: 'hook-succeeded', weight: -1 });
    await scene.install([map('plain'), helper, podHook('pre-delete', { policy: 'hook-failed' })]);
    const [{ stderr }] = await Promise.all([deleting(scene, ['app'], 1), endPod(scene, 'Failed')]);
    assert.match(stderr, /the pre-delete hook Pod\/task failed.*--no-hooks/s);
    await assertThere(scene, [map('plain')]);
    await assertGone(scene, [helper, podHook()]);
    assert.equal(JSON.parse(await scene.helm('status', 'app', '-o', 'json')).info.status, 'deployed');
    await deleting(scene, ['app', '--no-hooks']);
    await assertGone(scene, [map('plain'), podHook()]);
  });

  test('a run that resumes repeats no pre-delete hook, and waits for the task that is still running', async () => {
    const scene = await sceneForPods();
    await scene.install([map('plain'), hook(map('before'), 'pre-delete'), podHook('post-delete')]);
    assert.match(
      (await deleting(scene, ['app', '--timeout', '1s'], 1)).stderr,
      /post-delete hook Pod\/task did not finish within 1 s/,
    );
    let looks = 0;
    const proxy = await recordingProxy(scene, async (call) => {
      if (call.url.endsWith('/pods/task') && ++looks === 4) await endPod(scene, 'Succeeded');
      return call.forward();
    });
    await deleting(scene, ['app'], 0, proxy);
    assert.deepEqual(
      proxy.writes().filter((line) => !line.includes('secrets')),
      [],
    );
    assert.deepEqual(await recordsIn(scene), []);
  });

  test("what has a hook's name and is not the release's is never replaced", async () => {
    const scene = await newScene();
    await scene.install([map('theirs'), account('shared')], { name: 'other' });
    await scene.create(configMap('by-hand', { precious: 'yes' }));
    const policy = 'before-hook-creation,hook-succeeded';
    await scene.install(hook(configMap('theirs', { colour: 'red' }), 'pre-delete', { policy }), { name: 'one' });
    await scene.install(hook(map('by-hand'), 'pre-delete', { policy }), { name: 'two' });
    await scene.install(hook(account('shared'), 'pre-delete', { policy }), { name: 'three' });
    const proxy = await recordingProxy(scene);
    const { stderr } = await deleting(scene, ['one', 'two', 'three', '--delete-hooks'], 1, proxy);
    assert.match(stderr, /ConfigMap\/theirs cannot be created: .* belongs to release other/);
    assert.match(stderr, /ConfigMap\/by-hand cannot be created: .* is no hook/);
    assert.deepEqual(
      proxy.writes().filter((line) => !line.includes('release.v1.three')),
      [],
    );
  });

  test(
    'R37: a hook in a removed API version is converted, and one of a removed kind is skipped',
    needsKubernetes(25),
    async () => {
      const scene = await newScene();
      const objects = [
        named('rbac.authorization.k8s.io/v1beta1', 'Role', 'cleanup'),
        named('policy/v1beta1', 'PodSecurityPolicy', 'cleanup'),
      ];
      const hooks = objects.map((object) => ({
        name: 'cleanup',
        kind: object.kind,
        path: 'hook.yaml',
        events: ['pre-delete'],
        manifest: JSON.stringify(object),
      }));
      await scene.create(helm3Record(scene, [], { hooks }));
      assert.match((await deleting(scene)).stderr, /skipping the pre-delete hook PodSecurityPolicy\/cleanup/);
      await assertThere(scene, [named('rbac.authorization.k8s.io/v1', 'Role', 'cleanup')]);
    },
  );

  test('a hook that the server rejects is reported, with no secret shown', async () => {
    const scene = await newScene();
    const planted = 'Planted_secret_4711';
    await scene.install([
      secret('login', { password: planted }),
      hook(service('web', { externalName: planted, type: 'ExternalName' }), 'pre-delete', { weight: -1 }),
    ]);
    const { output } = await deleting(scene, ['app', '--debug', '-o', 'json'], 1);
    assert.match(output, /Service\/web cannot be created: .*\(masked\)/);
    assert.ok(!output.includes(planted));
  });
});
