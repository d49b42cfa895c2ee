// What `health` says, and hands to Helm, where the next render may lack what the record holds.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { REVERT_MANAGER } from '../../src/compare/managed-fields.ts';
import { HealthCheck } from '../../src/health/check.ts';
import { mayLackField } from '../../src/release/conditional-fields.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { handedOver, handOverStep } from '../../src/run/hand-over.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64 } from '../support/objects.ts';
import { ownLive } from '../support/snapshots.ts';

const INSTALL = '.Release.IsInstall';
const lookup = (kind = 'Secret', name = 'a') => `(lookup "v1" "${kind}" .Release.Namespace "${name}")`;
const key = (condition, map = 'data') => `${map}:\n  user: a\n  {{- if ${condition} }}\n  password: b\n  {{- end }}`;
const whole = (condition, kind = 'Secret') => `{{ if ${condition} }}\nkind: ${kind}\ndata:\n  password: b\n{{ end }}`;
const REUSED = `data:\n{{ if ${lookup()} }}\n  password: {{ $old }}\n{{ else }}\n  password: b\n{{ end }}`;
const RANDOM = 'data:\n  user: YXBw\n  password: {{ .Values.pw | default (randAlphaNum 16) | b64enc }}';
const SCALED = { kind: 'Deployment', apiVersion: 'apps/v1', spec: { replicas: 5 } };
const REPLICAS = `spec:\n  {{ if ${INSTALL} }}replicas: 5{{ end }}`;
const CLAIM = 'PersistentVolumeClaim';
const BOTH = ['f:password', 'f:user'];

for (const [what, template, options, isToReview, handed] of [
  ['a plain Secret', 'data: {}', {}, false, BOTH],
  ['an install-only key', key(INSTALL), {}, true, []],
  ['that template after an upgrade', key(INSTALL), { version: 2 }, false, BOTH],
  ['a key of one revision', key('eq .Release.Revision 2'), { version: 2 }, true, []],
  ['an install-only key under a patch', key(INSTALL), { serverSide: false }, true, []],
  ['install-only stringData under a patch', key(INSTALL, 'stringData'), { serverSide: false }, false, []],
  ["a ConfigMap's install-only key", key(INSTALL), { kind: 'ConfigMap' }, true, ['f:user']],
  ["a subchart's ConfigMap", '', { kind: 'ConfigMap', path: 'charts/db/templates/a.yaml' }, false, []],
  [
    'that ConfigMap after an upgrade',
    '',
    { kind: 'ConfigMap', path: 'charts/db/templates/a.yaml', version: 2 },
    false,
    BOTH,
  ],
  ['a manifest that names no template', key(INSTALL), { kind: 'ConfigMap', path: '' }, false, []],
  ["a library's helper", '{{ include "lib.data" . }}', { kind: 'ConfigMap' }, false, []],
  [
    "the chart's own helper",
    '{{ include "own" . }}{{ define "own" }}data: {}{{ end }}',
    { kind: 'ConfigMap' },
    false,
    BOTH,
  ],
  ["a subchart's Secret", '', { path: 'charts/db/templates/a.yaml' }, true, []],
  ['that Secret after an upgrade', '', { path: 'charts/db/templates/a.yaml', version: 2 }, false, BOTH],
  ['a Secret that is rendered while absent', whole(`not ${lookup()}`), { version: 3 }, true, []],
  ['the same by a variable', `{{ $old := ${lookup()} }}${whole('not $old')}`, {}, true, []],
  ['the same with a keep policy', whole(`not ${lookup()}`), { policy: 'keep' }, false, []],
  ['a lookup of another Secret', whole(`not ${lookup('Secret', 'b')}`), {}, false, BOTH],
  ['a lookup that reuses the value', REUSED, {}, false, BOTH],
  ['a random key', RANDOM, {}, false, ['f:user']],
  ['that key, given in the values', RANDOM, { config: { pw: 'only-on-install-7' } }, false, BOTH],
  ['a random key that a lookup keeps', RANDOM.replace('.Values.pw', `${lookup()}.data.password`), {}, false, BOTH],
  ['install-only replicas', REPLICAS, SCALED, true, []],
  ['those under a patch', REPLICAS, { ...SCALED, serverSide: false }, true, []],
  ['one install-only replica', REPLICAS, { ...SCALED, spec: { replicas: 1 } }, false, []],
  ['replicas beside an install-only field', `spec:\n  replicas: 5\n${key(INSTALL)}`, SCALED, false, []],
  ['a claim that is rendered while absent', whole(`not ${lookup(CLAIM)}`, CLAIM), { kind: CLAIM }, true, []],
]) {
  test(`${what}: ${isToReview ? 'to review' : 'no doubt'}, and ${handed.length} keys go to Helm`, async () => {
    const { kind = 'Secret', version = 1, serverSide = true, path = 'templates/a.yaml', policy } = options;
    const metadata = { name: 'a', ...(policy && { annotations: { 'helm.sh/resource-policy': policy } }) };
    const data = { user: base64('app'), password: base64('only-on-install-7') };
    const { apiVersion = 'v1', spec, config } = options;
    const object = { apiVersion, kind, metadata, ...(spec ? { spec } : kind !== CLAIM && { data }) };
    const templates = [{ name: 'templates/a.yaml', data: base64(template) }];
    const chart = { metadata: { name: 'app', version: '1.0.0' }, templates };
    const manifest = `${path && `# Source: app/${path}`}\n${JSON.stringify(object)}`;
    const cluster = new MemoryCluster();
    const record = { name: 'app', namespace: HOME, version, info: { status: 'deployed' }, chart, config, manifest };
    cluster.put(await encodeHelm3Record(record, 'Secret'));
    const fieldsV1 = { 'f:data': { 'f:password': {}, 'f:user': {} } };
    const managedFields = [{ manager: 'kubectl-create', operation: 'Update', apiVersion: 'v1', fieldsV1 }];
    const live = ownLive(object, { managedFields });
    cluster.put(live);
    const snapshot = new Snapshot(cluster.connect(), new Masker());
    const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, serverSide }).run();
    assert.deepEqual(errors, []);
    assert.equal(findings.filter(({ id }) => id === 'release-switch-change').length, Number(isToReview));
    const step = findings.find(({ repair }) => repair)?.repair.step;
    assert.deepEqual(Object.keys((step && handedOver(live, step)[0].fieldsV1['f:data']) ?? {}).sort(), handed);
  });
}

