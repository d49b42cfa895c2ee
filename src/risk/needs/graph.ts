// What needs what: pods need accounts, Secrets, ConfigMaps and claims; routes and webhooks a Service; a Service pods.
import { isCustom } from '../../cluster/absence.ts';
import {
  CLAIMS,
  CLUSTER_ROLE_BINDINGS,
  CRDS,
  ENDPOINT_SLICES,
  PODS,
  ROLE_BINDINGS,
  SECRETS,
  SERVICE_ACCOUNTS,
  SERVICES,
  VOLUMES,
} from '../../cluster/resource.ts';
import { cached, groupByEach, indexBy, oncePer, oncePerObject, unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, own, stringAt, valuesAlong } from '../../core/json.ts';
import { claimNamesOf, isCrd, outcomeOfJobOrPod } from '../../manifest/kinds.ts';
import type { KindRef, KubeObject, ObjectRef } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, labelOf, refOf } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import type { Reference } from '../../manifest/references.ts';
import { referencesOf } from '../../manifest/references.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import type { Answer, Surroundings } from '../surroundings.ts';
import { joinAnswers, listWidely } from '../surroundings.ts';
import { workloadsBehind } from './selected-pods.ts';

/** An edge of the graph. */
export type Need = Omit<Reference, 'kind' | 'name'> & { needed: ObjectRef };

const kindsIn = (apiVersion: string, ...kinds: string[]): KindRef[] => kinds.map((kind) => ({ apiVersion, kind }));
export const ROLLING_KINDS = kindsIn('apps/v1', 'Deployment', 'StatefulSet', 'DaemonSet');
const WORKLOAD_KINDS = [
  ...ROLLING_KINDS,
  ...kindsIn('apps/v1', 'ReplicaSet'),
  ...kindsIn('batch/v1', 'CronJob', 'Job'),
  ...kindsIn('v1', 'ReplicationController', 'Pod'),
];

