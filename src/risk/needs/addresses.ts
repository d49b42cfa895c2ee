// Finds writes that cut running pods off from their clients, through a Service, an Ingress or a route.

import { groupBy, groupByEach, unique } from '../../core/collections.ts';
import { type Json, jsonEqual, listAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { keepsNodePort } from '../../manifest/node-ports.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { annotationOf, groupKind, groupOf, identityOfRef } from '../../manifest/object.ts';
import { containersOf, hasPods } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import { getAfterThePlan, INGRESSES, listAfterThePlan, ROLLING_KINDS, servicesUsedBy, workloadsIn } from './graph.ts';
import { isBehind, selectorOf, workloadsBehind } from './selected-pods.ts';

const ADDRESS_LOST: Cause<{ lost: string[] }> = {
  id: 'in-use',
  message: ({ lost }, wording) => `it can no longer be reached at ${wording.some(lost)}`,
  remedy: () => 'move its clients first',
};

const TLS_LOST: Cause<{ hosts: string[] }> = {
  id: 'in-use',
  message: ({ hosts }, wording) => `it loses TLS for ${wording.some(hosts)}, which is still served`,
  remedy: () => 'keep the host in spec.tls, unless TLS ends elsewhere',
};

const CLASS_LOST: Cause<object> = {
  id: 'in-use',
  message: () => 'it loses its class, and no IngressClass is the default, so its controller may stop serving it',
  remedy: () => 'keep spec.ingressClassName',
};

const CLIENTS_SHUT_OUT: Cause<{ ranges: string[] }> = {
  id: 'in-use',
  message: ({ ranges }, wording) => `its load balancer no longer lists ${wording.some(ranges)} among its sources`,
  remedy: () => 'make sure that no client comes from there',
};

const LEADS_TO_NO_PODS: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related }, wording) => `it would lead to ${wording.names(related)}, which selects no pods`,
};

const RUNNING_PODS_CUT_OFF: Cause<{ related: KubeObject[]; by: string }> = {
  id: 'in-use',
  message: ({ related, by }, wording) =>
    `its new ${by} fits none of the running pods of ${wording.names(related)}, so it leads nowhere until they are replaced`,
  remedy: () => 'change the pods in one upgrade, and the Service in the next',
};

export function findLostAddresses(context: RuleContext): Risk[] {
  const served = groupBy(context.timeline.written().flatMap(routesOf), addressOf);
  return context.effects.flatMap((effect) => {
    const { action, before, after, hook, origin, isUninstall } = effect;
    if (isPassingHook(effect) && (effect.isRerun || !after || !context.timeline.atTheEnd(after))) return [];
    // Whoever deletes a release, or an object by itself, expects its addresses to go.
    if (!before || before === after || (!after && (!origin || isUninstall))) return [];
    // A hook is made anew on every run, and the server assigns its addresses again.
    const reassigned = hook && action === 'recreate' && after ? assignedAnew(before, after) : [];
    const lost =
      groupKind(before) === 'Service'
        ? unique([...reassigned, ...lostOfService(before, after)])
        : lostRoutes(before, served);
    return [
      ...(lost.length > 0 ? [riskOf(ADDRESS_LOST, before, { lost })] : []),
      ...lostTls(before, after, context),
      ...(after ? [...shutOut(before, after), ...ledToNoPods(before, after, context)] : []),
      ...(after && losesClass(before, after, context) ? [riskOf(CLASS_LOST, before, {})] : []),
      ...(after ? cutOffPods(before, after, context) : []),
    ];
  });
}

const runningBehind = perPlan(({ surroundings }, namespace) =>
  workloadsBehind(workloadsIn(surroundings, namespace).found.filter(hasPods)),
);

/** Custom resources count too, since an operator may make the pods. */
const comingBehind = perPlan(({ timeline }) => workloadsBehind(timeline.written()));

/** A Service changes at once, while the pods that it leads to change only as they are replaced. */
function cutOffPods(before: KubeObject, after: KubeObject, context: RuleContext): Risk[] {
  if (groupKind(before) !== 'Service') return [];
  const portNamesOf = ({ spec }: KubeObject) =>
    valuesAlong(spec, 'ports.targetPort').filter((port) => typeof port === 'string');
  const [oldPorts, newPorts] = [portNamesOf(before), portNamesOf(after)];
  const renamed = oldPorts.some((port) => !newPorts.includes(port))
    ? newPorts.filter((port) => !oldPorts.includes(port))
    : [];
  if (renamed.length === 0 && jsonEqual(selectorOf(before), selectorOf(after))) return [];
  const running = runningBehind(context, before.metadata.namespace);
  const [related, selected] = [running(before), running(after)];
  const offered = selected.flatMap(containersOf).flatMap((container) => valuesAlong(container, 'ports.name'));
  const by = selected.length === 0 ? 'selector' : renamed.some((port) => !offered.includes(port)) && 'targetPort';
  // A Service that no new pods fit either is reported by `still-in-use.ts`.
  const getsPods = comingBehind(context)(after).length > 0;
  return by && getsPods && related.length > 0 ? [riskOf(RUNNING_PODS_CUT_OFF, before, { related, by })] : [];
}

