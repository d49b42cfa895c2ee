// Which of a user's values a chart reads, with no Helm and no cluster.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { valueName } from '../../src/values/assignments.ts';
import { chartTree } from '../../src/values/reads/chart-tree.ts';
import { parseTemplate } from '../../src/values/reads/syntax.ts';
import { findUnusedValues, knownChart } from '../../src/values/unused.ts';
import { heldBackDefaults } from '../../src/values/upgrade-values.ts';
import { SEED } from '../support/random.ts';

function chart(template, defaults = {}, files = {}) {
  const all = {
    'Chart.yaml': 'name: app',
    'values.yaml': JSON.stringify(defaults),
    'templates/a.yaml': template,
    ...files,
  };
  return knownChart(chartTree(new Map(Object.entries(all).map(([path, text]) => [path, Buffer.from(text)]))));
}

const unusedIn = (...args) => findUnusedValues(...args).map(({ path }) => valueName(path));

/** Each reads `a.b`, and not `a.stray` or `stray`. */
const READS = {
  'a field': '{{ .Values.a.b }}',
  'under a switch that is off': '{{ if .Values.off }}{{ .Values.a.b }}{{ end }}',
  'in an else': '{{ if true }}x{{ else if false }}y{{ else }}{{ $.Values.a.b }}{{ end }}',
  'as a switch': '{{- if and .Values.off (not .Values.a.b) -}} x {{- end }}',
  'through with': '{{ with.Values.a }}{{ .b }}{{ end }}',
  'through else with': '{{ with .Values.off }}{{ else with .Values.a }}{{ .b }}{{ end }}',
  'through a variable': '{{ $a := .Values.a }}{{ range .Values.list }}{{ $a.b }}{{ end }}',
  'through a variable that may be replaced':
    '{{ $a := .Values.a }}{{ if .Values.off }}{{ $a = dict }}{{ end }}{{ $a.b }}',
  'in the next round of a loop': '{{ $a := dict }}{{ range .Values.list }}{{ $a.b }}{{ $a = $.Values.a }}{{ end }}',
  'before a break':
    '{{ $a := dict }}{{ range list 1 }}{{ $a = $.Values.a }}{{ if $.Values.off }}{{ break }}{{ end }}{{ $a = dict }}{{ end }}{{ $a.b }}',
  'in parentheses': '{{ ((.Values).a).b }}',
  'by index': '{{ index .Values "a" `b` }}',
  'by dig': '{{ dig "a" "b" "none" .Values.AsMap }}',
  'by Table': '{{ (.Values.Table "a").b }}',
  'by PathValue': '{{ "a.b" | $.Values.PathValue }}',
  'by a key that is put together': '{{ get .Values.a (printf "%s" "b") }}',
  'by hasKey': '{{ if hasKey .Values.a "b" }}x{{ end }}',
  'by pick': '{{ pick .Values.a "b" | toYaml }}',
  'after default': '{{ (.Values.a | default dict).b }}',
  'after a merge': '{{ $m := dict }}{{ $_ := mustMergeOverwrite $m (deepCopy .Values.a) }}{{ $m.b }}',
  'after set': '{{ $m := dict }}{{ $_ := set $m "x" .Values.a }}{{ $m.x.b }}',
  'in a named template':
    '{{ define "t" }}{{ .root.Values.a.b }}{{ end }}{{ include "t" (dict "root" $ "a" .Values.a) }}',
  'in one that takes a list': '{{ define "t" }}{{ (index . 1).b }}{{ end }}{{ template "t" list $ .Values.a }}',
  'in one whose name is put together':
    '{{ define "app.t" }}{{ .b }}{{ end }}{{ include (print .Chart.Name ".t") .Values.a }}',
  'in a block': '{{ block "t" .Values.a }}{{ .b }}{{ end }}',
  'along a dotted key': '{{ $v := .Values }}{{ range splitList "." "a.b" }}{{ $v = index $v . }}{{ end }}{{ $v }}',
  'in a default that is a template': '{{ tpl .Values.templated . }}',
  'in a file that is a template': '{{ tpl (.Files.Get "file.conf") . }}',
  'beside a lookup of the empty key': '{{ if .Values }}{{ index .Values "" }}{{ end }}{{ .Values.a.b }}',
  'beside comments and braces': '{{/* {{ .Values.stray }} */}}{{- /* }} */ -}}{{ "}}" }}{{ .Values.a.b }}',
};

for (const [name, template] of Object.entries(READS)) {
  test(`a value is read ${name}`, () => {
    const defaults = { a: { b: 0 }, ...(template.includes('templated') && { templated: '{{ .Values.a.b }}' }) };
    const files = template.includes('Files')
      ? { 'file.conf': '{{ .Values.a.b }}', 'README.md': '{{ .Values.stray }}' }
      : {};
    assert.deepEqual(unusedIn(chart(template, defaults, files), { a: { b: 1, stray: 1 }, stray: 1 }), [
      'a.stray',
      'stray',
    ]);
  });
}

/** Each may read all of `a`. */
const READS_ALL = {
  'it is printed': '{{ toYaml .Values.a }}',
  'it is gone through': '{{ range $key, $_ := .Values.a }}{{ $key }}{{ end }}',
  'a key is not known': '{{ index .Values.a .Release.Name }}',
  'a path is not known': '{{ .Values.PathValue .Release.Name }}',
  'all values are printed by their method': '{{ .Values.YAML }}',
  'a function is not known': '{{ (novel .Values.a).c }}',
  'a template is not known': '{{ include .Release.Name . }}',
  'a template calls itself':
    '{{ define "t" }}{{ include "t" .x }}{{ include "t" . }}{{ end }}{{ include "t" .Values.a }}',
  'it is merged into another value': '{{ $_ := merge .Values.other .Values.a }}',
  'it is left for the next template': '{{ $_ := set $ "kept" .Values.a }}',
  'only its keys make a test true': '{{ if .Values.a }}x{{ end }}',
};

