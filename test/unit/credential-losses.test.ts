import assert from 'node:assert/strict';
import { test } from 'node:test';
import { shapeOf } from '../../src/compare/builtin-shapes.ts';
import { findChanges } from '../../src/compare/changes.ts';
import { judgeChanges } from '../../src/compare/findings.ts';
import { parseIgnoreRule } from '../../src/compare/ignore.ts';
import { foldStringData } from '../../src/compare/server-rewrites.ts';
import { HealthCheck } from '../../src/health/check.ts';
import { predictWrite } from '../../src/preview/prediction/predict.ts';
import { generatedKeys } from '../../src/release/generated-secrets.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { withHelpers } from '../../src/release/templates.ts';
import { consentTo } from '../../src/revert/settle.ts';
import { assess } from '../../src/risk/assess.ts';
import { toRiskResult } from '../../src/risk/risk.ts';
import { rulingOn } from '../../src/risk/rulings.ts';
import { credentialsAt } from '../../src/secrets/credentials.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64, configMap, deployment, secret } from '../support/objects.ts';
import { ownLive, placed, storedRevision } from '../support/snapshots.ts';
import { surroundingsOf } from '../support/surroundings.ts';

const BARE = { user: 'app' };
const FULL = { ...BARE, password: 'only-on-install-7' };

for (const [what, history, live, next, command, expected] of [
  ['an upgrade drops a password of the deployed revision', [FULL], FULL, BARE, 'install', ['warning']],
  ['an upgrade drops a password of an older revision', [FULL, BARE], FULL, BARE, 'install', ['warning']],
  ['an upgrade empties a password', [FULL], FULL, { ...BARE, password: '' }, 'install', ['warning']],
  ['an upgrade drops a password that no record holds', [BARE], FULL, BARE, 'install', ['warning']],
  ['an upgrade renames its key', [FULL], FULL, { ...BARE, pass: FULL.password }, 'install', []],
  ['an upgrade drops a setting', [{ ...BARE, port: '5432' }], { ...BARE, port: '5432' }, BARE, 'install', []],
  ['a rollback goes back before the password came', [BARE, FULL], FULL, BARE, 'rollback', []],
  ['a revert removes a password of an older revision', [FULL, BARE], FULL, BARE, 'revert', ['note']],
]) {
  test(`${what}: ${expected[0] ?? 'no risk'}`, () => {
    const stored = (data) => ownLive(foldStringData(secret('login', data)));
    const revisions = history.map((data, at) => storedRevision([secret('login', data)], { number: at + 1 }));
    const effect = {
      action: 'update',
      object: placed(secret('login', next)),
      before: stored(live),
      after: stored(next),
    };
    const risks = assess([effect], surroundingsOf({ revisions })).filter(({ id }) => id === 'credential');
    assert.deepEqual(
      risks.map((risk) => rulingOn(risk, { command, flags: [] })),
      expected,
    );
    assert.ok(risks.every(({ cause, facts }) => cause.isSaved(facts)));
  });
}

for (const [what, phase, values, expected] of [
  ['a generated password over a bound claim', 'Bound', {}, 1],
  ['a given password over a bound claim', 'Bound', FULL, 0],
  ['a generated password over a claim that was never bound', 'Pending', {}, 0],
]) {
  test(`a first install with ${what}: ${expected} warnings`, () => {
    const login = placed(secret('login', FULL));
    const templates = [{ name: 'templates/login.yaml', data: base64('{{ randAlphaNum 20 }}') }];
    const manifest = `# Source: app/templates/login.yaml\n${JSON.stringify(login)}`;
    const rendered = { manifest, hooks: [], values, json: { chart: { templates } } };
    const set = placed(
      deployment({
        name: 'db',
        kind: 'StatefulSet',
        container: { envFrom: [{ secretRef: { name: 'login' } }] },
        spec: { volumeClaimTemplates: [{ metadata: { name: 'data' } }] },
      }),
    );
    const claim = placed({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'data-db-0' },
      status: { phase },
    });
    const effects = [
      { action: 'create', object: login, after: login, generatedKeys: () => generatedKeys(login, rendered) },
      { action: 'create', object: set, after: set },
    ];
    const risks = assess(effects, surroundingsOf({ objects: [claim] }));
    assert.equal(risks.filter(({ id }) => id === 'credential').length, expected);
  });
}

