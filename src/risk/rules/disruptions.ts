// Finds objects that are deleted or recreated, pods that restart, and Secrets that are rotated.
import { isCustom } from '../../cluster/absence.ts';
import { CLAIMS } from '../../cluster/resource.ts';
import { dig } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { claimsOfStatefulSet, isJobOrPod, operatorsFinalizers } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import type { RolloutBlocker } from '../../manifest/pod-spec.ts';
import { hasPods, outdatesPods, podSpecOf, restartsPods, rolloutBlockerOf } from '../../manifest/pod-spec.ts';
import { volumesOf } from '../../manifest/volumes.ts';
import { changesIn, deletedBy, isPassingHook } from '../effect.ts';
import { costOfRecreating } from '../failures.ts';
import { type LeftBehind, leftBehind, rollsEveryPod } from '../left-behind.ts';
import { hasRunningPods } from '../needs/pod-admission.ts';
import { claimsLeftBehind } from '../needs/stranded.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Surroundings } from '../surroundings.ts';

const DELETED: Cause<object> = { id: 'deleted', message: () => 'is deleted' };

/** Helm deletes what a chart drops before anything new is ready, so a renamed workload has a gap. */
const WORKLOAD_DELETED: Cause<{ isRunning: boolean; claims: KubeObject[] }> = {
  id: 'deleted',
  ruling: (_, { command }) => (command === 'delete' ? undefined : 'warning'),
  message: ({ isRunning, claims }, wording) =>
    `is deleted${isRunning ? ', and all its pods stop at once' : ''}${claims.length > 0 ? `; its data stays behind in ${wording.names(claims)}` : ''}`,
};

/** A finalizer is how an operator removes what a resource stands for, such as a database, a topic or a bucket. */
const FINALIZED: Cause<{ finalizers: string[] }> = {
  id: 'deleted',
  ruling: (_, { command }) => (command === 'delete' ? undefined : 'warning'),
  message: ({ finalizers }, wording) =>
    `is deleted, and its operator may then delete what it stands for (finalizer ${wording.some(finalizers)})`,
};

function deletionOf(live: KubeObject, claims: KubeObject[], orphans?: boolean): Risk {
  const finalizers = isCustom(live) ? operatorsFinalizers(live) : [];
  if (finalizers.length > 0) return riskOf(FINALIZED, live, { finalizers });
  const isRunning = hasPodsToStop(live) && !orphans;
  return isRunning || claims.length > 0
    ? riskOf(WORKLOAD_DELETED, live, { isRunning, claims })
    : riskOf(DELETED, live, {});
}

const hasReadyPods = ({ status }: KubeObject) => Number(dig(status, 'readyReplicas') ?? dig(status, 'numberReady')) > 0;

const isRunningTask = (live: KubeObject) =>
  isJobOrPod(live) && (dig(live, 'status', 'phase') === 'Running' || Number(dig(live, 'status', 'active')) > 0);

/** Pods that are not ready at this moment stop all the same. */
const hasPodsToStop = (live: KubeObject) =>
  hasReadyPods(live) || (podSpecOf(live) !== undefined && hasRunningPods(live)) || isRunningTask(live);

const RECREATED: Cause<{ live: KubeObject; orphans: boolean }> = {
  id: 'recreated',
  // Orphaned pods run on.
  ruling: ({ orphans }) => (orphans ? 'note' : 'warning'),
  message: ({ live, orphans }) => `is deleted and made anew: ${costOfRecreating(live, orphans)}`,
};

const LEFT_BEHIND: Cause<LeftBehind> = {
  id: 'unexpected',
  message: ({ stays }) => stays,
  remedy: ({ remedy }) => `afterwards, ${remedy}`,
};

function leftBehindBy(before: KubeObject, after: KubeObject, restarts: boolean, surroundings: Surroundings): Risk[] {
  const { found, unread } = surroundings.list(CLAIMS, before.metadata.namespace ?? '');
  const known = {
    replacesPods: restarts && rollsEveryPod(after),
    claims: unread ? undefined : claimsOfStatefulSet(found, before),
  };
  return leftBehind(before, after, known).map((facts) => riskOf(LEFT_BEHIND, after, facts));
}

