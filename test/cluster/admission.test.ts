// What it takes for a difference to pass as a webhook's work.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { kubeStatus, startProxy } from '../support/api-proxy.ts';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { helmDiffIn } from '../support/helm-diff.ts';
import { chartWith, eventually, folderWith, newScene } from '../support/lab.ts';
import { configMap, customKind, deployment } from '../support/objects.ts';
import { recordRef } from '../support/records.ts';
import { startWebhook } from '../support/webhook.ts';

const CONTAINERS = 'Deployment/web spec.template.spec.containers';
const SHELL = `${CONTAINERS}[name=shell].image`;
const PROXY = `${CONTAINERS}[name=proxy].image`;

/** Injects a proxy into every Deployment, and a shell into one that is annotated for it. */
function injector({ kind, metadata, spec }) {
  const wanted = kind === 'Deployment' ? ['proxy', ...(metadata.annotations?.debug ? ['shell'] : [])] : [];
  return wanted
    .filter((name) => !spec.template.spec.containers.some((container) => container.name === name))
    .map((name) => ({ op: 'add', path: '/spec/template/spec/containers/-', value: { name, image: `${name}:1` } }));
}

const replicaSets = (scene, count) =>
  eventually(
    async () =>
      (await scene.kubectl('get', 'replicasets', '-o', 'name')).trim().split('\n').filter(Boolean).length === count,
  );

async function injectedScene(helm) {
  const scene = await newScene({ helm });
  await startWebhook(scene, injector);
  await scene.install(deployment({ spec: { replicas: 0 } }));
  await replicaSets(scene, 1);
  return scene;
}

