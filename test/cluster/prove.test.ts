import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { before, describe, test } from 'node:test';
import {
  chartWith,
  eventually,
  fileWith,
  folderWith,
  manifestOf,
  namesIn,
  ownControlPlane,
  tools,
} from '../support/lab.ts';
import { base64, configMap, customKind, deployment, job, secret } from '../support/objects.ts';
import { assertVerdict, twoLegs } from '../support/proof.ts';

let plane;
before(async () => {
  plane = await ownControlPlane();
});

const manifests = (objects) => ['--manifests', fileWith(manifestOf(objects))];
const hook = (name, event) => configMap(name, {}, { annotations: { 'helm.sh/hook': event } });

describe('verdicts', { concurrency: 3 }, () => {
  test("pass for the chart's own render, with CRDs, hooks and random values; nothing is left", async () => {
    const { helm, installer, prove } = await twoLegs(plane, { create: false });
    const { crd, make } = customKind();
    const objects = [
      make({ size: 1 }),
      secret('login', { password: '{{ randAlphaNum 20 }}' }),
      configMap('stamp', { at: '{{ now | unixEpoch }}' }),
      configMap('once-{{ randAlpha 8 | lower }}'),
      hook('prepare', 'pre-install'),
      hook('probe', 'test'),
    ];
    const proof = await prove(chartWith(objects, { 'crds/widget.yaml': manifestOf(crd) }), ['--stable-for', '1s']);
    assertVerdict(proof, 'pass');
    const expected = proof
      .comparison('live')
      .objects.flatMap((object) => object.expected.map(({ path, reason }) => `${path} ${reason}`));
    assert.ok(expected.includes('data.password unstable'), expected.join());
    assert.equal(proof.comparison('live').objects.find(({ kind }) => kind === crd.kind).status, 'same');
    assert.deepEqual(proof.spec.hooks.map(({ name, ranOn }) => [name, ranOn]).sort(), [
      ['prepare', ['helm']],
      ['probe', []],
    ]);
    assert.match(proof.stdout, /ConfigMap\/prepare \(pre-install\) ran only on the helm leg/);
    assert.equal(proof.spec.cleanup.result, 'done');
    for (const scene of [helm, installer]) {
      assert.equal(await scene.get(crd), undefined);
      assert.equal(
        await scene.get({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: scene.namespace } }),
        undefined,
      );
    }
  });

  test('blocked for a changed field, down to the field, with no secret anywhere', async () => {
    const { prove } = await twoLegs(plane);
    const chart = chartWith([configMap(), secret('login', { password: '{{ .Values.password }}' })]);
    const given = [configMap('settings', { colour: 'red' }), secret('login', { password: 'other-Horse-22' })];
    const proof = await prove(chart, [...manifests(given), '--set', 'password=first-Horse-11', '--debug']);
    assertVerdict(proof, 'blocked', /differ between Helm's record and the manifests/);
    for (const name of ['record-manifests', 'live'])
      assert.deepEqual(proof.differences(name), ['Secret/login data.password', 'ConfigMap/settings data.colour']);
    for (const word of ['Horse', base64('first-Horse-11'), base64('other-Horse-22'), plane.token])
      assert.ok(!(proof.output + proof.text).includes(word), word);
  });

  test('a render command gives the manifests, and the receipt says what was normalized', async () => {
    const { helm, prove } = await twoLegs(plane);
    const quota = (cpu, metadata) => ({
      apiVersion: 'v1',
      kind: 'ResourceQuota',
      metadata: { name: 'cap', ...metadata },
      spec: { hard: { cpu } },
    });
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: helm.namespace } };
    const file = fileWith(
      manifestOf([
        namespace,
        quota('500m'),
        { ...secret(), stringData: undefined, data: { password: base64('correct-horse-1') } },
        hook('probe', 'test'),
      ]),
    );
    const proof = await prove(chartWith([quota('0.5', { labels: null }), secret()]), [
      '--render-command',
      `cat ${file}`,
    ]);
    assertVerdict(proof, 'pass');
    assert.deepEqual(proof.comparison('record-manifests').normalizations, [
      { rule: 'null-is-absent', object: 'ResourceQuota/cap', paths: ['metadata.labels'] },
      { rule: 'same-value', object: 'ResourceQuota/cap', paths: ['spec.hard.cpu'] },
      { rule: 'string-data', object: 'Secret/login', paths: ['stringData.password', 'data.password'] },
    ]);
    assert.match(proof.spec.notes.join(), /ConfigMap\/probe .* is a Helm hook, and was not applied/);
  });

  test('Helm 3 against Helm 4, with one digest for the chart and none that depends on a secret', async () => {
    const { prove } = await twoLegs(plane);
    const chart = chartWith([configMap(), hook('prepare', 'post-install')]);
    const first = await prove(chart, ['--other-helm', tools.helm4, '--set', 'password=first-Horse-11']);
    assertVerdict(first, 'pass');
    assert.deepEqual([first.spec.tools.helm.slice(0, 2), first.spec.tools.otherHelm.slice(0, 2)], ['v3', 'v4']);
    assert.deepEqual(first.spec.hooks[0].ranOn, ['helm', 'installer']);
    const { env } = await twoLegs(plane);
    const second = await prove(chart, ['--set', 'password=other-Horse-22'], { env: { ...env, HELM_BIN: tools.helm4 } });
    assertVerdict(second, 'pass');
    assert.deepEqual([second.spec.chart, second.spec.values], [first.spec.chart, first.spec.values]);
  });

  test('prerequisites are on both legs, and a chart that looks them up is not the same without Helm', async () => {
    const { helm, prove } = await twoLegs(plane);
    const found = configMap('settings', {
      found: '{{ not (empty (lookup `v1` `Secret` .Release.Namespace `login`)) }}',
    });
    const proof = await prove(chartWith(found), ['--prerequisites', fileWith(manifestOf(secret()))]);
    assertVerdict(proof, 'blocked');
    assert.deepEqual(
      [proof.differences('render-record'), proof.differences('prerequisites'), proof.differences('live')],
      [[], [], ['ConfigMap/settings data.found']],
    );
    assert.equal(proof.spec.prerequisites.objects[0].name, 'login');
    assert.equal(await helm.get(secret()), undefined);
  });

  test('what is changed in one cluster alone is seen, though the manifests match', async () => {
    const { prove } = await twoLegs(plane);
    const command = `${tools.kubectl} patch configmap settings -p "{\\"data\\":{\\"leg\\":\\"$TILLERLESS_LEG\\"}}"`;
    const proof = await prove(chartWith(configMap()), ['--after-install', command]);
    assertVerdict(proof, 'blocked', /between the helm cluster and the installer cluster/);
    const [{ from, to }] = proof.comparison('live').objects[0].differences;
    assert.deepEqual([from, to, proof.differences('record-manifests')], ['helm', 'installer', []]);
  });

  test('blocked where the API server refuses one leg', async () => {
    const { prove } = await twoLegs(plane);
    const proof = await prove(chartWith(configMap()), manifests(configMap('settings', { 'no spaces': 'x' })));
    assertVerdict(proof, 'blocked', /install failed on the installer leg alone: ConfigMap\/settings: .*no spaces/);
  });

  test('watch where neither leg becomes ready', async () => {
    const { prove } = await twoLegs(plane);
    const claim = {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'data' },
      spec: { storageClassName: 'absent', accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } },
    };
    const proof = await prove(chartWith(claim), ['--timeout', '5s', '--stable-for', '0']);
    assertVerdict(proof, 'watch', /unsettled on both legs: PersistentVolumeClaim\/data: not bound/);
  });

  test('an upgrade shows what plain manifests leave behind', async () => {
    const { installer, prove } = await twoLegs(plane);
    const proof = await prove(chartWith(configMap()), [
      '--upgrade-from',
      chartWith([configMap(), configMap('dropped')]),
    ]);
    assertVerdict(proof, 'blocked');
    assert.deepEqual(proof.differences('live'), ['ConfigMap/dropped extra']);
    assert.equal(await installer.get(configMap('dropped')), undefined);
  });
});

