// What Kubernetes' validation demands of single fields of its own kinds, by Go type. A rule holds on every supported
// version. No message quotes a value, since that may be a secret.
import { storedDataOf } from '../compare/server-rewrites.ts';
import type { Shape } from '../compare/shape.ts';
import { ifPossible } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { dig, isObject, listAt, objectAt, own, stringAt } from '../core/json.ts';

/** Says what is wrong with a field, which may be absent. A wrong type is not its concern. */
type Check = (value: Json | undefined, parent: JsonObject) => string | false | undefined;
/** By dotted path. A last step `*` stands for each value of a map or list, and `#` for each key. */
export type Rules = Record<string, Check | Check[]>;

/** The server takes an empty text for an absent one. */
const text =
  (fits: (value: string) => boolean, message: string): Check =>
  (value) =>
    typeof value === 'string' && value !== '' && !fits(value) && message;
const form = (pattern: RegExp, longest: number, words: string) =>
  text((value) => value.length <= longest && pattern.test(value), `may have at most ${longest} characters: ${words}`);
const oneOf = (...allowed: string[]) => text((value) => allowed.includes(value), `must be ${allowed.join(' or ')}`);
const required: Check = (value) =>
  (!value || (Array.isArray(value) && value.length === 0)) && 'is absent or empty, and is required';
const notNegative: Check = (value) => typeof value === 'number' && value < 0 && 'may not be negative';
const distinct =
  (key: string): Check =>
  (list) => {
    const values = listAt(list).flatMap((item) => stringAt(item, key) || []);
    return new Set(values).size < values.length && `would have one ${key} twice`;
  };

const WORD = /^[A-Za-z\d]([\w.-]*[A-Za-z\d])?$/;
export const DNS_LABEL = /^[a-z\d]([-a-z\d]*[a-z\d])?$/;
const isSubdomain = (name: string) => name.length <= 253 && name.split('.').every((part) => DNS_LABEL.test(part));

function isQualifiedName(key: string): boolean {
  const slash = key.indexOf('/');
  const name = key.slice(slash + 1);
  return name.length <= 63 && WORD.test(name) && (slash < 0 || isSubdomain(key.slice(0, slash)));
}

const BETWEEN = 'letters and digits, with "-", "_" or "." between them';
const KEY_FORM = `is no valid key: after an optional domain and "/", at most 63 ${BETWEEN}`;
const labelKey = text(isQualifiedName, KEY_FORM);
const labelValue = form(WORD, 63, BETWEEN);
const labels = (field: string): Rules => ({ [`${field}.#`]: labelKey, [`${field}.*`]: labelValue });
const dnsLabel = form(DNS_LABEL, 63, 'lower-case letters and digits, with "-" between them');
const dataKey = form(/^(?!\.$|\.\.)[\w.-]+$/, 253, 'letters, digits, "-", "_" and "."');
const host = text((name) => isSubdomain(name.replace(/^\*\./, '')), 'must be a lower-case DNS name, without a port');

const portName = form(
  /^(?=.*[a-z])[a-z\d]+(-[a-z\d]+)*$/,
  15,
  'lower-case letters and digits, at least one a letter, with "-" between them',
);
const portNumber: Check = (value) =>
  typeof value === 'number' && (value < 0 || value > 65535) && 'must be from 1 to 65535';
const port = [required, portNumber, portName];
const protocol = oneOf('TCP', 'UDP', 'SCTP');
const accessMode = oneOf('ReadWriteOnce', 'ReadOnlyMany', 'ReadWriteMany', 'ReadWriteOncePod');
const once: Check = (value) => typeof value === 'number' && value > 1 && 'must be 1';

const bytesIn = (texts: Json[], encoding?: 'base64') =>
  texts.reduce<number>((sum, one) => sum + (typeof one === 'string' ? Buffer.from(one, encoding).length : 0), 0);
const valuesOf = (map: Json | undefined) => Object.values(objectAt(map)) as Json[];
const aboveMebibyte = (bytes: number) => bytes > 2 ** 20 && 'would hold more than 1 MiB';

