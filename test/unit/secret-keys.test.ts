import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Masker } from '../../src/secrets/masker.ts';

const GENERATED = [
  '9f8e7d6c5b4a39281706f5e4d3c2b1a0',
  'Xk29fLq8Zr71mWp4Tn6Vb3Yc',
  'k3jxhqpz8wmvb2rt5qoe',
  '3f2b8c1e-7a4d-4e9b-b6c2-91d05e8f7a3c',
  'ak_live_Zr71mWp4Tn6Vb3Yc',
  'Xk29fLq8-Zr71mW_p4Tn6Vb3',
];
const ORDINARY = [
  'postgres',
  'readOnlyUserName',
  'elasticsearch7reader',
  'web-config-7f9c8d6b5k',
  'OAUTH2_CLIENT_V2',
  '123456789012.dkr.ecr.us-east-1.amazonaws.com',
];
const FORMATS = {
  yaml: (name, key) => `${name}:\n  ${key}: true\n`,
  'nested yaml': (name, key) => `${name}:\n  prod:\n    "${key}": {write: true}\n`,
  'yaml with templates': (name, key) => `${name}:\n{{- if .on }}\n  ${key}: true\n{{- end }}\n`,
  json: (name, key) => JSON.stringify({ [name]: { [key]: true } }),
  'json in yaml': (name, key) => `file: '${JSON.stringify({ [name]: { [key]: true } })}'`,
  toml: (name, key) => `[${name}]\n"${key}" = true\n`,
  'toml table': (name, key) => `[${name}.${key}]\nwrite = true\n`,
  ini: (name, key) => `[${name}]\n${key} = yes\n`,
  properties: (name, key) => `app.${name}.${key}=yes\n`,
  hcl: (name, key) => `${name} = {\n  "${key}" = true\n}\n`,
  nginx: (name, key) => `map $http_${name} $allowed {\n  "${key}" 1;\n}\n`,
};

const viewsOf = (name, key, masker = new Masker()) => ({
  ...Object.fromEntries(Object.entries(FORMATS).map(([format, write]) => [format, masker.text(write(name, key))])),
  path: masker.path(['spec', name, key, 'write']),
  values: JSON.stringify(masker.value('', [], { [name]: { [key]: true } })),
  resource: JSON.stringify(masker.value('Gateway', ['spec', name], { [key]: true })),
  file: masker.value('ConfigMap', ['data', `${name}.yaml`], `${key}: true\n`),
});

test('a key is masked where it looks generated and lies under a sensitive name', () => {
  for (const [name, keys, isShown] of [
    ['api_keys', GENERATED, false],
    ['tokens', GENERATED, false],
    ['tokens', ORDINARY, true],
    ['dashboards', GENERATED, true],
  ])
    for (const key of keys)
      for (const [view, text] of Object.entries(viewsOf(name, key)))
        assert.equal(text.includes(key), isShown, `${view}: ${text}`);
});

test('masked keys stay apart, and one that changed shows as changed', () => {
  const [a, b] = GENERATED;
  const masker = new Masker();
  assert.equal(Object.keys(masker.value('', ['apiKeys'], { [a]: true, [b]: true })).length, 2);
  assert.deepEqual(masker.change('', { path: ['apiKeys'], from: { [a]: true }, to: { [b]: true } }), {
    from: { '(masked)': true },
    to: { '(masked, changed)': true },
  });
  masker.learnValues({ apiKeys: { [a]: true } });
  assert.equal(masker.text(`allow ${a};`), 'allow (masked);');
});
