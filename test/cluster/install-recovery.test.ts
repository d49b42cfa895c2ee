import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { SECRETS } from '../../src/cluster/resource.ts';
import { encodeHelm3Record, readHelm3Json } from '../../src/release/helm3-codec.ts';
import { startProxy } from '../support/api-proxy.ts';
import { assertInstalls, assertRefused, hookFor, recordsOf, setNewestStatus, statusesOf } from '../support/install.ts';
import { chartWith, eventually, folderWith, manifestOf, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment, job, service } from '../support/objects.ts';

const release = (colour) => [
  configMap('settings', { colour }),
  service(),
  configMap('before', { colour }, hookFor('pre-install,pre-upgrade', 'hook-succeeded')),
  configMap('after', { colour }, hookFor('post-install,post-upgrade')),
];

/** Starts an install, and kills it and its Helm right after the write that `isPoint` picks has reached the server. */
async function killAt(scene, chart, isPoint, args = ['--no-wait']) {
  let running;
  const proxy = await startProxy(scene, async (call) => {
    const answer = await call.forward();
    if (!call.isWrite || !isPoint(call)) return answer;
    process.kill(-running.child.pid, 'SIGKILL');
  });
  const env = { ...proxy.env, TMPDIR: folderWith() };
  running = await scene.start(['install', 'app', chart, ...args], { env, detached: true, stdio: 'ignore' });
  assert.equal(await running.exited, 137);
}

const writeOf = (method, pattern) => (call) => call.method === method && pattern.test(call.url + call.body);
const POINTS = {
  'the lock': writeOf('POST', /\/leases/),
  'the pending record': writeOf('POST', /\/secrets/),
  'a hook': ({ method, url, body }) => method !== 'DELETE' && /configmaps.*"before"/s.test(url + body),
  'the first object': ({ url, body }) => /configmaps.*"red"/s.test(url + body) && !/helm\.sh\/hook/.test(body),
  'the last hook': ({ method, url, body }) => method !== 'DELETE' && /configmaps.*"after"/s.test(url + body),
};

describe('one more run finishes an install that was killed', { concurrency: 2 }, () => {
  for (const [index, [point, isPoint]] of Object.entries(POINTS).entries()) {
    for (const upgrading of [false, true]) {
      const helm = 3 + ((index + Number(upgrading)) % 2);
      test(`after ${point}, ${upgrading ? 'upgrading' : 'installing'} with Helm ${helm}`, async () => {
        const scene = await newScene({ helm, create: upgrading });
        if (upgrading) await scene.install(release('blue'));
        const folder = chartWith(release('red'));
        await killAt(scene, folder, isPoint);
        await assertInstalls(scene, { folder });
        const colours = await Promise.all(
          ['settings', 'before', 'after'].map(async (name) => (await scene.get(configMap(name)))?.data.colour),
        );
        assert.deepEqual(colours, ['red', undefined, 'red']);
        assert.match((await statusesOf(scene)).join(), /^((failed|superseded),)*deployed$/);
        assert.equal(await scene.kubectl('get', 'leases', '-o', 'name'), '');
      });
    }
  }

  test('in the rollback of --atomic', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await killAt(scene, chartWith([configMap(), deployment()]), writeOf('POST', /\/secrets.*app\.v3/s), [
      '--atomic',
      '--timeout',
      '1s',
    ]);
    await assertInstalls(scene, [configMap(), deployment()]);
  });

  test('and still runs the hooks that only a first install has, with the values given then', async () => {
    const scene = await newScene();
    const folder = chartWith([
      configMap(),
      configMap('once', { colour: '{{ .Values.colour }}' }, hookFor('post-install')),
    ]);
    await killAt(scene, folder, POINTS['the pending record'], ['--set', 'colour=green']);
    await assertInstalls(scene, { folder });
    assert.equal((await scene.get(configMap('once'))).data.colour, 'green');
  });
});

