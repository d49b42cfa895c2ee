// What an answer may do besides keeping the edits, with no Helm and no cluster.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges, findNullChanges } from '../../src/compare/changes.ts';
import { RandomValues } from '../../src/helm/random-values.ts';
import { refOf } from '../../src/manifest/object.ts';
import { keptDriftText } from '../../src/report/kept-drift.ts';
import { collateralOf, isOnlyRenamed, lostByOthers, stillNeeded } from '../../src/values/collateral.ts';
import { sideEffects } from '../../src/values/effects.ts';
import { settingsIn } from '../../src/values/embedded.ts';
import { NOTHING_TO_KEEP } from '../../src/values/kept-drift.ts';
import { nullsFor, rendersAlike } from '../../src/values/nulls.ts';

import { successorFinder } from '../../src/values/successors.ts';

const STEADY = new RandomValues([], []);
const USUAL = { tag: 'old', side: 'old', version: 'old', host: 'db', claim: 'data', resources: {} };

function pod(changes) {
  const { tag, side, version, host, claim, resources } = { ...USUAL, ...changes };
  const env = host ? [{ name: 'DB_HOST', value: host }] : [];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web', labels: { version } },
    spec: {
      containers: [
        { name: 'app', image: `web:${tag}`, env, resources },
        { name: 'side', image: `side:${side}` },
      ],
      volumes: claim ? [{ name: 'data', persistentVolumeClaim: { claimName: claim } }] : [],
    },
  };
}
const renderOf = (changes) => new Map([['web', { object: pod(changes) }]]);

for (const [name, besides, isEdited, expected] of [
  ['nothing else', {}, true, [0, 0]],
  ['a label that follows', { version: 'fix' }, true, [0, 0]],
  ['a container that follows', { side: 'fix' }, true, [0, 1]],
  ['a new field', { resources: { limits: { cpu: '1' } } }, true, [0, 0]],
  ['a lost item', { host: '' }, true, [1, 0]],
  ['a value that the chart derives', { host: 'other' }, true, [0, 1]],
  ['a lost volume', { claim: '' }, true, [1, 0]],
  ['a lost item of another object', { host: '' }, false, [0, 0]],
  ['a lost volume of another object', { claim: '' }, false, [1, 0]],
  ['another claim in another object', { claim: 'fix' }, false, [1, 0]],
]) {
  test(`the damage and the followers of ${name}`, () => {
    const live = pod({ tag: 'fix' });
    const edits = findChanges(pod(), live, 'second').map((change) => ({ ref: refOf(live), change }));
    // The pod stands in for a workload, whose fields can change.
    const cluster = new Map([['web', { live: { ...live, kind: 'PodTemplate' } }]]);
    const effects = sideEffects(renderOf(), renderOf({ tag: 'fix', ...besides }), cluster, STEADY);
    const { damage, followers } = collateralOf(effects, isEdited ? [{ edits, left: [] }] : []);
    assert.deepEqual([damage.length, followers], expected);
  });
}

for (const [name, resources, expected] of [
  ['is not printed', {}, true],
  ['is printed as a field', { limits: null }, true],
  ['is printed in a map', { limits: { memory: null } }, false],
  ['brings another value', { limits: { memory: '1Gi' } }, false],
]) {
  test(`a null that ${name} ${expected ? 'will' : 'will not'} do`, () =>
    assert.equal(rendersAlike(renderOf(), renderOf({ resources }), STEADY), expected));
}

test('a selector that gains a label is damage, unless that is the edit', () => {
  const service = (selector) => ({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' }, spec: { selector } });
  const [before, after] = [service({ app: 'a' }), service({ app: 'a', team: 'x' })];
  const [from, to] = [before, after].map((object) => new Map([['web', { object }]]));
  const effects = sideEffects(from, to, new Map(), STEADY);
  const edits = findChanges(before, after, 'second').map((change) => ({ ref: refOf(after), change }));
  assert.equal(collateralOf(effects, []).damage.length, 1);
  assert.equal(collateralOf(effects, [{ edits, left: [] }]).damage.length, 0);
});

const containerWith = (fields) => ({ template: { spec: { containers: [{ name: 'app', ...fields }] } } });

for (const [name, kind, specWith, expected] of [
  ['an immutable field', 'StatefulSet', (serviceName) => ({ serviceName }), 1],
  ["the pods' account", 'Deployment', (name) => ({ template: { spec: { serviceAccountName: name } } }), 1],
  [
    'a subPath',
    'Deployment',
    (subPath) => containerWith({ volumeMounts: [{ name: 'd', mountPath: '/d', subPath }] }),
    1,
  ],
  ['PGDATA', 'Deployment', (value) => containerWith({ env: [{ name: 'PGDATA', value }] }), 1],
  ['another variable', 'Deployment', (value) => containerWith({ env: [{ name: 'DB', value }] }), 0],
  ['another field', 'StatefulSet', (name) => ({ template: { spec: { priorityClassName: name } } }), 0],
])
  test(`a change to ${name} besides the edit is ${expected ? '' : 'no '}damage`, () => {
    const [live, next] = ['a', 'b'].map((value) => ({
      apiVersion: 'apps/v1',
      kind,
      metadata: { name: 'web' },
      spec: specWith(value),
    }));
    const [from, to] = [live, next].map((object) => new Map([['web', { object }]]));
    const effects = sideEffects(from, to, new Map([['web', { live }]]), STEADY);
    assert.equal(collateralOf(effects, []).damage.length, expected);
  });

test("a Secret's key that goes besides the edit is damage", () => {
  const secret = (data) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'keys' }, data });
  const [from, to] = [{ a: 'YQ==', b: 'Yg==' }, { a: 'YQ==' }].map(
    (data) => new Map([['keys', { object: secret(data) }]]),
  );
  assert.equal(collateralOf(sideEffects(from, to, new Map(), STEADY), []).damage.length, 1);
});

