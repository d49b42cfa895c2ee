// Tests for the kinds that get special treatment: CRDs, Namespaces, storage, Jobs and StatefulSets.

import { groupBy, oncePerObject } from '../core/collections.ts';
import { dig, listAt, stringAt } from '../core/json.ts';
import { conditionOf } from './conditions.ts';
import type { KindRef, KubeObject } from './object.ts';
import { groupKind } from './object.ts';

export const isCrd = (ref: KindRef) => groupKind(ref) === 'CustomResourceDefinition.apiextensions.k8s.io';
export const isNamespace = (ref: KindRef) => groupKind(ref) === 'Namespace';
export const isClaim = (ref: KindRef) => groupKind(ref) === 'PersistentVolumeClaim';
export const VOLUME_SNAPSHOTS: KindRef = { apiVersion: 'snapshot.storage.k8s.io/v1', kind: 'VolumeSnapshot' };
export const isStorage = (ref: KindRef) =>
  isClaim(ref) || ['PersistentVolume', groupKind(VOLUME_SNAPSHOTS)].includes(groupKind(ref));
/** Jobs and Pods run to completion, and are the only hooks that Helm waits for until they finish. */
export const isJobOrPod = (ref: KindRef) => ['Job.batch', 'Pod'].includes(groupKind(ref));

export function outcomeOfJobOrPod(live: KubeObject): 'succeeded' | 'failed' | undefined {
  const phase = stringAt(live, 'status', 'phase');
  if (phase === 'Succeeded' || conditionOf(live, 'Complete')?.holds) return 'succeeded';
  return phase === 'Failed' || conditionOf(live, 'Failed')?.holds ? 'failed' : undefined;
}

/** `Widget.example.com`, for the CRD that defines it. */
export function kindDefinedBy({ spec }: KubeObject): string {
  return `${stringAt(spec, 'names', 'kind')}.${stringAt(spec, 'group')}`;
}

/** Whether it is a volume that Kubernetes destroys, with its disk, once its claim is gone. */
export function isReclaimed(object: KubeObject): boolean {
  const policy = stringAt(object.spec, 'persistentVolumeReclaimPolicy') ?? 'Retain';
  return groupKind(object) === 'PersistentVolume' && policy !== 'Retain';
}

/** The data that is lost when this object is deleted, in words for a message. */
export function dataHeldBy(object: KubeObject): string | undefined {
  if (isCrd(object)) return 'every resource of its kind';
  if (isNamespace(object)) return 'everything in it';
  if (isClaim(object)) return 'the data in its volume';
  if (stringAt(object.spec, 'persistentVolumeReclaimPolicy') === 'Retain' && isStorage(object))
    return "the cluster's only reference to a disk that stays";
  if (isStorage(object)) return 'the data in it';
  const ownsClaims = dig(object, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete';
  return ownsClaims && listAt(object, 'spec', 'volumeClaimTemplates').length > 0 ? 'its claims' : undefined;
}

/** The prefixes of a StatefulSet's claim names, such as `data-db-` for the claims `data-db-0` and `data-db-1`. */
export function claimPrefixesOf(set: KubeObject): string[] {
  // OpenKruise's StatefulSet names its claims in the same way.
  const templates = set.kind === 'StatefulSet' ? listAt(set, 'spec', 'volumeClaimTemplates') : [];
  return templates.map((template) => `${stringAt(template, 'metadata', 'name')}-${set.metadata.name}-`);
}

const prefixOfClaim = ({ metadata }: KubeObject) => `${metadata.namespace}/${/^(.*-)\d+$/.exec(metadata.name)?.[1]}`;
const placedPrefixesOf = (set: KubeObject) => claimPrefixesOf(set).map((one) => `${set.metadata.namespace}/${one}`);
const byPrefix = oncePerObject((claims: KubeObject[]) => groupBy(claims, prefixOfClaim));

export const isClaimOfStatefulSet = (claim: KubeObject, set: KubeObject) =>
  placedPrefixesOf(set).includes(prefixOfClaim(claim));

/** Those of `claims` that are the StatefulSet's. The list is indexed once, however many StatefulSets ask. */
export const claimsOfStatefulSet = (claims: KubeObject[], set: KubeObject) =>
  placedPrefixesOf(set).flatMap((prefix) => byPrefix(claims).get(prefix) ?? []);

/**
 * The names of a StatefulSet's claims, for each replica and at least `atLeast`. `template` picks one claim template.
 */
export function claimNamesOf(set: KubeObject, { template = '', atLeast = 0 } = {}): string[] {
  const prefixes = claimPrefixesOf(set).filter((prefix) => !template || prefix === `${template}-${set.metadata.name}-`);
  const start = Number(dig(set, 'spec', 'ordinals', 'start') ?? 0);
  const length = prefixes.length > 0 ? Math.max(atLeast, Number(dig(set, 'spec', 'replicas') ?? 1)) : 0;
  return Array.from({ length }, (_, index) => prefixes.map((prefix) => `${prefix}${start + index}`)).flat();
}

const KUBERNETES_FINALIZER = /^(orphan|foregroundDeletion|([a-z.]+\.)?kubernetes\.io\/.*)$/;

/** The finalizers that are not Kubernetes' own. */
export function operatorsFinalizers({ metadata }: KubeObject): string[] {
  return (metadata.finalizers ?? []).filter((name) => !KUBERNETES_FINALIZER.test(name));
}