describe('the state of a release', { concurrency: 2 }, () => {
  test('a first install that failed, and whose pods are ready, is upgraded as Helm would', async () => {
    const scene = await newScene();
    const owed = configMap('once', {}, hookFor('post-install'));
    const first = chartWith([configMap('dropped'), deployment(), owed]);
    await scene.exec(scene.helmProgram, ['install', 'app', first, '--wait', '--timeout', '1s']);
    const pod = await eventually(async () => (await scene.kubectl('get', 'pods', '-o', 'name')).trim(), 'a pod');
    const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
    await scene.kubectl('patch', pod, '--subresource=status', '--type=merge', '-p', JSON.stringify({ status }));
    await eventually(async () => (await scene.get(deployment())).status.readyReplicas, 'a ready pod');
    const { operation, warnings } = (await assertInstalls(scene, [deployment(), owed])).json;
    assert.equal(operation, 'upgrade');
    assert.match(warnings.join('\n'), /never finished its hook ConfigMap\/once/);
    assert.equal(await scene.get(configMap('dropped')), undefined);
  });

  test('two installs at once take turns', async () => {
    const scene = await newScene({ create: false });
    const results = await Promise.all(['red', 'green'].map((colour) => assertInstalls(scene, release(colour))));
    assert.deepEqual(results.map(({ json }) => json.revision).toSorted(), [1, 2]);
    assert.deepEqual(await statusesOf(scene), ['superseded', 'deployed']);
  });

  test("a second install waits, and does not take the first one's running hook for a leftover", async () => {
    const scene = await newScene();
    const task = job({ metadata: hookFor('pre-install,pre-upgrade', 'hook-succeeded,hook-failed') });
    const first = await scene.start(['install', 'app', chartWith([configMap(), task])], { stdio: 'ignore' });
    await eventually(() => scene.get(task), 'the hook');
    const { code, stderr } = await scene.run(['install', 'app', chartWith([configMap(), task]), '--timeout', '1s']);
    assert.match(stderr, /release "app" is still locked/);
    assert.deepEqual([code, await statusesOf(scene)], [2, ['pending-install']]);
    await first.stop();
  });

  test('the Helm of a killed run, which lives on, is waited for', async () => {
    const scene = await newScene();
    const args = ['install', 'app', chartWith(deployment()), '--wait', '--timeout', '4s'];
    const { child } = await scene.start(args, { stdio: 'ignore', env: { TMPDIR: folderWith() } });
    await eventually(() => scene.get(deployment()), 'Helm to write');
    child.kill('SIGKILL');
    const { json } = await assertInstalls(scene, deployment());
    // Helm ended its own revision, so there was nothing to recover.
    assert.deepEqual([json.steps.map((step) => step.split(' ')[0]), json.revision], [['upgrade'], 2]);
  });

  test('records in ConfigMaps need HELM_DRIVER, or Helm would start a second release', async () => {
    const scene = await newScene();
    const options = { env: { HELM_DRIVER: 'configmap' } };
    await assertInstalls(scene, service(), [], options);
    await assertRefused(scene, service(), ['release-state']);
    assert.equal((await assertInstalls(scene, service(), [], options)).json.revision, 2);
  });

  test('Ctrl-C stops Helm, and leaves neither a lock nor a pending revision', async () => {
    const scene = await newScene();
    const { child, exited } = await scene.start(['install', 'app', chartWith(deployment()), '--wait'], {
      stdio: 'ignore',
    });
    await eventually(() => scene.get(deployment()), 'Helm to write');
    child.kill('SIGINT');
    assert.deepEqual(
      [await exited, await statusesOf(scene), await scene.kubectl('get', 'leases', '-o', 'name')],
      [130, ['failed'], ''],
    );
  });

  test('R34: a revision that another tool left pending needs --recover, even after one of ours', async () => {
    const scene = await newScene();
    await assertInstalls(scene, configMap());
    await scene.install(configMap());
    await setNewestStatus(scene, 'pending-upgrade');
    const { stderr } = await assertRefused(scene, configMap(), ['release-state'], ['--skip-checks']);
    assert.match(stderr, /revision 2 is pending-upgrade, started .* by another tool\n.*--recover/);
    await assertInstalls(scene, configMap(), ['--recover']);
    assert.match((await statusesOf(scene)).join(), /^superseded,(failed|superseded),deployed$/);
  });

  test('R35: it continues from a failed first install, deletes nothing, and shows the history', async () => {
    const scene = await newScene();
    await scene.exec(scene.helmProgram, [
      'install',
      'app',
      chartWith([configMap(), service('web', { ports: [{ port: 99999 }] })]),
    ]);
    const { uid } = (await scene.get(configMap())).metadata;
    assert.match((await assertInstalls(scene, [configMap(), service()])).stderr, /history: revision 1 is failed/);
    assert.equal((await scene.get(configMap())).metadata.uid, uid);
  });

  test('a release that is uninstalling is refused, and an uninstalled one installs again', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await setNewestStatus(scene, 'uninstalling');
    await assertRefused(scene, configMap(), ['release-state']);
    await scene.helm('uninstall', 'app', '--keep-history');
    const { json } = await assertInstalls(scene, configMap());
    assert.deepEqual([json.operation, json.revision], ['install', 2]);
  });

  for (const helm of [3, 4]) {
    test(`R37: APIs in the record that are no longer served do not block Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      const web = deployment();
      await scene.install(web);
      const { uid } = (await scene.get(web)).metadata;
      const [{ object }] = await recordsOf(scene);
      const removed = { apiVersion: 'policy/v1beta1', kind: 'PodSecurityPolicy', metadata: { name: 'old' } };
      const policy = (await scene.cluster.discovery.find(removed)) ? [] : [removed];
      const manifest = `---\n${manifestOf([{ ...web, apiVersion: 'extensions/v1beta1' }, ...policy, customKind().make()])}\n`;
      await scene.cluster.replace(SECRETS, encodeHelm3Record({ ...readHelm3Json(object), manifest }, 'Secret', object));
      assert.notEqual((await scene.exec(scene.helmProgram, ['upgrade', 'app', chartWith(web)])).code, 0);
      // With its CRD gone, the record holds the only copy of the Widget.
      const refused = await scene.run(['install', 'app', chartWith(web), '--no-wait']);
      assert.match(refused.stderr, /Widget\/one.*--allow-data-loss/s);
      const { stderr } = await assertInstalls(scene, web, ['--allow-data-loss']);
      assert.match(
        stderr,
        /the chart is not at fault.*Deployment\/web from extensions\/v1beta1 to apps\/v1; .*Widget\/one dropped/,
      );
      assert.equal((await scene.get(web)).metadata.uid, uid);
      await scene.helm('rollback', 'app', '1');
    });
  }
});
