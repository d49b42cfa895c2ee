import { dig, isObject, type Json, type JsonObject, listAt, objectAt } from '../core/json.ts';
import { groupOf, type KindRef, type KubeObject } from './object.ts';

export interface Removal {
  /** The Kubernetes minor version that stopped serving the API: 22 for 1.22. */
  minor: number;
  /** The apiVersion that replaces it. Absent where the kind was removed altogether. */
  successor?: string;
}

// apiVersion, kinds, the minor version that removed it, and the version that took over.
const REMOVALS: [string, string, number, string?][] = [
  ['extensions/v1beta1', 'Deployment DaemonSet ReplicaSet NetworkPolicy', 16, 'v1'],
  ['extensions/v1beta1', 'PodSecurityPolicy', 16],
  ['extensions/v1beta1', 'Ingress', 22, 'v1'],
  ['apps/v1beta1', 'Deployment StatefulSet ReplicaSet ControllerRevision', 16, 'v1'],
  ['apps/v1beta2', 'Deployment StatefulSet DaemonSet ReplicaSet ControllerRevision', 16, 'v1'],
  ['networking.k8s.io/v1beta1', 'Ingress IngressClass', 22, 'v1'],
  ['rbac.authorization.k8s.io/v1alpha1', 'Role RoleBinding ClusterRole ClusterRoleBinding', 22, 'v1'],
  ['rbac.authorization.k8s.io/v1beta1', 'Role RoleBinding ClusterRole ClusterRoleBinding', 22, 'v1'],
  ['admissionregistration.k8s.io/v1beta1', 'MutatingWebhookConfiguration ValidatingWebhookConfiguration', 22, 'v1'],
  ['apiextensions.k8s.io/v1beta1', 'CustomResourceDefinition', 22, 'v1'],
  ['apiregistration.k8s.io/v1beta1', 'APIService', 22, 'v1'],
  ['certificates.k8s.io/v1beta1', 'CertificateSigningRequest', 22, 'v1'],
  ['coordination.k8s.io/v1beta1', 'Lease', 22, 'v1'],
  ['scheduling.k8s.io/v1alpha1', 'PriorityClass', 22, 'v1'],
  ['scheduling.k8s.io/v1beta1', 'PriorityClass', 22, 'v1'],
  ['storage.k8s.io/v1beta1', 'CSIDriver CSINode StorageClass VolumeAttachment', 22, 'v1'],
  ['storage.k8s.io/v1beta1', 'CSIStorageCapacity', 27, 'v1'],
  ['batch/v2alpha1', 'CronJob', 21, 'v1'],
  ['batch/v1beta1', 'CronJob', 25, 'v1'],
  ['discovery.k8s.io/v1beta1', 'EndpointSlice', 25, 'v1'],
  ['node.k8s.io/v1beta1', 'RuntimeClass', 25, 'v1'],
  ['policy/v1beta1', 'PodDisruptionBudget', 25, 'v1'],
  ['policy/v1beta1', 'PodSecurityPolicy', 25],
  ['autoscaling/v2beta1', 'HorizontalPodAutoscaler', 25, 'v2'],
  ['autoscaling/v2beta2', 'HorizontalPodAutoscaler', 26, 'v2'],
  ['flowcontrol.apiserver.k8s.io/v1beta1', 'FlowSchema PriorityLevelConfiguration', 26, 'v1'],
  ['flowcontrol.apiserver.k8s.io/v1beta2', 'FlowSchema PriorityLevelConfiguration', 29, 'v1'],
  ['flowcontrol.apiserver.k8s.io/v1beta3', 'FlowSchema PriorityLevelConfiguration', 32, 'v1'],
  // The rows below follow the schedule in k8s.io/api (`APILifecycleRemoved`), as of 1.37.
  ['admissionregistration.k8s.io/v1beta1', 'ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding', 34, 'v1'],
  ['networking.k8s.io/v1beta1', 'IPAddress ServiceCIDR', 37, 'v1'],
  ['storage.k8s.io/v1beta1', 'VolumeAttributesClass', 37, 'v1'],
  ['resource.k8s.io/v1beta1', 'DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice', 38, 'v1'],
  ['resource.k8s.io/v1beta2', 'DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice', 39, 'v1'],
  ['admissionregistration.k8s.io/v1beta1', 'MutatingAdmissionPolicy MutatingAdmissionPolicyBinding', 40, 'v1'],
];

