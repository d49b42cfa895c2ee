// Deletes objects and waits until the server confirms that they are gone.
import { setTimeout as sleep } from 'node:timers/promises';
import { ApiError, isNotFound, unless } from '../../cluster/api-error.ts';
import type { Resource } from '../../cluster/resource.ts';
import { interrupted } from '../../core/cleanup.ts';
import { formatDuration } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { listAt, stringAt } from '../../core/json.ts';
import { indent } from '../../core/text.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { type Context, nameOf, UnfinishedError } from './model.ts';
import { readLive } from './presence.ts';

export interface Present {
  resource: Resource;
  live: KubeObject;
}

const FIRST_POLL_MS = 20;
const LONGEST_POLL_MS = 1000;
const ANNOUNCE_AFTER_MS = 2000;
// Without it a CRD's objects would stay in etcd, and come back with the next install.
const CRD_CLEANUP = 'customresourcecleanup.apiextensions.k8s.io';

/** Yields the time waited so far, at once and then less and less often, the last time at `timeoutMs`. */
export async function* polls(timeoutMs: number): AsyncGenerator<number> {
  const startedAt = Date.now();
  for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, LONGEST_POLL_MS)) {
    const waited = Date.now() - startedAt;
    yield waited;
    if (waited >= timeoutMs) return;
    await sleep(Math.max(0, Math.min(pause, startedAt + timeoutMs - Date.now())), undefined, { signal: interrupted });
  }
}

/** One refusal does not keep the others from being deleted. `onGone` hears of each, also where this then rejects. */
export async function removeAll<T extends Present>(
  context: Context,
  objects: T[],
  onGone: (object: T) => void = () => {},
): Promise<void> {
  const { cluster, release, masker, options } = context;
  interrupted.throwIfAborted();
  const answers = await Promise.allSettled(
    objects.map(({ resource, live }) => live.metadata.deletionTimestamp ?? cluster.delete(resource, live)),
  );
  const refusals = answers.flatMap((answer, index) => {
    if (answer.status === 'fulfilled') return [];
    if (!(answer.reason instanceof ApiError)) throw answer.reason;
    return [`cannot delete ${nameOf((objects[index] as T).live, release)}: ${masker.text(answer.reason.message)}`];
  });
  const accepted = objects.filter((_, index) => answers[index]?.status === 'fulfilled');
  if (refusals.length > 0) {
    await awaitGone(context, accepted, 0, onGone);
    throw new UserError(refusals.join('\n'));
  }
  let stuck = await awaitGone(context, accepted, options.stripFinalizersAfterMs ?? options.timeoutMs, onGone);
  if (stuck.length > 0 && options.stripFinalizersAfterMs !== undefined) {
    await Promise.all(stuck.map((object) => stripFinalizers(context, object)));
    stuck = await awaitGone(context, stuck, options.timeoutMs, onGone);
  }
  if (stuck.length === 0) return;
  const lines = stuck.map((object) => describeWait(context, object)).join('\n');
  const advice =
    options.stripFinalizersAfterMs === undefined
      ? ', or pass --force-finalizers to skip the cleanup that they stand for'
      : '';
  throw new UnfinishedError(
    `not gone after ${formatDuration(options.timeoutMs)}:\n${indent(lines, 2)}\nSee to whatever should clear the finalizers${advice}.`,
  );
}

/** Gives those that are still there, as last seen. */
async function awaitGone<T extends Present>(
  context: Context,
  objects: T[],
  timeoutMs: number,
  onGone: (object: T) => void,
): Promise<T[]> {
  let waiting = objects;
  let announced = false;
  for await (const waited of polls(timeoutMs)) {
    const seen = await Promise.all(
      waiting.map(({ resource, live }) => readLive(context.cluster, { resource, object: live })),
    );
    waiting = waiting.flatMap((object, index) => {
      const live = seen[index];
      if (live && live.metadata.uid === object.live.metadata.uid) return [{ ...object, live }];
      onGone(object);
      return [];
    });
    const [first, ...more] = waiting;
    if (!first) break;
    const line = `Waiting for ${describeWait(context, first)}${more.length > 0 ? `, and ${more.length} more` : ''}`;
    if (!announced && waited >= ANNOUNCE_AFTER_MS) context.log.info(line);
    else context.log.progress(`${formatDuration(waited)}  ${line}`);
    announced ||= waited >= ANNOUNCE_AFTER_MS;
  }
  return waiting;
}

async function stripFinalizers({ cluster, release, log }: Context, { resource, live }: Present): Promise<void> {
  const { uid, finalizers = [] } = live.metadata;
  const stripped = finalizers.filter((name) => name !== CRD_CLEANUP);
  if (stripped.length === 0) return;
  interrupted.throwIfAborted();
  log.warn(`stripping ${stripped.join(', ')} from ${nameOf(live, release)}`);
  // With the UID in it, the patch fails on a namesake.
  await unless(
    isNotFound,
    cluster.patch(resource, live, {
      metadata: { uid, finalizers: finalizers.filter((name) => !stripped.includes(name)) },
    }),
  );
}

function describeWait({ release, masker }: Context, { live }: Present): string {
  const { finalizers = [] } = live.metadata;
  // A Namespace says in its conditions what it waits for.
  const conditions =
    live.kind === 'Namespace'
      ? listAt(live, 'status', 'conditions').filter((entry) => stringAt(entry, 'status') === 'True')
      : [];
  const causes = [
    ...finalizers.map((name) => `finalizer ${name}`),
    ...conditions.map((entry) => masker.text(stringAt(entry, 'message') ?? '')),
  ];
  return `${nameOf(live, release)} (${causes.join(', ') || 'terminating'})`;
}