const textsAlong = (root: unknown, ...paths: string[]) => paths.flatMap((path) => valuesAlong(root, path).map(String));

interface Route {
  host: string;
  /** Its literal start. */
  path: string;
  /** Known only of an Ingress. */
  backend?: { name?: string; port?: Json };
}

const addressOf = ({ host, path }: Route) => host + path;

function routesOf(object: KubeObject): Route[] {
  const whole = (hosts: string[]) => hosts.map((host) => ({ host, path: '' }));
  if (groupKind(object) === groupKind(INGRESSES))
    return listAt(object.spec, 'rules').flatMap((rule) => {
      const [hosts, paths] = [textsAlong(rule, 'host'), listAt(rule, 'http', 'paths')];
      return paths.length > 0 ? hosts.flatMap((host) => paths.map((entry) => routeAt(host, entry))) : whole(hosts);
    });
  if (groupOf(object) === 'route.openshift.io') return whole(textsAlong(object.spec, 'host'));
  return groupOf(object) === 'gateway.networking.k8s.io' ? whole(textsAlong(object.spec, 'hostnames')) : [];
}

function routeAt(host: string, entry: Json): Route {
  const backend = own(entry, 'backend');
  const [name] = textsAlong(backend, 'service.name', 'serviceName', 'resource.name');
  const [port] = ['service.port.number', 'service.port.name', 'servicePort'].flatMap((at) => valuesAlong(backend, at));
  return { host, path: (stringAt(entry, 'path') ?? '').replace(/\/?(\.?[(*].*)?$/, ''), backend: { name, port } };
}

/** A port's name and a number may mean the same port. */
const leadAlike = ({ backend: one }: Route, { backend: other }: Route) =>
  !one || !other || (one.name === other.name && (typeof one.port !== typeof other.port || one.port === other.port));

/** A path that is gone falls to the longest prefix that is left. That is a loss if the prefix leads elsewhere, and did before. */
function lostRoutes(before: KubeObject, served: Map<string, Route[]>): string[] {
  const routes = routesOf(before);
  const earlier = groupBy(routes, addressOf);
  const lost = routes.filter((route) => {
    const { host, path } = route;
    const prefixes = path.split('/').map((_, at, parts) => parts.slice(0, parts.length - at).join('/'));
    const fallback = [host, host.replace(/^[^.]+/, '*')]
      .flatMap((one) => prefixes.map((prefix) => one + prefix))
      .find((address) => served.has(address));
    if (fallback === undefined) return true;
    const heirs = [served, earlier].flatMap((side) => side.get(fallback) ?? []);
    return fallback !== addressOf(route) && !heirs.some((heir) => leadAlike(route, heir));
  });
  return unique(lost.map(addressOf));
}

/** An empty list admits everyone. */
function shutOut(before: KubeObject, after: KubeObject): Risk[] {
  const kept = textsAlong(after.spec, 'loadBalancerSourceRanges');
  const ranges = textsAlong(before.spec, 'loadBalancerSourceRanges').filter((range) => !kept.includes(range));
  const isOpen = kept.length === 0 || kept.includes('0.0.0.0/0');
  return groupKind(before) === 'Service' && !isOpen && ranges.length > 0
    ? [riskOf(CLIENTS_SHUT_OUT, before, { ranges })]
    : [];
}

/** A route or webhook that leaves one Service for another whose workloads are scaled to zero, as after a cutover. */
function ledToNoPods(before: KubeObject, after: KubeObject, context: RuleContext): Risk[] {
  const [old, next] = [servicesUsedBy(before), servicesUsedBy(after)];
  const [known, kept] = [new Set(old.map(identityOfRef)), new Set(next.map(identityOfRef))];
  if (old.every((ref) => kept.has(identityOfRef(ref)))) return [];
  const related = next
    .flatMap((ref) => (known.has(identityOfRef(ref)) ? [] : (getAfterThePlan(ref, context).found ?? [])))
    .filter((service) => {
      const workloads = ROLLING_KINDS.flatMap((kind) =>
        listAfterThePlan(kind, service.metadata.namespace ?? '', context),
      );
      const behind = workloads.filter((workload) => isBehind(service, workload));
      return behind.length > 0 && !behind.some(hasPods);
    });
  return related.length > 0 ? [riskOf(LEADS_TO_NO_PODS, before, { related })] : [];
}

export const classOf = (ingress: KubeObject) =>
  stringAt(ingress.spec, 'ingressClassName') || annotationOf(ingress, 'kubernetes.io/ingress.class');

function losesClass(before: KubeObject, after: KubeObject, { surroundings }: RuleContext): boolean {
  if (groupKind(before) !== groupKind(INGRESSES) || !classOf(before) || classOf(after)) return false;
  const { found, unread } = surroundings.list({ ...INGRESSES, kind: 'IngressClass' }, '');
  return !unread && !found.some((one) => annotationOf(one, 'ingressclass.kubernetes.io/is-default-class') === 'true');
}

/** With one of these annotations, a cloud's load balancer holds the certificate. */
const CERTIFICATE_ELSEWHERE = /\/(certificate-arn|managed-certificates|pre-shared-cert|appgw-ssl-certificate)$/;

const hostsOf = (ingress: KubeObject) => textsAlong(ingress.spec, 'rules.host');

/** An entry without hosts is for all that the Ingress serves. */
function hasTlsFor(ingress: KubeObject, host: string): boolean {
  return listAt(ingress.spec, 'tls').some((entry) => {
    const named = textsAlong(entry, 'hosts');
    const hosts = named.length > 0 ? named : hostsOf(ingress);
    return hosts.includes(host) || hosts.includes(host.replace(/^[^.]+/, '*'));
  });
}

const endsTlsElsewhere = ({ metadata }: KubeObject) =>
  Object.keys(metadata.annotations ?? {}).some((key) => CERTIFICATE_ELSEWHERE.test(key));

/** Controllers merge the Ingresses of one host, so a neighbour's certificate serves too. */
const hostsWithoutTls = perPlan((context, namespace) => {
  const byHost = groupByEach(listAfterThePlan(INGRESSES, namespace, context), hostsOf);
  return new Set(
    [...byHost].flatMap(([host, serving]) =>
      serving.some((ingress) => endsTlsElsewhere(ingress) || hasTlsFor(ingress, host)) ? [] : host,
    ),
  );
});

function lostTls(before: KubeObject, after: KubeObject | undefined, context: RuleContext): Risk[] {
  if (groupKind(before) !== groupKind(INGRESSES)) return [];
  const hosts = unique(hostsOf(before))
    .filter((host) => hasTlsFor(before, host) && !(after && hasTlsFor(after, host)))
    .filter((host) => hostsWithoutTls(context, before.metadata.namespace).has(host));
  return hosts.length > 0 ? [riskOf(TLS_LOST, before, { hosts })] : [];
}

/** A chart pins an address in `loadBalancerIP`, or in an annotation of its provider. */
function assignedAnew(before: KubeObject, after: KubeObject): string[] {
  const pinned = new Set([
    ...textsAlong(after.spec, 'loadBalancerIP', 'externalIPs'),
    ...textsAlong(after.spec, 'ports.nodePort').map((port) => `node port ${port}`),
    ...Object.values(after.metadata.annotations ?? {}).flatMap((value) => String(value).split(/[\s,]+/)),
  ]);
  return lostOfService(before, undefined).filter((address) => !pinned.has(address));
}

/** How the clouds are asked for a private address, as in `azure-load-balancer-internal: "true"`. */
export const isInternal = (service: KubeObject | undefined) =>
  Object.entries(service?.metadata.annotations ?? {}).some(([key, value]) =>
    /(load-?balancer-internal|internal-load-balancer)=(?!false)|load-?balancer-(scheme|(address-)?type)=(internal|intranet)$/i.test(
      `${key}=${value}`,
    ),
  );

/** Such as `443` and `53/UDP`. */
function publicPortsOf(service: KubeObject | undefined): string[] {
  return listAt(service?.spec, 'ports').map((port) => {
    const protocol = stringAt(port, 'protocol') || 'TCP';
    return `${own(port, 'port')}${protocol === 'TCP' ? '' : `/${protocol}`}`;
  });
}

function lostOfService(before: KubeObject, after: KubeObject | undefined): string[] {
  const [was, will] = [before, after].map((service) => stringAt(service?.spec, 'type'));
  const dropped = (path: string) =>
    textsAlong(before.spec, path).filter((text) => !textsAlong(after?.spec, path).includes(text));
  const assigned = textsAlong(before.status, 'loadBalancer.ingress.ip', 'loadBalancer.ingress.hostname');
  const pinned = stringAt(after?.spec, 'loadBalancerIP');
  const isRepinned = pinned && pinned !== stringAt(before.spec, 'loadBalancerIP') && !assigned.includes(pinned);
  const isMoved = isRepinned || isInternal(before) !== isInternal(after);
  const closedPorts = publicPortsOf(before).filter((port) => !publicPortsOf(after).includes(port));
  const balanced =
    will !== was || isMoved ? assigned : assigned.flatMap((address) => closedPorts.map((port) => `${address}:${port}`));
  // A load balancer's node port matters where its port stays: whatever forwards to it has to follow.
  const stays = (port: Json) =>
    will === was &&
    listAt(after?.spec, 'ports').some((next) => ['name', 'port'].every((key) => own(next, key) === own(port, key)));
  const closed = listAt(before.spec, 'ports').filter(
    (port) => (was === 'NodePort' || stays(port)) && !keepsNodePort(after, port),
  );
  return [
    ...(was === 'LoadBalancer' ? balanced : []),
    ...closed.flatMap((port) => textsAlong(port, 'nodePort')).map((port) => `node port ${port}`),
    ...dropped('externalIPs'),
  ];
}
