// What the templates alone cannot tell, and renders decide: a subchart's switch, and a chart that takes all its values.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assigned, valueName } from '../../src/values/assignments.ts';
import { idleInRender } from '../../src/values/idle-in-render.ts';
import { chartTree } from '../../src/values/reads/chart-tree.ts';
import { conditionsTurnedOn, switchOfSubchart } from '../../src/values/subchart-switches.ts';
import { knownChart } from '../../src/values/unused.ts';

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

for (const [key, made, isOwn, section = {}, files = {}] of [
  ['ingress', INGRESS, true],
  ['feature', pod({ env: [{ name: 'FEATURE', value: 'on' }] }), true],
  ['metrics', object('v1', 'Service', 'app-metrics'), true],
  ['redis', object('apps/v1', 'Deployment', 'app-redis', { spec: { template: pod() } }), true],
  ['cache', pod({ args: ['-c'] }), true, {}, { 'Chart.lock': 'dependencies: [{name: db}]' }],
  ['db', pod({ env: [{ name: 'DB', value: 'internal' }] }), false],
  ['postgresql', object('v1', 'Secret', 'postgresql'), false],
  ['billing', pod({ env: [{ name: 'URL', value: 'http://app-billing:80' }] }), false],
  ['ingress', INGRESS, false, { controller: { replicas: 2 } }],
]) {
  test(`${key}.enabled, which gives a ${made.kind}, ${isOwn ? "is the chart's own" : "may be a subchart's"}`, () => {
    const found = switchOfSubchart(
      'app',
      filesOf(`{{ if .Values.${key}.enabled }}{{ end }}`, { [key]: { enabled: false, ...section } }, files),
      { values: {}, render: renderOf(pod()) },
      { values: { [key]: { enabled: true } }, render: renderOf(pod(), made) },
    );
    assert.deepEqual(found, isOwn ? undefined : [key, 'enabled']);
  });
}

for (const [key, made, isOwn] of [
  ['debug', pod({ args: ['-v'] }), true],
  ['redis.tls', pod({ args: ['--tls'] }), true],
  ['installRedis', pod({ args: ['-c'] }), false],
  ['components.kafka', pod({ args: ['-c'] }), false],
  ['exporter.on', pod({ args: ['app-exporter:9100'] }), false],
]) {
  test(`${key} is in doubt without a lock, with ${isOwn ? 'no' : 'a'} sign of a subchart`, () => {
    const path = key.split('.');
    const [off, on] = [false, true].map((value) => assigned({}, [{ path, value }]));
    const files = filesOf(`{{ if .Values.${key} }}{{ end }}`, off);
    const sides = [
      { values: {}, render: renderOf(pod()) },
      { values: on, render: renderOf(made) },
    ];
    assert.deepEqual(conditionsTurnedOn(files, {}, on), [path]);
    assert.deepEqual(switchOfSubchart('app', files, ...sides), isOwn ? undefined : path);
  });
}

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
