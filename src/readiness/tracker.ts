// Follows a set of objects from one reading to the next.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Located, Observed } from '../cluster/live-objects.ts';
import { STORAGE_CLASSES } from '../cluster/resource.ts';
import { dig, stringAt } from '../core/json.ts';
import { type KubeObject, type ObjectRef, refOf } from '../manifest/object.ts';
import { expires } from '../manifest/resource-policy.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { cleanLines, type Diagnosis, diagnose, findPodFault, type PodFault } from './diagnosis.ts';
import { faultOf, restartFault, restartsOf } from './faults.ts';
import { isPastRecovery } from './give-up.ts';
import { MinimumUptime } from './minimum-uptime.ts';
import { podsOf } from './pods.ts';
import { PAUSED, type ReadinessVerdict, verdictOf } from './verdict.ts';

/** Masked. */
export interface ObjectReadiness extends ObjectRef {
  state: ReadinessVerdict['state'] | 'unchecked';
  message: string;
  /** Of its current pods' containers, since they were created. */
  restarts: number;
  diagnosis?: Diagnosis;
}

interface Tracked extends Located {
  live?: KubeObject;
  state: ObjectReadiness['state'];
  message: string;
  pods: KubeObject[];
  podFault?: PodFault;
  /** When its fault began to count, and how often it had failed by then. */
  faulty?: { since: number; failures: number };
  /** Taken as soon as a fault shows, since a failed hook's pods may be deleted at once. */
  evidence?: { of: string; diagnosis: Diagnosis };
}

/** By the pod's UID. */
type RestartCounts = Map<string | undefined, number>;

export const NOT_THERE = 'not found';
export const DELETED = 'deleted';

const isReady = (pod: KubeObject) => verdictOf(pod).state === 'ready';

export class ReadinessTracker {
  private readonly snapshot: Snapshot;
  private readonly tracked: Tracked[];
  private readonly uptime = new MinimumUptime();
  private readonly isCurrent: ((live: KubeObject) => boolean) | undefined;

  /** `isCurrent` is for objects that are still being applied: it tells one from the predecessor that it replaces. */
  constructor(snapshot: Snapshot, objects: Located[], isCurrent?: (live: KubeObject) => boolean) {
    this.snapshot = snapshot;
    this.isCurrent = isCurrent;
    this.tracked = objects.map(({ object, resource }) => ({
      object,
      resource,
      state: 'waiting',
      message: NOT_THERE,
      pods: [],
    }));
  }

  get objects(): ObjectReadiness[] {
    return this.tracked.map(({ object, state, message, pods }) => ({
      ...refOf(object),
      state,
      message: state === 'ready' ? message : cleanLines(message, this.snapshot.masker).join(' '),
      restarts: pods.reduce((sum, pod) => sum + restartsOf(pod), 0),
    }));
  }

  /** Reads the objects again: all of them, or only those that were not ready. */
  async look(which: 'all' | 'unready'): Promise<void> {
    const due = this.tracked.filter(({ state }) => which === 'all' || state !== 'ready');
    const underWay = due.filter(({ state, live }) => state === 'waiting' && live);
    const observed = await this.snapshot.observe(due.map(({ object, resource }) => ({ object, resource })));
    await Promise.all(due.map((entry, index) => this.update(entry, observed[index] as Observed)));
    const progressed = underWay.some(({ state }) => state === 'ready');
    const othersStarting = this.tracked.some(
      ({ state, pods, faulty }) => state === 'waiting' && pods.length > 0 && !faulty,
    );
    for (const entry of due) {
      const { podFault, faulty } = entry;
      if (!podFault || !faulty || entry.state !== 'waiting') continue;
      const failures = failuresOf(entry);
      if (progressed) Object.assign(faulty, { since: Date.now(), failures });
      const history = {
        lastedMs: Date.now() - faulty.since,
        failures,
        recentFailures: failures - faulty.failures,
        othersStarting,
      };
      if (isPastRecovery(podFault.fault, history)) entry.state = 'failed';
    }
  }

  /** The restarts of each pod so far, for the two methods below. */
  restartCounts(): RestartCounts {
    return new Map(this.tracked.flatMap(({ pods }) => pods.map((pod) => [pod.metadata.uid, restartsOf(pod)] as const)));
  }

  failRestarted(before: RestartCounts): void {
    for (const entry of this.tracked) {
      const pod = entry.pods.find((candidate) => restartsOf(candidate) > (before.get(candidate.metadata.uid) ?? 0));
      if (!pod) continue;
      const fault = restartFault(pod);
      Object.assign(entry, {
        state: 'failed',
        message: `Pod/${pod.metadata.name} restarted`,
        podFault: fault && { fault, pod },
      });
    }
  }

