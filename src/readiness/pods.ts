// Reads a workload's current pods, and the events of an object.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { EVENTS, PODS, REPLICA_SETS } from '../cluster/resource.ts';
import { cached, compareText } from '../core/collections.ts';
import { objectAt, stringAt } from '../core/json.ts';
import { annotationOf, type KubeObject, labelOf } from '../manifest/object.ts';
import { selectorText } from '../manifest/pod-spec.ts';
import { runsPods } from './verdict.ts';

export interface Pods {
  /** What creates the pods: a Deployment's newest ReplicaSet, or else the workload itself. */
  controller: KubeObject;
  /** The pods of the current template, newest first. Crashes of older pods say nothing about the new template. */
  pods: KubeObject[];
}

const DEPLOYMENT_REVISION = 'deployment.kubernetes.io/revision';

/** Rejects with a 403 where the pods may not be listed. */
export async function podsOf(cluster: Cluster, workload: KubeObject): Promise<Pods> {
  if (!runsPods(workload)) return { controller: workload, pods: [] };
  if (workload.kind === 'Pod') return { controller: workload, pods: [workload] };
  const namespace = workload.metadata.namespace ?? '';
  const options = { labelSelector: selectorOf(workload) };
  const [pods, replicaSets] = await Promise.all([
    cluster.list(PODS, namespace, options),
    workload.kind === 'Deployment' ? cluster.list(REPLICA_SETS, namespace, options) : [],
  ]);
  return currentPods(workload, dependantsAmong([...pods, ...replicaSets]));
}

/** Indexes the objects by owner. The result gives the objects that an owner owns. */
export function dependantsAmong(objects: KubeObject[]): (owner: KubeObject) => KubeObject[] {
  const byOwner = new Map<string | undefined, KubeObject[]>();
  for (const object of objects)
    for (const { uid } of object.metadata.ownerReferences ?? []) cached(byOwner, uid, () => []).push(object);
  return ({ metadata }) => byOwner.get(metadata.uid) ?? [];
}

export function currentPods(workload: KubeObject, dependantsOf: (owner: KubeObject) => KubeObject[]): Pods {
  if (workload.kind === 'Pod') return { controller: workload, pods: [workload] };
  const revision = annotationOf(workload, DEPLOYMENT_REVISION);
  const controller =
    dependantsOf(workload).find(
      (set) => set.kind === 'ReplicaSet' && annotationOf(set, DEPLOYMENT_REVISION) === revision,
    ) ?? workload;
  const current = dependantsOf(controller).filter(
    (pod) => pod.kind === 'Pod' && !pod.metadata.deletionTimestamp && hasTemplateOf(workload, pod),
  );
  return {
    controller,
    pods: current.sort((a, b) => compareText(b.metadata.creationTimestamp ?? '', a.metadata.creationTimestamp ?? '')),
  };
}

function hasTemplateOf(workload: KubeObject, pod: KubeObject): boolean {
  // A StatefulSet's old pods count too: it does not replace a pod that is not ready, so one can block the rollout.
  if (workload.kind !== 'DaemonSet' || stringAt(workload, 'spec', 'updateStrategy', 'type') === 'OnDelete') return true;
  return labelOf(pod, 'pod-template-generation') === annotationOf(workload, 'deprecated.daemonset.template.generation');
}

/** The selector only shortens the list. Owner references decide which pods are the workload's. */
function selectorOf(workload: KubeObject): string {
  const selector = objectAt(workload, 'spec', 'selector');
  return selectorText(workload.kind === 'ReplicationController' ? selector : objectAt(selector, 'matchLabels'));
}

/** Oldest first; none where they may not be read. */
export async function eventsOf(cluster: Cluster, { metadata }: KubeObject): Promise<KubeObject[]> {
  const fieldSelector = `involvedObject.uid=${metadata.uid}`;
  const events = await unless(isForbidden, cluster.list(EVENTS, metadata.namespace ?? 'default', { fieldSelector }));
  return oldestFirst(events ?? []);
}

export function oldestFirst(events: KubeObject[]): KubeObject[] {
  return events.toSorted((a, b) => compareText(timeOf(a), timeOf(b)));
}

function timeOf(event: KubeObject): string {
  return stringAt(event, 'lastTimestamp') ?? stringAt(event, 'eventTime') ?? '';
}
