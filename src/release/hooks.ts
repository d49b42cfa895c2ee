// When a hook runs, and what Helm deletes for it.
import type { Cluster } from '../cluster/cluster.ts';
import type { Located } from '../cluster/live-objects.ts';
import { locate } from '../cluster/live-objects.ts';
import { compareText } from '../core/collections.ts';
import { isCrd } from '../manifest/kinds.ts';
import { identityOf, type KubeObject, labelOf } from '../manifest/object.ts';
import type { Hook, RecordFormat } from './model.ts';
import type { HookObject } from './revision.ts';

export interface LocatedHook extends Located, HookObject {}

export async function locateHooks(cluster: Cluster, hooks: HookObject[], namespace: string): Promise<LocatedHook[]> {
  const located = await locate(
    cluster,
    hooks.map(({ object }) => object),
    namespace,
  );
  return located.map((entry, index) => ({ ...(hooks[index] as HookObject), ...entry }));
}

/** The hooks of one event, in Helm's order. */
export function hooksOfEvent<T extends HookObject>(hooks: T[], event: string): T[] {
  return hooks
    .filter(({ hook }) => hook.events.includes(event))
    .sort((a, b) => a.hook.weight - b.hook.weight || compareText(a.hook.name, b.hook.name));
}

/** The hooks whose client-side create meets what an earlier hook of the same operation has left. */
export function hooksCreatedTwice<T extends HookObject>(hooks: T[], operation: string): T[] {
  const named = hooks.filter(({ object }) => object.metadata.name);
  const left = new Set<string>();
  const blocked = new Set<T>();
  for (const event of [`pre-${operation}`, `post-${operation}`]) {
    const due = hooksOfEvent(named, event);
    for (const entry of due) {
      if (left.has(identityOf(entry.object)) && !deletesPredecessor(entry.hook)) blocked.add(entry);
      left.add(identityOf(entry.object));
    }
    for (const { hook, object } of due)
      if (hook.deletePolicies.includes('hook-succeeded') && !isCrd(object)) left.delete(identityOf(object));
  }
  return [...blocked];
}

/**
 * Whether Helm deletes the hook's earlier object before it runs the hook. It never deletes a CRD, and only Helm 3 and 4
 * do so by default.
 */
export function deletesPredecessor({ kind, deletePolicies }: Hook, storage: RecordFormat = 'helm3'): boolean {
  const isByDefault = storage === 'helm3' && deletePolicies.length === 0;
  return kind !== 'CustomResourceDefinition' && (isByDefault || deletePolicies.includes('before-hook-creation'));
}

export const runsOnUpgrade = ({ hook }: { hook: Hook }) => hook.events.some((event) => event.endsWith('-upgrade'));

/** The release that a hook's labels name, by the conventions of charts. */
export const instanceOf = (live: KubeObject) => labelOf(live, 'app.kubernetes.io/instance') ?? labelOf(live, 'release');
