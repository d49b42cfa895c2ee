import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fieldsOf } from '../../src/compare/field-sets.ts';
import { findStaleOwners } from '../../src/compare/stale-owners.ts';
import { weighed } from '../../src/health/check.ts';
import { ConflictRemedies } from '../../src/health/conflict-remedies.ts';
import { unfinishedOperation } from '../../src/health/records.ts';
import { isStalled, withoutReplaced } from '../../src/health/workloads.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { isRemovedBy } from '../../src/manifest/removed-apis.ts';
import { faultOf } from '../../src/readiness/faults.ts';
import { handedOver } from '../../src/run/hand-over.ts';
import { configMap, deployment, job } from '../support/objects.ts';

const NOW = Date.parse('2026-01-01T12:00:00Z');
const ago = (minutes) => new Date(NOW - minutes * 60_000).toISOString();

for (const [what, status, created, revision, id] of [
  ['an upgrade of a moment ago', 'pending-upgrade', 0, { updated: ago(0) }, 'release-running'],
  ['an upgrade of an hour ago', 'pending-upgrade', 60, { updated: ago(60) }, 'release-stuck'],
  ['a restored pending record', 'pending-install', 0, { updated: ago(60) }, 'release-stuck'],
  [
    'a fresh hook',
    'pending-upgrade',
    60,
    { hooks: [{ ran: { from: NOW - 1000, to: Number.NaN } }] },
    'release-running',
  ],
  ['an uninstall of an old release', 'uninstalling', 9000, { deleted: ago(1) }, 'release-running'],
  ['an old uninstall', 'uninstalling', 9000, { deleted: ago(60) }, 'release-stuck'],
  ['a deployed revision', 'deployed', 60, {}, undefined],
]) {
  test(`${what} is ${id ?? 'no operation'}, whatever modifiedAt says`, () => {
    const metadata = { name: 'record', creationTimestamp: ago(created), labels: { modifiedAt: '1' } };
    const records = [{ status, revision: 2, object: { kind: 'Secret', apiVersion: 'v1', metadata } }];
    assert.equal(
      unfinishedOperation({ name: 'app', namespace: 'shop', records }, { hooks: [], ...revision }, { now: NOW })[0]?.id,
      id,
    );
  });
}

const crashed = (restartCount, state) => ({ restartCount, state, lastState: { terminated: { exitCode: 1 } } });
for (const [what, make, minutes, container, expected] of [
  ['a pod that is starting', deployment, 1, {}, false],
  ['a pod that never becomes ready', deployment, 30, {}, true],
  ['an image that cannot be pulled', deployment, 0, { state: { waiting: { reason: 'ErrImagePull' } } }, true],
  ['a second try after one crash', deployment, 1, crashed(1, { running: {} }), false],
  ['a crash loop, between two crashes', deployment, 1, crashed(4, { running: {} }), true],
  [
    'an old pod that restarts after a long run',
    deployment,
    1,
    {
      ...crashed(4, { running: {} }),
      lastState: { terminated: { exitCode: 1, startedAt: ago(9000), finishedAt: ago(1) } },
    },
    false,
  ],
  ['a long Job', job, 300, {}, false],
  ['a Job that will try again', job, 1, { state: { terminated: { exitCode: 1 } } }, false],
]) {
  test(`${what} is ${expected ? 'stalled' : 'under way'}`, () => {
    const workload = make({ metadata: { creationTimestamp: ago(9000) } });
    const status = { phase: 'Running', containerStatuses: [{ name: 'app', ...container }] };
    const { spec } = workload.spec.template;
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { creationTimestamp: ago(minutes) }, spec, status };
    const fault = faultOf(pod);
    assert.equal(isStalled(workload, { controller: workload, pods: [pod] }, fault && { fault, pod }, NOW), expected);
  });
}

for (const [newestFirst, left] of [
  ['Pending Failed Running Failed', 'Pending Running'],
  ['Failed Running', 'Failed Running'],
  ['Failed Failed', 'Failed Failed'],
]) {
  test(`of the pods ${newestFirst}, those that nothing has replaced are ${left}`, () => {
    const { pods } = withoutReplaced({ pods: newestFirst.split(' ').map((phase) => ({ status: { phase } })) });
    assert.equal(pods.map(({ status }) => status.phase).join(' '), left);
  });
}

