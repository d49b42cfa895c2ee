// Workloads that are not ready: a rollout that is under way, or a cause that will not pass by itself.
import pLimit from 'p-limit';
import { isForbidden, unless } from '../cluster/api-error.ts';
import { Gaps } from '../cluster/gaps.ts';
import type { Resource } from '../cluster/resource.ts';
import { EVENTS, PODS, REPLICA_SETS } from '../cluster/resource.ts';
import { groupBy, once, unique } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import type { Json } from '../core/json.ts';
import { dig, listAt, objectAt, own, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { standingIn } from '../drift/inspection.ts';
import { isClaim, isJobOrPod, outcomeOfJobOrPod } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, createdAt, groupKind, identityOfRef, nameOf } from '../manifest/object.ts';
import { hasPods } from '../manifest/pod-spec.ts';
import type { PodFault } from '../readiness/diagnosis.ts';
import { cleanLines, diagnose, evidenceLines, findPodFault } from '../readiness/diagnosis.ts';
import { containerStatusesOf, restartFault } from '../readiness/faults.ts';
import type { Pods } from '../readiness/pods.ts';
import { currentPods, dependantsAmong, eventsOf, oldestFirst, podsOf } from '../readiness/pods.ts';
import { isPaused, runsPods, verdictOf } from '../readiness/verdict.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { needsOfPods } from '../risk/needs/graph.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';
import { PATIENCE_MS } from './records.ts';

export interface UnreadyWorkload {
  release: ReleaseName;
  live: KubeObject;
  /** Of the release that the workload belongs to. */
  gaps: Gaps;
  /** Its own status shows no fault, so only a lasting one among its pods or Jobs is reported. */
  isSuspect?: boolean;
}

// The server goes through a whole namespace for each workload's pods and events, so beyond this many one list serves all.
const MOST_READ_APART = 20;
// A diagnosis takes several requests, and one for logs hangs if the node is down.
const MOST_WITH_LOGS = 20;
const WORKLOADS_AT_ONCE = 16;
const RESTARTS_THAT_MAKE_A_LOOP = 2;
// The kubelet waits this long before a second restart.
const FIRST_BACK_OFF_MS = 10_000;
const JOBS = { apiVersion: 'batch/v1', kind: 'Job' };

/** Another kind counts only once it says that it is broken, since waiting may be its usual state, as for an unused claim. */
export function unreadyWorkloads(inspected: Inspected, gaps: Gaps, now: number): UnreadyWorkload[] {
  const { release } = inspected.current;
  return standingIn(inspected).flatMap((entry) => {
    if (!entry.live) return [];
    const live = unpausedIfShort(entry.live);
    const { state } = verdictOf(live);
    if (state === 'failed' || (state === 'waiting' && (runsPods(live) || hasLongDeniedReadiness(live, now))))
      return { release, live, gaps };
    return awaitsSuccess(live) || mayBeFlapping(live, now) ? { release, live, gaps, isSuspect: true } : [];
  });
}

/** A pause excuses a rollout that does not go on, but not pods that are down or gone. */
function unpausedIfShort(live: KubeObject): KubeObject {
  const spec = objectAt(live, 'spec');
  const due = Math.max(Number(spec.replicas ?? 1), Number(dig(live, 'status', 'replicas') ?? 0));
  const isShort = isPaused(live) && Number(dig(live, 'status', 'readyReplicas') ?? 0) < due;
  return isShort ? { ...live, spec: { ...spec, paused: false } } : live;
}

const readinessOf = (live: KubeObject) =>
  listAt(live, 'status', 'conditions').find((condition) => own(condition, 'type') === 'Ready');

const hasLongDeniedReadiness = (live: KubeObject, now: number) =>
  !runsPods(live) && own(readinessOf(live), 'status') === 'False' && now - unreadySince(live) > PATIENCE_MS;

/** A CronJob whose last Job has not succeeded. */
function awaitsSuccess(live: KubeObject): boolean {
  const timeOf = (field: string) => stringAt(live, 'status', field) ?? '';
  return (
    groupKind(live) === 'CronJob.batch' &&
    !dig(live, 'spec', 'suspend') &&
    timeOf('lastScheduleTime') > timeOf('lastSuccessfulTime')
  );
}

/** A pod in a crash loop can be ready between two crashes. Its workload's status then changes though nobody writes to it. */
function mayBeFlapping(live: KubeObject, now: number): boolean {
  if (!runsPods(live)) return false;
  const entries = live.metadata.managedFields ?? [];
  const statusWrites = entries.filter(({ subresource }) => subresource === 'status');
  const latest = (among: typeof entries) => Math.max(0, ...among.map(({ time = '' }) => Date.parse(time) || 0));
  const written = latest(entries.filter((entry) => !statusWrites.includes(entry)));
  return latest(statusWrites) > Math.max(now - PATIENCE_MS, written + FIRST_BACK_OFF_MS);
}

