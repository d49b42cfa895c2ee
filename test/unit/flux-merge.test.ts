import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shapeFromSchema } from '../../src/compare/schema-shapes.ts';
import { indexBy } from '../../src/core/collections.ts';
import { withMetadata } from '../../src/declared/flux/build.ts';
import { refuseSchemasThatReadFiles } from '../../src/declared/flux/chart-folder.ts';
import { changesBehaviour } from '../../src/declared/flux/controllers.ts';
import { decide } from '../../src/declared/flux/decide.ts';
import { ciphertextsIn, decryptedLike, whyMayBeRefilled } from '../../src/declared/flux/encrypted.ts';
import { withIgnoredKept } from '../../src/declared/flux/ignored-fields.ts';
import { changesByApply, inventoryOf, LiveFlux } from '../../src/declared/flux/live.ts';
import { Merge } from '../../src/declared/flux/merge.ts';
import { applierLabels, fluxName, holdsSecrets, keyOfObject } from '../../src/declared/flux/objects.ts';
import { intermediateStates } from '../../src/declared/flux/races.ts';
import { neededByFlux } from '../../src/declared/flux/references.ts';
import { schemaFaultsIn } from '../../src/declared/flux/refusals.ts';
import { isUndeployable } from '../../src/declared/flux/undeployable.ts';
import { unmodelledFields } from '../../src/declared/flux/unmodelled.ts';
import { isStuckBehind, whyWaiting } from '../../src/declared/flux/waiting.ts';
import { HelmError } from '../../src/helm/failure.ts';
import { groupOf, identityOf } from '../../src/manifest/object.ts';
import { entriesOf } from '../../src/release/flux.ts';
import { fluxObject, helmRelease, kustomization } from '../support/flux/objects.ts';
import { configMap } from '../support/objects.ts';

const namespace = 'flux';
const idOf = (object) => [object.metadata.namespace, object.metadata.name, groupOf(object), object.kind].join('_');

/** `today` and `next` give the names of what each Kustomization has. `web` is a HelmRelease. */
function mergeFrom(today, next, specs = {}) {
  const named = (name) =>
    name === 'web' ? helmRelease(name, {}, { namespace }) : kustomization(name, './', specs[name], { namespace });
  const live = [...Object.keys(today), 'web'].map((name) => {
    const applier = Object.keys(today).find((other) => today[other].includes(name));
    const inventory = { entries: today[name]?.map((child) => ({ id: idOf(named(child)) })) };
    return withMetadata(
      { ...named(name), status: { inventory } },
      { labels: applier && applierLabels(named(applier)) },
    );
  });
  const merge = new Merge(new LiveFlux(undefined, live));
  for (const [name, children] of Object.entries(next)) {
    const [by, objects] = [keyOfObject(named(name)), children.map(named)];
    merge.outcomes.set(by, { kustomization: named(name), state: 'built', objects: indexBy(objects, identityOf) });
    for (const object of objects) merge.declarations.set(keyOfObject(object), { object, by });
  }
  return { merge, web: live.at(-1) };
}

test('a HelmRelease is at risk wherever a Kustomization above it may be pruned', () => {
  const today = { root: ['root', 'one', 'two'], one: ['apps'], two: [], apps: ['web'] };
  const moved = { ...today, one: [], two: ['apps'] };
  const rows = [
    [today, {}, 'stays', undefined],
    [{ ...today, two: ['web'] }, {}, 'stays', undefined],
    [{ ...today, apps: [] }, {}, 'deleted', /apps no longer has it$/],
    [{ ...today, apps: [], two: ['web'] }, {}, 'stays', /may prune HelmRelease\/flux\/web before .*two takes/],
    [moved, {}, 'stays', /one no longer has it, and may prune Kustomization\/flux\/apps before .*two takes/],
    [moved, { one: { prune: false } }, 'stays', undefined],
    [moved, { apps: { deletionPolicy: 'Orphan' } }, 'stays', undefined],
    [moved, { apps: { suspend: true } }, 'stays', undefined],
    [{ root: ['root', 'two'], two: [] }, {}, 'deleted', /apps is deleted/],
    [{ root: ['root', 'two', 'new'], two: [], new: ['apps'], apps: ['web'] }, {}, 'stays', /one is deleted, and may/],
  ];
  for (const [index, [next, specs, state, why]] of rows.entries()) {
    const { merge, web } = mergeFrom(today, next, specs);
    assert.equal(merge.fateOf(web).state, state, `row ${index}`);
    assert.match(merge.whyAtRisk(web) ?? '', why ?? /^$/, `row ${index}`);
  }
});

