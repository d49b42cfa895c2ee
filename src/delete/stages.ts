// The order of a delete. Each stage is confirmed gone before the next begins.
import { isCustom } from '../cluster/absence.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import { isCrd, isNamespace, isStorage } from '../manifest/kinds.ts';
import { groupKind, groupOf, type KubeObject } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import type { Candidate } from './model.ts';

/** Up to `supports`, the operator's permissions stand; up to `webhooks`, all of it does. */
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
const KUBERNETES_FINALIZER = /^(orphan|foregroundDeletion|([a-z.]+\.)?kubernetes\.io\/.*)$/;

export function stageOf({ object, live = object, origin }: Pick<Candidate, 'object' | 'live' | 'origin'>): Stage {
  if (isNamespace(object)) return 'namespaces';
  // Post-delete hooks may count on what Helm would have left.
  if (isCrd(object)) return origin === 'manifest' ? 'definitions' : 'leftovers';
  if (origin === 'dependant' || (origin === 'sweep' && (isCustom(object) || groupKind(object) === 'Node')))
    return 'dependants';
  if (isCustom(object)) return 'resources';
  if (origin === 'hook' || origin === 'crds') return 'leftovers';
  if (CALLS_A_WORKLOAD.test(object.kind)) return 'webhooks';
  if (awaitsAnOperator(live)) return 'finalized';
  return byInstallOrder(object, { kind: 'Service' }) >= 0 ? 'workloads' : 'supports';
}

/** Such as an Ingress with a load balancer behind it. What an operator may itself be made of does not go early. */
function awaitsAnOperator(live: KubeObject): boolean {
  const mayBeOperators =
    podSpecOf(live) ||
    isStorage(live) ||
    live.kind === 'ServiceAccount' ||
    groupOf(live) === 'rbac.authorization.k8s.io';
  return !mayBeOperators && (live.metadata.finalizers ?? []).some((finalizer) => !KUBERNETES_FINALIZER.test(finalizer));
}
