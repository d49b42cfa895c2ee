import assert from 'node:assert/strict';
import { test } from 'node:test';
import { privateFolder } from '../../src/core/private-folder.ts';
import { secretsOfRelease, secretValueTest } from '../../src/declared/helmfile-secrets.ts';
import { Masker } from '../../src/secrets/masker.ts';

test('a secret that a template of the state has filled in is no plain text', () => {
  const release = { name: 'web', values: [{ colour: 'hush', size: 'small', region: 'north' }] };
  const declaring = (colour) => `colour: ${colour}\nsize: small\n`;
  const [plain, encrypted] = [{}, { secrets: ['keys.yaml'] }].map((more) => ({
    environments: { default: { values: ['env.yaml'], ...more } },
  }));
  const rows = [
    [declaring('{{ .Values.colour }}'), plain, '', false],
    [declaring('hush'), encrypted, '', false],
    [declaring('{{ .Values.colour }}'), encrypted, '', true],
    [declaring('{{ .Values.colour | fetchSecretValue }}'), plain, '', true],
    [declaring('{{ .Values.colour }}'), plain, 'colour: {{ fetchSecretValue "ref+vault://a" }}', true],
    [declaring('{{ exec "./vault.sh" (list) | trim }}'), plain, '', true],
    [declaring('{{ .Values.probe.exec | quote }}'), plain, '', false],
  ];
  for (const [source, state, environment, isMasked] of rows) {
    const { path, write } = privateFolder();
    write('helmfile.yaml.gotmpl', source);
    write('env.yaml', `region: north\n${environment}`);
    const file = `${path}/helmfile.yaml.gotmpl`;
    const text = secretsOfRelease(release, state, file, file).plainText;
    const shown = ['hush', 'small', 'north'].filter((value) => text?.includes(value) !== false);
    assert.deepEqual(shown, [...(isMasked ? [] : ['hush']), 'small', 'north'], source);
  }
});

test('a value from a variable is secret where the name of the variable says so', () => {
  const { path, write } = privateFolder();
  write('helmfile.yaml', 'releases: []');
  write('values.yaml.gotmpl', 'colour: {{ requiredEnv "DB_PASSWORD" }}\ntag: {{ env "TAG" }}');
  const env = { DB_PASSWORD: 'En82hushPw4', TAG: 'v12', UNUSED_PASSWORD: 'postgres' };
  const file = `${path}/helmfile.yaml`;
  const secrets = secretsOfRelease({ values: ['values.yaml.gotmpl'] }, {}, file, file, env);
  const hidden = [env.DB_PASSWORD, `db:${env.DB_PASSWORD}@host`, btoa(env.DB_PASSWORD)];
  assert.deepEqual([...hidden, 'v12', 'postgres'].filter(secretValueTest(secrets, new Masker(), env)), hidden);
});
