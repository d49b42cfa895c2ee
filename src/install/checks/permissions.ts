// Asks the server whether this user may do all that Helm will.

import { isAllowed } from '../../cluster/access-review.ts';
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Located } from '../../cluster/live-objects.ts';
import { CRDS, PODS, REPLICA_SETS, type Resource } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import type { Helm } from '../../helm/helm.ts';
import { isCrd, isJobOrPod } from '../../manifest/kinds.ts';
import { groupKind, splitApiVersion } from '../../manifest/object.ts';
import { outlivesPruning } from '../../preview/effects.ts';
import { sendsCrds } from '../../preview/extras.ts';
import { deletesPredecessor } from '../../release/hooks.ts';
import { MAX_HISTORY } from '../../release/next-record.ts';
import { driverResource } from '../../release/records.ts';
import { type Obstacle, obstacle } from '../../risk/risk.ts';
import type { InstallContext, InstallPlan } from '../model.ts';
import { isSkippedByHelm } from './dry-run.ts';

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
      `grant that, or use an identity that has it${needs.every(({ isForWatcher }) => isForWatcher) ? '; or pass --wait=legacy, under which Helm polls instead' : ''}`,
    ),
  );
}

async function may(cluster: Cluster, need: NeededPermission): Promise<boolean> {
  return (await unless(isForbidden, isAllowed(cluster, need))) ?? true;
}

interface NeededPermission {
  verb: string;
  group: string;
  resource: string;
  namespace: string;
  name?: string;
  /** Only Helm 4's watcher needs this permission, so --wait=legacy avoids it. */
  isForWatcher?: boolean;
}

const WATCHING = ['list', 'watch'];
/** What Helm lists to judge a workload: pkg/kube/ready.go when it polls, and kstatus' readers when it watches. */
const LISTED_FOR = new Map([
  ['Deployment.apps', { polling: [REPLICA_SETS], watching: [REPLICA_SETS, PODS] }],
  ['StatefulSet.apps', { polling: [], watching: [PODS] }],
  ['ReplicaSet.apps', { polling: [PODS], watching: [PODS] }],
  ['ReplicationController', { polling: [PODS], watching: [] }],
]);

function need(verb: string, { apiVersion, plural }: Resource, namespace = '', name?: string): NeededPermission {
  return { verb, group: splitApiVersion(apiVersion).group, resource: plural, namespace, name };
}

function needOn(verb: string, { resource, object: { metadata } }: Located): NeededPermission[] {
  return resource ? [need(verb, resource, metadata.namespace, verb === 'create' ? undefined : metadata.name)] : [];
}

async function needsOfWrites({
  facts: { upgrade, hooks },
  steps,
  revision,
  helmStep,
}: InstallPlan): Promise<NeededPermission[]> {
  const { request, targets, dropped, method } = upgrade;
  const updating = method.kind === 'replace' ? 'update' : 'patch';
  const creating = method.kind === 'apply' ? ['create', 'patch'] : ['create'];
  const { historyMax = MAX_HISTORY.helm } = helmStep.options;
  const prunesHistory = upgrade.inspection && historyMax > 0 && revision > historyMax;

  return [
    ...['create', 'update', ...(prunesHistory ? ['delete'] : [])].map((verb) =>
      need(verb, driverResource(), request.namespace),
    ),
    ...steps.flatMap((step) => (step.action === 'create' ? need('create', step.resource) : [])),
    ...steps.flatMap((step) =>
      step.action === 'apply' ? [...(step.live ? [] : needOn('create', step)), ...needOn('patch', step)] : [],
    ),
    ...((await sendsCrds(upgrade)) ? creating.map((verb) => need(verb, CRDS)) : []),
    ...targets.flatMap((target) => {
      const changing = isSkippedByHelm(target, method) ? [] : [updating];
      const verbs = target.isRecreated
        ? ['delete', ...creating, ...(target.interim ? changing : [])]
        : target.live
          ? changing
          : creating;
      return verbs.flatMap((verb) => needOn(verb, target));
    }),
    ...dropped
      .filter(({ live }) => live && !outlivesPruning(upgrade, live))
      .flatMap((entry) => needOn('delete', entry)),
    ...hooks.flatMap((entry) => {
      const deletes =
        deletesPredecessor(entry.hook) ||
        (entry.hook.deletePolicies.includes('hook-succeeded') && !isCrd(entry.object));
      return [...creating, ...(deletes ? ['delete'] : [])].flatMap((verb) => needOn(verb, entry));
    }),
  ];
}

async function needsOfWaiting(
  helm: Helm,
  { facts: { upgrade, hooks, runsHooks, helmAwaitsCrds }, helmStep }: InstallPlan,
): Promise<NeededPermission[]> {
  const { wait, waitsByPolling } = helmStep.options;
  const watches = !(wait && waitsByPolling) && (await helm.behaves('watches'));
  const awaited = wait ? upgrade.targets : [];
  const asWatchers = (needs: NeededPermission[]) => needs.map((entry) => ({ ...entry, isForWatcher: true }));
  const listedFor = (way: 'polling' | 'watching') =>
    awaited.flatMap(({ object }) =>
      (LISTED_FOR.get(groupKind(object))?.[way] ?? []).map((kind) => need('list', kind, object.metadata.namespace)),
    );
  // Helm watches a hook's Job or Pod by name, even where it polls for everything else.
  const tasks = hooks.filter(({ object }) => isJobOrPod(object));
  const always = [
    ...WATCHING.flatMap((verb) => tasks.flatMap((entry) => needOn(verb, entry))),
    ...(watches ? [] : listedFor('polling')),
  ];
  if (!watches) return always;

  const watching = (entries: Located[], everywhere = false) =>
    entries.flatMap(({ resource, object }) =>
      resource ? WATCHING.map((verb) => need(verb, resource, everywhere ? '' : object.metadata.namespace)) : [],
    );
  const isSpread = unique(awaited.map(({ object }) => object.metadata.namespace)).length > 1;
  return [
    ...always,
    ...listedFor('polling').filter(({ resource }) => resource === REPLICA_SETS.plural),
    ...asWatchers([
      ...watching(runsHooks ? [] : hooks),
      ...watching(awaited, isSpread && (await helm.behaves('watchesClusterWide'))),
      ...listedFor('watching'),
      ...(helmAwaitsCrds ? WATCHING.map((verb) => need(verb, CRDS)) : []),
    ]),
  ];
}

async function neededPermissions(helm: Helm, plan: InstallPlan): Promise<NeededPermission[]> {
  return [...(await needsOfWrites(plan)), ...(await needsOfWaiting(helm, plan))];
}
