import assert from 'node:assert/strict';
import { test } from 'node:test';
import { possiblyDecrypted } from '../../src/declared/flux/decrypted.ts';
import { changesToFiles } from '../../src/declared/flux/encrypted-files.ts';
import { compareManifests } from '../../src/drift/written-sides.ts';
import { recipientsIn, textsOppositeCiphertext } from '../../src/secrets/ciphertext.ts';
import { Masker } from '../../src/secrets/masker.ts';

const sealed = (text = 'a', type = 'str') => `ENC[AES256_GCM,data:${text},type:${type}]`;
const of = (kind, fields, name = 'a') => ({ apiVersion: 'v1', kind, metadata: { name }, ...fields });
const encrypted = (kind, fields, mac = 'mac') => of(kind, { ...fields, sops: { mac: sealed(mac) } });

test('what stands opposite a ciphertext is found wherever its element has moved', () => {
  const env = (values) => ({ env: Object.entries(values).map(([name, value]) => ({ name, value })) });
  const rows = [
    [{ a: sealed(), b: 'x' }, { a: 1, b: 'y', c: 'z' }, ['1']],
    [{ a: sealed() }, { a: { b: ['x'] } }, ['x']],
    [{ args: ['run', sealed()] }, { args: ['x', 'run', 'y'] }, ['x', 'y']],
    [env({ A: sealed(), B: 'b' }), env({ B: 'edited', GONE: 'x', A: 'y' }), ['x', 'y']],
    [{ a: sealed() }, { a: sealed('b') }, []],
  ];
  for (const [written, other, texts] of rows) assert.deepEqual(textsOppositeCiphertext(written, other), texts);
});

test('a comparison of files calls an encrypted value unchecked, and shows neither side of it', () => {
  const settings = (data) => of('ConfigMap', { data });
  const generated = (name) => of('Secret', { data: { a: btoa(sealed()), sops_mac: btoa(sealed()) } }, name);
  const rows = [
    [encrypted('ConfigMap', { data: { a: sealed() } }), settings({ a: 'hush' }), 'unchecked'],
    [encrypted('ConfigMap', { data: { a: sealed() } }), settings({ a: 'hush', b: 'hush-too' }), 'changed', 'data.b'],
    [
      encrypted('ConfigMap', { data: { a: sealed(), b: 'x' } }),
      settings({ a: 'hush-hush', b: 'say hush-hush' }),
      'changed',
      'data.b',
    ],
    [encrypted('ConfigMap', { data: { a: sealed() } }), settings({}), 'changed', 'data.a'],
    [encrypted('ConfigMap', { immutable: sealed('a', 'bool') }), settings({}), 'unchecked'],
    [encrypted('ConfigMap', { data: { a: sealed() } }), encrypted('ConfigMap', { data: { a: sealed() } }, 'b'), 'same'],
    [encrypted('Secret', { data: { a: sealed() } }), encrypted('Secret', { data: { a: sealed('b') } }), 'unchecked'],
    [encrypted('Secret', { stringData: { a: sealed() } }), of('Secret', { data: { a: btoa('hush') } }), 'unchecked'],
    [encrypted('Secret', { data: { a: sealed() } }), of('Secret', { stringData: { a: 'hush' } }), 'unchecked'],
    [generated(), of('Secret', { stringData: { a: 'hush' } }), 'unchecked'],
    [generated('a-5hk2m4b7cd'), undefined, 'unchecked'],
    [of(sealed(), {}, sealed()), undefined, 'unchecked'],
  ];
  for (const [one, other, ...expected] of rows) {
    const sides = [one, other].map((object) => ({ name: 'file', objects: object ? [object] : [], notes: [] }));
    for (const [from, to] of [sides, sides.toReversed()]) {
      const policy = { masker: new Masker(), ignore: [], trustedManagers: [], strict: false };
      const { objects } = compareManifests(from, to, 'shop', { extra: [], missing: [] }, policy);
      const found = objects.flatMap(({ status, differences }) => [status, ...differences.map(({ path }) => path)]);
      assert.deepEqual(found, expected, JSON.stringify(objects));
      assert.doesNotMatch(JSON.stringify(objects), /hush|aHVzaA|ENC|sops/);
    }
  }
});

test('a reference to a generated Secret is unchecked where only the hash of its ciphertext differs', () => {
  const statusOf = (name) => {
    const generated = of('Secret', { data: { a: btoa(sealed()) } }, 'db-5hk2m4b7cd');
    const [from, to] = [[generated, of('Thing', { uses: 'db-5hk2m4b7cd' })], [of('Thing', { uses: name })]].map(
      (objects) => ({ name: 'file', objects, notes: [] }),
    );
    const policy = { masker: new Masker(), ignore: [], trustedManagers: [], strict: false };
    return compareManifests(from, to, 'shop', { extra: [], missing: [] }, policy).objects[1].status;
  };
  assert.deepEqual(['db-htfc25c4tc', 'other-htfc25c4tc'].map(statusOf), ['unchecked', 'changed']);
});

test('without the applied commit, a value that the checkout lacks may have been encrypted', () => {
  const spec = { host: 'a.example.net', kept: 'here', image: 'web:1', memory: '128Mi', on: true, file: 'here\npin 12' };
  assert.deepEqual(possiblyDecrypted(of('Thing', { spec }), new Set(['here'])), ['a.example.net', 'pin 12']);
});

test('recipients are read from each format of SOPS, and not from the content', () => {
  const rows = [
    ['arn: x\nsops:\n  age:\n    - recipient: age1a\n      enc: x\n  pgp:\n    - fp: AB\n---\nfp: y', ['AB', 'age1a']],
    ['sops:\n  age:\n    - enc: x\n      recipient: age1a\nspec:\n  arn: x', ['age1a']],
    ['{"arn": "x", "sops": {"kms": [{"arn": "arn:aws:kms:a"}]}}', ['arn:aws:kms:a']],
    ['a=b\nsops_age__list_0__map_recipient=age1a\n', ['age1a']],
  ];
  for (const [text, recipients] of rows) assert.deepEqual(recipientsIn(text), recipients);
});

test('a changed SOPS file is named, and is in doubt where the key of Flux may be gone', () => {
  const file = (value, ...keys) =>
    `a: ${sealed(value)}\nsops:\n  age:\n${keys.map((key) => `  - recipient: ${key}\n`).join('')}`;
  const rows = [
    [file('a', 'k1'), file('a', 'k1'), /^$/, 0],
    [file('a', 'k1'), file('b', 'k1'), /changes the encrypted s\.yaml, whose content is unknown$/, 0],
    [file('a', 'k1'), file('b', 'k1', 'k2'), /recipients change: it gains k2$/, 0],
    [file('a', 'k1'), file('b', 'k2'), /it gains k2, and loses k1$/, 1],
    [undefined, file('b', 'k1'), /adds the encrypted/, 0],
    [undefined, file('b', 'k2'), /adds the encrypted/, 1],
  ];
  for (const [earlier, text, note, doubts] of rows) {
    const { notes, errors } = changesToFiles([{ path: 's.yaml', text, earlier }], ['k1', 'k3'], 'apps');
    assert.match(notes.join(), note);
    assert.equal(errors.length, doubts);
  }
});