describe('admission', { concurrency: 3 }, () => {
  test('what a pruned revision left is drift, beside a sidecar that stays expected', async () => {
    const scene = await newScene();
    await startWebhook(scene, injector);
    await scene.install(deployment());
    const leftovers = deployment({
      container: { env: [{ name: 'AUTH_DISABLED', value: '1' }] },
      pod: { nodeSelector: { disk: 'ssd' }, tolerations: [{ operator: 'Exists' }] },
    });
    await assert.rejects(
      scene.install([leftovers, { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'broken' } }]),
    );
    for (let round = 0; round < 3; round++) await scene.install(deployment(), { args: ['--history-max', '2'] });
    const pod = 'Deployment/web spec.template.spec';
    const { expected, differences } = await assertDrift(scene, [
      `${CONTAINERS}[name=app].env[name=AUTH_DISABLED].value`,
      `${pod}.nodeSelector.disk`,
      `${pod}.tolerations[0].operator`,
    ]);
    assert.deepEqual(expected, [`${PROXY} admission`]);
    assert.match(differences[0].note, /pruned/);
  });

  for (const helm of [3, 4]) {
    test(`Helm ${helm}: what an upgrade left whose record was deleted is drift, beside a sidecar`, async () => {
      const [scene, { crd, make }] = [await newScene({ helm }), customKind()];
      await Promise.all([scene.create(crd), startWebhook(scene, injector)]);
      await scene.resource(make());
      const objects = (size) => [deployment({ container: { image: size } }), make({ size })];
      await scene.install(objects('small'));
      await sleep(1000);
      // After a refused object Helm writes the deployed record again; after a refused hook it does not.
      const annotations = helm === 3 ? { 'helm.sh/hook': 'post-upgrade' } : {};
      await assert.rejects(
        scene.install([...objects('large'), { ...make({}), metadata: { name: 'Refused', annotations } }]),
      );
      await scene.delete(recordRef('app', 2));
      const { expected } = await assertDrift(scene, [`${CONTAINERS}[name=app].image`, 'Widget/one spec.size']);
      assert.deepEqual(expected, [`${PROXY} admission`]);
      const { stdout } = await helmDiffIn(scene)(['upgrade', 'app', chartWith(objects('small')), '--three-way-merge']);
      assert.match(stdout, /^- .*image: large/m);

      // Helm 3 patches a custom resource only where its two manifests differ.
      await scene.install(objects('small'));
      if (helm === 3) await assertDrift(scene, ['Widget/one spec.size']);
      else await assertNoDrift(scene, [`${PROXY} admission`]);
    });
  }

  test("the values of a lost upgrade are drift right after another upgrade, and a webhook's are not", async () => {
    const scene = await newScene({ helm: 3 });
    await startWebhook(scene, ({ data }) =>
      data?.size ? [{ op: 'replace', path: '/data/size', value: 'large' }] : [],
    );
    const settings = (colour) => [configMap('settings', { colour }), configMap('sized', { size: 'small' })];
    for (const colour of ['blue', 'green']) await scene.install(settings(colour));
    await sleep(1000);
    await assert.rejects(scene.install([...settings('red'), configMap('Refused')]));
    await scene.delete(recordRef('app', 3));
    // With a short history, the failed upgrade prunes the first record too.
    for (const isPruned of [false, true]) {
      if (isPruned) await scene.delete(recordRef('app', 1));
      const { expected } = await assertDrift(scene, ['ConfigMap/settings data.colour']);
      assert.deepEqual(expected, ['ConfigMap/sized data.size admission']);
    }
  });

  test('what an earlier install left is drift: a value of a kept resource, and an object', async () => {
    const [scene, { crd, make }] = [await newScene({ helm: 3 }), customKind()];
    await Promise.all([scene.create(crd), startWebhook(scene, injector)]);
    await scene.resource(make());
    await scene.install([make({ size: 'large' }), deployment({ spec: { replicas: 0 } })]);
    await Promise.all([scene.delete(recordRef('app', 1)), sleep(1000)]);
    await scene.install(make({ size: 'small' }));
    const { objects } = (await scene.runJson(['diff', 'app'])).json.releases[0];
    assert.deepEqual(objects.map(({ kind, status }) => `${kind} ${status}`).sort(), [
      'Deployment extra',
      'Widget changed',
    ]);
  });

  test('an object that a lost revision left is extra, and a copy of one is not', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    const refused = configMap('Refused', {}, { annotations: { 'helm.sh/hook': 'post-upgrade' } });
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'web' } };
    await assert.rejects(scene.install([configMap(), account, deployment(), refused]));
    await scene.delete(recordRef('app', 2));
    await assertDrift(scene, ['ServiceAccount/web extra', 'Deployment/web extra']);
    await scene.delete(account);
    const failing = await startProxy(scene, (call) =>
      call.url.includes('/deployments?') ? kubeStatus(400, 'BadRequest') : call.forward(),
    );
    assert.equal((await scene.run(['app'], { env: failing.env })).code, 2);
    await scene.install(configMap());
    const { labels, annotations } = (await scene.get(configMap())).metadata;
    await scene.create(configMap('copy', {}, { labels, annotations }));
    const { json } = await scene.runJson(['diff', 'app']);
    const extra = json.releases[0].objects.filter(({ status }) => status === 'extra');
    assert.deepEqual([json.result, extra.map(({ name }) => name)], ['different', ['web']]);

    assert.match((await scene.run(['revert', 'app', '--yes'])).output, /pass --only Deployment\/web/);
    assert.ok(await scene.get(deployment()));
    assert.equal((await scene.run(['revert', 'app', '--yes', '--only', 'Deployment/web'])).code, 0);
    assert.equal(await scene.get(deployment()), undefined);
  });

  test('a lone leftover is found in a kind that the chart names, and in any kind after a gap in the records', async () => {
    const scene = await newScene();
    const chart = folderWith({
      'Chart.yaml': 'apiVersion: v2\nname: app\nversion: 1.0.0',
      'templates/settings.yaml': JSON.stringify(configMap()),
      'templates/limits.yaml':
        '{{ if .Values.on }}\napiVersion: v1\nkind: LimitRange\nmetadata: {name: named}\n{{ end }}',
      'templates/more.yaml': '{{ if .Values.on }}{{ .Values.more }}{{ end }}',
    });
    const refused = JSON.stringify(configMap('Refused', {}, { annotations: { 'helm.sh/hook': 'post-upgrade' } }));
    const more = `{apiVersion: v1, kind: ResourceQuota, metadata: {name: unnamed}}\n---\n${refused}`;
    const values = folderWith({ 'on.json': JSON.stringify({ on: true, more }) });
    await scene.helm('install', 'app', chart);
    await assert.rejects(scene.helm('upgrade', 'app', chart, '-f', `${values}/on.json`));
    await scene.helm('upgrade', 'app', chart, '--reset-values');
    await scene.delete(recordRef('app', 2));
    await scene.delete({ apiVersion: 'v1', kind: 'LimitRange', metadata: { name: 'named' } });
    await assertDrift(scene, ['ResourceQuota/unnamed extra']);
    await scene.delete({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'unnamed' } });
    await scene.delete(recordRef('app', 1));
    await assertNoDrift(scene);
    await assert.rejects(
      scene.helm('upgrade', 'app', chart, '-f', `${values}/on.json`, '--set-literal', `more=${refused}`),
    );
    await scene.delete(recordRef('app', 4));
    await assertDrift(scene, ['LimitRange/named extra']);
  });

  test("where no webhook matches, a write under the installer's name is drift", async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }), 'helm');
    const { differences } = await assertDrift(scene, ['ConfigMap/settings data.colour']);
    assert.match(differences[0].note, /^no stored revision has this value/);
  });

  for (const helm of [3, 4]) {
    test(`Helm ${helm}: what a webhook injects during an edit is drift, and the install's sidecar is not`, async () => {
      const scene = await injectedScene(helm);
      await scene.kubectl('annotate', 'deployment/web', 'debug=on');
      const { expected } = await assertDrift(scene, ['Deployment/web metadata.annotations.debug', SHELL]);
      assert.deepEqual(expected, [`${PROXY} admission`]);

      await replicaSets(scene, 2);
      await scene.kubectl('annotate', 'deployment/web', 'debug-');
      await assertDrift(scene, [SHELL]);

      await scene.install(deployment({ spec: { replicas: 0 }, container: { image: 'web:next' } }));
      await replicaSets(scene, 3);
      assert.deepEqual((await assertDrift(scene, [SHELL])).expected, [`${PROXY} admission`]);
    });
  }

  test("revert takes away what an edit had injected, and leaves the install's sidecar", async () => {
    const scene = await injectedScene(4);
    await scene.kubectl('annotate', 'deployment/web', 'debug=on');
    const { code, output } = await scene.run(['revert', 'app', '--yes']);
    assert.equal(code, 0, output);
    await assertNoDrift(scene, [`${PROXY} admission`]);
  });

  test("install's closing check asks too, and so finds what an edit left before the upgrade", async () => {
    const scene = await newScene();
    await startWebhook(scene, ({ metadata }) =>
      metadata.annotations?.debug ? [{ op: 'add', path: '/data/debugging', value: 'yes' }] : [],
    );
    await scene.install(configMap());
    for (const change of ['debug=on', 'debug-']) await scene.kubectl('annotate', 'configmap/settings', change);
    const { code, json, output } = await scene.runJson(['install', 'app', chartWith(configMap())]);
    const paths = json.drift.objects.flatMap(({ differences }) => differences.map(({ path }) => path));
    assert.deepEqual([code, paths], [1, ['data.debugging']], output);
  });

  test("revert's dry runs find what an edit left without a trace, and spare what a webhook adds on creation", async () => {
    const scene = await newScene();
    const add = (key) => ({ op: 'add', path: `/data/${key}`, value: 'yes' });
    await startWebhook(scene, ({ data, metadata }, { operation }) => {
      if (!data?.colour) return [];
      return operation === 'CREATE' ? [add('created')] : metadata.annotations?.debug ? [add('debugging')] : [];
    });
    await scene.install(configMap());
    for (const change of ['debug=on', 'debug-']) await scene.kubectl('annotate', 'configmap/settings', change);
    const { code, output } = await scene.run(['revert', 'app', '--yes']);
    assert.deepEqual([code, (await scene.get(configMap())).data], [0, { colour: 'blue', created: 'yes' }], output);
  });

  test('a restart casts no doubt on a sidecar, also for a user who may not read webhooks', async () => {
    const scene = await injectedScene(3);
    const user = await scene.userWith([
      { apiGroups: ['', 'apps'], resources: ['secrets', 'configmaps', 'deployments'], verbs: ['list'] },
    ]);
    await scene.kubectl('rollout', 'restart', 'deployment/web');
    const restart = 'Deployment/web spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"] restarted';
    for (const flags of [[], user]) await assertNoDrift(scene, [`${PROXY} admission`, restart], flags);
  });
});
