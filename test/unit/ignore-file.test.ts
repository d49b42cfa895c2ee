import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { findChanges } from '../../src/compare/changes.ts';
import { isIgnored, ruleFor, ruleForObject } from '../../src/compare/ignore.ts';
import { parseIgnoreFile } from '../../src/compare/ignore-file.ts';
import { fitsPin, lastHandEditOf, lastWriteOf, pinFor } from '../../src/compare/pins.ts';
import { requireObjectsNamed } from '../../src/drift/rule-flags.ts';
import { withAcceptedRules } from '../../src/revert/ignore-file-edit.ts';
import { doubtfulWordsIn } from '../../src/secrets/plain-words.ts';

const sample = (version) => readFileSync(new URL(`../fixtures/ignore-v${version}.yaml`, import.meta.url), 'utf8');
const ref = (object) => ({
  apiVersion: 'v1',
  kind: object.split('/')[0],
  name: object.split('/')[1],
  namespace: 'shop',
});
const covers = (rules, object, path, finding) =>
  ruleFor(rules, 'web', ref(object), { path: path.split('.'), change: 'modified', ...finding }) !== undefined;

test('version 2 of the ignore file opens, and each pin covers its own value alone', () => {
  const rules = parseIgnoreFile(sample(2), 'ignore-v2.yaml');
  const write = (time) => ({ write: { byManager: `kubectl-edit at 2025-01-01T00:00:${time}Z` } });
  const pins = [
    ['Deployment/web', 'spec.replicas', { to: 5 }, { to: 6 }],
    ['ConfigMap/settings', 'data.banner', { to: 'x'.repeat(300) }, { to: 'x'.repeat(301) }],
    ['ConfigMap/settings', 'data.size', { change: 'removed' }, { to: '2' }],
    ['Secret/login', 'data.password', write('00'), write('01')],
  ];
  for (const [object, path, accepted, other] of pins) {
    assert.deepEqual([covers(rules, object, path, accepted), covers(rules, object, path, other)], [true, false], path);
    assert.equal(isIgnored(rules, 'web', ref(object), path), false, 'a pin hides nothing but drift');
  }
  assert.ok(ruleForObject(rules, 'web', ref('Job/seed'), 'missing'));
  assert.equal(ruleForObject(rules, 'web', ref('Job/seed'), 'unchecked'), undefined);
  assert.equal(covers(rules, 'ConfigMap/scratch', 'data.any', { to: 'thing' }), true);
  assert.equal(covers(rules, 'ConfigMap/settings', 'data.colour', { to: 'red' }), false, 'it has expired');
});

test('an accepted extra object is drift again after the next hand edit', () => {
  const editOf = (...writers) =>
    lastHandEditOf({ metadata: { managedFields: writers.map(([manager, time]) => ({ manager, time })) } });
  const edits = [
    editOf(['helm', '1'], ['kube-controller-manager', '2']),
    editOf(['helm', '1'], ['kubectl-edit', '2']),
    editOf(['helm', '1'], ['kubectl-edit', '3']),
  ];
  for (const accepted of edits) {
    const text = withAcceptedRules('', 'a.yaml', [{ kind: 'Role', name: 'left', state: 'extra', write: accepted }]);
    const rules = parseIgnoreFile(text, 'a.yaml');
    assert.match(text, accepted ? /^version: 3/ : /^version: 2/);
    assert.deepEqual(
      edits.filter((edit) => ruleForObject(rules, 'web', ref('Role/left'), 'extra', edit)),
      [accepted],
    );
  }
});

