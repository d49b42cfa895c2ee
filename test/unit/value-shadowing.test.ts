// Answers that hide what other values produce, and files whose order has no meaning.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { RandomValues } from '../../src/helm/random-values.ts';
import { assigned, leavesIn, valueName } from '../../src/values/assignments.ts';
import { splitsDigest } from '../../src/values/digests.ts';
import { keptFiles, shortfallOf } from '../../src/values/edits.ts';
import { bindingsOf, marker } from '../../src/values/markers.ts';
import { RenderReader } from '../../src/values/renders.ts';
import { gainedRepeats } from '../../src/values/repeats.ts';
import { shadowedInTemplate } from '../../src/values/shadowing.ts';
import { variableAround } from '../../src/values/variable-order.ts';

const parse = (text) => new RenderReader({ name: 'app', namespace: 'shop' }).readOutput(text, 'a.yaml');
const object = (kind, rest) => `apiVersion: v1\nkind: ${kind}\nmetadata: {name: web}\n${rest}\n`;
const config = (data) => object('ConfigMap', `data: {${data}}`);
const file = (text) => config(`file: ${JSON.stringify(text)}`);
const pod = (fields) => object('Pod', `spec: {containers: [{name: app, ${fields}}]}`);

for (const [name, before, after, expected] of [
  ['a repeated key', config('a: b'), config('a: b, a: c'), 1],
  ['a key that was repeated before', config('a: b, a: c'), config('a: b, a: d'), 0],
  ['a repeated object', config('a: b'), `${config('a: b')}---\n${config('a: c')}`, 1],
  ['a repeated variable', pod('env: [{name: A}]'), pod('env: [{name: A}, {name: A, value: b}]'), 1],
  ['a volume mounted twice', pod(''), pod('volumeMounts: [{name: a, mountPath: /a}, {name: a, mountPath: /b}]'), 0],
])
  test(`${name} is ${expected ? 'a' : 'no'} new repeat`, () =>
    assert.equal(gainedRepeats(parse(before), parse(after)).length, expected));

const print = ({ whole, isOn = true, host, tls, size = 1 }) =>
  file(whole ?? `size ${size}\n${isOn ? `host ${host}\n${tls ? 'tls\n' : ''}` : ''}`);

for (const [name, answer, expected] of [
  ['a copy of the whole file', { whole: 'size 2\nhost db\n' }, ['host', 'tls']],
  ['a narrow value', { size: 2 }, []],
  ['the value itself', { host: 'other' }, []],
  ['a switch that takes their lines away', { isOn: false }, []],
])
  test(`${name} shadows ${expected.length} of the user's values`, async () => {
    const given = { host: 'db', tls: false, unread: 'a' };
    const printer = {
      parse,
      random: new RandomValues([], []),
      print: async (sets) => new Map(sets.map((set) => [set, print(assigned(given, set))])),
    };
    const shadowed = await shadowedInTemplate(printer, leavesIn(answer), leavesIn(given));
    assert.deepEqual(
      shadowed.map(({ path }) => valueName(path)),
      expected,
    );
  });

test('a block is found where other edits have added lines before and after it', () => {
  const [first] = bindingsOf(`a\nb\n${marker(0)}\ny\nz`, 'a\nnew\nb\none\ntwo\ny\nnew\nz');
  assert.equal(first.get(marker(0)), 'one\ntwo');
});

for (const [name, edited, rendered, isKept] of [
  ['keys in another order', '[a]\ny = 1\nx = 2\n', '[a]\nx = 2\ny = 1\n', true],
  ['sections in another order', '[b]\nx=1\n\n[a]\nx=2\n', '[a]\nx = 2\n[b]\nx = 1\n', true],
  ['a key in another section', '[a]\nx = 1\n[b]\n', '[a]\n[b]\nx = 1\n', false],
  ['repeated keys in another order', '[a]\nx = 1\nx = 2\n', '[a]\nx = 2\nx = 1\n', false],
  ['variables in another order', 'B=1\nA=$B\n', 'A=$B\nB=1\n', false],
  ['a lost comment', '[a]\n# why\nx = 1\n', '[a]\nx = 1\n', false],
  ['YAML in another order', 'b: 1\na: 2\n', 'a: 2\nb: 1\n', true],
  ['YAML that repeats a key', 'a: 2\n', 'a: 1\na: 2\n', false],
])
  test(`a file with ${name} ${isKept ? 'keeps' : 'does not keep'} the edit`, () => {
    const [[[, before]], [[identity, { object: live }]]] = ['', edited].map((text) => [...parse(file(text))]);
    const edits = findChanges(before.object, live, 'second').map((change) => ({ ref: live, change }));
    assert.equal(shortfallOf({ identity, live, edits, left: [] }, parse(file(rendered))).open.length === 0, isKept);
  });

