import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { parseIgnoreRule } from '../../src/compare/ignore.ts';
import { REVERT_MANAGER } from '../../src/compare/managed-fields.ts';
import { undoChanges } from '../../src/compare/undo-changes.ts';
import { formatPath, PathSet, valueAt } from '../../src/manifest/field-path.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { applyMergePatch, mergePatch } from '../../src/manifest/merge-patch.ts';
import { refOf } from '../../src/manifest/object.ts';
import { planRevert } from '../../src/revert/plan.ts';
import { consentTo } from '../../src/revert/settle.ts';
import { riskLine, toRefusalResult } from '../../src/risk/risk.ts';
import { handedOver } from '../../src/run/hand-over.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { configMap, customKind, deployment, job, secret } from '../support/objects.ts';
import { SEED, seededRandom } from '../support/random.ts';
import { at, liveOf, ownLive, placed, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { refusalsOf } from '../support/surroundings.ts';
import { variedKinds, vary } from '../support/varied-objects.ts';

const { crd, make } = customKind();
const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' } };
const red = configMap('settings', { colour: 'red' });

function entryOf(object, more, state = undefined) {
  const recorded = placed(withMarks(object, RELEASE));
  const findings = more.live && !state ? findChanges(recorded, more.live, 'second') : [];
  const chosen = { ref: refOf(recorded), state, findings };
  return { object: recorded, resource: resourceOf(object), findings, chosen, ...more };
}
const edited = (object, now, more = {}) => entryOf(object, { live: ownLive(now), ...more });
const missing = (object, more = {}) => entryOf(object, more, 'missing');
const extra = (object) => entryOf(object, { live: ownLive(object) }, 'extra');

function plan(entries, { only = [], status = 'deployed', ...options } = {}) {
  const current = storedRevision([], { status });
  const stored = { ...RELEASE, storage: 'helm3', records: [current.record] };
  const facts = { release: RELEASE, stored, current, revisions: [current], entries, stays: [] };
  const consent = consentTo(facts, { selection: { only: only.flatMap(parseIgnoreRule), by: [] }, ...options });
  return { ...planRevert(facts, consent), consent };
}

/** What is written once the judge has spoken, and why the rest stays. */
function judged(entries, options) {
  const planned = plan(entries, options);
  const refusals = refusalsOf(planned, planned.consent, {
    objects: [ownLive({ ...claim, metadata: { name: 'data-web-2' } })],
  });
  const isRefused = ({ diff }) => refusals.some(({ object }) => object.kind === diff.ref.kind);
  const audience = { command: 'revert', namespace: 'shop', masker: new Masker() };
  return {
    written: planned.reversals
      .filter((reversal) => !isRefused(reversal))
      .map(({ action, diff }) => `${action} ${diff.ref.kind}`),
    why: [...planned.stays, ...refusals].map((risk) => riskLine(toRefusalResult(risk, audience))).join('\n'),
  };
}

const scaling = (replicas) =>
  deployment({
    kind: 'StatefulSet',
    spec: {
      replicas,
      volumeClaimTemplates: [{ metadata: { name: 'data' } }],
      persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete', whenDeleted: 'Retain' },
    },
  });
const strangers = entryOf(configMap(), { live: liveOf(red, { markedBy: { name: 'db', namespace: 'shop' } }) });
const terminating = entryOf(red, { live: ownLive(red, { deletionTimestamp: at(200) }) }, 'missing');

// The title, the drift, the options, what is written, and why the rest stays.
const PLANS = [
  ['an edit', [edited(configMap(), red)], {}, ['patch ConfigMap']],
  ['a missing object', [missing(secret())], {}, ['create Secret']],
  ['deletions come last', [extra(secret()), missing(deployment())], {}, ['create Deployment', 'delete Secret']],
  ['a missing claim', [missing(claim)], {}, [], /data does not come back.*--only PersistentVolumeClaim\/data/],
  [
    'a missing claim that is named',
    [missing(claim)],
    { only: ['PersistentVolumeClaim/data'] },
    ['create PersistentVolumeClaim'],
  ],
  ['a missing Job, under a wildcard', [missing(job())], { only: ['*/*'] }, [], /run again/],
  ['a generated Secret', [missing(secret(), { isGenerated: true })], {}, [], /generated/],
  ['a resource without its CRD', [missing(make(), { resource: undefined })], {}, [], /install its CRD/],
  [
    'a resource with its CRD',
    [missing(make(), { resource: undefined }), missing(crd)],
    {},
    ['create CustomResourceDefinition', 'create Widget'],
  ],
  ['an extra claim', [extra(claim), extra(secret())], {}, ['delete Secret'], /--allow-data-loss/],
  ['an extra claim that may go', [extra(claim)], { allowDataLoss: true }, ['delete PersistentVolumeClaim']],
  ['a scale-down that deletes claims', [edited(scaling(1), scaling(3))], {}, [], /deletes the claims/],
  ['a scale-up', [edited(scaling(3), scaling(1))], {}, ['patch StatefulSet']],
  ["another release's object", [strangers], {}, [], /belongs to release db.*--take-ownership/],
  ['the same, taken', [strangers], { takeOwnership: true }, ['patch ConfigMap']],
  [
    'an immutable field',
    [edited({ ...configMap(), immutable: true }, { ...red, immutable: true })],
    {},
    [],
    /data.colour is immutable/,
  ],
  ['a terminating object', [terminating], {}, [], /terminating/],
  ['an unchecked object', [entryOf(red, {}, 'unchecked')], {}, [], /could not be checked/],
];
for (const [title, entries, options, written, why = /^$/] of PLANS) {
  test(`planRevert: ${title}`, () => {
    const outcome = judged(entries, options);
    assert.deepEqual(outcome.written, written);
    assert.match(outcome.why, why);
  });
}

test('planRevert writes nothing while Helm is at work', () => {
  for (const status of ['pending-upgrade', 'uninstalling']) {
    const { reversals, obstacles } = plan([edited(configMap(), red)], { status });
    assert.deepEqual([reversals, obstacles.map(({ id }) => id)], [[], ['release-state']]);
  }
});

/** Pairs of a recorded object and a live one in which some parts were picked anew. */
function* editedPairs(count, leftOut = /^$/) {
  // A live Secret has no stringData.
  const kinds = variedKinds(make).filter(([maker]) => maker('one').kind !== 'Secret');
  for (let round = 0; round < count; round++) {
    const random = seededRandom(`${SEED}:revert:${round}`);
    const [maker, all] = random.pick(kinds);
    const parts = Object.fromEntries(Object.entries(all).filter(([path]) => !leftOut.test(path)));
    const recorded = vary(maker('one'), parts, random);
    const live = applyMergePatch({}, vary(structuredClone(recorded), parts, random, 3));
    yield { recorded, live, random, what: `seed ${SEED}, round ${round}` };
  }
}
// The planner, not `undoChanges`, drops a `rollingUpdate` that its type no longer allows.
const STRATEGY = /strategy$/i;
const pathsOf = (changes) => changes.map(({ path }) => formatPath(path)).toSorted();
// Without a server, a default that was left out is not filled in again.
const driftOf = (recorded, live) => findChanges(recorded, live, 'neither', shapeOf(recorded));

test('undoing all changes gives the record again, by one merge patch, and alters no input', () => {
  for (const { recorded, live, what } of editedPairs(1500, STRATEGY)) {
    const before = structuredClone(live);
    const undone = undoChanges(live, driftOf(recorded, live));
    assert.deepEqual(pathsOf(driftOf(recorded, applyMergePatch(live, mergePatch(live, undone)))), [], what);
    assert.deepEqual(live, before, what);
  }
});

test('undoing some changes leaves exactly the others', () => {
  for (const { recorded, live, random, what } of editedPairs(1500, STRATEGY)) {
    const changes = driftOf(recorded, live);
    // A position, an order or a second key means something else once its list has changed.
    const isRelative = ({ keys, index }) => (keys ? Object.keys(keys).length > 1 : index !== undefined);
    if (changes.some(({ path, reordered }) => reordered || path.some(isRelative))) continue;
    const kept = changes.filter(() => random.below(2) === 0);
    const undone = undoChanges(
      live,
      changes.filter((change) => !kept.includes(change)),
      kept,
    );
    const left = driftOf(recorded, undone).filter(({ reordered }) => !reordered);
    const isKept = new PathSet(kept);
    assert.deepEqual(pathsOf(left.filter(({ path }) => !isKept.overlaps(path))), [], what);
    for (const { path } of kept) assert.deepEqual(valueAt(undone, path), valueAt(live, path), what);
  }
});

test('the plan for any edit is one patch and a hand-over, or says what stays', () => {
  for (const { recorded, live, what } of editedPairs(1000)) {
    const entry = edited(recorded, live);
    const { reversals, stays } = plan([entry]);
    for (const { steps } of reversals)
      assert.deepEqual(
        steps.map(({ action }) => action),
        ['patch-as-seen', 'hand-over'],
        what,
      );
    const after = applyMergePatch(entry.live, reversals[0]?.steps[0].patch ?? {});
    assert.equal(
      findChanges(entry.object, after, 'second').length,
      stays.flatMap(({ facts }) => facts.paths).length,
      what,
    );
  }
});

const owning = (manager, keys, operation = 'Update') => ({
  manager,
  operation,
  apiVersion: 'v1',
  fieldsV1: { 'f:data': Object.fromEntries([...keys].map((key) => [`f:${key}`, {}])) },
});
const KEYS = 'abcdef';
const dataOf = (differing) =>
  Object.fromEntries([...KEYS].map((key) => [key, differing.includes(key) ? 'edited' : 'recorded']));

/** The owners of a ConfigMap's one-letter keys after the hand-over, where the keys in `kept` still differ. */
function handOver(managedFields, kept = '', operation = 'Apply') {
  const step = {
    recorded: configMap('settings', dataOf('')),
    kept: [...kept].map((key) => ['data', key]),
    installer: { storage: 'helm3', operation, time: at(100) },
  };
  return handedOver(ownLive(configMap('settings', dataOf(kept)), { managedFields }), step);
}
const keysOf = ({ fieldsV1 }) =>
  Object.keys(fieldsV1['f:data'])
    .map((key) => key.slice(2))
    .sort()
    .join('');
const helm = owning('helm', 'a', 'Apply');
const ours = owning(REVERT_MANAGER, 'b');

const HAND_OVERS = [
  ["what the revert wrote becomes Helm's", [[helm, ours]], ['helm Apply ab']],
  ['a client-side release stays client-side', [[owning('helm', 'a'), ours], '', 'Update'], ['helm Update ab']],
  ['Helm gets an entry where it has none left', [[ours]], ['helm Apply b']],
  ["Flux's fields go back to Flux", [[owning('helm-controller', 'a', 'Apply'), ours]], ['helm-controller Apply ab']],
  ["a person's write of the recorded value moves too", [[helm, owning('kubectl-edit', 'c')]], ['helm Apply ac']],
  [
    'drift that stays keeps its author',
    [[helm, ours, owning('kubectl-edit', 'cd')], 'd'],
    ['helm Apply abc', 'kubectl-edit Update d'],
  ],
  [
    'a controller that applies keeps its fields',
    [[helm, ours, owning('an-operator', 'c', 'Apply')]],
    ['helm Apply ab', 'an-operator Apply c'],
  ],
  ["a script's write of the recorded value moves", [[helm, ours, owning('a-script', 'c')]], ['helm Apply abc']],
  ['with nothing to move, nothing is written', [[helm, owning('kubectl-edit', 'd')], 'd'], undefined],
];
for (const [title, args, owners] of HAND_OVERS) {
  test(`hand-over: ${title}`, () => {
    assert.deepEqual(
      handOver(...args)?.map((entry) => `${entry.manager} ${entry.operation} ${keysOf(entry)}`),
      owners,
    );
  });
}

test('a hand-over loses no field, takes no drift, and leaves a second one nothing to do', () => {
  for (let round = 0; round < 500; round++) {
    const random = seededRandom(`${SEED}:hand-over:${round}`);
    const someOf = (keys) => [...keys].filter(() => random.below(2) === 0).join('');
    const kept = someOf('def');
    const calm = [...KEYS].filter((key) => !kept.includes(key));
    const before = [
      owning('helm', someOf(calm), 'Apply'),
      owning(REVERT_MANAGER, someOf(calm)),
      owning('kubectl-edit', someOf(KEYS)),
      owning('an-operator', someOf(KEYS), 'Apply'),
    ].filter((entry) => keysOf(entry));
    const after = handOver(before, kept) ?? before;
    const owned = (entries, pattern) =>
      [
        ...new Set(entries.filter(({ manager }) => pattern.test(manager)).flatMap((entry) => [...keysOf(entry)])),
      ].sort();
    const what = `seed ${SEED}, round ${round}`;
    assert.deepEqual(owned(after, /./), owned(before, /./), what);
    assert.deepEqual(owned(after, /operator/), owned(before, /operator/), what);
    assert.deepEqual(
      owned(after, /kubectl|tillerless/),
      owned(before, /kubectl/).filter((key) => kept.includes(key)),
      what,
    );
    assert.deepEqual(
      owned(after, /helm/).filter((key) => kept.includes(key)),
      [],
      what,
    );
    assert.equal(handOver(after, kept), undefined, what);
  }
});

test("a Service's default is put back only where its recorded type allows the field", () => {
  const service = (spec) => ({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' }, spec });
  const live = service({ type: 'LoadBalancer', externalTrafficPolicy: 'Local', allocateLoadBalancerNodePorts: false });
  for (const [type, externalTrafficPolicy] of [
    ['ClusterIP', null],
    ['NodePort', 'Cluster'],
  ]) {
    const [patch] = plan([edited(service({ type }), live)]).steps as { patch?: unknown }[];
    assert.deepEqual(patch.patch, { spec: { type, externalTrafficPolicy, allocateLoadBalancerNodePorts: null } });
  }
});
