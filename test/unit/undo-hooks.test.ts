import assert from 'node:assert/strict';
import { test } from 'node:test';
import { changedSince, hookRestoringSteps, startedHooks } from '../../src/install/undo-hooks.ts';
import { configMap, secret } from '../support/objects.ts';
import { liveOf, placed, resourceOf } from '../support/snapshots.ts';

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
    const changed = changedSince([{ object, live: before }], [{ object, resource, live: now }], [wrong], 'shop');
    assert.deepEqual(
      changed.map((hook) => hook.before),
      expected,
    );
  }
});

test('an undo leaves what others did to a hook during the run', () => {
  const map = (data) => placed(configMap('s', data));
  const before = map({ url: 'good', kept: '1', dropped: '1' });
  const sent = configMap('s', { url: 'wrong', kept: '1' });
  const managedFields = [{ manager: 'kubectl-edit', fieldsV1: { 'f:data': { 'f:theirs': {} } } }];
  const wanted = (data, started) => {
    const now = { object: before, resource: resourceOf(before), live: liveOf(map(data), { managedFields }) };
    return changedSince([{ object: before, live: before }], [now], started, 'shop').map((hook) => hook.before.data);
  };
  assert.deepEqual(wanted({ url: 'wrong', theirs: '1' }, [sent]), [{ url: 'good', dropped: '1', theirs: '1' }]);
  assert.deepEqual(wanted({ ...before.data, theirs: '1' }, [sent]), []);
  assert.deepEqual(wanted({ url: 'good' }, []), []);
  const hooks = [
    { hook: { phase: 'Succeeded' }, object: sent },
    { hook: {}, object: before },
  ];
  assert.deepEqual([startedHooks({ hooks }, false), startedHooks({ hooks }, true)], [[sent], [sent, before]]);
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
