import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { parse, stringify } from 'yaml';
import { UserError } from '../../src/core/errors.ts';
import { parseManifest } from '../../src/manifest/parse.ts';
import { parseDocuments, parseYaml } from '../../src/manifest/yaml/documents.ts';
import { SEED } from '../support/random.ts';
import { DIALECT, documents, styles } from '../support/yaml-samples.ts';

for (const [text, value] of DIALECT) {
  test(`reads ${JSON.stringify(text)}`, () => assert.deepEqual(parseYaml(text, 'sample'), value));
}

const FAULTS = [
  ['a: 1\n b: 2\n', /line 2: a ": " stands where no key can/],
  ['a:\n\tb: 1\n', /line 2: a tab/],
  ['a: 1\nb: "open\nc: 2\n', /line 2: a quoted string is never closed/],
  ['a: [1, 2\n', /line 1: expected "," or "]"/],
  ['a: *nowhere\n', /line 1: an alias names no earlier anchor/],
  ['a: 1\n- b\n', /line 2: a list item stands where a key was expected/],
  ['x: 1\n---\n\nname: {{ .Values.name }}\n', /line 4: .*template that was not rendered/],
  ['  a: 1\nb: 2\n', /line 2: this line does not continue the document/],
  ['a: 1\nb: \x1b[0m\n', /line 2: a control character/],
  ['a: .inf\n', /line 1: JSON has no infinity/],
];
for (const [text, message] of FAULTS) {
  test(`refuses ${JSON.stringify(text)}`, () => assert.throws(() => parseDocuments(text), message));
}

test('reads back whatever another YAML writer wrote, in any style', () => {
  const property = fc.property(documents, styles, (value, style) => {
    // Between brackets Go ends plain text at a "?", which this writer does not know.
    const text = stringify(value, { ...style, collectionStyle: 'any' });
    const expected = JSON.parse(JSON.stringify(value));
    // In very narrow columns the writer can fold text into something that it does not read back itself.
    fc.pre(isDeepStrictEqual(parse(text, { version: '1.1' }), expected));
    assert.deepEqual(parseYaml(text, 'generated'), expected);
  });
  fc.assert(property, { seed: SEED, numRuns: 1500 });
});

test('a mutated manifest is read, or refused with its line', () => {
  const original = `apiVersion: v1\nkind: List\nitems:\n${DIALECT.map(([text]) => `- ${text.replaceAll('\n', '\n  ')}`).join('\n')}`;
  const edit = fc.tuple(
    fc.nat(original.length),
    fc.nat(6),
    fc.string({ unit: fc.constantFrom(...'\n\t :-?&*!|>"\'[]{},#%\\<'), maxLength: 3 }),
  );
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), (edits) => {
    const text = edits.reduce((done, [at, cut, insert]) => done.slice(0, at) + insert + done.slice(at + cut), original);
    try {
      parseManifest(text, 'mutated.yaml');
    } catch (error) {
      assert.ok(error instanceof UserError && /^mutated\.yaml: line \d+: /.test(error.message), error);
    }
  });
  fc.assert(property, { seed: SEED, numRuns: 3000 });
});

test('JSON objects may follow one another, and Windows line ends change nothing', () => {
  const values = (text) => parseDocuments(text).map(({ value }) => value);
  assert.deepEqual(values('{"a":1}\n{"a":2}'), [{ a: 1 }, { a: 2 }]);
  assert.deepEqual(values('\ufeff%YAML 1.1\r\n---\r\n# none\r\n---\r\na: |\r\n  x\r\n...\r\n'), [{ a: 'x\n' }]);
});

test('an error never quotes the text, which may be a secret', () => {
  assert.throws(
    () => parseDocuments('password: hunter2: x\n'),
    (error) => !error.message.includes('hunter2'),
  );
});
