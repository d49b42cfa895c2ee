// The reasons for which a difference between a record and a live object is expected.
import { dig, type Json, jsonEqual, objectAt, stringAt } from '../core/json.ts';
import { groupKind, groupOf, type KubeObject } from '../manifest/object.ts';
import type { PathPattern } from '../manifest/path-pattern.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import type { Change } from './changes.ts';
import { type FieldManager, isPersonsTool } from './managed-fields.ts';
import type { Reason } from './result.ts';
import { foldStringData } from './server-rewrites.ts';
import type { Shape } from './shape.ts';

export interface DriftedObject {
  recorded: KubeObject;
  live: KubeObject;
  installers: Set<string>;
  shape: Shape;
}

/** The field that `kubectl scale` and autoscalers write. */
export function scaledPathOf({ scaledField }: Shape): string[] {
  return (typeof scaledField === 'string' ? scaledField : 'spec.replicas').split('.');
}

export function isReplicaCount({ path }: Change, shape: Shape): boolean {
  return jsonEqual(path as Json, scaledPathOf(shape));
}

export function mayBeReplicaCount(change: Change, shape: Shape): boolean {
  if (isReplicaCount(change, shape) || /replicas$/i.test(String(change.path.at(-1)))) return true;
  return shape.scaledField === true && Number.isInteger(change.to);
}

const RESTARTED_AT = pathPattern('spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]');
export const CA_BUNDLE_PATHS = [
  'webhooks[].clientConfig.caBundle',
  'spec.caBundle',
  'spec.conversion.webhook.clientConfig.caBundle',
];
const CA_BUNDLE = pathPattern(...CA_BUNDLE_PATHS);

const PLACEHOLDER = /^(\\n|dummy|todo|tbd|change.?me|replace.?me|.*placeholder.*)?$/i;

/** The reasons that the values alone show. */
export function reasonByValue(
  change: Change,
  { recorded, live, shape }: DriftedObject,
  autoscalers: KubeObject[],
): Reason | undefined {
  if (isReplicaCount(change, shape) && autoscalers.some((autoscaler) => scales(autoscaler, live, change.to)))
    return 'autoscaled';
  return (
    filledInByCluster(change, recorded) ??
    (change.change !== 'removed' && RESTARTED_AT(change.path) ? 'restarted' : undefined)
  );
}

/** What a manifest leaves open for the cluster to fill in. */
export function filledInByCluster(change: Change, written: KubeObject): Reason | undefined {
  const aggregates = groupKind(written) === 'ClusterRole.rbac.authorization.k8s.io' && written.aggregationRule;
  if (aggregates && change.path[0] === 'rules') return 'aggregated';
  return change.change !== 'removed' && CA_BUNDLE(change.path) && isPlaceholder(change.from)
    ? 'ca-injected'
    : undefined;
}

export function isPlaceholder(bundle: Json | undefined): boolean {
  return PLACEHOLDER.test(
    Buffer.from(String(bundle ?? ''), 'base64')
      .toString()
      .trim(),
  );
}

function scales(autoscaler: KubeObject, live: KubeObject, replicas: Json | undefined): boolean {
  const target = objectAt(autoscaler, 'spec', 'scaleTargetRef');
  const group = groupOf({ apiVersion: stringAt(target, 'apiVersion') ?? live.apiVersion, kind: live.kind });
  if (target.kind !== live.kind || target.name !== live.metadata.name || group !== groupOf(live)) return false;
  // An autoscaler stands still at zero replicas, so someone else put them there, unless it may go to zero itself.
  const mayReachZero =
    dig(autoscaler, 'spec', 'minReplicas') === 0 ||
    autoscaler.metadata.ownerReferences?.some((owner) => owner.kind === 'ScaledObject') === true;
  return replicas !== 0 || mayReachZero;
}

const METADATA = pathPattern(
  ...['', 'spec.template.', 'spec.jobTemplate.spec.template.'].map(
    (holder) => `${holder}metadata.labels|annotations|finalizers|ownerReferences`,
  ),
);
/** These stop a workload or weaken a guard. */
const CONSEQUENTIAL_METADATA = pathPattern(
  ...[
    'autoscaling.keda.sh/paused*',
    'pod-security.kubernetes.io/enforce*',
    'container.apparmor.security.beta.kubernetes.io/*',
    '*seccomp.security.alpha.kubernetes.io/*',
    'admission.gatekeeper.sh/ignore',
    'admissions.enforcer/disabled',
    'sidecar.istio.io/inject',
    'linkerd.io/inject',
    'rbac.authorization.k8s.io/aggregate-to-*',
    'service.kubernetes.io/service-proxy-name',
  ].map((key) => `**.metadata.labels|annotations["${key}"]`),
);
const CONTROLLER_FIELDS: Record<string, PathPattern> = {
  Service: pathPattern('spec.loadBalancerIP|loadBalancerClass'),
  ServiceAccount: pathPattern('secrets|imagePullSecrets[]'),
  PersistentVolumeClaim: pathPattern('spec.storageClassName'),
  Endpoints: pathPattern('subsets[]'),
  'Lease.coordination.k8s.io': pathPattern('spec.*'),
  'Route.route.openshift.io': pathPattern('spec.host'),
};

export function areControllers(owners: Pick<FieldManager, 'manager'>[], installers: Set<string>): boolean {
  return owners.length > 0 && owners.every(({ manager }) => !isPersonsTool(manager) && !installers.has(manager));
}

export function isControllersAddition(change: Change, owners: FieldManager[], subject: DriftedObject): boolean {
  if (!areControllers(owners, subject.installers)) return false;
  const { recorded } = subject;
  if (fillsEmptyData(change, recorded)) return true;

  const kind = groupKind(recorded);
  const listed = Object.hasOwn(CONTROLLER_FIELDS, kind) && CONTROLLER_FIELDS[kind]?.(change.path) === true;
  return (change.change === 'added' && listed) || isHarmlessMetadata(change);
}

/** A new label, annotation, finalizer or owner that stops no workload and weakens no guard. */
export function isHarmlessMetadata({ change, path }: Change): boolean {
  return change === 'added' && METADATA(path) && !CONSEQUENTIAL_METADATA(path);
}

function fillsEmptyData({ path: [section], change, from }: Change, recorded: KubeObject): boolean {
  const kind = groupKind(recorded);
  if ((kind !== 'Secret' && kind !== 'ConfigMap') || (section !== 'data' && section !== 'binaryData')) return false;
  if (change !== 'added') return from === '' && change === 'modified';
  const { data, binaryData } = foldStringData(recorded);
  return Object.values({ ...objectAt(data), ...objectAt(binaryData) }).every((value) => !value);
}
