// This control plane has controllers and no node, so a test writes the status that a kubelet would.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { PODS } from '../../src/cluster/resource.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { startProxy } from '../support/api-proxy.ts';
import { chartWith, eventually, needsHelm3, needsKubernetes, newScene, tools } from '../support/lab.ts';
import { configMap, customKind, deployment, secret } from '../support/objects.ts';
import { helm3Record, recordRef } from '../support/records.ts';
import { foretold, switchToServerSide } from '../support/switch.ts';
import { startWebhook } from '../support/webhook.ts';

/** Adds `lines`, each `severity id`, and `finding(id)`. */
async function health(scene, ...args) {
  const result = await scene.runJson(['health', '-n', scene.namespace, ...args]);
  const findings = result.json.findings.filter(({ release }) => release);
  return {
    ...result,
    lines: findings.map(({ severity, id }) => `${severity} ${id}`),
    finding: (id) => findings.find((finding) => finding.id === id),
  };
}

/** Other tests' Tillers are out of this user's sight. */
const teamOf = (scene, verbs = ['list']) => scene.userWith([{ apiGroups: ['*'], resources: ['*'], verbs }]);
const tagged = (tag) => deployment({ spec: { replicas: 0 }, container: { image: `shop/web:${tag}` } });

describe('health of releases', { concurrency: 3 }, () => {
  test('a failed upgrade is found, leads the report, and is in the metrics and the summary of diff', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await scene.install(configMap('fine'), { name: 'fine' });
    const broken = chartWith([secret(), configMap('settings', { password: 'correct-horse-1', count: 45 })]);
    assert.equal((await scene.exec(tools.helm3, ['upgrade', 'app', broken])).code, 1);
    const team = await teamOf(scene);
    const { code, stdout } = await scene.run(['health', ...team]);
    assert.equal(code, 1);
    assert.match(
      stdout,
      /^RELEASE +NAMESPACE +STATUS +APPLIED +FINDINGS\napp +\S+ +failed +client-side +rejected, failed\n\n/,
    );
    assert.match(stdout, /revision 2 of app .* is failed.*Upgrade "app" failed/);
    assert.doesNotMatch(stdout, /correct-horse-1|tiller/i);
    const metrics = (await scene.run(['health', '-o', 'prometheus', ...team])).stdout;
    assert.match(metrics, /release_healthy\{.*release="app"\} 0\n.*release="fine"\} 1\n/);
    assert.match(metrics, /health_findings\{.*release="app",id="release-failed",severity="warning"\} 1\n/);
    assert.match((await scene.run(['diff', '--summary'])).stdout, /revision 2 is failed/);
  });

  test('a team gets a plain answer for its namespace, and is told what it may not read', async () => {
    const scene = await newScene();
    await scene.install([configMap(), tagged(1)]);
    const team = await teamOf(scene);
    const plain = await scene.run(['health', ...team]);
    assert.equal(plain.code, 0, plain.output);
    assert.match(plain.stdout, new RegExp(`^Context lab, namespace ${scene.namespace} .*\nHealthy \\(1 release\\)\n$`));
    assert.equal((await scene.run(['health', '-A', ...team])).code, 2);
    const narrow = await scene.userWith([{ apiGroups: [''], resources: ['*'], verbs: ['get', 'list'] }]);
    const { code, json } = await health(scene, ...narrow);
    assert.deepEqual([code, json.releases[0].result], [2, 'incomplete']);
    assert.match(json.errors.join(), /^Deployment\/web/);
  });

  test('a rollout is info, and a pod that cannot start is a warning with its diagnosis', async () => {
    const scene = await newScene();
    await scene.install(deployment());
    const pod = await eventually(async () => (await scene.cluster.list(PODS, scene.namespace))[0]);
    assert.deepEqual((await health(scene)).lines, ['info release-rolling-out']);
    const waiting = { reason: 'ImagePullBackOff', message: 'not found' };
    const status = { name: 'app', image: 'shop/web:1', imageID: '', ready: false, restartCount: 0, state: { waiting } };
    await scene.cluster.send({
      method: 'PATCH',
      path: `/api/v1/namespaces/${scene.namespace}/pods/${pod.metadata.name}/status`,
      contentType: 'application/merge-patch+json',
      body: { status: { containerStatuses: [status] } },
    });
    const { lines, finding } = await health(scene);
    assert.deepEqual(lines, ['warning release-not-ready']);
    assert.match(finding('release-not-ready').message, /^cannot pull the image shop\/web:1/);
  });

  test('many workloads that are not ready share their reads', async () => {
    const scene = await newScene();
    const pod = { serviceAccountName: 'absent' };
    const workloads = Array.from({ length: 30 }, (_, index) =>
      deployment({ name: `w${index}`, pod: index ? {} : pod }),
    );
    await scene.install(workloads);
    await eventually(async () => /"absent" not found/.test((await health(scene)).finding('release-not-ready').message));
    const proxy = await startProxy(scene);
    await scene.run(['health', '-n', scene.namespace], { env: proxy.env });
    await proxy.stop();
    const reads = proxy.calls.filter(({ url }) => new RegExp(`${scene.namespace}/(pods|events)`).test(url));
    assert.ok(reads.length > 0 && reads.length < 10, `${reads.length} reads`);
  });

  test('the verb list is enough, also for a diagnosis and the switch', needsKubernetes(22), async () => {
    const scene = await newScene();
    const { crd, make } = customKind({ type: 'object', properties: { size: { type: 'integer' } } });
    await scene.create(crd);
    await scene.resource(make());
    await scene.install([deployment({ pod: { serviceAccountName: 'absent' } }), make({ colour: 'red' })]);
    await eventually(async () => (await health(scene)).finding('release-not-ready'));
    const everywhere = await scene.userWith([{ apiGroups: ['*'], resources: ['*'], verbs: ['list'] }], {
      clusterWide: true,
    });
    for (const user of [everywhere, await teamOf(scene, ['list'])]) {
      const { lines, finding, json } = await health(scene, '--server-side', ...user);
      assert.deepEqual([lines, json.errors], [['error release-rejected', 'info release-not-ready'], []]);
      assert.match(finding('release-not-ready').message, /"absent" not found/);
    }
    await scene.delete(crd);
  });

  test('a webhook that cannot answer blocks the writes that Helm sends', needsKubernetes(22), async () => {
    const scene = await newScene();
    await scene.install(configMap());
    const { namespace } = scene;
    const webhook = {
      name: 'gone.example.com',
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: { service: { namespace, name: 'gone' } },
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['UPDATE'] }],
    };
    const configuration = await scene.create({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: namespace },
      webhooks: [webhook],
    });
    const touch = ['annotate', 'configmap/settings', 'a=b', '--dry-run=server'];
    await eventually(async () => (await scene.exec(tools.kubectl, touch)).code !== 0);
    // A client-side upgrade sends nothing for an object that is as it should be.
    assert.deepEqual((await health(scene)).lines, []);
    await scene.install(configMap());
    const { lines, finding } = await health(scene, '--server-side');
    const upgrade = await switchToServerSide(scene, 'app', chartWith(configMap()));
    await scene.delete(configuration);
    assert.deepEqual(lines, ['error release-blocked']);
    assert.match(finding('release-blocked').message, /ConfigMap\/settings.*Service\/gone .* does not exist/);
    assert.match(upgrade.stderr, /failed calling webhook/);
  });

  test('an object whose namespace is gone, a hook whose CRD is, and an install that the server refused', async () => {
    const scene = await newScene();
    const orphan = configMap('far', undefined, { namespace: `${scene.namespace}-gone` });
    const hook = customKind().make({}, { annotations: { 'helm.sh/hook': 'pre-upgrade' } });
    await scene.create(helm3Record(scene, [orphan], { name: 'far' }));
    await scene.install(hook, { name: 'hooked' });
    await scene.exec(tools.helm3, ['install', 'refused', chartWith(configMap('Capital'))]);
    const { faultsOf } = await foretold(scene, '--server-side');
    for (const [name, object, id] of [
      ['far', orphan, 'release-blocked'],
      ['hooked', hook, 'release-missing-crd'],
      ['refused', configMap('Capital'), 'release-rejected'],
    ]) {
      const { code } = await switchToServerSide(scene, name, chartWith(object));
      assert.deepEqual([faultsOf(name).map((fault) => fault.id), code], [[id], 1]);
    }
  });

  test(
    'a program that embeds Helm is judged, and gets its fields back, under its own name',
    needsKubernetes(22),
    async () => {
      const scene = await newScene();
      const web = (image) =>
        deployment({ spec: { replicas: 0 }, container: { image, resources: { limits: { cpu: 0.5 } } } });
      const apply = async (image) => {
        const object = withMarks(web(image), { name: 'app', namespace: scene.namespace });
        object.metadata.namespace = scene.namespace;
        await scene.cluster.apply(await scene.resource(object), object, { fieldManager: 'zarf' });
      };
      await scene.create(helm3Record(scene, [web('shop/web:2')], { apply_method: 'ssa' }));
      await apply('shop/web:1');
      await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:2');
      await apply('shop/web:2');
      assert.deepEqual((await health(scene)).lines, ['warning release-stale-owner']);
      assert.deepEqual((await health(scene, '--fix', '--yes', ...(await teamOf(scene, ['*'])))).lines, []);
      await apply('shop/web:3');
    },
  );

  test('a past revision is read only where another hand has written it, or none is deployed', async () => {
    const scene = await newScene();
    for (const colour of ['red', 'blue']) await scene.install(configMap('settings', { colour }));
    const proxy = await startProxy(scene);
    await scene.run(['health', '-n', scene.namespace], { env: proxy.env });
    await proxy.stop();
    assert.deepEqual(
      proxy.calls.filter(({ url }) => /owner%3Dhelm(%2Cname[^&]*)?&limit=100/.test(url)),
      [],
    );
    const { data } = await scene.get(recordRef());
    await scene.edit(recordRef(), (record) => Object.assign(record.data, { release: btoa('nonsense') }));
    assert.deepEqual((await health(scene)).lines, ['warning release-record-corrupt']);
    await scene.edit(recordRef(), (record) => Object.assign(record, { data }), 'helm');
    await scene.kubectl('delete', 'secret', 'sh.helm.release.v1.app.v2');
    assert.match((await health(scene)).finding('release-not-deployed').remedy, /^Run rollback/);
  });

  test('an object that two records list, and a remedy that keeps it', needsHelm3(17), async () => {
    const scene = await newScene();
    await scene.install(configMap(), { name: 'old' });
    await scene.install(configMap(), { name: 'new', args: ['--take-ownership'] });
    const { lines, finding } = await health(scene);
    assert.deepEqual([lines, finding('release-object-shared').release], [['warning release-object-shared'], 'old']);
    const [, remedy] = /run (delete .*?),/.exec(finding('release-object-shared').remedy);
    assert.equal((await scene.run([...remedy.split(' '), '--yes'])).code, 0);
    assert.ok(await scene.get(configMap()));
    assert.deepEqual((await health(scene)).lines, []);
  });

  test('what the switch prunes is foretold, and a loss counts', needsKubernetes(27), async () => {
    const scene = await newScene();
    const login = (stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'login' }, stringData });
    const worker = () => deployment({ spec: { replicas: 0 } });
    const withAccount = worker();
    withAccount.spec.template.spec.serviceAccountName = 'worker';
    await scene.install([login({ user: 'app', password: 'only-on-install-7' }), withAccount]);
    await scene.install([login({ user: 'app' }), worker()]);
    const { code, changed } = await foretold(scene, '--server-side');
    const [loss, change] = changed;
    assert.deepEqual([code, ...changed.map(({ id }) => id)], [1, 'release-switch-loss', 'release-switch-change']);
    assert.match(loss.message, /removes data\.password,/);
    assert.match(change.message, /removes .*serviceAccountName/);
    assert.doesNotMatch(JSON.stringify(changed), /only-on-install/);
    assert.equal((await switchToServerSide(scene, 'app', chartWith([login({ user: 'app' }), worker()]))).code, 0);
    assert.deepEqual(Object.keys((await scene.get(login())).data), ['user']);
    assert.equal((await scene.get(worker())).spec.template.spec.serviceAccountName, undefined);
  });

  test('--kube-version renders the stored chart as on that version', async () => {
    const scene = await newScene();
    const chart =
      chartWith(`{{- if semverCompare ">=1.50-0" .Capabilities.KubeVersion.Version }}{{ fail "no" }}{{ end }}
{{- if .Capabilities.APIVersions.Has "policy/v1beta1" }}{{ fail "Helm's own list" }}{{ end }}
{{- if not (.Capabilities.APIVersions.Has "apps/v1/Deployment") }}{{ fail "no list" }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: web}`);
    assert.equal((await scene.exec(tools.helm3, ['install', 'app', chart])).code, 0);
    assert.deepEqual((await health(scene, '--kube-version', '1.49')).lines, []);
    assert.deepEqual((await health(scene, '--kube-version', '1.50')).lines, ['warning release-kube-version']);
  });

  test('the stored chart is rendered as the next upgrade, with the list-only role', async () => {
    const scene = await newScene();
    const chart = chartWith(`{{- if lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data" }}
# It exists.
{{- else }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi} } }
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, annotations: {roll: {{ randAlpha 8 | quote }} } }`);
    assert.equal((await scene.exec(tools.helm3, ['install', 'app', chart])).code, 0);
    const team = await teamOf(scene);
    const { lines, finding } = await health(scene, ...team);
    assert.deepEqual(lines, ['warning release-upgrade-loss']);
    const { stdout } = await scene.run(['health', ...team], { env: { HELM_BIN: '/nonexistent' } });
    assert.match(stdout, /PersistentVolumeClaim\/data, which cannot be told.*\n1 finding to review/s);
    await scene.kubectl(...finding('release-upgrade-loss').remedy.split(': kubectl ')[1].split(' '));
    assert.deepEqual((await health(scene)).lines, []);
    assert.equal((await scene.exec(tools.helm3, ['upgrade', 'app', chart])).code, 0);
    const claim = await scene.get({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' } });
    assert.equal(claim.metadata.deletionTimestamp, undefined);
  });

  test('an edit counts only where the next upgrade applies server-side', needsKubernetes(22), async () => {
    const scene = await newScene();
    await scene.install(tagged(1));
    await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:2');
    const counted = async (...args) => (await health(scene, ...args)).lines.filter((line) => !/^info/.test(line));
    assert.deepEqual(await counted(), []);
    assert.deepEqual(await counted('--server-side'), ['error release-conflict']);
    // Helm 4 keeps the method of a switch that failed.
    const upgrade = (...args) => scene.exec(tools.helm4, ['upgrade', 'app', chartWith(tagged(1)), ...args]);
    assert.equal((await upgrade('--server-side=true')).code, 1);
    assert.deepEqual(await counted(), ['error release-conflict', 'warning release-failed']);
    assert.equal((await upgrade()).code, 1);
  });

  for (const [command, manager] of [
    ['health --fix', 'kubectl-set'],
    ['health --fix', 'hotfix-script'],
    ['revert', 'kubectl-set'],
    ['install', 'kubectl-set'],
  ]) {
    test(
      `${command} hands a hotfix of ${manager} back to Helm, and changes no value`,
      needsKubernetes(22),
      async () => {
        const scene = await newScene({ helm: 4 });
        await scene.install(tagged(1));
        await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:2', `--field-manager=${manager}`);
        await scene.install(tagged(2));
        const before = await scene.get(tagged(2));
        assert.match((await health(scene)).finding('release-stale-owner').message, /^\S+ still owns .*\.image\./);
        const args = { revert: ['app', '--yes'], install: ['app', chartWith(tagged(2))] }[command] ?? [
          '--yes',
          ...(await teamOf(scene, ['*'])),
        ];
        const { code, output } = await scene.run([...command.split(' '), ...args]);
        assert.equal(code, 0, output);
        const after = await scene.get(tagged(2));
        assert.deepEqual([after.spec, after.metadata.generation], [before.spec, before.metadata.generation]);
        assert.deepEqual((await health(scene)).lines, []);
        await scene.install(tagged(3));
      },
    );
  }

  test('no field is handed back where a webhook would change a value with it', needsKubernetes(22), async () => {
    const scene = await newScene({ helm: 4 });
    await scene.install(tagged(1));
    await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:2');
    await scene.install(tagged(2));
    const mirrored = { op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'mirror/web:2' };
    await startWebhook(scene, ({ kind }) => (kind === 'Deployment' ? [mirrored] : []));
    const fix = await scene.run(['health', '--fix', '--yes', '-n', scene.namespace]);
    const revert = await scene.run(['revert', 'app', '--yes']);
    for (const { output } of [fix, revert]) assert.match(output, /webhook or policy would change \S+\.image/);
    assert.equal(fix.code, 2);
    assert.equal((await scene.get(tagged(2))).spec.template.spec.containers[0].image, 'shop/web:2');
  });

  test('install changes a field that has a stale owner, where plain Helm conflicts', needsKubernetes(22), async () => {
    const scene = await newScene({ helm: 4 });
    await scene.install(tagged(1));
    await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:2');
    await scene.install(tagged(2));
    const bump = ['app', chartWith(tagged(3))];
    assert.match((await scene.run(['diff', ...bump])).stdout, /owned by kubectl-set.*run health --server-side --fix/s);
    assert.match((await scene.exec(tools.helm4, ['upgrade', ...bump])).stderr, /conflict/);
    const { code, output } = await scene.run(['install', ...bump]);
    assert.equal(code, 0, output);
  });

  test('--fix maps a removed API in the record, and keeps a kind whose CRD is gone', needsKubernetes(25), async () => {
    const scene = await newScene();
    const budget = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name: 'web' } };
    const { crd, make } = customKind();
    await scene.create(helm3Record(scene, [{ ...budget, apiVersion: 'policy/v1beta1' }, make()]));
    await scene.create(withMarks(budget, { name: 'app', namespace: scene.namespace }), 'helm');
    const team = await teamOf(scene, ['*']);
    const stored = await scene.get(recordRef());
    const planned = await health(scene, '--fix', '--dry-run', ...team);
    assert.deepEqual(planned.lines, ['error release-removed-api', 'error release-missing-crd']);
    const running = await scene.create(helm3Record(scene, [], { version: 2, info: { status: 'pending-upgrade' } }));
    assert.deepEqual((await health(scene, '--fix', '--yes', ...team)).json.steps, []);
    await scene.delete(running);
    assert.deepEqual(await scene.get(recordRef()), stored);
    assert.deepEqual((await health(scene, '--fix', '--yes', ...team)).lines, [
      'error release-missing-crd',
      'info release-chart-outdated',
    ]);
    assert.match(await scene.helm('get', 'manifest', 'app'), /Widget/);
    await scene.create(crd);
    await scene.resource(make());
    await scene.install([budget, make()]);
  });

  test("--kube-version holds the chart's range, its hooks and its crds/ against that version", async () => {
    const scene = await newScene();
    const beta = (apiVersion, kind) => JSON.stringify({ apiVersion, kind, metadata: { name: 'old' } }, null, 2);
    const crd = beta('apiextensions.k8s.io/v1beta1', 'CustomResourceDefinition');
    const manifest = beta('storage.k8s.io/v1beta1', 'VolumeAttributesClass');
    const metadata = { name: 'app', version: '1.0.0' };
    const records = {
      ranged: { chart: { metadata: { ...metadata, kubeVersion: '>= 1.20.0-0, < 1.90.0-0' } } },
      past: { chart: { metadata: { ...metadata, kubeVersion: '< 1.20.0-0' } } },
      hooked: { hooks: [{ name: 'old', kind: 'VolumeAttributesClass', events: ['pre-delete'], manifest }] },
      defining: { chart: { metadata, files: [{ name: 'crds/old.yaml', data: btoa(crd) }] } },
    };
    for (const [name, fields] of Object.entries(records))
      await scene.create(helm3Record(scene, [], { name, ...fields }));
    const unhealthy = async (...args) =>
      (await health(scene, ...args)).json.releases.flatMap(({ name, result }) => (result === 'healthy' ? [] : name));
    assert.deepEqual(await unhealthy(), ['past']);
    assert.deepEqual(await unhealthy('--kube-version', 'v1.89.3-eks-1'), ['defining', 'hooked', 'past']);
    assert.deepEqual(await unhealthy('--kube-version', '1.90'), ['defining', 'hooked', 'past', 'ranged']);
    assert.match((await scene.run(['health', '--kube-version', 'next'])).stderr, /such as 1\.35/);
  });
});