const CONTAINER = ['f:spec', 'f:template', 'f:spec', 'f:containers', 'k:{"name":"app"}'];
const IMAGE = [...CONTAINER, 'f:image'];
const web = (image = 'shop/web:1', cpu = '500m') =>
  deployment({ spec: { replicas: 2 }, container: { image, args: ['a'], resources: { limits: { cpu } } } });

for (const [what, entry, trails, expected, live = web(), takesOver = false] of [
  ['a kept hotfix', { manager: 'kubectl-set' }, [IMAGE], ['image']],
  ['a hotfix that differs', { manager: 'kubectl-set' }, [IMAGE], [], web('shop/web:2')],
  [
    'another spelling',
    { manager: 'Go-http-client' },
    [[...CONTAINER, 'f:resources', 'f:limits', 'f:cpu']],
    ['cpu'],
    web(undefined, '0.5'),
  ],
  ['a list that is one value', { manager: 'velero-server' }, [[...CONTAINER, 'f:args']], ['args']],
  [
    'an element and its key',
    { manager: 'kubectl' },
    [
      [...CONTAINER, '.'],
      [...CONTAINER, 'f:name'],
    ],
    [],
  ],
  ['a map without its entries', { manager: 'kubectl' }, [[...CONTAINER, 'f:resources']], []],
  ['a field that the chart lacks', { manager: 'kubectl' }, [['f:spec', 'f:paused']], []],
  ['kubectl scale', { manager: 'kubectl', subresource: 'scale' }, [['f:spec', 'f:replicas']], ['replicas']],
  ['an autoscaler', { manager: 'keda', subresource: 'scale' }, [['f:spec', 'f:replicas']], []],
  ['a controller that applies', { manager: 'argocd-controller', operation: 'Apply' }, [IMAGE], []],
  ["Helm's own client-side write", { manager: 'helm' }, [IMAGE], ['image']],
  ['a program that embeds Helm 3', { manager: 'terraform-provider-helm_v2' }, [IMAGE], ['image']],
  ['the same, at the switch', { manager: 'terraform-provider-helm_v2' }, [IMAGE], ['image'], web(), true],
  ['one that embeds Helm 4', { manager: 'terraform-provider-helm_v4', operation: 'Apply' }, [IMAGE], []],
  ['a write that Helm takes over', { manager: 'helm' }, [IMAGE], [], web(), true],
]) {
  test(`stale owners: ${what}`, () => {
    const managedFields = [{ operation: 'Update', apiVersion: 'apps/v1', ...entry, fieldsV1: fieldsOf(trails) }];
    const owners = findStaleOwners(web(), { ...live, metadata: { ...live.metadata, managedFields } }, takesOver);
    assert.deepEqual(
      owners.flatMap(({ paths }) => paths.map((path) => formatPath(path.slice(-1)))),
      expected,
    );
  });
}

test('before the switch, what a program that embeds Helm wrote goes to the name that Helm takes over', () => {
  for (const manager of ['terraform-provider-helm_v2', 'helm-controller', 'our-own-deployer']) {
    const managedFields = [{ manager, operation: 'Update', apiVersion: 'apps/v1', fieldsV1: fieldsOf([IMAGE]) }];
    const live = { ...web(), metadata: { ...web().metadata, managedFields } };
    const installer = { storage: 'helm3', operation: 'Update' };
    const entries = handedOver(live, { recorded: web(), kept: [], installer, isBeforeSwitch: true });
    assert.deepEqual(
      entries.map((entry) => [entry.manager, entry.fieldsV1]),
      [['helm', fieldsOf([IMAGE])]],
    );
  }
});

test('an API is removed from its version on', () => {
  const beta = { apiVersion: 'storage.k8s.io/v1beta1', kind: 'VolumeAttributesClass' };
  const versions = [undefined, '1.36.9', '1.37.0', '1.100.0'];
  assert.deepEqual(
    versions.map((version) => isRemovedBy(version, beta)),
    [false, false, true, true],
  );
});

test('under --server-side or --kube-version, only what breaks then counts', () => {
  const counted = (scope) =>
    [undefined, 'upgrade', 'next-kubernetes'].map((breaks) => weighed({ severity: 'error', breaks }, scope).severity);
  assert.deepEqual(counted({}), ['error', 'error', 'error']);
  assert.deepEqual(counted({ serverSide: true }), ['info', 'error', 'info']);
  assert.deepEqual(counted({ kubeVersion: '1.37.0' }), ['info', 'error', 'error']);
});