test('a supplier is stuck behind what it waits for, at any depth of dependsOn, nesting and health checks', () => {
  const today = { root: ['root', 'a', 'b', 'c'], a: ['old'], b: [], c: [], old: [] };
  const next = { ...today, a: ['old', 'new'], c: ['below'], new: [], below: [] };
  const after = (name) => ({ dependsOn: [{ name }] });
  const key = (name) => `Kustomization/flux/${name}`;
  const rows = [
    ['b', 'a', {}, false],
    ['b', 'a', { b: after('a') }, true],
    ['a', 'b', { b: after('a') }, false],
    ['below', 'a', { c: after('b'), b: after('a') }, true],
    ['new', 'a', {}, true],
    ['old', 'a', {}, false],
    ['b', 'old', { b: after('a') }, false],
    ['b', 'old', { b: after('a'), a: { wait: true } }, true],
    ['b', 'a', { b: after('c'), c: after('b') }, false],
  ];
  for (const [index, [supplier, needer, specs, isStuck]] of rows.entries())
    assert.equal(
      isStuckBehind(mergeFrom(today, next, specs).merge, key(supplier), key(needer)),
      isStuck,
      `row ${index}`,
    );

  const { merge } = mergeFrom(today, next, { c: after('b'), b: after('a') });
  const [a, c] = ['a', 'c'].map((name) => merge.live.objects.get(key(name)));
  assert.equal(whyWaiting(merge, c), undefined);
  a.status.conditions = [{ type: 'Ready', status: 'False', reason: 'BuildFailed' }];
  assert.match(whyWaiting(merge, c), /flux\/a, which is not ready/);
});

test('any Kustomization that lists an object may prune it, whichever has its labels on it today', () => {
  const root = ['root', 'one', 'two'];
  const rows = [
    [{ root, one: ['web'], two: ['web'] }, {}, 'stays', undefined],
    [{ root, one: [], two: ['web'] }, {}, 'stays', /one no longer has it, and may prune .* though .*two has it too/],
    [{ root: ['root', 'two'], two: ['web'] }, {}, 'stays', /one is deleted, and may prune/],
    [{ root, one: [], two: ['web'] }, { one: { prune: false } }, 'stays', undefined],
    [{ root, one: [], two: [] }, { one: { prune: false } }, 'deleted', /two no longer has it$/],
  ];
  // The first that lists it has the labels.
  for (const today of [
    { root, one: ['web'], two: ['web'] },
    { root, two: ['web'], one: ['web'] },
  ])
    for (const [index, [next, specs, state, why]] of rows.entries()) {
      const { merge, web } = mergeFrom(today, next, specs);
      assert.equal(merge.fateOf(web).state, state, `row ${index}`);
      assert.match(merge.whyAtRisk(web) ?? '', why ?? /^$/, `row ${index}`);
    }
  const [today, next] = [
    { root, two: ['web'], one: ['web'] },
    { root, one: [], two: ['web'] },
  ];
  for (const spec of [{ suspend: true }, { kubeConfig: { secretRef: { name: 'far' } } }]) {
    const { merge, web } = mergeFrom(today, next, { one: spec });
    assert.equal(merge.whyAtRisk(web), undefined, 'it cannot write its labels here');
  }
  const { merge, web } = mergeFrom(today, next);
  const marked = withMetadata(web, { annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } });
  assert.match(merge.whyAtRisk(marked), /may remove the prune mark that another one wrote/);
});

