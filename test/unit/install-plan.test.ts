import assert from 'node:assert/strict';
import { test } from 'node:test';
import { planInstall } from '../../src/install/plan.ts';
import { disowningSteps, planUndo } from '../../src/install/undo.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { parseManifest } from '../../src/manifest/parse.ts';
import { claimsDeletedByUndo, madeByThisRun } from '../../src/preview/made-by-run.ts';
import { findUnserved } from '../../src/preview/unserved.ts';
import { applySteps, removalSteps } from '../../src/prove/steps.ts';
import { OURS, ownershipByMarks } from '../../src/release/ownership.ts';
import { givenFlags } from '../../src/risk/consent.ts';
import { describeSteps } from '../../src/run/steps.ts';
import { planMigration } from '../../src/tiller/migration/plan.ts';
import { statefulSet } from '../support/delete.ts';
import { configMap, customKind, deployment, secret } from '../support/objects.ts';
import { hookOf, liveOf, ownLive, placed, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { refusalsOf, surroundingsOf } from '../support/surroundings.ts';

const OTHER = { name: 'other', namespace: 'shop' };
const { crd, make } = customKind();
const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' } };
const entry = (object, live = undefined, more = {}) => ({
  object: placed(object),
  resource: resourceOf(object),
  live,
  ...more,
});
const recorded = (object, live = ownLive(object)) =>
  entry(withMarks(object, RELEASE), live, { recorded: placed(object) });

async function plan({ targets = [], dropped = [], kind = 'patch', status, ...facts }, options = {}) {
  const listed = [...targets.flatMap((target) => target.recorded ?? []), ...dropped.map(({ object }) => object)];
  const current = storedRevision(listed, { status });
  const request = { ...RELEASE, chart: { reference: '.', args: [] }, apply: {}, ...options };
  const release = { ...RELEASE, storage: 'helm3', records: [current.record] };
  const upgrade = {
    request,
    operation: 'upgrade',
    inspection: { release, current },
    rendered: { json: {} },
    method: { kind },
    targets,
    dropped,
    crds: [],
    allCrds: async () => [],
  };
  const nothing = {
    hooks: [],
    leftoverHooks: [],
    interruptedHooks: [],
    crds: [],
    crdUpgrades: [],
    askedCrds: [],
    rewrites: [],
    absentNamespaces: [],
  };
  const unserved = await findUnserved(upgrade, { ...nothing, ...facts });
  const planned = planInstall({ release, upgrade, unserved, ...nothing, ...facts }, request, { ignore: [] });
  const flags = givenFlags({
    '--take-ownership': request.apply.takeOwnership,
    '--allow-data-loss': request.allowDataLoss,
    '--skip-checks': request.skipChecks,
  });
  return { ...planned, problems: refusalsOf(planned, { command: 'install', flags }) };
}

/** By default, what has the hook's name is from its last run. */
function dueHook(object, policies = [], madeBy = { manager: 'helm' }) {
  const made = hookOf(object, 'pre-upgrade', policies);
  return entry(made.object, liveOf(made.object, madeBy), { hook: made.hook });
}
const leftover = dueHook(secret(), ['hook-succeeded']);

const empty = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'keys' } };
const filledBy = (manager) => ({
  ...ownLive(empty, { managedFields: [{ manager, fieldsV1: { 'f:data': { 'f:key': {} } } }] }),
  data: { key: 'eA==' },
});
const replaced = (live) => ({ ...recorded(empty, live), prediction: { stored: ownLive(empty) } });
const [TAKE, LOSE] = [{ apply: { takeOwnership: true } }, { allowDataLoss: true }];

