import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import fc from 'fast-check';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges, findValueChanges } from '../../src/compare/changes.ts';
import { judgeChanges } from '../../src/compare/findings.ts';
import { isIgnored, parseIgnoreRule } from '../../src/compare/ignore.ts';
import { parseIgnoreFile } from '../../src/compare/ignore-file.ts';
import { compareLiveSides } from '../../src/compare/live-sides.ts';
import { parseQuantity } from '../../src/compare/quantity.ts';
import { Renaming } from '../../src/compare/renaming.ts';
import { jsonEqual, parseJson, stringifyJson } from '../../src/core/json.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { withMarks } from '../../src/manifest/marks.ts';
import { credentialsAt } from '../../src/secrets/credentials.ts';
import { deployment, service } from '../support/objects.ts';
import { SEED } from '../support/random.ts';

const summary = (changes) => changes.map(({ change, path }) => `${change} ${formatPath(path)}`);

test('quantities are exact', () => {
  const equal = [
    ['1Gi', '1073741824'],
    ['0.5', '500m'],
    ['1e3', '1k'],
    ['1E', '1000P'],
    ['1.5Ki', 1536],
    ['0.1n', '1n'],
  ];
  for (const [a, b] of equal) assert.equal(parseQuantity(a), parseQuantity(b), `${a} = ${b}`);
  assert.notEqual(parseQuantity('9007199254740993'), parseQuantity('9007199254740992'));
  for (const text of ['', '.', '1K', '1 Gi', '1e999999', 'many']) assert.equal(parseQuantity(text), undefined, text);
});

test('JSON keeps every 64-bit integer, and leaves text alone', () => {
  const value = fc.record({
    number: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
    text: fc.constantFrom(':12345678901234567890', '"\\'),
  });
  const property = fc.property(value, ({ number, text }) => {
    const written = stringifyJson({ text, number });
    assert.equal(stringifyJson(parseJson(written)), written);
  });
  fc.assert(property, { seed: SEED });
});

test('data without a schema differs exactly when it is not the same, in both directions', () => {
  const { map } = fc.letrec((tie) => ({
    map: fc.dictionary(fc.constantFrom('a', 'name', 'constructor', '__proto__'), tie('value'), { maxKeys: 2 }),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, 1, '', '1', 'x', false),
      fc.array(tie('value'), { maxLength: 2 }),
      tie('map'),
    ),
  }));
  const property = fc.property(map, map, (a, b) => {
    assert.deepEqual(findValueChanges(a, JSON.parse(JSON.stringify(a))), []);
    assert.equal(findValueChanges(a, b).length === 0, jsonEqual(a, b));
    assert.equal(findValueChanges(b, a).length === 0, jsonEqual(a, b));
  });
  fc.assert(property, { seed: SEED, numRuns: 5000 });
});

test('a port is named by its protocol only where its number is not enough', () => {
  const ports = (udpTarget) =>
    service('dns', {
      ports: [{ port: 53 }, { port: 53, protocol: 'UDP', targetPort: udpTarget }, { port: 80, targetPort: udpTarget }],
    });
  assert.deepEqual(summary(findChanges(ports(1), ports(2), 'neither')), [
    'modified spec.ports[port=53,protocol=UDP].targetPort',
    'modified spec.ports[port=80].targetPort',
  ]);
});

test('one insertion into an ordered list is one difference', () => {
  const sources = (...names) => deployment({ container: { envFrom: names.map((name) => ({ secretRef: { name } })) } });
  assert.deepEqual(summary(findChanges(sources('a', 'b'), sources('new', 'a', 'b'), 'neither')), [
    'added spec.template.spec.containers[name=app].envFrom[0].secretRef.name',
  ]);
});

test('a field newer than the tables is a default only if nobody but the installer wrote it', () => {
  const verdict = (manager) => {
    const managedFields = [
      { manager: 'helm', fieldsV1: { 'f:spec': { 'f:selector': {} } } },
      { manager, fieldsV1: { 'f:spec': { 'f:future': {} } } },
    ];
    const live = deployment({ spec: { future: 'Auto' }, metadata: { managedFields } });
    const evidence = {
      storage: 'helm3',
      revision: 1,
      shape: shapeOf(live),
      autoscalers: [],
      trustedManagers: [],
      history: { others: [], complete: true },
    };
    return summary(judgeChanges(findChanges(deployment(), live, 'second'), deployment(), live, evidence));
  };
  assert.deepEqual(verdict('helm'), []);
  assert.deepEqual(verdict('kubectl-edit'), ['added spec.future']);
});

