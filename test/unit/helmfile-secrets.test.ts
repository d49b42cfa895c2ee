import assert from 'node:assert/strict';
import { test } from 'node:test';
import { privateFolder } from '../../src/core/private-folder.ts';
import { textBesideSecrets } from '../../src/declared/helmfile-secrets.ts';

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
  ];
  for (const [source, state, environment, isMasked] of rows) {
    const { path, write } = privateFolder();
    write('helmfile.yaml.gotmpl', source);
    write('env.yaml', `region: north\n${environment}`);
    const file = `${path}/helmfile.yaml.gotmpl`;
    const text = textBesideSecrets(release, state, file, file);
    const shown = ['hush', 'small', 'north'].filter((value) => text?.includes(value) !== false);
    assert.deepEqual(shown, [...(isMasked ? [] : ['hush']), 'small', 'north'], source);
  }
});