for (const [name, template] of Object.entries(READS_ALL))
  test(`a map counts as read where ${name}`, () =>
    assert.deepEqual(unusedIn(chart(template), { a: { b: { c: 1 } } }), []));

test('subcharts read their own part and the globals, under their aliases, also when they are off', () => {
  const umbrella = chart(
    '',
    {},
    {
      'Chart.yaml': 'name: app\ndependencies: [{name: db, alias: store, condition: "store.on,useStore", tags: [data]}]',
      'charts/db-1.0/Chart.yaml': 'name: db',
      'charts/db-1.0/templates/a.yaml': '{{ .Values.size }}{{ .Values.global.zone }}',
    },
  );
  const values = {
    store: { on: false, size: 1, stray: 1 },
    db: { size: 1 },
    useStore: false,
    tags: { data: true },
    global: { zone: 'a', stray: 1 },
  };
  assert.deepEqual(unusedIn(umbrella, values), ['store.stray', 'db.size', 'global.stray']);
});

test('without its subcharts, nothing that may be theirs is called unused', () => {
  const stored = {
    ...chart('', { cache: { enabled: false } }, { 'Chart.lock': 'dependencies: [{name: db}]' }),
    lacksSubcharts: true,
  };
  assert.deepEqual(unusedIn(stored, { cache: { size: 1 }, db: { size: 1 }, global: { zone: 'a' }, stray: 1 }), [
    'stray',
  ]);
});

test('a map that is unread as a whole is named once, and a null or an empty map not at all', () => {
  assert.deepEqual(unusedIn(chart(''), { psp: { on: true, volumes: [] }, gone: null, empty: {} }), ['psp']);
});

const printing = (...keys) => keys.map((key) => `{{ toYaml .Values.${key} }}`).join('');
const SUCCESSORS = [
  [
    'the same words',
    chart(printing('requireLogin')),
    chart(printing('loginRequired', 'other')),
    { requireLogin: true },
    'loginRequired',
  ],
  [
    'a key that was split',
    chart(printing('imageTag')),
    chart(printing('image.tag', 'image.name')),
    { imageTag: '1' },
    'image.tag',
  ],
  [
    'the same place in a template',
    chart(`size: ${printing('big')}`),
    chart(`size: ${printing('capacity')}\nzone: ${printing('zone')}`),
    { big: 1 },
    'capacity',
  ],
  [
    'a move into a section',
    chart(printing('password')),
    chart(printing('auth.password', 'auth.user')),
    { password: 'x' },
    'auth.password',
  ],
  [
    'a map that moved',
    chart(printing('resources')),
    chart(printing('app.resources')),
    { resources: { cpu: 1 } },
    'app.resources.cpu',
  ],
  [
    'a renamed section',
    chart(printing('master.port', 'master.size'), { master: { port: 1, size: 1 } }),
    chart(printing('primary.port', 'primary.size', 'metrics.port'), {
      primary: { port: 1, size: 1 },
      metrics: { port: 1 },
    }),
    { master: { port: 2 } },
    'primary.port',
  ],
  ['a typing mistake', chart(printing('replicas')), chart(printing('replicas')), { repilcas: 2 }, 'replicas'],
  [
    'nothing, for a feature that is gone',
    chart(printing('psp.enabled')),
    chart(printing('route.enabled')),
    { psp: { enabled: true } },
    undefined,
  ],
  [
    'nothing, where two fit alike',
    chart(printing('port')),
    chart(printing('web.port', 'db.port')),
    { port: 1 },
    undefined,
  ],
];

for (const [name, older, newer, values, expected] of SUCCESSORS) {
  test(`the likely key: ${name}`, () => {
    const [{ successor, wasRead }] = findUnusedValues(newer, values, () => older);
    assert.deepEqual([successor && valueName(successor), wasRead], [expected, name !== 'a typing mistake']);
  });
}

test('a default is held back where it is new or changed, and the user does not set it', () => {
  const defaults = { tag: 2, port: 2, same: 1, added: { size: 1, off: false }, list: { a: 2 } };
  const { tree } = chart('', defaults, {
    'charts/db/Chart.yaml': 'name: db',
    'charts/db/values.yaml': 'size: 2\nnew: 1',
  });
  const held = heldBackDefaults(tree, { tag: 1, port: 1, same: 1, db: { size: 1 } }, { port: 1, list: null });
  assert.deepEqual(held.map(valueName), ['db.size', 'tag', 'added.size']);
});

test('any text can be read as a template', () => {
  const piece = fc.constantFrom(
    ...'{{ }} {{- -}} if else end range with define template include ( ) | $x := = , . .Values .a " ` /* */ dict set index'.split(
      ' ',
    ),
    ' ',
    '\n',
  );
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 40 }), (pieces) => {
      assert.ok(Array.isArray(parseTemplate(pieces.join('')).body));
      assert.deepEqual(unusedIn(chart(`{{ .Values.x }}${pieces.join(' ')}`), { x: 1, y: null }), []);
    }),
    { seed: SEED, numRuns: 500 },
  );
});

test('a variable that doubles in every branch does not stall the walk', () => {
  const doubling = Array.from({ length: 60 }, (_, at) => `{{ if $.Values.off }}{{ $v = $v.k${at} }}{{ end }}`).join('');
  assert.deepEqual(unusedIn(chart(`{{ $v := .Values.a }}${doubling}{{ $v }}`), { a: { k1: 1 }, stray: 1 }), ['stray']);
});
