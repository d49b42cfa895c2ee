// Deletes objects by their UID, and waits until the server confirms that they are gone.

import { readLive } from '../cluster/absence.ts';
import { ApiError, isNotFound, unless } from '../cluster/api-error.ts';
import { PODS, type Present } from '../cluster/resource.ts';
import { formatDuration } from '../core/duration.ts';
import { allFinished, isUserError, orUserError, UserError } from '../core/errors.ts';
import { listAt, stringAt } from '../core/json.ts';
import { polls } from '../core/poll.ts';
import { indent, someOf } from '../core/text.ts';
import { isNamespace, outcomeOfJobOrPod } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, type KubeObject, nameOf, type ObjectRef } from '../manifest/object.ts';
import { uninstallPolicyOf } from '../manifest/resource-policy.ts';
import { isOwnedByRelease, NO_RELEASE, ownershipByMarks } from '../release/ownership.ts';
import { Cascade } from '../risk/cascade.ts';
import type { Surroundings } from '../risk/surroundings.ts';
import { survey } from '../survey/survey.ts';
import { type Execution, type ExecutionOptions, UnfinishedError } from './execution.ts';
import type { DeleteStep, Deletion } from './steps.ts';

const ANNOUNCE_AFTER_MS = 2000;
// Without the first, a CRD's objects would stay in etcd. The others keep storage from going while pods still use it.
const NEVER_STRIPPED = [
  'customresourcecleanup.apiextensions.k8s.io',
  'kubernetes.io/pvc-protection',
  'kubernetes.io/pv-protection',
];
const strippable = ({ metadata }: KubeObject) =>
  (metadata.finalizers ?? []).filter((name) => !NEVER_STRIPPED.includes(name));

export async function runDeleteStep(
  execution: Execution,
  { deletions, recheck, ...options }: DeleteStep,
): Promise<void> {
  const planned = deletions.flatMap(({ resource, live }) => (resource && live ? { resource, live } : []));
  await deleteAndWait(execution, recheck ? await stillToDelete(execution, deletions) : planned, options);
}

/**
 * Reads the objects again, and returns those still to delete. The journal notes those that are gone or have a new
 * owner.
 */
export async function stillToDelete(execution: Execution, deletions: Deletion[]): Promise<Present[]> {
  const { snapshot, journal } = execution;
  const due = deletions.filter(({ object }) => journal.get(identityOf(object))?.state !== 'spared');
  const lives = await Promise.all(due.map((deletion) => readLive(snapshot.cluster, deletion)));
  return due.flatMap((deletion, index) => {
    const [live, identity] = [lives[index], identityOf(deletion.object)];
    const reason = live && reasonToSpare(deletion, live, execution);
    if (reason) journal.set(identity, { state: 'spared', reason });
    else if (live) journal.delete(identity);
    else if (deletion.live) journal.set(identity, { state: 'deleted' });
    return live && deletion.resource && !reason ? { resource: deletion.resource, live } : [];
  });
}

/** Why an object is no longer to be deleted. */
export function reasonToSpare(
  planned: Deletion,
  live: KubeObject,
  { release, consent }: ExecutionOptions,
): string | undefined {
  const isSame = live.metadata.uid === planned.live?.metadata.uid;
  if (isSame && planned.follows === 'holder') return undefined;
  if (isSame && planned.follows === 'owner')
    return live.metadata.ownerReferences?.length ? undefined : 'its owner let go of it';
  const now = ownershipByMarks(live, release as ReleaseName);
  if (now.verdict === 'other-release') return now.reason;
  const isNewlyKept =
    now.policy !== (planned.live && uninstallPolicyOf(planned.live)) && !consent?.flags.includes('--delete-kept');
  if (now.policy && isNewlyKept) return now.policy;
  return isSame || isOwnedByRelease(now) ? undefined : 'was made anew by something else during the delete';
}

