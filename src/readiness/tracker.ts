// Tracks the readiness of a set of objects from one poll to the next.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Located, Observed } from '../cluster/live-objects.ts';
import { type Resource, STORAGE_CLASSES } from '../cluster/resource.ts';
import { builtinScope } from '../compare/builtin-shapes.ts';
import { cached } from '../core/collections.ts';
import { dig, listAt, own, stringAt } from '../core/json.ts';
import { type KubeObject, type ObjectRef, refOf } from '../manifest/object.ts';
import { expires } from '../manifest/resource-policy.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { cleanLines, type Diagnosis, diagnose, findPodFault, type PodFault } from './diagnosis.ts';
import { endOfExpiredJob, FINISHED_AND_REMOVED } from './expired-jobs.ts';
import { type Fault, type FaultKind, faultOf, restartFault, restartsOf } from './faults.ts';
import { podsOf } from './pods.ts';
import { isPaused, type ReadinessVerdict, verdictOf } from './verdict.ts';

/** The readiness of one object. Its text is masked. */
export interface ObjectReadiness extends ObjectRef {
  state: ReadinessVerdict['state'] | 'unchecked';
  message: string;
  /** How often the containers of its current pods have restarted. */
  restarts: number;
  diagnosis?: Diagnosis;
}

interface Tracked extends Located {
  live?: KubeObject;
  state: ObjectReadiness['state'];
  message: string;
  presence: 'not-yet' | 'seen' | 'deleted';
  /** That of the object when it was last seen. */
  uid?: string;
  /** When an object that expires was first found gone. */
  goneSince?: number;
  pods: KubeObject[];
  podFault?: PodFault;
  /** When the fault's timer started, and how many failures there were by then. */
  faulty?: { since: number; failures: number };
  /**
   * A diagnosis taken as soon as a fault shows, since a failed hook's pods may be deleted at once. `of` identifies the
   * fault.
   */
  evidence?: { of: string; diagnosis: Diagnosis };
}

/** Restart counts by the pod's UID. */
type RestartCounts = Map<string | undefined, number>;

// A controller posts its events in the background, so one can arrive after the object has gone.
const LATE_EVENTS_MS = 5000;

// A custom resource has no conditions until its operator has seen it, and may have no operator.
const FIRST_STATUS_MS = 10_000;

const isReady = (pod: KubeObject) => verdictOf(pod).state === 'ready';

export class ReadinessTracker {
  private readonly snapshot: Snapshot;
  private readonly tracked: Tracked[];
  private readonly startedAt = Date.now();
  private readonly uptime = new MinimumUptime();
  private readonly isCurrent: ((live: KubeObject) => boolean) | undefined;

