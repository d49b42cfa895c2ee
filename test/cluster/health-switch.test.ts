// `health --server-side` against real Helm 4, on generated releases.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import pLimit from 'p-limit';
import { chartWith, needsKubernetes, newScene, tools } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { seededRandom } from '../support/random.ts';
import { disagreement, foretoldSwitch, switchToServerSide } from '../support/switch.ts';

const RELEASES = Number(process.env.TEST_ROUNDS ?? 16);
const MANAGERS = ['kubectl-edit', 'kubectl-patch', 'some-operator', 'Go-http-client'];

const text = { type: 'string' };
const rule = { type: 'object', required: ['name'], properties: { name: text, value: text } };
const { crd, make } = customKind({
  type: 'object',
  properties: {
    size: { type: 'integer' },
    note: text,
    tags: { type: 'array', items: text },
    rules: { type: 'array', items: rule, 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] },
  },
});
const containerOf = (workload) => workload.spec.template.spec.containers[0];

function objectsOf(name) {
  const container = {
    args: ['serve'],
    env: [{ name: 'LEVEL', value: 'info' }],
    ports: [{ containerPort: 80 }],
    resources: { requests: { cpu: '500m' } },
  };
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const spec = { replicas: 0, serviceName: name, volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claim }] };
  return {
    web: deployment({ name, spec: { replicas: 0 }, container }),
    db: deployment({ name, kind: 'StatefulSet', spec }),
    settings: configMap(name),
    login: secret(name),
    front: service(name),
    widget: make({ size: 1, tags: ['a'], rules: [{ name: 'a', value: '1' }] }, { name }),
  };
}

const hookOf = ({ settings }, policy, more = {}) => ({
  ...configMap(`${settings.metadata.name}-hook`, undefined, {
    annotations: { 'helm.sh/hook': 'pre-install,pre-upgrade', 'helm.sh/hook-delete-policy': policy },
  }),
  ...more,
});

/** What charts hold, some of which only a client-side write lets pass. */
const QUIRKS = {
  'an env name twice': ({ web }) => containerOf(web).env.push({ name: 'LEVEL', value: 'debug' }),
  'a port twice': ({ web }) => containerOf(web).ports.push({ containerPort: 80, protocol: 'TCP' }),
  'a port under two protocols': ({ web }) => containerOf(web).ports.push({ containerPort: 80, protocol: 'UDP' }),
  'an argument twice': ({ web }) => containerOf(web).args.push('serve'),
  'an unknown field': ({ web }) => Object.assign(containerOf(web), { securityContext: { fsGroup: 1 } }),
  'an unknown null field': ({ web }) => Object.assign(web.spec, { extra: null }),
  'an unknown field in metadata': ({ front }) => Object.assign(front.metadata, { label: { a: 'b' } }),
  'an unknown field in a claim': ({ db }) => Object.assign(db.spec.volumeClaimTemplates[0].spec, { class: 'a' }),
  'an unknown field of a custom resource': ({ widget }) => Object.assign(widget.spec, { colour: 'red' }),
  'a quantity as a number': ({ web }) => Object.assign(containerOf(web).resources.requests, { cpu: 0.5 }),
  'empty fields': ({ web }) =>
    Object.assign(web.spec.template.spec, { nodeSelector: {}, tolerations: [], affinity: null }),
  'a hook': (objects) => Object.assign(objects, { hook: hookOf(objects, 'hook-succeeded') }),
  'a hook that stays': (objects) => Object.assign(objects, { hook: hookOf(objects, 'hook-failed') }),
  'an unknown field in a hook': (objects) =>
    Object.assign(objects, { hook: hookOf(objects, 'hook-succeeded', { date: {} }) }),
};

