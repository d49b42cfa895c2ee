import assert from 'node:assert/strict';
import { before, describe, test } from 'node:test';
import { check } from '../support/drift.ts';
import { chartWith, eventually, newScene, ownControlPlane, sharedPlane, uniqueName } from '../support/lab.ts';
import { configMap, deployment, job, secret, service } from '../support/objects.ts';
import { kubeconfigOf } from '../support/two-clusters.ts';

const NAME = '{{ .Release.Name }}-web';
const ADDRESS = `${NAME}.{{ .Release.Namespace }}.svc`;
const token = {
  apiVersion: 'v1',
  kind: 'Secret',
  type: 'kubernetes.io/service-account-token',
  metadata: { name: `${NAME}-token`, annotations: { 'kubernetes.io/service-account.name': NAME } },
};
const chart = chartWith(
  [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: NAME } },
    token,
    configMap(NAME, { address: ADDRESS, tier: '{{ .Values.tier }}' }),
    secret(NAME, { url: `postgres://app:{{ .Values.password }}@${ADDRESS}` }),
    service(NAME, { type: 'NodePort' }),
    job({ name: NAME }),
    deployment({
      name: NAME,
      container: { image: 'shop/web:{{ .Values.tag }}', args: ['--peer', ADDRESS] },
      pod: { serviceAccountName: NAME, volumes: [{ name: NAME, configMap: { name: NAME } }] },
    }),
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'RoleBinding',
      metadata: { name: NAME },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
      subjects: [{ kind: 'ServiceAccount', name: NAME, namespace: '{{ .Release.Namespace }}' }],
    },
  ],
  { 'values.yaml': 'tag: one\ntier: any\npassword: correct-Horse-1\n' },
);
const install = (scene, name, ...sets) => scene.helm('install', name, chart, ...sets.flatMap((set) => ['--set', set]));

describe('within one cluster', { concurrency: 3 }, () => {
  test('another namespace and another release name are no difference', async () => {
    const [first, second] = await Promise.all([newScene(), newScene({ helm: 4 })]);
    await Promise.all([install(first, 'app'), install(second, 'other')]);
    const { code, drift, release, expected } = await check(first, [
      '--to-namespace',
      second.namespace,
      '--to-release',
      'other',
    ]);
    assert.deepEqual([code, drift, release.objects.length], [0, [], 8]);
    assert.ok(expected.includes('ConfigMap/app-web data.address renamed'), expected.join('\n'));
  });

  test('a value or an image that merely reads like the names is a difference', async () => {
    const scene = await newScene();
    await Promise.all([install(scene, 'app', 'tier=app', 'tag=app'), install(scene, 'next', 'tier=next', 'tag=next')]);
    const { drift } = await check(scene, ['--to-release', 'next']);
    assert.ok(drift.includes('ConfigMap/app-web data.tier'), drift.join('\n'));
    assert.ok(drift.includes('Deployment/app-web spec.template.spec.containers[name=app].image'));
  });

  test('a pinned node port is a difference; a restart and an autoscaler are expected', async () => {
    const [first, second] = await Promise.all([newScene(), newScene()]);
    const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
    const autoscaler = {
      apiVersion: 'autoscaling/v1',
      kind: 'HorizontalPodAutoscaler',
      metadata: { name: 'web' },
      spec: { scaleTargetRef, maxReplicas: 9 },
    };
    // The server assigns these low ports last.
    const objects = (nodePort) => [
      service('web', { type: 'NodePort', ports: [{ port: 80, nodePort }] }),
      deployment(),
      autoscaler,
    ];
    await Promise.all([first.install(objects(30011)), second.install(objects(30012))]);
    try {
      await second.kubectl('rollout', 'restart', 'deployment/web');
      await second.kubectl('scale', '--replicas=4', 'deployment/web');
      const { drift, expected } = await check(first, ['--to-namespace', second.namespace]);
      assert.deepEqual(drift, ['Service/web spec.ports[port=80].nodePort']);
      assert.deepEqual(expected.map((line) => line.split(' ').at(-1)).sort(), ['autoscaled', 'restarted']);
    } finally {
      await Promise.all([first.delete(service()), second.delete(service())]);
    }
  });

  test('an object that may not be read is unchecked', async () => {
    const scene = await newScene();
    await Promise.all([scene.install(service()), scene.install(service('api'), { name: 'api' })]);
    const user = await scene.userWith([
      { apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: ['get', 'list'] },
    ]);
    const { code, drift } = await check(scene, ['--to-release', 'api', ...user]);
    assert.deepEqual([code, drift], [2, ['Service/web unchecked', 'Service/api unchecked']]);
  });
});