export const INGRESSES: KindRef = { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' };
const INGRESS_CLASSES = { ...INGRESSES, kind: 'IngressClass' };
const GATEWAYS = { apiVersion: 'gateway.networking.k8s.io/v1', kind: 'Gateway' };
const ROUTES = kindsIn(GATEWAYS.apiVersion, 'HTTPRoute', 'GRPCRoute', 'TLSRoute', 'TCPRoute', 'UDPRoute');
export const WEBHOOK_KINDS = kindsIn(
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration',
  'MutatingWebhookConfiguration',
);
export const BINDINGS: KindRef[] = [ROLE_BINDINGS, CLUSTER_ROLE_BINDINGS];
const ROLES = { apiVersion: ROLE_BINDINGS.apiVersion, kind: 'Role' };
const CLUSTER_ROLES = { ...ROLES, kind: 'ClusterRole' };
const SCALED_KINDS = kindsIn('apps/v1', 'Deployment', 'StatefulSet');
const AUTOSCALERS = [
  ...kindsIn('autoscaling/v1', 'HorizontalPodAutoscaler'),
  ...kindsIn('autoscaling.k8s.io/v1', 'VerticalPodAutoscaler'),
  ...kindsIn('keda.sh/v1alpha1', 'ScaledObject'),
];

type Edge = [users: KindRef[], needed: KindRef, ...paths: string[]];

/**
 * Where objects name others, outside a pod's spec: by a name, or by `{ name, namespace, kind }`. A path goes through
 * every element of a list.
 */
const EDGES: Edge[] = [
  [WEBHOOK_KINDS, SERVICES, 'webhooks.clientConfig.service'],
  [kindsIn('apiregistration.k8s.io/v1', 'APIService'), SERVICES, 'spec.service'],
  [[CRDS], SERVICES, 'spec.conversion.webhook.clientConfig.service'],
  [[INGRESSES], SERVICES, 'spec.defaultBackend.service', 'spec.rules.http.paths.backend.service'],
  [ROUTES, SERVICES, 'spec.rules.backendRefs'],
  [kindsIn('route.openshift.io/v1', 'Route'), SERVICES, 'spec.to', 'spec.alternateBackends'],
  [kindsIn('traefik.io/v1alpha1', 'IngressRoute'), SERVICES, 'spec.routes.services'],
  // An ExternalName names its Service by a host, which `aliasedBy` reads.
  [[SERVICES], SERVICES],
  [[INGRESSES], SECRETS, 'spec.tls.secretName'],
  [[GATEWAYS], SECRETS, 'spec.listeners.tls.certificateRefs'],
  [[SERVICE_ACCOUNTS], SECRETS, 'imagePullSecrets'],
  [[VOLUMES], SECRETS, 'spec.csi.nodeStageSecretRef', 'spec.csi.nodePublishSecretRef'],
  [[INGRESSES], INGRESS_CLASSES, 'spec.ingressClassName'],
  [ROUTES, GATEWAYS, 'spec.parentRefs'],
  [BINDINGS, SERVICE_ACCOUNTS, 'subjects'],
  [[ROLE_BINDINGS], ROLES, 'roleRef'],
  [BINDINGS, CLUSTER_ROLES, 'roleRef'],
  ...SCALED_KINDS.map((kind): Edge => [AUTOSCALERS, kind, 'spec.scaleTargetRef', 'spec.targetRef']),
];

const isOfKind = (object: KindRef, kind: KindRef) => object.kind === kind.kind && groupKind(object) === groupKind(kind);

function refersToKind(reference: Json, to: KindRef): boolean {
  if (!SCALED_KINDS.includes(to)) return (own(reference, 'kind') ?? to.kind) === to.kind;
  const [apiVersion = to.apiVersion, kind = 'Deployment'] = ['apiVersion', 'kind'].map((key) =>
    stringAt(reference, key),
  );
  return isOfKind({ apiVersion, kind }, to);
}

function edgesFrom(user: KubeObject): { needed: ObjectRef; port?: Json }[] {
  return EDGES.filter(([users]) => users.some((kind) => isOfKind(user, kind))).flatMap(([, to, ...paths]) =>
    paths
      .flatMap((path) => valuesAlong(user, path))
      .filter((reference) => refersToKind(reference, to))
      .map((reference) => ({
        needed: {
          apiVersion: to.apiVersion,
          kind: to.kind,
          namespace: [INGRESS_CLASSES, CLUSTER_ROLES].includes(to)
            ? ''
            : stringAt(reference, 'namespace') || (user.metadata.namespace ?? ''),
          name: typeof reference === 'string' ? reference : (stringAt(reference, 'name') ?? ''),
        },
        port: dig(reference, 'port', 'number') ?? dig(reference, 'port', 'name') ?? own(reference, 'port'),
      })),
  );
}

/** The Service of this cluster for which an ExternalName stands. */
function aliasedBy(service: KubeObject): ObjectRef[] {
  const host = isOfKind(service, SERVICES) ? stringAt(service.spec, 'externalName') : undefined;
  const [, name, namespace] = /^([^.]+)\.([^.]+)\.svc\.cluster\.local\.?$/.exec(host ?? '') ?? [];
  return name && namespace ? [{ apiVersion: SERVICES.apiVersion, kind: SERVICES.kind, name, namespace }] : [];
}

/** The objects that `user` names outside a pod's spec, each once. */
export function namedBy(user: KubeObject): ObjectRef[] {
  const named = [...edgesFrom(user).map(({ needed }) => needed), ...aliasedBy(user)];
  return [...indexBy(named, identityOfRef).values()];
}

export const servicesUsedBy = (user: KubeObject) => namedBy(user).filter(({ kind }) => kind === SERVICES.kind);

/** The ports of `service` that `user` refers to, as numbers or names. */
export function servicePortsUsedBy(user: KubeObject, service: ObjectRef): string[] {
  return edgesFrom(user).flatMap(({ needed, port }) =>
    port && identityOfRef(needed) === identityOfRef(service) ? String(port) : [],
  );
}

/** The cluster-wide objects without which the server admits no pod. */
export const CLASS_OF_FIELD: Record<string, KindRef> = {
  priorityClassName: { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass' },
  runtimeClassName: { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass' },
};

/** The Secrets, ConfigMaps, accounts, claims and classes that an object's pods refer to. */
export function needsOfPods(user: KubeObject): Need[] {
  const { namespace = '' } = user.metadata;
  const classes = Object.entries(CLASS_OF_FIELD).flatMap(([field, kind]): Need[] => {
    const name = stringAt(podSpecOf(user), field);
    return name
      ? [
          {
            needed: { ...kind, name, namespace: '' },
            optional: false,
            isForPulling: false,
            keys: [],
            subPaths: [],
            readAtStart: [],
          },
        ]
      : [];
  });
  const beside = referencesOf(user).map(({ kind, name, ...need }) => ({
    ...need,
    needed: { apiVersion: 'v1', kind, name, namespace },
  }));
  return [...beside, ...classes];
}

/** All that an object needs, the claims that a StatefulSet makes for itself included. */
export function neededBy(user: KubeObject): ObjectRef[] {
  const { namespace = '' } = user.metadata;
  return [
    ...needsOfPods(user).map(({ needed }) => needed),
    ...claimNamesOf(user).map((name) => ({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', name, namespace })),
    ...namedBy(user),
  ];
}

/** The claim that a PersistentVolume is bound to. One that cannot be read is taken on the volume's word. */
export function boundClaimOf(volume: KubeObject, surroundings: Surroundings): KubeObject | undefined {
  const [name, namespace = '', uid] = ['name', 'namespace', 'uid'].map((key) => stringAt(volume.spec, 'claimRef', key));
  if (!isOfKind(volume, VOLUMES) || !name) return undefined;
  const named = { apiVersion: CLAIMS.apiVersion, kind: CLAIMS.kind, metadata: { name, namespace } };
  const { found, unread } = surroundings.get(refOf(named));
  if (unread) return stringAt(volume, 'status', 'phase') === 'Bound' ? named : undefined;
  const isBound = stringAt(found?.spec, 'volumeName') === volume.metadata.name || (uid && uid === found?.metadata.uid);
  return isBound ? found : undefined;
}

/** What a live object has become when the plan ends. `undefined` where it is gone, also with its owner. */
export function afterThePlan(live: KubeObject, { cascade, timeline }: RuleContext): KubeObject | undefined {
  // The timeline knows whether what the plan itself deletes is made anew.
  return cascade.isRemoved(live) && !cascade.isDeleted(live) ? undefined : timeline.atTheEnd(live);
}

/** Like `afterThePlan`, but a deleted workload lives on in its successor. */
export function workloadAfterThePlan(live: KubeObject, context: RuleContext): KubeObject | undefined {
  return afterThePlan(live, context) ?? context.timeline.successorOf(live);
}

type ListContext = Pick<RuleContext, 'timeline'> & { surroundings: Pick<Surroundings, 'list'> };

const listsOf = oncePerObject(({ timeline }: ListContext) => ({
  known: new Map<string, KubeObject[]>(),
  written: groupByEach(timeline.written(), (object) =>
    ['', object.metadata.namespace].map((place) => `${groupKind(object)} ${place}`),
  ),
}));

/** The objects of a kind when the plan ends, new ones included. An empty namespace means all. */
export function listAfterThePlan(kind: KindRef, namespace: string, context: ListContext): KubeObject[] {
  const { surroundings, timeline } = context;
  const [{ known, written }, key] = [listsOf(context), `${groupKind(kind)} ${namespace}`];
  return cached(known, key, () => [
    ...surroundings.list(kind, namespace).found.filter((live) => timeline.effectsOn(refOf(live)).length === 0),
    ...(written.get(key) ?? []),
  ]);
}

/** One object when the plan ends. */
export function getAfterThePlan(
  ref: ObjectRef,
  { surroundings, timeline }: RuleContext,
): Answer<KubeObject | undefined> {
  const last = timeline.effectsOn(ref).at(-1);
  return last ? { found: last.effect.after } : surroundings.get(ref);
}

/** The workloads that an operator made for a custom resource which the plan deletes, and that go with it. */
export function workloadsOfOperators({
  surroundings,
  cascade,
}: RuleContext): { workload: KubeObject; owner: KubeObject }[] {
  const namespaces = unique(cascade.deleted.filter(isCustom).flatMap(({ metadata }) => metadata.namespace || []));
  return namespaces
    .flatMap((namespace) => workloadsIn(surroundings, namespace, ROLLING_KINDS).found)
    .flatMap((workload) => {
      const fate = cascade.fateOf(workload);
      return fate.is === 'collected' && !cascade.isDeleted(workload) ? { workload, owner: fate.with } : [];
    });
}

/** The workloads of a namespace. A Pod or ReplicaSet is left out if another listed workload owns it. */
export function workloadsIn(
  surroundings: Surroundings,
  namespace: string,
  kinds = WORKLOAD_KINDS,
): Answer<KubeObject[]> {
  const { found, unread } = joinAnswers(kinds.map((kind) => surroundings.list(kind, namespace)));
  const uids = new Set(found.map(({ metadata }) => metadata.uid));
  const standsAlone = ({ metadata }: KubeObject) =>
    !metadata.deletionTimestamp && !metadata.ownerReferences?.some(({ uid }) => uids.has(uid));
  return { found: found.filter((workload) => standsAlone(workload) && !outcomeOfJobOrPod(workload)), unread };
}

/** The objects that may name one of `objects`, as far as this user may look. Workloads are not among them. */
export function possibleUsersOf(objects: KubeObject[], surroundings: Surroundings): KubeObject[] {
  const lists = EDGES.flatMap(([users, to]) => {
    const places = unique(objects.flatMap((object) => (isOfKind(object, to) ? (object.metadata.namespace ?? '') : [])));
    if (places.length === 0) return [];
    // Only Services, Gateways and cluster-wide objects are commonly named from another namespace.
    if (to !== SERVICES && to !== GATEWAYS && !places.includes(''))
      return users
        .filter((kind) => kind !== CLUSTER_ROLE_BINDINGS)
        .flatMap((kind) =>
          (kind === VOLUMES ? [''] : places).flatMap((namespace) => surroundings.list(kind, namespace).found),
        );
    const likely = places.map((namespace) => namespace || surroundings.release.namespace);
    return users.flatMap((kind) =>
      isCrd(kind) ? crdsWithWebhooks(surroundings) : listWidely(surroundings, kind, likely).found,
    );
  });
  return [...indexBy(lists, identityOf).values()];
}

const userIndexesOf = perPlan(() => new Map<string, Map<string, KubeObject[]>>());

/** The live objects that name `object` outside a pod's spec. */
export function usersOf(object: KubeObject, context: RuleContext): KubeObject[] {
  const byNeed = cached(userIndexesOf(context, object.metadata.namespace), groupKind(object), () =>
    groupByEach(possibleUsersOf([object], context.surroundings), (user) => namedBy(user).map(identityOfRef)),
  );
  return byNeed.get(identityOf(object)) ?? [];
}

/** The CRDs with a conversion webhook. CRDs are large, so `managedFields` tells us which ones to fetch whole. */
function crdsWithWebhooks(surroundings: Surroundings): KubeObject[] {
  const mayConvert = ({ metadata: { managedFields } }: KubeObject) =>
    managedFields?.some(({ fieldsV1 }) => dig(fieldsV1, 'f:spec', 'f:conversion', 'f:webhook')) ?? true;
  const { found } = surroundings.list(CRDS, '', { metadataOnly: true });
  return found.filter(mayConvert).flatMap((crd) => surroundings.get(refOf(crd)).found ?? []);
}

/** Gives a Service's possible backends: workloads of any kind, and endpoints that were set by hand. */
export function backendsAmong(surroundings: Surroundings): (service: KubeObject) => Answer<KubeObject[]> {
  const workloadsOf = oncePer((namespace: string) => {
    const customKinds = surroundings
      .kinds()
      .found.filter(
        (kind) => kind.namespaced && isCustom(kind) && ['list', 'create'].every((verb) => kind.verbs?.includes(verb)),
      );
    const { found, unread } = joinAnswers([
      workloadsIn(surroundings, namespace),
      ...customKinds.map((kind) => surroundings.list(kind, namespace)),
    ]);
    // A pod's labels can differ from its template's.
    const pods = surroundings.list(PODS, namespace).found.filter((pod) => !pod.metadata.deletionTimestamp);
    return { behind: workloadsBehind(unique([...found, ...pods])), unread };
  });
  return (service) => {
    const { name, namespace = '' } = service.metadata;
    const slices = surroundings.list(ENDPOINT_SLICES, namespace, {
      labelSelector: `kubernetes.io/service-name=${name}`,
    });
    const byHand = slices.found.filter(
      (slice) => !labelOf(slice, 'endpointslice.kubernetes.io/managed-by')?.endsWith('controller.k8s.io'),
    );
    const { behind, unread } = workloadsOf(namespace);
    return { found: [...byHand, ...behind(service)], unread: unread ?? slices.unread };
  };
}

export const liveBackends = perPlan(({ surroundings }) => backendsAmong(surroundings));

/** Gives the workloads behind a Service, of those that the plan writes. */
export const writtenBehind = perPlan(({ timeline }) =>
  workloadsBehind(timeline.written().filter((object) => podSpecOf(object))),
);
