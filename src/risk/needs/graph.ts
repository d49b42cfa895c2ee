// What needs what: pods need accounts, Secrets, ConfigMaps and claims; routes and webhooks a Service; a Service pods.
import { isCustom } from '../../cluster/absence.ts';
import { CRDS, ENDPOINT_SLICES } from '../../cluster/resource.ts';
import { indexBy, unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, objectAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { claimNamesOf, isCrd, outcomeOfJobOrPod } from '../../manifest/kinds.ts';
import type { KindRef, KubeObject, ObjectRef } from '../../manifest/object.ts';
import { groupKind, identityOfRef, labelOf, refOf } from '../../manifest/object.ts';
import { podLabelsOf, podSpecOf, selects } from '../../manifest/pod-spec.ts';
import type { Reference } from '../../manifest/references.ts';
import { referencesOf } from '../../manifest/references.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Answer, Surroundings } from '../surroundings.ts';
import { joinAnswers, listWidely } from '../surroundings.ts';

/** An edge of the graph. */
export type Need = Omit<Reference, 'kind' | 'name'> & { needed: ObjectRef };

const WEBHOOKS = 'webhooks.clientConfig.service';
const ROUTES = 'spec.rules.backendRefs';

/** Where each kind names a Service, as `{ name, namespace }`. A path goes through every element of a list. */
const CALLERS: [apiVersion: string, kind: string, ...paths: string[]][] = [
  ['admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', WEBHOOKS],
  ['admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', WEBHOOKS],
  ['apiregistration.k8s.io/v1', 'APIService', 'spec.service'],
  [CRDS.apiVersion, CRDS.kind, 'spec.conversion.webhook.clientConfig.service'],
  ['networking.k8s.io/v1', 'Ingress', 'spec.defaultBackend.service', 'spec.rules.http.paths.backend.service'],
  ...['HTTP', 'GRPC', 'TLS', 'TCP', 'UDP'].map((protocol): [string, string, string] => [
    'gateway.networking.k8s.io/v1',
    `${protocol}Route`,
    ROUTES,
  ]),
  ['route.openshift.io/v1', 'Route', 'spec.to', 'spec.alternateBackends'],
  ['traefik.io/v1alpha1', 'IngressRoute', 'spec.routes.services'],
];

const kindsIn = (apiVersion: string, ...kinds: string[]): KindRef[] => kinds.map((kind) => ({ apiVersion, kind }));
export const ROLLING_KINDS = kindsIn('apps/v1', 'Deployment', 'StatefulSet', 'DaemonSet');
const WORKLOAD_KINDS = [
  ...ROLLING_KINDS,
  ...kindsIn('apps/v1', 'ReplicaSet'),
  ...kindsIn('batch/v1', 'CronJob', 'Job'),
  ...kindsIn('v1', 'ReplicationController', 'Pod'),
];

function serviceReferencesOf(user: KubeObject): { service: ObjectRef; port?: Json }[] {
  const [, , ...paths] =
    CALLERS.find(([apiVersion, kind]) => kind === user.kind && groupKind({ apiVersion, kind }) === groupKind(user)) ??
    [];
  return paths
    .flatMap((path) => valuesAlong(user, path))
    .filter((reference) => (own(reference, 'kind') ?? 'Service') === 'Service')
    .map((reference) => ({
      service: {
        apiVersion: 'v1',
        kind: 'Service',
        namespace: stringAt(reference, 'namespace') ?? user.metadata.namespace ?? '',
        name: stringAt(reference, 'name') ?? '',
      },
      port: dig(reference, 'port', 'number') ?? dig(reference, 'port', 'name') ?? own(reference, 'port'),
    }));
}

export function servicesUsedBy(user: KubeObject): ObjectRef[] {
  const services = serviceReferencesOf(user).map(({ service }) => service);
  return [...indexBy(services, identityOfRef).values()];
}

/** The ports of `service` that `user` refers to, as numbers or names. */
export function servicePortsUsedBy(user: KubeObject, service: ObjectRef): string[] {
  return serviceReferencesOf(user).flatMap((reference) =>
    reference.port && identityOfRef(reference.service) === identityOfRef(service) ? String(reference.port) : [],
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
      ? [{ needed: { ...kind, name, namespace: '' }, optional: false, isForPulling: false, keys: [], readAtStart: [] }]
      : [];
  });
  const beside = referencesOf(user).map(({ kind, name, ...need }) => ({
    ...need,
    needed: { apiVersion: 'v1', kind, name, namespace },
  }));
  return [...beside, ...classes];
}

