// A found value beside what the file holds and the release does not have yet.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { keptDriftText } from '../../src/report/kept-drift.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { NOTHING_TO_KEEP } from '../../src/values/kept-drift.ts';
import { besideUndeployed } from '../../src/values/undeployed.ts';

const CONFLICT = Symbol('conflict');
const env = (name, value, more = {}) => ({ name, value, ...more });

for (const [name, deployed, inFile, found, expected] of [
  ['lines after the edited one', 'a\nb\n', 'a\nb\nc\n', 'a\nB\n', 'a\nB\nc\n'],
  ['a line that the file removes', 'a\nb\nc\n', 'b\nc\n', 'a\nb\nC\n', 'b\nC\n'],
  ['the edit itself, and more', 'a\nb\n', 'a\nB\nc\n', 'a\nB\n', 'a\nB\nc\n'],
  ['another change of the edited line', 'a\nb\n', 'a\nx\n', 'a\nB\n', CONFLICT],
  ['other lines at the same place', 'a\n', 'a\nb\n', 'a\nc\n', CONFLICT],
  ['a further word', '-a -b', '-a -b -c', '-A -b', '-A -b -c'],
  ['a further item', ['a=1', 'b=2'], ['new', 'a=1', 'b=2'], ['a=1', 'b=9'], ['new', 'a=1', 'b=9']],
  ['an item that the found list has too', ['a', 'b'], ['n', 'a', 'b'], ['n', 'b'], ['n', 'b']],
  ['another new item', undefined, ['a'], ['b'], ['a', 'b']],
  ['a new flag of the same name', [], ['a=1'], ['a=2'], CONFLICT],
  ['a new variable of the same name', [], [env('A', 1)], [env('A', 2)], CONFLICT],
  ['another field of the item', [env('A', 1)], [env('A', 1, { b: 1 })], [env('A', 2)], [env('A', 2, { b: 1 })]],
  ['a key in a map that would go', { a: 1 }, { a: 1, b: 2 }, null, CONFLICT],
  ['a list that would go', ['a'], ['a', 'b'], undefined, CONFLICT],
  ['a scalar that would be set back', 1, 2, 1, 2],
  ['a scalar at the edited key', '1.0', '2.0', 'hotfix', 'hotfix'],
]) {
  test(`the file holds ${name}`, () => {
    const origins = { deployed: deployed ? { key: deployed } : {}, fileValues: { key: inFile }, defaults: {} };
    const merged = besideUndeployed({ path: ['key'], value: found }, origins, new Masker());
    assert.deepEqual(merged ? merged.value : CONFLICT, expected);
  });
}

test('a key does not take the place of a null that is not deployed yet', () => {
  const origins = { deployed: {}, fileValues: { limits: null }, defaults: { limits: { cpu: 1 } } };
  assert.equal(besideUndeployed({ path: ['limits', 'cpu'], value: 2 }, origins, new Masker()), undefined);
});

test('"in place of" shows the part that differs', () => {
  const [value, replaces] = ['new', 'old'].map((word) => `${'a'.repeat(99)}-${word}-${'z'.repeat(99)}`);
  const values = [{ key: 'text', action: 'set', value, replaces, fields: [] }];
  const text = keptDriftText({ ...NOTHING_TO_KEEP, values, leftOut: [], errors: [] }, { file: 'f', colour: false });
  assert.match(text, /text: \.\.\.a+-new-z+\.\.\. \(in place of \.\.\.a+-old-z+\.\.\.\)/);
});
