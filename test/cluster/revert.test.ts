import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { ROOT } from '../../build/paths.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { killedAfterWrite, startProxy } from '../support/api-proxy.ts';
import { assertGone, claim, FINALIZER, hook, installWithCrd, map, recordingProxy } from '../support/delete.ts';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { installWithHelm2 } from '../support/helm2.ts';
import { setNewestStatus } from '../support/install.ts';
import { executable, fileWith, needsKubernetes, newScene, ownControlPlane } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, job, podTemplate, secret, service } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

async function revert(scene, args = [], code = 0, options = {}) {
  const result = await scene.runJson(['revert', 'app', '--yes', ...args], options);
  assert.equal(result.code, code, result.output);
  const [release] = result.json.releases;
  const stays = release.stays.map(({ object, message }) => `${object.kind}/${object.name}: ${message}`).join('\n');
  return { ...result, stays, written: release.objects.map(({ action, kind, name }) => `${action} ${kind}/${name}`) };
}

const paint = (scene, object, colour, manager) =>
  scene.edit(object, (live) => Object.assign(live.data, { colour }), manager);
const web = (image = 'shop/web:1', limit = '1') =>
  deployment({ container: { image, resources: { limits: { cpu: limit } } } });
const editWeb = (scene) =>
  scene.edit(web(), ({ spec }) =>
    Object.assign(spec.template.spec.containers[0], {
      image: 'shop/web:hotfix',
      env: [{ name: 'DEBUG', value: '1' }],
      resources: {},
    }),
  );
const managersOf = async (scene, object) =>
  (await scene.get(object)).metadata.managedFields.filter((entry) => !entry.subresource).map(({ manager }) => manager);

