// From two sets of objects to helm-diff's formats, with no cluster.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { manifestDocuments } from '../../src/helm-diff/documents.ts';
import { toEntries } from '../../src/helm-diff/entries.ts';
import { changedPairs, withRecorded, withRenames } from '../../src/helm-diff/pairs.ts';
import { withoutRandomValues } from '../../src/helm-diff/placeholders.ts';
import { unifiedLines } from '../../src/helm-diff/unified.ts';
import { ENTRY_FORMATS, renderEntries } from '../../src/report/helm-diff/formats.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { base64, configMap, deployment, secret } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

import { assertFits } from '../support/schemas.ts';

const namespace = 'shop';
const side = (objects) =>
  typeof objects === 'string' ? manifestDocuments({ manifest: objects }) : objects.map((object) => ({ object }));

function shown(before, after, { format = 'diff', renames = 0, showSecrets = false, decodesSecrets, ...view } = {}) {
  const masker = Object.assign(new Masker(), { showSecrets });
  const [from, to] = [side(before), side(after)];
  masker.learnObjects([...from, ...to].map(({ object }) => object));
  const entries = toEntries(withRenames(changedPairs(from, to, { namespace }), renames), {
    namespace,
    masker,
    decodesSecrets,
  });
  const text = renderEntries(entries, format, {
    colour: false,
    context: -1,
    hiddenKinds: [],
    hiddenLines: [],
    ...view,
  });
  if (format === 'json' || format === 'structured') assertFits(`helm-diff-${format}`, JSON.parse(text));
  return text;
}

const annotated = (name, annotations) => configMap(name, {}, { annotations });
const [blue, red] = [configMap(), configMap('settings', { colour: 'red' })];
const hook = annotated('settings', { 'helm.sh/hook': 'pre-install' });
const CHANGES = {
  'a comment, quotes, line ends and the order of keys': [
    'kind: ConfigMap\napiVersion: v1\nmetadata: {name: a}\ndata: {x: y1, z: w}',
    '# new\r\napiVersion: "v1"\r\nkind: ConfigMap\r\ndata:\r\n  z: w\r\n  x: y1\r\nmetadata: {name: a}',
    [],
  ],
  'stringData that becomes data': [[secret('a', { k: 'v' })], [{ ...secret('a', {}), data: { k: base64('v') } }], []],
  'a kept object that leaves the chart': [[annotated('a', { 'helm.sh/resource-policy': 'keep' })], [], []],
  'a new version of one group': [[{ ...deployment(), apiVersion: 'apps/v1beta2' }], [deployment()], ['MODIFY web']],
  'a namesake of a hook': [[blue, hook], [red, hook], ['MODIFY settings']],
  'a base name': [
    [annotated('a-1', { 'helm-diff/base-name': 'a' })],
    [annotated('a-2', { 'helm-diff/base-name': 'a' })],
    ['MODIFY a'],
  ],
  'a new name': [[configMap('a')], [configMap('b')], ['REMOVE a', 'ADD b']],
  'a new name, under --find-renames': [[configMap('a')], [configMap('b')], ['MODIFY a'], { renames: 0.5 }],
  'too much for a rename': [[configMap('a')], [configMap('b')], ['REMOVE a', 'ADD b'], { renames: 0.1 }],
  'a change in hidden lines alone': [[blue], [red], ['MODIFY_SUPPRESSED settings'], { hiddenLines: [/colour/] }],
};
for (const [name, [before, after, expected, options]] of Object.entries(CHANGES)) {
  test(`what counts: ${name}`, () => {
    const entries = JSON.parse(shown(before, after, { ...options, format: 'json' }));
    assert.deepEqual(
      entries.map(({ change, name }) => `${change} ${name}`),
      expected,
    );
  });
}