  /**
   * `isCurrent` is for objects that are still being applied. It tells the new object from the old one that it replaces.
   */
  constructor(snapshot: Snapshot, objects: Located[], isCurrent?: (live: KubeObject) => boolean) {
    this.snapshot = snapshot;
    this.isCurrent = isCurrent;
    this.tracked = objects.map(({ object, resource }) => ({
      object,
      resource,
      state: 'waiting',
      message: 'not found',
      presence: 'not-yet',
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

  /** `objects` without those that have yet to be created. */
  get begun(): ObjectReadiness[] {
    return this.objects.filter(
      ({ state }, index) => state !== 'waiting' || this.tracked[index]?.presence !== 'not-yet',
    );
  }

  /** The objects that were seen, and went before they were ready. */
  get deleted(): KubeObject[] {
    return this.tracked.flatMap(({ object, presence }) => (presence === 'deleted' ? object : []));
  }

  /** Reads the objects again: all of them, or only those that were not ready. */
  async poll(which: 'all' | 'unready'): Promise<void> {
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
      if (shouldGiveUp(podFault.fault, history)) entry.state = 'failed';
    }
  }

  /** The restarts of each pod so far, to pass to `failRestarted` and `excuseNewPods` later. */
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
      const expired = expires(object) && (entry.uid !== undefined || !this.isCurrent);
      if (error) Object.assign(entry, { state: 'unchecked', message: error });
      else if (expired && !live) Object.assign(entry, await this.endOfExpired(entry));
      else if (wasSeen) Object.assign(entry, { state: 'waiting', message: 'deleted', presence: 'deleted' });
      return;
    }
    Object.assign(entry, await this.verdict(entry.live, entry.resource), {
      presence: 'seen',
      uid: entry.live.metadata.uid,
    });
    const found = await unless(isForbidden, podsOf(this.snapshot.cluster, entry.live));
    entry.pods = found?.pods ?? [];
    if (found && entry.state !== 'ready') entry.podFault = await findPodFault(this.snapshot, found);
    if (entry.state === 'ready') this.checkPodsStayUp(entry);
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

  private async endOfExpired(entry: Tracked): Promise<Partial<Tracked>> {
    const { object, state, uid, goneSince = Date.now() } = entry;
    if (state === 'ready' || object.kind !== 'Job') return FINISHED_AND_REMOVED;
    const end = await endOfExpiredJob(this.snapshot.cluster, object, uid);
    if (end) return end;
    const presence = uid ? 'deleted' : entry.presence;
    return Date.now() - goneSince < LATE_EVENTS_MS
      ? { state: 'waiting', message: 'removed', presence, goneSince }
      : { state: 'unchecked', message: 'removed, and no event that you may list says that it completed', presence };
  }

  /**
   * Checks the pods of a workload that says it is ready. Its status lags behind them, and they may be between two
   * crashes.
   */
  private checkPodsStayUp(entry: Tracked): void {
    const now = Date.now();
    const running = entry.pods.filter((pod) => stringAt(pod, 'status', 'phase') === 'Running');
    const unproven = running.filter((pod) => this.uptime.isTooRecent(pod, now) || !isReady(pod));
    if (unproven.length === 0 || (entry.live && isPaused(entry.live))) return;
    Object.assign(entry, { state: 'waiting', message: 'started; seeing that it stays up' });
    for (const pod of unproven) {
      const fault = faultOf(pod) ?? restartFault(pod);
      if (fault) entry.podFault ??= { fault, pod };
    }
  }

  /** Whether a new custom resource is still to get the conditions that its schema declares. */
  private async awaitsFirstStatus(live: KubeObject, resource: Resource | undefined): Promise<boolean> {
    // The server's clock may be ahead of ours.
    const since = Math.min(Date.parse(live.metadata.creationTimestamp ?? ''), this.startedAt);
    const isNew = Date.now() - since < FIRST_STATUS_MS;
    if (!isNew || !resource || builtinScope(live) || listAt(live, 'status', 'conditions').length > 0) return false;
    const shape = await this.snapshot.schemas.shapeOf(resource);
    return shape?.field?.('status')?.field?.('conditions') !== undefined;
  }

  private async verdict(live: KubeObject, resource: Resource | undefined): Promise<ReadinessVerdict> {
    const verdict = verdictOf(live);
    if (verdict.state === 'ready' && (await this.awaitsFirstStatus(live, resource)))
      return { state: 'waiting', message: 'its operator has not answered yet' };
    const className = live.kind === 'PersistentVolumeClaim' && stringAt(live, 'spec', 'storageClassName');
    if (verdict.state !== 'waiting' || !className) return verdict;
    const storageClass = await unless(isForbidden, this.snapshot.cluster.get(STORAGE_CLASSES, '', className));
    // Such a claim is bound only once a pod uses it, and then the pod's readiness is what counts.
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

interface FaultHistory {
  /** How long the fault has lasted since anything else last became ready. */
  lastedMs: number;
  /** Restarts of the pod, or a Job's failed pods: in all, and within `lastedMs`. */
  failures: number;
  recentFailures: number;
  /** Another workload is still starting, and this one may depend on it. */
  othersStarting: boolean;
}

const GIVE_UP_AFTER_MS: Record<FaultKind, number> = {
  'image-pull': 15_000,
  'cannot-start': 15_000,
  'missing-config': 20_000,
  'pod-refused': 20_000,
  unschedulable: 30_000,
  'crash-loop': 45_000,
  'out-of-memory': 45_000,
  failed: 45_000,
  'not-ready': Number.POSITIVE_INFINITY,
};
const FAILURES_THAT_MAKE_A_LOOP = 2;
const FACTOR_WHILE_OTHERS_START = 3;

/**
 * Whether to stop waiting for a workload that has a fault. Many faults heal: an application crashes until its database
 * is up, and an operator creates a Secret a moment after the pod asks for it.
 */
export function shouldGiveUp(fault: Fault, history: FaultHistory): boolean {
  if (fault.mayHeal) return false;
  if (history.othersStarting) return history.lastedMs >= GIVE_UP_AFTER_MS[fault.kind] * FACTOR_WHILE_OTHERS_START;
  const loops = history.failures >= FAILURES_THAT_MAKE_A_LOOP && history.recentFailures > 0;
  return loops || history.lastedMs >= GIVE_UP_AFTER_MS[fault.kind];
}

const WITHOUT_A_PROBE_MS = 5000;
const AFTER_A_RESTART_MS = 10_000;

/**
 * Kubernetes calls a container with no readiness probe ready the moment it starts, even between two crashes. So such a
 * container, and any that has restarted, must stay up for a few seconds before it counts as ready.
 */
export class MinimumUptime {
  private readonly firstSeen = new Map<string, number>();

  isTooRecent(pod: KubeObject, now: number): boolean {
    const tooRecent = listAt(pod, 'status', 'containerStatuses').map((status) => {
      const startedAt = Date.parse(stringAt(status, 'state', 'running', 'startedAt') ?? '');
      if (Number.isNaN(startedAt)) return false;
      const [name, restarts] = [own(status, 'name'), Number(own(status, 'restartCount') ?? 0)];
      const container = listAt(pod, 'spec', 'containers').find((candidate) => own(candidate, 'name') === name);
      const isProbed = dig(container, 'readinessProbe') ?? dig(container, 'startupProbe');
      const minimumMs = restarts > 0 ? AFTER_A_RESTART_MS : isProbed ? 0 : WITHOUT_A_PROBE_MS;
      // The node's clock may be ahead of ours.
      const seenAt = cached(this.firstSeen, `${pod.metadata.uid} ${name} ${restarts}`, () => now);
      return now - Math.min(startedAt, seenAt) < minimumMs;
    });
    return tooRecent.includes(true);
  }
}