describe('between two clusters', () => {
  const [moved, lonely] = [uniqueName('moved'), uniqueName('lonely')];
  let staging, production, elsewhere, options;
  before(async () => {
    const plane = await ownControlPlane();
    staging = await newScene();
    [production, elsewhere] = await Promise.all([
      newScene({ plane, namespace: staging.namespace }),
      newScene({ plane }),
    ]);
    options = { env: { KUBECONFIG: kubeconfigOf({ staging: sharedPlane, production: plane }) } };
    await Promise.all([
      install(staging, 'app'),
      install(production, 'app'),
      install(staging, moved),
      install(elsewhere, moved, 'tag=two', 'password=another-Horse-2'),
      production.install(configMap(), { name: lonely }),
    ]);
    const filled = { ...token, metadata: { name: 'app-web-token' } };
    for (const scene of [staging, production])
      await eventually(async () => (await scene.get(filled)).data?.token, 'a token');
  });
  const toProduction = () => ['-n', staging.namespace, '--to-context', 'production'];

  test('what each cluster assigns is no difference', async () => {
    const { code, drift, expected, release } = await check(staging, toProduction(), options);
    assert.deepEqual([code, drift, expected], [0, [], []]);
    assert.deepEqual(release.sides, { from: 'staging', to: 'production' });
  });

  test('R28: one chart in two contexts and two namespaces', async () => {
    const args = ['diff', moved, ...toProduction()];
    assert.match((await staging.run(args, options)).stderr, /there is one in .*: pass --to-namespace/);
    const { code, stdout } = await staging.run([...args, '--to-namespace', elsewhere.namespace], options);
    assert.equal(code, 1);
    assert.match(stdout, /- shop\/web:one\n +\+ shop\/web:two/);
    assert.match(stdout, /2 of 8 objects differ/);
    assert.doesNotMatch(stdout, /Horse/);
  });

  test('R28: -A gives one table', async () => {
    // Other tests' releases are in the shared cluster too, so only ours are looked at.
    const { stdout } = await staging.run(['diff', '-A', '--to-context', 'production'], options);
    assert.match(stdout, /^RELEASE +NAMESPACE +staging +production +RESULT +WHAT DIFFERS$/m);
    assert.match(stdout, new RegExp(`^app +${staging.namespace} +app-1.0.0 +app-1.0.0 +same$`, 'm'));
    assert.match(stdout, new RegExp(`^${moved} .* different +Secret/${moved}-web, Deployment/${moved}-web$`, 'm'));
    assert.match(stdout, new RegExp(`^${lonely} .* - +app-1.0.0 +different +only in production$`, 'm'));
  });

  test('a change by hand names its author, and a deleted object is on one side only', async () => {
    await production.edit(configMap('app-web'), (live) => Object.assign(live.data, { tier: 'gold' }));
    await production.delete(service('app-web'));
    const { drift, differences } = await check(staging, toProduction(), options);
    assert.deepEqual(drift.toSorted(), ['ConfigMap/app-web data.tier', 'Service/app-web missing']);
    assert.equal(differences[0].by.manager, 'kubectl-edit');
  });

  test("the first cluster's --token is not sent to the second", async () => {
    const { json } = await check(staging, [...toProduction(), '--token', sharedPlane.token], options);
    assert.notEqual(json.result, 'incomplete');
  });
});
