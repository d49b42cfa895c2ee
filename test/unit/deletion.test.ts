import assert from 'node:assert/strict';
import { test } from 'node:test';
import { reasonToSpare } from '../../src/run/deletion.ts';
import { deleteStep, deletionOf } from '../../src/run/steps.ts';
import { configMap } from '../support/objects.ts';
import { liveOf, ownLive, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { refusalsOf } from '../support/surroundings.ts';

const OTHER = { name: 'other', namespace: 'shop' };
const kept = ownLive(configMap('settings', {}, { annotations: { 'helm.sh/resource-policy': 'keep' } }));
const EVERY_FLAG = ['--allow-data-loss', '--take-ownership', '--delete-kept', '--delete-unmarked'];

for (const [name, live, flags, ids, others] of [
  ['its own', ownLive(configMap()), [], []],
  ['what is kept', kept, [], ['not-owned']],
  ['what is kept, with its flag', kept, ['--delete-kept'], []],
  ['what is kept, with another flag', kept, ['--allow-data-loss'], ['not-owned']],
  ['a namesake made by hand', liveOf(configMap(), { created: 500 }), [], ['not-owned']],
  ['that namesake, with its flag', liveOf(configMap(), { created: 500 }), ['--delete-unmarked'], []],
  ["another release's", liveOf(configMap(), { markedBy: OTHER }), EVERY_FLAG, ['not-owned']],
  [
    'what another release lists too',
    liveOf(configMap(), { manager: 'helm' }),
    EVERY_FLAG,
    ['not-owned'],
    [storedRevision([configMap()], { release: OTHER })],
  ],
]) {
  test(`whoever planned it, deleting ${name} is ${ids[0] ?? 'allowed'}`, () => {
    const steps = [deleteStep([deletionOf({ resource: resourceOf(live), live })], 'shop')];
    const plan = { steps, revisions: [storedRevision([configMap()])] };
    assert.deepEqual(
      refusalsOf(plan, { command: 'delete', flags }, { others }).map(({ id }) => id),
      ids,
    );
  });
}

const planned = { object: configMap(), live: ownLive(configMap()) };
for (const [name, now, reason] of [
  ['unchanged', planned.live, undefined],
  ['made anew with the marks', ownLive(configMap(), { uid: 'new' }), undefined],
  ['made anew without them', liveOf(configMap(), { uid: 'new' }), /made anew/],
  ['handed over', liveOf(configMap(), { markedBy: { name: 'other', namespace: 'shop' } }), /belongs to release other/],
  ['given a policy', kept, /keep/],
]) {
  test(`at its turn, an object that is ${name} ${reason ? 'stays' : 'goes'}`, () => {
    assert.match(reasonToSpare(planned, now, { release: RELEASE }) ?? '', reason ?? /^$/);
  });
}
