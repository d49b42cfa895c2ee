// The best-known fields that Kubernetes lets nobody change. A preview only reads, so it cannot ask the server.
import type { Change } from '../compare/changes.ts';
import { groupKind, type KubeObject } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';

const SELECTOR = pathPattern('spec.selector');
const ROLE = pathPattern('roleRef');
const SEALED = pathPattern('data|binaryData|immutable');

const IMMUTABLE = new Map([
  ['Deployment.apps', SELECTOR],
  ['DaemonSet.apps', SELECTOR],
  ['ReplicaSet.apps', SELECTOR],
  ['StatefulSet.apps', pathPattern('spec.selector|serviceName|podManagementPolicy|volumeClaimTemplates')],
  ['Job.batch', pathPattern('spec.selector|template|completionMode|podFailurePolicy')],
  [
    'PersistentVolumeClaim',
    pathPattern('spec.accessModes|storageClassName|volumeMode|selector|dataSource|dataSourceRef'),
  ],
  ['Service', pathPattern('spec.clusterIP')],
  ['Secret', pathPattern('type')],
  ['RoleBinding.rbac.authorization.k8s.io', ROLE],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', ROLE],
  ['StorageClass.storage.k8s.io', pathPattern('provisioner|parameters|reclaimPolicy|volumeBindingMode')],
  ['PriorityClass.scheduling.k8s.io', pathPattern('value|preemptionPolicy')],
  ['IngressClass.networking.k8s.io', pathPattern('spec.controller')],
  ['CustomResourceDefinition.apiextensions.k8s.io', pathPattern('spec.scope', 'spec.names.kind')],
]);

export function needsRecreation({ path, change }: Change, live: KubeObject): boolean {
  const kind = groupKind(live);
  if ((kind === 'Secret' || kind === 'ConfigMap') && live.immutable === true && SEALED(path)) return true;
  // The server keeps the address that a Service has.
  if (kind === 'Service' && change === 'removed') return false;
  return IMMUTABLE.get(kind)?.(path) === true;
}
