// What the API server refuses. test/cluster/prediction.test.ts and health-switch.test.ts hold the same to a real one.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { shapeFromCrd } from '../../src/compare/schema-shapes.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { predictWrite } from '../../src/preview/prediction/predict.ts';
import { unrunnableHooks } from '../../src/preview/prediction/predict-extras.ts';
import { findInvalid } from '../../src/preview/prediction/validation.ts';
import { hooksCreatedTwice } from '../../src/release/hooks.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { CLASHES } from '../support/clashing-fields.ts';
import { INVALID_VALUES } from '../support/invalid-values.ts';
import { configMap, customKind, deployment, secret } from '../support/objects.ts';

describe('fields that clash', () => {
  for (const [field, pair] of Object.entries(CLASHES))
    test(field, () =>
      assert.deepEqual(
        pair.map((object) => findInvalid(object).map(({ path }) => path.at(-1))),
        [[], [field]],
      ),
    );
});

describe('a value that validation refuses', () => {
  const blamed = (next, live) =>
    predictWrite({ next, live, recorded: live }, { kind: 'replace' }, shapeOf(next)).failures.flatMap(({ facts }) =>
      facts.paths.map((path) => path.findLast((step) => typeof step === 'string')),
    );
  for (const [field, taken, refused] of INVALID_VALUES)
    test(`${refused.kind} ${field}`, () => {
      assert.deepEqual([blamed(taken), blamed(refused)], [[], [field]]);
      assert.ok(blamed(refused, taken).includes(field), 'in an upgrade');
      assert.deepEqual(blamed(refused, refused), [], 'where the server has let it pass');
    });

  test('not an image that a webhook may fill', () =>
    assert.deepEqual(blamed(deployment({ container: { image: '' } })), []));
});

test('a bad name, schedule or Ingress path is refused', () => {
  const of = (apiVersion, kind, name, spec) => ({ apiVersion, kind, metadata: { name }, spec });
  const cron = (schedule, name = 'a') => of('batch/v1', 'CronJob', name, { schedule });
  const ingress = (path) => of('networking.k8s.io/v1', 'Ingress', 'a', { rules: [{ http: { paths: [path] } }] });
  for (const [next, field] of [
    [configMap('Bad_Name'), 'name'],
    [configMap('a.b-1')],
    [of('v1', 'Namespace', 'a.b'), 'name'],
    [of('example.com/v1', 'Widget', 'a-'), 'name'],
    [of('rbac.authorization.k8s.io/v1', 'ClusterRole', 'system:Reader')],
    [cron('@daily', 'a'.repeat(53)), 'name'],
    [cron('0 0 3 * * *'), 'schedule'],
    [cron('CRON_TZ=UTC 0  3 * * *')],
    [cron('@every 1h')],
    [ingress({ path: '/' }), 'pathType'],
    [ingress({ path: '/', pathType: 'Prefix' })],
  ]) {
    const { failures } = predictWrite({ next }, { kind: 'apply' }, shapeOf(next));
    const fields = failures.flatMap(({ facts }) => facts.paths.map((path) => path.at(-1)));
    assert.deepEqual(fields, field ? [field] : [], JSON.stringify(next));
  }
});

