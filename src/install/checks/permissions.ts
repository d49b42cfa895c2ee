// Asks the server whether this user may do all that Helm will.
import { isAllowed } from '../../cluster/access-review.ts';
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Located } from '../../cluster/live-objects.ts';
import { CRDS, type Resource } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { isTask } from '../../manifest/kinds.ts';
import { splitApiVersion } from '../../manifest/object.ts';
import { keepPolicyOf } from '../../manifest/resource-policy.ts';
import { deletesPredecessor } from '../../release/hooks.ts';
import { driverResource } from '../../release/records.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { obstacle } from '../../risk/risk.ts';
import type { InstallPlan } from '../model.ts';

interface Need {
  verb: string;
  group: string;
  resource: string;
  namespace: string;
  name?: string;
}

const EVERYTHING: Need = { verb: '*', group: '*', resource: '*', namespace: '' };

function need(verb: string, { apiVersion, plural }: Resource, namespace = '', name?: string): Need {
  return { verb, group: splitApiVersion(apiVersion).group, resource: plural, namespace, name };
}

function needOn(verb: string, { resource, object: { metadata } }: Located): Need[] {
  return resource ? [need(verb, resource, metadata.namespace, verb === 'create' ? undefined : metadata.name)] : [];
}

function needsOf({ facts: { upgrade, hooks }, steps }: InstallPlan): Need[] {
  const { request, targets, dropped, method } = upgrade;
  const updating = method.kind === 'replace' ? 'update' : 'patch';
  const creating = method.kind === 'apply' ? ['create', 'patch'] : ['create'];
  const needsCrds = !upgrade.inspection && !request.chart.skipCrds && upgrade.crds.length > 0;

  return [
    ...['create', 'update'].map((verb) => need(verb, driverResource(), request.namespace)),
    ...steps.flatMap((step) =>
      step.action === 'create' || step.action === 'apply' ? need('create', step.resource) : [],
    ),
    ...(needsCrds ? [need('create', CRDS)] : []),
    ...targets.flatMap((target) => {
      const changing = method.kind === 'patch' && !target.prediction?.changes.length ? [] : [updating];
      const verbs = target.isRecreated ? ['delete', ...creating] : target.live ? changing : creating;
      return verbs.flatMap((verb) => needOn(verb, target));
    }),
    ...dropped.filter(({ live }) => live && !keepPolicyOf(live)).flatMap((entry) => needOn('delete', entry)),
    ...hooks.flatMap((entry) => {
      const deletes = deletesPredecessor(entry.hook) || entry.hook.deletePolicies.includes('hook-succeeded');
      const awaits = isTask(entry.object);
      return [...creating, ...(deletes ? ['delete'] : []), ...(awaits ? ['list', 'watch'] : [])].flatMap((verb) =>
        needOn(verb, entry),
      );
    }),
  ];
}

export async function findMissingPermissions(cluster: Cluster, plan: InstallPlan): Promise<Obstacle[]> {
  // One question settles it for an administrator, and for a cluster that answers none.
  if (await may(cluster, EVERYTHING)) return [];
  const kindOf = ({ resource, group, namespace }: Need) =>
    `${[resource, group].filter(Boolean).join('.')}${namespace && ` in ${namespace}`}`;
  const alike = [...groupBy(needsOf(plan), (entry) => `${entry.verb} ${kindOf(entry)}`).values()];
  const denied = await Promise.all(
    alike.map(async (needs) => {
      if (await may(cluster, { ...(needs[0] as Need), name: undefined })) return [];
      // A role may name single objects.
      const answers = await Promise.all(needs.map((entry) => entry.name && may(cluster, entry)));
      return needs.filter((_, index) => !answers[index]);
    }),
  );
  return [...groupBy(denied.flat(), kindOf)].map(([kind, needs]) =>
    obstacle(
      'forbidden',
      `forbidden: this user may not ${unique(needs.map(({ verb }) => verb)).join(', ')} ${kind}`,
      'grant that, or use an identity that has it',
    ),
  );
}

async function may(cluster: Cluster, need: Need): Promise<boolean> {
  return (await unless(isForbidden, isAllowed(cluster, need))) ?? true;
}
