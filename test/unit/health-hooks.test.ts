// `health` and the preview of the same chart name the same losses among the hooks.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { summarizeUpgrade } from '../../src/preview/risks.ts';
import { assembleUpgrade, inspectUpgraded, storedRelease } from '../../src/preview/upgrade.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { MemoryHelm } from '../support/memory-helm.ts';
import { base64, deployment } from '../support/objects.ts';
import { hookOf, liveOf, RELEASE } from '../support/snapshots.ts';

const core = (kind, rest = {}) => ({ apiVersion: 'v1', kind, metadata: { name: 'a' }, ...rest });
const login = (password) => core('Secret', { data: { password: base64(password) } });
const [FIRST, ROTATED] = [login('first-one-1'), login('rotated-by-hand-8')];
const CLAIM = core('PersistentVolumeClaim', { status: { phase: 'Bound' } });
const JOB = { ...core('Job'), apiVersion: 'batch/v1' };

async function clusterWith(recorded, live, { events = 'pre-install,pre-upgrade' } = {}) {
  const cluster = new MemoryCluster();
  const hook = {
    name: 'a',
    kind: recorded.kind,
    path: 'app/templates/a.yaml',
    manifest: JSON.stringify(hookOf(recorded, events).object),
    events: events.split(','),
    last_run: { phase: events.includes('install') ? 'Succeeded' : '' },
  };
  const templates = [{ name: 'templates/a.yaml', data: base64('plain') }];
  const chart = { metadata: { name: 'app', version: '1.0.0' }, templates };
  const record = { ...RELEASE, version: 1, info: { status: 'deployed' }, chart, manifest: '', hooks: [hook] };
  cluster.put(await encodeHelm3Record(record, 'Secret'));
  if (live) cluster.put(liveOf(hookOf(live, events).object, { manager: 'helm' }));
  return cluster;
}

async function healthOf(cluster, serverSide = false) {
  const snapshot = new Snapshot(cluster.connect(), new Masker());
  const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, serverSide }).run();
  assert.deepEqual(errors, []);
  assert.doesNotMatch(JSON.stringify(findings), new RegExp(`${ROTATED.data.password.slice(0, 16)}|rotated-by-hand`));
  return findings.map(({ severity, id }) => `${severity} ${id}`);
}

async function previewedLosses(cluster, kind) {
  const masker = new Masker();
  const snapshot = new Snapshot(cluster.connect(), masker);
  const context = {
    helm: new MemoryHelm(cluster),
    snapshot,
    policy: { masker, ignore: [], trustedManagers: [], strict: false },
  };
  const inspection = await inspectUpgraded(context, await storedRelease(snapshot.cluster, RELEASE));
  const known = {
    request: { ...RELEASE, chart: {}, apply: {} },
    inspection,
    rendered: inspection.current.revision,
    method: { kind, forceConflicts: false, takesOver: kind === 'apply' },
    operation: 'upgrade',
  };
  const upgrade = await assembleUpgrade(context, known as never, inspection.observed);
  const summary = await summarizeUpgrade(context, upgrade, { readsValues: false });
  return summary.map(({ id }) => id).filter((id) => ['data-loss', 'credential', 'protection', 'in-use'].includes(id));
}

for (const [what, recorded, live, loss, events] of [
  ['a rotated password', FIRST, ROTATED, 'credential'],
  ['a password that was added', core('Secret'), ROTATED, 'credential'],
  ['a rotated password, after the upgrade', FIRST, ROTATED, 'credential', 'post-install,post-upgrade'],
  ['a rotated password, not run in this revision', FIRST, ROTATED, 'credential', 'pre-upgrade'],
  ['a rotated password, run only by an install', FIRST, ROTATED, undefined, 'pre-install'],
  ['a bound claim', CLAIM, CLAIM, 'data-loss'],
  ['a claim that is gone', CLAIM, undefined],
  ['an unedited Secret', FIRST, FIRST],
  ['an account', core('ServiceAccount'), core('ServiceAccount')],
  ['a Job', JOB, JOB],
]) {
  test(`a hook with ${what}: ${loss ?? 'no loss'}`, async () => {
    const cluster = await clusterWith(recorded, live, { events });
    for (const kind of ['patch', 'apply']) {
      assert.deepEqual(await previewedLosses(cluster, kind), loss ? [loss] : []);
      assert.deepEqual(await healthOf(cluster, kind === 'apply'), loss ? ['warning release-upgrade-loss'] : []);
    }
  });
}

test('a hook that is made anew loses an address that the chart does not pin, and stops its pods', async () => {
  const status = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
  const front = (more = {}) => core('Service', { spec: { type: 'LoadBalancer', ports: [{ port: 80 }], ...more } });
  const judged = async (object, status) => healthOf(await clusterWith(object, { ...object, status }));
  assert.deepEqual(await judged(front(), status), ['warning release-upgrade-loss']);
  assert.deepEqual(await judged(front({ loadBalancerIP: '192.0.2.1' }), status), []);
  assert.deepEqual(await judged(front({ type: 'ClusterIP' }), {}), []);
  const web = { ...deployment(), metadata: { name: 'a' } };
  const up = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
  assert.deepEqual(await judged({ ...web, spec: { ...web.spec, replicas: 1 } }, up), ['info release-upgrade-change']);
  assert.deepEqual(await judged(web, {}), ['warning release-not-ready']);
});

const rbac = (kind, rest) => ({ ...core(kind, rest), apiVersion: 'rbac.authorization.k8s.io/v1' });
const ACCOUNT = core('ServiceAccount');
const binding = (...names) =>
  rbac('RoleBinding', {
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' },
    subjects: names.map((name) => ({ kind: 'ServiceAccount', name, namespace: HOME })),
  });
const annotated = (annotations) => ({ ...ACCOUNT, metadata: { name: 'a', annotations } });

for (const [what, recorded, live] of [
  ['cloud identity', ACCOUNT, annotated({ 'eks.amazonaws.com/role-arn': 'arn:aws:iam::1:role/a' })],
  ['pull secret', ACCOUNT, { ...ACCOUNT, imagePullSecrets: [{ name: 'registry' }] }],
  ['subject', binding('other'), binding('other', 'a')],
]) {
  test(`running pods lose the ${what} that was added to a hook`, async () => {
    for (const events of ['pre-install,pre-upgrade', 'pre-install,pre-upgrade,post-upgrade']) {
      for (const isEdited of [true, false]) {
        const cluster = await clusterWith(recorded, isEdited ? live : recorded, { events });
        cluster.put(liveOf(deployment({ pod: { serviceAccountName: 'a' } })));
        assert.deepEqual(await previewedLosses(cluster, 'patch'), isEdited ? ['in-use'] : []);
        assert.deepEqual(await healthOf(cluster), isEdited ? ['warning release-upgrade-loss'] : []);
      }
    }
  });
}

test('a namespace that does not exist is an error', async () => {
  const snapshot = new Snapshot(new MemoryCluster().connect(), new Masker());
  await assert.rejects(new HealthCheck({ snapshot, namespace: 'shpo' }).run(), /namespace shpo does not exist/);
});

test('a key that was filled in a hook is lost too', async () => {
  const users = (list) => core('ConfigMap', { data: { users: list } });
  assert.deepEqual(await healthOf(await clusterWith(users('[]'), users('- alice'))), ['warning release-upgrade-loss']);
});
