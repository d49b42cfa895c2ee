// Watches both legs in step, so that both are judged by the same rules over the same stretch of time.
import { setTimeout as sleep } from 'node:timers/promises';
import { locate } from '../cluster/live-objects.ts';
import { interrupted } from '../core/cleanup.ts';
import { formatDuration } from '../core/duration.ts';
import type { Log } from '../core/log.ts';
import { hasReadiness } from '../readiness/verdict.ts';
import { type ObjectReadiness, Watch } from '../readiness/watch.ts';
import type { Leg } from './leg.ts';
import type { Runtime } from './receipt/schema.ts';
import { disagreement, runtimeResult } from './receipt/verdict.ts';
import type { ProofRequest } from './request.ts';

const POLL_MS = 500;

export async function watchRuntime(legs: Leg[], request: ProofRequest, log: Log): Promise<Runtime[]> {
  const { timeoutMs, stableForMs } = request;
  const observers = await Promise.all(legs.map((leg) => observerOf(leg, request)));
  const onBoth = (act: (observer: Observer) => Promise<void>) => Promise.all(observers.map(act));
  const [helm, installer] = observers as [Observer, Observer];

  await during(timeoutMs, async () => {
    await onBoth((observer) => observer.awaitStart());
    log.progress(`ready: ${helm.tally} on the helm leg, ${installer.tally} on the installer leg`);
    return observers.every(({ hasStarted }) => hasStarted);
  });
  const windowMs = observers.some(({ canChange }) => canChange) ? stableForMs : 0;
  const watchWindow = () =>
    during(windowMs, async (leftMs) => {
      log.progress(`watching for restarts, ${formatDuration(leftMs)} to go`);
      await onBoth((observer) => observer.check());
      return false;
    });
  if (windowMs > 0) log.info(`watching both legs for ${formatDuration(windowMs)}`);
  await watchWindow();
  // The pods of one leg are a little older, and may only have been the first to crash.
  if (windowMs > 0 && disagreement(helm.objects, installer.objects)) {
    log.info(`the legs disagree; watching both for another ${formatDuration(windowMs)}`);
    await watchWindow();
  }
  return observers.map(({ objects }) => ({ result: runtimeResult(objects), objects }));
}

/** Calls `step` at once, at the end, and in between, until it says that it is done. */
async function during(limitMs: number, step: (leftMs: number) => Promise<boolean>): Promise<void> {
  for (const end = Date.now() + limitMs; ; ) {
    const leftMs = end - Date.now();
    if ((await step(leftMs)) || leftMs <= 0) return;
    await sleep(Math.min(POLL_MS, leftMs), undefined, { signal: interrupted });
  }
}

async function observerOf({ cluster, written = [] }: Leg, { release, policy }: ProofRequest): Promise<Observer> {
  return new Observer(
    new Watch(cluster, await locate(cluster, written.filter(hasReadiness), release.namespace), policy.masker),
  );
}

class Observer {
  /** Everything was ready at one moment, or has shown that it will not be. */
  hasStarted = false;
  private readonly watch: Watch;
  /** By position: the objects that were once ready or given up on, so that being unready now is not just slowness. */
  private readonly concluded = new Set<number>();
  private readonly givenUp = new Set<number>();
  /** By position: how an object looked when it was last seen unready within the window. */
  private readonly lapses = new Map<number, ObjectReadiness>();
  private restarts?: ReturnType<Watch['restartCounts']>;

  constructor(watch: Watch) {
    this.watch = watch;
  }

  get tally(): string {
    return `${this.watch.objects.filter(({ state }) => state === 'ready').length} of ${this.watch.objects.length}`;
  }

  get canChange(): boolean {
    return this.watch.objects.some(({ kind }) => kind !== 'CustomResourceDefinition');
  }

  get objects(): ObjectReadiness[] {
    return this.watch.objects.map((now, index) => ({ ...(this.lapses.get(index) ?? now), restarts: now.restarts }));
  }

  async awaitStart(): Promise<void> {
    await this.look();
    this.hasStarted ||= this.watch.objects.every(({ state }, index) => state !== 'waiting' || this.givenUp.has(index));
  }

  /** One look within the window. An object that is ready again later has still failed. */
  async check(): Promise<void> {
    await this.look();
    this.restarts ??= this.watch.restartCounts();
    this.watch.failRestarted(this.restarts);
    const isNews = (now: ObjectReadiness, index: number) => {
      const known = this.lapses.get(index);
      return (
        now.state !== 'ready' &&
        (known?.message !== now.message || known.restarts !== now.restarts || known.state !== this.stateOf(now, index))
      );
    };
    if (!this.watch.objects.some(isNews)) return;
    for (const [index, now] of (await this.watch.diagnosed()).entries()) {
      if (now.state === 'ready') continue;
      // A container that has just restarted has written nothing yet.
      const earlier = this.lapses.get(index)?.diagnosis;
      const diagnosis = earlier?.logs.length && !now.diagnosis?.logs.length ? earlier : now.diagnosis;
      this.lapses.set(index, { ...now, state: this.stateOf(now, index), diagnosis });
    }
  }

  private stateOf({ state }: ObjectReadiness, index: number): ObjectReadiness['state'] {
    return state === 'waiting' && this.concluded.has(index) ? 'failed' : state;
  }

  private async look(): Promise<void> {
    await this.watch.look('all');
    for (const [index, { state }] of this.watch.objects.entries()) {
      if (state === 'failed') this.givenUp.add(index);
      if (state === 'failed' || state === 'ready') this.concluded.add(index);
    }
  }
}
