// A hook that the chart makes only for its tasks can still be read by another release's pods, or by anyone's.
import { isForbidden, unless } from '../cluster/api-error.ts';
import { cached, groupByEach } from '../core/collections.ts';
import type { KubeObject } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { NAMED_KINDS } from './hook-tasks.ts';
import type { LastingHook } from './lasting-hooks.ts';

const READERS = [
  ...['Deployment', 'StatefulSet', 'DaemonSet'].map((kind) => ({ apiVersion: 'apps/v1', kind })),
  { apiVersion: 'batch/v1', kind: 'CronJob' },
];

const usesIn = (workloads: KubeObject[]) =>
  groupByEach(
    workloads.flatMap((workload) => referencesOf(workload).map((reference) => ({ ...reference, workload }))),
    ({ kind, name }) => [`${kind}/${name}`],
  );

/** The releases of a namespace share its lists, and so their index. */
const indexes = new WeakMap<KubeObject[], ReturnType<typeof usesIn>>();

/** A live workload that reads the object, among those that this user may list. */
export async function liveReaderOf(
  snapshot: Snapshot,
  { kind, metadata }: KubeObject,
): Promise<LastingHook | undefined> {
  if (!NAMED_KINDS.includes(kind)) return undefined;
  const { name, namespace = '' } = metadata;
  const lists = READERS.map(async (reader) => {
    const resource = await snapshot.cluster.discovery.find(reader);
    const workloads = resource && (await unless(isForbidden, snapshot.list(resource, namespace)));
    return (workloads && cached(indexes, workloads, () => usesIn(workloads)).get(`${kind}/${name}`)) ?? [];
  });
  const uses = (await Promise.all(lists)).flat();
  const use = uses.find(({ optional }) => !optional) ?? uses[0];
  return use && { user: nameOf(use.workload, namespace), isNeeded: !use.optional };
}
