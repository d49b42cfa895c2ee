import { locate } from '../cluster/live-objects.ts';
import { formatDuration } from '../core/duration.ts';
import type { Log } from '../core/log.ts';
import { every, polls } from '../core/poll.ts';
import { displayName, type KubeObject } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { type ObjectReadiness, ReadinessTracker } from './tracker.ts';
import { hasReadiness } from './verdict.ts';

export interface WaitOptions {
  /** The namespace of the objects that name none. */
  namespace: string;
  /** The limit for becoming ready; the stability window comes on top. */
  timeoutMs: number;
  /** How long everything must then stay ready, with no restart. */
  stableForMs?: number;
}

export interface Readiness {
  /**
   * `failed`: an object cannot become ready. `unstable`: one was ready and did not stay so. `unchecked`: a read failed.
   */
  result: 'ready' | 'failed' | 'timeout' | 'unstable' | 'unchecked';
  /** Only the objects that have a readiness: a ConfigMap has none. */
  objects: ObjectReadiness[];
}

/** Waits for written objects, which have been applied, and stops early where one cannot become ready. */
export async function waitUntilReady(
  snapshot: Snapshot,
  objects: KubeObject[],
  options: WaitOptions,
): Promise<Readiness> {
  const awaited = objects.filter((object) => hasReadiness(object) && object.metadata.name);
  const tracker = new ReadinessTracker(snapshot, await locate(snapshot.cluster, awaited, options.namespace));
  let result = await becomeReady(snapshot, tracker, options);
  if (result === 'ready' && options.stableForMs) result = await stayReady(snapshot, tracker, options.stableForMs);
  return { result, objects: await tracker.diagnosed() };
}

async function becomeReady(
  { cluster, log }: Snapshot,
  tracker: ReadinessTracker,
  { timeoutMs, namespace }: WaitOptions,
) {
  const report = progressReporter(namespace, log);
  const any = (state: ObjectReadiness['state']) => tracker.objects.some((object) => object.state === state);
  let isFirst = true;
  for await (const _ of polls(timeoutMs, cluster.signal, { firstMs: 100 })) {
    await tracker.poll('unready');
    // An object that was ready in an earlier poll may have crashed since.
    if (!isFirst && !any('waiting') && !any('failed')) await tracker.poll('all');
    isFirst = false;
    report(tracker.objects);
    if (any('failed')) return 'failed';
    if (!any('waiting')) return any('unchecked') ? 'unchecked' : 'ready';
  }
  return 'timeout' as Readiness['result'];
}

async function stayReady(
  { cluster, log }: Snapshot,
  tracker: ReadinessTracker,
  windowMs: number,
): Promise<Readiness['result']> {
  const restarts = tracker.restartCounts();
  log.info(`ready; watching for restarts for ${formatDuration(windowMs)}`);
  for await (const waited of polls(windowMs, cluster.signal, every(1000))) {
    log.progress(`stable so far, ${formatDuration(windowMs - waited)} to go`);
    await tracker.poll('all');
    tracker.failRestarted(restarts);
    tracker.excuseNewPods(restarts);
    const states = tracker.objects.map(({ state }) => state);
    if (states.includes('failed') || states.includes('waiting')) return 'unstable';
    if (states.includes('unchecked')) return 'unchecked';
  }
  return 'ready';
}

/** Logs a line for each change, which suits a pipeline. On a terminal it also shows a running count. */
export function progressReporter(namespace: string, log: Log): (objects: ObjectReadiness[]) => void {
  const said = new Map<string, Set<string>>();
  const startedAt = Date.now();
  return (objects) => {
    for (const object of objects) {
      const name = displayName(object, namespace);
      const earlier = said.get(name) ?? new Set();
      if (earlier.has(object.message) || (object.state === 'ready' && earlier.size === 0)) continue;
      said.set(name, earlier.add(object.message));
      log.info(`${object.state === 'waiting' ? 'waiting for ' : ''}${name}: ${object.message}`);
    }
    const ready = objects.filter(({ state }) => state === 'ready').length;
    log.progress(`${ready} of ${objects.length} ready after ${formatDuration(Date.now() - startedAt)}`);
  };
}
