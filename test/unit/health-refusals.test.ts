// What fails an upgrade with the same chart though nothing has drifted, and pods that are broken behind a sound status.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { customKind, deployment } from '../support/objects.ts';
import { hookOf, ownLive, RELEASE } from '../support/snapshots.ts';

const kindIn =
  (apiVersion) =>
  (kind, spec, rest = {}) => ({ apiVersion, kind, metadata: { name: 'a' }, spec, ...rest });
const [core, batch] = [kindIn('v1'), kindIn('batch/v1')];
const containers = [{ name: 'a', image: 'a:1' }];
const claim = (spec) => core('PersistentVolumeClaim', spec);
const pod = (spec) => core('Pod', { containers, ...spec }, { status: { phase: 'Succeeded' } });
const job = (spec, metadata = {}) =>
  batch('Job', { template: { metadata, spec: { containers, restartPolicy: 'Never', ...spec } } });
const quota = (hard, used) => core('ResourceQuota', { hard }, { status: { used } });
const ago = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();
const [REJECTED, BLOCKED, BROKEN] = ['release-rejected', 'release-blocked', 'release-not-ready'];

async function faultsOf({ recorded, live = recorded, hook, others = [], kubeVersion, metadata, range }) {
  const cluster = new MemoryCluster();
  const hooks = (hook ? [hook] : []).map((object) => ({
    name: 'a',
    kind: object.kind,
    path: 'app/templates/a.yaml',
    manifest: JSON.stringify(hookOf(object, 'pre-upgrade').object),
    events: ['pre-upgrade'],
  }));
  const chart = { metadata: { name: 'app', version: '1.0.0', kubeVersion: range } };
  const manifest = recorded ? JSON.stringify(recorded) : '';
  const record = { ...RELEASE, version: 1, info: { status: 'deployed' }, chart, manifest, hooks };
  cluster.put(await encodeHelm3Record(record, 'Secret'));
  const owner = live && cluster.put(ownLive(live, metadata));
  const ownerReferences = owner && [{ uid: owner.metadata.uid }];
  for (const other of others) cluster.put({ ...other, metadata: { ...other.metadata, ownerReferences } });
  const snapshot = new Snapshot(cluster.connect(), new Masker());
  const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, kubeVersion }).run();
  assert.deepEqual(errors, []);
  return findings.filter(({ severity }) => severity !== 'info').map(({ id }) => id);
}

const properties = { mode: { type: 'string', enum: ['new'] }, size: { type: 'integer' } };
const { crd, make } = customKind({ type: 'object', required: ['size'], properties });
const widget = (spec, more = {}) => ({ recorded: make(spec), others: [crd], ...more });
const denying = (minutes) => ({
  live: { ...make({}), status: { conditions: [{ type: 'Ready', status: 'False', lastTransitionTime: ago(minutes) }] } },
});
const mounting = job({ volumes: [{ name: 'a', secret: { secretName: 'a' } }] });
const deadWebhook = (resource) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind: 'ValidatingWebhookConfiguration',
  metadata: { name: 'a' },
  webhooks: [
    {
      name: 'a.example.com',
      clientConfig: { service: { namespace: HOME, name: 'gone' } },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: [resource], operations: ['CREATE'] }],
    },
  ],
});
const cronJob = (lastSuccessfulTime) => ({
  recorded: batch('CronJob', {}),
  live: batch('CronJob', {}, { status: { lastScheduleTime: ago(5), lastSuccessfulTime } }),
  others: [{ ...job({}), status: { conditions: [{ type: 'Failed', status: 'True' }] } }],
});
const paused = (readyReplicas, replicas = 1) => {
  const recorded = deployment({ spec: { paused: true } });
  return { recorded, live: { ...recorded, status: { replicas, readyReplicas } } };
};
const restarted = (minutes) => {
  const recorded = deployment({ kind: 'StatefulSet' });
  const lastState = { terminated: { exitCode: 1, startedAt: ago(minutes + 1), finishedAt: ago(minutes) } };
  const status = { containerStatuses: [{ name: 'a', ready: true, restartCount: 5, lastState }] };
  return {
    recorded,
    live: { ...recorded, status: { replicas: 1, readyReplicas: 1, updatedReplicas: 1 } },
    metadata: { managedFields: [{ manager: 'kube-controller-manager', subresource: 'status', time: ago(1) }] },
    others: [{ ...pod({}), metadata: { name: 'a', labels: recorded.spec.selector.matchLabels }, status }],
  };
};
const versioned = (names, storedVersions) => ({
  ...crd,
  spec: { ...crd.spec, versions: names.map((name) => ({ ...crd.spec.versions[0], name })) },
  status: storedVersions && { storedVersions },
});

