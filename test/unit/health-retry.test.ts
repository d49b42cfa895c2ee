// What `health` says of an upgrade with the chart and values of a revision that failed.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { configMap, deployment } from '../support/objects.ts';
import { liveOf, ownLive, RELEASE } from '../support/snapshots.ts';

const PASSWORD = 'Hunter2-x9Zq';
const withEnv = (...values) =>
  deployment({ container: { env: values.map((value) => ({ name: 'DB_PASSWORD', value })) } });
const [ONCE, TWICE] = [withEnv(PASSWORD), withEnv(PASSWORD, PASSWORD)];
const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' } };
const BETA = { apiVersion: 'networking.k8s.io/v1beta1', kind: 'Ingress', metadata: { name: 'a' } };
const settings = (data) => configMap('settings', data);
const job = (image) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'a' },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image }] } } },
});
const SWITCH = { serverSide: true };
const FAILED = 'the failed revision 2';

test("a failed revision that lists another release's claim shares it", async () => {
  const cluster = new MemoryCluster();
  const put = async (name, version, status, objects) => {
    const manifest = objects.map((object) => `---\n${JSON.stringify(object)}\n`).join('');
    const chart = { metadata: { name, version: '1.0.0' } };
    cluster.put(await encodeHelm3Record({ ...RELEASE, name, version, info: { status }, chart, manifest }, 'Secret'));
  };
  await put('app', 1, 'deployed', []);
  await put('app', 2, 'failed', [CLAIM]);
  await put('db', 1, 'deployed', [CLAIM]);
  cluster.put(liveOf(CLAIM, { markedBy: { ...RELEASE, name: 'db' } }));
  const snapshot = new Snapshot(cluster.connect(), new Masker());
  const { findings } = await new HealthCheck({ snapshot, namespace: HOME }).run();
  const shared = findings.filter(({ id }) => id === 'release-object-shared');
  assert.match(
    shared.map(({ message }) => message).join('\n'),
    /^release app .* release db .*PersistentVolumeClaim\/data[^\n]*$/,
  );
});

for (const [what, deployed, newest, expected, { live = deployed, status = 'failed', kubeVersion, scope } = {}] of [
  ['a repeated key', [], [TWICE], [`release-rejected ${FAILED}`], { live: [TWICE], scope: SWITCH }],
  ['a repeated key, client-side', [], [TWICE], [], { live: [TWICE] }],
  ['a repeated key in both', [TWICE], [TWICE], ['release-rejected revision 1 or 2'], { scope: SWITCH }],
  ['a repeated key that is gone', [TWICE], [ONCE], ['release-rejected the deployed revision 1'], { scope: SWITCH }],
  [
    'a repeated key in a stuck upgrade',
    [],
    [TWICE],
    ['release-rejected the pending-upgrade revision 2'],
    { status: 'pending-upgrade', scope: SWITCH },
  ],
  ["a Job's new image", [job('a:1')], [job('a:2')], [`release-rejected ${FAILED}`]],
  ['a removed API', [], [BETA], [`release-removed-api ${FAILED}`]],
  ['a claim that is left out', [CLAIM], [], [`release-upgrade-loss ${FAILED}`]],
  ['a key that is left out', [settings({ a: '1', b: '2' })], [settings({ a: '2' })], []],
  ['a ConfigMap that is left out', [settings({ a: '1' })], [], []],
  ['fewer replicas', [deployment({ spec: { replicas: 3 } })], [deployment({ spec: { replicas: 1 } })], []],
  [
    'a narrow range',
    [],
    [ONCE],
    [`release-kube-version ${FAILED}`],
    { kubeVersion: '<1.35', scope: { kubeVersion: '1.35' } },
  ],
]) {
  test(`${what}: ${expected[0] ?? 'nothing'}`, async () => {
    const cluster = new MemoryCluster();
    const revisions = [
      [deployed, { status: 'deployed' }],
      [newest, { status, description: `denied: ${PASSWORD}`, last_deployed: '2020-01-01T00:00:00Z' }, kubeVersion],
    ];
    for (const [index, [objects, info, range]] of revisions.entries()) {
      const manifest = objects.map((object) => `---\n${JSON.stringify(object)}\n`).join('');
      const templates = [{ name: 'templates/a.yaml', data: 'YQ==' }];
      const chart = { metadata: { name: 'app', version: '1.0.0', kubeVersion: range }, templates };
      const named = manifest.replaceAll('---\n', '---\n# Source: app/templates/a.yaml\n');
      cluster.put(await encodeHelm3Record({ ...RELEASE, version: index + 1, info, chart, manifest: named }, 'Secret'));
    }
    for (const object of live) cluster.put(ownLive(object));
    const snapshot = new Snapshot(cluster.connect(), new Masker());
    const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, ...scope }).run();
    assert.deepEqual(errors, []);
    assert.ok(findings.every(({ remedy }) => remedy));
    assert.deepEqual(
      findings
        .filter(({ id }) => !/ready|rolling|failed|stuck/.test(id))
        .map(({ id, message }) => `${id} ${/^with the chart and values of (.*?),/.exec(message)?.[1]}`),
      expected,
    );
    if (JSON.stringify(newest).includes(PASSWORD)) assert.ok(!JSON.stringify(findings).includes(PASSWORD));
  });
}