test('stale owners: a platform that added to a list which is one value is none', () => {
  const account = (...names) => ({
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    metadata: { name: 'app' },
    imagePullSecrets: names.map((name) => ({ name })),
  });
  const live = account('own', 'app-dockercfg-x1y2z');
  const fieldsV1 = fieldsOf([['f:imagePullSecrets']]);
  live.metadata.managedFields = [{ manager: 'a-platform', operation: 'Update', apiVersion: 'v1', fieldsV1 }];
  assert.deepEqual(findStaleOwners(account('own'), live, false), []);
});

test('stale owners: an edit through another version counts, unless it added metrics', () => {
  const spec = { targetCPUUtilizationPercentage: 80 };
  const recorded = { apiVersion: 'autoscaling/v1', kind: 'HorizontalPodAutoscaler', metadata: { name: 'a' }, spec };
  const fieldsV1 = fieldsOf([['f:spec', 'f:metrics']]);
  const managedFields = [{ manager: 'kubectl-edit', operation: 'Update', apiVersion: 'autoscaling/v2', fieldsV1 }];
  const stale = (annotations) =>
    findStaleOwners(recorded, { ...recorded, metadata: { name: 'a', annotations, managedFields } }, false);
  assert.deepEqual(stale({})[0].paths, [['spec', 'targetCPUUtilizationPercentage']]);
  assert.deepEqual(stale({ 'autoscaling.alpha.kubernetes.io/metrics': '[{}]' }), []);
});

const REPLICAS = ['spec', 'replicas'];
const COLOUR = ['data', 'colour'];
const scaled = (name, replicas) => deployment({ name, spec: { replicas } });

function ownedBy(manager, object, [parent, field]) {
  const managedFields = [{ manager, operation: 'Update', fieldsV1: { [`f:${parent}`]: { [`f:${field}`]: {} } } }];
  return { object, live: { ...object, metadata: { ...object.metadata, managedFields } } };
}

for (const [what, path, reason, owners, expected, unwanted] of [
  ['an edit by hand', REPLICAS, undefined, [['kubectl', scaled('web', 8)]], /^Run revert/, /leave the field out/],
  [
    'an autoscaled count set by hand',
    REPLICAS,
    'autoscaled',
    [['kubectl', scaled('web', 8)]],
    /leave the field out/,
    /revert/,
  ],
  [
    'an autoscaler beside an idle one',
    REPLICAS,
    'autoscaled',
    [
      ['kube-controller-manager', scaled('web', 9)],
      ['helm', scaled('api', 6)],
      ['helm', scaled('single', 1)],
    ],
    /field of Deployment\/api, which would drop to 1.*"name":"api".*"spec":\{"replicas":6\}/,
    /single/,
  ],
  [
    "an operator's key",
    COLOUR,
    undefined,
    [
      ['some-operator', configMap('one')],
      ['helm', configMap('two')],
    ],
    /Keep it in the chart for ConfigMap\/two,/,
    /scale|replica/,
  ],
]) {
  test(`the remedy for a conflict with ${what}`, () => {
    const observed = owners.map(([manager, object]) => ownedBy(manager, object, path));
    const remedies = new ConflictRemedies({ name: 'app', namespace: 'shop' }, observed, String);
    const remedy = remedies.remedyFor([path], observed[0].live, [{ path, change: 'modified', reason }]);
    assert.match(remedy, expected);
    assert.doesNotMatch(remedy, unwanted);
  });
}

test("the remedy for a conflict in a list's entry keeps that entry in the chart", () => {
  const path = ['spec', 'env', { keys: { name: 'HOST' }, item: { name: 'HOST' } }, 'value'];
  const remedies = new ConflictRemedies({ name: 'app', namespace: 'shop' }, [], ([first]) => formatPath(first));
  const remedy = remedies.remedyFor([path], scaled('web', 1), [{ path, change: 'modified', reason: 'controller' }]);
  assert.match(remedy, /keep spec\.env\[name=HOST\] in the chart, .* leave out only the field/);
});

test('force is ruled out for an immutable field only where its value differs', () => {
  const live = { apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'db' }, spec: {} };
  const path = ['spec', 'volumeClaimTemplates'];
  const remedies = new ConflictRemedies({ name: 'app', namespace: 'shop' }, [], String);
  assert.match(remedies.remedyFor([path], live, []), /^Upgrade once with --force-conflicts/);
  assert.match(remedies.remedyFor([path], live, [{ path, change: 'modified' }]), /force cannot write it/);
});
