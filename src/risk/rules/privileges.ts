// Describes an object's privileges and exposure in words. `gains.ts` compares those before and after a write.
import type { Json } from '../../core/json.ts';
import { listAt, objectAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { annotationOf, displayName, groupKind, groupOf } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { isInternal } from '../needs/addresses.ts';

const POWERFUL_VERBS = ['*', 'escalate', 'bind', 'impersonate'];
const POWERFUL_RESOURCES = ['secrets', 'pods/exec', 'nodes/proxy', 'serviceaccounts/token'];

/** With a verb, `what` is the resource that a role allows it on. */
export interface Privilege {
  what: string;
  verb?: string;
}

export function privilegesOf(object: KubeObject): Privilege[] {
  const isRbac = groupOf(object) === 'rbac.authorization.k8s.io';
  const others = (isRbac ? grantsOf : podPrivileges)(object).map((what) => ({ what }));
  return [...(isRbac ? listAt(object, 'rules').flatMap(powersOfRule) : []), ...others];
}

function grantsOf(object: KubeObject): string[] {
  const role = `${stringAt(object, 'roleRef', 'kind')}/${stringAt(object, 'roleRef', 'name')}`;
  const nameOfSubject = (subject: Json) =>
    displayName({ apiVersion: '', kind: '', name: '', namespace: '', ...objectAt(subject) }, object.metadata.namespace);
  return [
    ...listAt(object, 'subjects').map((subject) => `grants ${role} to ${nameOfSubject(subject)}`),
    ...Object.keys(object.metadata.labels ?? {}).flatMap(
      (key) =>
        /^rbac\.authorization\.k8s\.io\/aggregate-to-(.*)/
          .exec(key)
          ?.slice(1)
          .map((name) => `adds its rules to the role ${name}`) ?? [],
    ),
  ];
}

function powersOfRule(rule: Json): Privilege[] {
  const words = (field: string) => listAt(rule, field).map(String);
  const names = words('resourceNames').length > 0 ? ` named ${someOf(words('resourceNames'))}` : '';
  return [...words('resources'), ...words('nonResourceURLs')].flatMap((resource) => {
    const isWide = resource.includes('*') || words('apiGroups').includes('*');
    const groups = words('apiGroups').filter(Boolean).join(', ');
    return words('verbs')
      .filter((verb) => isWide || POWERFUL_VERBS.includes(verb) || POWERFUL_RESOURCES.includes(resource))
      .map((verb) => ({ verb, what: `${resource}${groups && ` (${groups})`}${names}` }));
  });
}

function podPrivileges(object: KubeObject): string[] {
  const pod = podSpecOf(object);
  return [
    ...['hostNetwork', 'hostPID', 'hostIPC'].filter((field) => own(pod, field) === true).map((field) => `has ${field}`),
    ...valuesAlong(pod, 'volumes.hostPath.path').map((path) => `mounts ${path} of the host`),
    ...containersOf(object).flatMap((container) => {
      const context = { ...objectAt(pod, 'securityContext'), ...objectAt(container, 'securityContext') };
      const powers = [
        context.privileged === true && 'is privileged',
        context.allowPrivilegeEscalation === true && 'may escalate its privileges',
        context.runAsUser === 0 && 'runs as root',
        ...listAt(context, 'capabilities', 'add').map((name) => `has the capability ${name}`),
      ];
      return powers.flatMap((power) => (power ? `container ${own(container, 'name')} ${power}` : []));
    }),
  ];
}

/** The ways in from outside the cluster. */
export function exposureOf(object: KubeObject): string[] {
  const at = (...paths: string[]) => paths.flatMap((path) => valuesAlong(object.spec, path));
  const [type] = at('type');
  if (groupKind(object) === 'Service') {
    const annotated = annotationOf(object, 'service.beta.kubernetes.io/load-balancer-source-ranges')?.match(/[^\s,]+/g);
    const ranges = at('loadBalancerSourceRanges').length > 0 ? at('loadBalancerSourceRanges') : annotated;
    const sources = (type === 'LoadBalancer' && ranges) || ['anywhere'];
    const ports = type === 'LoadBalancer' || type === 'NodePort' ? at('ports.port') : [];
    return [
      ...ports.flatMap((port) => sources.map((source) => `opens port ${port} as a ${type} to ${source}`)),
      ...at('externalIPs').map((address) => `answers at ${address}`),
    ];
  }
  if (groupKind(object) === 'Ingress.networking.k8s.io') {
    const routes = at('rules').flatMap((rule) =>
      valuesAlong(rule, 'http.paths').map((route) => `${own(rule, 'host') ?? '*'}${own(route, 'path') ?? ''}`),
    );
    const isPublic = annotationOf(object, 'alb.ingress.kubernetes.io/scheme') === 'internet-facing';
    return [
      ...[...routes, ...at('defaultBackend').map(() => '*')].map((route) => `serves ${route}`),
      ...(isPublic ? ['faces the internet'] : []),
    ];
  }
  if (object.kind === 'Gateway')
    return at('listeners.port', 'servers.port.number').map((port) => `listens on port ${port}`);
  if (/Route$|^VirtualService$/.test(object.kind)) {
    const hosts = at('host', 'hostnames', 'routes.match', ...(at('gateways').length > 0 ? ['hosts'] : []));
    return (hosts.length > 0 || object.kind === 'VirtualService' ? hosts : ['*']).map((host) => `serves ${host}`);
  }
  return containersOf(object)
    .flatMap((container) => valuesAlong(container, 'ports.hostPort'))
    .filter(Boolean)
    .map((port) => `opens port ${port} on its node`);
}

/** What keeps strangers out of an Ingress or route, as `key=value` of its controller's annotations. */
const GUARDS: [what: string, annotation: RegExp][] = [
  ['allow-list', /\/((white|allow)-?list(-source-range)?|ip_(white|allow)list|inbound-cidrs)=(?!.*0\.0\.0\.0\/0)./],
  ['authentication', /\/(auth-(type|url|tls-secret)|basic-auth-secret|jwt-key)=(?!none$)./],
];

function guardsOf(object: KubeObject): string[] {
  if (groupKind(object) === 'Service') return isInternal(object) ? ['internal load balancer'] : [];
  const annotations = Object.entries(object.metadata.annotations ?? {}).map(([key, value]) => `${key}=${value}`);
  return GUARDS.flatMap(([what, pattern]) => (annotations.some((one) => pattern.test(one)) ? what : []));
}

/** The guards that a way in loses while it stays open. */
export function droppedGuards(before: KubeObject | undefined, after: KubeObject): string[] {
  const isWayIn = (object: KubeObject) =>
    /^(Ingress|Route)$/.test(object.kind) || stringAt(object.spec, 'type') === 'LoadBalancer';
  if (!before || !isWayIn(before) || !isWayIn(after)) return [];
  return guardsOf(before)
    .filter((guard) => !guardsOf(after).includes(guard))
    .map((guard) => `loses its ${guard} annotation, and may be open to anyone`);
}
