// Watches both legs in step, so that both are judged by the same rules over the same stretch of time.
import { locate } from '../cluster/live-objects.ts';
import { formatDuration } from '../core/duration.ts';
import type { Log } from '../core/log.ts';
import { every, polls } from '../core/poll.ts';
import { type ObjectReadiness, ReadinessTracker } from '../readiness/tracker.ts';
import { hasReadiness } from '../readiness/verdict.ts';
import type { Leg } from './leg.ts';
import type { Runtime } from './receipt/schema.ts';
import { disagreement, runtimeResult } from './receipt/verdict.ts';
import type { ProofRequest } from './request.ts';

const POLL_MS = 500;

export async function watchRuntime(legs: Leg[], request: ProofRequest, log: Log): Promise<Runtime[]> {
  const { timeoutMs, stableForMs } = request;
  const watchers = await Promise.all(legs.map((leg) => watcherOf(leg, request)));
  const onBoth = (act: (watcher: LegWatcher) => Promise<void>) => Promise.all(watchers.map(act));
  const [helm, installer] = watchers as [LegWatcher, LegWatcher];

  const during = (limitMs: number) => polls(limitMs, legs[0]?.cluster.signal, every(POLL_MS));
  for await (const _ of during(timeoutMs)) {
    await onBoth((watcher) => watcher.awaitStart());
    log.progress(`ready: ${helm.tally} on the helm leg, ${installer.tally} on the installer leg`);
    if (watchers.every(({ hasStarted }) => hasStarted)) break;
  }

  const windowMs = watchers.some(({ canChange }) => canChange) ? stableForMs : 0;
  async function watchWindow(): Promise<void> {
    for await (const waited of during(windowMs)) {
      log.progress(`watching for restarts, ${formatDuration(windowMs - waited)} to go`);
      await onBoth((watcher) => watcher.check());
    }
  }

  if (windowMs > 0) log.info(`watching both legs for ${formatDuration(windowMs)}`);
  await watchWindow();
  // One leg's pods are a little older, so they may just have crashed first. Give the other leg time to do the same.
  if (windowMs > 0 && disagreement(helm.objects, installer.objects)) {
    log.info(`the legs disagree; watching both for another ${formatDuration(windowMs)}`);
    await watchWindow();
  }
  return watchers.map(({ objects }) => ({ result: runtimeResult(objects), objects }));
}

async function watcherOf({ cluster, snapshot, written = [] }: Leg, { release }: ProofRequest): Promise<LegWatcher> {
  return new LegWatcher(
    new ReadinessTracker(snapshot, await locate(cluster, written.filter(hasReadiness), release.namespace)),
  );
}

class LegWatcher {
  /** Everything was ready at one moment, or has shown that it will not be. */
  hasStarted = false;
  private readonly tracker: ReadinessTracker;
  /** The indexes of the objects that were once ready or given up on. If one is unready now, it is not just slow. */
  private readonly concluded = new Set<number>();
  private readonly givenUp = new Set<number>();
  /** For each object's index, its state when it was last seen unready within the stability window. */
  private readonly lastUnready = new Map<number, ObjectReadiness>();
  private restarts?: ReturnType<ReadinessTracker['restartCounts']>;

  constructor(tracker: ReadinessTracker) {
    this.tracker = tracker;
  }

  get tally(): string {
    return `${this.tracker.objects.filter(({ state }) => state === 'ready').length} of ${this.tracker.objects.length}`;
  }

  get canChange(): boolean {
    return this.tracker.objects.some(({ kind }) => kind !== 'CustomResourceDefinition');
  }

  get objects(): ObjectReadiness[] {
    return this.tracker.objects.map((now, index) => ({
      ...(this.lastUnready.get(index) ?? now),
      restarts: now.restarts,
    }));
  }

  async awaitStart(): Promise<void> {
    await this.poll();
    this.hasStarted ||= this.tracker.objects.every(
      ({ state }, index) => state !== 'waiting' || this.givenUp.has(index),
    );
  }

  /** One poll within the stability window. An object that fails here has failed, even if it is ready again later. */
  async check(): Promise<void> {
    await this.poll();
    this.restarts ??= this.tracker.restartCounts();
    this.tracker.failRestarted(this.restarts);
    const hasChanged = (now: ObjectReadiness, index: number) => {
      const known = this.lastUnready.get(index);
      return (
        now.state !== 'ready' &&
        (known?.message !== now.message || known.restarts !== now.restarts || known.state !== this.stateOf(now, index))
      );
    };
    if (!this.tracker.objects.some(hasChanged)) return;
    for (const [index, now] of (await this.tracker.diagnosed()).entries()) {
      if (now.state === 'ready') continue;
      // A container that has just restarted has written nothing yet.
      const earlier = this.lastUnready.get(index)?.diagnosis;
      const diagnosis = earlier?.logs.length && !now.diagnosis?.logs.length ? earlier : now.diagnosis;
      this.lastUnready.set(index, { ...now, state: this.stateOf(now, index), diagnosis });
    }
  }

  private stateOf({ state }: ObjectReadiness, index: number): ObjectReadiness['state'] {
    return state === 'waiting' && this.concluded.has(index) ? 'failed' : state;
  }

  private async poll(): Promise<void> {
    await this.tracker.poll('all');
    for (const [index, { state }] of this.tracker.objects.entries()) {
      if (state === 'failed') this.givenUp.add(index);
      if (state === 'failed' || state === 'ready') this.concluded.add(index);
    }
  }
}
