// The order of a delete. Each stage is confirmed gone before the next begins.
import { isCustom } from '../cluster/absence.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import { isCrd, isNamespace, isStorage, operatorsFinalizers } from '../manifest/kinds.ts';
import { groupKind, groupOf, type KubeObject } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import type { Candidate } from './model.ts';

/**
 * An operator in the release must work until its resources are finalized. So its webhooks and workloads go after them,
 * and `supports` (RBAC, Secrets, ConfigMaps, storage) go once its pods have stopped.
 */
export const OBJECT_STAGES = [
  'resources',
  'dependants',
  'finalized',
  'webhooks',
  'workloads',
  'pods',
  'supports',
] as const;
export const STAGES = [
  'pre-delete',
  ...OBJECT_STAGES,
  'definitions',
  'post-delete',
  'leftovers',
  'namespaces',
  'records',
] as const;
export type Stage = (typeof STAGES)[number];

const CALLS_A_WORKLOAD = /^(APIService|(Mutating|Validating)(WebhookConfiguration|AdmissionPolicyBinding))$/;

export function stageOf({
  object,
  live = object,
  origin,
  heldBy,
}: Pick<Candidate, 'object' | 'live' | 'origin' | 'heldBy'>): Stage {
  if (isNamespace(object) || heldBy === 'namespace') return 'namespaces';
  // Post-delete hooks may need what Helm would have kept, so that is deleted after them, as `leftovers`.
  if (isCrd(object)) return origin === 'manifest' ? 'definitions' : 'leftovers';
  if (origin === 'dependant' || (origin === 'sweep' && (isCustom(object) || groupKind(object) === 'Node')))
    return 'dependants';
  if (isCustom(object)) return 'resources';
  if (origin === 'hook' || origin === 'crds') return 'leftovers';
  if (CALLS_A_WORKLOAD.test(object.kind)) return 'webhooks';
  if (awaitsAnOperator(live)) return 'finalized';
  return byInstallOrder(object, { kind: 'Service' }) >= 0 ? 'workloads' : 'supports';
}

/**
 * Whether an operator must finalize the object, such as an Ingress with a load balancer. Workloads, storage and RBAC
 * are left out, because the operator may need them to finish its clean-up.
 */
function awaitsAnOperator(live: KubeObject): boolean {
  const isNeededByOperator =
    podSpecOf(live) ||
    isStorage(live) ||
    live.kind === 'ServiceAccount' ||
    groupOf(live) === 'rbac.authorization.k8s.io';
  return !isNeededByOperator && operatorsFinalizers(live).length > 0;
}