/** A Secret of one of these types needs one key of each list. */
const SECRET_KEYS: Record<string, string[][]> = {
  'kubernetes.io/tls': [['tls.crt'], ['tls.key']],
  'kubernetes.io/basic-auth': [['username', 'password']],
  'kubernetes.io/ssh-auth': [['ssh-privatekey']],
  'kubernetes.io/dockercfg': [['.dockercfg']],
  'kubernetes.io/dockerconfigjson': [['.dockerconfigjson']],
};

const fitsSecretType: Check = (type, secret) => {
  const account = 'kubernetes.io/service-account.name';
  if (type === 'kubernetes.io/service-account-token')
    return !dig(secret, 'metadata', 'annotations', account) && `needs the annotation ${account}`;
  const [needed, data] = [listAt(SECRET_KEYS, String(type)) as string[][], storedDataOf(secret)];
  const lacking = needed.find((keys) => keys.every((key) => data[key] === undefined));
  if (lacking) return `needs the key ${lacking.join(' or ')}`;
  const key = needed.flat().find((name) => name.startsWith('.docker'));
  if (!key) return undefined;
  const content = Buffer.from(stringAt(data, key) ?? '', 'base64').toString();
  // A webhook puts the content in the place of a reference such as `vault:path`.
  if (/^[\w+]+:\S+$/.test(content)) return undefined;
  const parsed = ifPossible(() => JSON.parse(content) as Json);
  return parsed !== null && !isObject(parsed) && `needs a JSON object under ${key}`;
};

export const METADATA_RULES: Rules = {
  ...labels('metadata.labels'),
  'metadata.annotations.#': text((key) => isQualifiedName(key.toLowerCase()), KEY_FORM),
  'metadata.annotations': (map) =>
    bytesIn(Object.entries(objectAt(map)).flat() as Json[]) > 2 ** 18 && 'would hold more than 256 KiB',
};

const LONG_RUNNING: Rules = { replicas: notNegative, 'template.spec.restartPolicy': oneOf('Always') };

