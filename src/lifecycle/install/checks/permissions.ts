// Asks the server whether this user may do all that Helm will.
import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { isForbidden, unless } from '../../../cluster/api-error.ts';
import type { Cluster } from '../../../cluster/cluster.ts';
import type { Located } from '../../../cluster/live-objects.ts';
import { CRDS, NAMESPACES, type Resource } from '../../../cluster/resource.ts';
import { groupBy, unique } from '../../../core/collections.ts';
import { dig } from '../../../core/json.ts';
import { survivesPruning } from '../../../drift/upgrade/changes.ts';
import { splitApiVersion } from '../../../manifest/object.ts';
import { driverResource } from '../../../release/records.ts';
import { deletesPredecessor, type ObservedHook } from '../hooks.ts';
import type { InstallPlan, Problem } from '../model.ts';
import { leavesAlone } from './rehearsal.ts';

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

function needsOf({ upgrade, steps }: Pick<InstallPlan, 'upgrade' | 'steps'>, hooks: ObservedHook[]): Need[] {
  const { request, targets, dropped, method } = upgrade;
  const updating = method.kind === 'replace' ? 'update' : 'patch';
  const creating = method.kind === 'apply' ? ['create', 'patch'] : ['create'];
  const needsCrds =
    steps.some(({ action }) => action === 'create-crd') ||
    (!upgrade.inspection && !request.chart.skipCrds && upgrade.crds.length > 0);
  return [
    ...['create', 'update'].map((verb) => need(verb, driverResource(), request.namespace)),
    ...(steps.some(({ action }) => action === 'create-namespace') ? [need('create', NAMESPACES)] : []),
    ...(needsCrds ? [need('create', CRDS)] : []),
    ...targets.flatMap((target) => {
      const sendsNothing = method.kind === 'patch' && leavesAlone(target, method);
      return (target.live ? (sendsNothing ? [] : [updating]) : creating).flatMap((verb) => needOn(verb, target));
    }),
    ...dropped.filter(({ live }) => live && !survivesPruning(live)).flatMap((entry) => needOn('delete', entry)),
    ...hooks.flatMap((entry) => {
      const deletes = deletesPredecessor(entry.hook) || entry.hook.deletePolicies.includes('hook-succeeded');
      const awaits = ['Job', 'Pod'].includes(entry.object.kind);
      return [...creating, ...(deletes ? ['delete'] : []), ...(awaits ? ['list', 'watch'] : [])].flatMap((verb) =>
        needOn(verb, entry),
      );
    }),
  ];
}

export async function findMissingPermissions(
  cluster: Cluster,
  plan: Pick<InstallPlan, 'upgrade' | 'steps'>,
  hooks: ObservedHook[],
): Promise<Problem[]> {
  // One question settles it for an administrator, and for a cluster that answers none.
  if (await isAllowed(cluster, EVERYTHING)) return [];
  const kindOf = ({ resource, group, namespace }: Need) =>
    `${[resource, group].filter(Boolean).join('.')}${namespace && ` in ${namespace}`}`;
  const alike = [...groupBy(needsOf(plan, hooks), (entry) => `${entry.verb} ${kindOf(entry)}`).values()];
  const denied = await Promise.all(
    alike.map(async (needs) => {
      if (await isAllowed(cluster, { ...(needs[0] as Need), name: undefined })) return [];
      // A role may name single objects.
      const answers = await Promise.all(needs.map((entry) => entry.name && isAllowed(cluster, entry)));
      return needs.filter((_, index) => !answers[index]);
    }),
  );
  return [...groupBy(denied.flat(), kindOf)].map(([kind, needs]) => ({
    id: 'forbidden',
    message: `forbidden: this user may not ${unique(needs.map(({ verb }) => verb)).join(', ')} ${kind}`,
    remedy: 'grant that, or use an identity that has it',
  }));
}

async function isAllowed(cluster: Cluster, resourceAttributes: Need): Promise<boolean> {
  const body: V1SelfSubjectAccessReview = {
    apiVersion: 'authorization.k8s.io/v1',
    kind: 'SelfSubjectAccessReview',
    spec: { resourceAttributes },
  };
  const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
  const review = await unless(isForbidden, cluster.requester.send({ method: 'POST', path, body, repeatable: true }));
  return review === undefined || dig(review, 'status', 'allowed') === true;
}