for (const [name, facts, id, way] of [
  ['its own object', { targets: [recorded(configMap())] }],
  ['a hand-made object', { targets: [entry(configMap(), liveOf(configMap()))] }, 'not-owned', TAKE],
  [
    'one that has changed hands',
    { targets: [recorded(configMap(), liveOf(configMap(), { markedBy: OTHER }))] },
    'not-owned',
    TAKE,
  ],
  [
    'one that was made anew by hand',
    { targets: [recorded(configMap(), liveOf(configMap(), { created: 500 }))] },
    'not-owned',
    TAKE,
  ],
  [
    "dropping another release's",
    { dropped: [entry(configMap(), liveOf(configMap(), { markedBy: OTHER }))] },
    'not-owned',
  ],
  [
    'dropping a hand-made namesake',
    { dropped: [entry(configMap(), liveOf(configMap(), { created: 500 }))] },
    'not-owned',
  ],
  ['dropping a claim', { dropped: [recorded(claim)] }, 'data-loss', LOSE],
  [
    'dropping a claim that cannot be read',
    { dropped: [entry(claim, undefined, { error: 'forbidden' })] },
    'data-loss',
    LOSE,
  ],
  ['its own hook', { hooks: [dueHook(secret())] }],
  ["a hook over another's", { hooks: [dueHook(secret(), [], { markedBy: OTHER })] }, 'not-owned', TAKE],
  [
    'a hook that applies over a stranger',
    { kind: 'apply', hooks: [dueHook(secret(), ['hook-failed'], {})] },
    'not-owned',
    TAKE,
  ],
  ['a hook that makes a claim anew', { hooks: [dueHook(claim)] }, 'data-loss', LOSE],
  ["a hook's leftover", { hooks: [leftover], leftoverHooks: [leftover] }, 'rejected', { skipChecks: true }],
  [
    'replacing what a controller filled',
    { kind: 'replace', targets: [replaced(filledBy('operator'))] },
    'data-loss',
    LOSE,
  ],
  ['patching it', { targets: [recorded(empty, filledBy('operator'))] }],
  ["replacing a person's edit", { kind: 'replace', targets: [replaced(filledBy('kubectl-edit'))] }],
  [
    'a kind that nobody brings',
    { targets: [entry(make(), undefined, { resource: undefined })] },
    'missing-crd',
    { skipChecks: true },
  ],
  ["another tool's pending revision", { status: 'pending-upgrade' }, 'release-state', { recover: true }],
  ['an uninstall under way', { status: 'uninstalling' }, 'release-state'],
]) {
  test(`${name}: ${id ?? 'no problem'}`, async () => {
    const ids = async (options) => (await plan(facts, options)).problems.map((problem) => problem.id);
    assert.deepEqual(await ids({}), id ? [id] : []);
    if (way) assert.deepEqual(await ids(way), []);
    else if (id) assert.deepEqual(await ids({ ...TAKE, ...LOSE, skipChecks: true, recover: true }), [id]);
    if (id === 'not-owned' || id === 'data-loss') assert.deepEqual(await ids({ skipChecks: true }), [id]);
  });
}

test('the namespace, a new CRD, and the keeping of what werf keeps come before Helm', async () => {
  const kept = configMap('kept', {}, { annotations: { 'werf.io/resource-policy': 'keep' } });
  const targets = [entry(crd), entry(make(), undefined, { resource: undefined })];
  const { steps, problems } = await plan({ targets, dropped: [recorded(kept)], absentNamespaces: ['shop'] });
  assert.deepEqual(
    [steps.map(({ action, object }) => `${action} ${object?.kind ?? ''}`.trim()), problems],
    [['create Namespace', 'create CustomResourceDefinition', 'patch ConfigMap', 'helm-upgrade'], []],
  );
});

const widget = entry(make(), undefined, { resource: undefined });
const inOtherVersion = entry(make(), undefined, { resource: { apiVersion: `${crd.spec.group}/v0` } });
const widgetHook = { ...dueHook(make()), live: undefined, resource: undefined };
for (const [name, facts, expected] of [
  ['crds/ that Helm waits for', { targets: [widget], crds: [entry(crd)], helmAwaitsCrds: true }, []],
  ['crds/ that Helm does not wait for', { targets: [widget], crds: [entry(crd)] }, ['early']],
  ['a templated CRD that a hook needs', { targets: [entry(crd)], hooks: [widgetHook] }, ['early']],
  ['a version that only the templated CRD has', { targets: [entry(crd), inOtherVersion] }, ['missing-crd']],
]) {
  test(`${name}: ${expected[0] ?? 'left to Helm'}`, async () => {
    const { steps, problems } = await plan(facts);
    assert.deepEqual([...steps.slice(0, -1).map(() => 'early'), ...problems.map(({ id }) => id)], expected);
  });
}

