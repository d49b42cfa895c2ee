// `managedFields` spells a manager's fields as the API version has them through which it wrote. The server converts an
// object before it compares owners, and we cannot.
import { followTrail, trailsIn } from '../../compare/field-sets.ts';
import { objectAt } from '../../core/json.ts';
import type { KubeObject, ManagedFieldsEntry } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';

const targetFieldIn = (apiVersion: unknown) =>
  apiVersion === 'autoscaling/v1' ? 'f:targetCPUUtilizationPercentage' : 'f:metrics';

/** The entry as the version of `object` spells it, where that is known. An autoscaler's versions differ in their target. */
export function respelled(entry: ManagedFieldsEntry, object: KubeObject): ManagedFieldsEntry {
  const { apiVersion } = object;
  if (groupKind(object) !== 'HorizontalPodAutoscaler.autoscaling' || (entry.apiVersion ?? apiVersion) === apiVersion)
    return entry;
  const { [targetFieldIn(entry.apiVersion)]: target, ...rest } = objectAt(entry.fieldsV1, 'f:spec');
  const spec = target ? { ...rest, [targetFieldIn(apiVersion)]: target } : rest;
  const fieldsV1 = Object.keys(spec).length > 0 ? { ...entry.fieldsV1, 'f:spec': spec } : entry.fieldsV1;
  return { ...entry, apiVersion, fieldsV1 };
}

/** Whether the entry lists a field that only its own version has, and so may own any field of `live`. */
export function isUnmapped({ apiVersion, fieldsV1 = {} }: ManagedFieldsEntry, live: KubeObject): boolean {
  return (
    (apiVersion ?? live.apiVersion) !== live.apiVersion &&
    trailsIn(fieldsV1).some(
      (trail) => trail[0] !== 'f:metadata' && trail[0] !== 'f:status' && !followTrail(live, trail),
    )
  );
}
