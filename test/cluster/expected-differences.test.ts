import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { assertDrift, assertNoDrift, check } from '../support/drift.ts';
import { eventually, fileWith, folderWith, newScene, uniqueName } from '../support/lab.ts';
import { base64, configMap, deployment, job, secret } from '../support/objects.ts';
import { recordRef } from '../support/records.ts';
import { startWebhook } from '../support/webhook.ts';

const annotate = (key) => (live) => Object.assign(live.metadata.annotations, { [key]: 'x' });

describe('expected differences', { concurrency: 3 }, () => {
  test('R6: replicas are expected only under an autoscaler that really targets the workload', async () => {
    const scene = await newScene();
    await scene.install([deployment({ spec: { replicas: 1 } }), deployment({ name: 'other' })]);
    await scene.kubectl('autoscale', 'deployment/other', '--min=1', '--max=9');
    await scene.kubectl('scale', 'deployment/web', '--replicas=5');
    await assertDrift(scene, ['Deployment/web spec.replicas']);
    await scene.kubectl('autoscale', 'deployment/web', '--min=1', '--max=9');
    await assertDrift(scene, ['Deployment/web spec.replicas']);
    await scene.edit(deployment(), (live) => Object.assign(live.spec, { replicas: 6 }), 'kube-controller-manager');
    const { release } = await assertNoDrift(scene, ['Deployment/web spec.replicas autoscaled']);
    assert.match(release.objects.flatMap(({ expected }) => expected)[0].note, /upgrade.*resets/);
    assert.equal((await check(scene, ['--strict'])).code, 1);
    assert.doesNotMatch((await scene.run(['app'])).stdout, /spec\.replicas/);
    assert.match((await scene.run(['app', '--show-expected'])).stdout, /spec\.replicas +expected: autoscaled/);
    await scene.kubectl('scale', 'deployment/web', '--replicas=0');
    await assertDrift(scene, ['Deployment/web spec.replicas']);
  });

  test('R7: an empty or placeholder CA bundle may be filled in; a pinned one may not change', async () => {
    const scene = await newScene();
    const ca = base64(readFileSync(scene.plane.caFile));
    const webhook = (name, caBundle) => ({
      name: `${name}.example.com`,
      clientConfig: { url: 'https://127.0.0.1:1', caBundle },
      failurePolicy: 'Ignore',
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    });
    const webhooks = [webhook('empty', ''), webhook('placeholder', 'Cg=='), webhook('pinned', base64('our own CA'))];
    const name = scene.namespace;
    const hooks = {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name },
      webhooks,
    };
    await scene.install(hooks);
    const inject = (live) => {
      for (const { clientConfig } of live.webhooks) clientConfig.caBundle = ca;
      live.webhooks[0].failurePolicy = 'Fail';
    };
    await scene.edit(hooks, inject, 'cainjector');
    const at = (hook, field) => `ValidatingWebhookConfiguration/${name} webhooks[name=${hook}.example.com].${field}`;
    const found = await assertDrift(scene, [at('pinned', 'clientConfig.caBundle'), at('empty', 'failurePolicy')]);
    assert.deepEqual(
      found.expected,
      ['empty', 'placeholder'].map((hook) => `${at(hook, 'clientConfig.caBundle')} ca-injected`),
    );
    assert.equal(found.differences[0].by.manager, 'cainjector');
  });

  for (const helm of [3, 4]) {
    test(`R8, R9: what a webhook adds or changes is listed apart from hand edits (Helm ${helm})`, async () => {
      const scene = await newScene({ helm });
      await startWebhook(scene, (object, { dryRun }) => {
        if (object.kind !== 'Deployment' || object.spec.template.spec.containers.length > 1 || dryRun) return [];
        return [
          { op: 'add', path: '/spec/template/spec/containers/-', value: { name: 'proxy', image: 'mesh/proxy:1' } },
          { op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'mirror/web:1' },
          { op: 'add', path: '/metadata/annotations/validated', value: 'true' },
        ];
      });
      await scene.install(deployment());
      const containers = 'Deployment/web spec.template.spec.containers';
      const admitted = [
        `${containers}[name=proxy].image`,
        `${containers}[name=app].image`,
        'Deployment/web metadata.annotations.validated',
      ];
      await assertNoDrift(
        scene,
        admitted.map((path) => `${path} admission`),
      );
      assert.match((await scene.run(['app'])).stdout, /\[name=proxy\]\.image: "mesh\/proxy:1" +expected: admission/);
      await scene.kubectl('set', 'image', 'deployment/web', 'proxy=mesh/proxy:evil');
      await assertDrift(scene, [`${containers}[name=proxy].image`]);
    });
  }

  test('R10: aggregated rules are expected, and the selectors are still compared', async () => {
    const scene = await newScene();
    const [name, apiVersion, kind] = [uniqueName('role'), 'rbac.authorization.k8s.io/v1', 'ClusterRole'];
    const role = {
      apiVersion,
      kind,
      metadata: { name },
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { part: name } }] },
      rules: [],
    };
    await scene.install(role);
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    await scene.create({ apiVersion, kind, metadata: { name: `${name}-part`, labels: { part: name } }, rules });
    await eventually(async () => (await scene.get(role)).rules?.length, 'aggregation');
    const found = await check(scene);
    assert.deepEqual([found.code, ...new Set(found.expected.map((line) => line.split(' ').at(-1)))], [0, 'aggregated']);
    await scene.edit(role, (live) =>
      Object.assign(live.aggregationRule.clusterRoleSelectors[0].matchLabels, { more: 'x' }),
    );
    await assertDrift(scene, [`ClusterRole/${name} aggregationRule.clusterRoleSelectors[0].matchLabels.more`]);
  });

  test('R16: hooks are reported apart, and one that its policy deleted is not missing', async () => {
    const scene = await newScene();
    const hook = (name, event, more) =>
      configMap(name, { a: '1' }, { annotations: { 'helm.sh/hook': event, ...more } });
    const cleaned = hook('cleaned', 'post-install', { 'helm.sh/hook-delete-policy': 'hook-succeeded' });
    const later = job();
    later.metadata.annotations = { 'helm.sh/hook': 'pre-delete' };
    later.spec.template.spec.containers[0].envFrom = [{ configMapRef: { name: 'stays' } }];
    await scene.install([configMap(), cleaned, hook('stays', 'pre-install'), later]);
    await scene.edit(configMap('stays'), (live) => Object.assign(live.data, { a: '2' }));
    const { release } = await assertNoDrift(scene);
    const hooks = release.hooks.map(({ name, events, status, expected }) => [
      name,
      events[0],
      status,
      expected[0]?.reason,
    ]);
    assert.deepEqual(hooks, [
      ['cleaned', 'post-install', 'same', 'finished'],
      ['stays', 'pre-install', 'changed', undefined],
    ]);
  });

  test('a hook that stays is checked against its last run, after an upgrade and a rollback', async () => {
    const scene = await newScene();
    const hook = (name, db, event = 'pre-install') =>
      configMap(name, { db }, { annotations: { 'helm.sh/hook': event } });
    const chart = (db) => [
      configMap(),
      hook('edited', db),
      hook('gone', db),
      hook('always', db, 'pre-install,pre-upgrade'),
    ];
    await scene.install(chart('first'));
    await scene.install([...chart('second'), hook('never', 'second')]);
    await assertNoDrift(scene);
    await scene.edit(configMap('edited'), (live) => Object.assign(live.data, { db: 'staging' }));
    await scene.delete(configMap('gone'));
    const drift = ['ConfigMap/edited data.db', 'ConfigMap/gone missing'];
    await assertDrift(scene, drift);
    await scene.helm('rollback', 'app', '1');
    await assertDrift(scene, drift);
    await scene.helm('rollback', 'app', '2');
    await scene.run(['revert', 'app', '--yes', '--no-wait']);
    assert.equal((await scene.get(configMap('gone'))).data.db, 'first');
    await assertNoDrift(scene);
    assert.match((await scene.run(['diff', '-l', 'team=none'])).stderr, /No release matches the selector "team=none"/);
  });

  test('an edit of a hook that pods read is drift from its last run', async () => {
    const scene = await newScene();
    const hook = (name, event, db) => configMap(name, { db }, { annotations: { 'helm.sh/hook': event } });
    const envFrom = [{ configMapRef: { name: 'always' } }, { configMapRef: { name: 'once', optional: true } }];
    const chart = (db) => [
      deployment({ container: { envFrom } }),
      hook('always', 'pre-install,pre-upgrade', db),
      hook('once', 'pre-install', db),
    ];
    const edit = (name) => scene.edit(configMap(name), (live) => Object.assign(live.data, { db: 'staging' }));
    const revert = () => scene.run(['revert', 'app', '--yes', '--no-wait']);
    await scene.install(chart('first'));
    await scene.install(chart('second'));
    await assertNoDrift(scene);
    await Promise.all(['always', 'once'].map(edit));
    await assertDrift(scene, ['ConfigMap/always data.db', 'ConfigMap/once data.db']);
    const file = fileWith('');
    await scene.run(['accept', 'app', '--ignore-file', file]);
    assert.equal((await check(scene, ['--ignore-file', file])).code, 0);
    const reverted = await revert();
    assert.equal(reverted.code, 0, reverted.output);
    assert.equal((await scene.get(configMap('once'))).data.db, 'first');

    await scene.delete(recordRef('app', 1));
    await assertNoDrift(scene);
    await edit('once');
    assert.match((await revert()).output, /no stored revision ran/);
  });

  test('a hook that only an earlier revision lists counts while the chart or its pods want it', async () => {
    const scene = await newScene();
    const annotations = { 'helm.sh/hook': 'pre-install,pre-upgrade' };
    const hook = (name) => JSON.stringify(configMap(name, { db: 'first' }, { annotations }));
    const when = (condition, text) => `{{ if ${condition} }}\n${text}\n{{ end }}`;
    const once = `kind: Secret\napiVersion: v1\nmetadata: {name: once, annotations: {helm.sh/hook: pre-install}}\nstringData: {password: {{ randAlpha 20 }} }`;
    const envFrom = [{ configMapRef: { name: 'later' } }];
    const chart = folderWith({
      'Chart.yaml': 'apiVersion: v2\nname: app\nversion: 1.0.0',
      'templates/web.yaml': JSON.stringify(deployment({ container: { envFrom } })),
      'templates/once.yaml': when('.Release.IsInstall', once),
      'templates/later.yaml': when('eq .Release.Revision 2', hook('later')),
      'templates/unwanted.yaml': when('.Values.wanted', hook('unwanted')),
    });
    await scene.helm('install', 'app', chart, '--set', 'wanted=true');
    await scene.helm('upgrade', 'app', chart, '--set', 'wanted=false');
    await scene.delete(configMap('unwanted'));
    await assertNoDrift(scene);
    const { data } = await scene.get(secret('once'));
    await scene.edit(secret('once'), (live) => Object.assign(live.data, { password: base64('by hand') }));
    const { json } = await assertDrift(scene, ['Secret/once data.password']);
    for (const text of [data.password, atob(data.password)]) assert.ok(!JSON.stringify(json).includes(text));
    await scene.helm('upgrade', 'app', chart);
    await Promise.all([scene.delete(secret('once')), scene.delete(configMap('later'))]);
    await assertDrift(scene, ['Secret/once missing', 'ConfigMap/later missing']);
    await scene.run(['revert', 'app', '--yes', '--no-wait', '--only', 'Secret/once', '--only', 'ConfigMap/later']);
    assert.deepEqual((await scene.get(secret('once'))).data, data);
    await assertNoDrift(scene);
  });

  test('a hook of the install counts after its record is pruned', async () => {
    const scene = await newScene();
    const annotations = { 'helm.sh/hook': 'pre-install' };
    const chart = folderWith({
      'Chart.yaml': 'apiVersion: v2\nname: app\nversion: 1.0.0',
      'templates/web.yaml': JSON.stringify(deployment({ container: { envFrom: [{ configMapRef: { name: 'sub' } }] } })),
      'templates/listed.yaml': JSON.stringify(configMap('listed', { a: 'x', b: 'x' }, { annotations })),
      'templates/once.yaml': `{{ if .Release.IsInstall }}
kind: Secret
apiVersion: v1
metadata: {name: {{ .Release.Name }}-once, annotations: {helm.sh/hook: pre-install}}
data:
  password: {{ randAlpha 20 | b64enc }}
  token: {{ randAlpha 20 | b64enc }}
{{ end }}`,
      'charts/sub/Chart.yaml': 'apiVersion: v2\nname: sub\nversion: 1.0.0',
      'charts/sub/templates/unread.yaml': `{{ if .Release.IsInstall }}${JSON.stringify(configMap('unread', { a: 'x' }, { annotations }))}{{ end }}`,
      'charts/sub/templates/once.yaml': `{{ if .Release.IsInstall }}${JSON.stringify(configMap('sub', { a: 'x' }, { annotations }))}{{ end }}`,
    });
    for (let round = 0; round < 3; round++) await scene.helm('upgrade', '-i', 'app', chart, '--history-max', '2');
    await assertNoDrift(scene);
    const [once, password] = [secret('app-once'), base64('set by hand')];
    await scene.edit(once, (live) => Object.assign(live, { data: { password } }));
    await scene.edit(configMap('sub'), (live) => Object.assign(live.data, { a: 'y' }));
    await scene.edit(configMap('listed'), (live) => delete live.data.b);
    await scene.edit(configMap('unread'), (live) => Object.assign(live.data, { a: 'y' }));
    const inSubchart = ['ConfigMap/sub data.a', 'ConfigMap/unread data.a'];
    const inSecret = ['Secret/app-once data.password', 'Secret/app-once data.token'];
    const { json } = await assertDrift(scene, [...inSecret, ...inSubchart, 'ConfigMap/listed data.b']);
    for (const text of [password, atob(password)]) assert.ok(!JSON.stringify(json).includes(text));
    await Promise.all([scene.delete(once), scene.delete(configMap('listed'))]);
    await assertDrift(scene, ['Secret/app-once missing', 'ConfigMap/listed missing', ...inSubchart]);
    const { output } = await scene.run(['revert', 'app', '--yes', '--no-wait', '--only', 'Secret/app-once']);
    assert.match(output, /no stored revision has its content/);
    assert.equal(await scene.get(once), undefined);
  });

  test('a restart and an expired Job are expected; a Job without a TTL is missing', async () => {
    const scene = await newScene();
    const jobs = [job({ name: 'expires', spec: { ttlSecondsAfterFinished: 60 } }), job()];
    await scene.install([deployment(), ...jobs]);
    await scene.kubectl('rollout', 'restart', 'deployment/web');
    await scene.delete(jobs[0]);
    const restarted =
      'Deployment/web spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"] restarted';
    await assertNoDrift(scene, [restarted, 'Job/expires finished']);
    await scene.delete(jobs[1]);
    await assertDrift(scene, ['Job/task missing']);
  });

  test("a controller's key beside the chart's own is drift, with the way to accept it", async () => {
    const scene = await newScene();
    await scene.install(secret('login', { given: 'a' }));
    await scene.edit(secret('login'), (live) => Object.assign(live.data, { made: base64('b') }), 'an-operator');
    const { differences } = await assertDrift(scene, ['Secret/login data.made']);
    assert.deepEqual(differences[0].rule, { kind: 'Secret', name: 'login', path: 'data.made', manager: 'an-operator' });
    assert.match((await scene.run(['app'])).stdout, /--trust-manager/);
  });

  test("a controller may add metadata and fill what the chart ships empty; a person's tool may not", async () => {
    const scene = await newScene();
    const [certs, settings] = [secret('certs', {}), configMap()];
    await scene.install([certs, settings]);
    await scene.edit(certs, (live) => Object.assign(live, { data: { cert: base64('pem') } }), 'cert-operator');
    await scene.edit(settings, annotate('seen'), 'reloader');
    await assertNoDrift(scene, [
      'Secret/certs data.cert controller',
      'ConfigMap/settings metadata.annotations.seen controller',
    ]);
    const people = ['kubectl-annotate', 'k9s', 'node-fetch', 'Mozilla', 'OpenAPI-Generator', 'Go-http-client'];
    for (const manager of people) await scene.edit(settings, annotate(manager), manager);
    await scene.edit(settings, (live) => Object.assign(live.data, { colour: 'red', more: 'x' }), 'reloader');
    const byPeople = people.map((manager) => `ConfigMap/settings metadata.annotations.${manager}`);
    await assertDrift(scene, [...byPeople, 'ConfigMap/settings data.colour', 'ConfigMap/settings data.more']);
    await assertDrift(scene, byPeople, ['--trust-manager', 'reloader']);
  });

  test('R9: one path can be ignored without ignoring its object, by flag or by file', async () => {
    const scene = await newScene();
    await scene.install([configMap(), configMap('gone')]);
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red', 'app.conf': 'x' }));
    await scene.delete(configMap('gone'));
    await assertDrift(
      scene,
      ['ConfigMap/settings data.colour', 'ConfigMap/gone missing'],
      ['--ignore', 'data.app.conf'],
    );
    const file = fileWith(
      'version: 1\nignore:\n- ConfigMap/gone\n- { kind: ConfigMap, name: set*, path: data, reason: tuned live }\n',
    );
    const ignored = [
      'ConfigMap/gone ignored',
      'ConfigMap/settings data.colour ignored',
      'ConfigMap/settings data["app.conf"] ignored',
    ];
    await assertNoDrift(scene, ignored, ['--ignore-file', file]);
  });
});