describe('borrowed clusters', { concurrency: 3 }, () => {
  const assertRefused = ({ code, stderr, spec }, message) => {
    assert.deepEqual([code, spec.result, spec.cleanup.items], [2, 'blocked', []], stderr);
    assert.match(stderr, message);
    assert.match(spec.failure.message, message);
  };

  test('a release that is there is refused, and stays', async () => {
    const { helm, prove } = await twoLegs(plane);
    await helm.install(configMap('other'));
    assertRefused(await prove(chartWith(configMap())), /context "a" already has the release app/);
    assert.match(await helm.helm('list'), /^app\s.*deployed/m);
  });

  test("an object or a StatefulSet's claim that is there is refused, and stays", async () => {
    const { helm, installer, env, contexts, prove } = await twoLegs(plane);
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
    await installer.create(configMap('settings', { colour: 'mine' }));
    await installer.create({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data-web-0' }, spec });
    const chart = chartWith([
      configMap(),
      deployment({ kind: 'StatefulSet', spec: { volumeClaimTemplates: [{ metadata: { name: 'data' }, spec }] } }),
    ]);
    const refusal = /context "b" already has ConfigMap\/settings, PersistentVolumeClaim\/data-web-0/;
    assertRefused(await prove(chart), refusal);
    assert.match(
      (await helm.run(['prove', chart, ...contexts, '-n', helm.namespace, '--dry-run'], { env })).stderr,
      refusal,
    );
    assert.equal((await installer.get(configMap())).data.colour, 'mine');
    assert.equal(await helm.get(configMap()), undefined);
  });

  test('one cluster twice, or one context alone, is refused', async () => {
    const { helm, env, prove } = await twoLegs(plane);
    assertRefused(await prove(chartWith(configMap()), ['--installer-context', 'a']), /are one cluster/);
    const { code, stderr } = await helm.run(
      ['prove', chartWith(configMap()), '--provider', 'contexts', '--helm-context', 'b'],
      { env },
    );
    assert.equal(code, 2);
    assert.match(stderr, /never takes the current context/);
  });

  test('--dry-run writes nothing; --keep leaves all, and says how to reach it', async () => {
    const { helm, installer, env, contexts, prove } = await twoLegs(plane);
    const chart = chartWith(configMap());
    const dryRun = ['prove', chart, ...contexts, '-n', helm.namespace, '--dry-run'];
    const [plan, { json }] = await Promise.all([helm.run(dryRun, { env }), helm.runJson(dryRun, { env })]);
    assert.equal(json.steps.map((step, index) => `${index + 1}. ${step}\n`).join(''), plan.stdout);
    assert.match(plan.stdout, /^1\. use the clusters.*remove the objects that were made\n$/s);
    assert.equal(await helm.get(configMap()), undefined);
    const { spec, stdout } = await prove(chart, ['--keep']);
    assert.equal(spec.cleanup.result, 'kept');
    assert.ok(stdout.includes(`kubectl --context b -n ${helm.namespace}`), stdout);
    for (const scene of [helm, installer]) assert.ok(await scene.get(configMap()));
  });

  test('Ctrl-C while Helm waits for a hook leaves neither the hook nor a record', async () => {
    const { helm, installer, prove } = await twoLegs(plane);
    const stuck = job({ metadata: { annotations: { 'helm.sh/hook': 'post-install' } } });
    const whileRunning = (child) => eventually(() => helm.get(stuck), 'the hook').then(() => child.kill('SIGINT'));
    const { code, spec } = await prove(chartWith([configMap(), stuck]), [], { whileRunning });
    assert.deepEqual([code, spec.failure.stage], [130, 'install app-1.0.0 on both legs']);
    assert.deepEqual(
      [await helm.get(stuck), await helm.get(configMap()), await installer.get(configMap())],
      [undefined, undefined, undefined],
    );
    assert.equal(await helm.helm('list', '--all', '--short'), '');
  });

  test("Ctrl-C stops the user's command, removes only what was made, and writes a receipt", async () => {
    const { helm, installer, prove } = await twoLegs(plane);
    await helm.create(configMap('bystander'));
    const pidFile = join(folderWith(), 'pid');
    let pid;
    const whileRunning = async (child) => {
      pid = await eventually(() => Number(readFileSync(`${pidFile}-installer`, 'utf8')), 'the command');
      child.kill('SIGINT');
    };
    const command = `sleep 300 & echo $! > ${pidFile}-$TILLERLESS_LEG; wait`;
    const { code, spec } = await prove(
      chartWith([configMap(), hook('prepare', 'pre-install')]),
      ['--after-install', command],
      { whileRunning },
    );
    assert.deepEqual(
      [code, spec.result, spec.failure.message, spec.cleanup.result],
      [130, 'blocked', 'it was interrupted', 'done'],
    );
    const names = (scene) => namesIn(scene, 'configmaps,secrets');
    assert.deepEqual([await names(helm), await names(installer)], [['configmap/bystander'], []]);
    const state = await helm.exec('ps', ['-o', 'stat=', '-p', String(pid)]);
    assert.match(state.stdout, /^(Z.*\n)?$/);
  });
});
