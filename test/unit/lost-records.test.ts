// What still shows of a revision whose record is gone.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { hasGap, wroteAfterNewestRecord } from '../../src/drift/lost-revisions.ts';
import { mayBeOfInstall } from '../../src/drift/unnamed-hooks.ts';
import { kindsNamedIn } from '../../src/release/template-kinds.ts';

const at = (second) => new Date(second * 1000).toISOString();

test('pruning leaves no gap in the revisions, and a deleted record does', () => {
  assert.deepEqual([[1], [7, 8, 9], [8, 9, 9], [1, 3], [7, 9, 9]].map(hasGap), [false, false, false, true, true]);
});

test("Helm's write after the newest record is a lost revision's, unless one is pending or Flux wrote", () => {
  const by = (manager, second) => ({ metadata: { managedFields: [{ manager, time: at(second) }] } });
  for (const [status, live, expected] of [
    ['deployed', by('helm', 11), true],
    ['deployed', by('helm', 10), false],
    ['deployed', by('helm-controller', 11), false],
    ['deployed', by('kubectl', 11), false],
    ['pending-upgrade', by('helm', 11), false],
    ['deployed', undefined, false],
  ])
    assert.equal(wroteAfterNewestRecord({ records: [{ status, object: by('helm', 10) }] }, [live]), expected);
});

test('the kinds that a template names, with the versions that they may have', () => {
  const named = (text) => kindsNamedIn([text]).map(({ apiVersion, kind }) => `${apiVersion} ${kind}`);
  assert.deepEqual(named('apiVersion: "a.io/v1beta1"\nkind: Permit\nspec:\n  kind: Inner'), ['a.io/v1beta1 Permit']);
  assert.deepEqual(named('apiVersion: v1\nkind: {{ ternary "Secret" "ConfigMap" .Values.Hidden }}'), [
    'v1 Secret',
    'v1 ConfigMap',
  ]);
  assert.ok(named('apiVersion: {{ include "rbac" . }}\nkind: Role').includes('rbac.authorization.k8s.io/v1 Role'));
});

test("a hook that nothing names is the install's by its label, or else by its age", () => {
  for (const [made, instance, expected] of [
    [100, undefined, true],
    [50, undefined, false],
    [900, undefined, false],
    [900, 'web', true],
    [50, 'web', false],
    [100, 'db', false],
  ]) {
    const live = { metadata: { creationTimestamp: at(made), labels: { 'app.kubernetes.io/instance': instance } } };
    assert.equal(mayBeOfInstall(live, { name: 'web', installed: at(100) }), expected, `${made} ${instance}`);
  }
});
