// The best-known fields that Kubernetes lets nobody change. A preview only reads, so it cannot ask the server.

import { isAssigned } from '../compare/assigned.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import { parseQuantity } from '../compare/quantity.ts';
import { dig } from '../core/json.ts';
import { isClaim, isJobOrPod } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import type { FieldFault } from './failures.ts';

const SELECTOR = pathPattern('spec.selector');
const ROLE = pathPattern('roleRef');
const SEALED = pathPattern('data|binaryData|immutable');

const MUTABLE_IN_POD = pathPattern('spec.containers|initContainers[].image', 'spec.tolerations|activeDeadlineSeconds');
const CLAIM_SIZE = pathPattern('spec.resources.requests.storage');
const IMMUTABLE = new Map([
  ['Deployment.apps', SELECTOR],
  ['DaemonSet.apps', SELECTOR],
  ['ReplicaSet.apps', SELECTOR],
  ['StatefulSet.apps', pathPattern('spec.selector|serviceName|podManagementPolicy|volumeClaimTemplates')],
  ['Job.batch', pathPattern('spec.selector|template|completions|completionMode|podFailurePolicy')],
  [
    'PersistentVolumeClaim',
    pathPattern('spec.accessModes|storageClassName|volumeMode|selector|dataSource|dataSourceRef|volumeName'),
  ],
  [
    'PersistentVolume',
    pathPattern('spec.nfs|hostPath|local|volumeMode', 'spec.csi.driver|volumeHandle|volumeAttributes'),
  ],
  ['Service', pathPattern('spec.clusterIP|loadBalancerClass')],
  ['CSIDriver.storage.k8s.io', pathPattern('spec.attachRequired|volumeLifecycleModes')],
  ['RuntimeClass.node.k8s.io', pathPattern('handler')],
  ['Secret', pathPattern('type')],
  ['RoleBinding.rbac.authorization.k8s.io', ROLE],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', ROLE],
  ['StorageClass.storage.k8s.io', pathPattern('provisioner|parameters|reclaimPolicy|volumeBindingMode')],
  ['PriorityClass.scheduling.k8s.io', pathPattern('value|preemptionPolicy')],
  ['IngressClass.networking.k8s.io', pathPattern('spec.controller')],
  ['CustomResourceDefinition.apiextensions.k8s.io', pathPattern('spec.scope', 'spec.names.kind')],
]);

function needsRecreation({ path, change, to }: Change, live: KubeObject): boolean {
  const kind = groupKind(live);
  if ((kind === 'Secret' || kind === 'ConfigMap') && live.immutable === true && SEALED(path)) return true;
  if (kind === 'Pod') return path[0] === 'spec' && !MUTABLE_IN_POD(path);
  if (
    kind === 'Job.batch' &&
    (path[1] === 'completions' ? dig(live, 'spec', 'completionMode') === 'Indexed' : dig(live, 'spec', 'suspend'))
  )
    return false;
  // The server keeps the address that a Service has.
  if (kind === 'Service' && change === 'removed') return false;
  if (kind === 'Service' && path[1] === 'type')
    return dig(live, 'spec', 'clusterIP') === 'None' && (to === 'NodePort' || to === 'LoadBalancer');
  return IMMUTABLE.get(kind)?.(path) === true;
}

/** `changes` lead from the live object to the stored one. */
export function findImmutable(changes: Change[], live: KubeObject): FieldFault[] {
  const shrinking = changes.filter((change) => claimSizeChange(change, live) < 0n);
  return [
    ...changes.filter((change) => needsRecreation(change, live)).map(({ path }) => ({ path, message: 'is immutable' })),
    ...shrinking.map(({ path, from }) => ({ path, message: `cannot shrink from ${from}` })),
  ];
}

/**
 * The immutable values that the cluster has assigned and the write erases, such as a bound claim's `volumeName`. A
 * comparison with the live object passes over them, and the server assigns them only once.
 */
export function findErasedAssignments(written: KubeObject, live: KubeObject): FieldFault[] {
  if (!isClaim(live) && !isJobOrPod(live)) return [];
  return findChanges(live, written, 'neither')
    .filter((erased) => erased.change === 'removed' && isAssigned(erased.path, erased.from, live))
    .filter((erased) => needsRecreation(erased, live))
    .map(({ path }) => ({
      path,
      message: `is immutable once ${isClaim(live) ? 'the claim is bound' : 'it is assigned'}`,
    }));
}

export function claimGrowthIn(changes: Change[], live: KubeObject): Change | undefined {
  return changes.find((change) => claimSizeChange(change, live) > 0n);
}

function claimSizeChange({ path, from, to }: Change, live: KubeObject): bigint {
  return isClaim(live) && CLAIM_SIZE(path) ? (parseQuantity(to) ?? 0n) - (parseQuantity(from) ?? 0n) : 0n;
}
