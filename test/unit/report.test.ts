// What a report folds, sums up and leaves out.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { KnownKinds } from '../../src/compare/known-kinds.ts';
import { toObjectResult } from '../../src/compare/policy.ts';
import { diffResult } from '../../src/compare/result.ts';
import { diffAsMarkdown } from '../../src/report/markdown.ts';
import { diffAsText } from '../../src/report/text.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { configMap, customKind } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const policy = { masker: new Masker(), ignore: [], trustedManagers: [] };
function compared(before, after, more = {}) {
  const objects = new KnownKinds([]).compare(before, after).map((diff) => toObjectResult(diff, 'app', policy));
  return diffResult([{ name: 'app', namespace: '', revision: 1, result: 'different', objects, ...more }]);
}
const many = (count, make) => Array.from({ length: count }, (_, index) => make(`o${index}`, index));
const timesIn = (text, part) => text.split(part).length - 1;

test('what repeats is said once, with its objects, unless all is asked for', () => {
  const side = (version, labels) =>
    many(30, (name) =>
      configMap(
        name,
        { own: name + version },
        {
          labels: { 'helm.sh/chart': version, ...labels },
          annotations: { 'checksum/config': `sum-${name}-${version}` },
        },
      ),
    );
  const result = compared(side('old'), side('new', { team: 'shop' }));
  const counts = (text) => ['helm.sh/chart', 'labels.team', 'checksum', 'data.own'].map((part) => timesIn(text, part));
  assert.deepEqual(counts(diffAsText(result, {})), [1, 1, 1, 30]);
  assert.match(diffAsText(result, {}), /In 30 objects: ConfigMap\/o0, .*ConfigMap\/o29/);
  assert.deepEqual(counts(diffAsText(result, { full: true })), [30, 30, 30, 30]);
});

test('a CRD is summed up by the versions and fields that it gains and loses', () => {
  const { crd } = customKind();
  const version = (name, properties) => ({
    name,
    schema: { openAPIV3Schema: { properties: { spec: { properties } } } },
  });
  const withVersions = (...versions) => [{ ...crd, spec: { ...crd.spec, versions } }];
  const text = { type: 'string', description: 'Prose.' };
  const result = compared(
    withVersions(
      version('v0', { a: text }),
      version('v1', { gone: { properties: { deep: text } }, description: text, size: text }),
    ),
    withVersions(
      version('v1', {
        description: { ...text, description: 'Other prose.' },
        size: { type: 'integer' },
        list: { items: text },
      }),
      version('v2', { a: text }),
    ),
  );
  assert.deepEqual(
    diffAsText(result, {})
      .split('\n')
      .slice(2, -2)
      .map((line) => line.trim()),
    [
      '- loses 1 version: v0',
      '+ gains 1 version: v2',
      '- loses 1 field: v1 spec.gone',
      '+ gains 1 field: v1 spec.list',
      '~ changes 1 field: v1 spec.size',
      '~ changes 2 descriptions',
    ],
  );
  assert.match(diffAsText(result, { full: true }), /Other prose/);
});

test('Markdown fits any limit, keeps the summary and its objects longest, and says what it left out', () => {
  const side = (word) => many(200, (name) => configMap(name, { [name]: `${word} é `.repeat(60) }));
  const [{ objects }] = compared(side('old'), side('new')).releases;
  const attention = [{ id: 'privilege', object: objects[150], message: 'the point' }];
  const result = compared([], [], {
    upgrade: { operation: 'upgrade', chart: 'c', helm: 'v4', attention, defaults: [], objects, hooks: [], crds: [] },
  });
  const property = fc.property(fc.integer({ min: 2000, max: 100_000 }), (maxBytes) => {
    const text = diffAsMarkdown(result, { maxBytes });
    assert.ok(Buffer.byteLength(text) <= maxBytes);
    assert.match(text, /the point.*data\.o150/s);
    assert.equal(timesIn(text, '<details>') + Number(/Left out to fit \d+ bytes: (\d+) objects/.exec(text)[1]), 200);
    assert.equal(timesIn(text, '<details>'), timesIn(text, '</details>'));
  });
  fc.assert(property, { seed: SEED, numRuns: 20 });
  assert.ok(Buffer.byteLength(diffAsMarkdown(result, {})) <= 60_000);
  assert.equal(timesIn(diffAsMarkdown(result, { maxBytes: 0 }), '<details>'), 200);
});

test('an object whose drift is all accepted is not listed for its note', () => {
  const accepted = { path: 'data.a', change: 'modified', from: 'x', to: 'y', reason: 'ignored' };
  for (const [expected, showExpected, isListed] of [
    [[accepted], false, false],
    [[accepted], true, true],
    [[], false, true],
  ]) {
    const hook = { kind: 'ConfigMap', name: 'early', status: 'same', differences: [], expected, note: 'a hook' };
    const text = diffAsText(compared([], [], { result: 'same', objects: [hook] }), { showExpected });
    assert.equal(text.includes('early'), isListed, text);
  }
});