test('a protection on a live object counts only if Flux leaves it there', () => {
  const root = kustomization('root', './', {}, { namespace });
  const { edits } = new LiveFlux(undefined, [root], ['lens']);
  const switches = (...pairs) =>
    Object.fromEntries(pairs.map(([name, value]) => [`kustomize.toolkit.fluxcd.io/${name}`, value]));
  const owning = (fields) => Object.fromEntries(Object.keys(fields).map((key) => [`f:${key}`, {}]));
  function edited(manager, spec, annotations = {}, labels = applierLabels(root)) {
    const fieldsV1 = { 'f:spec': owning(spec), 'f:metadata': { 'f:annotations': owning(annotations) } };
    return kustomization('apps', './', spec, {
      namespace,
      labels,
      annotations,
      managedFields: [{ manager, fieldsV1 }],
    });
  }
  const mark = ['prune', 'disabled'];
  const protectionsBy = (manager, ...more) => [
    edits.optsOutOfPruning(edited(manager, {}, switches(mark, ...more))),
    edits.staysSuspended(edited(manager, { suspend: true }, switches(...more))),
    ...[{ suspend: true }, { prune: false }, { deletionPolicy: 'Orphan' }].map(
      (spec) => !edits.deletesItsObjects(edited(manager, spec, switches(...more))),
    ),
  ];
  const [all, none, unlessInGit] = [Array(5).fill(true), Array(5).fill(false), [true, true, true, false, false]];
  const rows = [
    [['kustomize-controller'], all],
    [['kubectl-annotate'], none],
    [['before-first-apply'], none],
    [['lens'], none],
    [['flux'], unlessInGit],
    [['kubectl-edit', ['ssa', 'Merge']], unlessInGit],
    [['kubectl-edit', ['ssa', 'IfNotPresent']], none],
    [['kubectl-edit', ['ssa', 'Ignore']], all],
    [['kubectl-edit', ['reconcile', 'disabled']], all],
  ];
  for (const [edit, lasting] of rows) assert.deepEqual(protectionsBy(...edit), lasting, edit.join());
  assert.ok(edits.staysSuspended(edited('kubectl-edit', { suspend: true }, {}, {})), 'no Kustomization applies it');
  const selfApplied = withMetadata(edited('kubectl-edit', { suspend: true }), {
    labels: applierLabels(edited('', {})),
  });
  assert.ok(new LiveFlux(undefined, [selfApplied]).edits.staysSuspended(selfApplied));
});

test('a Kustomization may build with old variables, unless it depends on the one that applies them', async () => {
  const postBuild = { substituteFrom: [{ kind: 'ConfigMap', name: 'variables' }] };
  const rows = [
    [{}, ['the old ConfigMap/flux/variables']],
    [{ dependsOn: [{ name: 'settings' }] }, []],
    [{ dependsOn: [{ name: 'between' }] }, []],
    [
      { dependsOn: [{ name: 'settings' }], sourceRef: { kind: 'GitRepository', name: 'second' } },
      ['the old ConfigMap/flux/variables'],
    ],
    [{ suspend: true }, []],
  ];
  for (const [spec, lags] of rows) {
    const settings = kustomization('settings', './', {}, { namespace });
    const live = new LiveFlux(undefined, [
      settings,
      kustomization('between', './', { dependsOn: [{ name: 'settings' }] }, { namespace }),
      kustomization('apps', './', { postBuild, ...spec }, { namespace }),
    ]);
    const old = configMap('variables', { OLD: 'a' }, { namespace, labels: applierLabels(settings) });
    live.lookup = async (reference) => (reference.kind === 'ConfigMap' ? old : live.objects.get(fluxName(reference)));
    const merge = new Merge(live);
    const object = configMap('variables', { NEW: 'a' }, { namespace });
    merge.declarations.set(keyOfObject(object), { object, by: keyOfObject(settings) });
    const states = await intermediateStates(merge, { kind: 'Kustomization', namespace, name: 'apps' });
    assert.deepEqual(
      states.flatMap((state) => state.lags),
      lags,
      JSON.stringify(spec),
    );
  }
});

test('an inventory names objects of every scope and group', () => {
  const ids = ['_shop__Namespace', 'shop_db_apps_StatefulSet', '_system__view_rbac.authorization.k8s.io_ClusterRole'];
  const inventory = inventoryOf({ status: { inventory: { entries: ids.map((id) => ({ id, v: 'v1' })) } } });
  assert.deepEqual(
    [...inventory.keys()],
    ['Namespace//shop', 'StatefulSet.apps/shop/db', 'ClusterRole.rbac.authorization.k8s.io//system:view'],
  );
});

