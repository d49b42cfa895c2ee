import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { withMarks } from '../../src/manifest/marks.ts';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { eventually, kubernetesIsBefore, newScene } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { helm3Record } from '../support/records.ts';

const APP = 'spec.template.spec.containers[name=app]';
const containerOf = (live) => live.spec.template.spec.containers[0];
const metric = (name) => ({
  type: 'Resource',
  resource: { name, target: { type: 'Utilization', averageUtilization: 50 } },
});

for (const helm of [3, 4]) {
  describe(`what the server respells, under Helm ${helm}`, { concurrency: 3 }, () => {
    test('R1: quantities compare by value, but text that only looks like one does not', async () => {
      const scene = await newScene({ helm });
      const resources = { requests: { cpu: '1000m', memory: '1000M' }, limits: { cpu: 1.5, memory: '3072Mi' } };
      const web = deployment({ container: { resources, env: [{ name: 'CPU', value: '1000m' }] } });
      await scene.install([web, configMap('settings', { cpu: '1000m' })]);
      await assertNoDrift(scene);
      await scene.edit(web, (live) => Object.assign(containerOf(live).env[0], { value: '1' }));
      await scene.edit(configMap(), (live) => Object.assign(live.data, { cpu: '1' }));
      await assertDrift(scene, [`Deployment/web ${APP}.env[name=CPU].value`, 'ConfigMap/settings data.cpu']);
    });

    test('R2: null and empty equal absence, except where emptiness means something', async () => {
      const scene = await newScene({ helm });
      const spec = { podSelector: {}, policyTypes: ['Ingress'], ingress: [{}] };
      const policy = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'open' }, spec };
      const budget = {
        apiVersion: 'policy/v1',
        kind: 'PodDisruptionBudget',
        metadata: { name: 'all' },
        spec: { selector: {} },
      };
      const web = deployment({
        metadata: { annotations: null },
        container: { env: [], args: null },
        pod: { nodeSelector: {} },
      });
      await scene.install([web, service('web', { loadBalancerSourceRanges: [], clusterIP: '' }), policy, budget]);
      await assertNoDrift(scene);
      await scene.edit(policy, (live) => delete live.spec.ingress);
      await scene.edit(budget, (live) => delete live.spec.selector);
      await assertDrift(scene, ['NetworkPolicy/open spec.ingress[0]', 'PodDisruptionBudget/all spec.selector']);
    });

    test('R3: a zero equals absence only where the server drops it', async () => {
      const scene = await newScene({ helm });
      const { crd } = customKind();
      crd.spec.preserveUnknownFields = false;
      const web = deployment({
        spec: { replicas: 0, paused: false },
        pod: { hostNetwork: false, automountServiceAccountToken: false },
        container: { securityContext: { allowPrivilegeEscalation: false } },
      });
      await scene.install([crd, web]);
      await assertNoDrift(scene);
      await scene.edit(web, (live) => {
        delete live.spec.replicas;
        delete live.spec.template.spec.automountServiceAccountToken;
        delete containerOf(live).securityContext.allowPrivilegeEscalation;
      });
      const paths = [
        'spec.replicas',
        'spec.template.spec.automountServiceAccountToken',
        `${APP}.securityContext.allowPrivilegeEscalation`,
      ];
      await assertDrift(
        scene,
        paths.map((path) => `Deployment/web ${path}`),
      );
    });

    test("R4: a CRD's defaults, quantities and pruning count, also for a user who may not read CRDs", async () => {
      const scene = await newScene({ helm });
      const item = {
        type: 'object',
        properties: { key: { type: 'string' }, mode: { type: 'string', default: 'None' } },
      };
      const size = { 'x-kubernetes-int-or-string': true, pattern: '^[0-9]+(([KMGTPE]i)|[numkMGTPE])?$' };
      const target = { type: 'object', default: {}, properties: { policy: { type: 'string', default: 'Owner' } } };
      const properties = { data: { type: 'array', items: item }, size, target, on: { type: 'boolean' } };
      const { crd, make, group } = customKind({ type: 'object', properties });
      await scene.create(crd);
      const widget = make({ data: [{ key: 'a' }], size: '1024Mi', on: false, ...(helm === 3 && { typo: 1 }) });
      await scene.resource(widget);
      await scene.install(widget);
      await scene.edit(widget, (live) => Object.assign(live.spec, { size: '1Gi' }));
      const pruned = helm === 3 ? ['Widget/one spec.typo pruned'] : [];
      await assertNoDrift(scene, pruned);
      const reader = await scene.userWith([{ apiGroups: ['', group], resources: ['*'], verbs: ['get', 'list'] }]);
      // Only OpenAPI v3 has defaults.
      if (!kubernetesIsBefore(24))
        await eventually(() => assertNoDrift(scene, pruned, reader), 'the schema to be published');
      await scene.edit(widget, (live) =>
        Object.assign(live.spec, { on: undefined, data: [{ key: 'a', mode: 'Base64' }] }),
      );
      await assertDrift(scene, ['Widget/one spec.data[0].mode', 'Widget/one spec.on']);
    });

    test('R5: order counts only where it has meaning', async () => {
      const scene = await newScene({ helm });
      const spec = {
        scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'other' },
        maxReplicas: 3,
        metrics: [metric('cpu'), metric('memory')],
      };
      const autoscaler = {
        apiVersion: kubernetesIsBefore(23) ? 'autoscaling/v2beta2' : 'autoscaling/v2',
        kind: 'HorizontalPodAutoscaler',
        metadata: { name: 'web' },
        spec,
      };
      const env = (last) => [
        { name: 'A', value: 'a' },
        { name: 'B', value: last },
      ];
      const initContainers = ['one', 'two'].map((name) => ({ name, image: 'tool:1' }));
      const plain = deployment({ name: 'plain', container: { env: env('b') } });
      const ordered = deployment({ container: { env: env('$(A)'), args: ['-a', '-b'] }, pod: { initContainers } });
      await scene.install([autoscaler, plain, ordered]);
      await scene.edit(autoscaler, (live) => live.spec.metrics.reverse());
      await scene.edit(plain, (live) => containerOf(live).env.reverse());
      await assertNoDrift(scene);
      await scene.edit(ordered, (live) => {
        for (const list of [containerOf(live).env, containerOf(live).args, live.spec.template.spec.initContainers])
          list.reverse();
      });
      await assertDrift(
        scene,
        [`${APP}.env`, `${APP}.args`, 'spec.template.spec.initContainers'].map((path) => `Deployment/web ${path}`),
      );
    });

    test('R11: stringData folds into data, and wins', async () => {
      const scene = await newScene({ helm });
      const login = { ...secret('login', { k: 'v', empty: '' }), data: { k: base64('loses'), other: base64('o') } };
      await scene.install(login);
      await assertNoDrift(scene);
      await scene.edit(login, (live) => Object.assign(live.data, { k: base64('w') }));
      await assertDrift(scene, ['Secret/login data.k']);
    });

    test('R12: a claim template is read as a claim, and its size still counts', async () => {
      const scene = await newScene({ helm });
      const claim = (storage) => ({
        metadata: { name: 'data' },
        spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } },
      });
      const database = (size) =>
        deployment({
          kind: 'StatefulSet',
          spec: { replicas: 0, serviceName: 'web', volumeClaimTemplates: [claim(size)] },
        });
      await scene.install(database('1024Mi'));
      await assertNoDrift(scene);
      await scene.delete(database());
      await scene.create(withMarks(database('2Gi'), { name: 'app', namespace: scene.namespace }), 'kubectl-create');
      await assertDrift(scene, ['StatefulSet/web spec.volumeClaimTemplates[0].spec.resources.requests.storage']);
    });

    test('integers stay exact above 2^53', async () => {
      const scene = await newScene({ helm });
      const { crd, make } = customKind();
      await scene.create(crd);
      await scene.resource(make());
      await scene.install(make({ id: 9007199254740993n }));
      await assertNoDrift(scene);
      await scene.edit(make(), (live) => Object.assign(live.spec, { id: 9007199254740992n }));
      const { stdout } = await assertDrift(scene, ['Widget/one spec.id']);
      assert.match(stdout, /"from": 9007199254740993,\s+"to": 9007199254740992/);
    });
  });
}