test('a template comes with the helpers that it calls, and no others', () => {
  const textOf = withHelpers(
    new Map([
      [
        '_helpers.tpl',
        '{{ define "a" }}{{ include "b" . }}{{ end }}{{- define "b" }}{{ template "a" }}DEEP{{ end }}{{ define "c" }}OTHER{{ end }}',
      ],
      ['secret.yaml', '{{/* REMARK */}}{{ include "a" . }}'],
    ]),
  );
  assert.match(textOf('secret.yaml'), /DEEP/);
  assert.doesNotMatch(textOf('secret.yaml'), /OTHER|REMARK/);
});

test('an empty volumeName fails on a bound claim, even with force', () => {
  const claim = (spec) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'data' }, spec });
  const method = { kind: 'apply', forceConflicts: true, takesOver: false };
  const failures = (next, live) =>
    predictWrite({ next: claim(next), live: claim(live) }, method, shapeOf(claim({}))).failures.map(({ id }) => id);
  assert.deepEqual(failures({ volumeName: '' }, { volumeName: 'disk' }), ['immutable']);
  assert.deepEqual(failures({ volumeName: '' }, {}), []);
  assert.deepEqual(failures({}, { volumeName: 'disk' }), []);
});

const ROTATED = { ...BARE, password: 'rotated-by-hand-8' };
const ON_INSTALL = '{{ if .Release.IsInstall }}';

for (const [what, { template = 'plain', live = FULL, status = 'deployed' }, expected] of [
  ['an untouched Secret', {}, []],
  ['a rotated password', { live: ROTATED }, ['warning release-upgrade-loss']],
  [
    'a rotated password that may be looked up',
    { live: ROTATED, template: 'password: {{ lookup "v1" }}' },
    ['warning release-upgrade-loss', 'info release-to-review'],
  ],
  ['an install-only key after the install', { template: ON_INSTALL }, ['info release-to-review']],
  ['an uninstalled release', { status: 'uninstalled' }, ['info release-not-deployed']],
]) {
  test(`health --server-side on ${what}: ${expected[0] ?? 'nothing'}`, async () => {
    const cluster = new MemoryCluster();
    const chart = {
      metadata: { name: 'app', version: '1.0.0' },
      templates: [{ name: 'templates/a.yaml', data: base64(template) }],
    };
    const manifest = `---\n# Source: app/templates/a.yaml\n${JSON.stringify(secret('login', FULL))}`;
    cluster.put(
      await encodeHelm3Record(
        { name: 'app', namespace: HOME, version: 1, info: { status }, chart, manifest },
        'Secret',
      ),
    );
    const managedFields = [
      { manager: 'kubectl-patch', operation: 'Update', fieldsV1: { 'f:data': { 'f:password': {} } } },
    ];
    cluster.put(ownLive(foldStringData(secret('login', live)), live === ROTATED ? { managedFields } : {}));
    const snapshot = new Snapshot(cluster.connect(), new Masker());
    const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, serverSide: true }).run();
    assert.deepEqual([...errors, ...findings.map(({ severity, id }) => `${severity} ${id}`)], expected);
  });
}

const [OLD_KEY, NEW_KEY] = ['q8Zk1Lw0Xv7Rt2Ym', 'Hd4sT9uJe6Wa1GfX'];
const pem = (body) => `-----BEGIN CERTIFICATE-----\n${body}\n-----END CERTIFICATE-----`;

