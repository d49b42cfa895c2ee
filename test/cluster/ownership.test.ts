// The ways in which managedFields mislead.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { withMarks } from '../../src/manifest/marks.ts';
import { assertDrift, assertNoDrift } from '../support/drift.ts';
import { eventually, fileWith, kubernetesIsBefore, needsKubernetes, newScene, tools } from '../support/lab.ts';
import { configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { helm3Record, recordRef } from '../support/records.ts';
import { startWebhook } from '../support/webhook.ts';

const IMAGE = 'Deployment/web spec.template.spec.containers[name=app].image';
const marked = (scene, object) => withMarks(object, { name: 'app', namespace: scene.namespace });
const labelEverything = (object) =>
  object.metadata.labels && !object.metadata.labels.team
    ? [{ op: 'add', path: '/metadata/labels/team', value: 'a' }]
    : [];

const autoscaler = (version, spec = {}) => ({
  apiVersion: `autoscaling/${version}`,
  kind: 'HorizontalPodAutoscaler',
  metadata: { name: 'web' },
  spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' }, ...spec },
});

describe('ownership', { concurrency: 3 }, () => {
  for (const helm of [3, 4]) {
    test(`kubectl scale is drift where the chart omits replicas, owner or not (Helm ${helm})`, async () => {
      const scene = await newScene({ helm });
      await scene.install(deployment());
      await scene.kubectl('scale', 'deployment/web', '--replicas=3');
      await assertDrift(scene, ['Deployment/web spec.replicas']);
    });

    test(`stringData that someone applied server-side is theirs, though they own no data (Helm ${helm})`, async () => {
      const scene = await newScene({ helm });
      await scene.install(secret('login', { a: '1' }));
      const apply = (stringData) =>
        scene.kubectl(
          'apply',
          '--server-side',
          '--force-conflicts',
          '-f',
          fileWith(JSON.stringify(secret('login', stringData))),
        );
      await apply({ a: '2', b: '2' });
      const { differences } = await assertDrift(scene, ['Secret/login data.a', 'Secret/login data.b']);
      assert.deepEqual(
        differences.map(({ by }) => by.manager),
        ['kubectl', 'kubectl'],
      );
      await apply({ a: '2' });
      await assertDrift(scene, ['Secret/login data.a', 'Secret/login data.b']);
    });

    test(`a stringData key that a revision dropped stays live (Helm ${helm})`, async () => {
      const scene = await newScene({ helm });
      await scene.install(secret('login', { a: '1', b: '2' }));
      await scene.install(secret('login', { a: '1' }));
      const { differences } = await assertDrift(scene, ['Secret/login data.b']);
      const wasEmptied = (await scene.get(secret('login'))).data.b === '';
      assert.equal(differences[0].revision, wasEmptied ? undefined : 1);
    });
  }

  test('a custom resource scales by the field that its CRD names', needsKubernetes(24), async () => {
    const scene = await newScene();
    const { crd, make, group } = customKind();
    crd.spec.versions[0].subresources = {
      scale: { specReplicasPath: '.spec.size', statusReplicasPath: '.status.size' },
    };
    await scene.create(crd);
    await scene.resource(make());
    const scaleTargetRef = { apiVersion: `${group}/v1`, kind: 'Widget', name: 'auto' };
    await scene.install([
      make({ colour: 'red' }),
      make({ size: 2 }, { name: 'auto' }),
      autoscaler('v2', { scaleTargetRef }),
    ]);
    await scene.kubectl('scale', `widgets.${group}`, 'one', 'auto', '--replicas=5');
    const { expected } = await assertDrift(scene, ['Widget/one spec.size']);
    assert.deepEqual(expected, ['Widget/auto spec.size autoscaled']);

    const withoutCrds = await scene.userWith([
      { apiGroups: ['', 'autoscaling', group], resources: ['*'], verbs: ['get', 'list'] },
    ]);
    const found = () => assertDrift(scene, ['Widget/one spec.size', 'Widget/auto spec.size'], withoutCrds);
    await eventually(found, 'the schema to be published');
  });

  for (const helm of [3, 4]) {
    test(
      `an edit through another API version is drift, though its owner spells it differently (Helm ${helm})`,
      needsKubernetes(24),
      async () => {
        const scene = await newScene({ helm });
        await scene.install(autoscaler('v1'));
        await assertNoDrift(scene);
        await scene.kubectl(
          'patch',
          'hpa/web',
          '-p',
          '{"spec":{"behavior":{"scaleDown":{"selectPolicy":"Disabled"}}}}',
        );
        await assertDrift(scene, [
          'HorizontalPodAutoscaler/web metadata.annotations["autoscaling.alpha.kubernetes.io/behavior"]',
        ]);
      },
    );

    test(`so is what a revision in another API version left behind (Helm ${helm})`, needsKubernetes(24), async () => {
      const scene = await newScene({ helm });
      const metrics = [
        { type: 'Resource', resource: { name: 'memory', target: { type: 'Utilization', averageUtilization: 5 } } },
      ];
      await scene.install(autoscaler('v2', { metrics }));
      await scene.install(autoscaler('v1', { targetCPUUtilizationPercentage: 50 }));
      await assertDrift(scene, [
        'HorizontalPodAutoscaler/web metadata.annotations["autoscaling.alpha.kubernetes.io/metrics"]',
      ]);
    });
  }

  test("the server's stand-in for an unknown writer is no author", async () => {
    const scene = await newScene({ helm: 4 });
    await scene.install(configMap());
    await scene.kubectl(
      'patch',
      'configmap/settings',
      '--type=merge',
      '-p',
      '{"metadata":{"managedFields":[{}]},"data":{"a":"1"}}',
    );
    await scene.install(configMap('settings', { colour: 'blue', size: 'large' }));
    const { differences } = await assertDrift(scene, ['ConfigMap/settings data.a']);
    assert.equal(differences[0].by, undefined);
  });

  test("a key added by hand to a selector is drift even after it became Helm's", async () => {
    const scene = await newScene();
    await scene.install(service());
    await scene.edit(service(), (live) => Object.assign(live.spec.selector, { track: 'canary' }));
    await scene.install(service('web', { selector: { app: 'web', tier: 'front' } }));
    const { differences } = await assertDrift(scene, ['Service/web spec.selector.track']);
    // Until 1.22 a selector's keys are owned one by one.
    const author = kubernetesIsBefore(22) ? 'kubectl-edit' : undefined;
    assert.equal(differences[0].by?.manager, author, 'Helm owns the map, but did not write this key');
  });

  test('so is one in a list whose elements have no name', async () => {
    const scene = await newScene();
    const constraint = (topologyKey, app) => ({
      topologyKey,
      maxSkew: 1,
      whenUnsatisfiable: 'DoNotSchedule',
      labelSelector: { matchLabels: { app } },
    });
    const spread = (app) =>
      deployment({ pod: { topologySpreadConstraints: [constraint('host', 'web'), constraint('zone', app)] } });
    await scene.install(spread('one'));
    await scene.edit(deployment(), (live) =>
      Object.assign(live.spec.template.spec.topologySpreadConstraints[1].labelSelector.matchLabels, { track: 'x' }),
    );
    await scene.install(spread('two'));
    await assertDrift(scene, [
      'Deployment/web spec.template.spec.topologySpreadConstraints[topologyKey=zone].labelSelector.matchLabels.track',
    ]);
  });

  test('so is one that is all that remains of a map which the chart emptied', async () => {
    const scene = await newScene();
    await scene.install(deployment({ pod: { nodeSelector: { disk: 'ssd' } } }));
    await scene.edit(deployment(), (live) => Object.assign(live.spec.template.spec.nodeSelector, { zone: 'a' }));
    await scene.install(deployment({ pod: { nodeSelector: {} } }));
    await assertDrift(scene, ['Deployment/web spec.template.spec.nodeSelector.zone']);
  });

  test('a serviceAccountName that a revision dropped stays live', async () => {
    const scene = await newScene();
    await scene.install(deployment({ pod: { serviceAccountName: 'admin' } }));
    await scene.install(deployment());
    const { differences } = await assertDrift(scene, ['Deployment/web spec.template.spec.serviceAccountName']);
    assert.equal(differences[0].revision, 1);
  });

  test('with cleared managedFields, defaults are still defaults and nothing is excused as admission', async () => {
    const scene = await newScene();
    await startWebhook(scene, labelEverything);
    await scene.install([configMap(), service()]);
    await assertNoDrift(scene, [
      'ConfigMap/settings metadata.labels.team admission',
      'Service/web metadata.labels.team admission',
    ]);
    await scene.edit(service(), (live) => Object.assign(live.metadata, { managedFields: [{}] }));
    await scene.edit(service(), (live) => Object.assign(live.spec, { publishNotReadyAddresses: true }));
    const { differences } = await assertDrift(scene, [
      'Service/web metadata.labels.team',
      'Service/web spec.publishNotReadyAddresses',
    ]);
    assert.deepEqual(
      differences.map(({ by }) => by),
      [undefined, undefined],
    );
  });

  test('of an object that was exported, edited and created again, only the edit is drift', async () => {
    const scene = await newScene();
    await scene.install(deployment());
    const exported = await scene.kubectl('get', 'deployment/web', '-o', 'yaml');
    await scene.kubectl('delete', 'deployment/web');
    await scene.exec(tools.kubectl, ['apply', '-f', '-'], { input: exported.replace('shop/web:1', 'shop/web:2') });
    const { differences } = await assertDrift(scene, [IMAGE]);
    assert.equal(differences[0].by.manager, 'kubectl-client-side-apply');
  });

  for (const installer of ['helm-controller', 'terraform-provider-helm_v2.17.0_x5', 'our-own-deployer']) {
    test(`${installer} is recognised as the installer`, async () => {
      const scene = await newScene();
      await startWebhook(scene, labelEverything);
      await scene.create(marked(scene, deployment()), installer);
      await scene.create(helm3Record(scene, deployment()), installer);
      await assertNoDrift(scene, ['Deployment/web metadata.labels.team admission']);
    });
  }

  test('after an adoption, one manager owns the marks and another the defaults', async () => {
    const scene = await newScene();
    await scene.create(deployment(), 'Go-http-client');
    await scene.edit(deployment(), (live) => Object.assign(live, marked(scene, live)), 'kubectl-annotate');
    await scene.install(deployment());
    await assertNoDrift(scene);
    await scene.edit(
      deployment(),
      (live) => Object.assign(live.spec.template.spec.containers[0], { image: 'x:1' }),
      'Go-http-client',
    );
    await assertDrift(scene, [IMAGE]);
  });

  test('a write by Helm long after the last record belongs to no stored revision, and is drift', async () => {
    const scene = await newScene();
    await scene.install(configMap());
    await scene.edit(recordRef(), (live) =>
      Object.assign(live.metadata.managedFields[0], { manager: 'long-ago', time: '2020-01-01T00:00:00Z' }),
    );
    await scene.edit(configMap(), (live) => Object.assign(live.data, { colour: 'red' }), 'helm');
    await assertDrift(scene, ['ConfigMap/settings data.colour']);
  });

  test("a removed field has no author, and a time is given as the manager's last write", async () => {
    const scene = await newScene();
    await scene.install(configMap('settings', { a: '1', b: '2' }));
    await scene.edit(configMap(), (live) => Object.assign(live, { data: { a: '3' } }));
    const { differences } = await assertDrift(scene, ['ConfigMap/settings data.a', 'ConfigMap/settings data.b']);
    assert.deepEqual(differences[1], { path: 'data.b', change: 'removed', from: '2' });
    assert.match(
      (await scene.run(['app'])).stdout,
      /~ data\.a +kubectl-edit, last wrote .*\n(.*\n){2} +- data\.b: "2"\n/,
    );
  });
});
