import assert from 'node:assert/strict';
import { test } from 'node:test';
import { KnownKinds } from '../../src/compare/known-kinds.ts';
import { printsTime } from '../../src/helm/clock.ts';
import { mayRenderRandomly, RandomValues } from '../../src/helm/random-values.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { configMap, secret } from '../support/objects.ts';

const kinds = new KnownKinds([]);

/** What is left between a third render and `other`, given that the first two differ. */
function differences([first, second, third], other) {
  const examined = new RandomValues([first], [second]).excuse(kinds.compare([third], [other].flat()));
  return examined.flatMap(({ state, reason, findings = [] }) =>
    state && !reason ? [state] : findings.filter((finding) => !finding.reason).map(({ path }) => formatPath(path)),
  );
}

test('a random value is excused, but not its absence nor its neighbour', () => {
  const renders = ['a', 'b', 'c'].map((password) => secret('login', { password, user: 'app' }));
  assert.deepEqual(differences(renders, secret('login', { password: 'd-1', user: 'app' })), []);
  assert.deepEqual(differences(renders, secret('login', { user: 'root' })), ['data.password', 'data.user']);
});

for (const make of [configMap, secret]) {
  test(`a random line does not hide the rest of a file in a ${make().kind}`, () => {
    const file = (salt, rest = 'port: 80') => make('app', { conf: `salt: ${salt}\n${rest}\n` });
    const renders = ['a', 'b', 'c'].map((salt) => file(salt));
    assert.deepEqual(differences(renders, file('d')), []);
    assert.deepEqual(differences(renders, file('d', 'port: 81')), ['data.conf']);
    assert.deepEqual(differences(renders, file('d', 'port: 80\ndebug: true')), ['data.conf']);
  });

  test(`a random word does not hide the rest of its line in a ${make().kind}`, () => {
    const line = (id, host = 'db', name = 'prod') => make('app', { url: `${host}:${id}@${name}?salt=${id}&n=1` });
    const renders = ['a', 'b', 'c'].map((id) => line(id));
    assert.deepEqual(differences(renders, line('d+e')), []);
    for (const other of [line('d', 'db2'), line('d', 'db', 'production')])
      assert.deepEqual(differences(renders, other), ['data.url']);
  });
}

test('an upgrade that changes more than the random part of a file counts, and still rotates it', () => {
  const file = (id, host) => configMap('app', { ini: `instance = ${id}\ndb_host = ${host}\n` });
  const random = new RandomValues([file('b', 'new')], [file('c', 'new')]);
  const reasons = (host) =>
    random.markRotated(kinds.compare([file('a', host)], [file('b', 'new')])[0]).findings.map(({ reason }) => reason);
  assert.deepEqual([reasons('new'), reasons('old')], [['unstable'], [undefined]]);
});

test('words in another order, and another day, are excused', () => {
  for (const texts of [
    ['one,two,six', 'one,six,two', 'one,two,six', 'two,one,six'],
    ['2030-01-02 0301', '2030-01-02 0302', '2030-01-02 0303', '2030-01-01 0900'],
  ]) {
    const renders = texts.map((text) => configMap('app', { text }));
    assert.deepEqual(differences(renders, renders[3]), []);
  }
});

test('a generated certificate may have more lines', () => {
  const pem = (...lines) =>
    secret('tls', { crt: ['-----BEGIN CERTIFICATE-----', ...lines, '-----END CERTIFICATE-----'].join('\n') });
  assert.deepEqual(
    differences([pem('AAAA', 'Zg=='), pem('BBBB', 'Zg=='), pem('CCCC', 'Zg==')], pem('DDDD', 'EEEE', 'Zm8=')),
    [],
  );
});

test('an object with a random name must be there, once', () => {
  const renders = ['run-ab', 'run-ac', 'run-xy'].map((name) => configMap(name));
  assert.deepEqual(differences(renders, configMap('run-qq')), []);
  assert.deepEqual(differences(renders, configMap('other')), ['missing', 'extra']);
  assert.deepEqual(differences(renders, [configMap('run-qq'), configMap('run-rr')]), ['extra']);
});

test('a second render is spared only where no action calls a function of chance or time', () => {
  const mayDiffer = (text, values = {}) =>
    mayRenderRandomly(new Map([['templates/a.yaml', Buffer.from(text)]]), values);
  for (const text of [
    '{{ randAlphaNum 8 }}',
    '{{- $c :=\ngenCA "a" 1 }}',
    '{{ (now).Unix }}',
    '{{ .Values.a | keys }}',
  ])
    assert.ok(mayDiffer(text), text);
  assert.ok(mayDiffer('{{ tpl .Values.a . }}', { a: '{{ uuidv4 }}' }));
  assert.ok(!mayDiffer('# now with keys\n{{/* the date */}}{{ .Values.now }}{{ $values }}'));
});

for (const [template, manifest, expected, name = 'templates/a.yaml'] of [
  ['  stamp: {{ now | unixEpoch }}', 'stamp: 1', true],
  ['{{ if .Values.on }}\n  stamp: {{ now | unixEpoch }}\n{{ end }}', 'a: 1', false],
  ['  off: {{ now }}\n  stamp: {{ now }}', 'stamp: 1', true],
  ['{{ $t := now }}\na: {{ $t }}', 'a: 1', true],
  ['# for now\na: {{ .Values.known }} {{/* now */}}', 'a: 1', false],
  ['{{ now }}', 'a: 1', false, 'templates/NOTES.txt'],
]) {
  test(`${name} with ${JSON.stringify(template)} ${expected ? 'prints' : 'does not print'} the time`, () => {
    const json = { chart: { templates: [{ name, data: Buffer.from(template).toString('base64') }] } };
    assert.equal(printsTime({ json, manifest, hooks: [] }), expected);
  });
}