const web = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'shop', name: 'web' };
const role = { ...web, kind: 'ClusterRole', namespace: '', name: 'system:web' };
const IGNORED = [
  ['spec.replicas', web, 'spec.replicas', true],
  ['spec.replica', web, 'spec.replicas', false],
  ['spec.replicas', web, '', false],
  ['spec', web, 'spec.replicas', true],
  ['Deployment', web, '', true],
  ['deployment/w*:spec.template', web, 'spec.template.spec.hostPID', true],
  ['Deployment/api:spec', web, 'spec.replicas', false],
  ['*.containers[*].image', web, 'spec.template.spec.containers[name=app].image', true],
  ['metadata.annotations["a.b/c"]', web, 'metadata.annotations["a.b/c"]', true],
  ['Deployment:metadata.annotations.a.b/*', web, 'metadata.annotations["a.b/c"]', true],
  ['data.app', web, 'data["app.ini"]', false],
  ['data.app*', web, 'data["app.ini"]', true],
  ['data.app.ini', web, 'data["app.ini"]', true],
  ['ClusterRole/system:web:rules', role, 'rules[0]', true],
  ['ClusterRole/system:web', role, '', true],
];
for (const [rule, ref, path, ignored] of IGNORED) {
  test(`--ignore ${rule} ${ignored ? 'covers' : 'leaves'} ${path || 'the whole object'}`, () => {
    assert.equal(isIgnored(parseIgnoreRule(rule), 'app', ref, path), ignored);
  });
}

test('version 1 of the ignore file still opens', () => {
  const rules = parseIgnoreFile(
    readFileSync(new URL('../fixtures/ignore-v1.yaml', import.meta.url), 'utf8'),
    'ignore-v1.yaml',
  );
  assert.equal(isIgnored(rules, 'web', web, 'spec.replicas'), true);
  assert.equal(isIgnored(rules, 'api', web, 'spec.replicas'), false);
  assert.equal(isIgnored(rules, 'api', { ...web, kind: 'ConfigMap', name: 'scratch' }, ''), true);
});

test('a faulty ignore file is refused, since a misread rule could hide drift', () => {
  const faults = [
    ['ignore: []', /holds "version: 1"/],
    ['version: 4', /version 4 is newer/],
    ['version: 1\nignore: [{kind: Service, paht: spec}]', /rule 1 has an unknown field "paht"/],
    ['version: 1\nignore: [{reason: all}]', /rule 1 would ignore everything/],
  ];
  for (const [text, message] of faults) assert.throws(() => parseIgnoreFile(text, 'f'), message);
});

test("the token Secrets of an older cluster's accounts are no difference between two release names", () => {
  const side = (name, suffix) => {
    const object = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace: 'shop' } };
    return {
      objects: [{ object, live: { ...object, secrets: [{ name: `${name}-token-${suffix}` }] } }],
      autoscalers: [],
    };
  };
  const renaming = new Renaming({ name: 'web', namespace: 'shop' }, { name: 'next', namespace: 'shop' });
  const [account] = compareLiveSides(side('web', 'aaaaa'), side('next', 'bbbbb'), { renaming, trustedManagers: [] });
  assert.deepEqual([account.state, account.findings], [undefined, undefined]);
});

test("a Secret's key that the installer left empty is drift, not admission", () => {
  const recorded = withMarks(
    { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'login' } },
    { name: 'a', namespace: 'n' },
  );
  const fieldsV1 = {
    'f:data': { 'f:old': {} },
    'f:metadata': { 'f:annotations': { 'f:meta.helm.sh/release-name': {} } },
  };
  const reasonFor = (old) => {
    const live = {
      ...recorded,
      data: { old },
      metadata: { ...recorded.metadata, managedFields: [{ manager: 'helm', fieldsV1 }] },
    };
    const evidence = { storage: 'helm3', revision: 1, shape: shapeOf(live), autoscalers: [], trustedManagers: [] };
    const history = { others: [], complete: true };
    return judgeChanges(findChanges(recorded, live, 'second'), recorded, live, { ...evidence, history }).map(
      ({ reason }) => reason,
    );
  };
  assert.deepEqual([reasonFor(''), reasonFor('eA==')], [[undefined], ['admission']]);
});

test('an integer that may be the replica count is never admission, though the installer still owns it', () => {
  const widget = (size) =>
    withMarks(
      { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'one' }, spec: { size } },
      { name: 'a', namespace: 'n' },
    );
  const [recorded, live] = [widget(2), widget(5)];
  live.metadata.managedFields = [{ manager: 'helm', fieldsV1: { 'f:spec': { 'f:size': {} } } }];
  const reasonFor = (scaledField) =>
    judgeChanges(findChanges(recorded, live, 'second'), recorded, live, {
      storage: 'helm3',
      revision: 1,
      shape: { scaledField },
      autoscalers: [],
      trustedManagers: [],
      history: { others: [], complete: true },
    }).map(({ reason }) => reason ?? 'drift');
  assert.deepEqual(['spec.size', true, 'spec.other', undefined].flatMap(reasonFor), [
    'drift',
    'drift',
    'admission',
    'admission',
  ]);
});

test('a value as deep as the server stores is one change, and a credential in it is found', () => {
  const deep = parseJson(`${'{"a":'.repeat(9990)}{"password":"correct-horse-1"}${'}'.repeat(9990)}`);
  const found = findValueChanges({}, deep).map(({ path, to }) => credentialsAt('Widget', path, to));
  assert.deepEqual(found, [['correct-horse-1']]);
});
