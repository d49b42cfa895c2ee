// Decides whether one live object is ready, from that object alone.
import { builtinScope } from '../compare/builtin-shapes.ts';
import { dig, type Json, stringAt } from '../core/json.ts';
import { conditionOf } from '../manifest/conditions.ts';
import { groupKind, type KindRef, type KubeObject } from '../manifest/object.ts';

export interface ReadinessVerdict {
  /** `failed` is final: waiting longer would not help. */
  state: 'ready' | 'waiting' | 'failed';
  /** The message may quote the cluster, and is not masked yet. */
  message: string;
}

/** A paused Deployment will not change, so its pods are not waited for. */
export const isPaused = (object: KubeObject) =>
  groupKind(object) === 'Deployment.apps' && dig(object, 'spec', 'paused') === true;

const ready = (message = 'ready'): ReadinessVerdict => ({ state: 'ready', message });
const waiting = (message: string): ReadinessVerdict => ({ state: 'waiting', message });
const failed = (message: string): ReadinessVerdict => ({ state: 'failed', message });

const numberOr = (value: Json | undefined, fallback: number) => (typeof value === 'number' ? value : fallback);
const count = (object: KubeObject, field: string) => numberOr(dig(object, 'status', field), 0);
const wanted = (object: KubeObject) => numberOr(dig(object, 'spec', 'replicas'), 1);

/** A `waiting` verdict for the first count that is below `want`, if any is. */
function shortOf(want: number, counts: Record<string, number>): ReadinessVerdict | undefined {
  const short = Object.entries(counts).find(([, have]) => have < want);
  return short && waiting(`${short[1]} of ${want} pods ${short[0]}`);
}

const allReady = (want: number) => ready(`${want} of ${want} pods ready`);

function deployment(object: KubeObject): ReadinessVerdict {
  if (isPaused(object)) return ready('paused');
  const progressing = conditionOf(object, 'Progressing');
  if (progressing?.reason === 'ProgressDeadlineExceeded') return failed(progressing.text);
  const [want, updated] = [wanted(object), count(object, 'updatedReplicas')];
  const old = count(object, 'replicas') - updated;
  return (
    shortOf(want, { updated, ready: count(object, 'readyReplicas'), available: count(object, 'availableReplicas') }) ??
    (old > 0 ? waiting(`the new pods have not replaced ${old} of the old ones`) : allReady(want))
  );
}

function statefulSet(object: KubeObject): ReadinessVerdict {
  const want = wanted(object);
  const rolls = dig(object, 'spec', 'updateStrategy', 'type') !== 'OnDelete';
  const partition = numberOr(dig(object, 'spec', 'updateStrategy', 'rollingUpdate', 'partition'), 0);
  return (
    shortOf(want, { ready: count(object, 'readyReplicas') }) ??
    shortOf(rolls ? want - partition : 0, { updated: count(object, 'updatedReplicas') }) ??
    (count(object, 'replicas') > want ? waiting('scaling down') : allReady(want))
  );
}

function daemonSet(object: KubeObject): ReadinessVerdict {
  const want = count(object, 'desiredNumberScheduled');
  const rolls = dig(object, 'spec', 'updateStrategy', 'type') !== 'OnDelete';
  const updated = rolls ? count(object, 'updatedNumberScheduled') : want;
  return (
    shortOf(want, { updated, ready: count(object, 'numberReady'), available: count(object, 'numberAvailable') }) ??
    allReady(want)
  );
}

function replicaSet(object: KubeObject): ReadinessVerdict {
  return shortOf(wanted(object), { ready: count(object, 'readyReplicas') }) ?? allReady(wanted(object));
}

function pod(object: KubeObject): ReadinessVerdict {
  const phase = stringAt(object, 'status', 'phase') ?? 'Pending';
  if (phase === 'Succeeded') return ready('completed');
  if (phase === 'Failed') return failed(stringAt(object, 'status', 'message') ?? 'the pod failed');
  return conditionOf(object, 'Ready')?.holds ? ready() : waiting(`${phase}, not ready`);
}

function job(object: KubeObject): ReadinessVerdict {
  if (conditionOf(object, 'Complete')?.holds) return ready('completed');
  const failure = conditionOf(object, 'Failed');
  if (failure?.holds) return failed(failure.text);
  return dig(object, 'spec', 'suspend') === true ? ready('suspended') : waiting('not completed');
}

function claim(object: KubeObject): ReadinessVerdict {
  const phase = stringAt(object, 'status', 'phase');
  if (phase === 'Lost') return failed('its volume is lost');
  return phase === 'Bound' ? ready('bound') : waiting('not bound to a volume');
}

function definition(object: KubeObject): ReadinessVerdict {
  const names = conditionOf(object, 'NamesAccepted');
  if (names && !names.holds) return failed(names.text);
  return conditionOf(object, 'Established')?.holds ? ready('established') : waiting('not established');
}

function apiService(object: KubeObject): ReadinessVerdict {
  const available = conditionOf(object, 'Available');
  return available?.holds ? ready('available') : waiting(available?.text ?? 'not available');
}

/**
 * Uses the conditions Ready or else Available, Reconciling and Stalled. A resource with none counts as ready, since it may never get any.
 */
function customResource(object: KubeObject): ReadinessVerdict {
  const [stalled, reconciling] = ['Stalled', 'Reconciling'].map((type) => conditionOf(object, type));
  const readiness = conditionOf(object, 'Ready') ?? conditionOf(object, 'Available');
  if (readiness?.isStale || stalled?.isStale) return waiting(NOT_OBSERVED);
  if (stalled?.holds) return failed(stalled.text);
  if (reconciling?.holds) return waiting(reconciling.text);
  return !readiness || readiness.holds ? ready() : waiting(readiness.text);
}

const NOT_OBSERVED = 'its controller has not seen the change yet';
const REPLICATED = new Map([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController', replicaSet],
]);
const RULES = new Map([
  ...REPLICATED,
  ['Pod', pod],
  ['Job.batch', job],
  ['PersistentVolumeClaim', claim],
  ['CustomResourceDefinition.apiextensions.k8s.io', definition],
  ['APIService.apiregistration.k8s.io', apiService],
]);

/** False for the built-in kinds that are ready as soon as they exist. */
export function hasReadiness(object: KindRef): boolean {
  return RULES.has(groupKind(object)) || !builtinScope(object);
}

export function runsPods(object: KindRef): boolean {
  return REPLICATED.has(groupKind(object)) || ['Pod', 'Job.batch'].includes(groupKind(object));
}

export function verdictOf(object: KubeObject): ReadinessVerdict {
  if (object.metadata.deletionTimestamp) return waiting('terminating');
  if (!hasReadiness(object)) return ready();
  const kind = groupKind(object);
  const generation = object.metadata.generation ?? 0;
  const seen = numberOr(dig(object, 'status', 'observedGeneration'), REPLICATED.has(kind) ? 0 : generation);
  if (seen < generation) return waiting(NOT_OBSERVED);
  return (RULES.get(kind) ?? customResource)(object);
}
