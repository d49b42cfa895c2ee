// Which workloads a Service selects, and which pods a workload.
import { isCustom } from '../../cluster/absence.ts';
import { oncePerObject } from '../../core/collections.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { objectAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { matchesSelector, podLabelsOf, selects } from '../../manifest/pod-spec.ts';
import { indexByLabels } from './label-index.ts';

export const selectorOf = (service: KubeObject) => objectAt(service, 'spec', 'selector');

const mapsIn = (value: Json | undefined): JsonObject[] =>
  value && typeof value === 'object' ? [objectAt(value), ...Object.values(value).flatMap(mapsIn)] : [];

/** The labels of a workload's pods. A custom resource may hold them anywhere, so each of its maps counts. */
export function possiblePodLabelsOf(workload: KubeObject): JsonObject[] {
  if (!isCustom(workload)) return [podLabelsOf(workload)];
  // Labels in a selector, as in a ServiceMonitor, only match pods and do not create any.
  return Object.entries(objectAt(workload.spec)).flatMap(([key, value]) =>
    /selector$/i.test(key) ? [] : mapsIn(value),
  );
}

/** Whether the Service selects the pods of a workload, or those that an operator may make from a custom resource. */
export function isBehind(service: KubeObject, workload: KubeObject): boolean {
  const isBeside = workload.metadata.namespace === service.metadata.namespace;
  return isBeside && possiblePodLabelsOf(workload).some((labels) => selects(selectorOf(service), labels));
}

/** Gives those of `workloads` that are behind a Service, in their order. */
export function workloadsBehind(workloads: KubeObject[]): (service: KubeObject) => KubeObject[] {
  const labelled = indexByLabels(workloads, possiblePodLabelsOf);
  return (service) => {
    const selector = selectorOf(service);
    return Object.keys(selector).length > 0 ? labelled(selector).filter((one) => isBehind(service, one)) : [];
  };
}

const labelsOf = ({ metadata }: KubeObject) => objectAt(metadata, 'labels');
const indexOfPods = oncePerObject((pods: KubeObject[]) => indexByLabels(pods, (pod) => [labelsOf(pod)]));

/** Those of `pods`, or of ReplicaSets, that a workload's selector matches. */
export const podsSelectedBy = (selector: JsonObject, pods: KubeObject[]) =>
  indexOfPods(pods)(objectAt(selector, 'matchLabels')).filter((pod) => matchesSelector(selector, labelsOf(pod)));
