// The rates that docs/secrets.md states.
import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { Masker } from '../../src/secrets/masker.ts';
import { base64 } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const texts = parse(readFileSync(new URL('../fixtures/labelled-texts.yaml', import.meta.url), 'utf8'));
const masked = (text, key = 'file') => new Masker().value('ConfigMap', ['data', key], text);
const stylesWhere = (entries, fails) =>
  entries.filter((entry) => fails(masked(entry.text, entry.key), entry)).map(({ style }) => style);
const hidesTooMuch = (output, { show }) => show.some((part) => !output.includes(part));
const [toHide, toShow] = [texts.filter(({ hide }) => hide), texts.filter(({ hide }) => !hide)];

test('every secret of the labelled texts is hidden', () => {
  assert.equal(toHide.length, 180);
  assert.deepEqual(
    stylesWhere(toHide, (output, { hide }) => hide.some((part) => output.includes(part))),
    [],
  );
});

test('little else of the labelled texts is hidden', () => {
  const [beside, harmless] = [stylesWhere(toHide, hidesTooMuch), stylesWhere(toShow, hidesTooMuch)];
  assert.ok(beside.length <= 7, beside.join('\n'));
  assert.ok(harmless.length <= 8, harmless.join('\n'));
});

test('no private key is shown, however it is wrapped', () => {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const pems = ['sec1', 'pkcs8'].map((type) => privateKey.export({ type, format: 'pem' }));
  const wrappers = [
    (text) => text.replace(/^/gm, '    '),
    (text) => text.replaceAll('\n', '\r\n'),
    (text) => JSON.stringify({ anything: text }),
    (text) => stringify({ list: [{ anything: text }] }),
    (text) => `<a><b>${text}</b></a>`,
    (text) => `cat > file <<END\n${text}\nEND\n`,
    (text) => `error: cannot use "${text}"`,
  ];
  const property = fc.property(
    fc.constantFrom(...pems),
    fc.array(fc.constantFrom(...wrappers), { maxLength: 3 }),
    (pem, chosen) => {
      const text = chosen.reduce((inner, wrap) => wrap(inner), pem);
      assert.ok(!masked(text).includes(pem.split('\n')[1].slice(20, 50)), text);
      assert.equal(masked(`anything: ${base64(text)}`), 'anything: (masked)');
    },
  );
  fc.assert(property, { seed: SEED });
  assert.equal(masked(privateKey.export({ type: 'pkcs8', format: 'der' }).toString('base64')), '(masked)');
  assert.doesNotMatch(String(masked(pems[0].split('\n'))), /MHc/);
});