for (const [what, { from = OLD_KEY, to = NEW_KEY, values = {}, claimName = 'data' }, isLost] of [
  ['a generated key', {}, true],
  ['a generated password in a URL', { from: `pg://a:${OLD_KEY}@db`, to: `pg://a:${NEW_KEY}@db` }, true],
  ['the host beside it', { from: `pg://a:${OLD_KEY}@db`, to: `pg://a:${OLD_KEY}@pg` }, false],
  ['a key that the user gave', { values: { key: OLD_KEY } }, false],
  ['a generated certificate', { from: pem(OLD_KEY), to: pem(NEW_KEY) }, false],
  ["a generated key beside a neighbour's claim", { claimName: 'theirs' }, false],
]) {
  test(`an upgrade that replaces ${what} ${isLost ? 'saves it, and advises no restart' : 'loses no credential'}`, async () => {
    const [old, next] = [from, to].map((key) => secret('login', { key }));
    const chart = {
      metadata: { name: 'app' },
      templates: [{ name: 'templates/a.yaml', data: base64('{{ randAlphaNum 16 }}') }],
    };
    const manifest = `# Source: app/templates/a.yaml\n${JSON.stringify(old)}`;
    const stored = storedRevision([old]);
    Object.assign(stored.revision, { manifest, values });
    stored.record.object = await encodeHelm3Record(
      { name: 'app', namespace: HOME, version: 1, info: { status: 'deployed' }, chart },
      'Secret',
    );
    const reader = deployment({
      pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] },
      container: { envFrom: [{ secretRef: { name: 'login' } }] },
    });
    const objects = [reader, { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: claimName } }].map(
      (one) => ownLive(one),
    );
    const [before, after] = [old, next].map((one) => ownLive(foldStringData(one)));
    const risks = assess(
      [{ action: 'update', object: placed(next), before, after }],
      surroundingsOf({ revisions: [stored], objects }),
    );
    const saved = risks.filter(({ id, cause, facts }) => id === 'credential' && cause.isSaved(facts));
    assert.deepEqual(
      saved.map((risk) => rulingOn(risk, { command: 'install', flags: [] })),
      isLost ? ['warning'] : [],
    );
    const stale = risks.find(({ id }) => id === 'stale-config');
    const { remedy } = toRiskResult(stale, { command: 'install', namespace: HOME, masker: new Masker() });
    assert.equal(remedy.includes('rollout restart'), !isLost);
  });
}

for (const [what, variable, password, expected] of [
  ['takes the place of another', 'PASSWORD', 'generated-anew-7', 1],
  ['carries the old password over', 'PASSWORD', FULL.password, 0],
  ['serves something new', 'METRICS_TOKEN', 'generated-anew-7', 0],
]) {
  test(`an upgrade whose new Secret ${what}: ${expected} warnings`, () => {
    const reading = (sources) =>
      deployment({
        container: {
          env: Object.entries(sources).map(([name, from]) => ({
            name,
            valueFrom: { secretKeyRef: { name: from, key: 'password' } },
          })),
        },
        pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'disk' } }] },
      });
    const [before, after] = [reading({ PASSWORD: 'old' }), reading({ PASSWORD: 'old', [variable]: 'new' })].map(placed);
    const created = placed(secret('new', { password }));
    const claim = {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'disk' },
      status: { phase: 'Bound' },
    };
    const effects = [
      { action: 'create', object: created, after: created, generatedKeys: () => ['password'] },
      { action: 'update', object: after, before, after },
    ];
    const objects = [claim, foldStringData(secret('old', FULL))].map((object) => ownLive(object));
    assert.equal(assess(effects, surroundingsOf({ objects })).filter(({ id }) => id === 'credential').length, expected);
  });
}

test('a password that was rotated by kubectl apply is in no record', () => {
  const applied = foldStringData(secret('login', { password: 'rotated-by-hand-7' }));
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(applied) };
  const [before, after] = [applied, foldStringData(secret('login', FULL))].map((object) =>
    ownLive({ ...object, metadata: { ...object.metadata, annotations } }),
  );
  const revisions = [storedRevision([secret('login', FULL)])];
  const risks = assess([{ action: 'update', object: before, before, after }], surroundingsOf({ revisions }));
  assert.deepEqual(
    risks.filter(({ id }) => id === 'credential').map((risk) => rulingOn(risk, { command: 'revert', flags: [] })),
    ['refused'],
  );
});

for (const [manager, ruling] of [
  ['kubectl-patch', 'refused'],
  ['helm', 'warning'],
]) {
  test(`the revert of a password that ${manager} wrote, and a failed revision holds, is ${ruling}`, () => {
    const [recorded, rotated] = [FULL, ROTATED].map((data) => foldStringData(secret('login', data)));
    const managedFields = [{ manager, operation: 'Update', fieldsV1: { 'f:data': { 'f:password': {} } } }];
    const [before, after] = [ownLive(rotated, { managedFields }), ownLive(recorded)];
    const history = { others: [{ revision: 2, object: placed(rotated) }] };
    const evidence = { storage: 'helm3', revision: 1, shape: shapeOf(before), trustedManagers: [], history };
    const drift = judgeChanges(findChanges(after, before, 'second'), after, before, evidence);
    assert.deepEqual(
      drift.map(({ revision }) => revision),
      [manager === 'helm' ? 2 : undefined],
    );
    const object = ownLive(encodeHelm3Record({ name: 'app', namespace: HOME, version: 1 }, 'Secret'));
    const revisions = [storedRevision([recorded]), storedRevision([rotated], { revision: 2, status: 'failed' })].map(
      (stored) => ({
        ...stored,
        record: { ...stored.record, object },
        revision: { manifest: '', hooks: [], values: {} },
      }),
    );
    const risks = assess([{ action: 'update', object: before, before, after, drift }], surroundingsOf({ revisions }));
    assert.deepEqual(
      risks.filter(({ id }) => id === 'credential').map((risk) => rulingOn(risk, { command: 'revert', flags: [] })),
      [ruling],
    );
  });
}

