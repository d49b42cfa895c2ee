import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { isWrittenBack } from '../../src/compare/controllers/write-back.ts';
import { judgeChanges } from '../../src/compare/findings.ts';
import { possibleSecretsIn } from '../../src/drift/flux-secrets.ts';
import { liveReaderOf } from '../../src/drift/hook-readers.ts';
import { lastingHooks } from '../../src/drift/lasting-hooks.ts';
import { asPruned, withOutdatedCrds } from '../../src/drift/pruned-fields.ts';
import { endOfOperation } from '../../src/drift/record-time.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64, configMap, deployment, job, secret, service } from '../support/objects.ts';
import { placed } from '../support/snapshots.ts';

const fieldsOf = (path) => path.reduceRight((inner, step) => ({ [`f:${step}`]: inner }), {});

/** After `manager` has set one field. */
function verdictOn(recorded, manager, path, value, { time, ...evidence } = {}) {
  const live = structuredClone(recorded);
  path.slice(0, -1).reduce((part, step) => (part[step] ??= {}), live)[path.at(-1)] = value;
  live.metadata.managedFields = [{ manager, time, fieldsV1: fieldsOf(path) }];
  const usual = { storage: 'helm3', revision: 1, shape: shapeOf(live), autoscalers: [], trustedManagers: [] };
  const findings = judgeChanges(findChanges(recorded, live, 'second'), recorded, live, { ...usual, ...evidence });
  return findings.map(({ reason = 'drift' }) => reason).join();
}

test("an addition is a controller's if it is bookkeeping, or if something shows it to be that controller's job", () => {
  const bare = (apiVersion, kind) => ({ apiVersion, kind, metadata: { name: 'web' } });
  const [ingress, account] = [bare('networking.k8s.io/v1', 'Ingress'), bare('v1', 'ServiceAccount')];
  const annotation = (key) => ['metadata', 'annotations', key];
  const ofPod = (section, key) => ['spec', 'template', 'metadata', section, key];
  const editors = ['argocd-server', 'Terraform', 'HashiCorp', 'rancher', 'pulumi-kubernetes-1a2b'];
  const rows = {
    drift: [
      ...editors.map((manager) => [deployment(), manager, annotation('note')]),
      [ingress, 'tool', annotation('nginx.ingress.kubernetes.io/whitelist-source-range')],
      [deployment(), 'costbot', ['metadata', 'labels', 'velero.io/exclude-from-backup']],
      [deployment(), 'costbot', annotation('janitor/ttl')],
      [service(), 'argocd-controller', ['metadata', 'labels', 'istio.io/use-waypoint']],
      [service(), 'kustomize-controller', ['metadata', 'labels', 'service.kubernetes.io/headless']],
      [deployment(), 'costbot', annotation('example.com/skip-scan')],
      [ingress, 'tool', annotation('konghq.com/plugins')],
      [account, 'an-operator', annotation('eks.amazonaws.com/role-arn')],
      [account, 'tool', annotation('azure.workload.identity/client-id')],
      [service(), 'tool', annotation('service.beta.kubernetes.io/aws-load-balancer-scheme')],
      [service(), 'tool', annotation('networking.gke.io/load-balancer-type')],
      [service(), 'tool', ['spec', 'loadBalancerIP'], '10.0.0.1'],
      [deployment(), 'tool', ofPod('annotations', 'k8s.v1.cni.cncf.io/networks')],
      [deployment(), 'tool', ofPod('labels', 'may-reach-db')],
      [configMap('settings', {}), 'an-operator', ['data', 'allow-snippet-annotations']],
      [secret('login', {}), 'tool', ['data', 'password'], base64('x')],
    ],
    controller: [
      [deployment(), 'manager', annotation('example.com/anything')],
      [deployment(), 'rancher', annotation('field.cattle.io/publicEndpoints')],
      [deployment(), 'manager', ofPod('annotations', 'wave.pusher.com/config-hash')],
      [ingress, 'glbc', annotation('ingress.kubernetes.io/url-map')],
      [service(), 'manager', annotation('cloud.google.com/neg-status')],
      [service(), 'tailscale-operator', annotation('tailscale.com/address')],
      [service(), 'kube-vip-cloud-provider', ['spec', 'loadBalancerIP'], '10.0.0.1'],
      [configMap('trust', {}), 'tool', ['data', 'ca.crt'], '-----BEGIN CERTIFICATE-----'],
      [configMap('cluster-autoscaler', {}), 'cluster-autoscaler', ['data', 'nodes']],
      [secret('login', {}), 'an-operator', ['data', 'password'], base64('x')],
    ],
  };
  for (const [verdict, additions] of Object.entries(rows))
    for (const [object, manager, path, value = 'x'] of additions)
      assert.equal(verdictOn(object, manager, path, value), verdict, `${manager} ${path}`);
});

