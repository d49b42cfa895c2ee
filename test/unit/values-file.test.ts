import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { Masker } from '../../src/secrets/masker.ts';
import { assigned } from '../../src/values/assignments.ts';
import { bindingsOf, marker } from '../../src/values/markers.ts';
import { holdsSecret } from '../../src/values/secret-values.ts';
import { valuesInFile, withAssignments } from '../../src/values/values-file.ts';
import { SEED } from '../support/random.ts';

const set = (key, value) => ({ path: key.split('.'), value });

const EDITS = [
  ['a new file', '', [set('image.tag', '1.10')], 'image:\n  tag: "1.10"\n'],
  ['a file of comments alone', '# production', [set('a', 'on')], '# production\na: "on"\n'],
  ['an empty map', '{}\n', [set('a', 1)], 'a: 1\n'],
  [
    'comments, blank lines, quotes and spacing',
    "# top\n\n\nb:   [1,  2]   # odd\nimage:\n    # why\n    tag: 'v1' # pinned\n    name: web\n\n# end\n",
    [set('image.tag', 'v2'), set('image.pull', 'Always')],
    "# top\n\n\nb:   [1,  2]   # odd\nimage:\n    # why\n    tag: 'v2' # pinned\n    name: web\n    pull: Always\n\n# end\n",
  ],
  ['a first item that goes', 'a:\n  # one\n  - 1\n  # two\n  - 2\n', [set('a', [2])], 'a:\n  # two\n  - 2\n'],
  ['a first item that moves', 'a:\n  # one\n  - 1\n', [set('a', [0, 1])], 'a:\n  - 0\n  # one\n  - 1\n'],
  ["a list's own comment", 'a: # all\n  - 1\n  - 2\n', [set('a', [2])], 'a: # all\n  - 2\n'],
  ['a first key that goes', 'a:\n  # one\n  b: 1\n  c: 2\n', [set('a.b')], 'a:\n  c: 2\n'],
  ['CRLF', 'a: 1\r\nb: 2\r\n', [set('a', 3)], 'a: 3\r\nb: 2\r\n'],
  [
    'numbers and words that Helm reads in its own way',
    'mode: 0644\nflag: yes\nbig: 1e3\n',
    [set('a', 1)],
    'mode: 0644\nflag: yes\nbig: 1e3\na: 1\n',
  ],
  [
    'a list with comments',
    'env:\n# first\n- name: A # a\n  value: a\nz: 1\n',
    [
      set('env', [
        { name: 'A', value: 'a' },
        { name: 'B', value: '2' },
      ]),
    ],
    'env:\n# first\n- name: A # a\n  value: a\n- name: B\n  value: "2"\nz: 1\n',
  ],
  [
    'an empty value',
    'resources: {}\nb:\n',
    [set('resources.cpu', 1), set('b.c', 1)],
    'resources:\n  cpu: 1\nb:\n  c: 1\n',
  ],
  [
    'comments stay with their items when a list shifts',
    'env:\n  - name: A # a\n  - name: B # b\n  - name: C # c\n    value: 1\n',
    [set('env', [{ name: 'B' }, { name: 'C', value: 2 }, { name: 'D' }])],
    'env:\n  - name: B # b\n  - name: C # c\n    value: 2\n  - name: D\n',
  ],
  ['a key that Helm reads as true', 'on: 1\n', [set('true', 2), set('on', 3)], 'on: 2\n"on": 3\n'],
  ['a removal', 'a:\n  b: 1\n  c: 2\n', [set('a.b', undefined), set('x.y', undefined)], 'a:\n  c: 2\n'],
  ['an alias', 'a: &r\n  cpu: 1\nb: *r\n', [set('b.cpu', 2)], 'a: &r\n  cpu: 1\nb:\n  cpu: 2\n'],
  ['an anchor', 'a: &r\n  cpu: 1\nb: *r\n', [set('a.cpu', 2)], 'a: &r\n  cpu: 2\nb:\n  cpu: 1\n'],
  ['a merge key', 'a: &r\n  cpu: 1\nb:\n  <<: *r\n', [set('b.cpu', 2)], 'a: &r\n  cpu: 1\nb:\n  <<: *r\n  cpu: 2\n'],
  [
    'an anchor that is merged',
    'a: &r\n  tag: &t x # pin\n  n: 1\n  m: {p: 1}\nb:\n  <<: *r\n',
    [set('a.tag', 'z'), set('b.m.p', 2)],
    'a: &r\n  tag: &t z # pin\n  n: 1\n  m: {p: 1}\nb:\n  <<: *r\n  tag: x\n  m:\n    p: 2\n',
  ],
  ['an anchor and its alias alike', 'a: &t 1\nb: *t\n', [set('a', 2), set('b', 2)], 'a: &t 2\nb: *t\n'],
  ['an anchor that goes', 'a: &t 1\nb: *t\n', [set('a', undefined)], 'b: 1\n'],
  [
    'a merge that gives too much',
    'a: &r\n  p: 1\nb:\n  <<: *r\n',
    [set('a.q', 2)],
    'a: &r\n  p: 1\n  q: 2\nb:\n  p: 1\n',
  ],
  ['a block that ends the file', 'a: 1\nnote: |\n  abc', [set('b', 2)], 'a: 1\nnote: |-\n  abc\nb: 2\n'],
  ['what Helm takes for a line break', 'a: 1\n', [set('b', 'x\u0085y')], 'a: 1\nb: "x\\u0085y"\n'],
  [
    'JSON',
    '{\n    "a": {"b": 1},\n    "c": null,\n    "d": 1\n}\n',
    [set('c.e', 'x'), set('d', undefined)],
    '{\n    "a": {"b": 1},\n    "c": {\n        "e": "x"\n    }\n}\n',
  ],
  ['JSON on one line', '{"a":1}', [set('a', null), set('b', [2])], '{"a":null,"b": [2]}'],
  ['a text of several lines', 'conf: |\n  a=1\n  b=2\n', [set('conf', 'a=1\nb=3\n')], 'conf: |\n  a=1\n  b=3\n'],
];