/** A pod that is ready now, but has just ended a short run, and not for the first time. */
function flappingAmong(pods: KubeObject[], now: number): PodFault | undefined {
  const hasJustCrashed = (status: Json) => hasShortRuns(status) && now - lastRunOf(status, 'finishedAt') < PATIENCE_MS;
  const pod = pods.find((candidate) => containerStatusesOf(candidate).some(hasJustCrashed));
  const fault = pod && restartFault(pod);
  return fault && { fault, pod };
}

async function lastJobOf(snapshot: Snapshot, cronJob: KubeObject): Promise<KubeObject | undefined> {
  const resource = await snapshot.cluster.discovery.find(JOBS);
  const jobs = resource && (await unless(isForbidden, snapshot.list(resource, cronJob.metadata.namespace ?? '')));
  return dependantsAmong(jobs ?? [])(cronJob).toSorted((a, b) => createdAt(b) - createdAt(a))[0];
}

/** An evicted pod stays beside its replacement for weeks, and says nothing about today. */
export function withoutReplaced({ controller, pods }: Pods): Pods {
  const hasEnded = (pod: KubeObject) => /^(Failed|Succeeded)$/.test(stringAt(pod, 'status', 'phase') ?? '');
  const newestRunning = pods.findIndex((pod) => !hasEnded(pod));
  return {
    controller,
    pods: pods.filter((pod, index) => newestRunning < 0 || index < newestRunning || !hasEnded(pod)),
  };
}

/** A Job or Pod may have been deleted after it finished, so its absence is no fault. */
export function absentWorkloads({ current, observed }: Inspected): HealthFinding[] {
  const { name, namespace } = current.release;
  if (current.record.status !== 'deployed') return [];
  return observed
    .filter(
      ({ object, resource, live, error }) => resource && !live && !error && runsPods(object) && !isJobOrPod(object),
    )
    .map(({ object }) => ({
      id: 'release-not-ready',
      severity: 'warning',
      object: nameOf(object),
      message: 'the record lists this workload, but it does not exist',
      remedy: `Run revert ${name} -n ${namespace} --only ${object.kind}/${object.metadata.name}, or upgrade the release; either creates it again`,
    }));
}

/** Pods that run do without an object that has been deleted, so their workload can look ready. */
export function starvedWorkloads(inspected: Inspected): HealthFinding[] {
  const { current, observed, observedHooks = [] } = inspected;
  const { name, namespace } = current.release;
  const gone = byObject(
    [...observed, ...observedHooks.filter(({ lasting }) => lasting)].filter(
      ({ resource, live, error }) => resource && !live && !error,
    ),
  );
  if (current.record.status !== 'deployed' || gone.size === 0) return [];
  return standingIn(inspected).flatMap(({ live }): HealthFinding[] => {
    if (!live || !hasPods(live) || (isJobOrPod(live) && outcomeOfJobOrPod(live))) return [];
    const lacking = needsOfPods(live).flatMap(({ needed, optional, isForPulling }) =>
      optional || isForPulling ? [] : (gone.get(identityOfRef(needed))?.object ?? []),
    );
    if (lacking.length === 0) return [];
    const names = someOf(lacking.map((object) => nameOf(object, namespace)));
    return [
      {
        id: 'release-not-ready',
        severity: 'warning',
        object: nameOf(live),
        message: `new pods cannot start: they need ${names}, which the record lists and the cluster lacks`,
        remedy: lacking.some(isClaim)
          ? 'Restore the claim from a backup; an upgrade would make it anew without its data'
          : `Run revert ${name} -n ${namespace}${lacking.map(({ kind, metadata }) => ` --only ${kind}/${metadata.name}`).join('')}`,
      },
    ];
  });
}

/** Whether it will not become ready by itself. */
export function isStalled(workload: KubeObject, { pods }: Pods, podFault: PodFault | undefined, now: number): boolean {
  if (verdictOf(workload).state === 'failed' || hasLongDeniedReadiness(workload, now)) return true;
  // A Job tries again by itself, and says when it has given up.
  const isRetried = isJobOrPod(workload) && podFault?.fault.kind === 'failed';
  if (podFault && !isRetried) {
    const { fault, pod } = podFault;
    if (!fault.mayHeal || (pod && isLooping(pod))) return true;
  }
  const waiting = pods.filter((pod) =>
    isJobOrPod(workload) ? stringAt(pod, 'status', 'phase') === 'Pending' : verdictOf(pod).state !== 'ready',
  );
  if (waiting.length > 0) return waiting.some((pod) => now - unreadySince(pod) > PATIENCE_MS);
  if (isJobOrPod(workload)) return false;
  // A controller writes the workload's status with every step of a rollout.
  const writes = workload.metadata.managedFields?.map(({ time = '' }) => Date.parse(time) || 0) ?? [];
  return now - Math.max(createdAt(workload), ...writes) > PATIENCE_MS;
}

const lastRunOf = (status: Json, field: string) => Date.parse(stringAt(status, 'lastState', 'terminated', field) ?? '');

