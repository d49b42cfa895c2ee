// Waits for a hook's Job or Pod. It is never given up on early: its own retries decide, as under Helm.
import { formatDuration } from '../../core/duration.ts';
import { stringAt } from '../../core/json.ts';
import { groupKind, type KubeObject } from '../../manifest/object.ts';
import { evidenceLines } from '../../readiness/diagnosis.ts';
import { eventsOf } from '../../readiness/pods.ts';
import { conditionOf } from '../../readiness/verdict.ts';
import { Watch } from '../../readiness/watch.ts';
import { type Context, nameOf } from './model.ts';
import { readLive } from './presence.ts';
import { type Present, polls } from './removal.ts';

const JOB_FAILURES = /^(BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy)$/;

export const isTask = (object: KubeObject) => ['Job.batch', 'Pod'].includes(groupKind(object));

export function outcomeOf(live: KubeObject): 'succeeded' | 'failed' | undefined {
  const phase = stringAt(live, 'status', 'phase');
  if (phase === 'Succeeded' || conditionOf(live, 'Complete')?.holds) return 'succeeded';
  return phase === 'Failed' || conditionOf(live, 'Failed')?.holds ? 'failed' : undefined;
}

/** Nothing if it succeeded; else what went wrong, masked, with the evidence on further lines. */
export async function awaitTask(
  { cluster, release, options, masker, log }: Context,
  { resource, live: started }: Present,
): Promise<string | undefined> {
  // The pods of a Job that fails may be gone by then, so their logs are gathered on the way.
  const watch = new Watch(cluster, [{ resource, object: started }], masker);
  let verdict = `did not finish within ${formatDuration(options.timeoutMs)}`;
  for await (const waited of polls(options.timeoutMs)) {
    const live = await readLive(cluster, { resource, object: started });
    if (live && outcomeOf(live) === 'succeeded') return undefined;
    // Helm counts a hook that was deleted as done. One that removes itself on failure too leaves an event.
    if (!live && !(await eventsOf(cluster, started)).some(({ reason }) => JOB_FAILURES.test(String(reason))))
      return undefined;
    await watch.look('all');
    if (!live || outcomeOf(live)) {
      verdict = 'failed';
      break;
    }
    log.progress(`${formatDuration(waited)}  Waiting for the hook ${nameOf(started, release)}`);
  }
  const diagnosis = (await watch.diagnosed())[0]?.diagnosis;
  return diagnosis
    ? [`${verdict}: ${diagnosis.cause}`, ...evidenceLines(diagnosis).map((line) => `  ${line}`)].join('\n')
    : verdict;
}