export const INGRESSES: KindRef = { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' };

/** All that an object needs, the claims that a StatefulSet makes for itself included. */
export function neededBy(user: KubeObject): ObjectRef[] {
  const { namespace = '' } = user.metadata;
  const beside = (kind: string) => (name: Json) => ({ apiVersion: 'v1', kind, name: String(name), namespace });
  const certificates = groupKind(user) === groupKind(INGRESSES) ? valuesAlong(user.spec, 'tls.secretName') : [];
  return [
    ...needsOfPods(user).map(({ needed }) => needed),
    ...claimNamesOf(user).map(beside('PersistentVolumeClaim')),
    ...certificates.map(beside('Secret')),
    ...servicesUsedBy(user),
  ];
}

/** What a live object has become when the plan ends. `undefined` where it is gone, also with its owner. */
export function afterThePlan(live: KubeObject, { cascade, timeline }: RuleContext): KubeObject | undefined {
  return cascade.isRemoved(live) ? undefined : timeline.atTheEnd(live);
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

/** The objects that send traffic to a Service, as far as this user may look. */
export function callersIn(surroundings: Surroundings, likely: string[]): KubeObject[] {
  return CALLERS.flatMap(([apiVersion, kind]) =>
    isCrd({ apiVersion, kind })
      ? crdsWithWebhooks(surroundings)
      : listWidely(surroundings, { apiVersion, kind }, likely).found,
  );
}

/** The CRDs with a conversion webhook. CRDs are large, so `managedFields` tells us which ones to fetch whole. */
function crdsWithWebhooks(surroundings: Surroundings): KubeObject[] {
  const mayConvert = ({ metadata: { managedFields } }: KubeObject) =>
    managedFields?.some(({ fieldsV1 }) => dig(fieldsV1, 'f:spec', 'f:conversion', 'f:webhook')) ?? true;
  const { found } = surroundings.list(CRDS, '', { metadataOnly: true });
  return found.filter(mayConvert).flatMap((crd) => surroundings.get(refOf(crd)).found ?? []);
}

export const selectorOf = (service: KubeObject) => objectAt(service, 'spec', 'selector');

/** Whether the Service selects the pods of a workload, or those that an operator may make from a custom resource. */
export function isBehind(service: KubeObject, workload: KubeObject): boolean {
  const selector = selectorOf(service);
  if (workload.metadata.namespace !== service.metadata.namespace) return false;
  if (!isCustom(workload)) return selects(selector, podLabelsOf(workload));
  const holdsLabels = (value: Json | undefined): boolean =>
    typeof value === 'object' && (selects(selector, objectAt(value)) || Object.values(value ?? {}).some(holdsLabels));
  // Labels in a selector, as in a ServiceMonitor, only match pods and do not create any.
  return Object.entries(objectAt(workload.spec)).some(([key, value]) => !/selector$/i.test(key) && holdsLabels(value));
}

/** A Service's possible backends: workloads of any kind, and endpoints that were set by hand. */
export function backendsOf(service: KubeObject, surroundings: Surroundings): Answer<KubeObject[]> {
  const { name, namespace = '' } = service.metadata;
  const slices = surroundings.list(ENDPOINT_SLICES, namespace, { labelSelector: `kubernetes.io/service-name=${name}` });
  const byHand = slices.found.filter(
    (slice) => !labelOf(slice, 'endpointslice.kubernetes.io/managed-by')?.endsWith('controller.k8s.io'),
  );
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
  const pods = surroundings
    .list({ apiVersion: 'v1', kind: 'Pod' }, namespace)
    .found.filter((pod) => !pod.metadata.deletionTimestamp);
  return {
    found: [...byHand, ...new Set([...found, ...pods].filter((other) => isBehind(service, other)))],
    unread: unread ?? slices.unread,
  };
}
