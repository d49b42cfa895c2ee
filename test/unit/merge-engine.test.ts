// What each of Helm's ways to write makes of an object. test/cluster/prediction.test.ts holds the same code to real Helm.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { formatPath } from '../../src/manifest/field-path.ts';
import { findKeyless, patched, sendsPatch } from '../../src/preview/prediction/client-side-patch.ts';
import { predictWrite } from '../../src/preview/prediction/predict.ts';
import { applyServerSide } from '../../src/preview/prediction/server-side-apply.ts';
import { findSchemaViolations } from '../../src/preview/prediction/validation.ts';
import { configMap, customKind, deployment, service } from '../support/objects.ts';

const { crd, make: widget } = customKind();
const data = (entries) => configMap('settings', entries);
const env = (...names) => deployment({ container: { env: names.map((name) => ({ name })) } });
const args = (...list) => deployment({ container: { args: list } });
const strategy = (value) => deployment({ spec: { strategy: value } });
const pulling = (...imagePullSecrets) => deployment({ pod: { imagePullSecrets } });
const finalizers = (...list) => configMap('settings', {}, { finalizers: list });
const dns = (...protocols) => service('dns', { ports: protocols.map((protocol) => ({ port: 53, protocol })) });
const versions = (...names) => ({ ...crd, spec: { ...crd.spec, versions: names.map((name) => ({ name })) } });
const apiService = (spec) => ({
  apiVersion: 'apiregistration.k8s.io/v1',
  kind: 'APIService',
  metadata: { name: 'v1.x' },
  spec,
});
const rolling = { type: 'RollingUpdate', rollingUpdate: { maxSurge: 1 } };

describe('a client-side patch', () => {
  // The recorded, the live and the new object, and what is stored.
  for (const [name, recorded, live, next, stored, method] of [
    ['undoes an edit', data({ a: '1' }), data({ a: '2' }), data({ a: '1' }), data({ a: '1' })],
    ['puts back a removed field', data({ a: '1' }), data({}), data({ a: '1' }), data({ a: '1' })],
    ["keeps another's field", data({}), data({ b: '2' }), data({ a: '1' }), data({ b: '2', a: '1' })],
    ['removes what the chart drops, edited or not', data({ a: '1' }), data({ a: '2' }), data({}), data({})],
    ["removes another's field for a null", data({}), data({ a: '2' }), data({ a: null }), data({})],
    [
      "keeps another's element in its place",
      env('A', 'B'),
      env('A', 'X', 'B'),
      env('A', 'B', 'C'),
      env('A', 'X', 'B', 'C'),
    ],
    ['orders elements as the chart does', env('A', 'B'), env('A', 'B'), env('B', 'A'), env('B', 'A')],
    ['removes a dropped element', env('A', 'B'), env('A', 'B', 'X'), env('A'), env('A', 'X')],
    ['replaces a list that has no key', args('a'), args('a', 'x'), args('a'), args('a')],
    ['merges a set', finalizers('a', 'b'), finalizers('x', 'a', 'b'), finalizers('a'), finalizers('x', 'a')],
    [
      'clears the rest of a one-of',
      deployment(),
      strategy(rolling),
      strategy({ type: 'Recreate' }),
      strategy({ type: 'Recreate' }),
    ],
    ['drops both protocols of a port for one', dns('TCP', 'UDP'), dns('TCP', 'UDP'), dns('TCP'), dns()],
    ["undoes an edit of a CRD's versions", versions('v1'), versions('v1', 'v2'), versions('v1'), versions('v1')],
    ['leaves an edited custom resource', widget({ a: 1 }), widget({ a: 2 }), widget({ a: 1 }), widget({ a: 2 })],
    [
      'leaves an edited APIService',
      apiService({ a: 1 }),
      apiService({ a: 2 }),
      apiService({ a: 1 }),
      apiService({ a: 2 }),
    ],
    [
      'sends what changes in a custom resource',
      widget({ a: 1, b: 1 }),
      widget({ a: 2, b: 2, c: 2 }),
      widget({ a: 3 }),
      widget({ a: 3, c: 2 }),
    ],
    [
      'writes an adopted object, and removes nothing',
      undefined,
      data({ a: '2', b: '2' }),
      data({ a: '1' }),
      data({ a: '1', b: '2' }),
    ],
    ['leaves an adopted custom resource', undefined, widget({ a: 2 }), widget({ a: 1 }), widget({ a: 2 })],
    [
      'writes it where Helm merges',
      undefined,
      widget({ a: 2, b: 2 }),
      widget({ a: 1 }),
      widget({ a: 1, b: 2 }),
      { mergesAdopted: true },
    ],
  ]) {
    test(name, () => assert.deepEqual(patched({ recorded, live, next }, method), stored));
  }

  for (const [name, recorded, live, next, isSent] of [
    ['an unchanged object', data({ a: '1' }), data({ a: '1', b: '2' }), data({ a: '1' }), false],
    ['a null', data({ a: null }), data({}), data({ a: null }), true],
    ['an unchanged custom resource, for the marks', widget(), widget(), widget(), true],
    ['an adopted custom resource', undefined, widget({ a: 2 }), widget({ a: 1 }), false],
  ]) {
    test(`${isSent ? 'is' : 'is not'} sent for ${name}`, () =>
      assert.equal(sendsPatch({ recorded, live, next }, {}), isSent));
  }

  test('will fail from now on where a key is absent or empty', () => {
    const counts = [{}, { name: '' }, { name: 'a' }].map((entry) => findKeyless(pulling(entry)).length);
    assert.deepEqual(counts, [1, 1, 0]);
  });
});

