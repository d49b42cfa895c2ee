// Which found values may go into a values file.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Masker } from '../../src/secrets/masker.ts';
import { copiesPossibleSecret, holdsSecret } from '../../src/values/secret-values.ts';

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

const TOKEN = 'q8Zr2LmX0pV7tKc91BnY4sWd';
const env = (client, level) => [
  { name: 'MAPS_CLIENT', value: client },
  { name: 'LOG_LEVEL', value: level },
];

for (const [name, deployed, inFile, value, expected] of [
  ['a token in a list of other values', env(TOKEN, 'info'), undefined, env(TOKEN, 'debug'), true],
  ['a token in a text of other values', `id = ${TOKEN}\nn = 1`, undefined, `id = ${TOKEN}\nn = 2`, true],
  ['a token that the file has', env(TOKEN, 'info'), env(TOKEN, 'info'), env(TOKEN, 'debug'), false],
  ['plain settings', ['--log.level=info', '--cache=512Mi'], undefined, ['--log.level=warn', '--cache=512Mi'], false],
]) {
  test(`${name} is ${expected ? 'not ' : ''}copied`, () =>
    assert.equal(copiesPossibleSecret({ path: ['a'], value }, [], { other: deployed }, { a: inFile }), expected));
}

test('a tag that the edit brings is written, though other values have it too', () => {
  const edits = [edit('Deployment', ['image'], 'web:3fa9c1e')];
  assert.equal(copiesPossibleSecret({ path: ['tag'], value: '3fa9c1e' }, edits, { workerTag: '3fa9c1e' }, {}), false);
});

test('a number in a Secret is a secret, unless a numeric field shows it too', () => {
  const isSecret = (...more) =>
    holdsSecret({ path: ['count'], value: 4 }, [edit('Secret', ['data', 'id'], 'NA=='), ...more], {}, new Masker());
  assert.deepEqual([isSecret(), isSecret(edit('StatefulSet', ['spec', 'replicas'], 4))], [true, false]);
});
