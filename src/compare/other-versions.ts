// `managedFields` spells a manager's fields as the API version has them through which it wrote. The server converts an
// object before it compares owners, and we cannot.

import type { KubeObject, ManagedFieldsEntry } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import { fieldsOf, followTrail, type Trail, trailsIn } from './field-sets.ts';

const targetFieldIn = (apiVersion: unknown) =>
  apiVersion === 'autoscaling/v1' ? 'f:targetCPUUtilizationPercentage' : 'f:metrics';

const isAutoscaler = (object: KubeObject) => groupKind(object) === 'HorizontalPodAutoscaler.autoscaling';

/** A field of the entry as the version of `object` spells it. An autoscaler's versions differ in their target. */
export function respelledTrail(trail: Trail, entry: ManagedFieldsEntry, object: KubeObject): Trail {
  const isTarget = trail[0] === 'f:spec' && trail[1] === targetFieldIn(entry.apiVersion ?? object.apiVersion);
  return isTarget && isAutoscaler(object) ? trail.with(1, targetFieldIn(object.apiVersion)) : trail;
}

/** The entry as the version of `object` spells it, where that is known. */
export function respelled(entry: ManagedFieldsEntry, object: KubeObject): ManagedFieldsEntry {
  const { apiVersion } = object;
  if (!isAutoscaler(object) || (entry.apiVersion ?? apiVersion) === apiVersion) return entry;
  const trails = trailsIn(entry.fieldsV1 ?? {}).map((trail) => respelledTrail(trail, entry, object));
  return { ...entry, apiVersion, fieldsV1: fieldsOf(trails) };
}

/** `autoscaling/v1` shows the other metrics in an annotation, so an equal target does not mean equal metrics. */
export const hidesMetrics = ({ metadata }: KubeObject) =>
  metadata.annotations?.['autoscaling.alpha.kubernetes.io/metrics'] !== undefined;

/** Whether the entry lists a field that only its own version has, and so may own any field of `live`. */
export function isUnmapped({ apiVersion, fieldsV1 = {} }: ManagedFieldsEntry, live: KubeObject): boolean {
  return (
    (apiVersion ?? live.apiVersion) !== live.apiVersion &&
    trailsIn(fieldsV1).some(
      (trail) => trail[0] !== 'f:metadata' && trail[0] !== 'f:status' && !followTrail(live, trail),
    )
  );
}
