// What a chart's templates say of the hooks of an install whose record is gone.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { outlinedInstallHooks } from '../../src/drift/install-hooks.ts';

const HELPERS = `{{/* The name. */}}
{{- define "shop.fullname" -}}
{{- if .Values.fullnameOverride }}
{{- .Values.fullnameOverride | trunc 63 | trimSuffix "-" }}
{{- else }}
{{- $name := default .Chart.Name .Values.nameOverride }}
{{- if contains $name .Release.Name }}
{{- .Release.Name | trunc 63 | trimSuffix "-" }}
{{- else }}
{{- printf "%s-%s" .Release.Name $name | trunc 63 | trimSuffix "-" }}
{{- end }}
{{- end }}
{{- end }}
{{- define "shop.labels" -}}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
{{- define "loop" }}{{ include "loop" . }}{{ include "loop" . }}{{ end }}`;

function hooksOf({
  condition = '.Release.IsInstall',
  name = '{{ include "shop.fullname" . }}-db',
  values = {},
  before = '',
}) {
  const text = `${before}{{- if ${condition} }}
apiVersion: v1
kind: Secret
metadata:
  name: ${name}
  labels:
    {{- include "shop.labels" . | nindent 4 }}
    {{- include "library.labels" . | nindent 4 }}
  annotations:
    "helm.sh/hook": pre-install
data:
  password: {{ randAlphaNum 20 | b64enc | quote }}
  {{- range $key, $value := .Values.auth }}
  {{ $key }}: {{ $value }}
  {{- end }}
{{- end }}`;
  const templates = Object.entries({ '_helpers.tpl': HELPERS, 'db.yaml': text }).map(([file, code]) => ({
    name: `templates/${file}`,
    data: btoa(code),
  }));
  const revision = { name: 'web', namespace: 'prod', values, defaultValues: { auth: { create: true, existing: '' } } };
  return outlinedInstallHooks({ chart: { metadata: { name: 'shop', version: '1.0.0' }, templates } }, revision);
}

test('a hook is named only where its conditions and its name can be worked out', () => {
  const wanted = 'and .Release.IsInstall .Values.auth.create (not .Values.auth.existing)';
  const absent = (name) => `not (lookup "v1" "Secret" .Release.Namespace "${name}")`;
  for (const [chart, expected] of [
    [{}, 'web-shop-db'],
    [{ values: { nameOverride: 'web' } }, 'web-db'],
    [{ values: { fullnameOverride: 'store-' } }, 'store-db'],
    [{ condition: 'not .Release.IsUpgrade' }, 'web-shop-db'],
    [{ condition: 'eq (int .Release.Revision) 1' }, 'web-shop-db'],
    [{ condition: '.Release.IsUpgrade' }],
    [{ condition: wanted }, 'web-shop-db'],
    [{ condition: wanted, values: { auth: { existing: 'mine' } } }],
    [{ condition: wanted, values: { auth: { create: null } } }],
    [{ condition: absent('web-shop-db') }, 'web-shop-db'],
    [{ condition: absent('another') }],
    [{ condition: 'and .Release.IsInstall (not (.Capabilities.APIVersions.Has "a/v1"))' }],
    [{ condition: 'and .Release.IsInstall $on', before: '{{ $on := true }}{{ if now }}{{ $on = false }}{{ end }}' }],
    [{ name: '{{ include "library.fullname" . }}-db' }],
    [{ name: 'db{{ if now }}-a{{ end }}' }],
    [{ name: '{{ include "loop" . }}' }],
  ])
    assert.equal(hooksOf(chart)[0]?.hook.name, expected, JSON.stringify(chart));
});

test("a hook's outline has its known labels, and the keys that it always has", () => {
  const [{ object }] = hooksOf({});
  assert.deepEqual(
    [object.metadata.labels, Object.keys(object.data)],
    [{ 'helm.sh/chart': 'shop-1.0.0' }, ['password']],
  );
});
