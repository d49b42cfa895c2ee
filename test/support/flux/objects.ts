// Small objects of Flux, and a chart for them.
const KUSTOMIZE = 'kustomize.toolkit.fluxcd.io';
export const APIS = {
  HelmRelease: 'helm.toolkit.fluxcd.io/v2',
  Kustomization: `${KUSTOMIZE}/v1`,
  ...Object.fromEntries(
    ['GitRepository', 'HelmRepository', 'OCIRepository', 'HelmChart', 'Bucket', 'ExternalArtifact'].map((kind) => [
      kind,
      'source.toolkit.fluxcd.io/v1',
    ]),
  ),
};

export const fluxObject = (kind, name, spec, metadata = {}) => ({
  apiVersion: APIS[kind],
  kind,
  metadata: { name, ...metadata },
  spec: { interval: '1h', ...spec },
});

export const IN_GIT = { kind: 'GitRepository', name: 'checkout' };

export const kustomization = (name, path, spec = {}, metadata = {}) =>
  fluxObject('Kustomization', name, { path, prune: true, sourceRef: IN_GIT, ...spec }, metadata);

/** Nothing becomes ready where there is no node, so it waits for nothing. */
export const helmRelease = (name = 'web', spec = {}, metadata = {}) =>
  fluxObject(
    'HelmRelease',
    name,
    {
      chart: { spec: { chart: 'app', version: '1.0.0', sourceRef: { kind: 'HelmRepository', name: 'charts' } } },
      ...Object.fromEntries(['install', 'upgrade', 'uninstall'].map((action) => [action, { disableWait: true }])),
      values: { colour: 'blue' },
      ...spec,
    },
    metadata,
  );

/** A CRD without its schema. A status is stored like any other field. */
export function standInCrd(kind, apiVersion) {
  const [group, name] = apiVersion.split('/');
  const plural = `${kind.toLowerCase().replace(/y$/, 'ie')}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name, served: true, storage: true, schema }],
    },
  };
}

export const standInCrds = () => Object.entries(APIS).map(([kind, apiVersion]) => standInCrd(kind, apiVersion));

const SETTINGS = `apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
  labels: {helm.sh/chart: "{{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}"}
data:
  {{- range $key, $value := omit .Values "claim" "also" }}
  {{ $key }}: {{ printf "%v" $value | quote }}
  {{- end }}
{{- if .Values.claim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
{{- with .Values.also }}
---
{{ toYaml . }}
{{- end }}
`;

/** Its ConfigMap shows every value, and the chart's version. */
export const chartFiles = (version = '1.0.0', { name = 'app', files = {} } = {}) => ({
  'Chart.yaml': `apiVersion: v2\nname: ${name}\nversion: ${version}\n`,
  'values.yaml': 'size: small\n',
  'templates/objects.yaml': SETTINGS,
  ...files,
});

export const inFolder = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));
