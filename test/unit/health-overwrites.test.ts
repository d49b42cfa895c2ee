// What `health` says of an upgrade with the same chart, where someone else has written to an object.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64, deployment } from '../support/objects.ts';
import { ownLive, placed } from '../support/snapshots.ts';

const PASSWORD = base64('rotated-by-hand-8');
const holder = (kind) => (data, metadata) => ({ apiVersion: 'v1', kind, metadata: { name: 'a', ...metadata }, data });
const [login, settings] = [holder('Secret'), holder('ConfigMap')];
const scaled = (replicas) => deployment({ spec: { replicas } });
const mounting = (source) =>
  deployment({
    container: { volumeMounts: [{ name: 'data', mountPath: '/data' }] },
    pod: { volumes: [{ name: 'data', ...source }] },
  });
const onDisk = (container) =>
  deployment({
    container: { volumeMounts: [{ name: 'data', mountPath: '/data' }], ...container },
    pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'disk' } }] },
  });
const storingIn = (value) => onDisk({ env: [{ name: 'PGDATA', value }] });
const runningAs = (serviceAccountName) => deployment({ pod: { serviceAccountName } });
const ACCOUNTS = [
  { metadata: { name: 'cloud', annotations: { 'eks.amazonaws.com/role-arn': 'arn' } } },
  { metadata: { name: 'puller' }, imagePullSecrets: [{ name: 'login' }] },
  { metadata: { name: 'plain' } },
  { metadata: { name: 'other' } },
  { metadata: { name: 'web' } },
].map((rest) => ({ apiVersion: 'v1', kind: 'ServiceAccount', ...rest }));
const CLAIM = {
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'disk' },
  status: { phase: 'Bound' },
};
const policy = (value) => settings({}, { annotations: { 'helm.sh/resource-policy': value } });

async function findingsOn(recorded, live, manager, serverSide = false, owned = undefined) {
  const cluster = new MemoryCluster();
  const chart = { metadata: { name: 'app', version: '1.0.0' } };
  const record = { name: 'app', namespace: HOME, version: 1, info: { status: 'deployed' }, chart };
  const manifest = [recorded]
    .flat()
    .map((object) => JSON.stringify(object))
    .join('\n---\n');
  cluster.put(await encodeHelm3Record({ ...record, manifest }, 'Secret'));
  const fieldsV1 = owned ?? { 'f:data': { 'f:password': {}, 'f:state': {} } };
  cluster.put(
    ownLive(live, { ...((live.data || owned) && { managedFields: [{ manager, operation: 'Update', fieldsV1 }] }) }),
  );
  for (const object of [CLAIM, ...ACCOUNTS]) cluster.put(placed(object));
  const snapshot = new Snapshot(cluster.connect(), new Masker());
  const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, serverSide }).run();
  assert.deepEqual(errors, []);
  return findings.filter(({ id }) => /upgrade|conflict|switch/.test(id));
}

const [LOSS, CHANGE] = ['warning release-upgrade-loss', 'info release-upgrade-change'];

for (const [what, recorded, live, expected] of [
  ['a password in an empty placeholder', login({ password: '' }), login({ password: PASSWORD }), LOSS],
  ['a password under a null', login(null), login({ password: PASSWORD }), LOSS],
  ['a password that the chart does not name', login({}), login({ password: PASSWORD })],
  ['a key under a null', settings(null), settings({ state: 'a' }), LOSS],
  ['a key in an empty placeholder', settings({ state: '' }), settings({ state: 'a' }), LOSS],
  ['content in an empty list', settings({ state: '[]' }), settings({ state: '- alice' }), LOSS],
  ['content in an empty map', login({ state: base64('{}\n') }), login({ state: base64('a: 1') }), LOSS],
  ['one empty document for another', settings({ state: '[]' }), settings({ state: '{}' }), CHANGE],
  ['a changed setting', settings({ state: 'a' }), settings({ state: 'b' }), CHANGE],
  ['a protection', policy('delete'), policy('keep'), LOSS],
  ['another data folder', storingIn('/data/a'), storingIn('/data/b'), LOSS],
  ['a newer major version', onDisk({ image: 'db:15' }), onDisk({ image: 'db:16' }), LOSS],
  [
    'another NFS server',
    mounting({ nfs: { server: 'a', path: '/' } }),
    mounting({ nfs: { server: 'b', path: '/' } }),
    LOSS,
  ],
  ['an account with a cloud identity', runningAs('web'), runningAs('cloud'), LOSS],
  ['an account with a pull secret', runningAs('web'), runningAs('puller'), LOSS],
  ['an account with nothing', runningAs('other'), runningAs('plain'), CHANGE],
  ['more replicas', scaled(1), scaled(9), CHANGE],
  [
    'a claim for an emptyDir',
    mounting({ emptyDir: {} }),
    mounting({ persistentVolumeClaim: { claimName: 'disk' } }),
    LOSS,
  ],
]) {
  test(`a client-side upgrade over ${what}: ${expected ?? 'nothing'}`, async () => {
    for (const manager of ['kubectl-patch', 'db-operator']) {
      const findings = await findingsOn(recorded, live, manager);
      assert.deepEqual(
        findings.map(({ severity, id }) => `${severity} ${id}`),
        expected ? [expected] : [],
      );
      assert.doesNotMatch(JSON.stringify(findings), new RegExp(`${PASSWORD.slice(0, 16)}|rotated-by-hand`));
    }
  });
}