/** One refusal does not keep the others from being deleted. */
export async function deleteAndWait(
  execution: Execution,
  objects: Present[],
  options: Pick<DeleteStep, 'ifUnchanged' | 'propagation'> = {},
): Promise<void> {
  const { snapshot, journal, timeoutMs, stripFinalizersAfterMs } = execution;
  const refusals: string[] = [];
  const accepted = await allFinished(
    objects.map(async (object) => {
      const { resource, live } = object;
      const answer =
        live.metadata.deletionTimestamp ?? (await orUserError(snapshot.cluster.delete(resource, live, options)));
      if (!isUserError(answer)) return [object];
      if (!(answer instanceof ApiError)) throw answer;
      const reason =
        answer.status === 409 ? 'it changed since it was read; run again' : snapshot.masker.failure(answer.message);
      journal.set(identityOf(live), { state: 'refused', reason });
      refusals.push(`cannot delete ${nameOf(live, execution.release?.namespace)}: ${reason}`);
      return [];
    }),
  );
  let stuck = await awaitGone(
    execution,
    accepted.flat(),
    refusals.length > 0 ? 0 : (stripFinalizersAfterMs ?? timeoutMs),
  );
  if (refusals.length > 0) throw new UserError(refusals.join('\n'));
  if (stuck.length > 0 && stripFinalizersAfterMs !== undefined) {
    await Promise.all(stuck.map((object) => stripFinalizers(execution, object)));
    stuck = await awaitGone(execution, stuck, timeoutMs);
  }
  if (stuck.length === 0) return;
  const lines = indent(stuck.map((object) => describeWait(execution, object)).join('\n'), 2);
  const canForce = execution.consent?.command === 'delete' && stuck.some(({ live }) => strippable(live).length > 0);
  const advice =
    canForce && stripFinalizersAfterMs === undefined
      ? ', or run delete with --force-finalizers to skip the cleanup that they stand for'
      : '';
  throw new UnfinishedError(
    `not gone after ${formatDuration(timeoutMs)}:\n${lines}\nSee to whatever should clear the finalizers${advice}.`,
  );
}

/** Resolves to the objects that still exist, as last seen. */
async function awaitGone(execution: Execution, objects: Present[], timeoutMs: number): Promise<Present[]> {
  const { cluster, log } = execution.snapshot;
  let waiting = objects;
  let isAnnounced = false;
  for await (const waited of polls(timeoutMs, cluster.signal)) {
    const seen = await Promise.all(waiting.map(({ resource, live }) => readLive(cluster, { resource, object: live })));
    waiting = waiting.flatMap(({ resource, live: deleted }, index) => {
      const live = seen[index]?.metadata.uid === deleted.metadata.uid ? seen[index] : undefined;
      execution.journal.set(identityOf(deleted), live ? { state: 'stuck', resource, live } : { state: 'deleted' });
      return live ? { resource, live } : [];
    });
    const [first, ...more] = waiting;
    if (!first) break;
    const line = `Waiting for ${describeWait(execution, first)}${more.length > 0 ? `, and ${more.length} more` : ''}`;
    if (!isAnnounced && waited >= ANNOUNCE_AFTER_MS) log.info(line);
    else log.progress(`${formatDuration(waited)}  ${line}`);
    isAnnounced ||= waited >= ANNOUNCE_AFTER_MS;
  }
  return waiting;
}

async function stripFinalizers(
  { snapshot: { cluster, log }, release }: Execution,
  { resource, live }: Present,
): Promise<void> {
  const { uid, finalizers = [] } = live.metadata;
  const stripped = strippable(live);
  if (stripped.length === 0) return;
  log.warn(`stripping ${stripped.join(', ')} from ${nameOf(live, release?.namespace)}`);
  // The UID makes the patch fail on a new object of the same name.
  const metadata = { uid, finalizers: finalizers.filter((name) => !stripped.includes(name)) };
  await unless(isNotFound, cluster.patch(resource, live, { metadata }));
}

function describeWait({ release, snapshot }: Execution, { live }: Present): string {
  // A Namespace says in its conditions what it waits for.
  const conditions = isNamespace(live)
    ? listAt(live, 'status', 'conditions').filter((entry) => stringAt(entry, 'status') === 'True')
    : [];
  const causes = [
    ...(live.metadata.finalizers ?? []).map((name) => `finalizer ${name}`),
    ...conditions.map((entry) => snapshot.masker.text(stringAt(entry, 'message') ?? '')),
  ];
  return `${nameOf(live, release?.namespace)} (${causes.join(', ') || 'terminating'})`;
}

// Past its grace period a pod has been killed, or its node is gone and never will confirm it.
const PAST_GRACE_MS = 5000;

/** Waits until the pods of deleted workloads have stopped, since they may need their account while they shut down. */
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
