import assert from 'node:assert/strict';
import { test } from 'node:test';
import { changedSince, hookRestoringSteps } from '../../src/install/undo-hooks.ts';
import { configMap, secret } from '../support/objects.ts';
import { liveOf, resourceOf } from '../support/snapshots.ts';

test('an undo finds the hook objects that are not as they were before the run', () => {
  const [object, wrong] = ['good', 'wrong'].map((url) => secret('s', { url }));
  const madeAnew = { ...object, metadata: { ...object.metadata, uid: 'new' } };
  const resource = resourceOf(object);
  for (const [before, now, expected] of [
    [object, wrong, [object]],
    [object, undefined, [object]],
    [object, madeAnew, []],
    [undefined, wrong, []],
  ]) {
    const changed = changedSince([{ object, live: before }], [{ object, resource, live: now }]);
    assert.deepEqual(
      changed.map((hook) => hook.before),
      expected,
    );
  }
});

const [good, wrong] = ['good', 'wrong'].map((url) => configMap('s', { url }));
const sealed = (object) => ({ ...object, immutable: true });
const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec: {} };
for (const [title, before, now, expected] of [
  ['patches a changed hook, so that it is never absent', good, wrong, ['patch', 'patch']],
  ['creates a deleted hook', good, undefined, ['create', 'patch']],
  [
    'makes an immutable hook anew',
    sealed(good),
    sealed(wrong),
    ['save-copy', 'delete', 'create', 'patch', 'drop-copy'],
  ],
  ['does not bring a claim back empty', claim, undefined, []],
]) {
  test(`an undo ${title}`, () => {
    const hook = { resource: resourceOf(before), before: liveOf(before), now: now && liveOf(now, { manager: 'helm' }) };
    assert.deepEqual(
      hookRestoringSteps(hook, undefined).map(({ action }) => action),
      expected,
    );
  });
}