describe('revert', { concurrency: 3 }, () => {
  for (const helm of [3, 4]) {
    test(`undoes each kind of drift, writes nothing else, and Helm ${helm} then upgrades`, async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      const chart = (image, limit, size) => [web(image, limit), make({ size }), map('gone'), map('calm'), secret()];
      const hooks = hook(map('hook'), 'pre-rollback,post-rollback');
      await installWithCrd(scene, crd, [...chart('shop/web:1', '1', 1), hooks]);
      await editWeb(scene);
      await scene.edit(make(), (live) => Object.assign(live, { spec: { size: 5, extra: true } }));
      await scene.edit(secret(), (live) => Object.assign(live.data, { password: base64('rotated-by-hand-7') }));
      await scene.delete(map('gone'));

      const proxy = await recordingProxy(scene);
      const { json, output, stays } = await revert(scene, [], 1, { env: { ...proxy.env, HELM_BIN: '/no/helm' } });
      assert.deepEqual([...new Set(proxy.writes())].filter((line) => line !== 'PATCH configmaps/gone').toSorted(), [
        'PATCH deployments/web',
        'PATCH widgets/one',
        'POST configmaps/gone',
      ]);
      assert.equal(json.releases[0].objects.find(({ name }) => name === 'web').restartsPods, true);
      assert.doesNotMatch(output, new RegExp(`rotated-by-hand|${base64('rotated-by-hand-7')}`));
      assert.equal(statSync(json.backup).mode & 0o777, 0o600);
      assert.match(stays, /^Secret\/login: .*credential.*--only Secret\/login$/);
      const named = await revert(scene, ['--only', 'Secret/login']);
      await assertNoDrift(scene);

      for (const { backup } of [json, named.json])
        assert.equal((await scene.run(['revert', '--restore', backup, '--yes'])).code, 0);
      assert.equal((await scene.get(secret())).data.password, base64('rotated-by-hand-7'));
      assert.deepEqual((await scene.get(make())).spec, { size: 5, extra: true });
      await revert(scene, ['--only', 'Secret/login', '--only', '*/*']);
      await scene.install([crd, ...chart('shop/web:2', '2', 2).with(2, configMap('gone', { colour: 'red' }))]);
      await assertNoDrift(scene);
    });
  }

  test("works on Helm 2's releases", async () => {
    const scene = await newScene();
    await installWithHelm2(scene, [web(), map('gone')]);
    await editWeb(scene);
    await scene.delete(map('gone'));
    const tiller = ['--tiller-namespace', scene.namespace];
    await revert(scene, tiller);
    await assertNoDrift(scene, [], tiller);
  });

  test("works on Flux's releases, and gives the fields back to Flux", async () => {
    const [scene, flux] = await Promise.all([newScene(), newScene()]);
    const labels = { 'helm.toolkit.fluxcd.io/name': 'app', 'helm.toolkit.fluxcd.io/namespace': flux.namespace };
    const settings = map('settings', { labels });
    await scene.create(withMarks(settings, { name: 'app', namespace: scene.namespace }), 'helm-controller');
    const record = await helm3Record(scene, settings);
    await flux.create({ ...record, metadata: { ...record.metadata, namespace: flux.namespace } }, 'helm-controller');
    await paint(scene, settings, 'red');
    await revert(flux);
    await assertNoDrift(flux);
    assert.deepEqual(await managersOf(scene, settings), ['helm-controller']);
  });

  test('deletes what a failed upgrade left, and its backup brings that back', async () => {
    const scene = await newScene();
    await scene.install(map('own'));
    await scene.create(withMarks(map('left'), { name: 'app', namespace: scene.namespace }), 'helm');
    await scene.create(await helm3Record(scene, [map('own'), map('left')], { version: 2, status: 'failed' }));
    const { written, json } = await revert(scene);
    assert.deepEqual(written, ['delete ConfigMap/left']);
    await assertGone(scene, [map('left')]);
    await scene.run(['revert', '--restore', json.backup, '--yes']);
    assert.deepEqual((await scene.get(map('left'))).data, { colour: 'blue' });
  });

  test('--only, --by and ignore rules pick; expected differences stay', async () => {
    const scene = await newScene({ helm: 4 });
    await scene.install([web(), ...['a', 'b', 'c'].map((name) => map(name))]);
    await editWeb(scene);
    await scene.kubectl('rollout', 'restart', 'deployment/web');
    await Promise.all([
      paint(scene, map('a'), 'red', 'k9s'),
      paint(scene, map('b'), 'red'),
      paint(scene, map('c'), 'red'),
    ]);
    assert.deepEqual((await revert(scene, ['--by', 'k9*'])).written, ['patch ConfigMap/a']);
    await revert(scene, ['--only', 'Deployment/web:*.image']);
    const container = 'Deployment/web spec.template.spec.containers[name=app]';
    const { differences } = await assertDrift(scene, [
      'ConfigMap/b data.colour',
      'ConfigMap/c data.colour',
      `${container}.env[name=DEBUG].value`,
      `${container}.resources.limits.cpu`,
    ]);
    assert.equal(differences.find(({ path }) => path.includes('DEBUG')).by.manager, 'kubectl-edit');
    for (const flag of ['--ignore', '--only']) {
      const mistyped = await scene.run(['revert', 'app', '--yes', flag, 'ConfigMap/see']);
      assert.deepEqual([mistyped.code, /matches no object/.test(mistyped.stderr)], [2, true], mistyped.output);
    }
    const widened = await scene.run(['revert', '-A', '-n', scene.namespace, '--dry-run']);
    assert.deepEqual([widened.code, /--all\b/.test(widened.stderr)], [2, true], widened.output);
    await revert(scene, ['--ignore', 'cm/c']);
    const { expected } = await assertDrift(scene, ['ConfigMap/c data.colour']);
    assert.match(expected.join(), /restarted/);
  });

  test('asks first, and writes nothing without a yes', async () => {
    const scene = await newScene();
    await scene.install(web());
    await editWeb(scene);
    const proxy = await recordingProxy(scene);
    const unasked = await scene.run(['revert', 'app'], proxy);
    assert.deepEqual([unasked.code, /pass --yes/.test(unasked.stderr)], [2, true]);
    const planned = await scene.run(['revert', 'app', '--dry-run'], proxy);
    assert.deepEqual([planned.code, /Deployment\/web +its pods restart/.test(planned.stdout)], [0, true]);
    const answering = (input) =>
      scene.exec('script', ['-qec', '"$PROGRAM" revert app', '/dev/null'], {
        input,
        env: { ...proxy.env, PROGRAM: executable },
      });
    assert.equal((await answering('n\n')).code, 2);
    assert.equal(
      (await scene.run(['revert', 'app', '--yes', '--backup', join(fileWith(''), 'backup.json')], proxy)).code,
      2,
    );
    assert.deepEqual(proxy.writes(), []);
    assert.equal((await answering('y\n')).code, 0);
    await assertNoDrift(scene);
  });

  test('an edit made after the plan was shown is not overwritten', async () => {
    const scene = await newScene();
    await scene.install(map('settings'));
    await paint(scene, map('settings'), 'red');
    const proxy = await startProxy(scene, async (call) => {
      if (call.isWrite && call.url.includes('/configmaps/')) await paint(scene, map('settings'), 'green');
      return call.forward();
    });
    const { stderr } = await revert(scene, [], 2, proxy);
    assert.match(stderr, /ConfigMap\/settings.*changed/);
    assert.equal((await scene.get(map('settings'))).data.colour, 'green');
  });

  test('says what it cannot bring back, and makes a claim, Job or generated Secret only when named', async () => {
    const scene = await newScene();
    const generated =
      'apiVersion: v1\nkind: Secret\nmetadata: {name: key}\nstringData: {key: {{ randAlpha 20 | quote }} }';
    const frozen = { ...map('frozen'), immutable: true };
    const going = map('going', { finalizers: [FINALIZER] });
    await scene.install([claim('data'), job(), generated, frozen, going]);
    await scene.kubectl('delete', 'pvc/data', 'job/task', 'secret/key', 'configmap/frozen');
    await scene.create(withMarks({ ...frozen, data: { colour: 'red' } }, { name: 'app', namespace: scene.namespace }));
    await scene.delete(going);
    const { stays, written } = await revert(scene, [], 1);
    assert.deepEqual(written, []);
    for (const text of [
      /data: its data does not/,
      /task: it would run again/,
      /key: its values were generated/,
      /frozen: .*immutable/,
      /going: it is .*terminating|going: it is being/,
    ])
      assert.match(stays, text);
    assert.deepEqual((await revert(scene, ['--only', 'Job/task', '--only', 'Secret/key'])).written, [
      'create Secret/key',
      'create Job/task',
    ]);
  });

  test('a field that the server lets go only one way stays, and the rest of its object comes back', async () => {
    const scene = await newScene();
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'bare' }, spec: podTemplate('bare').spec };
    await scene.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'robot' } });
    await scene.install([{ ...pod, spec: { ...pod.spec, serviceAccountName: 'robot' } }, map('settings')]);
    await paint(scene, map('settings'), 'red');
    await scene.edit(pod, ({ spec }) => {
      spec.tolerations.push({ key: 'spot', operator: 'Exists' });
      spec.containers[0].image = 'shop/web:hotfix';
    });
    const { stays, written, json } = await revert(scene, [], 1);
    assert.deepEqual(written, ['patch ConfigMap/settings', 'patch Pod/bare']);
    assert.match(stays, /^Pod\/bare: .*spec\.tolerations.*$/);
    const left = json.releases[0].drift.objects.flatMap(({ differences }) => differences);
    assert.deepEqual(
      left.filter(({ path }) => !path.startsWith('spec.tolerations')),
      [],
    );
  });

  test('-A reverts every release, and one that is refused holds up no other', async () => {
    const plane = await ownControlPlane({ controllerManager: undefined });
    const [edited, calm, busy] = await Promise.all([3, 4, 4].map((helm) => newScene({ plane, helm })));
    await Promise.all([edited, calm, busy].map((scene) => scene.install(map('settings'))));
    await Promise.all([edited, busy].map((scene) => paint(scene, map('settings'), 'red')));
    await setNewestStatus(busy, 'pending-upgrade');
    const { code, json } = await calm.runJson(['revert', '-A', '--yes']);
    const results = [edited, calm, busy].map(
      (scene) => json.releases.find(({ namespace }) => namespace === scene.namespace).result,
    );
    assert.deepEqual([code, ...results], [2, 'reverted', 'unchanged', 'refused']);
    await assertNoDrift(edited);
    assert.equal((await busy.get(map('settings'))).data.colour, 'red');
    await plane.stop();
  });

  test('exits with 1 where a controller puts it back', async () => {
    const scene = await newScene();
    await scene.install(map('settings'));
    await paint(scene, map('settings'), 'red', 'stubborn-operator');
    const proxy = await startProxy(scene, async (call) => {
      const answer = await call.forward();
      if (call.isWrite && call.url.includes('/configmaps/'))
        await paint(scene, map('settings'), 'red', 'stubborn-operator');
      return answer;
    });
    assert.match((await revert(scene, [], 1, proxy)).stays, /stubborn-operator put it back: data\.colour/);
  });

  test('is refused whole where the server would refuse a write, or Helm is at work', async () => {
    const scene = await newScene();
    await scene.install([map('settings'), service()]);
    await paint(scene, map('settings'), 'red');
    await scene.delete(service());
    const user = await scene.userWith([
      { apiGroups: [''], resources: ['*'], verbs: ['get', 'list', 'patch'] },
      { apiGroups: ['coordination.k8s.io'], resources: ['*'], verbs: ['*'] },
    ]);
    assert.match((await revert(scene, user, 2)).stderr, /Service\/web/);
    await setNewestStatus(scene, 'pending-upgrade');
    assert.match((await revert(scene, [], 2)).stderr, /revision 1 is pending-upgrade/);
    assert.equal((await scene.get(map('settings'))).data.colour, 'red');
  });

  test('a backup of the first released format is restored', async () => {
    const scene = await newScene();
    await scene.install(secret());
    const { metadata } = await scene.get(secret());
    const sample = readFileSync(join(ROOT, 'test/fixtures/revert-backup-v1.json'), 'utf8')
      .replace('"shop"', `"${scene.namespace}"`)
      .replace(/"uid": ".*"/, `"uid": "${metadata.uid}"`);
    const { code, output } = await scene.run(['revert', '--restore', fileWith(sample), '--yes']);
    assert.equal(code, 0, output);
    assert.deepEqual((await scene.get(secret())).data, { password: base64('rotated-by-hand-7') });
  });

  for (const write of [1, 2, 3, 4]) {
    test(`killed after write ${write}, one more run finishes, ownership included`, needsKubernetes(22), async () => {
      const scene = await newScene({ helm: 4 });
      await scene.install([web(), map('gone')]);
      await editWeb(scene);
      await scene.delete(map('gone'));
      assert.ok(await killedAfterWrite(scene, ['revert', 'app', '--yes'], write));
      await revert(scene);
      await assertNoDrift(scene);
      assert.doesNotMatch((await managersOf(scene, web())).join(), /tillerless|kubectl/);
      await scene.install([web('shop/web:2', '2'), configMap('gone', { colour: 'red' })]);
    });
  }
});

describe('a word before a release', () => {
  test('"accept" is the command even where a release has that name, and "diff" checks that release', async () => {
    const scene = await newScene();
    await scene.install(map('settings'), { name: 'accept' });
    await paint(scene, map('settings'), 'red');
    assert.match((await scene.run(['accept', '-A'])).stderr, /--ignore-file/);
    const { code, json } = await scene.runJson(['diff', 'accept']);
    assert.deepEqual([code, json.result, json.releases[0].name], [1, 'different', 'accept']);
  });

  test('a word that is no command, before one that is no chart, gets a message that says so', async () => {
    const { code, stderr } = await (await newScene()).run(['history', 'web']);
    assert.equal(code, 2);
    assert.match(stderr, /"history" is no command, and "web" is no chart/);
  });
});