const entry = (manager, operation, fieldsV1, more) => ({ manager, operation, fieldsV1, ...more });
const owning = (...keys) => ({ 'f:data': Object.fromEntries(keys.map((key) => [`f:${key}`, {}])) });
const [applied, edited, patchedByHelm] = [
  (fields) => entry('helm', 'Apply', fields),
  (fields, more) => entry('kubectl-edit', 'Update', fields, more),
  (fields) => entry('helm', 'Update', fields),
];
const managed = (object, managedFields) => ({ ...object, metadata: { ...object.metadata, managedFields } });
const owningPorts = (...protocols) => ({
  'f:spec': {
    'f:ports': Object.fromEntries(protocols.map((protocol) => [`k:{"port":53,"protocol":"${protocol}"}`, { '.': {} }])),
  },
});

describe('a server-side apply', () => {
  const [one, two] = [data({ a: '1' }), data({ a: '2' })];
  const selecting = (selector) => service('web', { selector });
  const autoscaler = (averageUtilization) => ({
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { metrics: [{ resource: { target: { averageUtilization } } }] },
  });
  const editInV1 = edited({ 'f:spec': { 'f:targetCPUUtilizationPercentage': {} } }, { apiVersion: 'autoscaling/v1' });
  const inV1 = (spec) => ({ ...autoscaler(), apiVersion: 'autoscaling/v1', spec });
  const cpu = (percent) => inV1({ targetCPUUtilizationPercentage: percent });
  const inV2 = (field) => edited({ 'f:spec': { [`f:${field}`]: {} } }, { apiVersion: 'autoscaling/v2' });
  const helmsTarget = applied({ 'f:spec': { 'f:targetCPUUtilizationPercentage': {} } });
  const ON_TARGET = ['spec.targetCPUUtilizationPercentage kubectl-edit'];
  const sized = (size) => ({
    apiVersion: 'a.io/v1',
    kind: 'Disk',
    metadata: { name: 'a' },
    spec: { a: { size, b: 1 } },
  });
  const helmsOfDisk = (field) => applied({ 'f:spec': { 'f:a': { [`f:${field}`]: {} } } });
  const inOther = (spec) => edited({ 'f:spec': spec }, { apiVersion: 'a.io/v2' });
  const moved = inOther({ 'f:capacity': {} });
  const twice = deployment({ container: { ports: ['a', 'b'].map((name) => ({ name, containerPort: 80 })) } });
  const inApp = (list, key, fields = {}) => ({
    'f:spec': { 'f:template': { 'f:spec': { 'f:containers': { 'k:{"name":"app"}': { [list]: { [key]: fields } } } } } },
  });
  const [ofA, of80] = [inApp('f:env', 'k:{"name":"A"}'), inApp('f:ports', 'k:{"containerPort":80,"protocol":"TCP"}')];
  const once = deployment({ container: { ports: [{ name: 'a', containerPort: 80 }] } });
  const ofEmpty = inApp('f:env', 'k:{"name":"A"}', { '.': {}, 'f:value': {} });
  const empty = deployment({ container: { env: [{ name: 'A', value: '' }] } });
  const editIn = (element) => [`spec.template.spec.containers[name=app].${element} kubectl-edit`];
  // The live object with its managers, the new one, what a forced apply stores, and the conflicts.
  for (const [name, live, managers, next, stored, conflicts = [], takesOver = false] of [
    ["changes Helm's own field", two, [applied(owning('a'))], one, one],
    ['conflicts with an edit', two, [edited(owning('a'))], one, one, ['data.a kubectl-edit']],
    ['shares an equal value', one, [edited(owning('a'))], one, one],
    ['removes what Helm alone owns', data({ a: '1', b: '1' }), [applied(owning('a', 'b'))], one, one],
    [
      'keeps what another owns too',
      data({ a: '1', b: '1' }),
      [applied(owning('a', 'b')), edited(owning('b'))],
      one,
      data({ a: '1', b: '1' }),
    ],
    ["conflicts with Helm's own patch", two, [patchedByHelm(owning('a'))], one, one, ['data.a helm']],
    [
      'takes that over first, at a switch',
      data({ a: '2', b: '2' }),
      [patchedByHelm(owning('a', 'b'))],
      one,
      one,
      [],
      true,
    ],
    ['conflicts where nobody is recorded', two, [], one, one, ['data.a before-first-apply']],
    [
      'tells two protocols of a port apart',
      dns('TCP', 'UDP'),
      [applied(owningPorts('TCP', 'UDP'))],
      dns('TCP'),
      dns('TCP'),
    ],
    [
      "keeps another's element",
      dns('UDP', 'TCP'),
      [applied(owningPorts('TCP')), edited(owningPorts('UDP'))],
      dns('TCP'),
      dns('UDP', 'TCP'),
    ],
    ['takes an absent key for an empty one', pulling({}), [applied({})], pulling({ name: '' }), pulling({ name: '' })],
    [
      'takes a selector as one value',
      selecting({ a: '1', b: '1' }),
      [edited({ 'f:spec': { 'f:selector': {} } })],
      selecting({ a: '1' }),
      selecting({ a: '1' }),
      ['spec.selector kubectl-edit'],
    ],
    [
      'conflicts with an edit through another version',
      autoscaler(80),
      [applied({}), editInV1],
      autoscaler(50),
      autoscaler(50),
      ['spec.metrics kubectl-edit'],
    ],
    ['conflicts with a target set in v2 to the default', cpu(80), [inV2('metrics')], cpu(60), cpu(60), ON_TARGET],
    ['conflicts with metrics that v1 does not show', inV1({}), [inV2('metrics')], cpu(60), cpu(60), ON_TARGET],
    ['conflicts with a metric added in v2', cpu(60), [helmsTarget, inV2('metrics')], cpu(70), cpu(70), ON_TARGET],
    ['changes a target beside an edited behavior', cpu(80), [inV2('behavior')], cpu(60), cpu(60)],
    [
      'conflicts over a moved field',
      sized(2),
      [helmsOfDisk('b'), moved],
      sized(1),
      sized(1),
      ['spec.a.size kubectl-edit'],
    ],
    ["changes Helm's field beside a moved one", sized(2), [helmsOfDisk('size'), moved], sized(1), sized(1)],
    [
      "changes nobody's field where versions are alike",
      sized(2),
      [inOther({ 'f:a': { 'f:b': {} } })],
      sized(1),
      sized(1),
    ],
    ['conflicts with a repeated variable', env('A', 'A'), [edited(ofA)], env('A'), env('A'), editIn('env[name=A]')],
    [
      'conflicts with a repeated port',
      twice,
      [edited(of80)],
      once,
      once,
      editIn('ports[containerPort=80,protocol=TCP]'),
    ],
    ['replaces what Helm repeated', env('A', 'A'), [patchedByHelm(ofA)], env('A'), env('A'), [], true],
    [
      'conflicts over an empty value that is owned and not stored',
      env('A'),
      [edited(ofEmpty)],
      empty,
      empty,
      editIn('env[name=A].value'),
    ],
    ['does not merge two entries with one key', twice, [applied({})], twice, twice],
  ]) {
    test(name, () => {
      const result = applyServerSide(next, managed(live, managers), shapeOf(next), { takesOver });
      assert.deepEqual(result.stored, managed(stored, managers));
      assert.deepEqual(
        result.conflicts.map(({ path, managers: owners }) => `${formatPath(path)} ${owners}`),
        conflicts,
      );
    });
  }

  test('refuses a field that the schema lacks, and a key twice', () => {
    const object = deployment({ spec: { colour: 'red' }, container: { env: [{ name: 'A' }, { name: 'A' }] } });
    const { undeclared, repeated } = findSchemaViolations(object, shapeOf(object));
    assert.deepEqual(
      [undeclared.map(formatPath), repeated.map(formatPath)],
      [['spec.colour'], ['spec.template.spec.containers[name=app].env[name=A]']],
    );
  });
});

