// What breaks or is lost though no object of the release has drifted, each beside a like release that is sound.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { unfitValues } from '../../src/health/unfit-values.ts';
import { encodeHelm3Record } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64, deployment } from '../support/objects.ts';
import { hookOf, liveOf } from '../support/snapshots.ts';

const core = (kind, rest = {}) => ({ apiVersion: 'v1', kind, metadata: { name: 'a' }, ...rest });
const job = (pod = {}, name = 'a') => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name },
  spec: { template: { spec: { containers: [{ name: 'a', image: 'a:1' }], restartPolicy: 'Never', ...pod } } },
});
const ownedBy = (name, object) => liveOf(object, { markedBy: { name, namespace: HOME }, manager: 'helm' });
const PASSING = ['before-hook-creation', 'hook-succeeded'];
const UP = { observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
const [SHARED, LOSS, BLOCKED] = ['release-object-shared', 'release-upgrade-loss', 'release-blocked'];

async function findingsOf(releases, live, serverSide = false) {
  const cluster = new MemoryCluster();
  for (const [name, release] of Object.entries(releases)) {
    const { objects = [], hooks = [], event = 'pre-upgrade', policies = PASSING, config, schema } = release;
    const record = {
      name,
      namespace: HOME,
      version: 1,
      info: { status: 'deployed' },
      config,
      chart: { metadata: { name, version: '1.0.0' }, schema: schema && base64(JSON.stringify(schema)) },
      manifest: objects.map((object) => JSON.stringify(object)).join('\n---\n'),
      hooks: hooks.map((object) => ({
        name: object.metadata.name,
        kind: object.kind,
        path: 'app/templates/a.yaml',
        manifest: JSON.stringify(hookOf(object, event).object),
        events: [event],
        delete_policies: policies,
      })),
    };
    cluster.put(await encodeHelm3Record(record, 'Secret'));
  }
  for (const object of live) cluster.put(object);
  const snapshot = new Snapshot(cluster.connect(), new Masker());
  const { findings, errors } = await new HealthCheck({ snapshot, namespace: HOME, serverSide }).run();
  assert.deepEqual(errors, []);
  return findings;
}
const idsOf = (findings) => findings.map(({ id }) => id).sort();

for (const object of [
  core('ServiceAccount'),
  core('ConfigMap'),
  core('Secret'),
  core('Service', { spec: { ports: [{ port: 80 }] } }),
])
  for (const event of ['pre-upgrade', 'post-upgrade'])
    test(`a ${event} hook deletes another release's ${object.kind}`, async () => {
      const releases = { app: { hooks: [object], event }, web: { objects: [object] } };
      const findings = await findingsOf(releases, [ownedBy('web', object)]);
      assert.deepEqual(idsOf(findings), [SHARED, LOSS]);
      for (const { release, message } of findings) {
        assert.equal(release?.name, 'app');
        assert.match(message, /release web/);
      }
      const switched = await findingsOf(releases, [ownedBy('web', object)], true);
      assert.deepEqual(idsOf(switched.filter(({ severity }) => severity !== 'info')), [LOSS]);
    });

const ACCOUNT = core('ServiceAccount');
const left = (object) => liveOf(hookOf(object, 'pre-upgrade').object, { manager: 'helm' });
const twins = (object) => ({ app: { hooks: [object] }, web: { hooks: [object] } });
const hooked = (...hooks) => ({ app: { hooks } });
const enforcing = (level) => ({
  ...core('Namespace'),
  metadata: { name: HOME, labels: { 'pod-security.kubernetes.io/enforce': level } },
});
const SECRET_VOLUME = { volumes: [{ name: 'a', secret: { secretName: 'a' } }] };

for (const [what, releases, live, expected] of [
  ['twins with a passing hook', twins(ACCOUNT), [], []],
  ['twins with a hook that stays', twins(ACCOUNT), [left(ACCOUNT)], [SHARED]],
  ['twins with a Job that has run', twins(job()), [left(job())], []],
  ["a hook named as nobody's object", hooked(ACCOUNT), [liveOf(ACCOUNT)], [LOSS]],
  [
    'a delete hook named as an object',
    { app: { hooks: [ACCOUNT], event: 'pre-delete' }, web: { objects: [ACCOUNT] } },
    [ownedBy('web', ACCOUNT)],
    [SHARED],
  ],
  [
    'an install hook named as an object',
    { app: { hooks: [ACCOUNT], event: 'pre-install' }, web: { objects: [ACCOUNT] } },
    [ownedBy('web', ACCOUNT)],
    [],
  ],
  [
    'a hook that cannot replace an object',
    { app: { hooks: [ACCOUNT], policies: ['hook-succeeded'] }, web: { objects: [ACCOUNT] } },
    [ownedBy('web', ACCOUNT)],
    ['release-hook-left', SHARED],
  ],
  [
    'a hook that deletes an object of its own release',
    { app: { hooks: [ACCOUNT], objects: [ACCOUNT], event: 'post-upgrade' } },
    [ownedBy('app', ACCOUNT)],
    [LOSS],
  ],
  [
    'a serving hook under restricted',
    { app: { hooks: [deployment()], policies: [] } },
    [left({ ...deployment(), status: UP }), enforcing('restricted')],
    [LOSS],
  ],
  ['a plain hook under restricted', hooked(job()), [enforcing('restricted')], [BLOCKED]],
  ['a plain hook under baseline', hooked(job()), [enforcing('baseline')], []],
  [
    "a hook on the host's network under baseline",
    hooked(job({ hostNetwork: true })),
    [enforcing('baseline')],
    [BLOCKED],
  ],
  ['no hook under restricted', hooked(), [enforcing('restricted')], []],
  ['a hook whose image has no tag', hooked(job({ containers: [{ name: 'a', image: 'a:' }] })), [], [BLOCKED]],
  [
    'a hook that is root and must not be',
    hooked(job({ securityContext: { runAsNonRoot: true, runAsUser: 0 } })),
    [],
    [BLOCKED],
  ],
  ['a later hook whose Secret is gone', hooked(job(), job(SECRET_VOLUME, 'b')), [], ['release-to-review']],
  ['a later hook whose pull Secret is gone', hooked(job(), job({ imagePullSecrets: [{ name: 'a' }] }, 'b')), [], []],
  [
    'values that break the schema',
    { app: { config: { a: 1 }, schema: { properties: { a: { type: 'string' } } } } },
    [],
    ['release-to-review'],
  ],
])
  test(`${what}: ${expected.join(', ') || 'healthy'}`, async () =>
    assert.deepEqual(idsOf(await findingsOf(releases, live)), expected));

for (const [what, kind, pod, isNeeded, spec] of [
  ['ConfigMap', 'ConfigMap', { volumes: [{ name: 'a', configMap: { name: 'a' } }] }, true],
  ['Secret', 'Secret', SECRET_VOLUME, true],
  ['account', 'ServiceAccount', { serviceAccountName: 'a' }, true],
  ['claim', 'PersistentVolumeClaim', { volumes: [{ name: 'a', persistentVolumeClaim: { claimName: 'a' } }] }, true],
  ['optional ConfigMap', 'ConfigMap', { volumes: [{ name: 'a', configMap: { name: 'a', optional: true } }] }, false],
  ['unused ConfigMap', 'ConfigMap', {}, false],
  ['Secret, with no replicas,', 'Secret', SECRET_VOLUME, false, { replicas: 0 }],
])
  test(`a workload whose ${what} is gone is ${isNeeded ? 'not ready' : 'sound'}`, async () => {
    const web = deployment({ pod, spec });
    for (const status of isNeeded
      ? [UP, { ...UP, readyReplicas: 0, availableReplicas: 0 }]
      : [spec ? { observedGeneration: 1 } : UP]) {
      const live = ownedBy('app', { ...web, status });
      live.metadata.creationTimestamp = new Date().toISOString();
      const findings = await findingsOf({ app: { objects: [core(kind), web] } }, [live]);
      assert.deepEqual(
        idsOf(findings).filter((id) => id !== LOSS),
        isNeeded ? ['release-not-ready'] : [],
      );
    }
  });

test('undoing an edit starts pods that the Pod Security level refuses', async () => {
  const web = deployment();
  const edited = structuredClone(web);
  edited.spec.template.spec.containers[0].image = 'hotfix:1';
  const judged = async (level) =>
    idsOf(await findingsOf({ app: { objects: [web] } }, [ownedBy('app', { ...edited, status: UP }), enforcing(level)]));
  assert.deepEqual(await judged('restricted'), ['release-upgrade-change', LOSS]);
  assert.deepEqual(await judged('baseline'), ['release-upgrade-change']);
});

for (const [value, schema, fits] of [
  [2, { type: 'string' }, false],
  [2, { type: ['string', 'number'] }, true],
  [2.5, { type: 'integer' }, false],
  [null, { type: 'string' }, true],
  ['b', { enum: ['a'] }, false],
  [0, { minimum: 1 }, false],
  [['a'], { items: { type: 'integer' } }, false],
  [{ b: 1 }, { additionalProperties: false }, false],
  [{ b: 1 }, { additionalProperties: false, patternProperties: { b: {} } }, true],
  [{}, { required: ['fromTheDefaults'] }, true],
  [2, { $ref: '#/$defs/text' }, false],
  [2, { $ref: '#/properties/a' }, true],
  [2, { $ref: 'other.json' }, true],
])
  test(`${JSON.stringify(value)} ${fits ? 'passes' : 'breaks'} ${JSON.stringify(schema)}`, () => {
    const root = { properties: { a: schema }, $defs: { text: { type: 'string' } } };
    assert.equal(unfitValues({ a: value }, root).length === 0, fits);
  });
