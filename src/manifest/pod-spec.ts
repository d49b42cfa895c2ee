import type { Json } from '../core/json.ts';
import { dig, isObject, type JsonObject, listAt, objectAt, own } from '../core/json.ts';
import type { FieldPath } from './field-path.ts';
import type { KubeObject } from './object.ts';
import { groupKind } from './object.ts';

export function podSpecPathOf(object: KubeObject): string[] {
  if (object.kind === 'Pod') return ['spec'];
  return dig(object, 'spec', 'jobTemplate')
    ? ['spec', 'jobTemplate', 'spec', 'template', 'spec']
    : ['spec', 'template', 'spec'];
}

/** The spec of a Pod, or of the pods that a workload makes. */
export function podSpecOf(object: KubeObject): JsonObject | undefined {
  const spec = dig(object, ...podSpecPathOf(object));
  return isObject(spec) && Array.isArray(spec.containers) ? spec : undefined;
}

export function containersOf(object: KubeObject | undefined): Json[] {
  const spec = object && podSpecOf(object);
  return [...listAt(spec, 'initContainers'), ...listAt(spec, 'containers')];
}

/** Matches a plain selector, such as a Service's. An empty one selects nothing. */
export function selects(selector: JsonObject, labels: JsonObject): boolean {
  const terms = Object.entries(selector);
  return terms.length > 0 && terms.every(([key, value]) => own(labels, key) === value);
}

export function selectorText(selector: JsonObject): string {
  return Object.entries(selector)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}

/** Matches a selector with `matchLabels` and `matchExpressions`. An empty one selects everything. */
export function matchesSelector(selector: JsonObject, labels: JsonObject): boolean {
  const holds = (term: Json) => {
    const value = own(labels, String(own(term, 'key')));
    const isAmong = value !== undefined && listAt(term, 'values').includes(value);
    const outcomes = { In: isAmong, NotIn: !isAmong, Exists: value !== undefined, DoesNotExist: value === undefined };
    return own(outcomes, String(own(term, 'operator'))) === true;
  };
  return (
    Object.entries(objectAt(selector, 'matchLabels')).every(([key, value]) => own(labels, key) === value) &&
    listAt(selector, 'matchExpressions').every(holds)
  );
}

export function podLabelsOf(workload: KubeObject): JsonObject {
  return objectAt(workload, ...podSpecPathOf(workload).slice(0, -1), 'metadata', 'labels');
}

const ROLLS_ITS_PODS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'Rollout.argoproj.io'];

/** False for a workload that is scaled to zero. */
export const hasPods = (workload: KubeObject | undefined) => dig(workload, 'spec', 'replicas') !== 0;

type Changes = { path: FieldPath }[];

/** Whether these changes give the running pods of the workload a new template. `workload` is the state after them. */
export function outdatesPods(workload: KubeObject, changes: Changes): boolean {
  return (
    ROLLS_ITS_PODS.includes(groupKind(workload)) &&
    hasPods(workload) &&
    changes.some(({ path }) => path[0] === 'spec' && path[1] === 'template')
  );
}

export type RolloutBlocker = 'paused' | 'OnDelete' | 'partition';

/** The setting that keeps the workload from replacing any outdated pod. */
export function rolloutBlockerOf({ spec }: KubeObject): RolloutBlocker | undefined {
  if (dig(spec, 'paused') === true) return 'paused';
  const partition = Number(dig(spec, 'updateStrategy', 'rollingUpdate', 'partition'));
  if (partition >= Number(dig(spec, 'replicas') ?? 1)) return 'partition';
  return dig(spec, 'updateStrategy', 'type') === 'OnDelete' ? 'OnDelete' : undefined;
}

export function restartsPods(workload: KubeObject, changes: Changes): boolean {
  return outdatesPods(workload, changes) && !rolloutBlockerOf(workload);
}
