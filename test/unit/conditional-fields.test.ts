// What `health` hands to Helm, where the next render may lack what the record holds.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { REVERT_MANAGER } from '../../src/compare/managed-fields.ts';
import { HealthCheck } from '../../src/health/check.ts';
import { mayLackField } from '../../src/release/conditional-fields.ts';
import { encodeHelm3Record, revisionFromHelm3Json } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { handedOver, handOverStep } from '../../src/run/hand-over.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64 } from '../support/objects.ts';
import { ownLive } from '../support/snapshots.ts';

const INSTALL = '.Release.IsInstall';
const lookup = (kind = 'Secret', name = 'a') => `(lookup "v1" "${kind}" .Release.Namespace "${name}")`;
const key = (condition) => `data:\n  user: a\n  {{- if ${condition} }}\n  password: b\n  {{- end }}`;
const REUSED = `data:\n{{ if ${lookup()} }}\n  password: {{ $old }}\n{{ else }}\n  password: b\n{{ end }}`;
const RANDOM = 'data:\n  user: YXBw\n  password: {{ .Values.pw | default (randAlphaNum 16) | b64enc }}';
const BOTH = ['f:password', 'f:user'];

const MAP = { kind: 'ConfigMap' };
const SUBCHART = { path: 'charts/db/templates/a.yaml' };

/** `next` is the data that Helm renders. Without it there is no Helm. */
for (const [what, template, options, handed] of [
  ['a plain Secret', 'data: {}', {}, BOTH],
  ['an install-only key', key(INSTALL), {}, []],
  ['that template after an upgrade', key(INSTALL), { ...MAP, version: 2 }, BOTH],
  ['a key of one revision', key('eq .Release.Revision 2'), { ...MAP, version: 2 }, ['f:user']],
  ["a ConfigMap's install-only key", key(INSTALL), MAP, ['f:user']],
  ["a subchart's ConfigMap", '', { ...MAP, ...SUBCHART }, []],
  ['that ConfigMap after an upgrade', '', { ...MAP, ...SUBCHART, version: 2 }, BOTH],
  ['a manifest that names no template', key(INSTALL), { ...MAP, path: '' }, []],
  ["a library's helper", '{{ include "lib.data" . }}', MAP, []],
  ["the chart's own helper", '{{ include "own" . }}{{ define "own" }}data: {}{{ end }}', MAP, BOTH],
  ["a subchart's Secret after an upgrade", '', { ...SUBCHART, version: 2 }, []],
  ['a key that is rendered while absent', key(`not ${lookup('ConfigMap')}`), { ...MAP, version: 3 }, ['f:user']],
  ['the same by a variable', `{{ $old := ${lookup('ConfigMap')} }}${key('not $old')}`, MAP, ['f:user']],
  ['a lookup of another object', key(`not ${lookup('ConfigMap', 'b')}`), MAP, BOTH],
  ['a lookup that reuses the value', REUSED, { next: {} }, BOTH],
  ['a random key', RANDOM, { next: { password: base64('another-one-8') } }, ['f:user']],
  ['that key, given in the values', RANDOM, { next: {} }, BOTH],
  ['that key, without Helm', RANDOM, {}, []],
]) {
  test(`${what}: ${handed.length} keys go to Helm`, async () => {
    const { kind = 'Secret', version = 1, path = 'templates/a.yaml', next } = options;
    const data = { user: base64('app'), password: base64('only-on-install-7') };
    const object = { apiVersion: 'v1', kind, metadata: { name: 'a' }, data };
    const templates = [{ name: 'templates/a.yaml', data: base64(template) }];
    const chart = { metadata: { name: 'app', version: '1.0.0' }, templates };
    const manifestOf = (one) => `---\n${path && `# Source: app/${path}\n`}${JSON.stringify(one)}`;
    const cluster = new MemoryCluster();
    const record = {
      name: 'app',
      namespace: HOME,
      version,
      info: { status: 'deployed' },
      chart,
      manifest: manifestOf(object),
    };
    const rendered = { ...record, manifest: manifestOf({ ...object, data: { ...data, ...next } }) };
    const helm = next && { version: async () => 'v4.2.0', render: async () => revisionFromHelm3Json(rendered) };
    cluster.put(await encodeHelm3Record(record, 'Secret'));
    const fieldsV1 = { 'f:data': { 'f:password': {}, 'f:user': {} } };
    const managedFields = [{ manager: 'kubectl-create', operation: 'Update', apiVersion: 'v1', fieldsV1 }];
    const live = ownLive(object, { managedFields });
    cluster.put(live);
    const snapshot = new Snapshot(cluster.connect(), new Masker());
    const { findings, errors } = await new HealthCheck({ snapshot, helm, namespace: HOME, serverSide: true }).run();
    assert.deepEqual(errors, []);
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

const SECRET = {
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name: 'a' },
  data: { password: base64('from-the-chart') },
};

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