test('a field that the server does not know was dropped by the server, not removed by anyone', async () => {
  const scene = await newScene();
  await scene.install(deployment({ container: { imagePullPolcy: 'Always' } }));
  await assertNoDrift(scene, [`Deployment/web ${APP}.imagePullPolcy pruned`]);
});

test('R23: an object is the same object under the version that replaced its own', async () => {
  const scene = await newScene();
  const old = { ...deployment(), apiVersion: 'apps/v1beta2' };
  const backend = { serviceName: 'web', servicePort: 80 };
  const oldIngress = {
    apiVersion: 'extensions/v1beta1',
    kind: 'Ingress',
    metadata: { name: 'web' },
    spec: { backend },
  };
  const defaultBackend = { service: { name: 'web', port: { number: 80 } } };
  await scene.create(helm3Record(scene, [old, oldIngress]));
  for (const object of [
    deployment(),
    { ...oldIngress, apiVersion: 'networking.k8s.io/v1', spec: { defaultBackend } },
  ]) {
    await scene.create(withMarks(object, { name: 'app', namespace: scene.namespace }), 'helm');
  }
  await assertNoDrift(scene);
  await scene.kubectl('set', 'image', 'deployment/web', 'app=shop/web:2');
  await assertDrift(scene, [`Deployment/web ${APP}.image`]);
});