test('an autoscaler explains a count in its range, unless both came by hand', () => {
  const rows = [
    ['helm', 'kube-controller-manager', 2, 'autoscaled'],
    ['helm', 'kubectl', 9, 'autoscaled'],
    ['helm', 'kubectl', 10, 'drift'],
    ['helm', 'kubectl', 1, 'drift'],
    ['kubectl-autoscale', 'kube-controller-manager', 5, 'autoscaled'],
    ['kubectl-autoscale', 'kubectl', 5, 'drift'],
    ['kubectl-autoscale', 'kube-controller-manager', 9, 'drift', 12],
    ['helm', 'kube-controller-manager', 9, 'autoscaled', 12],
    ['kubectl-autoscale', 'helm', 5, 'drift'],
    ['kubectl-autoscale', 'helm', 5, 'autoscaled', 3, '2030-01-01T00:00:00Z'],
  ];
  for (const [manager, scaler, count, verdict, replicas = 3, lastScaleTime] of rows) {
    const autoscaler = {
      metadata: { managedFields: [{ manager, fieldsV1: fieldsOf(['spec', 'scaleTargetRef']) }] },
      spec: { scaleTargetRef: { kind: 'Deployment', name: 'web' }, minReplicas: 2, maxReplicas: 9 },
      status: { lastScaleTime },
    };
    const web = deployment({ spec: { replicas } });
    assert.equal(verdictOn(web, scaler, ['spec', 'replicas'], count, { autoscalers: [autoscaler] }), verdict);
  }
});

test("what Helm wrote after its last record is no webhook's work", () => {
  const history = { others: [], complete: true, recordedAt: '2030-01-01T00:00:00Z' };
  const writtenAt = (time) => verdictOn(configMap(), 'helm', ['data', 'colour'], 'red', { time, history });
  assert.deepEqual(['2030-01-01T00:00:00Z', '2030-01-01T00:00:01Z'].map(writtenAt), ['admission', 'drift']);
});

test('a node port is a difference only where a person set it', () => {
  const withPort = (port) => service('web', { type: 'NodePort', ports: [{ port: 80, ...port }] });
  const fieldsV1 = { 'f:spec': { 'f:ports': { 'k:{"port":80,"protocol":"TCP"}': { 'f:nodePort': {} } } } };
  const counts = ['kubectl-patch', 'before-first-apply', 'helm'].map((manager) => {
    const live = withPort({ nodePort: 31000 });
    live.metadata.managedFields = [{ manager, fieldsV1 }];
    return findChanges(withPort(), live, 'second').length;
  });
  assert.deepEqual(counts, [1, 0, 0]);
});

test("a claim's volume is a difference only where a person chose it", () => {
  const claim = (spec) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec });
  for (const [managers, count] of [
    [['kubectl-create'], 1],
    [['kube-controller-manager'], 0],
    [['kube-controller-manager', 'kubectl'], 0],
    [['velero-server'], 0],
    [['tillerless-restore'], 0],
    [[], 0],
  ]) {
    const live = claim({ volumeName: 'disk' });
    live.metadata.managedFields = managers.map((manager) => ({ manager, fieldsV1: fieldsOf(['spec', 'volumeName']) }));
    assert.equal(findChanges(claim({}), live, 'second').length, count, managers.join());
  }
});

test("a pruned field is drift where the chart's own CRD declares it", () => {
  const openAPIV3Schema = { properties: { spec: { properties: { backup: { type: 'boolean' } } } } };
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    spec: { group: 'a.io', names: { kind: 'Db' }, versions: [{ name: 'v1', schema: { openAPIV3Schema } }] },
  };
  const dropped = Object.entries({ backup: false, typo: 1, empty: {} });
  const findings = asPruned(dropped.map(([name, from]) => ({ path: ['spec', name], change: 'removed', from })));
  const [diff] = withOutdatedCrds([{ ref: { apiVersion: 'a.io/v1', kind: 'Db' }, findings }], { crds: () => [crd] });
  assert.deepEqual(
    diff.findings.map(({ reason = 'drift' }) => reason),
    ['drift', 'pruned'],
  );
});

test("only the installer's own write dates a revision", () => {
  const at = (minute) => `2030-01-01T00:0${minute}:00Z`;
  const wrote = (manager, minute, ...path) => ({ manager, time: at(minute), fieldsV1: fieldsOf(path) });
  const made = wrote('helm', 2, 'metadata', 'labels', 'owner');
  const relabelled = wrote('kubectl-label', 5, 'metadata', 'labels', 'status');
  for (const [status, other, minute] of [
    ['deployed', relabelled, 2],
    ['superseded', relabelled, 1],
    ['pending-upgrade', relabelled, 5],
    ['deployed', wrote('kubectl-patch', 5, 'data', 'release'), 1],
    ['deployed', wrote('tillerless', 5, 'data', 'release'), 2],
    ['failed', wrote('tillerless', 5, 'data', 'release'), 5],
  ]) {
    const record = { metadata: { creationTimestamp: at(1), managedFields: [made, other] } };
    assert.equal(
      endOfOperation(record, { status, updated: at(1) }),
      Date.parse(at(minute)),
      `${status} ${other.manager}`,
    );
  }
});