export const RULES_BY_TYPE: Record<string, Rules> = {
  ConfigMap: {
    'data.#': dataKey,
    'binaryData.#': dataKey,
    data: (data, map) => aboveMebibyte(bytesIn(valuesOf(data)) + bytesIn(valuesOf(map.binaryData), 'base64')),
  },
  Secret: {
    'data.#': dataKey,
    'stringData.#': dataKey,
    data: (_, secret) => aboveMebibyte(bytesIn(valuesOf(storedDataOf(secret)), 'base64')),
    type: fitsSecretType,
  },

  DeploymentSpec: { ...LONG_RUNNING, 'strategy.type': oneOf('RollingUpdate', 'Recreate') },
  DaemonSetSpec: { ...LONG_RUNNING, 'updateStrategy.type': oneOf('RollingUpdate', 'OnDelete') },
  StatefulSetSpec: {
    ...LONG_RUNNING,
    'updateStrategy.type': oneOf('RollingUpdate', 'OnDelete'),
    podManagementPolicy: oneOf('OrderedReady', 'Parallel'),
  },
  JobSpec: {
    'template.spec.restartPolicy': [required, oneOf('OnFailure', 'Never')],
    backoffLimit: notNegative,
  },
  CronJobSpec: { concurrencyPolicy: oneOf('Allow', 'Forbid', 'Replace') },

  PodTemplateSpec: METADATA_RULES,
  PodSpec: {
    ...labels('nodeSelector'),
    containers: distinct('name'),
    initContainers: distinct('name'),
    volumes: distinct('name'),
    dnsPolicy: oneOf('ClusterFirst', 'ClusterFirstWithHostNet', 'Default', 'None'),
  },
  Container: {
    name: [required, dnsLabel],
    // An empty image is left for a webhook to fill.
    image: (image) => image == null && 'is absent, and is required',
    imagePullPolicy: oneOf('Always', 'IfNotPresent', 'Never'),
    volumeMounts: distinct('mountPath'),
    'livenessProbe.successThreshold': once,
    'startupProbe.successThreshold': once,
  },
  ContainerPort: { name: portName, containerPort: [required, portNumber], hostPort: portNumber, protocol },
  HTTPGetAction: { port, scheme: oneOf('HTTP', 'HTTPS') },
  TCPSocketAction: { port },
  EnvVar: { name: required },
  SecretKeySelector: { key: [required, dataKey] },
  ConfigMapKeySelector: { key: [required, dataKey] },
  Volume: { name: [required, dnsLabel] },
  VolumeMount: { mountPath: required, subPath: text((path) => !path.startsWith('/'), 'must be a relative path') },
  Toleration: {
    key: labelKey,
    operator: oneOf('Equal', 'Exists', 'Lt', 'Gt'),
    value: (value, { operator }) => Boolean(value) && operator === 'Exists' && 'must be empty beside Exists',
    effect: oneOf('NoSchedule', 'PreferNoSchedule', 'NoExecute'),
  },

  ServiceSpec: {
    ...labels('selector'),
    type: oneOf('ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName'),
    sessionAffinity: oneOf('None', 'ClientIP'),
  },
  ServicePort: { name: dnsLabel, port: [required, portNumber], targetPort: [portNumber, portName], protocol },
  IngressRule: { host },
  HTTPIngressPath: {
    pathType: oneOf('Exact', 'Prefix', 'ImplementationSpecific'),
    path: text((path) => path.startsWith('/'), 'must begin with "/"'),
  },
  ServiceBackendPort: { name: portName, number: portNumber },
  NetworkPolicySpec: { 'policyTypes.*': oneOf('Ingress', 'Egress') },
  NetworkPolicyPort: { port: [portNumber, portName], protocol },

  PersistentVolumeClaimSpec: {
    accessModes: required,
    'accessModes.*': accessMode,
    'resources.requests.storage': required,
  },
  PersistentVolumeSpec: { 'accessModes.*': accessMode },

  PolicyRule: { verbs: required },
  RoleRef: { kind: oneOf('Role', 'ClusterRole') },
  Subject: { kind: oneOf('ServiceAccount', 'User', 'Group') },
  ClusterRoleBinding: {
    'subjects.*': (subject) =>
      own(subject, 'kind') === 'ServiceAccount' && !own(subject, 'namespace') && 'needs a namespace',
  },
};

/** Older servers do not validate these parts of a StatefulSet. Only its pods and claims fail then. */
export const UNVALIDATED_IN_STATEFUL_SET = ['PodSpec', 'PersistentVolumeClaim'];

/** What the server demands of a Pod, and not of the template that it is made from. */
export const POD_RULES_BY_TYPE: Record<string, Rules> = {
  Container: { image: text((image) => image === image.trim(), 'may not begin or end with whitespace') },
  StatefulSetSpec: { serviceName: dnsLabel },
};

/** A StatefulSet's name goes into its pods' host names, and with a hash of 10 characters into a label of at most 63. */
export const STATEFUL_SET_NAME_RULES: Rules = {
  'metadata.name': form(DNS_LABEL, 52, 'lower-case letters and digits, with "-" between them'),
};

const QUANTITY = /^[-+]?\d*(\.\d*)?([KMGTPE]i|[numkMGTPE]|[eE][-+]?\d+)?$/;
const quantity: Check = (value) =>
  typeof value === 'string' && !(value.trim() && QUANTITY.test(value.trim())) && 'is no quantity, such as 500m or 2Gi';

/** What the server cannot even decode. */
export const RULES_BY_FORMAT: Partial<Record<NonNullable<Shape['format']>, Check>> = {
  quantity,
  resource: quantity,
  bytes: text((value) => {
    const joined = value.replace(/[\r\n]/g, '');
    return joined.length % 4 === 0 && /^[A-Za-z\d+/]*={0,2}$/.test(joined);
  }, 'is not base64'),
};