test('an upgrade that leads pods back to what is gone is a loss, unless they lack it already', async () => {
  const reading = (name, image) => deployment({ container: { image, envFrom: [{ secretRef: { name } }] } });
  const lossesOn = async (recorded, live) =>
    (await findingsOn(recorded, live, 'kubectl-set')).filter(({ severity }) => severity === 'warning');
  const [loss, ...rest] = await lossesOn(runningAs('gone'), runningAs('plain'));
  assert.match(`${loss.id} ${loss.object}: ${loss.message}`, /upgrade-loss Deployment\/web.*need ServiceAccount\/gone/);
  assert.deepEqual(rest, []);
  assert.deepEqual(await lossesOn(reading('gone', 'web:1'), reading('gone', 'web:2')), []);
});

test('a scale-down from what Helm itself left counts under --server-side', async () => {
  const findings = await findingsOn(scaled(2), scaled(5), 'helm', true, { 'f:spec': { 'f:replicas': {} } });
  assert.deepEqual(
    findings.map(({ severity, id }) => `${severity} ${id}`),
    [LOSS],
  );
});

test('the remedy for a conflict advises revert only where revert would undo the edit', async () => {
  const remedyFor = async (recorded, live) => (await findingsOn(recorded, live, 'kubectl-patch', true))[0].remedy;
  assert.match(await remedyFor(settings({ state: 'a' }), settings({ state: 'b' })), /^Run revert/);
  assert.match(
    await remedyFor(login({ password: base64('first-one-1') }), login({ password: PASSWORD })),
    /^Put the live/,
  );
});

test('the remedy for a conflict names what revert would cost', async () => {
  const [{ remedy }] = await findingsOn(scaled(0), scaled(3), 'kubectl', true, { 'f:spec': { 'f:replicas': {} } });
  assert.match(remedy, /^To keep the edit.* at a cost: Deployment\/web: scales down from 3 to 0 replicas$/);
  const [filled] = await findingsOn(settings({ state: '' }), settings({ state: 'alice' }), 'kubectl-edit', true);
  assert.match(filled.remedy, /at a cost: ConfigMap\/a: erases data\.state$/);
  const front = (type) => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name: 'a' },
    spec: { type, ports: [{ port: 80 }] },
  });
  const exposed = { ...front('LoadBalancer'), status: { loadBalancer: { ingress: [{ ip: '203.0.113.7' }] } } };
  const [conflict] = await findingsOn(front('ClusterIP'), exposed, 'kubectl', true, { 'f:spec': { 'f:type': {} } });
  assert.match(conflict.remedy, /at a cost: Service\/a: it can no longer be reached at .*203\.0\.113\.7/);
});

const plain = (stringData) => ({ ...login(undefined), stringData });
const [A, C] = [{ a: base64('b') }, { c: base64('d') }];

for (const [what, copies, live, expected = []] of [
  ['stringData in both', [plain({ a: 'b' }), plain({ c: 'd' })], login({ ...A, ...C })],
  ['stringData in the first', [plain({ a: 'b' }), login(C)], login({ ...A, ...C })],
  ['data in the first', [login(A), plain({ c: 'd' })], login({ ...A, ...C }), ['release-switch-loss']],
  [
    'a key that a later copy owns',
    [plain({ a: 'b' }), login(A), login(C)],
    login({ ...A, ...C }),
    ['release-switch-loss'],
  ],
  ['a ConfigMap', [settings(A), settings(C)], settings({ ...A, ...C }), ['release-switch-loss']],
]) {
  test(`the switch of an object that is rendered twice, ${what}: ${expected[0] ?? 'nothing'}`, async () => {
    const findings = await findingsOn(copies, live, 'helm', true, { 'f:data': { '.': {}, 'f:a': {}, 'f:c': {} } });
    assert.deepEqual(
      findings.map(({ id }) => id),
      expected,
    );
  });
}
