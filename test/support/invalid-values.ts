// Rows of the blamed field, an object that the API server takes, and a nearly equal one that it refuses.
import { base64, deployment, job } from './objects.ts';

const of = (apiVersion, kind, rest) => ({ apiVersion, kind, metadata: { name: 'a' }, ...rest });
const core = (kind, rest) => of('v1', kind, rest);
const meta = (metadata) => core('ConfigMap', { metadata: { name: 'a', ...metadata } });
const container = (fields) => deployment({ container: fields, pod: { volumes: [{ name: 'v', emptyDir: {} }] } });
const pod = (fields) => deployment({ pod: fields });
const workload = (kind, spec) => deployment({ kind, spec });
const service = (spec) => core('Service', { spec: { ports: [{ port: 80 }], ...spec } });
const servicePort = (fields) => service({ ports: [{ port: 80, ...fields }] });
const containerPort = (fields) => container({ ports: [{ containerPort: 80, ...fields }] });
const probe = (fields) => container({ livenessProbe: { httpGet: { port: 80, ...fields } } });
const typed = (type) => (stringData) => core('Secret', { type: `kubernetes.io/${type}`, stringData });
const mounts = (...list) => container({ volumeMounts: list.map((one) => ({ name: 'v', mountPath: '/a', ...one })) });
const named = (...names) => names.map((name) => ({ name, image: 'a' }));
const tolerating = (fields) => pod({ tolerations: [{ key: 'a', ...fields }] });
const from = (source) => (key) => container({ env: [{ name: 'A', valueFrom: { [source]: { name: 'a', key } } }] });
const networking = (kind, spec) => of('networking.k8s.io/v1', kind, { spec });
const policy = (spec) => networking('NetworkPolicy', { podSelector: {}, ...spec });
function route({ host = 'a', port = { number: 80 }, ...fields }) {
  const path = { path: '/', pathType: 'Prefix', backend: { service: { name: 'a', port } }, ...fields };
  return networking('Ingress', { rules: [{ host, http: { paths: [path] } }] });
}
const claim = (spec) =>
  core('PersistentVolumeClaim', {
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } }, ...spec },
  });
const volume = (mode) =>
  core('PersistentVolume', { spec: { accessModes: [mode], capacity: { storage: 1 }, hostPath: { path: '/a' } } });
const cron = (spec) =>
  of('batch/v1', 'CronJob', { spec: { schedule: '@daily', jobTemplate: { spec: job().spec }, ...spec } });
const rbac = (kind, rest) => of('rbac.authorization.k8s.io/v1', kind, rest);
const binding = (kind, subject, role = 'ClusterRole') =>
  rbac(kind, { roleRef: { kind: role, name: 'a' }, subjects: [{ kind: 'ServiceAccount', name: 'a', ...subject }] });
function templateLabel(a) {
  const made = deployment();
  made.spec.template.metadata.labels.a = a;
  return made;
}

const long = (length) => 'a'.repeat(length);
const row = (field, make, taken, refused) => [field, make(taken), make(refused)];
const set = (field, make, taken, refused) => row(field, (value) => make({ [field]: value }), taken, refused);
const secretData = (data) => core('Secret', { data });
const limits = (amounts) => container({ resources: { limits: amounts } });