describe('a refused value', () => {
  const text = { type: 'string' };
  const { crd, make } = customKind({
    type: 'object',
    properties: {
      note: text,
      size: { type: 'integer' },
      mode: { ...text, default: 'a' },
      maybe: { ...text, nullable: true },
      free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
      inner: { type: 'object', properties: { note: text } },
    },
  });
  const written = (spec, fields = {}) =>
    make(spec, { managedFields: [{ manager: 'helm', operation: 'Update', fieldsV1: { 'f:spec': fields } }] });
  const exported = (metadata) => configMap('settings', {}, metadata);
  const live = exported({ uid: 'b', resourceVersion: '2', managedFields: [{ manager: 'helm', operation: 'Update' }] });
  const withEnv = (value) => deployment({ container: { env: [{ name: 'A', value }] } });
  const wrongEnv = ['chart spec.template.spec.containers[name=app].env[name=A].value'];
  for (const [name, next, before, inApply, inPatch] of [
    ['a null', make({ note: null, size: 1 }), written({ size: 1 }), ['null spec.note'], []],
    ['nulls that the schema takes', make({ mode: null, maybe: null, free: { a: null } }), undefined, [], []],
    ["a null over another's fields", make({ inner: null }), written({ inner: { note: 'a' } }), [], []],
    [
      'a map that the apply empties',
      make({ inner: {} }),
      written({ inner: { note: 'a' } }, { 'f:inner': { 'f:note': {} } }),
      ['emptied spec.inner'],
      [],
    ],
    ['a null that a default replaces', make({ mode: null }), written({ mode: 'a' }, { 'f:mode': {} }), [], []],
    ['a type that the CRD has given up', make({ size: '1' }), written({ size: '1' }), ['live-type spec.size'], []],
    ['a new wrong type', make({ size: 1.5 }), undefined, ['chart spec.size'], ['chart spec.size']],
    ['a number for a string', withEnv(1), undefined, wrongEnv, wrongEnv],
    ['a null in a built-in kind', withEnv(null), undefined, [], []],
    ['a uid in a new object', exported({ uid: 'a' }), undefined, ['metadata metadata.uid'], []],
    ['another uid', exported({ uid: 'a' }), live, ['metadata metadata.uid'], ['metadata metadata.uid']],
    ['managedFields', exported({ managedFields: [] }), undefined, ['metadata metadata.managedFields'], []],
  ]) {
    test(name, () => {
      const refused = (kind) =>
        predictWrite(
          { next, recorded: before && next, live: before },
          { kind, takesOver: true },
          next.kind === 'Widget' ? shapeFromCrd(crd, next) : shapeOf(next),
        ).failures.flatMap(({ facts }) => facts.paths.map((path) => `${facts.blame} ${formatPath(path)}`));
      assert.deepEqual([refused('apply'), refused('patch')], [inApply, inPatch]);
    });
  }
});

test('a hook of both events is created twice, unless a policy deletes it in between', () => {
  const isBlocked = (deletePolicies, events = ['pre-upgrade', 'post-upgrade']) =>
    hooksCreatedTwice([{ hook: { name: 'a', weight: 0, events, deletePolicies }, object: configMap() }], 'upgrade')
      .length;
  assert.deepEqual(
    [['hook-failed'], ['hook-succeeded'], ['before-hook-creation'], []].map((policies) => isBlocked(policies)),
    [1, 0, 0, 0],
  );
  assert.equal(isBlocked(['hook-failed'], ['pre-install', 'post-upgrade']), 0);
});

test("a short password is masked where the server's refusal quotes it", () => {
  const masker = new Masker();
  masker.learnObjects([secret('login', { password: 'ab1', pin: 'web' })]);
  assert.equal(
    masker.failure('cannot patch "web" with kind Service: Invalid value: "ab1", map[a:YWIx b=ab1], not ab12'),
    'cannot patch "web" with kind Service: Invalid value: "(masked)", map[a:(masked) b=(masked)], not ab12',
  );
});

test('a null entry is refused by an apply, and by any write where an entry needs a field', () => {
  const isRefused = (next, kind) => predictWrite({ next }, { kind }, shapeOf(next)).failures.length > 0;
  const objects = [deployment({ container: { env: [null] } }), deployment({ pod: { imagePullSecrets: [null] } })];
  assert.deepEqual(
    objects.map((next) => [isRefused(next, 'apply'), isRefused(next, 'patch')]),
    [
      [true, true],
      [true, false],
    ],
  );
});

test('a hook with only a generateName runs only where Helm neither applies nor deletes it', () => {
  const object = configMap('', {}, { generateName: 'run-' });
  for (const [kind, deletePolicies, names] of [
    ['patch', [], ['run-']],
    ['patch', ['hook-succeeded'], ['run-']],
    ['patch', ['hook-failed'], []],
    ['apply', ['hook-failed'], ['run-']],
  ]) {
    const failures = unrunnableHooks(
      [{ object, hook: { events: ['pre-upgrade'], deletePolicies } }],
      { kind },
      'upgrade',
    );
    assert.deepEqual(
      failures.map((failure) => failure.object.name),
      names,
    );
  }
});
