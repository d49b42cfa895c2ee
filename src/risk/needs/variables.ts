// Where a container's environment variables come from.
import { type Json, listAt, stringAt } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import { counterpartOf } from '../../manifest/volumes.ts';
import type { Surroundings } from '../surroundings.ts';
import { keysOf } from './missing.ts';

const SOURCE_KINDS = { configMapRef: 'ConfigMap', secretRef: 'Secret' };

/** The entries of `envFrom`, in their order. */
export function variableSourcesOf(container: Json, namespace: string): { ref: ObjectRef; prefix: string }[] {
  return listAt(container, 'envFrom').flatMap((source) =>
    Object.entries(SOURCE_KINDS).flatMap(([field, kind]) => {
      const [name, prefix = ''] = [stringAt(source, field, 'name'), stringAt(source, 'prefix')];
      return name ? { ref: { apiVersion: 'v1', kind, name, namespace }, prefix } : [];
    }),
  );
}

/** Each variable, with the name of the Secret that sets it, if one does. The last source wins, and `env` over all. */
function secretsByVariable(container: Json, namespace: string, surroundings: Surroundings) {
  const secrets = new Map<string | undefined, string | undefined>();
  for (const { ref, prefix } of variableSourcesOf(container, namespace)) {
    const { found } = surroundings.get(ref);
    for (const key of found ? keysOf(found) : [])
      secrets.set(prefix + key, ref.kind === 'Secret' ? ref.name : undefined);
  }
  for (const entry of listAt(container, 'env'))
    secrets.set(stringAt(entry, 'name'), stringAt(entry, 'valueFrom', 'secretKeyRef', 'name'));
  return secrets;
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