test('what stands in the place of a secret in any version of an object is masked', () => {
  const having = (image, entry) => ({
    ...deployment(),
    spec: {
      template: {
        spec: {
          containers: [
            {
              name: 'a',
              image,
              env: [
                { name: 'RELAY', ...entry },
                { name: 'MODE', value: 'fast' },
              ],
            },
          ],
        },
      },
    },
  });
  const ref = { valueFrom: { secretKeyRef: { name: 'outside', key: 'k' } } };
  for (const value of ['Hot1fix9Wwe', 'abc']) {
    const literal = { value };
    const rows = {
      'a literal becomes a reference': [undefined, literal, ref],
      'a reference becomes a literal': [undefined, ref, literal],
      'a live literal stays as context': [undefined, literal, literal, ref],
      'only the record has the reference': [ref, literal, literal, {}],
      'the object is removed': [ref, literal],
      'the record has a known secret': [{ value: 'Known7secret' }, literal, literal],
    };
    for (const [name, [recorded, before, after, rendered]] of Object.entries(rows)) {
      const masker = new Masker();
      masker.learnSecret('Known7secret');
      const document = (image, entry) => entry && { object: having(image, entry) };
      const pair = {
        before: document('x:1', before),
        after: after && { ...document('x:2', after), rendered: document('x:2', rendered) },
      };
      const pairs = withRecorded([pair], recorded ? [document('x:1', recorded)] : [], namespace);
      const text = JSON.stringify(toEntries(pairs, { namespace, masker }));
      assert.ok(!text.includes(value) && text.includes('(masked') && text.includes('"fast"'), `${name}: ${text}`);
    }
  }
});

const HEADER = 'shop, settings, ConfigMap (v1)';
const TEXTS = [
  [
    {},
    `${HEADER} has changed:\n  apiVersion: v1\n  data:\n-   colour: blue\n+   colour: red\n  kind: ConfigMap\n  metadata:\n    name: settings\n`,
  ],
  [{ context: 1 }, `${HEADER} has changed:\n...\n  data:\n-   colour: blue\n+   colour: red\n  kind: ConfigMap\n...\n`],
  [
    { hiddenKinds: ['ConfigMap'] },
    `${HEADER} has changed:\n+ Changes suppressed on sensitive content of type ConfigMap\n`,
  ],
  [
    { format: 'simple' },
    `${HEADER} to be changed.\nPlan: 0 to add, 1 to change, 0 to destroy, 0 to change ownership.\n`,
  ],
  [{ format: 'dyff' }, `${HEADER} has changed:\n  data.colour\n-   blue\n+   red\n`],
];
for (const [options, text] of TEXTS)
  test(`the text with ${JSON.stringify(options)}`, () => assert.equal(shown([blue], [red], options), text));

test('without changes, only the formats that are parsed print their empty form', () => {
  const texts = ['diff', 'dyff', 'json', 'structured'].map((format) => shown([blue], [blue], { format }));
  assert.deepEqual(texts, ['', '', '[]\n', '[]\n']);
});

test('structured names each field, with lists by position', () => {
  const after = deployment({ container: { image: 'shop/web:2', args: ['a'] }, spec: { replicas: 0 } });
  const [{ changes, ...entry }] = JSON.parse(
    shown([deployment({ spec: { paused: true } })], [after], { format: 'structured' }),
  );
  assert.deepEqual(entry, {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    namespace,
    name: 'web',
    changeType: 'MODIFY',
    resourceStatus: { oldExists: true, newExists: true },
  });
  assert.deepEqual(changes, [
    { path: 'spec', field: 'paused', change: 'remove', oldValue: true },
    { path: 'spec', field: 'replicas', change: 'add', newValue: 0 },
    { path: 'spec.template.spec.containers[0].args', field: '0', change: 'add', newValue: 'a' },
    {
      path: 'spec.template.spec.containers[0]',
      field: 'image',
      change: 'replace',
      oldValue: 'shop/web:1',
      newValue: 'shop/web:2',
    },
  ]);
});

