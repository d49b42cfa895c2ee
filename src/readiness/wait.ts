import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../cluster/cluster.ts';
import { locate } from '../cluster/live-objects.ts';
import type { Masker } from '../compare/masker.ts';
import { interrupted } from '../core/cleanup.ts';
import { formatDuration } from '../core/duration.ts';
import type { Log } from '../core/log.ts';
import { displayName, type KubeObject } from '../manifest/object.ts';
import { hasReadiness } from './verdict.ts';
import { type ObjectReadiness, Watch } from './watch.ts';

export interface WaitOptions {
  /** Of the objects that name none. */
  namespace: string;
  /** The limit for becoming ready; the stability window comes on top. */
  timeoutMs: number;
  /** How long everything must then stay ready, with no restart. */
  stableForMs?: number;
  masker: Masker;
  log: Log;
}

export interface Readiness {
  /** `failed`: it cannot become ready. `unstable`: it was ready, and did not stay so. `unchecked`: some reads failed. */
  result: 'ready' | 'failed' | 'timeout' | 'unstable' | 'unchecked';
  /** Only the objects that have a readiness: a ConfigMap has none. */
  objects: ObjectReadiness[];
  elapsedMs: number;
}

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 1000;

/** Waits for written objects, which have been applied, and stops early where one cannot become ready. */
export async function waitUntilReady(
  cluster: Cluster,
  objects: KubeObject[],
  options: WaitOptions,
): Promise<Readiness> {
  const startedAt = Date.now();
  const awaited = objects.filter((object) => hasReadiness(object) && object.metadata.name);
  const watch = new Watch(cluster, await locate(cluster, awaited, options.namespace), options.masker);
  let result = await becomeReady(watch, options);
  if (result === 'ready' && options.stableForMs) result = await stayReady(watch, options.stableForMs, options.log);
  return { result, objects: await watch.diagnosed(), elapsedMs: Date.now() - startedAt };
}

async function becomeReady(watch: Watch, { timeoutMs, namespace, log }: WaitOptions): Promise<Readiness['result']> {
  const deadline = Date.now() + timeoutMs;
  const report = progressReporter(namespace, log);
  const any = (state: ObjectReadiness['state']) => watch.objects.some((object) => object.state === state);
  for (let round = 0; ; round++) {
    await watch.look('unready');
    // What was ready some looks ago may have crashed since.
    if (round > 0 && !any('waiting') && !any('failed')) await watch.look('all');
    report(watch.objects);
    if (any('failed')) return 'failed';
    if (!any('waiting')) return any('unchecked') ? 'unchecked' : 'ready';
    if (Date.now() >= deadline) return 'timeout';
    await pause(Math.min(FIRST_PAUSE_MS * 1.5 ** round, deadline - Date.now()));
  }
}

async function stayReady(watch: Watch, windowMs: number, log: Log): Promise<Readiness['result']> {
  const end = Date.now() + windowMs;
  const restarts = watch.restartCounts();
  log.info(`ready; watching for restarts for ${formatDuration(windowMs)}`);
  while (Date.now() < end) {
    log.progress(`stable so far, ${formatDuration(end - Date.now())} to go`);
    await pause(end - Date.now());
    await watch.look('all');
    watch.failRestarted(restarts);
    watch.excuseNewPods(restarts);
    const states = watch.objects.map(({ state }) => state);
    if (states.includes('failed') || states.includes('waiting')) return 'unstable';
    if (states.includes('unchecked')) return 'unchecked';
  }
  return 'ready';
}

function pause(ms: number): Promise<void> {
  return sleep(Math.max(0, Math.min(ms, LONGEST_PAUSE_MS)), undefined, { signal: interrupted });
}

/** A line for each change, which suits a pipeline's log, and below them a running count on a terminal. */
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