const RESTART: Cause<{ stopsAll: boolean }> = {
  id: 'restart',
  ruling: ({ stopsAll }) => (stopsAll ? 'warning' : undefined),
  message: ({ stopsAll }) => (stopsAll ? 'pods all stop, and then restart' : 'pods restart'),
};

const WHY_NOT_ROLLED_OUT: Record<RolloutBlocker, { reason: string; remedy: string }> = {
  paused: { reason: 'it is paused', remedy: 'resume its rollout' },
  OnDelete: { reason: 'its update strategy is OnDelete', remedy: 'delete them one by one' },
  partition: { reason: 'its partition leaves them all out', remedy: 'lower the partition' },
};

const NOT_ROLLED_OUT: Cause<{ blocker: RolloutBlocker }> = {
  id: 'stale-config',
  message: ({ blocker }) => `its pods keep their old template, because ${WHY_NOT_ROLLED_OUT[blocker].reason}`,
  remedy: ({ blocker }) => `afterwards ${WHY_NOT_ROLLED_OUT[blocker].remedy}`,
};

const SECRET_ROTATED: Cause<{ paths: FieldPath[] }> = {
  id: 'rotated-secret',
  message: ({ paths }, wording) => `changes or drops ${wording.fields(paths)}`,
};

const TASK_INTERRUPTED: Cause<object> = {
  id: 'unexpected',
  message: () => 'its last run is still active, and is stopped for the new one',
  remedy: () => 'wait for it, if it must not be interrupted',
};

export function findDisruptions(context: RuleContext): Risk[] {
  const { effects, timeline, surroundings } = context;
  const unusedClaimsOf = claimsLeftBehind(context);
  return effects.flatMap((effect): Risk[] => {
    const { action, object, before, after, hook, orphans } = effect;
    if (!before) {
      const predecessor = timeline.formerOf(effect);
      const hadPods = predecessor && predecessor.kind !== 'CronJob' && hasPods(predecessor);
      return hadPods && hasPods(after) ? [riskOf(RESTART, object, { stopsAll: true })] : [];
    }
    // As after a killed run, whose migration is still at work.
    if (hook && groupKind(before) === 'Job.batch' && deletedBy(effect) && dig(before, 'status', 'active'))
      return [riskOf(TASK_INTERRUPTED, object, {})];
    const isServingHook = hook && !isJobOrPod(before) && hasPodsToStop(before);
    if (hook && !timeline.atTheEnd(object)) return isServingHook ? [deletionOf(before, [])] : [];
    if (!after && hook) return [];
    if (!after) {
      // An uninstall lists the claims that stay by itself.
      const namesNoClaims = orphans || effect.isUninstall || isJobOrPod(before);
      return [deletionOf(before, namesNoClaims ? [] : volumesOf(before).flatMap(unusedClaimsOf), orphans)];
    }
    const changes = changesIn(effect);
    const rotated = changes.filter(
      ({ path, change }) => groupKind(before) === 'Secret' && path[0] === 'data' && change !== 'added',
    );
    const rotation = rotated.length > 0 && riskOf(SECRET_ROTATED, object, { paths: rotated.map(({ path }) => path) });
    // Hooks are recreated on every run, which is worth reporting only where it stops running pods.
    const recreation =
      action === 'recreate' &&
      (!hook || isServingHook) &&
      riskOf(RECREATED, object, { live: before, orphans: orphans === true });
    if (isPassingHook(effect)) return [rotation, recreation].filter((risk) => typeof risk === 'object');
    const restarts = restartsPods(after, changes);
    const stopsAll = dig(after, 'spec', 'strategy', 'type') === 'Recreate';
    const blocker = outdatesPods(after, changes) && rolloutBlockerOf(after);
    return [
      recreation,
      ...(orphans ? leftBehindBy(before, after, restarts, surroundings) : []),
      restarts && riskOf(RESTART, object, { stopsAll }),
      blocker && action !== 'recreate' && riskOf(NOT_ROLLED_OUT, object, { blocker }),
      rotation,
    ].filter((risk) => typeof risk === 'object');
  });
}