  /** New pods that are still starting, as when an autoscaler adds some, do not make a workload unready. */
  excuseNewPods(before: RestartCounts): void {
    for (const entry of this.tracked) {
      const known = entry.pods.filter(({ metadata }) => before.has(metadata.uid));
      if (entry.state === 'waiting' && !entry.podFault && known.length > 0 && known.every(isReady))
        entry.state = 'ready';
    }
  }

  /** The objects, with a diagnosis for each that exists, or existed, and is not ready. */
  diagnosed(): Promise<ObjectReadiness[]> {
    return Promise.all(
      this.objects.map(async (readiness, index) => {
        const { live, podFault, evidence, state } = this.tracked[index] as Tracked;
        if (state === 'ready' || state === 'unchecked') return readiness;
        const fresh = live && (await diagnose(this.snapshot, live, podFault));
        const lostItsLogs = !fresh || (fresh.logs.length === 0 && evidence?.diagnosis.logs.length);
        return { ...readiness, diagnosis: lostItsLogs ? evidence?.diagnosis : fresh };
      }),
    );
  }

  private async update(entry: Tracked, { object, live, error }: Observed): Promise<void> {
    const wasSeen = entry.live !== undefined;
    Object.assign(entry, {
      live: live && this.isCurrent?.(live) !== false ? live : undefined,
      pods: [],
      podFault: undefined,
    });
    if (!entry.live) {
      const expired = expires(object) && !entry.evidence && (wasSeen || !this.isCurrent);
      if (error) Object.assign(entry, { state: 'unchecked', message: error });
      else if (expired && !live) Object.assign(entry, { state: 'ready', message: 'finished and removed' });
      else if (wasSeen) Object.assign(entry, { state: 'waiting', message: DELETED });
      return;
    }
    Object.assign(entry, await this.verdict(entry.live));
    const found = await unless(isForbidden, podsOf(this.snapshot.cluster, entry.live));
    entry.pods = found?.pods ?? [];
    if (found && entry.state !== 'ready') entry.podFault = await findPodFault(this.snapshot.cluster, found);
    if (entry.state === 'ready') this.doubt(entry);
    if (!entry.podFault) {
      entry.faulty = undefined;
      return;
    }
    const { fault, pod } = entry.podFault;
    entry.message = fault.cause;
    entry.faulty ??= { since: Date.now(), failures: failuresOf(entry) };
    const of = `${pod?.metadata.uid} ${fault.kind} ${failuresOf(entry)}`;
    if (entry.evidence?.of !== of)
      entry.evidence = { of, diagnosis: await diagnose(this.snapshot, entry.live, entry.podFault) };
  }

  /** A workload's status lags behind its pods, and they may be between two crashes. */
  private doubt(entry: Tracked): void {
    const now = Date.now();
    const running = entry.pods.filter((pod) => stringAt(pod, 'status', 'phase') === 'Running');
    const doubtful = running.filter((pod) => this.uptime.holds(pod, now) || !isReady(pod));
    if (doubtful.length === 0 || entry.message === PAUSED) return;
    Object.assign(entry, { state: 'waiting', message: 'started; seeing that it stays up' });
    for (const pod of doubtful) {
      const fault = faultOf(pod) ?? restartFault(pod);
      if (fault) entry.podFault ??= { fault, pod };
    }
  }

  private async verdict(live: KubeObject): Promise<ReadinessVerdict> {
    const verdict = verdictOf(live);
    const className = live.kind === 'PersistentVolumeClaim' && stringAt(live, 'spec', 'storageClassName');
    if (verdict.state !== 'waiting' || !className) return verdict;
    const storageClass = await unless(isForbidden, this.snapshot.cluster.get(STORAGE_CLASSES, '', className));
    // Such a claim is bound only for a pod, and then the pod's readiness speaks for it.
    return storageClass?.volumeBindingMode === 'WaitForFirstConsumer'
      ? { state: 'ready', message: 'bound on first use' }
      : verdict;
  }
}

/** A Job's first failed pod is not yet a repeat, as a container's first crash is not yet a restart. */
function failuresOf({ live, podFault }: Tracked): number {
  const repeats = Math.max(0, Number(dig(live, 'status', 'failed') ?? 0) - 1);
  return repeats + (podFault?.pod ? restartsOf(podFault.pod) : 0);
}
