// What the templates alone cannot tell, and renders decide: a subchart's switch, and a chart that takes all its values.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { RandomValues } from '../../src/helm/random-values.ts';
import { assigned, valueName } from '../../src/values/assignments.ts';
import { idleInRender } from '../../src/values/idle-in-render.ts';
import { chartTree } from '../../src/values/reads/chart-tree.ts';
import { subchartsOfRecord, switchOfSubchart } from '../../src/values/subchart-switches.ts';
import { knownChart, unreadOutsideOwnSections } from '../../src/values/unused.ts';

const filesOf = (template, defaults, more = {}) =>
  new Map(
    Object.entries({
      'Chart.yaml': 'name: app',
      'values.yaml': JSON.stringify(defaults),
      'templates/a.yaml': template,
      ...more,
    }).map(([path, text]) => [path, Buffer.from(text)]),
  );
const renderOf = (...objects) => new Map(objects.map((object) => [object.kind + object.metadata.name, { object }]));
const object = (apiVersion, kind, name, rest = {}) => ({ apiVersion, kind, metadata: { name }, ...rest });
const pod = (container) => object('v1', 'Pod', 'web', { spec: { containers: [{ name: 'app', ...container }] } });
const INGRESS = object('networking.k8s.io/v1', 'Ingress', 'web');

const TELLS = pod({ args: ['--on'], env: [{ name: 'FEATURE', value: 'on' }] });

/** `off` is the render with only that switch off again. */
function doubtAbout(key, made, { section = {}, off = renderOf(pod()) } = {}) {
  const path = key.split('.');
  const [defaults, values] = [false, true].map((value) => assigned({}, [{ path, value }]));
  const files = filesOf(`{{ if .Values.${key} }}{{ end }}`, assigned(section, [{ path, value: false }]));
  return switchOfSubchart(
    { release: 'app', files, random: new RandomValues([], []), render: async () => off },
    { values: defaults, render: renderOf(pod()) },
    { values, render: renderOf(pod(), made) },
  );
}

for (const [key, gives, made, isOwn, more] of [
  ['ingress.enabled', 'an Ingress', INGRESS, true],
  ['metrics.enabled', 'a Service', object('v1', 'Service', 'app-metrics'), true],
  ['metrics.enabled', 'a port', pod({ args: ['--on'], ports: [{ containerPort: 9090 }] }), true],
  ['redis.enabled', 'a workload', object('apps/v1', 'Deployment', 'app-redis', { spec: { template: pod() } }), true],
  ['debug', 'a flag', TELLS, true],
  ['redis.tls', 'a flag', TELLS, true],
  ['config.cache', 'a flag', TELLS, true],
  ['metrics.enabled', 'a flag', TELLS, false],
  ['search.enabled', 'nothing', pod(), false],
  ['tracing.agent.enabled', 'a ConfigMap', object('v1', 'ConfigMap', 'tracing'), false],
  ['installAgent', 'a flag', TELLS, false],
  ['components.agent', 'a flag', TELLS, false],
  ['redis', 'a flag', TELLS, false],
  ['redis-ha.enabled', 'a port', pod({ ports: [{ containerPort: 1 }] }), false],
  ['tags.web', 'an Ingress', INGRESS, false],
  ['billing', 'the address of nothing', pod({ args: ['http://app-billing:80'] }), false],
  ['ingress.enabled', 'unread defaults', INGRESS, false, { section: { ingress: { controller: { replicas: 2 } } } }],
  ['search.enabled', "another value's Ingress", INGRESS, false, { off: renderOf(pod(), INGRESS) }],
])
  test(`without a lock, ${key} with ${gives} ${isOwn ? "is the chart's own" : "may be a subchart's"}`, async () =>
    assert.deepEqual(await doubtAbout(key, made, more), isOwn ? undefined : key.split('.')));

