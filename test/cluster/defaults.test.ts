import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { DEFAULTS } from '../../src/compare/defaults.ts';
import { once } from '../../src/core/collections.ts';
import { stringifyJson } from '../../src/core/json.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { bareObjects } from '../support/bare-objects.ts';
import { assertDrift, assertNoDrift, check } from '../support/drift.ts';
import { kubernetesIsBefore, needsKubernetes, newScene, ownControlPlane } from '../support/lab.ts';
import { deployment, podTemplate } from '../support/objects.ts';
import { SEED } from '../support/random.ts';
import { sweep } from '../support/sweep.ts';

// On by default from Kubernetes 1.35 or 1.36.
const LATER_GATES = [
  'MaxUnavailableStatefulSet',
  'PodTopologyLabelsAdmission',
  'ImageVolume',
  'EnvFiles',
  'DRADeviceTaints',
];
const LATER_OBJECTS = [
  deployment({
    kind: 'StatefulSet',
    container: { env: [{ name: 'A', valueFrom: { fileKeyRef: { volumeName: 'env', path: 'file', key: 'A' } } }] },
    pod: {
      volumes: [
        { name: 'env', emptyDir: {} },
        { name: 'model', image: { reference: 'shop/model:1' } },
      ],
    },
  }),
  {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'placed' },
    spec: { ...podTemplate('placed').spec, nodeName: 'north' },
  },
  {
    apiVersion: 'resource.k8s.io/v1',
    kind: 'ResourceClaimTemplate',
    metadata: { name: 'gpu' },
    spec: {
      spec: {
        devices: {
          requests: [{ name: 'a', exactly: { deviceClassName: 'gpu', tolerations: [{ key: 'old', value: 'yes' }] } }],
        },
      },
    },
  },
];

const sceneWithLaterDefaults = once(async () => {
  if (kubernetesIsBefore(34)) return undefined;
  const apiserverFlags = [`--feature-gates=${LATER_GATES.map((gate) => `${gate}=true`)}`];
  const scene = await newScene({ plane: await ownControlPlane({ apiserverFlags, controllerManager: undefined }) });
  await scene.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
  await scene.create({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: 'north', labels: { 'topology.kubernetes.io/zone': 'a' } },
  });
  return scene;
});

test('the defaults of later versions are no difference', needsKubernetes(34), async () => {
  const scene = await newScene({ plane: (await sceneWithLaterDefaults()).plane, helm: 4 });
  await scene.create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } });
  await scene.install(LATER_OBJECTS);
  assert.equal((await scene.get(LATER_OBJECTS[1])).metadata.labels['topology.kubernetes.io/zone'], 'a');
  await assertNoDrift(scene, [], ['--strict']);
  await scene.edit(LATER_OBJECTS[0], (live) =>
    Object.assign(live.spec.updateStrategy.rollingUpdate, { maxUnavailable: 2 }),
  );
  await assertDrift(scene, ['StatefulSet/web spec.updateStrategy.rollingUpdate.maxUnavailable']);
});

test('the table of defaults explains all that the server fills in, and holds nothing that it does not', async () => {
  const unused = new Set();
  for (const [type, fields] of Object.entries(DEFAULTS)) {
    DEFAULTS[type] = Object.fromEntries(
      Object.entries(fields).map(([field, rule]) => {
        unused.add(`${type}.${field}`);
        const watched = (context) => {
          const value = typeof rule === 'function' ? rule(context) : rule;
          if (value !== undefined) unused.delete(`${type}.${field}`);
          return value;
        };
        return [field, watched];
      }),
    );
  }
  const scene = await newScene();
  const unexplained = [];
  const later = await sceneWithLaterDefaults();
  const made = [
    ...(await bareObjects(scene)).map((object) => [scene, object]),
    ...(later ? LATER_OBJECTS.map((object) => [later, object]) : []),
  ];
  for (const [place, object] of made) {
    const changes = findChanges(object, await place.create(object), 'second').filter(
      ({ change }) => change !== 'removed' || !process.env.TEST_KUBERNETES_VERSION,
    );
    unexplained.push(
      ...changes.map(
        ({ path, to }) => `${object.kind}/${object.metadata.name} ${formatPath(path)} ${stringifyJson(to)}`,
      ),
    );
  }
  assert.deepEqual(unexplained, []);
  // An older server has fewer fields to fill in.
  if (!process.env.TEST_KUBERNETES_VERSION) assert.deepEqual([...unused], []);
});

const ROUNDS = Number(process.env.TEST_ROUNDS ?? 2);

for (const helm of [3, 4]) {
  test(`every kind installed by Helm ${helm} shows no drift, and a seeded sweep of changes is caught at the right path, and reverted`, async () => {
    const scene = await newScene({ helm });
    await scene.install(await bareObjects(scene));
    // An older server drops the fields that it does not know yet.
    const { expected } = process.env.TEST_KUBERNETES_VERSION ? await check(scene) : { expected: [] };
    const pruned = expected.filter((line) => line.endsWith(' pruned'));
    await assertNoDrift(scene, pruned, pruned.length > 0 ? [] : ['--strict']);
    const stored = await sweep(scene, 'app', { rounds: ROUNDS, seed: SEED + helm });
    assert.ok(stored > 10 * ROUNDS, `only ${stored} changes were stored`);
    // Cluster-wide objects were swept too, and must not stay to disturb other tests.
    await scene.helm('uninstall', 'app');
  });
}
