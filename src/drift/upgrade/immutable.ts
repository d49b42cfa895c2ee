// The best-known fields that Kubernetes lets nobody change. A preview only reads, so it cannot ask the server.
import type { Change } from '../../compare/changes.ts';
import { formatPath } from '../../compare/path.ts';
import { groupKind, type KubeObject } from '../../manifest/object.ts';

const SELECTOR = /^spec\.selector\b/;
const ROLE = /^roleRef\b/;
const IMMUTABLE = new Map([
  ['Deployment.apps', SELECTOR],
  ['DaemonSet.apps', SELECTOR],
  ['ReplicaSet.apps', SELECTOR],
  ['StatefulSet.apps', /^spec\.(selector|serviceName|podManagementPolicy|volumeClaimTemplates)\b/],
  ['Job.batch', /^spec\.(selector|template|completionMode|podFailurePolicy)\b/],
  ['PersistentVolumeClaim', /^spec\.(accessModes|storageClassName|volumeMode|selector|dataSource|dataSourceRef)\b/],
  ['Service', /^spec\.clusterIP$/],
  ['Secret', /^type$/],
  ['RoleBinding.rbac.authorization.k8s.io', ROLE],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', ROLE],
  ['StorageClass.storage.k8s.io', /^(provisioner|parameters|reclaimPolicy|volumeBindingMode)\b/],
  ['PriorityClass.scheduling.k8s.io', /^(value|preemptionPolicy)$/],
  ['IngressClass.networking.k8s.io', /^spec\.controller$/],
  ['CustomResourceDefinition.apiextensions.k8s.io', /^spec\.(scope|names\.kind)$/],
]);

export function needsRecreation({ steps, change }: Change, live: KubeObject): boolean {
  const path = formatPath(steps);
  const kind = groupKind(live);
  const isSealed = (kind === 'Secret' || kind === 'ConfigMap') && live.immutable === true;
  if (isSealed && /^(data|binaryData|immutable)\b/.test(path)) return true;
  // The server keeps the address that a Service has.
  if (kind === 'Service' && change === 'removed') return false;
  return IMMUTABLE.get(kind)?.test(path) === true;
}
