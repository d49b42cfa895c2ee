// Which found values may go into a values file.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Masker } from '../../src/secrets/masker.ts';
import { holdsSecret } from '../../src/values/secret-values.ts';

const edit = (kind, path, to) => ({ ref: { kind }, change: { path, change: 'modified', to } });
const DELETED = { ref: { kind: 'Secret' } };

for (const [name, key, edits, expected] of [
  ['a tag', 'tag', [edit('Deployment', ['image'], 'web:blue-7')], false],
  ['a password', 'password', [edit('ConfigMap', ['data', 'login'], 'blue-7')], true],
  ["what stands in a Secret's data", 'colour', [edit('Secret', ['data', 'colour'], 'Ymx1ZS03')], true],
  [
    'the name of a Secret that replaces another',
    'tlsExistingSecret',
    [edit('Pod', ['secretName'], 'blue-7'), DELETED],
    false,
  ],
]) {
  test(`${name} is ${expected ? 'a' : 'no'} secret`, () =>
    assert.equal(holdsSecret({ path: [key], value: 'blue-7' }, edits, {}, new Masker()), expected));
}