test("where a manager's time may stand still, a secret is pinned to the object's version", () => {
  const author = { manager: 'kubectl-edit', entry: { time: '2025-01-01T00:00:00Z' } };
  const writeTo = (section, metadata) => ({
    change: 'modified',
    write: lastWriteOf({ metadata: { uid: 'a', generation: 2, resourceVersion: '7', ...metadata } }, [section], author),
  });
  const cases = [
    ['a new status', 'spec', {}, { resourceVersion: '8' }, true],
    ['a new spec', 'spec', {}, { resourceVersion: '8', generation: 3 }, false],
    ['a namesake', 'spec', {}, { resourceVersion: '8', uid: 'b' }, false],
    ['a new annotation', 'metadata', {}, { resourceVersion: '8' }, false],
    ['new data', 'data', { generation: undefined }, { resourceVersion: '8', generation: undefined }, false],
  ];
  for (const [name, section, before, after, holds] of cases) {
    const pin = pinFor(writeTo(section, before), true, false);
    assert.deepEqual(
      [fitsPin(pin, writeTo(section, before)), fitsPin(pin, writeTo(section, after))],
      [true, holds],
      name,
    );
  }
});

test('a code in even groups is no plain setting', () => {
  const codes = [
    'AB12-CD34-EF56-GH78',
    'key=ab12-cd34-ef56',
    'QWER-TYUI-OPAS-DFGH',
    '4111-1111-1111-1111',
    'AB12_CD34_EF56',
  ];
  const names = ['prod-east-app1', 'READ_ONLY_MODE', 'ECDHE-RSA-AES128-GCM-SHA256', '2026-01-31', 'eu-west-1'];
  assert.deepEqual(doubtfulWordsIn([...codes, ...names].join(' ')), codes);
});

test('only a plain setting is spelled out, and no other short value is hashed', () => {
  const pinsOf = (value) =>
    [
      { change: 'modified', to: value },
      { change: 'removed', from: value },
    ].flatMap((change) =>
      Object.keys(pinFor({ ...change, path: ['a'], write: { ofObject: 'generation 2' } }, false, true)),
    );
  for (const value of [20, true, 'debug', '512Mi', 'db.shop.svc:5432', { name: 'a', image: 'web:3f9c2ab71d' }])
    assert.deepEqual(pinsOf(value), ['value', 'state', 'was'], JSON.stringify(value));
  for (const value of ['Zq7b01Kx9w', 'run --as hunter2!', '$(login Zq7b01Kx9w)', [{ value: 'Zq7b01Kx9w' }]])
    assert.deepEqual(pinsOf(value), ['write', 'state'], JSON.stringify(value));
});

test("a file's rule may name an object that the release lacks", () => {
  const rules = parseIgnoreFile('version: 1\nignore: [ConfigMap/scratch]', 'f');
  assert.doesNotThrow(() => requireObjectsNamed('--ignore', rules, [ref('ConfigMap/a')]));
});

const ingress = (...rules) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'Ingress',
  metadata: { name: 'web' },
  spec: { rules },
});
const hosts = (names) => ingress(...names.split(' ').map((name) => ({ host: `${name}.example.com` })));
const removal = (recorded, live) => findChanges(recorded, live, 'second')[0];

test('version 3 opens, and an accepted removal is known by what was removed, wherever it stood', () => {
  const rules = parseIgnoreFile(sample(3), 'ignore-v3.yaml');
  const rows = [
    ['www beta api', 'www api', true],
    ['new www beta api', 'new www api', true],
    ['www checkout api', 'www api', false],
  ];
  for (const [recorded, live, holds] of rows)
    assert.equal(
      Boolean(ruleFor(rules, 'web', ref('Ingress/web'), removal(hosts(recorded), hosts(live)))),
      holds,
      recorded,
    );
});

test('a field that was removed from an element is pinned to that element too', () => {
  const without = (host) =>
    removal(ingress({ host, http: { paths: [{ path: '/admin' }] } }), ingress({ host, http: { paths: [] } }));
  const pin = pinFor(without('beta'), false, true);
  assert.deepEqual([fitsPin(pin, without('beta')), fitsPin(pin, without('www'))], [true, false]);
  assert.deepEqual(pinFor({ ...without('beta'), write: { ofObject: 'generation 2' } }, true, true), {
    state: 'absent',
    write: 'generation 2',
  });
});