test('an undo takes what was there before off the failed record, and gives it back its values', () => {
  const before = liveOf(configMap('adopted', { colour: 'red' }));
  const managedFields = [{ manager: 'operator', fieldsV1: { 'f:data': { 'f:theirs': {} } } }];
  const now = ownLive(configMap('adopted', { colour: 'blue', theirs: 'new' }), { managedFields });
  const failed = storedRevision([configMap('adopted'), configMap('made')], { status: 'failed' });
  const [unlist, helm, restore] = planUndo(
    {
      failed,
      adopted: [{ resource: resourceOf(before), before, now }],
      observed: { failed: [], earlier: [] },
      hooks: [],
    },
    {},
    true,
  );
  assert.deepEqual(
    parseManifest(unlist.change.manifest, 'it').map(({ metadata }) => metadata.name),
    ['made'],
  );
  assert.equal(helm.action, 'helm-uninstall');
  assert.deepEqual(restore.patch, {
    data: { colour: 'red' },
    metadata: { labels: null, annotations: null, uid: 'uid-adopted' },
  });
});

test('an undo takes the owner that it deletes off what is to stay', () => {
  const ownedBy = (name) => ({ ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name, uid: `uid-${name}` }] });
  const kept = (name) => configMap(name, {}, { annotations: { 'helm.sh/resource-policy': 'keep' } });
  const [owner, old, ...others] = [
    [configMap('owner')],
    [configMap('old'), ownedBy('owner')],
    [kept('kept'), ownedBy('owner')],
    [kept('safe'), ownedBy('old')],
    [configMap('made'), ownedBy('owner')],
  ].map(([object, metadata]) => entry(object, ownLive(object, metadata)));
  const observed = { failed: [owner, old, ...others], earlier: [old] };
  const facts = { failed: storedRevision([]), earlier: storedRevision([]), adopted: [], observed, hooks: [] };
  const surroundings = surroundingsOf({ objects: observed.failed.map(({ live }) => live) });
  assert.deepEqual(
    disowningSteps(facts, planUndo(facts, {}, false), surroundings).map(({ patch }) => patch.metadata),
    ['uid-old', 'uid-kept'].map((uid) => ({ uid, ownerReferences: null })),
  );
});

const selecting = (app, kind) =>
  deployment({ kind, spec: { replicas: undefined, selector: { matchLabels: { app } } } });
for (const [title, kind, app, expected] of [
  ['deletes what the run made anew, for Helm to create', 'Deployment', 'new', ['delete', 'helm-rollback']],
  ['leaves what was put back already', 'Deployment', 'old', ['helm-rollback']],
  ["keeps a StatefulSet's replicas", 'StatefulSet', 'new', ['delete', 'create', 'patch', 'helm-rollback']],
]) {
  test(`an undo ${title}`, () => {
    const [old, next] = [selecting('old', kind), selecting('new', kind)];
    const now = ownLive(selecting(app, kind), { uid: 'second' });
    const facts = {
      failed: storedRevision([next], { status: 'failed' }),
      earlier: storedRevision([old]),
      adopted: [],
      observed: { failed: [entry(next, now)], earlier: [entry(old, now)] },
      hooks: [],
      recreated: [entry(next, ownLive(old), { recorded: placed(old), isRecreated: true })],
    };
    const actions = planUndo(facts, {}, false).map(({ action }) => action);
    assert.deepEqual(
      actions.filter((action) => action !== 'change-record'),
      expected,
    );
  });
}

