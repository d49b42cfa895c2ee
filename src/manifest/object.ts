import type { V1ManagedFieldsEntry, V1ObjectMeta, V1OwnerReference } from '@kubernetes/client-node';
import { indexBy, oncePerObject } from '../core/collections.ts';
import { type Json, type JsonObject, stringAt } from '../core/json.ts';

// The client library types timestamps as `Date`, while the JSON has strings. So those fields are declared here.
export interface ManagedFieldsEntry
  extends JsonObject,
    Pick<V1ManagedFieldsEntry, 'manager' | 'operation' | 'subresource'> {
  time?: string;
  fieldsV1?: JsonObject;
}

export interface ObjectMeta
  extends JsonObject,
    Pick<
      V1ObjectMeta,
      'namespace' | 'uid' | 'resourceVersion' | 'generation' | 'labels' | 'annotations' | 'finalizers'
    > {
  name: string;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  ownerReferences?: Pick<V1OwnerReference, 'apiVersion' | 'kind' | 'name' | 'uid'>[];
  managedFields?: ManagedFieldsEntry[];
}

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta;
  [field: string]: Json | undefined;
}

export interface KindRef {
  apiVersion: string;
  kind: string;
}

/** `namespace` is empty for a cluster-scoped object. */
export interface ObjectRef extends KindRef {
  namespace: string;
  name: string;
}

const MOVED_FROM_EXTENSIONS: Record<string, string> = {
  Deployment: 'apps',
  DaemonSet: 'apps',
  ReplicaSet: 'apps',
  Ingress: 'networking.k8s.io',
  NetworkPolicy: 'networking.k8s.io',
  PodSecurityPolicy: 'policy',
};

export function splitApiVersion(apiVersion: string): { group: string; version: string } {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(slash, 0)), version: apiVersion.slice(slash + 1) };
}

/** The group that serves this kind today. */
export function groupOf({ apiVersion, kind }: KindRef): string {
  const { group } = splitApiVersion(apiVersion);
  return group === 'extensions' && Object.hasOwn(MOVED_FROM_EXTENSIONS, kind)
    ? (MOVED_FROM_EXTENSIONS[kind] as string)
    : group;
}

/** `Deployment.apps`, or `Secret` in the core group. */
export function groupKind(ref: KindRef): string {
  const group = groupOf(ref);
  return group ? `${ref.kind}.${group}` : ref.kind;
}

export function refOf({ apiVersion, kind, metadata }: KubeObject): ObjectRef {
  return { apiVersion, kind, namespace: metadata.namespace ?? '', name: metadata.name };
}

/** A key that is equal for two versions of one object: its group, kind, namespace and name, without the API version. */
export function identityOf(object: KubeObject): string {
  return identityOfRef(refOf(object));
}

export function identityOfRef(ref: ObjectRef): string {
  return `${groupKind(ref)}/${ref.namespace}/${ref.name}`;
}

/** `Deployment/web`, with its namespace where that is not `home`. */
export function displayName(ref: ObjectRef, home?: string): string {
  const name = `${ref.kind}/${ref.name}`;
  return ref.namespace && ref.namespace !== home ? `${name} (${ref.namespace})` : name;
}

export function annotationOf(object: KubeObject, key: string): string | undefined {
  return stringAt(object.metadata.annotations, key);
}

export function labelOf(object: KubeObject, key: string): string | undefined {
  return stringAt(object.metadata.labels, key);
}

/** A namespaced object inherits `namespace`; a cluster-scoped one loses any that the chart gave it. */
export function placeObject(object: KubeObject, namespaced: boolean, namespace: string): KubeObject {
  const { namespace: written, ...metadata } = object.metadata;
  return { ...object, metadata: namespaced ? { ...metadata, namespace: written || namespace } : metadata };
}

/** For messages: an object that has only a `generateName` goes by that. */
export function shownRefOf(object: KubeObject): ObjectRef {
  return { ...refOf(object), name: object.metadata.name || (stringAt(object.metadata, 'generateName') ?? '') };
}

export function nameOf(object: KubeObject, home?: string): string {
  return displayName(shownRefOf(object), home);
}

export function createdAt({ metadata }: KubeObject): number {
  return Date.parse(metadata.creationTimestamp ?? '');
}

/**
 * Indexes entries by their object's identity. Of two with the same identity the last wins, as when they are applied.
 */
export function byObject<T extends { object: KubeObject }>(entries: T[]): Map<string, T> {
  return indexBy(entries, ({ object }) => identityOf(object));
}

/** Indexes the objects of one kind and namespace, once for each list. */
export const byName = oncePerObject((objects: KubeObject[]) => indexBy(objects, ({ metadata }) => metadata.name));

const EMBEDDING_ANNOTATION =
  /^(kubectl\.kubernetes\.io\/last-applied-configuration|kapp\.k14s\.io\/original.*|objectset\.rio\.cattle\.io\/applied|banzaicloud\.com\/last-applied)$/;

/** Annotations in which a tool keeps a copy of the whole object, Secret data included. */
export function holdsCopyOfObject(annotation: string): boolean {
  return EMBEDDING_ANNOTATION.test(annotation);
}
