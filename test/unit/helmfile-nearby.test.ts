// What the plugin `diff` learns from the files around it.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { privateFolder } from '../../src/core/private-folder.ts';
import { fromNearbyHelmfile } from '../../src/declared/helmfile-nearby.ts';
import { showsTime } from '../../src/helm-diff/placeholders.ts';
import { learnSecretsOfUpgrade } from '../../src/helm-diff/secret-values.ts';
import { Masker } from '../../src/secrets/masker.ts';

const CALL = { allowUnreleased: true, resetValues: true, values: ['/tmp/helmfile1/shop-web-values-7bd4b7d7cb'] };
const ADDRESS = 'ref+vault://kv/a#b';
const state = (more = '', name = 'web') => `releases:\n  - name: ${name}\n    chart: ./chart\n${more}`;
const withValues = (entry) => state(`    values:\n      - ${entry}\n`);

function folderOf(files) {
  const { path } = privateFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(join(path, name), text);
  }
  return path;
}

const nearby = (folder, masker = new Masker(), call = CALL) =>
  fromNearbyHelmfile({ name: 'web', namespace: 'shop' }, call, masker, folder, { STAGE: 'canary' });

async function maskedAmong(folder, values, recorded = {}, call = CALL) {
  const masker = new Masker();
  await learnSecretsOfUpgrade(masker, nearby(folder, masker, call), values, [recorded]);
  return [...Object.values(values), ...Object.values(recorded)].filter((text) => masker.wholeValues.has(text));
}

const environment = `environments:\n  default:\n    values:\n      - a: ${ADDRESS}\n---\n`;
for (const [layout, files, calledIn = ''] of [
  ['a template', { 'helmfile.yaml.gotmpl': withValues(`a: ${ADDRESS}`) }],
  ['another name', { 'prod.yaml': withValues(`a: ${ADDRESS}`) }],
  ['helmfile.d', { 'helmfile.d/a.yaml': withValues('../v.yaml'), 'v.yaml': `a: ${ADDRESS}` }],
  ['a helmfile.d further down', { 'deploy/helmfile.d/a.yaml': withValues(`a: ${ADDRESS}`) }],
  [
    'bases',
    { 'helmfile.yaml': 'bases: [parts/a.yaml]', 'parts/a.yaml': withValues('v.yaml'), 'v.yaml': `a: ${ADDRESS}` },
  ],
  [
    'inherit',
    {
      'helmfile.yaml': `templates:\n  all:\n    secrets:\n    - "keys/{{ .Release.Name }}.yaml"\n${state('    inherit: [{template: all}]')}`,
      'keys/web.yaml': 'a: otter',
    },
  ],
  ['an environment', { 'helmfile.yaml': environment + withValues('v.gotmpl'), 'v.gotmpl': 'a: {{ .Values.a }}' }],
  [
    'a file that a template names',
    {
      'helmfile.yaml.gotmpl': withValues('v/{{ .Environment.Name }}.yaml'),
      'v/live.yaml': 'a: ref+file://v/keys.yaml#/a',
      'v/keys.yaml': 'a: otter',
    },
  ],
  [
    'the state above',
    {
      'helmfile.yaml': `helmfiles:\n  - path: a/b.gotmpl\n    values: [{a: "${ADDRESS}"}]`,
      'a/b.gotmpl': withValues('a: {{ .Values.a }}'),
    },
    'a',
  ],
  ['a template beside a plain state', { 'helmfile.yaml': state(), 'b.yaml.gotmpl': withValues(`a: ${ADDRESS}`) }],
])
  test(`a secret is masked, and no more, in ${layout}`, async () => {
    const folder = join(folderOf(files), calledIn);
    assert.deepEqual(await maskedAmong(folder, { a: 'otter', b: 'chart' }), ['otter']);
  });

test('what a template puts together is shown, unless it has an unknown word beside a secret', async () => {
  const values = { host: 'web-canary.example.org', tag: '3f9a1c7e', sum: 'Zq8f3kLm92xPq7Rt', level: 'debug' };
  const template = withValues('host: {{ .Release.Name }}-{{ env "STAGE" }}.example.org');
  const masked = (files, call) => maskedAmong(folderOf(files), values, {}, call);
  assert.deepEqual(await masked({ 'helmfile.yaml.gotmpl': template }), []);
  assert.deepEqual(await masked({ 'helmfile.yaml.gotmpl': environment + template }), [values.sum, values.level]);
  const other = { 'helmfile.d/a.gotmpl': template, 'helmfile.d/b.yaml': state('    secrets: [k.yaml]', 'db') };
  assert.deepEqual(await masked(other), []);
  assert.deepEqual(await masked({}), [values.sum]);
  assert.deepEqual(await masked({}, {}), []);
});

test('a former value is masked though no secret is left, and a setting where Git has a secret at its key', async () => {
  const folder = folderOf({ 'helmfile.yaml': withValues(`{a: "${ADDRESS}", d: plum-jam-toast}`) });
  const recorded = { a: 'otter', b: 'Zq8f3kLm92xPq7Rt', c: 'debug', d: 'plum-jam-toast' };
  for (const step of ['init -q', 'add .', '-c user.name=a -c user.email=a@a.test commit -qm a'])
    execFileSync('git', step.split(' '), { cwd: folder });
  writeFileSync(join(folder, 'helmfile.yaml'), state());
  assert.deepEqual(await maskedAmong(folder, { a: 'blue' }, recorded), [recorded.a, recorded.b]);
  assert.deepEqual(await maskedAmong(folderOf({ 'helmfile.yaml': state() }), {}, { b: recorded.b }), [recorded.b]);
});

for (const [defaults, unfollowed] of [
  ['  syncArgs: ["--set", "a={{ .Values.a }}"]\n  wait: true', ['--set']],
  ['  syncArgs:\n  {{- if .Values.a }}\n  - --set=a=b\n  {{- end }}\n  - --wait', ['--set']],
  ['  syncArgs:\n    - --timeout\n    - {{ .Values.a }}\n  args: [--set=a=b]', []],
  ['  syncArgs: [--set=a=b]\n  diffArgs: [--set=a=b]', []],
  ['  syncArgs: {{ toJson .Values.a }}', ['--(template)']],
])
  test(`syncArgs are read from a base that is a template: ${JSON.stringify(defaults)}`, () => {
    const files = { 'helmfile.yaml': `bases: [a/b.gotmpl]\n${state()}`, 'a/b.gotmpl': `helmDefaults:\n${defaults}` };
    assert.deepEqual(nearby(folderOf(files)).sync.unfollowed, unfollowed);
  });

test('a render shows the time in any usual form, and another time does not count', () => {
  const now = Date.parse('2026-03-04T05:06:07Z');
  const shows = (text) => showsTime(`at: ${text}\n`, now - 1500, now + 200);
  assert.ok(['2026-03-04T05:06:07Z', '20260304140606', '05-06-07', String(now / 1000)].every(shows));
  assert.ok(!['2026-03-04T05:16:07Z', '1700000000', '607'].some(shows));
});
