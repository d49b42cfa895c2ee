// Workloads that are not ready: a rollout that is under way, or a cause that will not pass by itself.
import pLimit from 'p-limit';
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Gaps } from '../cluster/gaps.ts';
import type { Resource } from '../cluster/resource.ts';
import { EVENTS, PODS, REPLICA_SETS } from '../cluster/resource.ts';
import { groupBy, once, unique } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { listAt, own, stringAt } from '../core/json.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { createdAt, nameOf } from '../manifest/object.ts';
import type { PodFault } from '../readiness/diagnosis.ts';
import { cleanLines, diagnose, evidenceLines, findPodFault } from '../readiness/diagnosis.ts';
import { containerStatusesOf } from '../readiness/faults.ts';
import type { Pods } from '../readiness/pods.ts';
import { currentPods, dependantsAmong, eventsOf, oldestFirst, podsOf } from '../readiness/pods.ts';
import { runsPods, verdictOf } from '../readiness/verdict.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';
import { PATIENCE_MS } from './records.ts';

export interface UnreadyWorkload {
  release: ReleaseName;
  live: KubeObject;
  /** Of the release that the workload belongs to. */
  gaps: Gaps;
}

// The server goes through a whole namespace for each workload's pods and events, so beyond this many one list serves all.
const MOST_READ_APART = 20;
// A diagnosis takes several requests, and one for logs hangs if the node is down.
const MOST_WITH_LOGS = 20;
const WORKLOADS_AT_ONCE = 16;
const RESTARTS_THAT_MAKE_A_LOOP = 2;

/** Another kind counts once it says that it has failed, since waiting may be its usual state, as for an unused claim. */
export function unreadyWorkloads({ current: { release }, observed }: Inspected, gaps: Gaps): UnreadyWorkload[] {
  return observed.flatMap(({ live }) => {
    const state = live && verdictOf(live).state;
    return live && (state === 'failed' || (state === 'waiting' && runsPods(live))) ? { release, live, gaps } : [];
  });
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
      remedy: `Run revert ${name} -n ${namespace}, or upgrade the release; either creates it again`,
    }));
}

/** Whether it will not become ready by itself. */
export function isStalled(workload: KubeObject, { pods }: Pods, podFault: PodFault | undefined, now: number): boolean {
  if (verdictOf(workload).state === 'failed') return true;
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

/** Restarts add up over a pod's whole life, so only a short last run makes them a loop. */
function isLooping(pod: KubeObject): boolean {
  return containerStatusesOf(pod).some((status) => {
    const timeOf = (field: string) => Date.parse(stringAt(status, 'lastState', 'terminated', field) ?? '');
    const ranLong = timeOf('finishedAt') - timeOf('startedAt') > PATIENCE_MS;
    return (
      own(status, 'ready') !== true && Number(own(status, 'restartCount')) >= RESTARTS_THAT_MAKE_A_LOOP && !ranLong
    );
  });
}

function unreadySince(pod: KubeObject): number {
  const ready = listAt(pod, 'status', 'conditions').find((condition) => own(condition, 'type') === 'Ready');
  return Date.parse(stringAt(ready, 'lastTransitionTime') ?? '') || createdAt(pod);
}

export async function checkWorkloads(scope: ReleaseScope, workloads: UnreadyWorkload[]): Promise<HealthFinding[]> {
  const { snapshot, now } = scope;
  const reader = readerFor(snapshot, workloads);
  const limit = pLimit(WORKLOADS_AT_ONCE);
  const judged = await limit.map(workloads, async ({ release, live, gaps }) => {
    const pods = await gaps.attempt(
      `the pods in ${live.metadata.namespace}`,
      reader.podsOf(live).then(withoutReplaced),
    );
    const podFault =
      pods && runsPods(live)
        ? await gaps.attempt(nameOf(live), findPodFault(snapshot.cluster, pods, reader.eventsOf))
        : undefined;
    return {
      release,
      live,
      podFault,
      hasStalled: isStalled(live, pods ?? { controller: live, pods: [] }, podFault, now),
    };
  });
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