const boundTo = (volumeName) => liveOf({ ...claim, spec: { volumeName } });
const volume = (persistentVolumeReclaimPolicy) => ({
  object: {
    apiVersion: 'v1',
    kind: 'PersistentVolume',
    metadata: { name: 'disk' },
    spec: { persistentVolumeReclaimPolicy },
  },
});
for (const [name, now, isMade, { targets = [entry(claim)], before = [] } = {}] of [
  ['is unbound', boundTo(), true],
  ['has a volume that was provisioned for it', boundTo('pvc-uid-data'), true],
  ['bound a volume that was waiting', boundTo('disk'), false],
  ['a StatefulSet made', boundTo('pvc-uid-data'), true, { targets: [] }],
  ['a StatefulSet made, over a volume that was waiting', boundTo('disk'), false, { targets: [] }],
  ['was there before', boundTo('pvc-uid-data'), false, { targets: [], before: [boundTo()] }],
  ["has the chart's retained volume", boundTo('disk'), true, { targets: [entry(claim), volume('Retain')] }],
  [
    "has the chart's volume, whose disk would go",
    boundTo('disk'),
    false,
    { targets: [entry(claim), volume('Delete')] },
  ],
]) {
  test(`an undo ${isMade ? 'may' : 'may not'} delete a claim that ${name}`, () => {
    assert.equal(madeByThisRun({ targets }, before, [now])(now), isMade);
  });
}

const retaining = (replicas, persistentVolumeClaimRetentionPolicy) =>
  placed(statefulSet({ replicas, persistentVolumeClaimRetentionPolicy }));
const SHRINKING = retaining(1, { whenScaled: 'Delete' });
for (const [name, target, lost] of [
  ['is new, and owns its claims', { object: retaining(1, { whenDeleted: 'Delete' }) }, ['data-db-0', 'data-db-1']],
  ['is new, and retains them', { object: retaining(1) }, []],
  ['grows, and would shrink again', { object: retaining(2), live: SHRINKING, recorded: SHRINKING }, ['data-db-1']],
  ['keeps its size', { object: SHRINKING, live: SHRINKING, recorded: SHRINKING }, []],
]) {
  test(`the older claims that an undo would delete, where a StatefulSet ${name}`, () => {
    const claims = ['data-db-0', 'data-db-1', 'other'].map((name) => liveOf({ ...claim, metadata: { name } }));
    assert.deepEqual(
      claimsDeletedByUndo({ targets: [target] }, claims).map(({ metadata }) => metadata.name),
      lost,
    );
  });
}

test('a migration marks only what is its own, and then writes the records', () => {
  const source = storedRevision([], { storage: 'helm2' });
  const found = (name, live) =>
    entry(configMap(name), live, {
      listings: [{ object: configMap(name), origin: 'manifest', source }],
      ownership: live && (name === 'a' ? OURS : ownershipByMarks(live, RELEASE)),
    });
  const objects = [
    found('a', liveOf(configMap('a'))),
    found('b', ownLive(configMap('b'))),
    found('c', liveOf(configMap('c'), { markedBy: OTHER })),
    found('d'),
  ];
  const missing = [{ json: { ...RELEASE, version: 1, info: { status: 'deployed' } }, mappings: [] }];
  const { steps, obstacles } = planMigration({
    release: RELEASE,
    histories: { converted: [], helm3: [], unreadable: [] },
    objects,
    missing,
    recordKind: 'Secret',
  });
  assert.deepEqual(describeSteps(steps), ['mark ConfigMap/a', 'create Secret/sh.helm.release.v1.app.v1 (deployed)']);
  assert.match(
    obstacles.map(({ facts }) => facts.message).join('\n'),
    /ConfigMap\/c is left as it is.*\n.*creates them again: ConfigMap\/d/,
  );
});

test('a proof applies namespaces and CRDs first, and removes them last', () => {
  const objects = [make(), deployment(), crd, { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'n' } }];
  assert.deepEqual(
    applySteps(objects).map((step) => step.objects[0].kind),
    ['Namespace', crd.kind, 'Deployment', 'Widget'],
  );
  const removal = removalSteps(objects.toReversed().map((object) => ({ object })));
  assert.deepEqual(
    removal.flatMap((step) => step.deletions.map(({ object }) => object.kind)),
    ['Widget', 'Deployment', crd.kind, 'Namespace'],
  );
});
