// Runs one event's hooks as Helm does, except that what is in a hook's way is replaced only if it is the release's.
import { confirmUnserved, readLive } from '../cluster/absence.ts';
import { ApiError, mayHaveBeenApplied } from '../cluster/api-error.ts';
import { locate } from '../cluster/live-objects.ts';
import type { Present, Resource } from '../cluster/resource.ts';
import { OUR_MANAGER } from '../compare/managed-fields.ts';
import { unique } from '../core/collections.ts';
import { formatDuration } from '../core/duration.ts';
import { UserError } from '../core/errors.ts';
import { jsonEqual } from '../core/json.ts';
import { polls } from '../core/poll.ts';
import { isCrd, isJobOrPod, isNamespace, isStorage, outcomeOfJobOrPod } from '../manifest/kinds.ts';
import { identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { convertRemoved, removalOf } from '../manifest/removed-apis.ts';
import { evidenceLines } from '../readiness/diagnosis.ts';
import { endInEvents } from '../readiness/expired-jobs.ts';
import { eventsOf } from '../readiness/pods.ts';
import { ReadinessTracker } from '../readiness/tracker.ts';
import { deletesPredecessor } from '../release/hooks.ts';
import type { Hook, RecordFormat } from '../release/model.ts';
import { isOwnedByRelease } from '../release/ownership.ts';
import type { HookObject } from '../release/revision.ts';
import { deleteAndWait } from './deletion.ts';
import { type Execution, UnfinishedError } from './execution.ts';
import type { HooksStep } from './steps.ts';
import { carryOutWrite } from './writes.ts';

type Started = Present & { hook: Hook };

export async function runHooks(execution: Execution, step: HooksStep): Promise<void> {
  const { cluster, log } = execution.snapshot;
  const { event, source } = step;
  const isHelm3 = source.record.storage === 'helm3';
  /** The objects that this run created, and that a delete policy may therefore remove. */
  const made: Started[] = [];
  async function applyPolicy(policyFor: (hook: Hook) => string): Promise<void> {
    for (const object of made.filter(({ hook }) => hook.deletePolicies.includes(policyFor(hook))).reverse())
      await deleteAndWait(execution, [object]);
  }

  for (const hook of unique(step.hooks.map((entry) => entry.hook))) {
    const objects = step.hooks.filter((entry) => entry.hook === hook).map(({ object }) => object);
    // An earlier hook, or the delete itself, may have changed which kinds there are.
    if (!objects.every(isJobOrPod)) cluster.discovery.refresh();
    const started: Started[] = [];
    for (const { object, resource, error } of await locate(cluster, objects, source.release.namespace)) {
      if (error) throw new UserError(error);
      if (resource) started.push(...(await start(execution, step, hook, resource, object)));
      else {
        await confirmUnserved(cluster, object);
        log.warn(
          `skipping the ${event} hook ${nameOf(object, source.release.namespace)}: its kind is no longer served`,
        );
      }
    }
    made.push(...started.filter(({ live }) => !isCrd(live)));
    // Tiller waits for Jobs alone.
    for (const task of started.filter(({ live }) => isJobOrPod(live) && (isHelm3 || live.kind === 'Job'))) {
      const problem = await awaitJobOrPod(execution, task);
      if (!problem) continue;
      // Tiller leaves the earlier hooks' objects where a later one fails.
      await applyPolicy((other) => (other === hook ? 'hook-failed' : isHelm3 ? 'hook-succeeded' : ''));
      throw hookFailure(step, task.live, problem);
    }
  }
  await applyPolicy(() => 'hook-succeeded');
}

/**
 * Creates a hook's object. Returns nothing if someone else's object is used instead, so that no policy deletes that.
 */
async function start(
  execution: Execution,
  step: HooksStep,
  hook: Hook,
  resource: Resource,
  written: KubeObject,
): Promise<Started[]> {
  const { cluster, log, masker } = execution.snapshot;
  const object =
    removalOf(written) && written.apiVersion !== resource.apiVersion
      ? convertRemoved(written, resource.apiVersion)
      : written;
  const { name } = object.metadata;
  log.info(`Running the ${step.event} hook ${nameOf(object, step.source.release.namespace)}`);
  const existing = name ? await readLive(cluster, { resource, object }) : undefined;
  if (existing) {
    if (await usesExistingObject(execution, step, { hook, object }, existing)) return [];
    if (!isReplaced(hook, existing, step.source.record.storage)) {
      execution.journal.set(identityOf(existing), { state: 'written', resource, live: existing });
      return [{ resource, live: existing, hook }];
    }
    await deleteAndWait(execution, [{ resource, live: existing }]);
  }
  try {
    const live = (await carryOutWrite(execution, {
      action: 'create',
      resource,
      object,
      manager: OUR_MANAGER,
    })) as KubeObject;
    return [{ resource, live, hook }];
  } catch (error) {
    if (!(error instanceof ApiError) || mayHaveBeenApplied(error)) throw error;
    throw hookFailure(step, object, `cannot be created: ${masker.failure(error.message)}`);
  }
}

/** Whether to use an existing object as it is. Rejects if it is someone else's and has other content than the hook. */
async function usesExistingObject(
  { snapshot, consent }: Execution,
  step: HooksStep,
  hook: HookObject,
  existing: KubeObject,
): Promise<boolean> {
  if (isCrd(existing) || isNamespace(existing) || isStorage(existing)) return true;
  const { source } = step;
  const ownership = await snapshot.ownership(existing, source.release, [{ ...hook, origin: 'hook', source }]);
  const isUnmarked = ownership.verdict === 'nobody';
  const isAllowed = consent?.flags.some(
    (flag) => flag === '--take-ownership' || (isUnmarked && flag === '--delete-unmarked'),
  );
  if (isOwnedByRelease(ownership) || isAllowed) return false;
  const { apiVersion: _apiVersion, metadata: _metadata, ...content } = hook.object;
  if (!isJobOrPod(existing) && Object.entries(content).every(([key, value]) => jsonEqual(value, existing[key])))
    return true;
  const way = isUnmarked && consent?.command === 'delete' ? ' (--delete-unmarked replaces it)' : '';
  throw hookFailure(step, existing, `cannot be created: an object of that name exists, and ${ownership.reason}${way}`);
}

function isReplaced(hook: Hook, existing: KubeObject, storage: RecordFormat): boolean {
  if (existing.metadata.deletionTimestamp) return true;
  if (!isJobOrPod(existing)) return deletesPredecessor(hook, storage);
  // A Job or Pod that a killed run of ours started is left to finish. One that has ended runs again.
  return (
    outcomeOfJobOrPod(existing) !== undefined ||
    !existing.metadata.managedFields?.some(({ manager }) => manager === OUR_MANAGER)
  );
}

function hookFailure({ event, source }: HooksStep, object: KubeObject, problem: string): UnfinishedError {
  return new UnfinishedError(
    `the ${event} hook ${nameOf(object, source.release.namespace)} ${problem}\nMend the cause, or pass --no-hooks.`,
  );
}

/**
 * Waits for a hook's Job or Pod, through all its retries, as Helm does. Resolves to `undefined` on success, or else to
 * the masked cause, with evidence on further lines.
 */
async function awaitJobOrPod(
  { snapshot, release, timeoutMs }: Execution,
  { resource, live: started }: Present,
): Promise<string | undefined> {
  const { cluster, log } = snapshot;
  // The pods of a Job that fails may be gone by then, so their logs are gathered on the way.
  const tracker = new ReadinessTracker(snapshot, [{ resource, object: started }]);
  let verdict = `did not finish within ${formatDuration(timeoutMs)}`;
  for await (const waited of polls(timeoutMs, cluster.signal)) {
    const live = await readLive(cluster, { resource, object: started });
    if (live && outcomeOfJobOrPod(live) === 'succeeded') return undefined;
    // Helm counts a deleted hook as done. A Job that was deleted after it failed is recognised by its event.
    if (!live && endInEvents(await eventsOf(cluster, started))?.state !== 'failed') return undefined;
    await tracker.poll('all');
    if (!live || outcomeOfJobOrPod(live)) {
      verdict = 'failed';
      break;
    }
    log.progress(`${formatDuration(waited)}  Waiting for the hook ${nameOf(started, release?.namespace)}`);
  }
  const diagnosis = (await tracker.diagnosed())[0]?.diagnosis;
  return diagnosis
    ? [`${verdict}: ${diagnosis.cause}`, ...evidenceLines(diagnosis).map((line) => `  ${line}`)].join('\n')
    : verdict;
}