export function removalOf(ref: KindRef): Removal | undefined {
  const row = REMOVALS.find(
    ([apiVersion, kinds]) => apiVersion === ref.apiVersion && kinds.split(' ').includes(ref.kind),
  );
  return row && { minor: row[2], successor: row[3] && `${groupOf(ref)}/${row[3]}` };
}

export function isRemovedBy(kubeVersion: string | undefined, ref: KindRef): boolean {
  return Number(kubeVersion?.split('.')[1]) >= (removalOf(ref)?.minor ?? Number.POSITIVE_INFINITY);
}

/**
 * Whether `convertRemoved` gives the same as the server's own conversion. It does not convert the specs of these kinds.
 */
export function isFullyConvertible({ apiVersion, kind }: KindRef): boolean {
  return (
    kind !== 'CustomResourceDefinition' && !['autoscaling/v2beta1', 'resource.k8s.io/v1beta1'].includes(apiVersion)
  );
}

/** The object in its successor's version, with the fields that moved and the defaults that changed. */
export function convertRemoved(object: KubeObject, apiVersion: string): KubeObject {
  const spec = objectAt(object, 'spec');
  switch (object.kind) {
    case 'Ingress':
      return { ...object, apiVersion, spec: convertIngress(spec) };
    case 'Deployment':
    case 'DaemonSet':
    case 'ReplicaSet':
    case 'StatefulSet':
      return { ...object, apiVersion, spec: convertWorkload(object, spec) };
    case 'MutatingWebhookConfiguration':
    case 'ValidatingWebhookConfiguration':
      return { ...object, apiVersion, webhooks: listAt(object, 'webhooks').map(convertWebhook) };
    default:
      return { ...object, apiVersion };
  }
}

function convertWorkload({ apiVersion, kind }: KubeObject, spec: JsonObject): JsonObject {
  const { rollbackTo: _rollbackTo, templateGeneration: _generation, ...kept } = spec;
  const converted: JsonObject = {
    ...kept,
    selector: spec.selector ?? { matchLabels: objectAt(spec, 'template', 'metadata', 'labels') },
  };
  if (apiVersion === 'apps/v1beta2') return converted;
  if (kind === 'DaemonSet' || kind === 'StatefulSet') {
    converted.updateStrategy = { type: 'OnDelete', ...objectAt(spec, 'updateStrategy') };
  } else if (kind === 'Deployment' && apiVersion === 'apps/v1beta1') {
    converted.revisionHistoryLimit ??= 2;
  } else if (kind === 'Deployment') {
    converted.revisionHistoryLimit ??= 2 ** 31 - 1;
    converted.progressDeadlineSeconds ??= 2 ** 31 - 1;
    if (dig(spec, 'strategy', 'type') !== 'Recreate') {
      const rollingUpdate = { maxSurge: 1, maxUnavailable: 1, ...objectAt(spec, 'strategy', 'rollingUpdate') };
      converted.strategy = { type: 'RollingUpdate', rollingUpdate };
    }
  }
  return converted;
}

export const BETA_WEBHOOK_DEFAULTS = {
  failurePolicy: 'Ignore',
  matchPolicy: 'Exact',
  timeoutSeconds: 30,
  sideEffects: 'Unknown',
  admissionReviewVersions: ['v1beta1'],
};

function convertWebhook(webhook: Json): Json {
  return { ...structuredClone(BETA_WEBHOOK_DEFAULTS), ...objectAt(webhook) };
}

function convertIngress({ backend, rules, ...spec }: JsonObject): JsonObject {
  if (backend) spec.defaultBackend = convertBackend(backend);
  if (!Array.isArray(rules)) return spec;
  spec.rules = rules.map((rule) => {
    if (!isObject(rule) || !rule.http) return rule;
    const paths = listAt(rule, 'http', 'paths').map((path) => ({
      pathType: 'ImplementationSpecific',
      ...objectAt(path),
      backend: convertBackend(objectAt(path, 'backend')),
    }));
    return { ...rule, http: { paths } };
  });
  return spec;
}

function convertBackend(backend: Json): Json {
  if (!isObject(backend) || backend.serviceName === undefined) return backend;
  const port =
    typeof backend.servicePort === 'string' ? { name: backend.servicePort } : { number: backend.servicePort };
  return { service: { name: backend.serviceName, port } };
}