test('a password that was taken out by hand comes back with a warning', () => {
  const [before, after] = [BARE, FULL].map((data) => ownLive(foldStringData(secret('login', data))));
  const effect = { action: 'update', object: before, before, after, drift: findChanges(after, before, 'second') };
  const risks = assess([effect], surroundingsOf({})).filter(({ id }) => id === 'credential');
  assert.deepEqual(
    risks.map((risk) => rulingOn(risk, { command: 'revert', flags: [] })),
    ['warning'],
  );
});

for (const [key, value, isCredential] of [
  ['postgres', 'Unfold-Tractor-Velvet-Onion', true],
  ['root', 'purple.monkey.dishwasher', true],
  ['replicator', 'qhzkwmvbtrxplsnd', true],
  ['host', 'orders.database.internal', false],
  ['LOG_FORMAT', 'structured-json', false],
  ['colour', 'red', false],
])
  test(`${key}: ${value} in a Secret is ${isCredential ? 'a credential' : 'a setting'}`, () =>
    assert.equal(credentialsAt('Secret', ['data', key], base64(value)).length > 0, isCredential));

test('a sealed value counts as a credential under any name', () =>
  assert.deepEqual(credentialsAt('SealedSecret', ['spec', 'encryptedData', 'URL'], 'AgBy'), ['AgBy']));

for (const [what, name, key, expected] of [
  ['another Secret', 'rotated', 'password', 1],
  ['another key', 'login', 'password2', 1],
  ['a setting', 'login', 'user', 0],
]) {
  test(`pods that were pointed at ${what} by hand: ${expected} risks`, () => {
    const reading = (secretKeyRef) =>
      ownLive(deployment({ container: { env: [{ name: 'A', valueFrom: { secretKeyRef } }] } }));
    const [before, after] = [reading({ name, key }), reading({ name: 'login', key: 'password' })];
    const objects = [
      secret('rotated', { password: 'rotated-by-hand-7' }),
      secret('login', { ...FULL, password2: 'rotated-by-hand-7' }),
    ];
    const surroundings = surroundingsOf({
      objects: objects.map((object) => ownLive(foldStringData(object))),
      revisions: [storedRevision([secret('login', FULL)])],
    });
    const effect = { action: 'update', object: before, before, after, drift: findChanges(after, before, 'second') };
    assert.equal(assess([effect], surroundings).filter(({ id }) => id === 'credential').length, expected);
  });
}

const onVolume = (source) => deployment({ pod: { volumes: [{ name: 'a', ...source }] } });
const ofKind = (apiVersion, kind, spec) => ({ apiVersion, kind, metadata: { name: 'a' }, spec });
const inVariable = (entry) => deployment({ container: { env: [{ name: 'A', ...entry }] } });

for (const [what, naming, fields = 1] of [
  ['a projected volume', (name) => onVolume({ projected: { sources: [{ secret: { name } }] } })],
  ['a pull secret', (name) => deployment({ pod: { imagePullSecrets: [{ name }] } }), 2],
  ['an Ingress', (secretName) => ofKind('networking.k8s.io/v1', 'Ingress', { tls: [{ secretName }] })],
  ["a custom resource's name", (existingSecret) => ofKind('example.com/v1', 'Widget', { existingSecret })],
  ["a custom resource's reference", (name) => ofKind('example.com/v1', 'Widget', { passwordSecretRef: { name } })],
  [
    'a variable that had a value',
    (name) =>
      inVariable(name === 'login' ? { value: 'a' } : { valueFrom: { secretKeyRef: { name, key: 'password' } } }),
    3,
  ],
]) {
  test(`${what} that was pointed at a rotated Secret by hand is left whole`, () => {
    const [before, after] = [ownLive(naming('rotated')), ownLive(naming('login'))];
    const objects = [ownLive(foldStringData(secret('rotated', { password: 'rotated-by-hand-7' })))];
    const effect = { action: 'update', object: before, before, after, drift: findChanges(after, before, 'second') };
    const risks = assess([effect], surroundingsOf({ objects })).filter(({ id }) => id === 'credential');
    assert.deepEqual(
      risks.map(({ facts }) => facts.paths.length),
      [fields],
    );
  });
}