test("an apply changes what is written or taken away, and not the server's defaults", () => {
  const object = (spec, metadata) => ({
    apiVersion: 'a.test/v1',
    kind: 'A',
    metadata: { name: 'a', ...metadata },
    spec,
  });
  const fieldsV1 = { 'f:spec': { 'f:ours': {}, 'f:data': {} } };
  const live = object(
    {
      ours: 1,
      defaulted: 1,
      data: [
        { key: 'a', mode: 'Default' },
        { key: 'b', mode: 'Default' },
      ],
    },
    { managedFields: [{ manager: 'kustomize-controller', operation: 'Apply', fieldsV1 }] },
  );
  const data = [{ key: 'a' }, { key: 'b' }];
  const specs = [{ ours: 1, data }, { ours: 2, data }, { data }, { ours: 1, data: data.slice(0, 1) }];
  assert.deepEqual(
    specs.map((spec) => changesByApply(object(spec), live).length > 0),
    [false, true, true, true],
  );
});

test('only the encrypted values of an object come from the cluster', () => {
  const [sealed, sops] = [(text) => `ENC[AES256_GCM,data:${text},type:str]`, { mac: 'ENC[AES256_GCM,data:mac]' }];
  const written = { ...helmRelease('web', { values: { pin: sealed('a'), colour: 'red' } }), sops };
  const { object, secrets } = decryptedLike(written, helmRelease('web', { values: { pin: 4711, colour: 'blue' } }));
  assert.deepEqual([object, secrets], [helmRelease('web', { values: { pin: 4711, colour: 'red' } }), ['4711']]);
  assert.equal(decryptedLike(written, helmRelease('web')), undefined);

  const of = (kind, fields) => ({ apiVersion: 'v1', kind, metadata: { name: 'a' }, ...fields });
  const live = of('Secret', { data: { a: btoa('one'), b: btoa('two'), gone: btoa('three') } });
  const generated = of('Secret', { data: { a: btoa(sealed('a')), b: btoa(sealed('b')), sops_version: btoa('3') } });
  assert.deepEqual(ciphertextsIn(generated), [sealed('a'), sealed('b')]);
  for (const secret of [generated, of('Secret', { data: { a: sealed('a') }, stringData: { b: sealed('b') }, sops })])
    assert.deepEqual(Object.fromEntries(entriesOf(decryptedLike(secret, live).object)), { a: 'one', b: 'two' });
  const settings = decryptedLike(
    of('ConfigMap', { data: { a: sealed('a') }, sops }),
    of('ConfigMap', { data: { a: 'one' } }),
  );
  assert.ok(holdsSecrets(settings.object));
  const refilled = (value) => whyMayBeRefilled(settings.object, [], new Map([['WORD', value]]));
  assert.match(refilled('one'), /may hold the variable WORD/);
  assert.equal(refilled('two'), undefined);
});

test('under preserveValues, dropping a value is an upgrade all the same', () => {
  const release = helmRelease('web', { upgrade: { preserveValues: true } }, { namespace });
  const [chart, values] = [
    { name: 'app', version: '1.0.0' },
    { a: 1, b: 2 },
  ];
  const target = { name: 'web', namespace, storageNamespace: namespace };
  const facts = {
    helmRelease: release,
    chart,
    today: { helmRelease: release, values, hasSameChart: true },
    deployed: { ...target, revision: 1, status: 'deployed', chart, values, isOwn: true },
  };
  assert.deepEqual(
    [values, { a: 1 }].map((given) => decide({ ...facts, values: given }).action),
    ['none', 'upgrade'],
  );
  // The record has the preserved values, so an upgrade is due either way. Only one of the two drops them.
  const due = { ...facts, values: { a: 1 }, today: { ...facts.today, values: { a: 1 } } };
  const isPending = (wanted) => decide({ ...due, helmRelease: wanted }).causes.every((cause) => cause.isPending);
  assert.deepEqual([release, helmRelease('web', {}, { namespace })].map(isPending), [true, false]);
});

