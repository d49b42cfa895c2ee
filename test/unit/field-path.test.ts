import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { findChanges } from '../../src/compare/changes.ts';
import { undoChanges } from '../../src/compare/undo-changes.ts';
import { formatPath, PathSet, pathsOverlap } from '../../src/manifest/field-path.ts';
import { pathPattern } from '../../src/manifest/path-pattern.ts';
import { deployment } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const app = { keys: { name: 'app' }, item: { name: 'app' } };
const image = ['spec', 'containers', app, 'image'];

for (const [pattern, path, matches] of [
  ['spec.containers[].image', image, true],
  ['spec.containers', image, true],
  ['**.containers[name=a*].image|args', image, true],
  ['**.containers[name=b*]', image, false],
  ['spec.containers.*.image', image, false],
  ['spec.containers[].image', image.slice(0, 2), false],
  ['metadata.labels["example.com/*"]', ['metadata', 'labels', 'example.com/a.b'], true],
  ['data.a.b', ['data', 'a.b'], false],
]) {
  test(`${pattern} ${matches ? 'matches' : 'does not match'} ${formatPath(path)}`, () =>
    assert.equal(pathPattern(pattern)(path), matches));
}

test('a set of paths agrees with asking each', () => {
  const path = fc.array(fc.constantFrom('a', 'b', '0', { index: 0, item: 1 }, app), { minLength: 1, maxLength: 4 });
  const property = fc.property(fc.array(path), path, (paths, asked) => {
    assert.equal(
      new PathSet(paths.map((one) => ({ path: one }))).overlaps(asked),
      paths.some((one) => pathsOverlap(one, asked)),
    );
  });
  fc.assert(property, { seed: SEED, numRuns: 500 });
});

test('undoing all changes of an object gives the earlier one', () => {
  const word = fc.constantFrom('a', 'b', 'c', 'd');
  const some = (fields) => fc.record(fields, { requiredKeys: [] });
  const named = (fields) =>
    fc.uniqueArray(fc.record({ name: word, ...fields }, { requiredKeys: ['name'] }), {
      selector: ({ name }) => name,
      maxLength: 3,
    });
  const containers = named({
    image: word,
    args: fc.array(word),
    env: named({ value: word }),
    livenessProbe: some({ httpGet: some({ port: word }), periodSeconds: fc.nat(20) }),
  });
  const pod = some({
    containers,
    initContainers: containers,
    tolerations: fc.array(some({ key: word, value: word }), { maxLength: 3 }),
    nodeSelector: fc.dictionary(word, word),
  });
  const object = fc
    .record({ pod, finalizers: fc.uniqueArray(word) })
    .map(({ pod, finalizers }) => JSON.parse(JSON.stringify(deployment({ pod, metadata: { finalizers } }))));
  const property = fc.property(object, object, (before, after) => {
    assert.deepEqual(findChanges(before, undoChanges(after, findChanges(before, after, 'both')), 'both'), []);
  });
  fc.assert(property, { seed: SEED, numRuns: 500 });
});
