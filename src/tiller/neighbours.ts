import type { Cluster } from '../cluster/cluster.ts';
import { type Json, listAt, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';

const WORKLOAD_KINDS = [
  ['apps/v1', 'Deployment StatefulSet DaemonSet ReplicaSet'],
  ['batch/v1', 'CronJob Job'],
  ['v1', 'ReplicationController Pod'],
] as const;

/** All that runs pods in a namespace, or could. The ReplicaSets of a Deployment are left to that. */
export async function listWorkloads(cluster: Cluster, namespace: string): Promise<KubeObject[]> {
  const refs = WORKLOAD_KINDS.flatMap(([apiVersion, kinds]) => kinds.split(' ').map((kind) => ({ apiVersion, kind })));
  const lists = refs.map(async (ref) => {
    const resource = await cluster.discovery.find(ref);
    return resource ? cluster.list(resource, namespace) : [];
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
