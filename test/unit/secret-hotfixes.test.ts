// Which found values may go into a values file.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HeldSecrets } from '../../src/secrets/held-secrets.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { copiesOtherValues, holdsSecret, secretsIn } from '../../src/values/secret-values.ts';

const edit = (kind, path, to) => ({ ref: { kind }, change: { path, change: 'modified', to } });
const DELETED = { ref: { kind: 'Secret' } };

for (const [name, key, edits, expected] of [
  ['a tag', 'tag', [edit('Deployment', ['image'], 'web:blue-7')], false],
  ['a word in a variable for authentication', 'REDIS_AUTH', [], true],
  ['a mode of authentication', 'SSL_CLIENT_AUTH', [], false],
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
    assert.equal(
      holdsSecret({ path: [key], value: edits.length > 0 ? 'blue-7' : 'horse' }, edits, {}, new Masker()),
      expected,
    ));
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
  ['a plain word in a list', ['--level=info', 'tangerine'], undefined, ['--level=warn', 'tangerine'], true],
  ['a plain word in a text', 'n 1\ncommunity tangerine', 'n 1', 'n 2\ncommunity tangerine', true],
  ['the one item that is left', ['a', 'tangerine'], undefined, ['tangerine'], true],
  ['a scalar that is replaced whole', '2.0', undefined, '2.0-fix', false],
  ['a list that is replaced whole', ['a'], undefined, ['b', 'c'], false],
]) {
  test(`${name} is ${expected ? 'not ' : ''}written`, () =>
    assert.equal(copies(value, [], { deployed: { a: deployed }, fileValues: { a: inFile } }), expected));
}

function copies(value, edits, origins) {
  return copiesOtherValues({ path: ['a'], value }, edits, { fileValues: {}, defaults: {}, ...origins });
}

test('what the edit or the chart brings is written, though other values have it too', () => {
  const deployed = { a: 'shop/web:1', level: 'info' };
  assert.equal(copies('shop/web:2', [edit('Deployment', ['image'], 'shop/web:2')], { deployed }), false);
  assert.equal(copies(['-v', 'info'], [edit('Deployment', ['args'], ['-v', 'info'])], { deployed }), false);
  assert.equal(copies('n 2\nlog info', [], { deployed, defaults: { a: 'n 1\nlog info' } }), false);
  assert.equal(copies('n 2\nlog info', [], { deployed }), true);
});

test('a number in a Secret is a secret, unless a numeric field shows it too', () => {
  const isSecret = (...more) =>
    holdsSecret({ path: ['count'], value: 4 }, [edit('Secret', ['data', 'id'], 'NA=='), ...more], {}, new Masker());
  assert.deepEqual([isSecret(), isSecret(edit('StatefulSet', ['spec', 'replicas'], 4))], [true, false]);
});

const stringData = {
  DB: 'correcthorsebattery',
  pin: 'otter',
  username: 'postgres',
  LOG_LEVEL: 'debug',
  port: '5432',
  cache: 'true',
  url: 'amqp://app:marmalade@queue',
  '.env': 'A=1\nUPSTREAM=quietlibrary\n',
};
const HELD = new HeldSecrets([{ kind: 'Secret', stringData }]);
const isWithheld = (value, held, fileValues = {}) =>
  secretsIn({ path: ['a'], value }, held, { fileValues, defaults: {} }).length > 0;

for (const [expected, values] of [
  [true, [[{ name: 'DB', value: 'correcthorsebattery' }], '-d correcthorsebattery', '--pin=otter', 'marmalade']],
  [true, ['quietlibrary', 'postgres', TOKEN]],
  [false, [[{ name: 'LOG_LEVEL', value: 'debug' }], 5432, 'true', 'postgres:16', 'spotter']],
  [false, ['EnableHttp2ForIpv6Clients', 'sha-9f86d081884c7d659a2feaa0c55ad015', `ssh-ed25519 AAAA${TOKEN}`]],
])
  for (const value of values)
    test(`beside the namespace's Secrets, ${JSON.stringify(value)} is ${expected ? 'not ' : ''}written`, () =>
      assert.equal(isWithheld(value, HELD), expected));

test('where Secrets cannot be read, only numbers and what the file has are written', () =>
  assert.deepEqual(
    [isWithheld('word', undefined), isWithheld(3, undefined), isWithheld(['word'], undefined, { a: ['word', 'b'] })],
    [true, false, false],
  ));