test('a null is tried for a map only where nothing is left in it', () => {
  const tried = nullsFor(['web', 'selector', 'pool'], { web: { selector: {}, replicas: 1 } });
  assert.deepEqual(
    tried.map(({ path }) => path.join('.')),
    ['web.selector.pool', 'web.selector'],
  );
});

test('a key in a configuration file keeps its spelling', () => {
  for (const text of ['on: push\nsize: 1\n', '"on": push\nsize: 1\n', '{"on": "push", "size": 1}'])
    assert.deepEqual(settingsIn(text), { on: 'push', size: 1 });
});

test('arguments may follow a change of scale, and another workload may only grow', () => {
  const set = (replicas, peers) => ({
    apiVersion: 'apps/v1',
    kind: 'StatefulSet',
    metadata: { name: 'web' },
    spec: {
      replicas,
      template: { spec: { containers: [{ name: 'app', args: ['-v', ...['a', 'b', 'c'].slice(0, peers)] }] } },
    },
  });
  function damageOf(from, to, isEdited) {
    const [before, after, live] = [set(from, from), set(to, to), set(isEdited ? to : from, from)];
    const [first, second] = [before, after].map((object) => new Map([['web', { object }]]));
    const edits = findChanges(before, live, 'second').map((change) => ({ ref: refOf(live), change }));
    const effects = sideEffects(first, second, new Map([['web', { live }]]), STEADY);
    return collateralOf(effects, isEdited ? [{ edits, left: [] }] : []).damage.length;
  }
  assert.deepEqual([damageOf(1, 3, true), damageOf(3, 1, true), damageOf(1, 3), damageOf(3, 0)], [0, 0, 0, 1]);
});

const CLAIM = { object: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', name: 'data' }, path: '' };
const MOUNT = { object: refOf(pod()), path: 'spec.volumes[name=data].persistentVolumeClaim.claimName' };

test('a deleted object is damage, and a new name is no way to leave one out', () => {
  const ref = CLAIM.object;
  assert.deepEqual(collateralOf([{ ref, state: 'missing' }], []).damage, [{ ref }]);
  assert.ok(isOnlyRenamed({ ref }, [{ ref: { ...ref, name: 'other' }, state: 'extra' }]));
});

for (const [field, expected] of [
  [
    { ...MOUNT, value: 'restored', affects: [CLAIM] },
    /existingClaim=restored would set .* delete \w+\/data;.* else accept/,
  ],
  [{ ...MOUNT, reason: 'no-value' }, /claimName; accept it, or change/],
  [{ ...CLAIM, affects: [MOUNT] }, /existingClaim would leave out .* to the name of the claim to use/],
])
  test(`the advice on a claim: ${expected.source}`, () => {
    const notKept = [{ reason: 'side-effect', keys: ['existingClaim'], ...field }];
    assert.match(keptDriftText({ ...NOTHING_TO_KEEP, notKept, leftOut: [], errors: [] }, { file: 'v.yaml' }), expected);
  });

for (const [name, spec, expected] of [
  ['its environment', { containers: [{ envFrom: [{ secretRef: { name: 'keys' } }] }] }, ['web']],
  ['an optional source', { containers: [{ envFrom: [{ secretRef: { name: 'keys', optional: true } }] }] }, []],
  ['a ConfigMap of that name', { containers: [{ envFrom: [{ configMapRef: { name: 'keys' } }] }] }, []],
  ['a pull secret', { imagePullSecrets: [{ name: 'keys' }] }, []],
])
  test(`whether a pod needs a deleted Secret for ${name}`, () => {
    const ref = refOf({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'keys' } });
    const needed = stillNeeded(new Map([['web', { object: { ...pod(), spec } }]]), [
      { identity: 'keys', edits: [{ ref }] },
    ]);
    assert.deepEqual(
      needed.map(({ neededBy }) => neededBy.name),
      expected,
    );
  });

test('a field that an object with no edit loses counts against the step that removes it', () => {
  const effects = sideEffects(renderOf(), renderOf({ host: '' }), new Map(), STEADY);
  const edited = [{ edits: [{ ref: refOf(pod()) }] }];
  const counts = [lostByOthers(effects, [], []), lostByOthers(effects, effects, []), lostByOthers(effects, [], edited)];
  assert.deepEqual(
    counts.map(({ length }) => length),
    [1, 0, 0],
  );
});

test('a null that comes or goes is a change of values', () => {
  assert.deepEqual(findNullChanges({ a: null, b: { c: 1 }, e: null }, { b: { c: 1, d: null }, e: null }), [
    { path: ['a'], change: 'removed', from: null },
    { path: ['b', 'd'], change: 'added', to: null },
  ]);
});

test('a short key is mistyped only if its letters are swapped', () => {
  const reads = [{ path: ['image', 'tag'], nearby: new Set() }];
  const find = successorFinder({ defaults: { image: { tag: '1' } }, reads }, undefined, { image: { tga: 2, tab: 2 } });
  assert.deepEqual([find(['image', 'tga']), find(['image', 'tab'])], [['image', 'tag'], undefined]);
});
