// Runs Helm, and meanwhile watches what it waits for, so that a hook or workload that cannot succeed ends the wait.
import { setTimeout as sleep } from 'node:timers/promises';
import { interrupted } from '../../core/cleanup.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import { jsonEqual, stringAt } from '../../core/json.ts';
import { pinnedTo } from '../../helm/chart.ts';
import { HelmError } from '../../helm/failure.ts';
import type { Rendered } from '../../helm/helm.ts';
import { identityOf, identityOfRef, type KubeObject } from '../../manifest/object.ts';
import { hasReadiness } from '../../readiness/verdict.ts';
import { progressReporter } from '../../readiness/wait.ts';
import { DELETED, NOT_THERE, Watch } from '../../readiness/watch.ts';
import { isInstalled } from '../../release/model.ts';
import type { ReleaseLock } from '../lock.ts';
import type { InstallContext, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { WRITTEN_LABEL } from './state.ts';

export type Applied = { revision: Rendered } | { error: string; readiness: NonNullable<InstallResult['readiness']> };

export const STOPPED_EARLY = 'stopped early, since waiting longer would not help';

const LOOK_EVERY_MS = 400;
// Helm notices a failed hook by itself, and then still has its delete policy to carry out.
const HELMS_HEAD_START_MS = 2000;

export async function runHelm(
  context: InstallContext,
  request: InstallRequest,
  plan: InstallPlan,
  lock: ReleaseLock,
): Promise<Applied> {
  const { upgrade, revision } = plan;
  const { method, rendered } = upgrade;
  const stopHelm = new AbortController();
  const helmEnded = new AbortController();
  const watch = watchOf(context, request, plan);
  const watching = watchUntil(helmEnded.signal, watch, stopHelm, progressReporter(request.namespace, context.log));
  const chart = pinnedTo(upgrade.request.chart, stringAt(rendered.json, 'chart', 'metadata', 'version') ?? '');
  try {
    return {
      revision: await context.helm.upgrade(request.name, chart, {
        ...request.apply,
        disableOpenapiValidation: request.apply.disableOpenapiValidation || plan.serverValidates,
        serverSide: method.kind === 'apply',
        forceConflicts: method.forceConflicts,
        startOver: plan.operation === 'install' && isInstalled(plan.release),
        // Without the lock, a later run could not tell that this one is dead.
        labels: [...(request.apply.labels ?? []), ...(lock.state === 'held' ? [`${WRITTEN_LABEL}=${revision}`] : [])],
        cancel: stopHelm.signal,
        onStart: (childPid) => lock.record({ childPid }),
      }),
    };
  } catch (error) {
    interrupted.throwIfAborted();
    if (!(error instanceof HelmError)) throw error;
    helmEnded.abort();
    await watching;
    const stoppedEarly = stopHelm.signal.aborted;
    return {
      error: stoppedEarly ? STOPPED_EARLY : error.message,
      readiness: await culprits(context, plan, watch, stoppedEarly),
    };
  } finally {
    helmEnded.abort();
  }
}

function watchOf({ cluster, policy }: InstallContext, request: InstallRequest, { upgrade, hooks }: InstallPlan): Watch {
  const running = hooks.filter(({ object }) => ['Job', 'Pod'].includes(object.kind));
  const awaited = request.apply.wait ? upgrade.targets.filter(({ object }) => hasReadiness(object)) : [];
  const earlierHooks = new Set(running.map(({ live }) => live?.metadata.uid));
  // Until Helm has replaced it, an object's faults are those that the upgrade may well be mending.
  const outgoing = new Map(
    awaited.flatMap(({ object, recorded, live }) =>
      live && !jsonEqual(object.spec, recorded?.spec) ? [[live.metadata.uid, live.metadata.generation]] : [],
    ),
  );
  const isCurrent = ({ metadata: { uid, generation } }: KubeObject) =>
    !earlierHooks.has(uid) && !(outgoing.has(uid) && outgoing.get(uid) === generation);
  const named = [...running, ...awaited].filter(({ object }) => object.metadata.name);
  return new Watch(
    cluster,
    named.map(({ object, resource }) => ({ object, resource })),
    policy.masker,
    isCurrent,
  );
}

async function watchUntil(
  ended: AbortSignal,
  watch: Watch,
  stopHelm: AbortController,
  report: ReturnType<typeof progressReporter>,
): Promise<void> {
  try {
    while (watch.objects.length > 0) {
      await sleep(LOOK_EVERY_MS, undefined, { signal: ended });
      await watch.look('unready');
      if (ended.aborted) return;
      report(watch.objects.filter(({ state, message }) => state !== 'waiting' || message !== NOT_THERE));
      if (!watch.objects.some(({ state }) => state === 'failed')) continue;
      await sleep(HELMS_HEAD_START_MS, undefined, { signal: ended });
      return stopHelm.abort();
    }
  } catch {
    // Helm has ended, or the cluster does not answer us. Then Helm's own verdict stands.
  }
}

async function culprits({ log }: InstallContext, { hooks }: InstallPlan, watch: Watch, stoppedEarly: boolean) {
  const hookIds = new Set(hooks.map(({ object }) => identityOf(object)));
  try {
    if (!stoppedEarly) await watch.look('unready');
    const diagnosed = (await watch.diagnosed()).filter(({ diagnosis }) => diagnosis);
    return diagnosed.map((object) => {
      if (!hookIds.has(identityOfRef(object))) return object;
      // A hook that had a fault and is gone was deleted by its policy, when Helm gave up on it.
      return { ...object, hook: true, state: object.message === DELETED ? ('failed' as const) : object.state };
    });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log.debug(`no diagnosis: ${messageOf(error)}`);
    return [];
  }
}
