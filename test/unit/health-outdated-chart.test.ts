// A mapped manifest does not hide that its chart renders the removed API again.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { mappingComments } from '../../src/health/outdated-chart.ts';
import { releaseLabel } from '../../src/manifest/marks.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64 } from '../support/objects.ts';
import { RELEASE } from '../support/snapshots.ts';

const job = (apiVersion) => `apiVersion: ${apiVersion}\nkind: CronJob\nmetadata:\n  name: a\n`;
const [OLD, NEW] = [job('batch/v1beta1'), job('batch/v1')];
const MAPPED = `---\n# Source: app/templates/a.yaml\n${NEW}`;
const MARKED =
  MAPPED + mappingComments([{ object: { apiVersion: 'batch/v1beta1', kind: 'CronJob', name: 'a' }, to: 'batch/v1' }]);
const DROPPED =
  '# No longer served: {"apiVersion":"policy/v1beta1","kind":"PodSecurityPolicy","metadata":{"name":"a"}}\n';
const POLICY = 'apiVersion: policy/v1beta1\nkind: PodSecurityPolicy\n';
const checked = (text) => `{{ if .Capabilities.APIVersions.Has "a" }}\n${text}{{ end }}`;

for (const [what, manifest, template, expected, scope] of [
  ['a literal API', MARKED, OLD, 'warning'],
  ['the same under --server-side', MARKED, OLD, 'warning', { serverSide: true }],
  ['the same in the run that mapped it', MARKED, OLD, 'info', { justMapped: new Set([releaseLabel(RELEASE)]) }],
  ['a manifest that another tool mapped', MAPPED, OLD, 'warning'],
  ['a capability check', MARKED, checked(OLD)],
  ['a choice by the values', MAPPED, `{{ if .Values.old }}\n${OLD}{{ else }}\n${NEW}{{ end }}`],
  ['a subchart', MARKED, undefined, 'info'],
  ['a sound chart', MAPPED, NEW],
  ['a removed kind', DROPPED, POLICY, 'warning'],
  ['a removed kind behind a check', DROPPED, checked(POLICY)],
  ['a removed kind that is turned off', MAPPED, `${NEW}---\n${POLICY}`],
])
  test(`${what}: ${expected ?? 'no finding'}`, async () => {
    const cluster = new MemoryCluster();
    const templates = template ? [{ name: 'templates/a.yaml', data: base64(template) }] : [];
    const chart = { metadata: { name: 'app', version: '1.0.0' }, templates };
    const record = { ...RELEASE, version: 1, info: { status: 'deployed' }, chart, manifest };
    cluster.put(await encodeHelm3Record(record, 'Secret'));
    const snapshot = new Snapshot(cluster.connect(), new Masker());
    const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, ...scope }).run();
    assert.deepEqual(errors, []);
    const found = findings.filter(({ id }) => id === 'release-chart-outdated').map(({ severity }) => severity);
    assert.deepEqual(found, expected ? [expected] : []);
  });
