import assert from 'node:assert/strict';
import { test } from 'node:test';
import { learnWrittenSecrets } from '../../src/declared/written-secrets.ts';
import { Masker } from '../../src/secrets/masker.ts';

const VALUE = 'Zq83hushVal';
const generating = (fields) => ({ 'a/kustomization.yaml': `secretGenerator: [{name: g, ${fields}}]` });
const patching = (patch) => ({ 'kustomization.yaml': JSON.stringify({ patches: [patch] }) });

test('what files spell out for a Secret is known, though nothing was built', () => {
  const rows = [
    generating(`literals: [A=${VALUE}, DEBUG]`),
    generating(`literals: ['A="${VALUE}"']`),
    generating(`literals: [${VALUE}]`),
    { ...generating('envs: [../b.env]'), 'b.env': `# note\nA=${VALUE}\r\n` },
    { ...generating('files: [key=b.txt]'), 'a/b.txt': `${VALUE}\n` },
    { 'g.yaml': `{apiVersion: builtin, kind: SecretGenerator, literals: [A=${VALUE}]}` },
    { 's.yaml': `{kind: Secret, data: {a: ${btoa(VALUE)}}}` },
    { 's.yaml': `kind: Secret\nstringData:\n  a: *${VALUE}\n` },
    patching({ patch: `{kind: Secret, stringData: {a: ${VALUE}}}` }),
    patching({ target: { kind: 'Secret' }, patch: `[{op: add, path: /stringData/a, value: ${VALUE}}]` }),
    { ...patching({ target: { kind: 'Secret' }, path: 'p.yaml' }), 'p.yaml': `stringData: {a: ${VALUE}}` },
  ];
  const shown = (files) => {
    const masker = new Masker();
    learnWrittenSecrets(new Set(Object.keys(files)), (path) => files[path], masker);
    return masker.knownSecrets(`saw ${VALUE}`);
  };
  for (const files of rows) assert.equal(shown(files), 'saw (masked)', JSON.stringify(files));
  const plain = `configMapGenerator: [{name: c, literals: [A=${VALUE}]}]\nsecretGenerator: []`;
  assert.equal(shown({ 'kustomization.yaml': plain }), `saw ${VALUE}`);
});

test("kustomize's errors keep their cause, and lose what they quote", () => {
  const rows = [
    [
      'literal sources [A=ab B=two\nlines DEBUG]: invalid literal source DEBUG, expected key=value',
      'literal sources (not shown): invalid literal source (not shown), expected key=value',
    ],
    ['literal sources [A=ab B=two', 'literal sources (not shown)'],
    [
      '[a.env]: line [66 61 90 255] has invalid utf8 bytes : B=Z',
      '[a.env]: line (not shown) has invalid utf8 bytes : (not shown)',
    ],
    ['options.index 4 is out of bounds for value ab', 'options.index 4 is out of bounds for value (not shown)'],
    [
      'with config: `\npatch: ab\ntarget:\n  kind: Secret\n`: unable to parse SM or JSON patch from [patch: "ab"]',
      'with config: (not shown): unable to parse SM or JSON patch from (not shown)',
    ],
  ];
  for (const [said, shown] of rows) assert.equal(new Masker().failure(said), shown);
});
