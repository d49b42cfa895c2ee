// The table of known writes, against values that Argo Rollouts 1.9.1 and KEDA 2.20.2 wrote.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { judgeChanges } from '../../src/compare/findings.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { deployment } from '../support/objects.ts';

const object = (apiVersion, kind, spec, metadata = {}) => ({
  apiVersion,
  kind,
  metadata: { name: 'web', namespace: 'shop', ...metadata },
  spec,
});
const ownerOf = (manager, ...path) => ({
  manager,
  fieldsV1: path.reduceRight((inner, step) => ({ [`f:${step}`]: inner }), {}),
});

/** The paths that are drift. */
function driftOf(recorded, written, managedFields, ...witnesses) {
  const live = { ...written, metadata: { ...written.metadata, managedFields } };
  const evidence = { storage: 'helm3', revision: 1, shape: shapeOf(live), autoscalers: [], trustedManagers: [] };
  return judgeChanges(findChanges(recorded, live, 'second'), recorded, live, { ...evidence, witnesses })
    .filter(({ reason }) => !reason)
    .map(({ path }) => formatPath(path));
}

const [STABLE, NEW] = ['6b79f56786', '59488d5d95'];
const HASH = 'rollouts-pod-template-hash';
const rollout = (strategy, status = {}) => ({
  ...object('argoproj.io/v1alpha1', 'Rollout', { strategy }),
  status: { stableRS: STABLE, currentPodHash: NEW, ...status },
});
const steps = [
  { setWeight: 20 },
  { setHeaderRoute: { name: 'header', match: [{ headerName: 'x-canary', headerValue: { exact: '1' } }] } },
  { setMirrorRoute: { name: 'mirror', percentage: 30, match: [{ method: { exact: 'GET' } }] } },
];
const canary = (istio = { virtualService: { name: 'web', routes: ['main'] } }) =>
  rollout(
    {
      canary: {
        stableService: 'stable',
        canaryService: 'canary',
        steps,
        trafficRouting: { managedRoutes: [{ name: 'header' }, { name: 'mirror' }], istio },
      },
    },
    {
      canary: {
        weights: {
          canary: { podTemplateHash: NEW, serviceName: 'canary', weight: 20 },
          stable: { podTemplateHash: STABLE, serviceName: 'stable', weight: 80 },
          additional: [{ podTemplateHash: '6dff59756b', serviceName: 'web-2-1-try', weight: 10 }],
        },
      },
    },
  );

const to = (host, weight) => ({ destination: { host }, weight });
const split = (weight, name = 'main') => ({ name, route: [to('stable', 100 - weight), to('canary', weight)] });
const header = { name: 'header', match: [{ headers: { 'x-canary': { exact: '1' } } }], route: [to('canary', 100)] };
const mirror = {
  ...split(20, 'mirror'),
  match: [{ method: { exact: 'GET' } }],
  mirror: { host: 'canary' },
  mirrorPercentage: { value: 30 },
};
const routes = (http, metadata) => object('networking.istio.io/v1alpha3', 'VirtualService', { http }, metadata);

test("an edit of a Service's selector is drift, but not the hash beside it that the Rollout states", () => {
  const blueGreen = rollout(
    { blueGreen: { activeService: 'active', previewService: 'preview' } },
    { blueGreen: { activeSelector: STABLE, previewSelector: NEW } },
  );
  const rows = [
    ['active', STABLE, []],
    ['preview', NEW, []],
    ['stable', STABLE, []],
    ['canary', NEW, []],
    ['canary', STABLE, []],
    ['active', NEW, [HASH]],
    ['stable', NEW, [HASH]],
    ['canary', 'abc123', [HASH]],
    ['unrelated', STABLE, [HASH]],
  ];
  for (const [name, hash, drifted] of rows) {
    const selecting = (added) => object('v1', 'Service', { selector: { app: 'web', ...added } }, { name });
    const owners = [ownerOf('kubectl-edit', 'spec', 'selector')];
    assert.deepEqual(
      driftOf(selecting({}), selecting({ [HASH]: hash, tier: 'x' }), owners, blueGreen, canary()),
      [...drifted, 'tier'].map((key) => `spec.selector.${key}`),
      `${name} ${hash}`,
    );
  }
});