test('a hook is needed where it lasts, and a pod cannot start without it', () => {
  const web = deployment();
  web.spec.template.spec.containers[0].envFrom = ['db', 'extra', 'brief'].map((name) => ({
    secretRef: { name, optional: name === 'extra' },
  }));
  const hooks = ['db', 'extra', 'brief', 'unused'].map((name) => ({
    object: secret(name),
    hook: { events: ['pre-install'], deletePolicies: name === 'brief' ? ['hook-succeeded'] : [] },
  }));
  assert.deepEqual(
    [...lastingHooks({ objects: [web], hooks }, 'shop')].map(([{ metadata }, { isNeeded }]) => [
      metadata.name,
      isNeeded,
    ]),
    [
      ['db', true],
      ['extra', false],
      ['unused', undefined],
    ],
  );
});

test('every hook that stays counts, unless it is a task, serves only tasks, or is cleaned up', () => {
  const of = (kind, name, more) => ({ apiVersion: 'a.io/v1', kind, metadata: { name }, ...more });
  const binding = (name) =>
    of('RoleBinding', name, { roleRef: { kind: 'Role', name }, subjects: [{ kind: 'ServiceAccount', name }] });
  const policy = (name, podSelector) => of('NetworkPolicy', name, { spec: { podSelector } });
  const task = job();
  const envFrom = ['job', 'tls'].map((name) => ({ secretRef: { name } }));
  task.spec.template = {
    metadata: { labels: { app: 'job' } },
    spec: { serviceAccountName: 'job', containers: [{ envFrom, args: ['kubectl delete service/brief'] }] },
  };
  const objects = [
    deployment({ pod: { serviceAccountName: 'web' } }),
    of('Ingress', 'web', { spec: { tls: [{ secretName: 'tls' }] } }),
  ];
  const family = (name) => [binding(name), of('Role', name), of('ServiceAccount', name), secret(name)];
  const counted = [
    ...['web', 'nobodys'].flatMap(family),
    secret('tls'),
    of('Issuer', 'web'),
    of('CronJob', 'web'),
    policy('all', {}),
    policy('others', { matchExpressions: [{ key: 'app', operator: 'NotIn', values: ['web'] }] }),
  ];
  const spared = [
    task,
    ...family('job'),
    of('Workflow', 'job'),
    of('Service', 'brief'),
    of('Ingress', 'web'),
    policy('job', { matchLabels: { app: 'job' } }),
  ];
  const hooks = [...counted, ...spared].map((object) => ({
    object,
    hook: { events: ['post-install'], deletePolicies: [] },
  }));
  hooks.push({ object: configMap('probe'), hook: { events: ['test'], deletePolicies: [] } });
  assert.deepEqual([...lastingHooks({ objects, hooks }, 'shop').keys()], counted);
});

test("a task's Secret counts where a program is given its name, or another release's pods read it", async () => {
  const reading = (name) => ({ container: { envFrom: [{ secretRef: { name } }] } });
  const hooks = [job(reading('login')), secret('login')].map((object) => ({
    object,
    hook: { events: ['pre-upgrade'], deletePolicies: [] },
  }));
  const countedBeside = (object) => lastingHooks({ objects: [object], hooks }, HOME).size;
  const given = [{ args: ['--secret=login'] }, { env: [{ name: 'SECRET', value: 'login' }] }];
  for (const container of given) assert.equal(countedBeside(deployment({ container })), 1);
  assert.equal(countedBeside(configMap('settings', { 'app.yaml': 'existingSecret: login' })), 1);
  assert.equal(countedBeside(deployment()), 0);

  const cluster = new MemoryCluster();
  cluster.put(placed(deployment({ name: 'worker', ...reading('login') })));
  const readerOf = (name) => liveReaderOf(new Snapshot(cluster.connect(), new Masker()), placed(secret(name)));
  assert.deepEqual(await readerOf('login'), { user: 'Deployment/worker', isNeeded: true });
  assert.equal(await readerOf('other'), undefined);
});

test('a zero in place of another default is no write-back', () => {
  const live = { apiVersion: 'a.io/v1', kind: 'Db', metadata: {} };
  const added = (fallback) =>
    isWrittenBack({ path: ['spec', 'backup'], change: 'added', to: false, fallback }, live, {});
  assert.deepEqual([undefined, true].map(added), [true, false]);
});

test("where Flux's sources cannot be read, settings and images are not taken for secrets", () => {
  const values = { a: 'Hd4sT9uJe6Wa1GfX3nVq', replicas: 3, host: 'db.example.com', image: { tag: '3f1c9a527be4' } };
  assert.deepEqual(
    possibleSecretsIn([values]).map(({ path }) => path),
    [['a']],
  );
});
