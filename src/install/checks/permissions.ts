// Asks the server whether this user may do all that Helm will.
import { isAllowed } from '../../cluster/access-review.ts';
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { groupBy, unique } from '../../core/collections.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { obstacle } from '../../risk/risk.ts';
import type { InstallContext, InstallPlan } from '../model.ts';
import type { NeededPermission } from './needed-permissions.ts';
import { neededPermissions } from './needed-permissions.ts';

const EVERYTHING: NeededPermission = { verb: '*', group: '*', resource: '*', namespace: '' };

export async function findMissingPermissions(
  { snapshot: { cluster }, helm }: InstallContext,
  plan: InstallPlan,
): Promise<Obstacle[]> {
  // One request is enough for an administrator, and for a cluster that forbids access reviews.
  if (await may(cluster, EVERYTHING)) return [];
  const all = await neededPermissions(helm, plan);
  const kindOf = ({ resource, group, namespace }: NeededPermission) =>
    `${[resource, group].filter(Boolean).join('.')}${namespace && ` in ${namespace}`}`;
  const alike = [...groupBy(all, (entry) => `${entry.verb} ${kindOf(entry)}`).values()];
  const denied = await Promise.all(
    alike.map(async (needs) => {
      if (await may(cluster, { ...(needs[0] as NeededPermission), name: undefined })) return [];
      // A role may name single objects.
      const answers = await Promise.all(needs.map((entry) => entry.name && may(cluster, entry)));
      return needs.filter((_, index) => !answers[index]);
    }),
  );
  return [...groupBy(denied.flat(), kindOf)].map(([kind, needs]) =>
    obstacle(
      'forbidden',
      `forbidden: this user may not ${unique(needs.map(({ verb }) => verb)).join(', ')} ${kind}`,
      `grant that, or use an identity that has it${needs.every(({ isWatchers }) => isWatchers) ? '; or pass --wait=legacy, under which Helm polls instead' : ''}`,
    ),
  );
}

async function may(cluster: Cluster, need: NeededPermission): Promise<boolean> {
  return (await unless(isForbidden, isAllowed(cluster, need))) ?? true;
}
