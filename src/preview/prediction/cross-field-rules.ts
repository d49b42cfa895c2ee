// Fields that Kubernetes' validation refuses together. A merge brings them together where one is the chart's and the
// other stays from an edit. Fields that the server drops by itself, such as a ClusterIP Service's nodePort, have no rule.
import { parseQuantity } from '../../compare/quantity.ts';
import type { Json } from '../../core/json.ts';
import { dig, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import type { FieldFault } from '../../risk/failures.ts';

/** Gives the faults of one struct, with paths that start there. */
type Rule = (value: Json | undefined) => FieldFault[];

const rule =
  (field: string, message: string, isBroken: (value: Json | undefined) => unknown): Rule =>
  (value) =>
    isBroken(value) ? [{ path: [field], message }] : [];

const below = (path: FieldPath, faults: FieldFault[]) =>
  faults.map((fault) => ({ ...fault, path: [...path, ...fault.path] }));

/** The rules hold for the struct at a dotted path, if it is there. */
function at(dotted: string, ...rules: Rule[]): Rule {
  const path = dotted.split('.');
  return (value) => {
    const inner = dig(value, ...path);
    return inner == null ? [] : rules.flatMap((check) => below(path, check(inner)));
  };
}

/** The rules hold for each element of a list that has this key. */
const each =
  (list: string, key: string, ...rules: Rule[]): Rule =>
  (value) =>
    listAt(value, list).flatMap((item) =>
      rules.flatMap((check) => below([list, { keys: { [key]: own(item, key) }, item }], check(item))),
    );

const notBoth = (field: string, other: string) =>
  rule(field, `may not stand beside ${other}`, (value) => own(value, field) && own(value, other));

const isNone = (amount: Json) => /^0+%?$/.test(String(amount));

const PROFILES = ['seccompProfile', 'appArmorProfile'].map((profile) =>
  at(
    `securityContext.${profile}`,
    rule(
      'localhostProfile',
      'goes with the type Localhost, and with no other',
      (value) => (own(value, 'type') === 'Localhost') !== (own(value, 'localhostProfile') != null),
    ),
  ),
);

const LIFECYCLE_HANDLERS = ['exec', 'httpGet', 'tcpSocket', 'sleep'];

/** Only what Kubernetes itself measures, such as cpu and memory, can be overcommitted. */
const unequalAmounts: Rule = (resources) =>
  Object.keys(objectAt(resources, 'limits')).flatMap((name) => {
    const [request, limit] = ['requests', 'limits'].map((section) => parseQuantity(dig(resources, section, name)));
    const isExact = name.startsWith('hugepages-') || (name.includes('/') && !name.includes('kubernetes.io/'));
    return isExact && (request ?? limit ?? 0n) < (limit ?? 0n)
      ? { path: ['requests', name], message: 'must equal its limit' }
      : [];
  });

const CONTAINER = [
  ...PROFILES,
  at(
    'securityContext',
    rule(
      'allowPrivilegeEscalation',
      'may not be false beside privileged or CAP_SYS_ADMIN',
      (context) =>
        own(context, 'allowPrivilegeEscalation') === false &&
        (own(context, 'privileged') || listAt(context, 'capabilities', 'add').includes('CAP_SYS_ADMIN')),
    ),
  ),
  at(
    'lifecycle',
    ...['postStart', 'preStop'].map((event) =>
      rule(
        event,
        'would have more than one handler',
        (lifecycle) => LIFECYCLE_HANDLERS.filter((handler) => dig(lifecycle, event, handler)).length > 1,
      ),
    ),
  ),
  at('resources', unequalAmounts),
  each(
    'volumeMounts',
    'mountPath',
    notBoth('subPathExpr', 'subPath'),
    rule(
      'recursiveReadOnly',
      'needs readOnly',
      (mount) => /^(Enabled|IfPossible)$/.test(stringAt(mount, 'recursiveReadOnly') ?? '') && !own(mount, 'readOnly'),
    ),
  ),
  rule(
    'volumeMounts',
    'may be Bidirectional only in a privileged container',
    (container) =>
      listAt(container, 'volumeMounts').some((mount) => own(mount, 'mountPropagation') === 'Bidirectional') &&
      !dig(container, 'securityContext', 'privileged'),
  ),
];

const hostPorts = each(
  'containers',
  'name',
  each(
    'ports',
    'containerPort',
    rule(
      'hostPort',
      'must equal containerPort under hostNetwork',
      (port) => own(port, 'hostPort') && own(port, 'hostPort') !== own(port, 'containerPort'),
    ),
  ),
);

/** Whether two ports have the same number in `field`, for one protocol and address. */
function sharesPort(ports: Json[], field: string): boolean {
  const taken = ports
    .filter((port) => own(port, field))
    .map((port) => [own(port, field), own(port, 'protocol') || 'TCP', own(port, 'hostIP') || ''].join());
  return new Set(taken).size < taken.length;
}

const POD: Rule[] = [
  rule('containers', 'would have one hostPort twice', (pod) =>
    sharesPort(
      listAt(pod, 'containers').flatMap((container) => listAt(container, 'ports')),
      'hostPort',
    ),
  ),
  ...PROFILES,
  each('initContainers', 'name', ...CONTAINER),
  each('containers', 'name', ...CONTAINER),
  notBoth('shareProcessNamespace', 'hostPID'),
  rule(
    'dnsPolicy',
    'may be None only with nameservers in dnsConfig',
    (pod) => own(pod, 'dnsPolicy') === 'None' && listAt(pod, 'dnsConfig', 'nameservers').length === 0,
  ),
  rule('initContainers', 'may not share a name with a container', (pod) => {
    const names = new Set(listAt(pod, 'containers').map((container) => own(container, 'name')));
    return listAt(pod, 'initContainers').some((container) => names.has(own(container, 'name')));
  }),
  (pod) => (own(pod, 'hostNetwork') ? hostPorts(pod) : []),
];

const JOB = rule(
  'podFailurePolicy',
  'needs the restartPolicy Never',
  (job) => own(job, 'podFailurePolicy') && dig(job, 'template', 'spec', 'restartPolicy') === 'OnFailure',
);

const WEBHOOKS = [each('webhooks', 'name', at('clientConfig', notBoth('url', 'service')))];
const SOURCE_RANGES = 'service.beta.kubernetes.io/load-balancer-source-ranges';

// A value after `??` is the server's default.
const BY_KIND: Record<string, Rule[]> = {
  'Deployment.apps': [
    at(
      'spec.strategy.rollingUpdate',
      rule('maxUnavailable', 'may not be 0 where maxSurge is 0', (update) =>
        ['maxUnavailable', 'maxSurge'].every((field) => isNone(own(update, field) ?? '25%')),
      ),
    ),
    at(
      'spec',
      rule(
        'progressDeadlineSeconds',
        'must be above minReadySeconds',
        (spec) => Number(own(spec, 'progressDeadlineSeconds') ?? 600) <= Number(own(spec, 'minReadySeconds') ?? 0),
      ),
    ),
  ],
  'DaemonSet.apps': [
    at(
      'spec.updateStrategy',
      rule(
        'rollingUpdate',
        'needs exactly one of maxSurge and maxUnavailable to be 0',
        (strategy) =>
          own(strategy, 'type') !== 'OnDelete' &&
          isNone(dig(strategy, 'rollingUpdate', 'maxUnavailable') ?? 1) ===
            isNone(dig(strategy, 'rollingUpdate', 'maxSurge') ?? 0),
      ),
    ),
  ],
  'Job.batch': [at('spec', JOB)],
  'CronJob.batch': [
    at('spec.jobTemplate.spec', JOB),
    at(
      'spec',
      rule(
        'timeZone',
        'may not stand beside a TZ in the schedule',
        (spec) => own(spec, 'timeZone') && stringAt(spec, 'schedule')?.includes('TZ'),
      ),
    ),
  ],
  'HorizontalPodAutoscaler.autoscaling': [
    at(
      'spec',
      rule(
        'minReplicas',
        'would be above maxReplicas',
        (spec) => Number(own(spec, 'minReplicas') ?? 1) > Number(own(spec, 'maxReplicas')),
      ),
    ),
  ],
  Service: [
    at(
      'spec',
      rule(
        'ports',
        'would have one nodePort twice',
        (spec) =>
          /^(NodePort|LoadBalancer)$/.test(stringAt(spec, 'type') ?? '') &&
          sharesPort(listAt(spec, 'ports'), 'nodePort'),
      ),
    ),
    (service) =>
      [
        ['spec', 'loadBalancerSourceRanges'],
        ['metadata', 'annotations', SOURCE_RANGES],
      ]
        .filter((path) => listAt(service, ...path).length > 0 || stringAt(service, ...path) !== undefined)
        .filter(() => dig(service, 'spec', 'type') !== 'LoadBalancer')
        .map((path) => ({ path, message: 'needs the type LoadBalancer' })),
  ],
  ConfigMap: [
    (map) =>
      Object.keys(objectAt(map, 'binaryData'))
        .filter((key) => dig(map, 'data', key) != null && dig(map, 'binaryData', key) !== null)
        .map((key) => ({ path: ['data', key], message: 'would be in binaryData too' })),
  ],
  'Ingress.networking.k8s.io': [
    at('spec.defaultBackend', notBoth('resource', 'service'), at('service.port', notBoth('name', 'number'))),
  ],
  'MutatingWebhookConfiguration.admissionregistration.k8s.io': WEBHOOKS,
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io': WEBHOOKS,
  'APIService.apiregistration.k8s.io': [at('spec', notBoth('insecureSkipTLSVerify', 'caBundle'))],
  'CustomResourceDefinition.apiextensions.k8s.io': [
    at(
      'spec.conversion',
      rule(
        'webhook',
        'needs the strategy Webhook',
        (conversion) => own(conversion, 'strategy') !== 'Webhook' && dig(conversion, 'webhook', 'clientConfig'),
      ),
      at('webhook.clientConfig', notBoth('url', 'service')),
    ),
  ],
};

export function findClashingFields(object: KubeObject): FieldFault[] {
  const kind = groupKind(object);
  return Object.hasOwn(BY_KIND, kind) ? (BY_KIND[kind] ?? []).flatMap((check) => check(object)) : [];
}

/** `path` leads to the pod's spec. */
export function findClashingPodFields(pod: Json, path: FieldPath): FieldFault[] {
  return POD.flatMap((check) => below(path, check(pod)));
}