test("after an edit of Istio's routes, only what the Rollout states is its work", () => {
  const other = (weight) => split(weight, 'other');
  const rows = [
    [[header, mirror, split(20), other(0)], undefined],
    [[{ name: 'main', route: [...split(20).route, to('web-2-1-try', 10)] }, other(0)], undefined],
    [[header, mirror, { ...split(20), timeout: '5s' }, other(0)], 'main].timeout'],
    [[split(50), other(0)], 'main].route'],
    [[split(20), other(20)], 'other].route'],
    [[{ name: 'main', route: [...split(20).route, to('web-2-1-try.elsewhere', 10)] }, other(0)], 'main].route[2]'],
    [[{ ...header, match: [{ uri: { prefix: '/' } }] }, split(20), other(0)], 'header]'],
    [[{ ...header, route: [to('elsewhere', 100)] }, split(20), other(0)], 'header]'],
    [[{ ...mirror, mirror: { host: 'elsewhere' } }, split(20), other(0)], 'mirror]'],
    [[{ ...mirror, mirrorPercentage: { value: 100 } }, split(20), other(0)], 'mirror]'],
  ];
  for (const [http, edited] of rows) {
    const owners = [ownerOf('kubectl-edit', 'spec', 'http')];
    const drift = driftOf(routes([split(0), other(0)]), routes(http), owners, canary());
    assert.equal(drift.length > 0, edited !== undefined, JSON.stringify(http));
    for (const path of drift) assert.ok(path.startsWith(`spec.http[name=${edited}`), path);
  }
});

test("an edit of one subset's hash leaves the other's to the Rollout", () => {
  const rule = (...hashes) =>
    object('networking.istio.io/v1alpha3', 'DestinationRule', {
      subsets: ['old', 'new'].map((name, index) => ({
        name,
        ...(hashes[index] && { labels: { [HASH]: hashes[index] } }),
      })),
    });
  const witness = canary({ destinationRule: { name: 'web', stableSubsetName: 'old', canarySubsetName: 'new' } });
  assert.deepEqual(driftOf(rule(), rule(NEW, NEW), [ownerOf('kubectl-edit', 'spec', 'subsets')], witness), [
    `spec.subsets[name=old].labels.${HASH}`,
  ]);
});

test('a Rollout vouches for an object of another namespace only if it names it there', () => {
  const far = { namespace: 'gateway' };
  const owners = [ownerOf('rollouts-controller', 'spec', 'http')];
  const drifts = (name) =>
    driftOf(routes([split(0)], far), routes([header, split(20)], far), owners, canary({ virtualService: { name } }))
      .length > 0;
  assert.deepEqual(['web.gateway', 'web', 'other.gateway'].map(drifts), [false, true, true]);

  const scaled = (replicas) => deployment({ spec: { replicas }, metadata: far });
  const referring = object('argoproj.io/v1alpha1', 'Rollout', { workloadRef: { kind: 'Deployment', name: 'web' } });
  assert.deepEqual(driftOf(scaled(2), scaled(0), [ownerOf('rollouts-controller', 'spec', 'replicas')], referring), [
    'spec.replicas',
  ]);
});

test("the condition of an ALB's header route is the work of Argo Rollouts", () => {
  const condition = 'alb.ingress.kubernetes.io/conditions.header';
  const annotations = {
    [condition]: '[{"field":"http-header","httpHeaderConfig":{"httpHeaderName":"x-canary","values":["1"]}}]',
    'rollouts.argoproj.io/managed-alb-annotations': JSON.stringify({ web: [condition] }),
  };
  const ingress = (metadata) => object('networking.k8s.io/v1', 'Ingress', {}, metadata);
  const drifts = (manager) =>
    driftOf(ingress({}), ingress({ annotations }), [ownerOf(manager, 'metadata', 'annotations', condition)]).some(
      (path) => path.includes(condition),
    );
  assert.deepEqual(['rollouts-controller', 'kubectl-edit'].map(drifts), [false, true]);
});

test("a Rollout's dropped zero stays a write-back after a revert, but not after a person's edit", () => {
  const [recorded, live] = [{ paused: false }, {}].map((spec) =>
    object('argoproj.io/v1alpha1', 'Rollout', { replicas: 2, ...spec }),
  );
  const drifts = (managers) =>
    driftOf(
      recorded,
      live,
      managers.map((manager) => ownerOf(manager, 'spec', 'replicas')),
    ).length > 0;
  assert.deepEqual(
    [['rollouts-controller', 'tillerless-revert'], ['rollouts-controller', 'kubectl-edit'], ['tillerless-revert']].map(
      drifts,
    ),
    [false, true, true],
  );
});

