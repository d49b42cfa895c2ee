// The ways back: a rollback and its retry, a restore, and a --recreate that fails.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { ROOT } from '../../build/paths.ts';
import { killedAfterWrite } from '../support/api-proxy.ts';
import { assertThere, CLAIM_SPEC, hook, statefulSet } from '../support/delete.ts';
import { hookFor, install, statusesOf } from '../support/install.ts';
import { chartWith, fileWith, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, job, secret, service } from '../support/objects.ts';

/** No pod starts here, so it is ready only with no replicas. */
const web = (tag, replicas = 0) => deployment({ container: { image: `shop/web:${tag}` }, spec: { replicas } });
const containerIn = async (scene) => (await scene.get(web())).spec.template.spec.containers[0];
const tagIn = async (scene) => (await containerIn(scene)).image.split(':')[1];

async function succeeds(scene, ...args) {
  const result = await scene.runJson([...args, '--yes']);
  assert.equal(result.code, 0, result.output);
  return result.json;
}

// Besides the recreation itself. Whether a new claim is warned of depends on the StorageClasses that other tests have made.
const ownWarnings = ({ warnings }) => warnings.filter((text) => !/is deleted and made anew|StorageClass/.test(text));

describe('the ways back', { concurrency: 4 }, () => {
  test('a rollback passes over revisions that never became ready, where plain Helm does not', async () => {
    const scene = await newScene();
    await scene.install(web('good'));
    for (const tag of ['bad', 'worse']) assert.equal((await install(scene, web(tag, 1), ['--timeout=1s'])).code, 1);
    assert.equal((await succeeds(scene, 'rollback', 'app', '--dry-run')).target, 1);
    await scene.helm('rollback', 'app');
    assert.equal(await tagIn(scene), 'bad');
  });

  test('a rollback to an equal revision names the one that differs', async () => {
    const scene = await newScene();
    for (const tag of ['good', 'bad', 'bad']) await scene.install(web(tag));
    const { output } = await scene.run(['rollback', 'app', '--dry-run']);
    assert.match(output, /revision 2 equals the newest one; to go further back, name revision 1/);
  });

  test('a rollback that timed out ends at the same revision when it is run again', async () => {
    const scene = await newScene({ helm: 4 });
    for (const tag of ['older', 'good', 'bad']) await scene.install(web(tag, 1));
    for (const _ of [1, 2]) {
      const { json, output } = await scene.runJson(['rollback', 'app', '--yes', '--timeout=1s']);
      assert.deepEqual([json.result, json.target, await tagIn(scene)], ['not-ready', 2, 'good'], output);
    }
  });

  test('a rollback that is killed at each write in turn, run after run, ends at the same revision', async () => {
    const scene = await newScene();
    for (const tag of ['older', 'good', 'bad']) await scene.install(web(tag));
    let write = 1;
    while (await killedAfterWrite(scene, ['rollback', 'app', '--yes', '--no-wait'], write)) {
      assert.notEqual(await tagIn(scene), 'older', `after write ${write}`);
      write++;
    }
    assert.ok(write > 4);
    assert.deepEqual([await tagIn(scene), (await statusesOf(scene)).at(-1)], ['good', 'deployed']);
  });

  test('the label of a rollback that was killed does not steer one that follows an upgrade', async () => {
    const scene = await newScene();
    for (const tag of ['oldest', 'older']) await scene.install(web(tag));
    assert.ok(await killedAfterWrite(scene, ['rollback', 'app', '--yes'], 1));
    await scene.install(web('bad'));
    await succeeds(scene, 'rollback', 'app', '--no-wait');
    assert.equal(await tagIn(scene), 'older');
  });

  test('a restore puts back the reverted fields, and leaves what an upgrade changed since', async () => {
    const scene = await newScene();
    const { spec } = await scene.create(
      service('web', { type: 'NodePort', ports: [80, 81].map((port) => ({ name: `p${port}`, port })) }),
    );
    const [recorded, edited] = spec.ports.map(({ nodePort }) => nodePort);
    await scene.delete(service());
    const door = service('web', { type: 'NodePort', ports: [{ port: 80, nodePort: recorded }] });
    await scene.install([web('1'), door]);
    const env = [{ name: 'DEBUG', value: '1' }];
    await scene.edit(web(), (live) => Object.assign(live.spec.template.spec.containers[0], { env }));
    await scene.edit(door, (live) => Object.assign(live.spec.ports[0], { nodePort: edited }));
    const { backup } = await succeeds(scene, 'revert', 'app', '--no-wait');
    await scene.install([web('2'), door]);
    const elsewhere = await scene.run(['revert', '--restore', backup, '-n', 'default', '--yes']);
    assert.match(`${elsewhere.code} ${elsewhere.stderr}`, /^2 .*nothing of a release in namespace default/s);
    await succeeds(scene, 'revert', '--restore', backup, '--no-wait');
    const restored = [
      (await containerIn(scene)).env,
      await tagIn(scene),
      (await scene.get(door)).spec.ports[0].nodePort,
    ];
    assert.deepEqual(restored, [env, '2', edited]);
  });

  for (const version of ['v1', 'v2']) {
    test(`the sample of revert-backup/${version} is restored`, async () => {
      const scene = await newScene();
      await scene.install(secret());
      const { metadata } = await scene.get(secret());
      const sample = readFileSync(join(ROOT, `test/fixtures/revert-backup-${version}.json`), 'utf8')
        .replaceAll('"shop"', `"${scene.namespace}"`)
        .replace(/"uid": "[^"]*"/, `"uid": "${metadata.uid}"`);
      await succeeds(scene, 'revert', '--restore', fileWith(sample));
      assert.deepEqual((await scene.get(secret())).data, { password: base64('rotated-by-hand-7') });
    });
  }

  const renamed = { ...deployment({ name: 'site', spec: { replicas: 0 } }), metadata: { name: 'web' } };
  for (const helm of [3, 4]) {
    for (const [when, failing] of [
      ['before', hook(job({ spec: { activeDeadlineSeconds: 1 } }), 'pre-upgrade')],
      ['after', web('1', 1)],
    ]) {
      test(`--atomic keeps edits and restores hooks where Helm ${helm} fails ${when} it prunes`, async () => {
        const scene = await newScene({ helm });
        const [dropped, fixed] = [configMap('dropped'), configMap('fixed', { colour: 'red' })];
        const hooks = (url) => [
          secret('url', { url }, hookFor('pre-install,pre-upgrade')),
          { ...configMap('sealed', { url }, hookFor('pre-install,pre-upgrade')), immutable: true },
        ];
        await scene.install([dropped, configMap('fixed'), ...hooks('good-db')]);
        await scene.edit(dropped, ({ data }) => Object.assign(data, { colour: 'green', acme: 'shard-7' }));
        await scene.edit(fixed, ({ data }) => Object.assign(data, fixed.data));
        const { json, output } = await install(
          scene,
          [fixed, ...hooks('wrong-db'), failing],
          ['--atomic', '--timeout=2s'],
        );
        assert.deepEqual(json.undo, { done: true, message: 'rolled back to revision 1, because of --atomic' }, output);
        const urls = await Promise.all(hooks('').map(async (object) => (await scene.get(object)).data.url));
        assert.deepEqual(urls, [base64('good-db'), 'good-db'], output);
        assert.deepEqual(
          [(await scene.get(dropped)).data, (await scene.get(fixed)).data],
          [{ colour: 'green', acme: 'shard-7' }, fixed.data],
        );
      });
    }

    test(`--recreate keeps the replicas that the chart leaves to an autoscaler, under Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      const set = (serviceName, revisionHistoryLimit) =>
        statefulSet({ serviceName, revisionHistoryLimit, replicas: undefined });
      await scene.install(set('old', 1));
      await scene.kubectl('scale', 'statefulset/db', '--replicas=3');
      const flags = ['--recreate=StatefulSet/db', '--no-wait', '--allow-drift'];
      const { code, json, output } = await install(scene, set('new', 2), flags);
      assert.deepEqual(
        [code, ownWarnings(json).map((text) => /change of serviceName/.test(text))],
        [0, [true]],
        output,
      );
      const { spec } = await scene.get(set());
      assert.deepEqual([spec.serviceName, spec.revisionHistoryLimit, spec.replicas], ['new', 2, 3]);
    });

    test(`--recreate deletes nothing where a hook fails first, under Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      await scene.install(web('1'));
      const { metadata } = await scene.get(web());
      const failing = hook(job({ spec: { activeDeadlineSeconds: 1 } }), 'pre-upgrade');
      const { code, output } = await install(scene, [renamed, failing], ['--recreate=Deployment/web', '--timeout=30s']);
      assert.deepEqual([code, /pre-upgrade hook Job\/task/.test(output)], [1, true], output);
      await assertThere(scene, [web()]);
      assert.equal((await scene.get(web())).metadata.uid, metadata.uid);
    });
  }

  const login = (type, more = '') => `{{ $old := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
type: ${type}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $old }}
${more}`;
  const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec: CLAIM_SPEC };

  for (const helm of [3, 4]) {
    test(`--recreate keeps what the chart looks up, also through a kill, under Helm ${helm}`, async () => {
      const scene = await newScene({ helm });
      const set = (serviceName) =>
        JSON.stringify(statefulSet({ serviceName, replicas: 'LIVE' })).replace(
          '"LIVE"',
          '{{ dig "spec" "replicas" 1 (lookup "apps/v1" "StatefulSet" .Release.Namespace "db") }}',
        );
      await scene.install([login('Opaque'), set('old')]);
      await scene.kubectl('scale', 'statefulset/db', '--replicas=3');
      const { data } = await scene.get(secret());
      const flags = ['--recreate=Secret/login', '--recreate=StatefulSet/db', '--fail-on=credential,data-loss'];
      const folder = chartWith([login('example.com/login'), set('new')]);
      // The first run dies once it has deleted the one object or the other.
      const deleted = helm === 3 ? '/secrets/login' : '/statefulsets/db';
      const isDeletion = ({ method, url, body }) =>
        method === 'DELETE' && url.endsWith(deleted) && !/dryRun/.test(body);
      assert.ok(await killedAfterWrite(scene, ['install', 'app', folder, ...flags], 1, isDeletion));
      if (helm === 3) {
        const tried = await install(scene, { folder }, [...flags, '--dry-run']);
        assert.match(tried.json.warnings.join(), /a real run would first put Secret\/login back/, tried.output);
      }
      const { code, json, output } = await install(scene, { folder }, flags);
      assert.match(json.steps[0], /^put \S+ back, which an interrupted run had deleted/, output);
      assert.equal(await scene.kubectl('get', 'secrets', '-l', 'tillerless/copy-for', '-o', 'name'), '');
      assert.deepEqual(
        [code, ownWarnings(json).map((text) => /change of serviceName/.test(text))],
        [0, [true]],
        output,
      );
      const [kept, { spec }] = [await scene.get(secret()), await scene.get(statefulSet())];
      assert.deepEqual([kept.type, kept.data, spec.serviceName, spec.replicas], ['example.com/login', data, 'new', 3]);
    });
  }

  test('--recreate puts the object back where the render that follows would lose data', async () => {
    const scene = await newScene();
    const unlessRetyped = `---\n{{ if ne (dig "type" "" $old) "example.com/login" }}${JSON.stringify(claim)}{{ end }}`;
    await scene.install(login('Opaque', unlessRetyped));
    const { data } = await scene.get(secret());
    const { problems, output } = await install(scene, login('example.com/login', unlessRetyped), [
      '--recreate=Secret/login',
    ]);
    assert.deepEqual(problems, ['data-loss PersistentVolumeClaim/data'], output);
    const back = await scene.get(secret());
    assert.deepEqual([back.type, back.data, await statusesOf(scene)], ['Opaque', data, ['deployed']]);
  });

  test('the render that follows a new CRD is checked before Helm runs', async () => {
    const scene = await newScene();
    const { crd, group } = customKind();
    const chart = [
      configMap(),
      `{{ if not (.Capabilities.APIVersions.Has "${group}/v1") }}${JSON.stringify(claim)}{{ end }}`,
    ];
    await scene.install(chart);
    const files = { 'crds/widget.yaml': JSON.stringify(crd) };
    const { json, problems, output } = await install(scene, chart, ['--upgrade-crds'], { files });
    assert.deepEqual(problems, ['data-loss PersistentVolumeClaim/data'], output);
    assert.match(json.warnings.join(), /asks \.Capabilities for/);
    assert.equal((await scene.get(claim)).metadata.deletionTimestamp, undefined);
  });

  test('--recreate puts the workload back where Helm fails before making it anew', async () => {
    const scene = await newScene();
    await scene.install(web('1'));
    const invalid = service('web', { ports: [{ port: 0 }] });
    const { json, output } = await install(scene, [invalid, renamed], ['--recreate=Deployment/web', '--skip-checks']);
    assert.equal(json.result, 'failed', output);
    await assertThere(scene, [web()]);
    assert.equal(await tagIn(scene), '1');
  });
});
