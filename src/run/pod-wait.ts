// Waits until the pods of deleted workloads have stopped, since they may need their account while they shut down.
import { PODS } from '../cluster/resource.ts';
import { formatDuration } from '../core/duration.ts';
import { polls } from '../core/poll.ts';
import { someOf } from '../core/text.ts';
import { outcomeOfJobOrPod } from '../manifest/kinds.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { NO_RELEASE } from '../release/ownership.ts';
import { Cascade } from '../risk/cascade.ts';
import type { Surroundings } from '../risk/surroundings.ts';
import { survey } from '../survey/survey.ts';
import type { Execution } from './execution.ts';
import { UnfinishedError } from './execution.ts';

// Past its grace period a pod has been killed, or its node is gone and never will confirm it.
const PAST_GRACE_MS = 5000;

export async function awaitPods(
  { snapshot, release = NO_RELEASE, timeoutMs }: Execution,
  accounts: ObjectRef[],
): Promise<void> {
  let names = '';
  for await (const waited of polls(timeoutMs, snapshot.cluster.signal)) {
    const pods = await survey(snapshot.withoutLists(), { release, revisions: [] }, (surroundings) =>
      stoppingPods(accounts, surroundings),
    );
    const running = pods.filter(
      ({ metadata }) =>
        waited < Number(metadata.deletionGracePeriodSeconds ?? Number.POSITIVE_INFINITY) * 1000 + PAST_GRACE_MS,
    );
    if (running.length === 0) return;
    names = someOf(running.map((pod) => nameOf(pod, release.namespace)));
    snapshot.log.progress(`${formatDuration(waited)}  Waiting for ${names} to stop`);
  }
  throw new UnfinishedError(
    `still stopping after ${formatDuration(timeoutMs)}: ${names}\nTheir account and its permissions stay until they have.`,
  );
}

function stoppingPods(accounts: ObjectRef[], surroundings: Surroundings): KubeObject[] {
  const cascade = new Cascade([], surroundings);
  return accounts
    .flatMap(
      ({ name, namespace }) =>
        surroundings.list(PODS, namespace, { fieldSelector: `spec.serviceAccountName=${name}` }).found,
    )
    .filter(
      (pod) => !outcomeOfJobOrPod(pod) && (pod.metadata.deletionTimestamp || cascade.fateOf(pod).is === 'orphaned'),
    );
}