for (const [name, before, assignments, after] of EDITS)
  test(`writing values: ${name}`, () => assert.equal(withAssignments(before, 'f.yaml', assignments), after));

test('a new file is JSON by its name', () =>
  assert.equal(withAssignments('', 'f.json', [set('a', 1)]), '{\n  "a": 1\n}\n'));

test('a file that holds no values is refused by its name', () => {
  assert.throws(() => withAssignments('- a\n', 'f.yaml', [set('a', 1)]), /f\.yaml is no values file/);
  assert.throws(() => valuesInFile('a: 1\n---\na: 2\n', 'f.yaml'), /line 3: .* Helm 3 ignores/);
  assert.throws(() => withAssignments('a: [\n', 'f.yaml', [set('a', 1)]), /f\.yaml: line/);
});

test('Helm reads from an edited file exactly the values that were set', () => {
  const key = fc.constantFrom('a', 'b', 'on', '1', 'x.y/z');
  const scalar = fc.oneof(
    fc.string(),
    fc.integer(),
    fc.boolean(),
    fc.constantFrom(null, 'no', '010', '1_0', 'a\nb', ' a\n'),
  );
  const assignment = fc.record({
    path: fc.array(key, { minLength: 1, maxLength: 3 }),
    value: fc.oneof(scalar, fc.array(scalar)),
  });
  fc.assert(
    fc.property(fc.array(assignment, { minLength: 1, maxLength: 6 }), (assignments) => {
      const text = assignments.reduce(
        (file, one) => withAssignments(file, 'f.yaml', [one]),
        '# mine\n\nkept: 1 # too\n',
      );
      assert.deepEqual(structuredClone(valuesInFile(text, 'f.yaml')), assigned({ kept: 1 }, assignments));
      assert.match(text, /^# mine\n\nkept: 1 # too\n/);
    }),
    { seed: SEED, numRuns: 200 },
  );
});

test('a marker is bound to what stands in its place', () => {
  const text = fc.stringMatching(/^[a-z:/=. -]{0,12}$/);
  fc.assert(
    fc.property(text, text, text, (before, value, after) => {
      const [binding] = bindingsOf(
        { args: ['run', before + marker(0) + after] },
        { args: ['run', before + value + after] },
      );
      assert.equal(binding?.get(marker(0)) ?? 'run', before + value + after === 'run' ? 'run' : value);
    }),
    { seed: SEED },
  );
});

const into = (kind, path, to) => [{ ref: { kind }, change: { path: path.split('.'), to } }];
const password = { name: 'DB_PASSWORD', value: 'Correct-Horse-7' };
const SECRETS = [
  ['by its key', set('auth.password', 'otter'), into('ConfigMap', 'data.a', 'otter'), {}, true],
  ['by the Secret that it is in', set('a', 'b'), into('Secret', 'data.a', 'Yg=='), {}, true],
  [
    'by the field that it is in',
    set('a', 'otter'),
    into('ConfigMap', 'data.conf', 'x: 1\npassword: otter\n'),
    {},
    true,
  ],
  ['in a list', set('env', [password]), [], {}, true],
  [
    'not where the file has it already',
    set('env', [password, { name: 'A', value: 'a' }]),
    [],
    { env: [password] },
    false,
  ],
  ['not beside one', set('workers', 2), into('ConfigMap', 'data.conf', 'workers: 2\npassword: otter123\n'), {}, false],
  ['not the name of a Secret', set('envSecret', 'more'), into('Pod', 'secretRef.name', 'more'), {}, false],
  ['not a switch', set('a', true), into('Secret', 'data.a', 'Yg=='), {}, false],
];

for (const [name, assignment, edits, fileValues, expected] of SECRETS)
  test(`a secret: ${name}`, () => assert.equal(holdsSecret(assignment, edits, fileValues, new Masker()), expected));

test('an alias that becomes a copy is named', () => {
  const copies = [];
  withAssignments('a: &t 1\nb: *t\n', 'values.yaml', [set('a', 2)], (...copy) => copies.push(copy));
  assert.deepEqual(copies, [[['b'], 't']]);
});
