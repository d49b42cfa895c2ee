// The permissions that Helm will need, for its writes and for its way of waiting.
import type { Located } from '../../cluster/live-objects.ts';
import { CRDS, PODS, REPLICA_SETS, type Resource } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import type { Helm } from '../../helm/helm.ts';
import { isCrd, isJobOrPod } from '../../manifest/kinds.ts';
import { groupKind, splitApiVersion } from '../../manifest/object.ts';
import { outlivesPruning } from '../../preview/effects.ts';
import { sendsCrds } from '../../preview/extras.ts';
import { deletesPredecessor } from '../../release/hooks.ts';
import { driverResource } from '../../release/records.ts';
import type { InstallPlan } from '../model.ts';
import { isSkippedByHelm } from './dry-run.ts';

export interface NeededPermission {
  verb: string;
  group: string;
  resource: string;
  namespace: string;
  name?: string;
  /** Only Helm 4's watcher needs this permission, so --wait=legacy avoids it. */
  isWatchers?: boolean;
}

const REVISIONS_KEPT = 10;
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
  const { historyMax = REVISIONS_KEPT } = helmStep.options;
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
      const verbs = target.isRecreated ? ['delete', ...creating] : target.live ? changing : creating;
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
  const asWatchers = (needs: NeededPermission[]) => needs.map((entry) => ({ ...entry, isWatchers: true }));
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

export async function neededPermissions(helm: Helm, plan: InstallPlan): Promise<NeededPermission[]> {
  return [...(await needsOfWrites(plan)), ...(await needsOfWaiting(helm, plan))];
}
