// Runs Helm, and meanwhile watches what it waits for, so that a hook or workload that cannot succeed ends the wait.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, UserError } from '../core/errors.ts';
import { jsonEqual } from '../core/json.ts';
import { every, polls } from '../core/poll.ts';
import { HelmError } from '../helm/failure.ts';
import type { Rendered } from '../helm/helm.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import { identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import { ReadinessTracker } from '../readiness/tracker.ts';
import { hasReadiness } from '../readiness/verdict.ts';
import { progressReporter } from '../readiness/wait.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Writer } from '../run/runner.ts';
import { CATCH_UP_MS } from '../run/writes.ts';
import type { InstallFacts, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { labelledSteps } from './state.ts';

export type Applied = { revision: Rendered } | { error: string; readiness: NonNullable<InstallResult['readiness']> };

export const STOPPED_EARLY = 'stopped early, since waiting longer would not help';

const LOOK_EVERY_MS = 400;
// How long Helm gets to notice a failed hook and carry out its delete policy, before we stop it.
const HELMS_OWN_TURN_MS = 2000;

export async function runHelm(
  snapshot: Snapshot,
  writer: Writer,
  request: InstallRequest,
  plan: InstallPlan,
): Promise<Applied> {
  let applied: Applied | undefined;
  for await (const _ of polls(CATCH_UP_MS, snapshot.cluster.signal, every(LOOK_EVERY_MS))) {
    applied = await runOnce(snapshot, writer, request, plan);
    if (!('error' in applied && mayHaveMetOldSchema(plan.facts, applied.error))) break;
  }
  return applied as Applied;
}

/**
 * Where the server does not validate fields, Helm does, before it writes anything. It goes by the server's OpenAPI
 * document, which shows an upgraded CRD only after a while.
 */
function mayHaveMetOldSchema({ crdUpgrades }: InstallFacts, helmError: string): boolean {
  // Helm validates a hook only when its turn has come.
  const isAboutHook = /unable to build kubernetes object for/.test(helmError);
  return crdUpgrades.length > 0 && /error validating data/.test(helmError) && !isAboutHook;
}

async function runOnce(
  snapshot: Snapshot,
  writer: Writer,
  request: InstallRequest,
  plan: InstallPlan,
): Promise<Applied> {
  // Load the log reader now: it loads slowly, and Helm may delete a failed hook at once.
  if (plan.facts.hooks.some(({ object }) => isJobOrPod(object))) await import('../cluster/pod-streams.ts');
  const stopHelm = new AbortController();
  const helmEnded = new AbortController();
  const tracker = trackerOf(snapshot, request, plan.facts);
  const watching = watchUntil(helmEnded.signal, tracker, stopHelm, progressReporter(request.namespace, snapshot.log));
  try {
    await writer.run(labelledSteps(plan, writer.holdsLock), stopHelm.signal);
    return { revision: writer.deployed ?? { ...plan.facts.upgrade.rendered, revision: plan.revision } };
  } catch (error) {
    snapshot.cluster.signal?.throwIfAborted();
    if (!(error instanceof HelmError)) throw error;
    helmEnded.abort();
    await watching;
    const stoppedEarly = stopHelm.signal.aborted;
    return {
      error: stoppedEarly ? STOPPED_EARLY : error.message,
      readiness: await diagnoses(snapshot, plan.facts, tracker, stoppedEarly),
    };
  } finally {
    helmEnded.abort();
  }
}

function trackerOf(
  snapshot: Snapshot,
  request: InstallRequest,
  { upgrade, hooks, runsHooks }: InstallFacts,
): ReadinessTracker {
  const running = hooks.filter(({ object }) => isJobOrPod(object) && !runsHooks);
  const awaited = request.apply.wait ? upgrade.targets.filter(({ object }) => hasReadiness(object)) : [];
  const earlierHooks = new Set(running.map(({ live }) => live?.metadata.uid));
  // Ignore an object's faults until Helm has updated it, since the upgrade may be fixing them.
  const outgoing = new Map(
    awaited.flatMap(({ object, recorded, live }) =>
      live && !jsonEqual(object.spec, recorded?.spec) ? [[live.metadata.uid, live.metadata.generation]] : [],
    ),
  );
  const isCurrent = ({ metadata: { uid, generation } }: KubeObject) =>
    !earlierHooks.has(uid) && !(outgoing.has(uid) && outgoing.get(uid) === generation);
  const named = [...running, ...awaited].filter(({ object }) => object.metadata.name);
  return new ReadinessTracker(snapshot, named, isCurrent);
}

async function watchUntil(
  ended: AbortSignal,
  tracker: ReadinessTracker,
  stopHelm: AbortController,
  report: ReturnType<typeof progressReporter>,
): Promise<void> {
  try {
    for await (const waited of polls(Number.POSITIVE_INFINITY, ended, every(LOOK_EVERY_MS))) {
      if (waited < LOOK_EVERY_MS / 2) continue;
      await tracker.poll('unready');
      if (ended.aborted) return;
      report(tracker.begun);
      if (!tracker.objects.some(({ state }) => state === 'failed')) continue;
      await sleep(HELMS_OWN_TURN_MS, undefined, { signal: ended });
      return stopHelm.abort();
    }
  } catch {
    // Helm has ended, or the cluster does not answer us. Then Helm's own verdict stands.
  }
}

async function diagnoses({ log }: Snapshot, { hooks }: InstallFacts, tracker: ReadinessTracker, stoppedEarly: boolean) {
  const hookIds = new Set(hooks.map(({ object }) => identityOf(object)));
  try {
    if (!stoppedEarly) await tracker.poll('unready');
    const diagnosed = (await tracker.diagnosed()).filter(({ diagnosis }) => diagnosis);
    const deleted = new Set(tracker.deleted.map(identityOf));
    return diagnosed.map((object) => {
      if (!hookIds.has(identityOfRef(object))) return object;
      // A hook that had a fault and is gone was deleted by its policy, when Helm gave up on it.
      return { ...object, hook: true, state: deleted.has(identityOfRef(object)) ? ('failed' as const) : object.state };
    });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log.debug(`no diagnosis: ${messageOf(error)}`);
    return [];
  }
}
