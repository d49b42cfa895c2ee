// `health`, with and without --server-side, against real Helm on generated releases.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import pLimit from 'p-limit';
import { groupBy } from '../../src/core/collections.ts';
import { chartWith, eventually, needsKubernetes, newScene, tools, uniqueName } from '../support/lab.ts';
import { base64, configMap, customKind, deployment, secret, service } from '../support/objects.ts';
import { seededRandom } from '../support/random.ts';
import { disagreement, foretold, switchToServerSide } from '../support/switch.ts';

const RELEASES = Number(process.env.TEST_ROUNDS ?? 12);
const MANAGERS = ['kubectl-edit', 'kubectl-patch', 'some-operator', 'Go-http-client'];

const text = { type: 'string' };
const rule = { type: 'object', required: ['name'], properties: { name: text, value: text } };
const { crd, make } = customKind({
  type: 'object',
  properties: {
    size: { type: 'integer' },
    note: text,
    plain: { type: 'object', properties: { note: text } },
    tuned: { type: 'object', properties: { note: { ...text, default: 'a' } } },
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
    disk: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name }, spec: structuredClone(claim) },
    settings: configMap(name),
    login: secret(name),
    front: service(name),
    widget: make({ size: 1, tags: ['a'], rules: [{ name: 'a', value: '1' }] }, { name }),
  };
}

function definitionWith(change) {
  const { crd: definition } = customKind();
  change(definition);
  return definition;
}

