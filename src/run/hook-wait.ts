// Waits for a hook's Job or Pod. As under Helm, a failing pod does not end the wait while the Job still retries.
import { readLive } from '../cluster/absence.ts';
import type { Present } from '../cluster/resource.ts';
import { formatDuration } from '../core/duration.ts';
import { polls } from '../core/poll.ts';
import { outcomeOfJobOrPod } from '../manifest/kinds.ts';
import { nameOf } from '../manifest/object.ts';
import { evidenceLines } from '../readiness/diagnosis.ts';
import { eventsOf } from '../readiness/pods.ts';
import { ReadinessTracker } from '../readiness/tracker.ts';
import type { Execution } from './execution.ts';

const JOB_FAILURES = /^(BackoffLimitExceeded|DeadlineExceeded|PodFailurePolicy)$/;

/**
 * Waits for a hook's Job or Pod, through all its retries, as Helm does. Resolves to `undefined` on success, or else to
 * the masked cause, with evidence on further lines.
 */
export async function awaitTask(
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
    if (!live && !(await eventsOf(cluster, started)).some(({ reason }) => JOB_FAILURES.test(String(reason))))
      return undefined;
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