const locked = (name) => ({ name, version: '1.2.3', repository: `file://../${name}` });
// From `helm dependency update`, for: redis >=1.2.3 as `cache` if cache.enabled; lib 1.x.x with the tag `base`;
// exporter 1.x.x if metrics.enabled.
const LOCK = {
  dependencies: ['redis', 'lib', 'exporter'].map(locked),
  digest: 'sha256:278ad47ccfe4f53e3c3675470b0d2f499b47d325960fb2ce8a56123c934433c3',
};
const LIB = { ...locked('lib'), version: '1.x.x', tags: ['base'], enabled: true };
const REQUIREMENTS = 'dependencies: [{name: exporter, condition: "metrics.enabled, debug", tags: [extras]}]';
const SWITCHES = ['ingress.enabled', 'metrics.enabled', 'cache.enabled', 'debug', 'tags.extras'];

for (const [name, chart, expected] of [
  ['a lock whose digest gives the conditions', { lock: LOCK }, ['metrics.enabled', 'cache.enabled', 'tags.extras']],
  ['a lock with other conditions', { lock: { ...LOCK, digest: 'sha256:0' } }, SWITCHES],
  ['a lock of enabled subcharts', { lock: { dependencies: [locked('lib')] } }, ['tags.extras']],
  ['a lock that is out of date', { lock: { dependencies: [locked('redis')] } }, SWITCHES],
  [
    'requirements.yaml',
    { metadata: {}, files: [{ name: 'requirements.yaml', data: btoa(REQUIREMENTS) }] },
    ['metrics.enabled', 'debug', 'tags.extras'],
  ],
])
  test(`by ${name}, ${expected.length} switches may turn on a subchart`, () => {
    const set = (key, value) => ({ path: key.split('.'), value });
    const values = assigned(
      {},
      SWITCHES.map((key) => set(key, false)),
    );
    const { areAllNamed, mayActOnOne } = subchartsOfRecord({
      chart: { metadata: { dependencies: [LIB] }, values, ...chart },
    });
    assert.ok(areAllNamed());
    for (const value of [true, null, 'yes'])
      assert.deepEqual(
        SWITCHES.filter((key) => mayActOnOne(set(key, value))),
        expected,
      );
  });

const hashOf = (values) => Buffer.from(JSON.stringify(values)).toString('hex').padEnd(64, '0');

for (const [name, template, print, expected] of [
  ['only hashed', '{{ toYaml .Values | sha256sum }}', (values) => ({ checksum: hashOf(values) }), ['one', 'two']],
  [
    'hashed and cut',
    '{{ toYaml .Values | sha256sum }}',
    (values) => ({ hash: hashOf(values).slice(14, 44) }),
    ['one', 'two'],
  ],
  ['printed', '{{ toYaml .Values }}', (values) => ({ all: JSON.stringify(values) }), []],
  ['printed under a switch that is off', '{{ if .Values.off }}{{ toYaml .Values }}{{ end }}', () => ({}), []],
  ['looked up by a computed key', '{{ index .Values .Release.Name }}', ({ one }) => ({ a: `${one}` }), ['two']],
  ['listed by key', '{{ keys .Values }}', (values) => ({ a: Object.keys(values).join() }), []],
  ['named by a template of a computed name', '{{ include .Release.Name . }}{{/* .one */}}', () => ({}), ['two']],
]) {
  test(`of values that are ${name}, ${expected.length} are unused`, async () => {
    const idle = await idleInRender(
      knownChart(chartTree(filesOf(template, {}))),
      { one: 1, two: 'b' },
      async (values) => renderOf(object('v1', 'ConfigMap', 'web', { data: print(values) })),
    );
    assert.deepEqual(idle.map(valueName), expected);
  });
}

for (const [key, value, isDoubted] of [
  ['image.tga', 1, false],
  ['image.pull.policy', 'Always', false],
  ['image.mirror', true, true],
  ['cache.size', 1, true],
  ['global.zone', 'a', true],
  ['vendored.size', 1, true],
])
  test(`the unread ${key} ${isDoubted ? "may be a subchart's" : 'is only unused'}`, () => {
    const template = '{{ .Values.image.tag }}{{ .Values.cache.enabled }}{{ .Values.global.name }}';
    const chart = knownChart(chartTree(filesOf(template, { image: { tag: '1' }, cache: { enabled: false } })));
    const changed = [{ path: key.split('.'), value }];
    assert.equal(unreadOutsideOwnSections(chart, assigned({}, changed), changed).length, Number(isDoubted));
  });
