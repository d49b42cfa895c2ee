import type { Cluster } from '../cluster/cluster.ts';
import { type Located, locate, type Observed } from '../cluster/live-objects.ts';
import type { Examined } from '../compare/conclude.ts';
import type { Masker } from '../compare/masker.ts';
import type { Hook, Revision } from '../release/model.ts';
import { objectsOfHook } from '../release/revision.ts';

export interface LocatedHook extends Located {
  hook: Hook;
}

export interface ExaminedHook extends Examined {
  events: string[];
}

export async function locateHooks(cluster: Cluster, hooks: Hook[], namespace: string): Promise<LocatedHook[]> {
  const located = hooks.map(async (hook) =>
    (await locate(cluster, objectsOfHook(hook), namespace)).map((entry) => ({ ...entry, hook })),
  );
  return (await Promise.all(located)).flat();
}

/** A hook that did not run in this revision says nothing about the cluster: its object, if any, is an older one's. */
export async function hooksThatRan(cluster: Cluster, revision: Revision, masker: Masker): Promise<LocatedHook[]> {
  const located = await locateHooks(cluster, revision.hooks, revision.namespace);
  masker.learnObjects(located.map(({ object }) => object));
  return located.filter(({ hook, object }) => hook.phase && object.metadata.name);
}

export function examineHooks(hooks: (LocatedHook & Observed)[], examine: (hook: Observed) => Promise<Examined>) {
  return Promise.all(
    hooks.map(async (observed): Promise<ExaminedHook> => {
      const { events, deletePolicies, phase } = observed.hook;
      const examined = await examine(observed);
      const deletedByPolicy = deletePolicies.includes(phase === 'Failed' ? 'hook-failed' : 'hook-succeeded');
      return examined.state === 'missing' && deletedByPolicy
        ? { ...examined, events, reason: 'finished' }
        : { ...examined, events };
    }),
  );
}