const ownedBy = (manager) => [
  { manager, operation: 'Update', apiVersion: 'v1', fieldsV1: { 'f:data': { 'f:password': {} } } },
];

async function findingsOf(template, object, live) {
  const chart = {
    metadata: { name: 'app', version: '1.0.0' },
    templates: [{ name: 'templates/a.yaml', data: base64(template) }],
  };
  const manifest = `# Source: app/templates/a.yaml\n${JSON.stringify(object)}`;
  const cluster = new MemoryCluster();
  const record = {
    name: 'app',
    namespace: HOME,
    version: 1,
    info: { status: 'deployed' },
    chart,
    manifest,
    apply_method: 'ssa',
  };
  cluster.put(await encodeHelm3Record(record, 'Secret'));
  cluster.put(live);
  const { findings } = await new HealthCheck({
    snapshot: new Snapshot(cluster.connect(), new Masker()),
    namespace: HOME,
  }).run();
  return findings.map(({ id, severity }) => `${severity} ${id}`);
}

const [LOSS, REVIEW] = ['warning release-upgrade-loss', 'info release-switch-change'];
for (const [condition, phase, expected] of [
  [`not ${lookup(CLAIM)}`, 'Bound', LOSS],
  [INSTALL, 'Bound', LOSS],
  [INSTALL, 'Pending', REVIEW],
  [`or ${INSTALL} .Values.keep`, 'Bound', REVIEW],
  ['ge .Release.Revision 1', 'Bound', REVIEW],
  [`not (lookup "v1" "${CLAIM}" .Release.Namespace $other)`, 'Bound', REVIEW],
]) {
  test(`a ${phase} claim under "${condition}": ${expected}`, async () => {
    const claim = { apiVersion: 'v1', kind: CLAIM, metadata: { name: 'a' } };
    const live = { ...ownLive(claim, { managedFields: ownedBy('other') }), status: { phase } };
    assert.deepEqual(await findingsOf(whole(condition, CLAIM), claim, live), [expected]);
  });
}

const SECRET = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'a' },
  data: { password: base64('from-the-chart') },
};
for (const [value, expected] of [
  [`${lookup()}.data.password`, 'info release-conflict'],
  [`${lookup('Secret', 'b')}.data.password`, 'error release-conflict'],
  ['.Values.password', 'error release-conflict'],
]) {
  test(`a rotated password that is rendered from ${value}: ${expected}`, async () => {
    const live = ownLive(
      { ...SECRET, data: { password: base64('rotated-by-hand') } },
      { managedFields: ownedBy('kubectl-patch') },
    );
    assert.deepEqual(await findingsOf(`data:\n  password: {{ ${value} }}`, SECRET, live), [expected]);
  });
}

test('an applied object without managedFields has a stale owner', async () => {
  assert.deepEqual(await findingsOf('data: {}', SECRET, ownLive(SECRET, { managedFields: [] })), [
    'warning release-stale-owner',
  ]);
});

test("of a subchart's install, only reverted fields go back to Helm", () => {
  const object = { ...SECRET, kind: 'ConfigMap' };
  const manifest = `# Source: app/charts/db/templates/a.yaml\n${JSON.stringify(object)}`;
  const revision = { storage: 'helm3', revision: 1, serverSideApply: true, manifest, hooks: [] };
  const current = { ...revision, json: {} };
  const step = {
    ...handOverStep({}, object, { record: { object }, revision }),
    mayBeDropped: (trail, isReverted) => mayLackField(current, object, trail, isReverted),
  };
  const ownerAfter = (manager) => handedOver(ownLive(object, { managedFields: ownedBy(manager) }), step)?.[0].manager;
  assert.deepEqual([REVERT_MANAGER, 'kubectl-create'].map(ownerAfter), ['helm', undefined]);
});
