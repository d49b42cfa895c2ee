// How Flux fills in variables, merges values and chooses a version.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { UserError } from '../../src/core/errors.ts';
import { substitute } from '../../src/declared/flux/substitute.ts';
import { valuesOfHelmRelease } from '../../src/declared/flux/values.ts';
import { assignInto } from '../../src/helm/set-syntax.ts';
import { highestFitting } from '../../src/helm/version-range.ts';
import { configMap } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const VARIABLES = new Map(Object.entries({ A: 'one.two.Three', EMPTY: '', N: '2' }));
// A percent sign before a brace stands for the dollar sign, which the linter would take for a mistake.
const filled = (text, isStrict = true) => substitute(text.replaceAll('%{', '${'), VARIABLES, isStrict);

test('variables have the forms that Flux knows', () => {
  const forms = {
    '%{A} $A $$ $%{A}': `one.two.Three $A $ $\{A}`,
    '%{B:=x} %{B:-x y} %{B=%{N}-%{N}} %{EMPTY:=x} %{N:=x} %{N:+x}': 'x x y 2-2 x 2 2',
    '%{A^} %{A^^} %{A,,} %{#A}': 'One.two.Three ONE.TWO.THREE one.two.three 13',
    '%{A:4} %{A:4:3} %{A:%{N}:1} %{A:99}|%{A:x}': 'two.Three two e |one.two.Three',
    '%{A#*.} %{A##*.} %{A%.*} %{A%%.*} %{A#x}': 'two.Three Three one.two one one.two.Three',
    '%{A/./-} %{A//./\\/} %{A//./} %{A/#one/1} %{A/%Three/$&}':
      'one-two.Three one/two/Three onetwoThree 1.two.Three one.two.$&',
  };
  for (const [text, expected] of Object.entries(forms)) assert.equal(filled(text), expected);
  assert.equal(filled('a%{B}b', false), 'ab');
  assert.throws(() => filled('%{B}'), /variable B is not set/);
  for (const broken of ['%{A', '%{}', '%{A-x}', '%{a.b}']) assert.throws(() => filled(broken), /no valid variable/);
});

test('any text is substituted or refused, and one with doubled dollar signs comes out as it was', () => {
  const text = fc.string({ unit: fc.constantFrom(...'{}$AN:=/#%*[\\ ') });
  const property = fc.property(text, (written) => {
    assert.equal(substitute(written.replaceAll('$', '$$$$'), VARIABLES, true), written);
    try {
      substitute(written, VARIABLES, false);
    } catch (error) {
      assert.ok(error instanceof UserError, error);
    }
  });
  fc.assert(property, { seed: SEED, numRuns: 1000 });
});

function assigned(text, asText) {
  const values = {};
  assignInto(values, text, asText);
  return values;
}

test("assignments read as Helm's --set does", () => {
  const table = [
    ['a.b=1,a.c=TRUE,d=null,e=007,f=1.5,g=', { a: { b: 1, c: true }, d: null, e: '007', f: '1.5', g: '' }],
    ['a[1].b=x,c={1,y},d\\.e=f\\,g=h', { a: [null, { b: 'x' }], c: [1, 'y'], 'd.e': 'f,g=h' }],
    ['a=9007199254740993,b=99999999999999999999', { a: 9007199254740993n, b: '99999999999999999999' }],
  ];
  for (const [text, expected] of table) assert.deepEqual(assigned(text), expected);
  for (const text of ['a=1,hunter2', 'a={b', 'a=1,a.b=2', 'a[99999999]=1'])
    assert.throws(
      () => assigned(text),
      (error) => error instanceof UserError && !error.message.includes('hunter2'),
    );
  assert.deepEqual(Object.keys(assigned('__proto__.a=1')), ['__proto__']);
});

test('any text survives as a literal value at a targetPath', async () => {
  const property = fc.asyncProperty(fc.string({ unit: fc.constantFrom(...'a1,={}[]\\."\'\n') }), async (text) => {
    const valuesFrom = [{ kind: 'ConfigMap', name: 'v', valuesKey: 'k', targetPath: 'a.b', literal: true }];
    const { values } = await valuesOfHelmRelease({ metadata: {}, spec: { valuesFrom } }, async () =>
      configMap('v', { k: text }),
    );
    assert.deepEqual(values, { a: { b: text } });
  });
  await fc.assert(property, { seed: SEED, numRuns: 300 });
});

test('a range chooses as Masterminds/semver does', () => {
  const versions = ['1.0.0', 'v1.2.0', '1.10.1', '1.11.0-rc.1', '2.0.0', '2.1.0-rc.1', 'latest', '3.0'];
  const table = {
    '*': '2.0.0',
    '1.x': '1.10.1',
    '1.2.0': 'v1.2.0',
    '~1.2': 'v1.2.0',
    '>=1.0.0, <2': '1.10.1',
    '=> 1.0, != 2.0.0': '1.10.1',
    '>=1.0.0-0': '2.1.0-rc.1',
    '1.0 - 1.5 || 0.x': 'v1.2.0',
    '3.0': '3.0',
    '^4': undefined,
  };
  for (const [range, expected] of Object.entries(table)) assert.equal(highestFitting(versions, range), expected, range);
  assert.throws(() => highestFitting(versions, 'newest'), /neither a version nor a range/);
});
