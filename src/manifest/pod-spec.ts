import { dig, isObject, type JsonObject, own } from '../core/json.ts';
import type { KubeObject } from './object.ts';

/** The spec of a Pod, or of the pods that a workload makes. */
export function podSpecOf(object: KubeObject): JsonObject | undefined {
  const spec =
    object.kind === 'Pod'
      ? object.spec
      : (dig(object, 'spec', 'template', 'spec') ?? dig(object, 'spec', 'jobTemplate', 'spec', 'template', 'spec'));
  return isObject(spec) && Array.isArray(spec.containers) ? spec : undefined;
}

/** As for a Service, an empty selector selects nothing. */
export function selects(selector: JsonObject, labels: JsonObject): boolean {
  const terms = Object.entries(selector);
  return terms.length > 0 && terms.every(([key, value]) => own(labels, key) === value);
}

export function selectorText(selector: JsonObject): string {
  return Object.entries(selector)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}
