import { dig, isObject, type JsonObject } from '../core/json.ts';
import type { KubeObject } from './object.ts';

/** The spec of a Pod, or of the pods that a workload makes. */
export function podSpecOf(object: KubeObject): JsonObject | undefined {
  const spec =
    object.kind === 'Pod'
      ? object.spec
      : (dig(object, 'spec', 'template', 'spec') ?? dig(object, 'spec', 'jobTemplate', 'spec', 'template', 'spec'));
  return isObject(spec) && Array.isArray(spec.containers) ? spec : undefined;
}