/** Each is the object, and the edits of it in turn. */
const EDITS = {
  'an image': ['web', (live) => Object.assign(containerOf(live), { image: 'shop/web:2' })],
  'an image, and back': [
    'web',
    (live) => Object.assign(containerOf(live), { image: 'shop/web:2' }),
    (live) => Object.assign(containerOf(live), { image: 'shop/web:1' }),
  ],
  'a quantity, and back': [
    'web',
    (live) => Object.assign(containerOf(live).resources.requests, { cpu: '1' }),
    (live) => Object.assign(containerOf(live).resources.requests, { cpu: '500m' }),
  ],
  'an added variable': ['web', (live) => containerOf(live).env.push({ name: 'DEBUG', value: '1' })],
  'a variable from elsewhere': [
    'web',
    (live) =>
      Object.assign(containerOf(live), {
        env: [{ name: 'LEVEL', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }],
      }),
  ],
  'an added argument': ['web', (live) => containerOf(live).args.push('--fast')],
  'a default': ['web', (live) => Object.assign(live.spec, { revisionHistoryLimit: 3 })],
  'a removed key': ['settings', (live) => delete live.data.colour],
  'a changed key': ['settings', (live) => Object.assign(live.data, { colour: 'red' })],
  'an added label': ['settings', (live) => Object.assign(live.metadata.labels, { team: 'shop' })],
  'a password': ['login', (live) => Object.assign(live.data, { password: base64('another-horse-2') })],
  'a selector': ['front', (live) => Object.assign(live.spec.selector, { track: 'canary' })],
  'a size': ['widget', (live) => Object.assign(live.spec, { size: 2 })],
  'an added rule': ['widget', (live) => live.spec.rules.push({ name: 'b' })],
  'an added tag': ['widget', (live) => live.spec.tags.push('b')],
  'lost owners': ['db', (live) => Object.assign(live.metadata, { managedFields: [{}] })],
};

test(
  'health --server-side faults exactly the releases that real Helm fails to switch',
  needsKubernetes(27),
  async (t) => {
    const scene = await newScene();
    await scene.create(crd);
    await scene.resource(make());
    const { below, pick } = seededRandom();
    const releases = Array.from({ length: RELEASES }, (_, index) => {
      const quirks = below(2) ? [pick(Object.keys(QUIRKS))] : [];
      const edits = Array.from({ length: below(3) }, () => [pick(Object.keys(EDITS)), pick(MANAGERS)]);
      // Helm 4 refuses most quirks at once where it installs server-side.
      const way = pick(quirks.length > 0 ? ['3', '4 client-side'] : ['3', '4 client-side', '4']);
      const objects = objectsOf(`r${index}`);
      for (const quirk of quirks) QUIRKS[quirk](objects);
      const what = JSON.stringify({ way, quirks, edits });
      return { name: `r${index}`, way, edits, objects, what, chart: chartWith(Object.values(objects)) };
    });
    const limit = pLimit(3);
    await limit.map(releases, async ({ name, way, edits, objects, chart, what }) => {
      const flags = way === '4 client-side' ? ['--server-side=false'] : [];
      const { code, stderr } = await scene.exec(tools[`helm${way[0]}`], ['install', name, chart, ...flags]);
      assert.equal(code, 0, what + stderr);
      for (const [edit, manager] of edits) {
        const [key, ...changes] = EDITS[edit];
        for (const change of changes) await scene.edit(objects[key], change, manager);
      }
    });

    const { code, errors, faultsOf } = await foretoldSwitch(scene);
    const upgrades = await limit.map(releases, ({ name, chart }) => switchToServerSide(scene, name, chart));
    const wrong = releases.flatMap(({ name, what }, index) => disagreement(what, faultsOf(name), upgrades[index]));
    const failed = upgrades.filter((upgrade) => upgrade.code !== 0).length;
    t.diagnostic(`${RELEASES} releases, of which Helm failed ${failed}; ${wrong.length} foretold wrongly`);
    assert.deepEqual([...wrong, ...errors], []);
    assert.equal(code, failed > 0 ? 1 : 0);
  },
);