test('forceAt is an upgrade once, and only together with requestedAt', () => {
  const [chart, values] = [{ name: 'app', version: '1.0.0' }, {}];
  const target = { name: 'web', namespace, storageNamespace: namespace };
  const deployed = { ...target, revision: 1, status: 'deployed', chart, values, isOwn: true };
  const rows = [
    ['1', '1', {}, 'upgrade'],
    ['1', undefined, {}, 'none'],
    ['1', '2', {}, 'none'],
    ['1', '1', { lastHandledForceAt: '1' }, 'none'],
  ];
  for (const [forceAt, requestedAt, status, action] of rows) {
    const annotations = { 'reconcile.fluxcd.io/forceAt': forceAt, 'reconcile.fluxcd.io/requestedAt': requestedAt };
    const today = { helmRelease: { ...helmRelease('web', {}, { namespace }), status }, values, hasSameChart: true };
    const wanted = helmRelease('web', {}, { namespace, annotations });
    assert.equal(decide({ helmRelease: wanted, chart, values, today, deployed }).action, action);
  }
});

test("a chart's schema may refer to itself and to the web, and to no file", () => {
  const check = (schema) => () =>
    refuseSchemasThatReadFiles(new Map([['charts/a/values.schema.json', Buffer.from(JSON.stringify(schema))]]));
  const within = [
    { $ref: '#/$defs/a' },
    { $ref: 'values.schema.json#/a' },
    { $id: 'https://a.test/', items: { $ref: 'b.json' } },
  ];
  for (const schema of within) assert.doesNotThrow(check(schema));
  const outside = [
    { $ref: 'FILE:///a' },
    { allOf: [{ $ref: 'home/a.json' }] },
    { $schema: '/a' },
    { $id: 'file:///a/', $ref: 'b' },
  ];
  for (const schema of outside) assert.throws(check(schema), /outside the checkout/);
});

