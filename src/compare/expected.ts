// The reasons for which a difference between a record and a live object is expected.
import { type Json, jsonEqual, objectAt, stringAt } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { claimedBy } from '../manifest/marks.ts';
import { groupKind, groupOf, type KubeObject } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import type { Change } from './changes.ts';
import { type FieldManager, isInteractiveClient, managersOf, writesForPeople } from './managed-fields.ts';
import type { Reason } from './result.ts';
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

export const RESTARTED_AT = pathPattern('spec.template.metadata.annotations["kubectl.kubernetes.io/restartedAt"]');
export const CA_BUNDLE_PATHS = [
  'webhooks[].clientConfig.caBundle',
  'spec.caBundle',
  'spec.conversion.webhook.clientConfig.caBundle',
];
const CA_BUNDLE = pathPattern(...CA_BUNDLE_PATHS);

const PLACEHOLDER = /^(\\n|dummy|todo|tbd|change.?me|replace.?me|.*placeholder.*)?$/i;

/** The reasons that the values alone show. */
export function reasonByValue(change: Change, subject: DriftedObject, autoscalers: KubeObject[]): Reason | undefined {
  const { recorded, shape } = subject;
  if (isReplicaCount(change, shape) && autoscalers.some((autoscaler) => scales(autoscaler, subject, change)))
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

function scales(
  autoscaler: KubeObject,
  { live, installers }: DriftedObject,
  { path, from, to: replicas }: Change,
): boolean {
  const target = objectAt(autoscaler, 'spec', 'scaleTargetRef');
  const group = groupOf({ apiVersion: stringAt(target, 'apiVersion') ?? live.apiVersion, kind: live.kind });
  if (target.kind !== live.kind || target.name !== live.metadata.name || group !== groupOf(live)) return false;
  // An autoscaler that came by hand does not vouch for a count that came by hand too, nor overrule the chart's.
  const isByHand = (object: KubeObject, field: FieldPath) =>
    managersOf(object, field).some(({ manager }) => writesForPeople(manager));
  const { minReplicas = 1, maxReplicas } = objectAt(autoscaler, 'spec');
  const excludes = (count: Json | undefined) =>
    Number(count) < Number(minReplicas) || Number(count) > Number(maxReplicas);
  const isHandMade = !claimedBy(autoscaler) && isByHand(autoscaler, ['spec', 'scaleTargetRef']);
  // `scale` may leave a count with no manager, or before Kubernetes 1.22 with its old one, whoever set it.
  const mayHaveSetIt =
    areControllers(managersOf(live, path), installers) || stringAt(autoscaler, 'status', 'lastScaleTime') !== undefined;
  if (isHandMade && (isByHand(live, path) || !mayHaveSetIt || excludes(from))) return false;
  // KEDA itself takes a workload to zero, below the range of its autoscaler.
  if (replicas === 0 && autoscaler.metadata.ownerReferences?.some(({ kind }) => kind === 'ScaledObject')) return true;
  return !excludes(replicas);
}

export function areControllers(owners: Pick<FieldManager, 'manager'>[], installers: Set<string>): boolean {
  return owners.length > 0 && owners.every(({ manager }) => !isInteractiveClient(manager) && !installers.has(manager));
}
