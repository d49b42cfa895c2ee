import assert from 'node:assert/strict';
import { test } from 'node:test';
import { changedSince } from '../../src/install/undo.ts';
import { secret } from '../support/objects.ts';

test('an undo names the hook objects that are not as they were before the run', () => {
  const [object, wrong] = ['good', 'wrong'].map((url) => secret('s', { url }));
  const madeAnew = { ...object, metadata: { ...object.metadata, uid: 'new' } };
  for (const [before, now, expected] of [
    [object, wrong, [object]],
    [object, undefined, [object]],
    [object, madeAnew, []],
    [undefined, wrong, []],
  ])
    assert.deepEqual(changedSince([{ object, live: before }], [{ object, live: now }]), expected);
});
