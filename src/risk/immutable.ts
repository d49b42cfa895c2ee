// The fields that Kubernetes lets nobody change, from its pkg/apis/*/validation at 1.36. A preview only reads, so it
// cannot ask the server.

import { isAssignable } from '../compare/assigned.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import { parseQuantity } from '../compare/quantity.ts';
import { dig, jsonEqual, listAt } from '../core/json.ts';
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
const SPEC = pathPattern('spec');
const VOLUME_SOURCES =
  'awsElasticBlockStore|azureDisk|azureFile|cephfs|cinder|csi|fc|flexVolume|flocker|gcePersistentDisk|glusterfs|hostPath|iscsi|local|nfs|photonPersistentDisk|portworxVolume|quobyte|rbd|scaleIO|storageos|vsphereVolume';
/** The parts of a suspended Job's template that may change. */
const MUTABLE_WHILE_SUSPENDED = pathPattern(
  'spec.template.metadata',
  'spec.template.spec.affinity|nodeSelector|tolerations|schedulingGates',
  'spec.template.spec.containers|initContainers[].resources',
);
const IMMUTABLE = new Map([
  ['Deployment.apps', SELECTOR],
  ['DaemonSet.apps', SELECTOR],
  ['ReplicaSet.apps', SELECTOR],
  ['StatefulSet.apps', pathPattern('spec.selector|serviceName|podManagementPolicy|volumeClaimTemplates')],
  [
    'Job.batch',
    pathPattern(
      'spec.selector|template|completions|completionMode|podFailurePolicy|successPolicy|backoffLimitPerIndex|managedBy',
    ),
  ],
  ['ControllerRevision.apps', pathPattern('data')],
  [
    'PersistentVolumeClaim',
    pathPattern(
      'spec.accessModes|storageClassName|volumeMode|selector|dataSource|dataSourceRef|volumeName',
      'spec.resources.limits',
      'metadata.annotations["volume.beta.kubernetes.io/storage-class"]',
    ),
  ],
  ['PersistentVolume', pathPattern(`spec.${VOLUME_SOURCES}|volumeMode|nodeAffinity`)],
  ['Service', pathPattern('spec.clusterIP|loadBalancerClass|healthCheckNodePort')],
  ['ResourceQuota', pathPattern('spec.scopes')],
  ['EndpointSlice.discovery.k8s.io', pathPattern('addressType')],
  ['IPAddress.networking.k8s.io', pathPattern('spec.parentRef')],
  ['VolumeAttributesClass.storage.k8s.io', pathPattern('driverName|parameters')],
  ['VolumeAttachment.storage.k8s.io', SPEC],
  ['CSIStorageCapacity.storage.k8s.io', pathPattern('nodeTopology|storageClassName')],
  ['ResourceClaim.resource.k8s.io', SPEC],
  ['ResourceClaimTemplate.resource.k8s.io', SPEC],
  ['ResourceSlice.resource.k8s.io', pathPattern('spec.driver|nodeName', 'spec.pool.name')],
  ['ClusterTrustBundle.certificates.k8s.io', pathPattern('spec.signerName')],
  ['LeaseCandidate.coordination.k8s.io', pathPattern('spec.leaseName')],
  ['StorageVersionMigration.storagemigration.k8s.io', SPEC],
  ['CSIDriver.storage.k8s.io', pathPattern('spec.attachRequired|volumeLifecycleModes')],
  ['RuntimeClass.node.k8s.io', pathPattern('handler')],
  ['Secret', pathPattern('type')],
  ['RoleBinding.rbac.authorization.k8s.io', ROLE],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', ROLE],
  ['StorageClass.storage.k8s.io', pathPattern('provisioner|parameters|reclaimPolicy|volumeBindingMode')],
  ['PriorityClass.scheduling.k8s.io', pathPattern('value|preemptionPolicy')],
  ['IngressClass.networking.k8s.io', pathPattern('spec.controller')],
  ['CustomResourceDefinition.apiextensions.k8s.io', pathPattern('spec.scope|group', 'spec.names.kind|plural')],
]);

/** Fields that may be given a value once. */
const SET_ONCE = new Map([
  ['PersistentVolume', pathPattern('spec.csi.controllerExpandSecretRef', 'spec.nodeAffinity')],
  ['Service', pathPattern('spec.healthCheckNodePort')],
]);

/** Lists of which a second entry may come and go, while the first one stays. */
const FIRST_STAYS = new Map([
  ['Service', pathPattern('spec.clusterIPs|ipFamilies')],
  ['ServiceCIDR.networking.k8s.io', pathPattern('spec.cidrs')],
]);

function changesFirstEntry({ path, from, to }: Change, live: KubeObject): boolean {
  if (dig(live, 'spec', 'clusterIP') === 'None' || to === undefined) return false;
  const [first] = listAt(live, 'spec', String(path[1]));
  return first !== undefined && (Array.isArray(to) ? to.length > 0 && to[0] !== first : from === first);
}

/** The same quota scopes in another order, or a volume's node labels under their names since Kubernetes 1.17. */
function meansTheSame({ path, from, to }: Change, live: KubeObject): boolean {
  if (path[1] === 'scopes' && Array.isArray(from) && Array.isArray(to))
    return jsonEqual(from.toSorted(), to.toSorted());
  return (
    live.kind === 'PersistentVolume' &&
    path[1] === 'nodeAffinity' &&
    /beta\.kubernetes\.io\//.test(JSON.stringify(from ?? ''))
  );
}

function needsRecreation(one: Change, live: KubeObject): boolean {
  const { path, change, to } = one;
  const kind = groupKind(live);
  if ((kind === 'Secret' || kind === 'ConfigMap') && live.immutable === true && SEALED(path)) return true;
  if (kind === 'Pod') return path[0] === 'spec' && !MUTABLE_IN_POD(path);
  if (kind === 'Job.batch' && path[1] === 'completions') return dig(live, 'spec', 'completionMode') !== 'Indexed';
  if (kind === 'Job.batch' && dig(live, 'spec', 'suspend') && MUTABLE_WHILE_SUSPENDED(path)) return false;
  if (FIRST_STAYS.get(kind)?.(path)) return changesFirstEntry(one, live);
  const isFirstValue = change === 'added' && dig(live, ...path.slice(0, path[1] === 'csi' ? 3 : 2).map(String)) == null;
  if ((isFirstValue && SET_ONCE.get(kind)?.(path)) || meansTheSame(one, live)) return false;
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
    .filter((erased) => erased.change === 'removed' && isAssignable(erased.path, erased.from, live))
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
