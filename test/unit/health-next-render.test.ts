// What `health` says where the next render differs from the record, or may.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { HealthCheck } from '../../src/health/check.ts';
import { HelmError } from '../../src/helm/failure.ts';
import { encodeHelm3Record, revisionFromHelm3Json } from '../../src/release/helm3-codec.ts';
import { Snapshot } from '../../src/release/snapshot.ts';
import { Masker } from '../../src/secrets/masker.ts';
import { HOME, MemoryCluster } from '../support/memory-cluster.ts';
import { base64, deployment } from '../support/objects.ts';
import { hookOf, ownLive, RELEASE } from '../support/snapshots.ts';

const [OLD, NEW] = ['q8Zk1Lw0Xv7Rt2Ym', 'Hd4sT9uJe6Wa1GfX'];
const core = (kind, rest = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind,
  metadata: { name: 'a', ...metadata },
  ...rest,
});
const login = (password, rest = {}) => core('Secret', { data: { password: base64(password) }, ...rest });
const claim = (metadata = {}) => core('PersistentVolumeClaim', {}, metadata);
const task = (name) => ({ ...core('Job', {}, { name }), apiVersion: 'batch/v1' });
const annotated = (roll) => core('ServiceAccount', {}, { annotations: { roll } });
const hook = (object) => hookOf(object, 'pre-install,pre-upgrade').object;
const READER = deployment({ container: { envFrom: [{ secretRef: { name: 'a' } }] } });
const WRITER = deployment({ pod: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'a' } }] } });
const STORING = deployment({
  container: READER.spec.template.spec.containers[0],
  pod: { volumes: WRITER.spec.template.spec.volumes },
});
const BOUND = { ...claim(), status: { phase: 'Bound' } };
const given = (name, value, like) =>
  deployment({ container: { env: [{ name, value }] }, pod: { volumes: like?.spec.template.spec.volumes } });
const database = (value) => given('DB_PASSWORD', value, WRITER);
const summed = (digit) => ({
  ...WRITER,
  spec: {
    ...WRITER.spec,
    template: {
      ...WRITER.spec.template,
      metadata: {
        ...WRITER.spec.template.metadata,
        annotations: { 'checksum/secret': `9f86d0${digit}`.repeat(9).padEnd(64, 'a') },
      },
    },
  },
});
function rolled(roll) {
  const copy = structuredClone(READER);
  copy.spec.template.metadata.annotations = { roll };
  return copy;
}
const settings = (password) => core('ConfigMap', { data: { 'app.ini': `port = 1\npassword = ${password}\n` } });
const KEPT = claim({ annotations: { 'helm.sh/resource-policy': 'keep' } });
const VARYING = '{{ randAlphaNum 16 }}';
const SUBCHART = 'charts/db/templates/a.yaml';

function recordOf(
  objects,
  {
    template = VARYING,
    path = 'templates/a.yaml',
    config = {},
    values,
    notes = '',
    file = '',
    afterSource = '',
    dependencies,
  },
) {
  const isHook = ({ metadata }) => metadata.annotations?.['helm.sh/hook'];
  const templates = [
    { name: 'templates/a.yaml', data: base64(template) },
    { name: 'templates/NOTES.txt', data: base64(notes) },
  ];
  return {
    ...RELEASE,
    version: 1,
    info: { status: 'deployed' },
    chart: {
      metadata: { name: 'app', version: '1.0.0', dependencies },
      templates,
      values,
      files: [{ name: 'conf', data: base64(file) }],
    },
    config,
    manifest: objects
      .filter((object) => !isHook(object))
      .map((object) => `---\n${path && `# Source: app/${path}\n`}${afterSource}${JSON.stringify(object)}\n`)
      .join(''),
    hooks: objects.filter(isHook).map((object) => ({
      name: 'a',
      kind: object.kind,
      path: `app/${path}`,
      manifest: JSON.stringify(object),
      events: ['pre-install', 'pre-upgrade'],
    })),
  };
}

/** `next` is what Helm renders, or its error. Without it there is no Helm. */
async function check(recorded, next, options) {
  const cluster = new MemoryCluster();
  cluster.put(await encodeHelm3Record(recordOf(recorded, options), 'Secret'));
  for (const object of options.live ?? recorded) cluster.put(ownLive(object));
  if (options.crd)
    cluster.put({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `routes.${options.crd}`, ...(options.isOld && { creationTimestamp: '2020-01-01T00:00:00Z' }) },
      spec: { group: options.crd, names: { kind: 'Route', plural: 'routes' }, versions: [{ name: 'v1' }] },
    });
  const answer = cluster.answer.bind(cluster);
  const started = `process_start_time_seconds ${options.restarted ? Date.now() / 1000 + 5 : 1}`;
  cluster.answer = (request) => (request.path === '/metrics/slis' ? started : answer(request));
  let renders = 0;
  const helm = next && {
    version: async () => options.version ?? 'v4.2.0',
    async renderOffline(_release, _chart, { kubeVersion }) {
      const objects = kubeVersion.startsWith('1.35.') ? options.there : (options.here ?? recorded);
      if (typeof objects === 'string') throw new HelmError(objects);
      const json = recordOf(objects, {});
      return { ...revisionFromHelm3Json(json), json };
    },
    async render() {
      renders++;
      if (typeof next === 'string') throw new HelmError(next);
      const json = recordOf(next, {});
      return { ...revisionFromHelm3Json(json), json };
    },
  };
  const snapshot = new Snapshot(cluster.connect(), new Masker());
  const { findings, errors } = await new HealthCheck({
    snapshot,
    helm,
    namespace: HOME,
    serverSide: options.serverSide,
    kubeVersion: options.there && '1.35',
  }).run();
  assert.deepEqual(errors, []);
  assert.doesNotMatch(
    JSON.stringify(findings),
    new RegExp([OLD, NEW].flatMap((text) => [text, base64(text)]).join('|')),
  );
  return { renders, findings: findings.filter(({ id }) => !/ready|rolling/.test(id)) };
}

