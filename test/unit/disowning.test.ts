// Whose owner references a run may remove, so that a keep policy holds against the garbage collector.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withSuccessors } from '../../src/release/history.ts';
import { disownStep } from '../../src/run/disown.ts';
import { deleteStep } from '../../src/run/steps.ts';
import { annotated, map, ownerOf } from '../support/delete.ts';
import { ownLive, RELEASE, resourceOf, storedRevision } from '../support/snapshots.ts';
import { refusalsOf } from '../support/surroundings.ts';

const owner = ownLive(map('owner'));
const kept = annotated(map('kept'), { 'helm.sh/resource-policy': 'keep' });
const revisions = withSuccessors([
  storedRevision([map('owner'), kept], { status: 'superseded' }),
  storedRevision([map('owner')], { number: 2 }),
]);
const alsoEdited = (step) => ({ ...step, patch: { ...step.patch, data: { colour: 'red' } } });

for (const [title, marks, change, expected] of [
  ['may disown a kept object that an earlier revision dropped', {}, (step) => step, []],
  ['may not change more of that object', {}, alsoEdited, ['not-owned']],
  ["may not disown another release's", { markedBy: { ...RELEASE, name: 'other' } }, (step) => step, ['not-owned']],
]) {
  test(`a delete ${title}`, () => {
    const live = ownLive(kept, { ...ownerOf(owner), ...marks });
    const steps = [
      change(disownStep({ resource: resourceOf(kept), live }, RELEASE.namespace)),
      deleteStep([{ object: owner, resource: resourceOf(owner), live: owner }], RELEASE.namespace, {}),
    ];
    const refusals = refusalsOf({ steps, revisions }, { command: 'delete', flags: [] }, { objects: [owner, live] });
    assert.deepEqual(
      refusals.map(({ id }) => id),
      expected,
    );
  });
}