test('a dropped zero is drift after a write that neither the installer nor a write-back explains', () => {
  const at = (second) => new Date(second * 1000).toISOString();
  // Revision 1 starts at second 0, revision 2 at second 10, and so on.
  const drifts = ({ generation, revision = 1, wroteAt = 0, installer = 'helm', spec = {}, versions, ...facts }) => {
    const { operation, backAt = wroteAt, operator, scaler } = facts;
    const recorded = object('example.com/v1', 'Permit', { public: false, every: '1h', ...spec });
    const managedFields = [
      { ...ownerOf(installer, 'spec', scaler ? 'a' : 'replicas'), operation, time: at(wroteAt) },
      { ...ownerOf('operator', 'spec', 'every'), time: at(backAt), ...operator },
      ...(scaler ? [{ ...ownerOf(scaler, 'spec', 'replicas'), subresource: 'scale' }] : []),
    ];
    const metadata = { generation, managedFields, creationTimestamp: at(0) };
    const live = object('example.com/v1', 'Permit', { every: '1h0m0s', ...spec }, metadata);
    const others = versions?.map((more, index) => ({
      revision: index + 1,
      object: { ...recorded, spec: { ...recorded.spec, ...more } },
    }));
    const starts = facts.isUntimed ? undefined : new Map([1, 2, 3].map((number) => [number, (number - 1) * 10_000]));
    const evidence = { storage: 'helm3', revision, shape: shapeOf(live), autoscalers: [], trustedManagers: [] };
    return judgeChanges(findChanges(recorded, live, 'second'), recorded, live, {
      ...evidence,
      history: others && { others, starts, recordedAt: at((revision - 1) * 10) },
    }).some(({ reason }) => !reason);
  };
  const flux = { installer: 'helm-controller', versions: [] };
  const scalable = { spec: { replicas: 2 } };
  const patched = { revision: 2, wroteAt: 10, backAt: 1, spec: { a: 2 }, versions: [{ a: 1 }] };
  const applied = { revision: 2, wroteAt: 10, backAt: 1, operation: 'Apply', versions: [{}] };
  for (const [name, facts, expected] of [
    ['one write-back', { generation: 2 }, false],
    ['one write more', { generation: 3 }, true],
    ['a write-back after each of two revisions', { generation: 4, revision: 2, wroteAt: 9 }, false],
    ['one more than that', { generation: 5, revision: 2, wroteAt: 9 }, true],
    ['upgrades that left it alone', { generation: 3, revision: 3, versions: [{}, {}] }, true],
    ['an upgrade that the server did not time', { ...patched, generation: 4, wroteAt: 0, isUntimed: true }, false],
    ['Flux, which has put the zero back', { ...flux, generation: 9, wroteAt: 5 }, false],
    ['Flux, and one write-back', { ...flux, generation: 2 }, false],
    ['Flux, and one write more', { ...flux, generation: 3 }, true],
    ['a resource that was scaled', { ...scalable, generation: 9, scaler: 'kube-controller-manager' }, false],
    ['one that could be', { ...scalable, generation: 3 }, true],
    ['a writer that only scales', { generation: 2, operator: { subresource: 'scale' } }, true],
    ['a writer that applies', { generation: 2, operator: { operation: 'Apply' } }, true],
    ['a patch of another field', { ...patched, generation: 3 }, false],
    ['the same, and one write more', { ...patched, generation: 4 }, true],
    ['the same, where the operator wrote again', { ...patched, generation: 4, backAt: 11 }, false],
    ['a patch that sent the zero', { ...patched, generation: 4, versions: [{ public: true }] }, false],
    ['an apply that put the zero back, and its loss', { ...applied, generation: 4 }, false],
    ['an apply that found it in place, and its loss', { ...applied, generation: 3 }, true],
    ['an apply that wrote nothing', { ...applied, generation: 3, wroteAt: 0 }, true],
    ['an apply before the only write-back', { ...applied, generation: 2, backAt: 11 }, false],
  ])
    assert.equal(drifts(facts), expected, name);
});

test('a paused ScaledObject, which has no autoscaler, explains the count that it holds', () => {
  const scaler = (annotations, spec = {}, active = 'False') => ({
    ...object('keda.sh/v1alpha1', 'ScaledObject', { scaleTargetRef: { name: 'web' }, ...spec }, { annotations }),
    status: { conditions: [{ type: 'Active', status: active }] },
  });
  const paused = { 'autoscaling.keda.sh/paused': 'true' };
  const pausedAt = (count) => ({ 'autoscaling.keda.sh/paused-replicas': count });
  const rows = {
    expected: [
      [0, undefined, scaler(pausedAt('0'))],
      [4, 'keda', scaler(pausedAt('4'))],
      [4, undefined, scaler(pausedAt('4'))],
      [0, undefined, scaler(paused)],
      [0, undefined, scaler(paused, { idleReplicaCount: 0, minReplicaCount: 2 })],
      [3, 'kube-controller-manager', scaler(paused, { minReplicaCount: 3 }, 'True')],
    ],
    drift: [
      [1, undefined, scaler(pausedAt('0'))],
      [0, undefined, scaler({ ...paused, ...pausedAt('4') })],
      [0, undefined, scaler(paused, {}, 'True')],
      [0, undefined, scaler(paused, { minReplicaCount: 1 })],
      [9, undefined, scaler(paused, { maxReplicaCount: 5 })],
      [3, 'kubectl', scaler(paused)],
      [0, undefined, scaler({ 'autoscaling.keda.sh/paused': 'false' })],
    ],
  };
  const scaled = (replicas) => deployment({ spec: { replicas }, metadata: { namespace: 'shop' } });
  for (const [verdict, samples] of Object.entries(rows))
    for (const [replicas, manager, witness] of samples) {
      const drift = driftOf(
        scaled(2),
        scaled(replicas),
        manager ? [ownerOf(manager, 'spec', 'replicas')] : [],
        witness,
      );
      assert.equal(drift.length > 0 ? 'drift' : 'expected', verdict, JSON.stringify([replicas, manager, witness]));
    }
});
