// How a report shows long values, and errors that repeat.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { diffResult, gapLine, inContext, objectResult } from '../../src/compare/result.ts';
import { renderDiff } from '../../src/report/diff.ts';
import { differenceLines } from '../../src/report/difference-lines.ts';
import { SEED } from '../support/random.ts';

const shown = (from, to, options = {}) =>
  differenceLines([{ path: 'data.a', change: 'modified', from, to }], options)
    .slice(1)
    .map(({ text, aside }) => [text, aside].filter(Boolean).join(' # '));
const ref = (name, kind = 'ConfigMap', apiVersion = 'v1') => ({ apiVersion, kind, namespace: 'shop', name });
const release = (name, more) => ({ name, namespace: 'shop', revision: 1, result: 'different', objects: [], ...more });

test('JSON inside a value is compared by field, and a change that repeats is said once', () => {
  const board = (version, title) =>
    JSON.stringify({ title, panels: Array.from({ length: 50 }, (_, id) => ({ id, version })) });
  assert.deepEqual(shown(board('v1', 'old'), board('v2', 'new')), [
    '~ title',
    '- old',
    '+ new',
    '~ panels[*].version # 50 times',
    '- v1',
    '+ v2',
  ]);
  assert.deepEqual(shown(board(1), board(2), { full: true }), [`- ${board(1)}`, `+ ${board(2)}`]);
  assert.match(shown(board(1), `${board(1)} `).join('\n'), /^- .*\n\+ .* "$/, 'another spelling is still shown');
});

test('a long line shows each part that changed, and little else', () => {
  const places = fc.uniqueArray(fc.nat(4999), { minLength: 1, maxLength: 5 });
  const property = fc.property(places, (changed) => {
    const text = (word) =>
      Array.from({ length: 5000 }, (_, index) => `${changed.includes(index) ? word : 'same'}${index}`).join(' ');
    const [before, after] = shown(text('old'), text('new'));
    for (const index of changed) assert.ok(before.includes(`old${index}`) && after.includes(`new${index}`));
    assert.ok(before.length < 700);
  });
  fc.assert(property, { seed: SEED, numRuns: 20 });
});

test('an error that repeats is printed once, and every place is still named', async () => {
  const closed = (name) =>
    objectResult(ref(name), 'unchecked', { note: `configmaps "${name}" is forbidden: no such right` });
  const gaps = ['eu', 'us'].map((context) => ({ context, status: 'failed', cause: 'log in again' }));
  const result = diffResult(
    [
      release('a', { objects: ['x', 'y'].map(closed) }),
      release('b', { objects: [closed('z')] }),
      release('c', { error: 'it is down' }),
      release('d', { error: 'it is down' }),
    ],
    gaps.map((gap) => gapLine([gap])),
  );
  for (const format of ['text', 'markdown']) {
    const text = await renderDiff({ ...result, gaps }, format, {});
    assert.deepEqual(
      ['no such right', 'it is down', 'log in again', 'eu, us'].map((part) => text.split(part).length - 1),
      [1, 1, 1, 1],
    );
    assert.match(text, /ConfigMap\/x.*ConfigMap\/y.*ConfigMap\/z.*/s);
    assert.match(text, /3 unchecked, 2 releases not checked/);
  }
});

test("a comment's heading names the release and the cluster, and its CRDs outlast other objects", async () => {
  const changed = (object) =>
    objectResult(object, 'changed', { differences: [{ path: object.name, change: 'added', to: 'x'.repeat(300) }] });
  const objects = Array.from({ length: 50 }, (_, index) => changed(ref(`board${index}`)));
  const crds = [changed(ref('widgets.example.com', 'CustomResourceDefinition', 'apiextensions.k8s.io/v1'))];
  const upgrade = {
    operation: 'upgrade',
    chart: 'c',
    helm: 'v4',
    attention: [],
    defaults: [],
    objects,
    hooks: [],
    crds,
  };
  const text = await renderDiff(inContext(diffResult([release('web', { upgrade })]), 'prod'), 'markdown', {
    maxBytes: 3000,
  });
  assert.match(text, /^## .* web \\?\(shop\\?\) in prod\n.*widgets\.example\.com.*Left out/s);
});

test('a summary says when a release is on one side only', async () => {
  const result = diffResult([release('web', { sides: { from: 'staging', to: 'prod' }, charts: { to: 'web-1.0.0' } })]);
  assert.match(await renderDiff(result, 'text', { summary: true }), /^web .* only in prod$/m);
});
