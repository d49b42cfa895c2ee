// Which workloads a Service selects.
import { isCustom } from '../../cluster/absence.ts';
import { groupBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { objectAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { podLabelsOf, selects } from '../../manifest/pod-spec.ts';

export const selectorOf = (service: KubeObject) => objectAt(service, 'spec', 'selector');

/** Whether the Service selects the pods of a workload, or those that an operator may make from a custom resource. */
export function isBehind(service: KubeObject, workload: KubeObject): boolean {
  const selector = selectorOf(service);
  if (workload.metadata.namespace !== service.metadata.namespace) return false;
  if (!isCustom(workload)) return selects(selector, podLabelsOf(workload));
  const holdsLabels = (value: Json | undefined): boolean =>
    typeof value === 'object' && (selects(selector, objectAt(value)) || Object.values(value ?? {}).some(holdsLabels));
  // Labels in a selector, as in a ServiceMonitor, only match pods and do not create any.
  return Object.entries(objectAt(workload.spec)).some(([key, value]) => !/selector$/i.test(key) && holdsLabels(value));
}

/** Gives those of `workloads` that are behind a Service, in their order. It tries only those with its rarest label. */
export function workloadsBehind(workloads: KubeObject[]): (service: KubeObject) => KubeObject[] {
  const pairsOf = (labels: object) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);
  const entries = workloads.map((workload, at) => ({ workload, at }));
  // A custom resource may hold its pods' labels anywhere.
  const custom = entries.filter(({ workload }) => isCustom(workload));
  const labelled = entries.flatMap((entry) =>
    isCustom(entry.workload) ? [] : pairsOf(podLabelsOf(entry.workload)).map((pair) => ({ ...entry, pair })),
  );
  const byLabel = groupBy(labelled, ({ pair }) => pair);
  return (service) => {
    const [rarest = []] = pairsOf(selectorOf(service))
      .map((pair) => byLabel.get(pair) ?? [])
      .sort((a, b) => a.length - b.length);
    return [...rarest, ...custom]
      .sort((a, b) => a.at - b.at)
      .map(({ workload }) => workload)
      .filter((workload) => isBehind(service, workload));
  };
}
