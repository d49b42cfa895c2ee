// Where a container's environment variables come from.
import { storedDataOf } from '../../compare/server-rewrites.ts';
import { type Json, type JsonObject, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import { counterpartOf } from '../../manifest/volumes.ts';
import type { Surroundings } from '../surroundings.ts';

const SOURCE_KINDS = { configMap: 'ConfigMap', secret: 'Secret' };

/** The kubelet takes no variable from a ConfigMap's `binaryData`. */
export const variableDataOf = (config: KubeObject | undefined): JsonObject =>
  config?.kind === 'Secret' ? storedDataOf(config) : objectAt(config, 'data');

/** The entries of `envFrom`, in their order. */
export function variableSourcesOf(container: Json, namespace: string): { ref: ObjectRef; prefix: string }[] {
  return listAt(container, 'envFrom').flatMap((source) =>
    Object.entries(SOURCE_KINDS).flatMap(([field, kind]) => {
      const [name, prefix = ''] = [stringAt(source, `${field}Ref`, 'name'), stringAt(source, 'prefix')];
      return name ? { ref: { apiVersion: 'v1', kind, name, namespace }, prefix } : [];
    }),
  );
}

export interface Origin {
  ref: ObjectRef;
  key: string;
  /** Absent for a key that comes by `envFrom`. */
  keyRef?: Json;
}

/** Each variable, with the key that sets it, if one does. The last source wins, and `env` over all. */
export function originsOf(container: Json, namespace: string, get: (ref: ObjectRef) => KubeObject | undefined) {
  const origins = new Map<string, Origin | undefined>();
  for (const { ref, prefix } of variableSourcesOf(container, namespace))
    for (const key of Object.keys(variableDataOf(get(ref)))) origins.set(prefix + key, { ref, key });
  for (const entry of listAt(container, 'env')) {
    const [origin] = Object.entries(SOURCE_KINDS).flatMap(([field, kind]) => {
      const keyRef = own(own(entry, 'valueFrom'), `${field}KeyRef`);
      const [name, key = ''] = [stringAt(keyRef, 'name'), stringAt(keyRef, 'key')];
      return name ? { ref: { apiVersion: 'v1', kind, name, namespace }, key, keyRef } : [];
    });
    origins.set(stringAt(entry, 'name') ?? '', origin);
  }
  return origins;
}

function secretsByVariable(container: Json, namespace: string, surroundings: Surroundings) {
  const origins = [...originsOf(container, namespace, (ref) => surroundings.get(ref).found)];
  return new Map(origins.map(([name, origin]) => [name, origin?.ref.kind === 'Secret' ? origin.ref.name : undefined]));
}

/** Whether a variable that comes from a Secret in `before` comes from elsewhere in `after`. */
export function overridesVariable(before: KubeObject, after: KubeObject, surroundings: Surroundings): boolean {
  const { namespace = '' } = before.metadata;
  return containersOf(before).some((container) => {
    const next = secretsByVariable(counterpartOf(container, before, after) ?? null, namespace, surroundings);
    return [...secretsByVariable(container, namespace, surroundings)].some(
      ([name, secret]) => secret !== undefined && next.has(name) && next.get(name) !== secret,
    );
  });
}