for (const [what, key, expected] of [
  ['overrides a password', 'password', 1],
  ['only adds a token', 'token', 0],
]) {
  test(`a Secret that was added to envFrom by hand and ${what}: ${expected} risks`, () => {
    const reading = (...names) =>
      ownLive(deployment({ container: { envFrom: names.map((name) => ({ secretRef: { name } })) } }));
    const [before, after] = [reading('login', 'rotated'), reading('login')];
    const surroundings = surroundingsOf({
      objects: [secret('rotated', { [key]: 'rotated-by-hand-7' }), secret('login', FULL)].map((object) =>
        ownLive(foldStringData(object)),
      ),
      revisions: [storedRevision([secret('login', FULL)])],
    });
    const effect = { action: 'update', object: before, before, after, drift: findChanges(after, before, 'second') };
    assert.equal(assess([effect], surroundings).filter(({ id }) => id === 'credential').length, expected);
  });
}

for (const [rule, isNamed] of [
  ['Secret/login', true],
  ['secrets/login:data.password', true],
  ['Secret', false],
  ['Secret/*', false],
  ['Secret/log*', false],
  ['*/login', false],
]) {
  test(`--only ${rule} ${isNamed ? 'consents' : 'does not consent'} to erasing a credential`, () => {
    const { picks } = consentTo({ release: { name: 'app' } }, { selection: { only: parseIgnoreRule(rule) } });
    assert.equal(picks({ apiVersion: 'v1', kind: 'Secret', name: 'login', namespace: HOME }), isNamed);
  });
}

for (const [policy, ruling] of [
  ['Delete', 'refused'],
  ['Retain', 'needs-yes'],
]) {
  test(`the delete of a claim whose volume is kept, under the reclaim policy ${policy}, is ${ruling}`, () => {
    const volume = {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name: 'disk', annotations: { 'helm.sh/resource-policy': 'keep' } },
      spec: { persistentVolumeReclaimPolicy: policy },
    };
    const claim = {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: 'data' },
      spec: { volumeName: 'disk' },
    };
    const before = ownLive(claim);
    const surroundings = surroundingsOf({ objects: [before, volume], revisions: [storedRevision([claim, volume])] });
    const risks = assess([{ action: 'delete', object: before, before }], surroundings).filter(
      ({ id }) => id === 'data-loss',
    );
    assert.deepEqual(
      risks.map((risk) => rulingOn(risk, { command: 'delete', flags: [] })),
      [ruling],
    );
  });
}

for (const [what, object, values, isDelete, expected] of [
  ['a Secret', secret('login', FULL), {}, true, 1],
  ['a ConfigMap', configMap('login', FULL), {}, true, 1],
  ['a variable', deployment({ container: { env: [{ name: 'DB_PASSWORD', value: FULL.password }] } }), {}, true, 1],
  ['a Secret with a given one', secret('login', FULL), FULL, true, 0],
  ['a Secret whose record stays', secret('login', FULL), {}, false, 0],
]) {
  test(`a generated password goes, with no claim in sight, in ${what}: ${expected} backups`, () => {
    const chart = { templates: [{ name: 'templates/login.yaml', data: base64('{{ randAlphaNum 20 }}') }] };
    const manifest = `# Source: app/templates/login.yaml\n${JSON.stringify(object)}`;
    const stored = ownLive(encodeHelm3Record({ name: 'app', namespace: HOME, version: 1, chart }, 'Secret'));
    const plain = storedRevision([object]);
    const revision = {
      ...plain,
      record: { ...plain.record, object: stored },
      revision: { ...plain.revision, manifest, values, hooks: [] },
    };
    const going = [ownLive(object.kind === 'Secret' ? foldStringData(object) : object), ...(isDelete ? [stored] : [])];
    const effects = going.map((before) => ({ action: 'delete', object: before, before }));
    const risks = assess(effects, surroundingsOf({ revisions: [revision] })).filter(({ id }) => id === 'credential');
    assert.equal(risks.filter(({ cause, facts }) => cause.isSaved(facts)).length, expected);
  });
}
