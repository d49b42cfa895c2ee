import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import {
  learnSecretValues,
  leavesFromSecrets,
  leavesOfValues,
  valuesOfUnknownOrigin,
} from '../../src/compare/secret-paths.ts';
import { privateFolder } from '../../src/core/private-folder.ts';
import { Checkout } from '../../src/declared/checkout.ts';
import { secretsOfRelease, secretValueTest, withoutSecretVariables } from '../../src/declared/helmfile-secrets.ts';
import { withDiffSuppressed } from '../../src/declared/suppressed.ts';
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
  const hidden = [env.DB_PASSWORD, `db:${env.DB_PASSWORD}@host`, btoa(env.DB_PASSWORD), btoa(`bob:${env.DB_PASSWORD}`)];
  assert.deepEqual([...hidden, 'v12', 'postgres'].filter(secretValueTest(secrets, new Masker(), env)), hidden);
});

test('a value from any other variable is secret, unless it is plainly a setting', () => {
  const [token, sha, name] = ['a81Kd0zPq4Lx7Ymn', '3f9a1c7e5b2d', 'shop-new-cart'];
  const env = { SENTRY: token, BUILD: '9c41e7ab02', GIT_SHA: sha, REGION: 'eu-west-1', APP: name };
  const { path, write } = privateFolder();
  const reads = Object.keys(env).map((variable) => `{{ requiredEnv "${variable}" }}`);
  write('helmfile.yaml.gotmpl', `# UNREAD\n${reads.join('\n')}`);
  Object.assign(env, { UNREAD: 'Zr83kLq0Pw7xNv2c' });
  const file = `${path}/helmfile.yaml.gotmpl`;
  const isSecret = secretValueTest(secretsOfRelease({ name }, {}, file, file, env), new Masker(), env);
  for (const [key, value, expected] of [
    ['colour', token, true],
    ['colour', btoa(token), true],
    ['colour', `https://${token}@example.org/1`, true],
    ['colour', env.BUILD, true],
    ['tag', env.BUILD, false],
    ['colour', sha, false],
    ['colour', env.REGION, false],
    ['colour', name, false],
    ['colour', env.UNREAD, false],
  ])
    assert.equal(isSecret(value, [key]), expected, `${key}: ${value}`);
});

test('a former value may be a secret, unless it plainly is a setting or was committed', async () => {
  const settings = { size: '8Gi', region: 'eu-west-1', host: 'db.example.com', tag: '3f9a1c7e', on: true };
  const [phrase, pin, line] = ['plum-jam-toast', 83920174, 'url = Xk29fjq1'];
  const recorded = { ...settings, phrase, pin, file: `log level = very high\n${line}`, moved: 'Qq81xzv7' };
  const former = valuesOfUnknownOrigin([recorded], [{ file: 'log level = very high', list: ['Qq81xzv7'] }]);
  assert.deepEqual(former, [phrase, String(pin), line]);

  const { path, write } = privateFolder();
  const git = (line) => execFileSync('git', line.split(' '), { cwd: path });
  write('values.yaml', `phrase: ${phrase}`);
  write('pin.txt', String(pin));
  for (const step of ['init -q', 'add .', '-c user.name=a -c user.email=a@a.test commit -qm a']) git(step);
  write('untracked.yaml', line);
  assert.deepEqual(await Checkout.at(path).committedAmong(former), [phrase]);
});

test('a base64 token is masked whole where it holds a known secret', () => {
  const masker = new Masker(true);
  masker.learnWhole('En82hushPw4');
  for (const token of ['b:', 'bo:', 'bob:'].map((user) => btoa(`${user}En82hushPw4@db`)))
    for (const text of [token, btoa(token)]) assert.match(masker.knownSecrets(`as ${text} here`), /^as \W.*\W here$/);
  assert.equal(masker.knownSecrets(btoa('bob:nothing-here')), btoa('bob:nothing-here'));
});

test('under suppressDiff a release keeps its names and risk classes, and no value or field', () => {
  const differences = [{ path: 'data.hushed', change: 'modified', from: 'hush-1', to: 'hush-2' }];
  const ref = { kind: 'ConfigMap', name: 'settings' };
  const objects = [{ ...ref, status: 'changed', differences, expected: differences, content: { data: 'hush' } }];
  const attention = [{ id: 'image', object: ref, message: 'to hush:2', remedy: 'keep hush:1' }];
  const upgrade = { attention, defaults: differences, objects, hooks: objects, crds: objects };
  const shown = withDiffSuppressed({ objects, hooks: objects, values: differences, notes: ['hush'], upgrade });
  assert.doesNotMatch(JSON.stringify(shown), /hush/);
  assert.deepEqual([shown.upgrade.attention[0].id, shown.upgrade.objects[0].name], ['image', 'settings']);
});

test("a piece of a secret variable is masked in helmfile's error, and no more", () => {
  for (const [DB_PASSWORD, before, piece, after] of [
    ['*Lk77starPw', "yaml: unknown anchor '", 'Lk77starPw', "' referenced"],
    ['*x7-q!rest', "yaml: unknown anchor '", 'x7-q', "' referenced"],
    ['k9$v-2w-long', 'cannot unmarshal !!str `', 'k9$v-2w', '...` into int'],
    ['{Lk78bracePw}', 'line 6: field ', 'Lk78bracePw', ' not found'],
  ]) {
    const shown = withoutSecretVariables(before + piece + after, new Masker(), { DB_PASSWORD, STAGE: 'referenced' });
    assert.equal(shown, `${before}(masked)${after}`);
  }
});

test('the values inside a secret text are masked, and not its keys or the names of variables', () => {
  const secret = 'Zq8-h7Tw!p0sKe4';
  const env = `- name: MAIL_RELAY\n  value: ${secret}\n`;
  const shown = (leaves) => {
    const masker = new Masker();
    learnSecretValues(masker, leaves, []);
    return masker.knownSecrets(`MAIL_RELAY ${secret}`);
  };
  for (const text of [
    env,
    `{{- if .Values.mail }}\n${env}- name: HOST\n  value: {{ .Release.Name }}-db\n{{- end }}`,
    JSON.stringify({ MAIL_RELAY: [secret] }),
    `# mail\nMAIL_RELAY=${secret}\nA=b`,
    `export MAIL_RELAY="${secret}"`,
    `file: |\n  MAIL_RELAY=${secret}\n  A=b`,
  ])
    assert.equal(shown(leavesOfValues({ text })), 'MAIL_RELAY (masked)', text);
  const filledIn = leavesFromSecrets({ values: { text: `${env}- Xk29fjq1` }, fromSecrets: [] }, ['Xk29fjq1']);
  assert.equal(shown(filledIn), `MAIL_RELAY ${secret}`);
});
