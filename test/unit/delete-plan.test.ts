import assert from 'node:assert/strict';
import { test } from 'node:test';
import { consentToDelete, planDelete } from '../../src/delete/plan.ts';
import { usersFirst, usersOfEach } from '../../src/delete/releases.ts';
import { byObject } from '../../src/manifest/object.ts';
import { OURS } from '../../src/release/ownership.ts';
import { servicesUsedBy } from '../../src/risk/needs/graph.ts';
import { configMap, customKind, deployment, job } from '../support/objects.ts';
import { hookOf, liveOf, ownLive, placed, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { refusalsOf } from '../support/surroundings.ts';

const OPTIONS = { runHooks: true, optIns: [], sweeps: [] };
const { crd, make } = customKind();
const bare = (apiVersion, kind, name) => ({ apiVersion, kind, metadata: { name } });

function candidate(object, origin = 'manifest', ownership = OURS) {
  return {
    object: placed(object),
    resource: resourceOf(object),
    live: ownLive(object),
    origin,
    ownership,
    note: origin,
  };
}

function plan(candidates, options = {}, { activeRevision = storedRevision([]), ...more } = {}) {
  const inventory = {
    release: RELEASE,
    stores: [{ ...RELEASE, storage: 'helm3', records: [activeRevision.record] }],
    history: { revisions: [activeRevision], unreadable: [] },
    activeRevision,
    candidates: byObject(candidates),
    ...{ ownedClaims: [], unlistedClaims: [], warnings: [], ...more },
  };
  return planDelete(inventory, { ...OPTIONS, ...options });
}

const outline = ({ steps }) =>
  steps.flatMap((step) => step.deletions?.map(({ object }) => object.kind) ?? step.event ?? step.change.status.word);

test('custom resources go first, then webhooks, workloads, what they need, CRDs, namespaces and the record', () => {
  const objects = [
    bare('v1', 'Namespace', 'extra'),
    crd,
    configMap(),
    deployment(),
    bare('apiregistration.k8s.io/v1', 'APIService', 'a'),
    make(),
  ];
  const hooks = [hookOf(job(), 'post-delete'), hookOf(job(), 'pre-delete')];
  assert.equal(
    outline(
      plan(
        objects.map((object) => candidate(object)),
        {},
        { activeRevision: storedRevision([], { hooks }) },
      ),
    ).join(' '),
    'pre-delete uninstalling Widget APIService Deployment ConfigMap CustomResourceDefinition post-delete uninstalling Namespace Secret',
  );
});

test('a resumed delete repeats no hook that has passed, and --keep-history keeps the record', () => {
  const activeRevision = storedRevision([], {
    hooks: [hookOf(job(), 'pre-delete')],
    progress: { status: 'deployed', passed: 'pre-delete' },
  });
  assert.deepEqual(outline(plan([], { keepHistory: true }, { activeRevision })), ['uninstalled']);
});

const owned = (verdict, policy) => ({ verdict, reason: verdict, policy });
for (const [name, origin, ownership, optIns] of [
  ['its own', 'manifest', OURS, []],
  ['a kept one', 'manifest', owned('kept', 'keep'), ['kept']],
  ['an unproven one', 'manifest', owned('unknown'), ['unmarked']],
  ['one that is both', 'manifest', owned('unknown', 'keep'), ['kept', 'unmarked']],
  ["a hook's", 'hook', owned('hook'), ['hooks']],
  ["one with a hook's name", 'hook', owned('nobody'), ['hooks', 'unmarked']],
  ['one from crds/', 'crds', OURS, ['crds']],
  ["a StatefulSet's claim", 'claim', owned('nobody'), ['claims']],
]) {
  test(`${name} goes ${optIns.length > 0 ? `only with ${optIns.join(' and ')}` : 'with no flag'}`, () => {
    const given = (words) => plan([candidate(configMap(), origin, ownership)], { optIns: words });
    const { going, obstacles } = given(optIns);
    assert.deepEqual([going.length, obstacles.filter(({ id }) => id !== 'caveat')], [1, []]);
    for (const word of optIns) assert.deepEqual(given(optIns.filter((other) => other !== word)).going, []);
  });
}

test("another release's stays whatever the flags", () => {
  const options = { optIns: ['kept', 'claims', 'hooks', 'crds', 'unmarked'], allowDataLoss: true };
  assert.deepEqual(plan([candidate(configMap(), 'manifest', owned('other-release'))], options).going, []);
});

for (const [name, cluster] of [
  ["a CRD with others' resources", { objects: [liveOf(make())] }],
  ['a CRD that cannot be looked into', { forbidden: ['Widget'] }],
]) {
  test(`${name} goes only with --allow-data-loss`, () => {
    const status = { conditions: [{ type: 'Established', status: 'True' }] };
    const planned = plan([candidate({ ...crd, status })], { keepHistory: true });
    const ids = (allowDataLoss) =>
      refusalsOf(planned, consentToDelete(planned, { ...OPTIONS, allowDataLoss }), cluster).map(({ id }) => id);
    assert.deepEqual([ids(false), ids(true)], [['data-loss'], []]);
  });
}

test('an unreadable record is refused, or with --ignore-unreadable warned of', () => {
  const inventory = { history: { revisions: [], unreadable: [{ record: {}, problem: 'junk' }] } };
  assert.deepEqual(
    plan([], {}, inventory).obstacles.map(({ id }) => id),
    ['unchecked'],
  );
  assert.deepEqual(
    plan([], { ignoreUnreadable: true }, inventory).obstacles.map(({ id }) => id),
    ['caveat'],
  );
});

test("a release that uses another's CRD goes before it", () => {
  const [operator, user, bystander] = [plan([candidate(crd)]), plan([candidate(make())]), plan([])];
  assert.deepEqual(usersFirst(usersOfEach([operator, bystander, user])), [user, operator, bystander]);
});

for (const [apiVersion, kind, content, services] of [
  [
    'admissionregistration.k8s.io/v1',
    'MutatingWebhookConfiguration',
    { webhooks: [{ clientConfig: { service: { name: 'a', namespace: 'x' } } }, { clientConfig: { url: 'u' } }] },
    ['x/a'],
  ],
  [
    'networking.k8s.io/v1',
    'Ingress',
    {
      spec: {
        defaultBackend: { service: { name: 'a' } },
        rules: [
          { http: { paths: [{ backend: { service: { name: 'a' } } }, { backend: { service: { name: 'b' } } }] } },
        ],
      },
    },
    ['shop/a', 'shop/b'],
  ],
  [
    'gateway.networking.k8s.io/v1beta1',
    'HTTPRoute',
    {
      spec: {
        rules: [
          {
            backendRefs: [
              { name: 'a', namespace: 'x' },
              { name: 'b', kind: 'Bucket' },
            ],
          },
        ],
      },
    },
    ['x/a'],
  ],
]) {
  test(`the Services that a ${kind} leads to`, () => {
    const found = servicesUsedBy({ apiVersion, kind, metadata: { name: 'user', namespace: 'shop' }, ...content });
    assert.deepEqual(
      found.map(({ namespace, name }) => `${namespace}/${name}`),
      services,
    );
  });
}