describe('a write', () => {
  const probed = (handler) => deployment({ container: { readinessProbe: { [handler]: { port: 80 } } } });
  const sealed = (entries) => ({ ...data(entries), immutable: true });
  const inConflict = managed(data({ a: '2' }), [edited(owning('a'))]);
  const [patch, replace, apply] = ['patch', 'replace', 'apply'].map((kind) => ({ kind }));
  for (const [name, method, recorded, live, next, failures] of [
    ['a conflict', apply, data({ a: '1' }), inConflict, data({ a: '1' }), ['conflict']],
    ['a forced conflict', { ...apply, forceConflicts: true }, data({ a: '1' }), inConflict, data({ a: '1' }), []],
    ['sealed data', patch, sealed({ a: '1' }), sealed({ a: '1' }), sealed({ a: '2' }), ['immutable']],
    [
      'a merge that leaves two handlers',
      patch,
      probed('tcpSocket'),
      probed('httpGet'),
      probed('tcpSocket'),
      ['rejected'],
    ],
    ['the same, replaced', replace, probed('tcpSocket'), probed('httpGet'), probed('tcpSocket'), []],
    ['an entry without its key', patch, pulling({}), pulling({}), pulling({ name: 'a' }), ['rejected']],
    ['the first such entry', patch, deployment(), deployment(), pulling({}), []],
    ['a list with one that is dropped whole', patch, pulling({}), pulling({}), deployment(), []],
  ]) {
    test(`${name}: ${failures[0] ?? 'passes'}`, () => {
      assert.deepEqual(
        predictWrite({ recorded, live, next }, method, shapeOf(next)).failures.map(({ id }) => id),
        failures,
      );
    });
  }

  test('a Service stays headless, unless it becomes an ExternalName', () => {
    const live = service('web', { clusterIP: 'None' });
    const addressOf = (next) =>
      predictWrite({ live, recorded: live, next }, { kind: 'patch' }, shapeOf(live)).stored.spec.clusterIP;
    assert.equal(addressOf(service()), 'None');
    assert.equal(addressOf(service('web', { type: 'ExternalName' })), undefined);
  });

  test("a replacement drops another's field, and keeps a Service's address", () => {
    const live = service('web', { clusterIP: '10.0.0.1', clusterIPs: ['10.0.0.1'], externalIPs: ['10.1.1.1'] });
    const { changes } = predictWrite({ live, next: service() }, replace, shapeOf(live));
    assert.deepEqual(
      changes.map(({ path, change }) => `${path.slice(0, 2).join('.')} ${change}`),
      ['spec.externalIPs removed'],
    );
  });
});