test('no format shows a secret, wherever it stands, and each changed key is marked', () => {
  const [one, two] = ['correct-horse-1', 'correct-horse-2'];
  const objects = (first, url) => [
    secret('login', { first, second: two, third: url }),
    configMap('settings', { url: `db?x=${url}` }),
  ];
  const [before, after] = [objects(one, 'battery-staple-1'), objects(two, 'battery-staple-2')];
  for (const format of ENTRY_FORMATS)
    assert.doesNotMatch(shown(before, after, { format }), /horse|staple|Y29ycmVj|YmF0dGVy/, format);
  assert.match(shown(before, after), /^\+ {3}first: \(masked, changed\)\n {4}second: \(masked\)$/m);
  assert.match(shown(before, after, { showSecrets: true }), new RegExp(`first: ${base64(two)}`));
  assert.match(shown(before, after, { showSecrets: true, decodesSecrets: true }), /first: correct-horse-2/);
});

test('control characters cannot drive the terminal', () => {
  assert.ok(!shown([], [configMap('a\u001b[2J', { b: '\u001b[2J\u202e' })]).includes('\u001b'));
});

test('what two renders disagree on gives way to a placeholder', () => {
  const render = (made) =>
    side([
      configMap(`job-${made}`, {
        file: `a: 1\nb: ${made}\n`,
        ca: `x\n-----BEGIN A-----\nsame\n${made}\n-----END A-----`,
      }),
    ]);
  const [first, second] = [render('abc'), render('abd')];
  const [{ after }] = withoutRandomValues(changedPairs([], first, { namespace }), first, second, new Masker());
  assert.deepEqual(after.object, configMap('job-(random)', { file: 'a: 1\nb: (random)\n', ca: 'x\n(random)' }));
});

test('a placeholder hides nothing beside it, and what stays of a secret is masked', () => {
  const render = (made) =>
    side([
      configMap('a', { url: `id=${made} db=staging,salt=${made}/2`, copy: `Hd4sT9uJe6Wa-${made}` }),
      secret('b', { key: `Hd4sT9uJe6Wa-${made}` }),
    ]);
  const [first, masker] = [render('abc'), new Masker()];
  const pairs = withoutRandomValues(changedPairs([], first, { namespace }), first, render('x+y'), masker);
  assert.equal(pairs[0].after.object.data.url, 'id=(random) db=staging,salt=(random)/2');
  assert.equal(pairs[1].after.object.data.key, base64('Hd4sT9uJe6Wa-(random)'));
  assert.doesNotMatch(JSON.stringify(toEntries(pairs, { namespace, masker })), /Hd4s/);
});

test('both texts can be read back from their unified lines', () => {
  const lines = fc.array(fc.constantFrom('a', 'b', 'c', 'd', ''), { maxLength: 30 });
  const property = fc.property(lines, lines, (before, after) => {
    const without = (other) => unifiedLines(before, after).flatMap(({ sign, text }) => (sign === other ? [] : text));
    assert.deepEqual([without('+'), without('-')], [before, after]);
  });
  fc.assert(property, { seed: SEED });
});

test('no format shows what stands on a suppressed line', () => {
  const having = (word) => [
    configMap('settings', { ref: `hush-${word}`, file: `size: ${word}\nref: hush-${word}\n`, other: word }),
    deployment({ container: { args: [`--ref=hush-${word}`, word] } }),
  ];
  for (const format of ENTRY_FORMATS) {
    const text = shown(having('one'), having('two'), { format, hiddenLines: [/ref[:=]/] });
    assert.doesNotMatch(text, /hush/, format);
    if (['diff', 'dyff', 'structured'].includes(format)) assert.match(text, /size: two/, format);
  }
});

test('a predicted write that leaves an object as it is has no entry', () => {
  const pairs = [configMap(), red].map((object) => ({ before: { object: blue }, after: { object } }));
  assert.deepEqual(
    pairs.map((pair) => toEntries([pair], { namespace, masker: new Masker() }).length),
    [0, 1],
  );
});