export const INVALID_VALUES = [
  set('k', secretData, 'YW\nJj\n', 'my-new-pass1'),
  set('k', secretData, 'YR==', 'YQ'),
  set('k', secretData, '', 'YWJj YWJj'),
  set('k', (binaryData) => core('ConfigMap', { binaryData }), 'YWI=', 'Y=WI'),
  set('memory', limits, '1e3', '1GB'),
  set('memory', limits, '1k', '1K'),
  set('cpu', limits, ' .5', ''),
  set('a', (labels) => meta({ labels }), long(63), long(64)),
  set('a', (labels) => meta({ labels }), '', 'web-1.0+b1'),
  row('a', templateLabel, 'A_1', 'a-'),
  row('A.io/b', (key) => meta({ labels: { [key]: 'a' } }), 'a.io/B', 'A.io/b'),
  row('a/b/c', (key) => meta({ annotations: { [key]: 'a' } }), 'A.io/b', 'a/b/c'),
  row('annotations', (size) => meta({ annotations: { a: long(size) } }), 2 ** 18 - 1, 2 ** 18),
  row('a/b', (key) => core('ConfigMap', { data: { [key]: '' } }), '.a_B', 'a/b'),
  row('..a', (key) => core('ConfigMap', { binaryData: { [key]: '' } }), 'a..', '..a'),
  row('a b', (key) => core('Secret', { stringData: { [key]: '' } }), 'a-b', 'a b'),
  row('a:b', (key) => secretData({ [key]: '' }), 'a.b', 'a:b'),
  row('data', (size) => core('ConfigMap', { data: { a: long(size) } }), 2 ** 20, 2 ** 20 + 1),
  row('data', (size) => secretData({ a: base64(long(size)) }), 2 ** 20, 2 ** 20 + 1),
  row('type', typed('tls'), { 'tls.crt': '', 'tls.key': '' }, { 'tls.crt': '' }),
  row('type', typed('basic-auth'), { password: '' }, { user: 'a' }),
  row('type', typed('ssh-auth'), { 'ssh-privatekey': 'a' }, { key: 'a' }),
  row('type', typed('dockercfg'), { '.dockercfg': '{}' }, { '.dockerconfigjson': '{}' }),
  row('type', typed('dockerconfigjson'), { '.dockerconfigjson': '{}' }, { '.dockerconfigjson': base64('{}') }),
  row(
    'type',
    (annotations) => ({ ...typed('service-account-token')({}), metadata: { name: 'a', annotations } }),
    { 'kubernetes.io/service-account.name': 'a' },
    {},
  ),
  set('replicas', (spec) => workload('Deployment', spec), 0, -1),
  set('type', (strategy) => workload('Deployment', { strategy }), 'Recreate', 'OnDelete'),
  set('type', (updateStrategy) => workload('DaemonSet', { updateStrategy }), 'OnDelete', 'Recreate'),
  set('type', (updateStrategy) => workload('StatefulSet', { updateStrategy }), 'OnDelete', 'Recreate'),
  set('podManagementPolicy', (spec) => workload('StatefulSet', spec), 'Parallel', 'Ordered'),
  set('restartPolicy', pod, '', 'Never'),
  set('restartPolicy', (fields) => job({ pod: fields }), 'OnFailure', undefined),
  set('restartPolicy', (fields) => job({ pod: fields }), 'Never', 'Always'),
  set('backoffLimit', (spec) => job({ spec }), 0, -1),
  set('concurrencyPolicy', cron, 'Forbid', 'forbid'),
  set('a', (nodeSelector) => pod({ nodeSelector }), 'b', 'b c'),
  set('containers', pod, named('a', 'b'), named('a', 'a')),
  set('initContainers', pod, named('a', 'b'), named('a', 'a')),
  set('volumes', pod, [{ name: 'a' }, { name: 'b' }], [{ name: 'a' }, { name: 'a' }]),
  set('dnsPolicy', pod, 'Default', 'default'),
  set('name', container, '1-a', 'a.b'),
  set('image', container, 'auto', undefined),
  set('imagePullPolicy', container, '', 'always'),
  row('volumeMounts', (mountPath) => mounts({}, { mountPath }), '/a/', '/a'),
  set('mountPath', mounts, 'a', ''),
  set('subPath', mounts, 'a/b', '/a'),
  ...['livenessProbe', 'startupProbe'].map((name) =>
    set('successThreshold', (fields) => container({ [name]: { tcpSocket: { port: 1 }, ...fields } }), 0, 2),
  ),
  set('name', containerPort, long(15), long(16)),
  set('containerPort', containerPort, 65535, 0),
  set('hostPort', containerPort, 0, 65536),
  set('protocol', containerPort, 'SCTP', 'tcp'),
  set('port', probe, '8a', '80'),
  set('scheme', probe, 'HTTPS', 'https'),
  set('port', (tcpSocket) => container({ readinessProbe: { tcpSocket } }), 1, 0),
  set('name', (entry) => container({ env: [entry] }), 'a.b', ''),
  row('key', from('secretKeyRef'), 'a', ''),
  row('key', from('configMapKeyRef'), 'a.b', 'a/b'),
  set('name', (one) => pod({ volumes: [one] }), 'tls-crt', 'tls.crt'),
  set('key', tolerating, 'a/b', 'a=b'),
  set('operator', tolerating, '', 'Equals'),
  set('value', (fields) => tolerating({ operator: 'Exists', ...fields }), '', 'a'),
  set('effect', tolerating, '', 'Never'),
  set('a', (selector) => service({ selector }), 'b', 'b+'),
  set('type', service, '', 'Headless'),
  set('sessionAffinity', service, 'ClientIP', 'Cookie'),
  set('name', servicePort, long(63), 'a_b'),
  set('port', servicePort, 65535, 65536),
  set('targetPort', servicePort, 0, '8080'),
  set('protocol', servicePort, 'UDP', 'HTTP'),
  set('host', route, '*.a.io', 'a.io:80'),
  set('pathType', route, 'Exact', 'prefix'),
  set('path', route, '/a', 'a'),
  set('name', (port) => route({ port }), 'http', '80'),
  set('number', (port) => route({ port }), 1, 65536),
  row('policyTypes', (type) => policy({ policyTypes: [type] }), 'Egress', 'egress'),
  set('port', (one) => policy({ ingress: [{ ports: [one] }] }), 'dns', '53'),
  set('protocol', (one) => policy({ ingress: [{ ports: [one] }] }), 'UDP', 'ICMP'),
  set('accessModes', claim, ['ReadOnlyMany'], []),
  set('accessModes', claim, ['ReadWriteOncePod'], ['RWO']),
  set('storage', (requests) => claim({ resources: { requests } }), 1, undefined),
  row('accessModes', volume, 'ReadWriteMany', 'RWX'),
  set('verbs', (rule) => rbac('Role', { rules: [{ apiGroups: [''], resources: ['pods'], ...rule }] }), ['get'], []),
  row('kind', (role) => binding('RoleBinding', {}, role), 'ClusterRole', 'role'),
  set('kind', (subject) => binding('RoleBinding', subject), 'Group', 'group'),
  row('subjects', (namespace) => binding('ClusterRoleBinding', { namespace }), 'a', ''),
];
