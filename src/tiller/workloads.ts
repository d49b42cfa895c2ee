import { isCustom } from '../cluster/absence.ts';
import { hasStatus, unless } from '../cluster/api-error.ts';
import { ENDPOINT_SLICES } from '../cluster/resource.ts';
import { type Json, listAt, objectAt, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { labelOf, nameOf } from '../manifest/object.ts';
import { podLabelsOf, podSpecOf, selects } from '../manifest/pod-spec.ts';
import type { Snapshot } from '../release/snapshot.ts';

const WORKLOAD_KINDS = [
  ['apps/v1', 'Deployment StatefulSet DaemonSet ReplicaSet'],
  ['batch/v1', 'CronJob Job'],
  ['v1', 'ReplicationController Pod'],
] as const;

/** All that runs pods in a namespace, or could. The ReplicaSets of a Deployment are left to that. */
export async function listWorkloads(snapshot: Snapshot, namespace: string): Promise<KubeObject[]> {
  const refs = WORKLOAD_KINDS.flatMap(([apiVersion, kinds]) => kinds.split(' ').map((kind) => ({ apiVersion, kind })));
  const lists = refs.map(async (ref) => {
    const resource = await snapshot.cluster.discovery.find(ref);
    return resource ? snapshot.list(resource, namespace) : [];
  });
  return (await Promise.all(lists))
    .flat()
    .filter(({ kind, metadata }) => kind !== 'ReplicaSet' || !metadata.ownerReferences?.length);
}

/** Whether its pods mount the Secret, or read it into their environment. */
export function usesSecret(workload: KubeObject, name: string): boolean {
  const mentions = (value: Json | undefined): boolean =>
    typeof value === 'object' &&
    Object.entries(value ?? {}).some(
      ([key, item]) =>
        (/secret/i.test(key) &&
          (item === name || [item, ...listAt(item)].some((ref) => stringAt(ref, 'name') === name))) ||
        mentions(item),
    );
  return mentions(podSpecOf(workload));
}

/** What stands behind a Service or can, other than what `isExcepted`. Rejects where some kind cannot be listed. */
export async function backendOf(
  snapshot: Snapshot,
  service: KubeObject,
  isExcepted = (_: KubeObject) => false,
): Promise<string | undefined> {
  const { name, namespace = '' } = service.metadata;
  const selector = objectAt(service, 'spec', 'selector');
  // Without a selector, whoever made it supplies its addresses, now or later.
  if (Object.keys(selector).length === 0)
    return stringAt(service, 'spec', 'externalName') ?? 'endpoints that are set by hand';
  const slices = await snapshot.list(ENDPOINT_SLICES, namespace, {
    labelSelector: `kubernetes.io/service-name=${name}`,
  });
  const byHand = slices.find(
    (slice) => !labelOf(slice, 'endpointslice.kubernetes.io/managed-by')?.endsWith('controller.k8s.io'),
  );
  if (byHand) return nameOf(byHand);

  const isSelected = (value: Json | undefined): boolean =>
    typeof value === 'object' && (selects(selector, objectAt(value)) || Object.values(value ?? {}).some(isSelected));
  const workload = (await listWorkloads(snapshot, namespace)).find(
    (other) => !other.metadata.deletionTimestamp && !isExcepted(other) && selects(selector, podLabelsOf(other)),
  );
  if (workload) return nameOf(workload);
  // An operator may make such pods from a custom resource, as from a Rollout that is scaled to zero.
  const { resources } = await snapshot.cluster.discovery.all();
  const kinds = resources.filter(
    (resource) =>
      resource.namespaced && isCustom(resource) && ['list', 'create'].every((verb) => resource.verbs?.includes(verb)),
  );
  const lists = await Promise.all(
    kinds.map((kind) => unless((error) => hasStatus(error, 404), snapshot.list(kind, namespace))),
  );
  const custom = lists.flat().find((other) => other && valuesWithPodLabels(other).some(isSelected));
  return custom && nameOf(custom);
}

/** A selector, as in a monitor or a policy, makes no pods. */
function valuesWithPodLabels({ spec }: KubeObject): (Json | undefined)[] {
  return Object.entries(objectAt(spec)).flatMap(([key, value]) => (/selector$/i.test(key) ? [] : [value]));
}