/** Restarts add up over a pod's whole life, so only a short last run makes them a loop. */
function hasShortRuns(status: Json): boolean {
  const ranLong = lastRunOf(status, 'finishedAt') - lastRunOf(status, 'startedAt') > PATIENCE_MS;
  return Number(own(status, 'restartCount')) >= RESTARTS_THAT_MAKE_A_LOOP && !ranLong;
}

const isLooping = (pod: KubeObject) =>
  containerStatusesOf(pod).some((status) => own(status, 'ready') !== true && hasShortRuns(status));

function unreadySince(pod: KubeObject): number {
  return Date.parse(stringAt(readinessOf(pod), 'lastTransitionTime') ?? '') || createdAt(pod);
}

export async function checkWorkloads(scope: ReleaseScope, workloads: UnreadyWorkload[]): Promise<HealthFinding[]> {
  const { snapshot, now } = scope;
  const reader = readerFor(snapshot, workloads);
  const limit = pLimit(WORKLOADS_AT_ONCE);
  async function judge({ release, live, gaps }: UnreadyWorkload) {
    const pods = await gaps.attempt(
      `the pods in ${live.metadata.namespace}`,
      reader.podsOf(live).then(withoutReplaced),
    );
    const podFault =
      pods && runsPods(live)
        ? await gaps.attempt(nameOf(live), findPodFault(snapshot, pods, reader.eventsOf))
        : undefined;
    return {
      release,
      live,
      podFault,
      hasStalled: isStalled(live, pods ?? { controller: live, pods: [] }, podFault, now),
    };
  }
  async function judgeSuspect({ release, live }: UnreadyWorkload) {
    if (runsPods(live)) {
      const found = await unless(isForbidden, reader.podsOf(live));
      const podFault = flappingAmong(found?.pods ?? [], now);
      return podFault ? [{ release, live, podFault, hasStalled: true }] : [];
    }
    const job = await lastJobOf(snapshot, live);
    if (!job || verdictOf(job).state === 'ready') return [];
    const entry = await judge({ release, live: job, gaps: new Gaps() });
    return entry.hasStalled ? [entry] : [];
  }
  const lists = await limit.map(workloads, async (entry) =>
    entry.isSuspect
      ? ((await entry.gaps.attempt(nameOf(entry.live), judgeSuspect(entry))) ?? [])
      : [await judge(entry)],
  );
  const judged = lists.flat();
  const withLogs = new Set(judged.filter(({ hasStalled }) => hasStalled).slice(0, MOST_WITH_LOGS));
  return limit.map(judged, async (entry): Promise<HealthFinding> => {
    const { release, live, podFault, hasStalled } = entry;
    const diagnosis = withLogs.has(entry) ? await unless(isUserError, diagnose(snapshot, live, podFault)) : undefined;
    const message =
      diagnosis?.cause ?? cleanLines(podFault?.fault.cause ?? verdictOf(live).message, snapshot.masker).join(' ');
    const about = { release, object: nameOf(live), message };
    if (!hasStalled) return { ...about, id: 'release-rolling-out', severity: 'info', remedy: 'Wait, and check again' };
    const { kind, metadata } = podFault?.pod ?? live;
    return {
      ...about,
      id: 'release-not-ready',
      severity: 'warning',
      evidence: diagnosis && evidenceLines(diagnosis),
      remedy: `Mend that; kubectl describe ${kind.toLowerCase()}/${metadata.name} -n ${metadata.namespace} says more. If the last upgrade brought it, run rollback ${release.name} -n ${release.namespace}`,
    };
  });
}

function readerFor(snapshot: Snapshot, workloads: UnreadyWorkload[]) {
  const { cluster } = snapshot;
  const apart = {
    podsOf: (workload: KubeObject) => podsOf(cluster, workload),
    eventsOf: (object: KubeObject) => eventsOf(cluster, object),
  };
  if (workloads.length <= MOST_READ_APART) return apart;
  const namespaces = unique(workloads.map(({ live }) => live.metadata.namespace ?? ''));
  const listAll = async (resource: Resource) => {
    const lists = (namespaces.length > MOST_READ_APART ? [''] : namespaces).map((at) => cluster.list(resource, at));
    return (await Promise.all(lists)).flat();
  };
  const dependants = once(async () => {
    const lists = await unless(isForbidden, Promise.all([listAll(PODS), listAll(REPLICA_SETS)]));
    return lists && dependantsAmong(lists.flat());
  });
  const events = once(async () => {
    const all = await unless(isForbidden, listAll(EVENTS));
    return all && groupBy(oldestFirst(all), (event) => stringAt(event, 'involvedObject', 'uid') ?? '');
  });
  return {
    async podsOf(workload: KubeObject) {
      const dependantsOf = await dependants();
      return dependantsOf ? currentPods(workload, dependantsOf) : apart.podsOf(workload);
    },
    async eventsOf(object: KubeObject) {
      const byObject = await events();
      return byObject ? (byObject.get(object.metadata.uid ?? '') ?? []) : apart.eventsOf(object);
    },
  };
}
