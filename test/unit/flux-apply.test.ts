import assert from 'node:assert/strict';
import { test } from 'node:test';
import { applyOf } from '../../src/declared/flux/apply.ts';
import { withMetadata } from '../../src/declared/flux/build.ts';
import { HandEdits } from '../../src/declared/flux/hand-edits.ts';
import { hasFieldsOf, isTouched } from '../../src/declared/flux/touched.ts';
import { entriesOf } from '../../src/release/flux.ts';
import { helmRelease, kustomization } from '../support/flux/objects.ts';
import { base64, configMap } from '../support/objects.ts';

const FLUX = 'kustomize-controller';
const apply = (written, live) => applyOf(new HandEdits(new Map(), []), kustomization('apps', './'), written, live);
const marked = (object, mark = '') => {
  const [name, value] = mark.split('=');
  return withMetadata(object, { annotations: mark && { [`kustomize.toolkit.fluxcd.io/${name}`]: value } });
};
const fields = (value) =>
  typeof value === 'object' ? Object.fromEntries(Object.entries(value).map(([k, v]) => [`f:${k}`, fields(v)])) : {};
const entry = (manager, owned, more) => ({
  manager,
  operation: manager === FLUX ? 'Apply' : 'Update',
  fieldsV1: fields(owned),
  ...more,
});
const managed = (object, ...managedFields) => ({ ...object, metadata: { ...object.metadata, managedFields } });

test('Flux skips an object by a mark in Git or in the cluster', () => {
  for (const [inGit, live, isApplied] of [
    ['', '', true],
    ['ssa=IfNotPresent', undefined, true],
    ['ssa=IfNotPresent', '', false],
    ['', 'ssa=IfNotPresent', true],
    ['ssa=Ignore', undefined, false],
    ['', 'ssa=ignore', false],
    ['reconcile=disabled', undefined, false],
    ['', 'reconcile=Disabled', false],
  ]) {
    const found = apply(marked(configMap(), inGit), live === undefined ? live : marked(configMap(), live));
    assert.equal(found !== undefined, isApplied, `${inGit} and ${live}`);
  }
});

test("an apply keeps another manager's values, and not those of kubectl", () => {
  const [ours, theirs] = [{ colour: 'blue' }, { disk: { on: true } }];
  const web = (values) => helmRelease('web', { values });
  const live = (manager, [flux, other] = [ours, theirs]) =>
    managed(
      web({ ...ours, ...theirs }),
      entry(FLUX, { spec: flux ? { values: flux } : { interval: 1 } }),
      entry(manager, { spec: { values: other } }),
    );
  const rows = [
    [{ colour: 'red' }, live('node-fetch'), { colour: 'red', ...theirs }],
    [{ colour: null, more: {} }, live('node-fetch'), { colour: null, more: {}, ...theirs }],
    [{ disk: { on: false } }, live('node-fetch'), { disk: { on: false } }],
    [undefined, live('node-fetch'), theirs],
    [ours, live('kubectl-patch'), ours],
    [ours, marked(live('kubectl-patch'), 'ssa=merge'), { ...ours, ...theirs }],
    // The values are one atomic value.
    [ours, live('node-fetch', [undefined, {}]), ours],
    [undefined, live('node-fetch', [undefined, {}]), { ...ours, ...theirs }],
  ];
  for (const [index, [written, before, values]] of rows.entries())
    assert.deepEqual(apply(web(written), before).stored().spec.values, values, `row ${index}`);
});

test("an apply keeps another manager's keys of a Secret, however either wrote them", () => {
  const secret = (content) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'values' }, ...content });
  for (const part of ['data', 'stringData']) {
    const live = managed(
      secret({ data: { a: base64('old'), dropped: base64('old'), b: base64('theirs') } }),
      entry(FLUX, { data: { a: 1, dropped: 1 } }),
      entry('operator', { [part]: { b: 1 } }),
    );
    const stored = apply(secret({ stringData: { a: 'new' } }), live).stored();
    assert.deepEqual(Object.fromEntries(entriesOf(stored)), { a: 'new', b: 'theirs' });
  }
});

test('an object counts as touched where the next apply may undo a write', () => {
  const [written, early, ready, late] = [1, 2, 3, 4].map((day) => `2026-01-0${day}T00:00:00Z`);
  const spec = { spec: { replicas: 1 } };
  const rows = [
    [[], false],
    [[entry('kubectl-edit', spec, { time: early })], true],
    [[entry('operator', spec, { time: early })], false],
    [[entry('operator', spec, { time: late })], true],
    [[entry('kube-controller-manager', spec, { subresource: 'scale' })], true],
    [[entry('operator', { status: 1 }, { time: late, subresource: 'status' })], false],
    [[entry('helm-controller', { metadata: { finalizers: 1 } }, { time: late })], false],
    [[entry('flux', { metadata: { annotations: { 'reconcile.fluxcd.io/requestedAt': 1 } } }, { time: late })], false],
    [[entry('kubectl-label', { metadata: { labels: { a: 1 } } }, { time: late })], true],
  ];
  for (const [index, [others, expected]] of rows.entries()) {
    const live = managed(helmRelease(), entry(FLUX, spec, { time: written }), ...others);
    assert.equal(isTouched(live, Date.parse(ready)), expected, `row ${index}`);
  }
});

test('a field that a file has and the live object lacks is found at any depth', () => {
  const variable = `$\{IMAGE}`;
  const rows = [
    [{ image: { tag: 'a' } }, { image: { tag: 'a', pullPolicy: 'Always' } }, true],
    [{ image: { tag: 'a' } }, { image: {} }, false],
    [{ suspend: true }, {}, false],
    [{ ports: [{ name: 'a' }, { name: 'b' }] }, { ports: [{ name: 'a' }] }, false],
    [{ size: null }, { size: null }, true],
    [{ image: variable }, { image: 'web' }, true],
    [{ image: variable }, { image: {} }, false],
  ];
  for (const [index, [written, live, expected]] of rows.entries())
    assert.equal(hasFieldsOf(written, live), expected, `row ${index}`);
});