const hookOf = ({ settings }, policy, more = {}, events = 'pre-install,pre-upgrade') => ({
  ...configMap(`${settings.metadata.name}-hook`, undefined, {
    annotations: { 'helm.sh/hook': events, 'helm.sh/hook-delete-policy': policy },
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
  'a null in a custom resource': ({ widget }) => Object.assign(widget.spec, { note: null }),
  'a null for a default': ({ widget }) => Object.assign(widget.spec, { tuned: { note: null } }),
  'an empty map': ({ widget }) => Object.assign(widget.spec, { plain: {} }),
  'an empty list': ({ widget }) => Object.assign(widget.spec, { rules: [], tags: [] }),
  'a map of defaults alone': ({ widget }) => Object.assign(widget.spec, { tuned: {} }),
  'a uid': ({ settings }) => Object.assign(settings.metadata, { uid: 'exported' }),
  'a uid in a custom resource': ({ widget }) => Object.assign(widget.metadata, { uid: 'exported' }),
  'a resourceVersion': ({ settings }) => Object.assign(settings.metadata, { resourceVersion: '1' }),
  'empty managedFields': ({ settings }) => Object.assign(settings.metadata, { managedFields: [] }),
  'an unknown field of a CRD': (objects) =>
    Object.assign(objects, { crd: definitionWith(({ spec }) => Object.assign(spec, { version: 'v1' })) }),
  'an unknown field in a schema': (objects) =>
    Object.assign(objects, {
      crd: definitionWith(({ spec }) => Object.assign(spec.versions[0].schema.openAPIV3Schema, { readOnly: true })),
    }),
  'a CRD with a status': (objects) => {
    const status = { acceptedNames: { kind: '', plural: '' }, conditions: [], storedVersions: [] };
    objects.crd = definitionWith((definition) => Object.assign(definition, { status }));
  },
  'an exported workload': ({ web, db }) => {
    Object.assign(web, { status: { observedGeneration: 7 } }).metadata.creationTimestamp = null;
    db.spec.volumeClaimTemplates[0].status = { phase: 'Pending' };
  },
  'a status that the kind lacks': ({ settings }) => Object.assign(settings, { status: {} }),
  'a role that a controller fills': (objects) => {
    const aggregationRule = {
      clusterRoleSelectors: [{ matchLabels: { 'rbac.authorization.k8s.io/aggregate-to-view': 'true' } }],
    };
    const metadata = { name: uniqueName('role') };
    objects.role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata,
      aggregationRule,
      rules: [],
    };
  },
  'a pull secret without a name': ({ web }) =>
    Object.assign(web.spec.template.spec, { imagePullSecrets: [{ name: '' }] }),
  'a pull secret twice': ({ web }) =>
    Object.assign(web.spec.template.spec, { imagePullSecrets: [{ name: 'a' }, { name: 'a' }] }),
  'an empty address': ({ front }) =>
    Object.assign(front.spec, { clusterIP: '', ports: [{ port: 80, nodePort: null }] }),
  'a quantity as a number': ({ web }) => Object.assign(containerOf(web).resources.requests, { cpu: 0.5 }),
  'empty fields': ({ web }) =>
    Object.assign(web.spec.template.spec, { nodeSelector: {}, tolerations: [], affinity: null }),
  'a hook': (objects) => Object.assign(objects, { hook: hookOf(objects, 'hook-succeeded') }),
  'a hook that stays': (objects) => Object.assign(objects, { hook: hookOf(objects, 'hook-failed') }),
  'a hook of two events': (objects) =>
    Object.assign(objects, { hook: hookOf(objects, 'hook-failed', {}, 'pre-upgrade,post-upgrade') }),
  'a wrong type in a hook': (objects) =>
    Object.assign(objects, { hook: hookOf(objects, 'hook-succeeded', { data: { a: 1 } }, 'pre-upgrade') }),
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
  'a recreating strategy': ['web', (live) => Object.assign(live.spec, { strategy: { type: 'Recreate' } })],
  'a sealed change': ['settings', (live) => Object.assign(live, { data: { colour: 'red' }, immutable: true })],
  'another port': ['front', (live) => Object.assign(live.spec.ports[0], { port: 81 })],
  'a bound claim': ['disk', (live) => Object.assign(live.spec, { volumeName: 'disk' })],
  'removed marks': ['settings', (live) => Object.assign(live.metadata, { annotations: {}, labels: {} })],
  'lost owners': ['db', (live) => Object.assign(live.metadata, { managedFields: [{}] })],
};

/** Each name comes up once before any comes up again. */
function dealer(names, below) {
  let left = [];
  return () => {
    if (left.length === 0) left = [...names];
    return left.splice(below(left.length), 1)[0];
  };
}

test('health faults exactly the releases that real Helm fails to upgrade', needsKubernetes(27), async (t) => {
  const scene = await newScene();
  await scene.create(crd);
  await scene.resource(make());
  const { below, pick } = seededRandom();
  const dealers = [false, true].map(() => [QUIRKS, EDITS].map((table) => dealer(Object.keys(table), below)));
  const releases = Array.from({ length: RELEASES }, (_, index) => {
    const switches = index % 3 > 0;
    const [nextQuirk, nextEdit] = dealers[Number(switches)];
    // One cause at a time, or a failure that is foretold would hide one that is not.
    const quirk = index % 2 ? nextQuirk() : undefined;
    const edit = quirk ? undefined : nextEdit();
    // Helm 4 refuses most quirks at once where it installs server-side.
    const way = pick(quirk ? ['3', '4 client-side'] : ['3', '4 client-side', '4']);
    const objects = objectsOf(`r${index}`);
    QUIRKS[quirk]?.(objects);
    const about = { switches, way, quirk, edit, manager: pick(MANAGERS) };
    const [helm, chart] = [tools[`helm${way[0]}`], chartWith(Object.values(objects))];
    return { ...about, name: `r${index}`, what: JSON.stringify(about), objects, helm, chart };
  });
  const limit = pLimit(3);
  await limit.map(releases, async ({ name, way, edit, manager, objects, helm, chart, what }) => {
    const flags = way === '4 client-side' ? ['--server-side=false'] : [];
    const { code, stderr } = await scene.exec(helm, ['install', name, chart, ...flags]);
    assert.equal(code, 0, what + stderr);
    const [key, ...changes] = EDITS[edit] ?? [];
    for (const change of changes) await scene.edit(objects[key], change, manager);
    if (objects.role) await eventually(async () => (await scene.get(objects.role)).rules.length > 0);
  });

  const [asItIs, switched] = [await foretold(scene), await foretold(scene, '--server-side')];
  const upgrades = await limit.map(releases, async ({ name, switches, helm, chart, what }) => {
    const upgrade = await (switches
      ? switchToServerSide(scene, name, chart)
      : scene.exec(helm, ['upgrade', name, chart]));
    // Without the flag, a warning is of what a later change would meet.
    const faults = switches
      ? switched.faultsOf(name)
      : asItIs.faultsOf(name).filter(({ severity }) => severity === 'error');
    return { switches, hasFailed: upgrade.code !== 0, wrong: disagreement(what, faults, upgrade) };
  });
  for (const [way, group] of groupBy(upgrades, ({ switches }) => (switches ? 'server-side' : 'in their own way')))
    t.diagnostic(
      `${group.length} upgraded ${way}, of which Helm failed ${group.filter(({ hasFailed }) => hasFailed).length}`,
    );
  for (const { objects } of releases)
    for (const object of [objects.crd, objects.role]) if (object) await scene.delete(object);
  await scene.delete(crd);
  assert.deepEqual([...upgrades.flatMap(({ wrong }) => wrong), ...asItIs.errors, ...switched.errors], []);
  // No generated chart drops a field, so only a hand edit can leave the switch something to change.
  const unedited = releases.filter(({ edit }) => !edit).map(({ name }) => name);
  assert.deepEqual(
    switched.changed.filter(({ id, release }) => id === 'release-switch-loss' || unedited.includes(release)),
    [],
  );
  assert.equal(switched.code, Number(releases.some(({ name }) => switched.faultsOf(name).length > 0)));
});