for (const [format, text] of [
  ['lines', (a, b) => `flush ${a}\nlimit ${b}\n`],
  ['blocks with the same key', (a, b) => `[IN]\nsize ${a}\n[OUT]\nsize ${b}\n`],
  ['YAML', (a, b) => `flush: ${a}\nlimit: ${b}\n`],
  ['INI', (a, b) => `flush = ${a}\nlimit = ${b}\n`],
])
  test(`in a file of ${format}, each of two edits that share a word is a step closer`, () => {
    const [[identity, { object: live }]] = parse(file(text(5, 50)));
    const edits = [{ ref: live, change: { path: ['data', 'file'] } }];
    const distanceAt = (a, b) => shortfallOf({ identity, live, edits, left: [] }, parse(file(text(a, b)))).distance;
    assert.ok(Math.max(distanceAt(1, 50), distanceAt(5, 5)) < distanceAt(1, 5));
  });

const objectOf = (text) => [...parse(text).values()][0].object;

for (const [recorded, live, next, isKept] of [
  ['', '[a]\ny = 1\n\nx = 2\n', '[a]\nx = 2\ny = 1\n', true],
  ['a: 2\nb: 1\n', 'b: 1\na: 2\n', 'a: 2\nb: 1\n', true],
  ['a: 2\nb: 1\n', 'b: 1\n# why\na: 2\n', 'a: 2\nb: 1\n', false],
  ['a: 2\nb: 1\n', 'a: 2\n# why\nb: 1\n', 'a: 2\nb: 1\nc: 1\n', false],
  ['', 'deny all\nallow a\n', 'allow a\ndeny all\n', false],
  ['a 1\n\nb 1\n', 'a 2\n\nb 1\n', 'a 2\n\nb 2\n', true],
  ['a 1\n\nb 1\n', 'a 2\n\nb 1\n', 'a 1\n\nb 2\n', false],
  ['b: 1\n', 'b: 1\na: 2\n', 'a: 2\nb: 3\n', true],
  ['b: 1\n', 'b: 1\na: 2\n', 'a: 4\nb: 3\n', false],
  ['a: 1\nb: 1\n', 'b: 1\n', 'a: 1\nb: 3\n', false],
])
  test(`writing ${JSON.stringify(next)} over ${JSON.stringify(live)} loses ${isKept ? 'no' : 'an'} edit`, () =>
    assert.equal(keptFiles(...[recorded, next, live].map((text) => objectOf(file(text)))).length, Number(isKept)));

function openEdits(before, edited, rendered) {
  const [[identity, { object: live }]] = parse(edited);
  const edits = findChanges(objectOf(before), live, 'second').map((change) => ({ ref: live, change }));
  return shortfallOf({ identity, live, edits, left: [] }, parse(rendered)).open;
}

for (const [live, rendered, isKept] of [
  ['v: 1.10', 'v: 1.1', false],
  ['v: off', 'v: false', false],
  ['v: 0640', 'v: 416', false],
  ['v: [1.0]', 'v:\n- 1', false],
  ['v: 10485760', 'v: 1.048576e+07', false],
  ['v: 1.10', 'v: "1.10"', true],
  ['v: off', 'v: "off"', true],
  ['on: 0640', '"on": "0640"', true],
  ['v: "60s"', 'v: 60s', true],
  ['v: ~', 'v: null', true],
  ['v: 2 # why', 'v: 2', true],
  ['v: "1.10"', 'v: 1.10', false],
  ['v: 5', 'v: "5"', false],
  ['v: "true"', 'v: true', false],
  ['{"v": 1.0}', '{"v":"1.0"}', false],
  ['{"v": 1.5}', '{"v":1.5}', true],
])
  test(`accept and install agree that ${JSON.stringify(rendered)} is ${isKept ? '' : 'not '}${live}`, () => {
    const [before, edited, next] = ['v: 0', live, rendered].map((text) => file(`${text}\n`));
    assert.equal(openEdits(before, edited, next).length === 0, isKept);
    assert.equal(keptFiles(...[before, next, edited].map(objectOf)).length === 1, isKept);
  });

const withEnv = (text) => {
  const variables = text.split(' ').map((one) => one.split('='));
  return pod(`env: ${JSON.stringify(variables.map(([name, value = 'x']) => ({ name, value })))}`);
};

for (const [before, live, rendered, open] of [
  ['B', 'B A=$(B)', 'A=$(B) B', ['A']],
  ['B', 'B A=$(B) C', 'C A=$(B) B', ['A']],
  ['B', 'B A=$(B) C', 'C B A=$(B)', []],
  ['B', 'A=$(B) B', 'B A=$(B)', ['A']],
  ['A=$(B)', 'B A=$(B)', 'A=$(B) B', ['B']],
  ['B', 'B A=$$(B)', 'A=$$(B) B', []],
  ['B', 'B A=$(OTHER)', 'A=$(OTHER) B', []],
])
  test(`the variables ${rendered} keep ${open.length > 0 ? 'less than' : 'all of'} ${live}`, () =>
    assert.deepEqual(
      openEdits(...[before, live, rendered].map(withEnv)).map(({ change }) => variableAround(change.path)),
      open,
    ));

for (const [key, value, expected] of [
  ['repository', 'web@sha256', true],
  ['tag', 'a'.repeat(64), true],
  ['sha', 'a'.repeat(64), false],
  ['tag', `1.2@sha256:${'a'.repeat(64)}`, false],
  ['digest', `sha256:${'a'.repeat(64)}`, false],
])
  test(`${key}: ${value.slice(0, 12)} is ${expected ? '' : 'not '}half a digest`, () =>
    assert.equal(splitsDigest({ path: ['image', key], value }), expected));
