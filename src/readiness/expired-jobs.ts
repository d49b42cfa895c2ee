// How a Job ended that its TTL has removed. The TTL removes a failed Job too, so only the Job's events still tell.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { EVENTS } from '../cluster/resource.ts';
import { stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { oldestFirst } from './pods.ts';
import type { ReadinessVerdict } from './verdict.ts';

/** The reasons with which the Job controller gives up. */
const FAILURES = [
  'BackoffLimitExceeded',
  'DeadlineExceeded',
  'PodFailurePolicy',
  'MaxFailedIndexesExceeded',
  'FailedIndexes',
];

export const FINISHED_AND_REMOVED: ReadinessVerdict = { state: 'ready', message: 'finished and removed' };

/** `uid` is known if the Job was seen. `undefined` where no event tells, or events may not be listed. */
export async function endOfExpiredJob(
  cluster: Cluster,
  { metadata: { name, namespace = '' } }: KubeObject,
  uid?: string,
): Promise<ReadinessVerdict | undefined> {
  const fieldSelector = `involvedObject.kind=Job,involvedObject.name=${name}`;
  return endInEvents((await unless(isForbidden, cluster.list(EVENTS, namespace, { fieldSelector }))) ?? [], uid);
}

/** Earlier Jobs of the same name have left events too, so without a `uid` the latest Job counts. */
export function endInEvents(events: KubeObject[], uid?: string): ReadinessVerdict | undefined {
  const jobOf = (event: KubeObject | undefined) => stringAt(event, 'involvedObject', 'uid');
  const job = uid ?? jobOf(oldestFirst(events).at(-1));
  const ofJob = events.filter((event) => jobOf(event) === job);
  const failure = ofJob.find(({ reason }) => FAILURES.includes(String(reason)));
  if (failure) return { state: 'failed', message: `failed, and was removed: ${failure.message}` };
  return ofJob.some(({ reason }) => reason === 'Completed') ? FINISHED_AND_REMOVED : undefined;
}
