import { UserError } from '../core/errors.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';

/** A kind as the server serves it. */
export interface Resource extends KindRef {
  plural: string;
  namespaced: boolean;
  verbs?: string[];
  shortNames?: string[];
}

export function groupPath(apiVersion: string): string {
  return `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion.split('/').map(segment).join('/')}`;
}

/** An empty namespace addresses all of them. */
export function resourcePath(resource: Resource, namespace: string, name?: string): string {
  const scope = resource.namespaced && namespace ? `/namespaces/${segment(namespace)}` : '';
  return `${groupPath(resource.apiVersion)}${scope}/${resource.plural}${name === undefined ? '' : `/${segment(name)}`}`;
}

// Without this check an empty name would address the whole collection, and ".." its parent.
function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name)) throw new UserError(`"${name}" cannot be the name of a Kubernetes object`);
  return encodeURIComponent(name);
}

const namespaced = (apiVersion: string, kind: string): Resource => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase()}s`,
  namespaced: true,
});
const clusterWide = (apiVersion: string, kind: string): Resource => ({
  ...namespaced(apiVersion, kind),
  namespaced: false,
});

// Every supported cluster serves these resources, so they need no discovery.
export const SECRETS = namespaced('v1', 'Secret');
export const CONFIG_MAPS = namespaced('v1', 'ConfigMap');
export const PODS = namespaced('v1', 'Pod');
export const EVENTS = namespaced('v1', 'Event');
export const SERVICES = namespaced('v1', 'Service');
export const SERVICE_ACCOUNTS = namespaced('v1', 'ServiceAccount');
export const CLAIMS = namespaced('v1', 'PersistentVolumeClaim');
export const DEPLOYMENTS = namespaced('apps/v1', 'Deployment');
export const REPLICA_SETS = namespaced('apps/v1', 'ReplicaSet');
export const CONTROLLER_REVISIONS = namespaced('apps/v1', 'ControllerRevision');
export const AUTOSCALERS = namespaced('autoscaling/v1', 'HorizontalPodAutoscaler');
export const LEASES = namespaced('coordination.k8s.io/v1', 'Lease');
export const NODES = clusterWide('v1', 'Node');
export const VOLUMES = clusterWide('v1', 'PersistentVolume');
export const NAMESPACES = clusterWide('v1', 'Namespace');
export const CRDS = clusterWide('apiextensions.k8s.io/v1', 'CustomResourceDefinition');
export const STORAGE_CLASSES = { ...clusterWide('storage.k8s.io/v1', 'StorageClass'), plural: 'storageclasses' };
export const ROLE_BINDINGS = namespaced('rbac.authorization.k8s.io/v1', 'RoleBinding');
export const CLUSTER_ROLE_BINDINGS = clusterWide('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding');
export const ENDPOINTS = { ...namespaced('v1', 'Endpoints'), plural: 'endpoints' };

export const ENDPOINT_SLICES = namespaced('discovery.k8s.io/v1', 'EndpointSlice');

/** A live object, with what is needed to address it. */
export interface Present {
  resource: Resource;
  live: KubeObject;
}