test("a field, a type or a text that the schema of Flux's object lacks is refused", () => {
  const properties = {
    timeout: { type: 'string', pattern: '^([0-9]+(ms|s|m|h))+$' },
    crds: { type: 'string', enum: ['Skip', 'Create'] },
    values: { 'x-kubernetes-preserve-unknown-fields': true },
  };
  const shape = shapeFromSchema({ schema: { type: 'object', properties: { spec: { type: 'object', properties } } } });
  const rows = [
    [{ timeout: '5m', crds: 'Skip', values: { any: 1 } }, /^$/],
    [{ value: {} }, /^value is not in its schema$/],
    [{ timeout: '5min' }, /^timeout does not match its CRD's pattern$/],
    [{ timeout: 5 }, /^timeout is an integer/],
    [{ crds: 'skip' }, /^crds is none of the values that its CRD allows: "Skip", "Create"$/],
  ];
  for (const [spec, said] of rows) {
    const faults = schemaFaultsIn({ ...helmRelease(), spec }, shape);
    assert.match(faults.map(({ path, message }) => `${path.at(-1)} ${message}`).join(), said);
  }
});

test('only a fault of the chart rules out a state in between', () => {
  const rows = [
    ['execution error at (app/templates/a.yaml:1:3): disk is required', true],
    ['YAML parse error on app/templates/a.yaml: error converting YAML to JSON', true],
    ["values don't meet the specifications of the schema(s) in the following chart(s)", true],
    ['template: app/templates/a.yaml:1:3: error calling lookup: secrets "a" is forbidden', false],
    ['failed to fetch http://charts.test/app-1.0.0.tgz : 503 Service Unavailable', false],
  ];
  for (const [message, holds] of rows) assert.equal(isUndeployable(new HelmError(message)), holds, message);
});

test('a change to a field that the plan does not follow is never harmless', () => {
  const [login, retrying] = [{ secretRef: { name: 'a' } }, { install: { remediation: { retries: 3 } } }];
  const sops = (name) => ({ decryption: { provider: 'sops', secretRef: { name } } });
  const tests = 'the tests that remediation acts on';
  const rows = [
    ['HelmRelease', {}, { timeout: '9m', maxHistory: 2, upgrade: { force: true } }, []],
    ['HelmRelease', {}, { later: 1, upgrade: { later: true } }, ['spec.later', 'spec.upgrade.later']],
    ['HelmRelease', undefined, { later: 1, serviceAccountName: 'a' }, ['spec.later']],
    ['HelmRelease', {}, { serviceAccountName: 'a' }, ['spec.serviceAccountName']],
    ['HelmRelease', {}, { chart: { spec: { verify: { provider: 'notation' } } } }, ['spec.chart.spec.verify']],
    ['HelmRelease', {}, { chart: { spec: { verify: { provider: 'cosign' } } } }, ['spec.chart.spec.verify']],
    ['HelmRelease', {}, { dependsOn: [{ name: 'a', readyExpr: 'true' }] }, ['a readyExpr']],
    ['HelmRelease', {}, { test: { enable: true } }, []],
    ['HelmRelease', retrying, { ...retrying, test: { enable: true } }, [tests]],
    ['HelmRelease', retrying, { ...retrying, test: { enable: true, ignoreFailures: true } }, []],
    ['Kustomization', {}, sops('a'), []],
    ['Kustomization', sops('a'), sops('b'), ['spec.decryption']],
    ['GitRepository', login, { secretRef: { name: 'b' } }, ['spec.secretRef']],
    ['GitRepository', login, {}, ['spec.secretRef']],
    ['GitRepository', { ...login, provider: 'generic', timeout: '60s' }, login, []],
    ['OCIRepository', {}, { verify: { provider: 'cosign' }, insecure: false }, ['spec.verify']],
    ['Bucket', { bucketName: 'a' }, { bucketName: 'b' }, ['spec.bucketName']],
  ];
  const fieldsV1 = { 'f:spec': { 'f:secretRef': { 'f:name': {} } } };
  const managedFields = [{ manager: 'kustomize-controller', operation: 'Apply', fieldsV1 }];
  for (const [kind, before, after, fields] of rows) {
    const live = before && fluxObject(kind, 'a', before, { managedFields });
    assert.deepEqual(unmodelledFields(fluxObject(kind, 'a', after), live), fields, JSON.stringify(after));
  }
  const injected = fluxObject('Kustomization', 'a', { serviceAccountName: 'by-a-webhook' }, { managedFields });
  assert.deepEqual(unmodelledFields(fluxObject('Kustomization', 'a', {}), injected), []);
});

test("Flux's objects need their logins, their account and what they check", () => {
  const healthChecks = [{ kind: 'Deployment', name: 'db', namespace: 'shop' }];
  const lockdowns = { HelmRelease: { defaultAccount: 'tenant' } };
  const rows = [
    [
      'GitRepository',
      { secretRef: { name: 'a' }, verify: { secretRef: { name: 'b' } } },
      'Secret/flux/a,Secret/flux/b',
    ],
    ['HelmRelease', {}, 'ServiceAccount/flux/tenant'],
    ['HelmRelease', { kubeConfig: { secretRef: { name: 'far' } } }, 'Secret/flux/far'],
    ['Kustomization', { healthChecks }, 'Deployment/shop/db'],
    ['Kustomization', { healthChecks, wait: true }, ''],
  ];
  for (const [kind, spec, keys] of rows) {
    const references = neededByFlux(fluxObject(kind, 'a', spec, { namespace }), { lockdowns });
    assert.equal(references.map(({ needed }) => keyOfObject(needed)).join(), keys);
  }
});

test('a new version or flag of a controller counts only where it changes a rule', () => {
  const controller = (version, ...args) => ({
    kind: 'Deployment',
    metadata: { labels: { 'app.kubernetes.io/component': 'kustomize-controller' } },
    spec: { template: { spec: { containers: [{ image: `kustomize-controller:v${version}`, args }] } } },
  });
  const next = [['1.8.3', '--concurrent=9'], ['1.9.0'], ['1.8.0', '--no-cross-namespace-refs=true']];
  assert.deepEqual(
    next.map((each) => changesBehaviour(controller('1.8.0'), controller(...each))),
    [false, true, true],
  );
});

test('a field that a Kustomization ignores keeps its live value', () => {
  const [written, live] = [
    { a: 1, b: [1, 2], c: 1 },
    { a: 2, b: [3, 4], d: 2 },
  ].map((values) => helmRelease('web', { values }));
  const rows = [
    [{ paths: ['/spec/values/a', '/spec/values/b/1'] }, { a: 2, b: [1, 4], c: 1 }],
    [{ paths: ['/spec/values/c', '/spec/values/d', '/spec/values/e/f'] }, { a: 1, b: [1, 2], d: 2 }],
    [{ paths: ['/spec/values'], target: { kind: 'Deployment' } }, written.spec.values],
  ];
  for (const [rule, values] of rows)
    assert.deepEqual(withIgnoredKept(kustomization('a', './', { ignore: [rule] }), written, live).spec.values, values);
});