test('an old rule that knows a removal only by its position covers nothing, until it is accepted again', () => {
  const old = 'version: 2\nignore:\n  - {kind: Ingress, path: "spec.rules[1]", state: absent, reason: why}\n';
  const [beta, checkout] = ['beta', 'checkout'].map((name) => removal(hosts(`www ${name} api`), hosts('www api')));
  const accepting = (text, change) =>
    withAcceptedRules(text, 'f', [{ kind: 'Ingress', path: 'spec.rules[1]', ...pinFor(change) }]);
  const covered = (text) =>
    [beta, checkout].map(
      (change) => ruleFor(parseIgnoreFile(text, 'f'), 'web', ref('Ingress/web'), change)?.entry.number,
    );
  const texts = [old, accepting(old, beta), accepting(accepting(old, beta), checkout)];
  assert.deepEqual(texts.map(covered), [
    [undefined, undefined],
    [1, undefined],
    [1, 2],
  ]);
});

test('accepting into either version keeps what the file said', () => {
  const rule = { release: 'web', namespace: 'shop', kind: 'ConfigMap', name: 'other', path: 'data.on', value: 'on' };
  for (const version of [1, 2]) {
    const edited = withAcceptedRules(sample(version), 'f', [rule]);
    assert.ok(edited.startsWith(sample(version).replace('version: 1', 'version: 2')), edited);
    const rules = parseIgnoreFile(edited, 'f');
    assert.deepEqual(rules.slice(0, -1), parseIgnoreFile(sample(version), 'f'));
    assert.equal(covers(rules, 'ConfigMap/other', 'data.on', { to: 'on' }), true);
  }
});

test('accepting a field again moves its pin, where it stands', () => {
  const rule = { release: 'web', namespace: 'shop', kind: 'Deployment', name: 'web', path: 'spec.replicas', value: 7 };
  const rules = parseIgnoreFile(withAcceptedRules(sample(2), 'f', [rule]), 'f');
  const { entry, pin } = rules[1];
  assert.deepEqual([rules.length, pin.value, entry.reason, entry.expires], [7, 7, 'the sale', '2999-01-31T00:00:00Z']);
});

test('a pin that could be misread is refused', () => {
  const faults = [
    [1, '{kind: Service, path: spec.type, value: NodePort}', /unknown field "value"/],
    [2, '{kind: Service, value: NodePort}', /needs a path for its value/],
    [2, '{kind: Service, path: spec.type, value: a, state: absent}', /has both value and state/],
    [2, '{kind: Service, state: absent}', /needs the state/],
    [2, '{kind: Service, path: spec.type, state: absent, was: a}', /needs "version: 3"/],
    [3, '{kind: Service, path: spec.type, was: a}', /needs the state absent/],
    [2, '{kind: Service, expires: soon}', /needs a date/],
  ];
  for (const [version, rule, message] of faults)
    assert.throws(() => parseIgnoreFile(`version: ${version}\nignore: [${rule}]`, 'f'), message);
});

for (const [what, earlier, given, written, told] of [
  ['keeps its expiry', '2999-01-31', undefined, '2999-01-31', [true]],
  ['loses an expiry that has passed', '2001-01-31', undefined, undefined, [false]],
  ['takes the expiry of --for', '2999-01-31', '2998-01-31', '2998-01-31', []],
]) {
  test(`a renewed rule ${what}`, () => {
    const text = `version: 2\nignore: [{kind: Service, path: spec.type, value: a, expires: ${earlier}}]`;
    const kept = [];
    const rule = { kind: 'Service', path: 'spec.type', value: 'b', expires: given };
    const edited = withAcceptedRules(text, 'f', [rule], ({ isKept }) => kept.push(isKept));
    assert.deepEqual([parseIgnoreFile(edited, 'f').map(({ entry }) => entry.expires), kept], [[written], told]);
  });
}