for (const [what, scene, expected] of [
  ['a stored version dropped', { recorded: versioned(['v1']), live: versioned(['v1', 'v2'], ['v1', 'v2']) }, REJECTED],
  ['an unused version dropped', { recorded: versioned(['v1']), live: versioned(['v1', 'v2'], ['v1']) }],
  ['a range that a later patch meets', { range: '>=1.34.1', kubeVersion: '1.34' }],
  ['a range that the named patch misses', { range: '>=1.34.1', kubeVersion: '1.34.0' }, 'release-kube-version'],
  ['an empty volumeName', { recorded: claim({ volumeName: '' }), live: claim({ volumeName: 'v' }) }, REJECTED],
  ['a null volumeName', { recorded: claim({ volumeName: null }), live: claim({ volumeName: 'v' }) }, REJECTED],
  ['no volumeName', { recorded: claim({}), live: claim({ volumeName: 'v' }) }],
  ['an empty volumeName, unbound', { recorded: claim({ volumeName: '' }), live: claim({}) }],
  ['a null class', { recorded: claim({ storageClassName: null }), live: claim({ storageClassName: 'a' }) }, REJECTED],
  ['no class', { recorded: claim({}), live: claim({ storageClassName: 'a' }) }],
  ['an empty nodeName', { recorded: pod({ nodeName: '' }), live: pod({ nodeName: 'n' }) }, REJECTED],
  [
    "a null for a Job's pod labels",
    { recorded: job({}, { labels: null }), live: job({}, { labels: { 'job-name': 'a' } }) },
    REJECTED,
  ],
  [
    'an empty clusterIP',
    {
      recorded: core('Service', { clusterIP: '', ports: [{ port: 80 }] }),
      live: core('Service', { clusterIP: '10.0.0.1', ports: [{ port: 80 }] }),
    },
  ],
  ['a value that the CRD has given up', widget({ mode: 'old', size: 1 })],
  ['the same, before 1.30', widget({ mode: 'old', size: 1 }, { kubeVersion: '1.29.0' }), REJECTED],
  ['the same, to be created', widget({ mode: 'old', size: 1 }, { live: null }), REJECTED],
  ['a required field, to be created', widget({ mode: 'new' }, { live: null }), REJECTED],
  ['a sound resource, to be created', widget({ mode: 'new', size: 1 }, { live: null })],
  ['a hook without a name', { hook: { ...job({}), metadata: { generateName: 'a-' } } }, REJECTED],
  ['a hook whose Secret is gone', { hook: mounting }, BLOCKED],
  ['a hook whose Secret Helm makes afterwards', { hook: mounting, recorded: core('Secret'), live: null }, BLOCKED],
  ['a hook whose Secret is there', { hook: mounting, others: [core('Secret')] }],
  ['a hook whose pull Secret is gone', { hook: job({ imagePullSecrets: [{ name: 'a' }] }) }],
  ['a dead webhook for the record', { others: [deadWebhook('secrets')] }, BLOCKED],
  ["a dead webhook for a hook's pod", { hook: job({}), others: [deadWebhook('pods')] }, BLOCKED],
  ['a dead webhook for pods, and no hook', { others: [deadWebhook('pods')] }],
  ['no room for the record', { others: [quota({ secrets: '3' }, { secrets: '3' })] }, BLOCKED],
  ['room for the record', { others: [quota({ secrets: '3' }, { secrets: '2' })] }],
  ["no room for a hook's pod", { hook: job({}), others: [quota({ pods: '3' }, { pods: '3' })] }, BLOCKED],
  ['no room for a pod, and no hook', { others: [quota({ pods: '3' }, { pods: '3' })] }],
  ['a CronJob whose last Job failed', cronJob(ago(60)), BROKEN],
  ['a CronJob that has succeeded since', cronJob(ago(1))],
  ['a resource that has long not been ready', widget({}, denying(60)), BROKEN],
  ['a resource that is starting', widget({}, denying(1))],
  ['a paused Deployment whose pod is down', paused(0), BROKEN],
  ['a paused Deployment whose pod is gone', paused(0, 0), BROKEN],
  ['a paused Deployment', paused(1)],
  ['a pod between two crashes', restarted(1), BROKEN],
  ['a pod that crashed long ago', restarted(60)],
])
  test(`${what}: ${expected ?? 'healthy'}`, async () =>
    assert.deepEqual(await faultsOf(scene), expected ? [expected] : []));
