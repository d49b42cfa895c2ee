// Kinds that need care, and what a CRD defines.
import { dig, listAt, stringAt } from '../core/json.ts';
import type { KindRef, KubeObject } from './object.ts';
import { groupKind } from './object.ts';

export const isCrd = (ref: KindRef) => groupKind(ref) === 'CustomResourceDefinition.apiextensions.k8s.io';
export const isNamespace = (ref: KindRef) => groupKind(ref) === 'Namespace';
export const isClaim = (ref: KindRef) => groupKind(ref) === 'PersistentVolumeClaim';
export const isStorage = (ref: KindRef) => isClaim(ref) || groupKind(ref) === 'PersistentVolume';
/** What Helm waits for when it is a hook. */
export const isTask = (ref: KindRef) => ['Job.batch', 'Pod'].includes(groupKind(ref));

/** `Widget.example.com`, for the CRD that defines it. */
export function kindDefinedBy({ spec }: KubeObject): string {
  return `${stringAt(spec, 'names', 'kind')}.${stringAt(spec, 'group')}`;
}

/** What goes with this object when it is deleted, if that is data. */
export function dataHeldBy(object: KubeObject): string | undefined {
  if (isCrd(object)) return 'every resource of its kind';
  if (isNamespace(object)) return 'everything in it';
  if (isStorage(object)) return isClaim(object) ? 'the data in its volume' : 'the data in it';
  const ownsClaims = dig(object, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete';
  return ownsClaims && listAt(object, 'spec', 'volumeClaimTemplates').length > 0 ? 'its claims' : undefined;
}

/** What the names of a StatefulSet's claims begin with; the pod's ordinal follows. */
export function claimPrefixesOf(set: KubeObject): string[] {
  const templates = groupKind(set) === 'StatefulSet.apps' ? listAt(set, 'spec', 'volumeClaimTemplates') : [];
  return templates.map((template) => `${stringAt(template, 'metadata', 'name')}-${set.metadata.name}-`);
}
