// Objects that are put together from parts, each in several variants. A chart, its next version and a hand edit each pick theirs.
import { base64, configMap, deployment, secret, service } from './objects.ts';

const CONTAINER = 'spec.template.spec.containers.0';
const variable = (name, value) => ({ name, value });
const fromSecret = (name, key) => ({ name, valueFrom: { secretKeyRef: { name: 'login', key } } });
const port = (name, number, protocol) => ({ name, port: number, protocol });

const METADATA = {
  'metadata.labels.tier': ['web', 'api'],
  'metadata.annotations.owner': ['me', 'you', ''],
};
const POD = {
  [`${CONTAINER}.image`]: { always: ['shop/web:1', 'shop/web:2'] },
  [`${CONTAINER}.args`]: [['a'], ['a', 'b'], [], null],
  [`${CONTAINER}.env`]: [
    [variable('A', '1')],
    [variable('B', '2'), variable('A', '1')],
    [variable('A', '2'), variable('C', '$(A)')],
    [fromSecret('A', 'a')],
    [fromSecret('A', 'b'), variable('D', '')],
    [],
    null,
  ],
  [`${CONTAINER}.ports`]: [
    [{ containerPort: 80 }],
    [{ containerPort: 80, name: 'http' }, { containerPort: 81 }],
    [{ containerPort: 81, name: 'http' }],
  ],
  [`${CONTAINER}.resources`]: [
    {},
    { limits: { cpu: '1000m' } },
    { limits: { cpu: 2 }, requests: { cpu: '1500m', memory: '1Gi' } },
  ],
  [`${CONTAINER}.readinessProbe`]: [
    { httpGet: { port: 80 } },
    { tcpSocket: { port: 80 }, periodSeconds: 3 },
    { httpGet: { port: 81, path: '/ready' } },
  ],
  [`${CONTAINER}.securityContext`]: [{ privileged: false }, { capabilities: { drop: ['ALL'] }, runAsUser: 7 }],
  'spec.template.spec.serviceAccountName': ['runner', 'walker'],
  'spec.template.spec.nodeSelector': [{ zone: 'a' }, { zone: 'b', disk: 'ssd' }, {}],
  'spec.template.spec.tolerations': [[{ key: 'a', operator: 'Exists' }], [{ key: 'b', value: 'c' }]],
  'spec.template.spec.hostNetwork': [false],
  'spec.template.spec.volumes': [
    [{ name: 'data', emptyDir: {} }],
    [{ name: 'data', configMap: { name: 'settings' } }],
    [
      { name: 'more', secret: { secretName: 'login' } },
      { name: 'data', emptyDir: { medium: 'Memory' } },
    ],
  ],
  'spec.template.metadata.annotations': [{ checksum: '1' }, { checksum: '2', scrape: 'yes' }, null],
  'spec.replicas': [0, 1, 12],
};

/** For each kind: its maker, and the variants of its parts. Unless they are `always` there, a part may be absent too. */
export const variedKinds = (makeCustom) => [
  [
    (name) => deployment({ name }),
    {
      ...METADATA,
      ...POD,
      'spec.strategy': [{ type: 'Recreate' }, { type: 'RollingUpdate' }, { rollingUpdate: { maxSurge: 2 } }],
    },
  ],
  [
    (name) => deployment({ name, kind: 'StatefulSet', spec: { serviceName: name } }),
    {
      ...POD,
      'spec.podManagementPolicy': ['OrderedReady', 'OrderedReady', 'Parallel'],
      'spec.updateStrategy': [{ type: 'OnDelete' }, { rollingUpdate: { partition: 1 } }],
    },
  ],
  [
    service,
    {
      ...METADATA,
      'spec.selector.track': ['stable', 'canary'],
      'spec.sessionAffinity': ['ClientIP', 'None'],
      'spec.ports': {
        always: [
          [port('a', 53, 'TCP')],
          [port('a', 53, 'TCP'), port('b', 53, 'UDP')],
          [port('a', 53), port('c', 80)],
          [{ ...port('c', 80), targetPort: 8080 }],
          [port('c', 80), port('a', 53, 'TCP'), port('b', 53, 'UDP')],
        ],
      },
    },
  ],
  [(name) => configMap(name, {}), { ...METADATA, 'data.a': ['1', '2', ''], 'data.b': ['1', '2'], 'data.c': ['1'] }],
  [
    (name) => secret(name, {}),
    {
      'stringData.a': ['1', '2'],
      'data.b': [base64('1'), base64('2')],
      type: ['Opaque', 'Opaque', 'example.com/other'],
    },
  ],
  [
    (name) => ({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: { name }, spec: {} }),
    { 'spec.minAvailable': [1, '50%'], 'spec.selector': [{ matchLabels: { a: 'b' } }, { matchLabels: { c: 'd' } }] },
  ],
  [
    (name) => ({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } }),
    {
      imagePullSecrets: [[{ name: 'a' }], [{ name: 'b' }, { name: 'a' }]],
      automountServiceAccountToken: [true, false],
    },
  ],
  [
    (name) => makeCustom({}, { name }),
    {
      ...METADATA,
      'spec.size': [1, 2],
      'spec.mode': ['fast', 'slow'],
      'spec.list': [['a'], ['b', 'a']],
      'spec.free.deep.a': [1, 2],
      'spec.free.deep.b': [false],
      'spec.routes': [[{ name: 'a', to: 'x' }], [{ name: 'b' }, { name: 'a', to: 'y' }]],
    },
  ],
];

export const VARIED_SCHEMA = {
  type: 'object',
  properties: {
    size: { type: 'integer' },
    mode: { type: 'string', default: 'fast' },
    list: { type: 'array', items: { type: 'string' } },
    free: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
    routes: {
      type: 'array',
      'x-kubernetes-list-type': 'map',
      'x-kubernetes-list-map-keys': ['name'],
      items: { type: 'object', required: ['name'], properties: { name: { type: 'string' }, to: { type: 'string' } } },
    },
  },
};

/** Picks anew one in `rarity` of the parts of `object`. */
export function vary(object, parts, random, rarity = 1) {
  for (const [path, variants] of Object.entries(parts)) {
    if (random.below(rarity) > 0) continue;
    const [value, keys] = [random.pick(variants.always ?? [undefined, ...variants]), path.split('.')];
    const last = keys.pop();
    const parent = keys.reduce(
      (holder, key) => (value === undefined ? holder?.[key] : Object.assign(holder, { [key]: holder[key] ?? {} })[key]),
      object,
    );
    if (value === undefined) delete parent?.[last];
    else parent[last] = structuredClone(value);
  }
  return object;
}
