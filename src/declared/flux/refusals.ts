// Why the server will refuse one of Flux's own objects. kustomize-controller then applies nothing of its Kustomization.
import type { Shape } from '../../compare/shape.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { findRefusedValues } from '../../preview/prediction/refused-values.ts';
import { findSchemaViolations } from '../../preview/prediction/validation.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { FieldFault } from '../../risk/failures.ts';
import type { Merge } from './merge.ts';
import { FLUX_KINDS, isAmong, isSameSpec, keyOfObject, specOf } from './objects.ts';

/** By the key of each object that the merge adds or changes, and that the server will refuse. */
export async function refusalsIn(snapshot: Snapshot, merge: Merge): Promise<Map<string, string>> {
  const found = [...merge.declarations].map(
    async ([key, { object, heldBack, unknown }]): Promise<[string, string][]> => {
      const live = merge.live.objects.get(key);
      const isAsLive = live?.apiVersion === object.apiVersion && isSameSpec(specOf(live), specOf(object));
      if (heldBack || unknown || isAsLive || !isAmong(FLUX_KINDS, object)) return [];
      const refusal = await refusalOf(snapshot, object);
      return refusal ? [[key, refusal]] : [];
    },
  );
  return new Map((await Promise.all(found)).flat());
}

async function refusalOf({ cluster, schemas, masker }: Snapshot, object: KubeObject): Promise<string | undefined> {
  const resource = await cluster.discovery.find(object);
  const name = keyOfObject(object);
  // The same merge may bring the CRD of a source, as when it upgrades Flux.
  if (resource?.apiVersion !== object.apiVersion)
    return object.kind === 'HelmRelease'
      ? `the cluster does not serve ${object.apiVersion}, in which ${name} is written`
      : undefined;
  const shape = await schemas.shapeOf(resource);
  const faults = (shape ? schemaFaultsIn(object, shape) : []).map(
    ({ path, message }) => `${masker.path(path)} ${message}`,
  );
  return faults.length > 0 ? `the server will refuse ${name}, since ${faults.join(', and ')}` : undefined;
}

export function schemaFaultsIn(object: KubeObject, shape: Shape): FieldFault[] {
  const patch = { kind: 'patch', forceConflicts: false, takesOver: false } as const;
  return [
    ...findSchemaViolations(object, shape).undeclared.map((path) => ({ path, message: 'is not in its schema' })),
    ...findRefusedValues({ next: object, stored: object }, patch, shape).flatMap(([, faults]) => faults),
  ];
}