const [LOSS, REVIEW, FAILS] = ['warning release-upgrade-loss', 'info release-to-review', 'error release-rejected'];
const ASKS = '{{ .Capabilities.KubeVersion }}';
const REFUSES = `${ASKS}{{ fail "no" }}`;
const REFUSAL = 'execution error at (app/templates/a.yaml:1:3): no';
const BETA = { ...core('Ingress'), apiVersion: 'networking.k8s.io/v1beta1' };
const NULLS = { template: '{{ .Values.a }}', values: { a: { b: null } } };
const GUARD = { template: 'plain', notes: '{{ if .Release.IsUpgrade }}{{ fail "no" }}{{ end }}' };
const WITHOUT_ROUTES = '{{ if not (.Capabilities.APIVersions.Has "example.com/v1") }}{{ end }}';
const has = (api, then = '') => `{{ if .Capabilities.APIVersions.Has "${api}" }}${then}{{ end }}`;
const conf = (key) => core('Secret', { stringData: { 'app.conf': `port = 1\nencryption_key = ${key}\n` } });
const FROM_FILE = '{{ tpl (.Files.Get "conf") . }}';
const HELPER = `{{ define "key" }}${VARYING}{{ end }}`;
const running = (image) => ({
  ...task('a'),
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image }] } } },
});
const autoscaler = (minReplicas) => ({
  ...core('HorizontalPodAutoscaler'),
  apiVersion: 'autoscaling/v1',
  spec: { minReplicas, maxReplicas: 20, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
});
const scaledUp = (minimum) => {
  const [recorded, live] = [2, 12].map((replicas) => [deployment({ spec: { replicas } }), autoscaler(minimum)]);
  return [recorded, recorded, minimum > 2 ? LOSS : 'info release-upgrade-change', { live }];
};
const IMMUTABLE = { immutable: true };

for (const [what, recorded, next, expected, options = {}] of [
  ['a claim that is left out', [claim()], [], LOSS],
  ['a kept claim that is left out', [KEPT], []],
  ['a Secret that is left out', [login(OLD)], [], LOSS],
  ['a key that is left out', [login(OLD)], [core('Secret', { data: { user: 'YQ==' } })], LOSS],
  [
    'replicas that are left out',
    [deployment({ spec: { replicas: 5 } })],
    [deployment({ spec: { replicas: undefined } })],
    LOSS,
  ],
  ['a Job with a new name', [task('a-1')], [task('a-2')]],
  ['a random annotation', [annotated('a')], [annotated('b')]],
  ['a new password that nothing reads', [login(OLD)], [login(NEW)], REVIEW],
  ['a new password that pods read', [login(OLD), READER], [login(NEW), READER], LOSS],
  ['a new password beside data', [login(OLD), WRITER, claim()], [login(NEW), WRITER, claim()], LOSS],
  ...[
    ['a file', { template: FROM_FILE, file: VARYING }],
    ['a helper', { template: `{{ include "key" . }}${HELPER}` }],
    ['a value', { template: '{{ tpl .Values.conf . }}', config: { conf: VARYING } }],
    ['a helper that a file calls', { template: FROM_FILE, file: '{{ include "key" . }}', notes: HELPER }],
  ].map(([where, options]) => [
    `a key that ${where} generates among settings`,
    [conf(OLD), WRITER, claim()],
    [conf(NEW), WRITER, claim()],
    LOSS,
    options,
  ]),
  ['a Job that follows the version', [running('k:1.33')], [running('k:1.34')], FAILS, { template: ASKS }],
  ['a chart that needs an API which has gone', [], REFUSAL, FAILS, { template: WITHOUT_ROUTES }],
  ["a scale-down below an autoscaler's minimum", ...scaledUp(5)],
  ['one to its minimum', ...scaledUp(2)],
  ['a new password in a variable, beside data', [database(OLD), claim()], [database(NEW), claim()], LOSS],
  ['a new password in a file, beside data', [settings(OLD), WRITER, claim()], [settings(NEW), WRITER, claim()], LOSS],
  ["a Secret's new checksum, beside data", [summed(1), claim()], [summed(2), claim()]],
  ['a new password in a file, with no data', [settings(OLD)], [settings(NEW)], REVIEW],
  ['a new key in a variable, with no data', [given('ENCRYPTION_KEY', OLD)], [given('ENCRYPTION_KEY', NEW)], REVIEW],
  ...[
    ['id', OLD, NEW, LOSS],
    ['time', '2030-01-01T00:00:00Z', '2030-01-02T00:00:00Z', REVIEW],
  ].map(([what, old, next, expected]) => [
    `a new ${what} in a variable, beside data`,
    [given('CLUSTER', old, WRITER), claim()],
    [given('CLUSTER', next, WRITER), claim()],
    expected,
  ]),
  ['a new password in a hook', [hook(login(OLD)), READER], [hook(login(NEW)), READER], LOSS],
  ['a new password in an immutable Secret', [login(OLD, IMMUTABLE)], [login(NEW, IMMUTABLE)], FAILS],
  ['a rotated password that is looked up', [login(OLD)], [login(NEW)], undefined, { live: [login(NEW)] }],
  ['a rotated password that is not', [login(OLD)], [login(OLD)], LOSS, { live: [login(NEW)] }],
  ['a chart that refuses', [claim()], `execution error at (app/templates/a.yaml:1:3): ${NEW}`, FAILS],
  ['notes that refuse', [], REFUSAL, FAILS, GUARD],
  ['a null default that Helm 4 drops', [claim()], [], LOSS, { ...NULLS, serverSide: true }],
  ['the same where Helm 4 upgrades client-side', [claim()], [], LOSS, NULLS],
  ['the same with Helm 3', [claim()], [], undefined, { ...NULLS, version: 'v3.19.0' }],
  [
    'a restart of running pods whose Secret is gone',
    [rolled('a')],
    [rolled('b')],
    LOSS,
    { live: [{ ...rolled('a'), status: { replicas: 1, readyReplicas: 1 } }] },
  ],
  [
    'a schema that misses it',
    [],
    "values don't meet the specifications of the schema(s)",
    FAILS,
    { ...NULLS, serverSide: true },
  ],
  [
    'the same beside a library chart',
    [],
    "values don't meet the specifications of the schema(s)",
    FAILS,
    { ...NULLS, serverSide: true, dependencies: [{ name: 'common' }] },
  ],
  [
    'a large number that is reused',
    [given('TAG', '20260101')],
    [given('TAG', '2.0260101e+07')],
    [REVIEW, LOSS],
    { template: '{{ .Values.tag }}', config: { tag: 20260101 } },
  ],
  [
    'a small one under %d',
    [given('PORT', '80')],
    [given('PORT', '%!d(float64=80)')],
    [REVIEW, LOSS],
    { template: '{{ printf "%d" .Values.port }}', config: { port: 80 } },
  ],
  [
    'a reused integer that is compared',
    [],
    'template: app/templates/a.yaml:1:6: executing "a" at <gt .Values.n 1>: error calling gt: incompatible types for comparison',
    FAILS,
    { template: '{{ if gt .Values.n 1 }}{{ end }}', config: { n: 3 } },
  ],
  ['a lookup that is forbidden', [claim()], 'error calling lookup: forbidden', REVIEW],
  ['no Helm', [claim(), login(OLD)], undefined, REVIEW],
  ['no Helm, and nothing at stake', [KEPT, annotated('a')], undefined, REVIEW],
  ['no Helm, and a plain template', [claim()], undefined, undefined, { template: 'plain' }],
  ["a subchart's claim", [claim()], [], REVIEW, { path: SUBCHART }],
  ["a subchart's workload with a claim", [WRITER], [], REVIEW, { path: SUBCHART }],
  [
    "a subchart's key in a variable",
    [deployment({ container: { env: [{ name: 'ENCRYPTION_KEY', value: OLD }] } })],
    [],
    REVIEW,
    { path: SUBCHART },
  ],
  ["a subchart's workload that only names a Secret", [READER], [], REVIEW, { path: SUBCHART }],
  ...[
    ['password', []],
    ['key', [core('Secret', { data: { user: 'YQ==' } })]],
  ].map(([what, left]) => [
    `a deleted ${what} that is generated anew, beside data`,
    [login(OLD), STORING, BOUND],
    [login(NEW), STORING, BOUND],
    left.length > 0 ? ['info release-upgrade-change', LOSS] : LOSS,
    { live: [...left, STORING, BOUND] },
  ]),
  [
    'a claim under an indexed IsInstall',
    [claim()],
    [],
    LOSS,
    { template: '{{ if index .Release "IsInstall" }}{{ end }}' },
  ],
  ['a deleted claim', [claim()], [claim()], LOSS, { live: [] }],
  ['a deleted account', [annotated('a')], [annotated('a')], undefined, { live: [] }],
  ["a subchart's hook", [hook(login(OLD))], [], REVIEW, { path: SUBCHART, template: 'plain' }],
  ["a library's helper", [login(OLD)], [], REVIEW, { template: '{{ include "lib.secret" . }}' }],
  ["a post-renderer's claim", [claim()], [], REVIEW, { path: '' }],
  ['a claim that a post-renderer leaves alone', [claim()], [claim()], undefined, { path: '' }],
  ['a claim that is left out once an API has come', [claim()], [], LOSS, { template: ASKS }],
  ['an account that a new API ends', [annotated('a')], [], LOSS, { template: WITHOUT_ROUTES, crd: 'example.com' }],
  ['a chart that refuses 1.35', [], [], 'warning release-kube-version', { template: REFUSES, there: REFUSAL }],
  ['a chart that allows 1.35', [], [], undefined, { template: REFUSES, there: [] }],
  ['one that needs a cluster', [], [], REVIEW, { template: REFUSES, there: REFUSAL, here: REFUSAL }],
  ['one that may refuse, and no Helm', [], undefined, REVIEW, { template: REFUSES, there: [] }],
  ['one that only asks, and no Helm', [], undefined, undefined, { template: ASKS, there: [] }],
  ['a removed API on 1.35', [], [], 'error release-removed-api', { template: ASKS, there: [BETA] }],
  ['a removed API in any render without a cluster', [], [], undefined, { template: ASKS, there: [BETA], here: [BETA] }],
  ['a claim that is left out on 1.35', [claim()], [claim()], LOSS, { template: ASKS, there: [] }],
  ['a workload that is left out on 1.35', [deployment()], [deployment()], LOSS, { template: ASKS, there: [] }],
  ['a claim that is left out, with a doubled separator', [claim()], [], LOSS, { afterSource: '---\n' }],
  ['a Job that has been removed', [running('k:1')], [running('k:1')], 'info release-upgrade-change', { live: [] }],
  ['an account that is left out on 1.35', [annotated('a')], [], undefined, { template: ASKS, there: [] }],
]) {
  test(`${what}: ${expected ?? 'nothing'}`, async () => {
    const { findings } = await check(recorded, next, options);
    assert.deepEqual(findings.map(({ severity, id }) => `${severity} ${id}`).sort(), [expected ?? []].flat());
  });
}

for (const [template, renders, options] of [
  ['lookup: {{ .Values.now | quote }} {{/* randAlphaNum 3 */}}', 0],
  ['{{ tpl .Values.text . }}', 0, { config: { text: '{{ .Release.Name }}' } }],
  ['{{ if gt .Values.count 1 }}{{ end }}', 1, { config: { count: 2 } }],
  ['{{ if gt (int .Values.count) 1 }}{{ .Values.count }}{{ end }}', 0, { config: { count: 2 } }],
  ['{{ tpl .Values.text . }}', 1, { config: { text: '{{ lookup "v1" "Secret" "shop" "a" }}' } }],
  ['{{ include "own" . }}{{ define "own" }}{{ now }}{{ end }}', 1],
  ['{{ with .Release }}{{ .IsUpgrade }}{{ end }}', 1],
  ['{{ .Release | toJson | sha256sum }}', 1],
  ['{{ toYaml .Chart.Name }}', 0],
  [ASKS, 0],
  [ASKS, 1, { restarted: true }],
  [has('networking.k8s.io/v1/Ingress'), 0],
  [has('policy/v1beta1'), 1, { restarted: true }],
  [has('example.com/v1/Route'), 0, { crd: 'example.com', isOld: true }],
  [has('example.com/v1/Gone'), 1, { crd: 'example.com', isOld: true }],
  [has('example.com/v1', 'apiVersion: example.com/v1'), 0, { crd: 'example.org' }],
  ['{{ .Capabilities.APIVersions.Has .Values.api }}', 1],
]) {
  test(`${template} costs ${renders} renders`, async () => {
    assert.equal((await check([annotated('a')], [annotated('a')], { template, ...options })).renders, renders);
  });
}
