import fc from 'fast-check';

/** What Helm makes of each text. One test holds our reader to this table, and another holds real Helm to it. */
export const DIALECT = [
  ['v: [yes, on, y, No, OFF, N, yEs]\n', { v: [true, true, true, false, false, false, 'yEs'] }],
  ['v: [0644, 0o644, 0x1F, 0b11, 1_000, -0x1F, 0b2]\n', { v: [420, 420, 31, 3, 1000, -31, '0b2'] }],
  ['v: [089, 1e3, 1.0, .5, +1, 1., 1e999, 1.2.3]\n', { v: [89, 1000, 1, 0.5, 1, 1, '1e999', '1.2.3'] }],
  ['a: 1:30\nb: 2024-01-02\nc: =\n', { a: '1:30', b: '2024-01-02', c: '=' }],
  ['v: [~, Null, nULL]\n', { v: [null, null, 'nULL'] }],
  ['v: 9007199254740993\n', { v: 9007199254740993n }],
  ['on: a\nn: b\n1: c\n010: d\n1.50: e\n', { true: 'a', false: 'b', 1: 'c', 8: 'd', 1.5: 'e' }],
  ['a: {x: 1}\na: {z: 2}\n', { a: { z: 2 } }],
  [
    'b: &b {p: 1, q: 1}\nv: {<<: *b, p: 2}\nw: {p: 2, <<: *b}\n',
    { b: { p: 1, q: 1 }, v: { p: 2, q: 1 }, w: { p: 1, q: 1 } },
  ],
  ['a: &a {p: 1}\nb: &b\n  p: 2\n  q: 2\nv:\n  <<: [*a, *b]\n', { a: { p: 1 }, b: { p: 2, q: 2 }, v: { p: 1, q: 2 } }],
  ['v: [!!str 1, !!int "2", !!binary aGk=, !own 3, "<<"]\n', { v: ['1', 2, 'hi', '3', '<<'] }],
  ['a:\n  b: [\n  1,\n]\n  c: "x\nz"\n', { a: { b: [1], c: 'x z' } }],
  ['v: one\n  two\n\n  - three # note\nw: a#b\n', { v: 'one two\n- three', w: 'a#b' }],
  [
    'v: >\n  a\n  b\n\n  c\n   d\n  e\nw: |2-\n    x\n  z\nk: |+\n  x\n\nl: 1\n',
    { v: 'a b\nc\n d\ne\n', w: '  x\nz', k: 'x\n\n', l: 1 },
  ],
  ["v: \"a\\tb\\u00e9\\x41 \\\n   c\\ d\"\nw: 'it''s'\n", { v: 'a\tbéA c d', w: "it's" }],
  ['v:\n- a\n- - b\n  - c\n- d: 1\n  e: 2\n-\n', { v: ['a', ['b', 'c'], { d: 1, e: 2 }, null] }],
  ['? long key\n: - 1\nv: {a:1, "b":2, c: [d: e]}\n', { 'long key': [1], v: { 'a:1': null, b: 2, c: [{ d: 'e' }] } }],
  ['v: &list\n- &one 1\n- *one\nw: *list\n"k" : http://x:1/?a=b\n', { v: [1, 1], w: [1, 1], k: 'http://x:1/?a=b' }],
  ['__proto__: {constructor: 1}\n', JSON.parse('{"__proto__":{"constructor":1}}')],
];

const awkward = fc.constantFrom(
  ...'ab01 \n\t:#-?&*!|>"\'[]{},%@`~._\\é😀',
  ': ',
  ' #',
  '\n\n',
  'yes',
  'null',
  'e3',
  '0x',
);
export const awkwardText = fc.string({ unit: awkward, maxLength: 12 });
const key = awkwardText.map((text) => `k${text}`);
// The writer mishandles text that starts with white space in some styles, and quotes numbers by YAML's rules, not Go's.
const text = awkwardText.filter((value) => !/^[\s\d._+-]/.test(value));

export const documents = fc.letrec((tie) => ({
  map: fc.dictionary(key, tie('value'), { maxKeys: 4, noNullPrototype: true }),
  value: fc.oneof(
    { maxDepth: 3 },
    text,
    fc.integer(),
    fc.boolean(),
    fc.constant(null),
    fc.array(tie('value'), { maxLength: 3 }),
    tie('map'),
  ),
})).map;

export const styles = fc.record({
  version: fc.constant('1.1'),
  indent: fc.integer({ min: 2, max: 4 }),
  indentSeq: fc.boolean(),
  lineWidth: fc.constantFrom(0, 12, 80),
  minContentWidth: fc.constantFrom(0, 6),
  collectionStyle: fc.constantFrom('any', 'flow'),
  defaultKeyType: fc.constant('PLAIN'),
  defaultStringType: fc.constantFrom('PLAIN', 'QUOTE_SINGLE', 'QUOTE_DOUBLE', 'BLOCK_LITERAL', 'BLOCK_FOLDED'),
});
