// Why a pod does not run, from its status and its events.
import { dig, type Json, listAt, own, stringAt } from '../core/json.ts';
import { plural } from '../core/text.ts';
import { conditionOf } from '../manifest/conditions.ts';
import type { KubeObject } from '../manifest/object.ts';

export type FaultKind =
  | 'crash-loop'
  | 'out-of-memory'
  | 'image-pull'
  | 'missing-config'
  | 'cannot-start'
  | 'unschedulable'
  | 'pod-refused'
  | 'failed'
  | 'not-ready';

export interface Fault {
  kind: FaultKind;
  /** The cause in one line. It quotes the cluster, and is not masked yet. */
  cause: string;
  container?: string;
  /** The fault may go away by itself, as when a node autoscaler is adding a node. */
  mayHeal?: boolean;
}

const IMAGE_REASONS = /^(ErrImage|ImagePull|ImageInspect|InvalidImageName|RegistryUnavailable)/;
const START_REASONS = /^(CreateContainer|RunContainer|PostStartHook)/;
const MISSING_CONFIG =
  /(secret|configmap) "[^"]*" not found|couldn't find key \S+ in .*|references non-existent \w+ key.*/i;

export function containerStatusesOf(pod: KubeObject): Json[] {
  return [...listAt(pod, 'status', 'initContainerStatuses'), ...listAt(pod, 'status', 'containerStatuses')];
}

export function restartsOf(pod: KubeObject): number {
  return containerStatusesOf(pod).reduce<number>((sum, status) => sum + Number(own(status, 'restartCount') ?? 0), 0);
}

/** Whether only the pod's events can say what holds it up. */
export function needsEvents(pod: KubeObject): boolean {
  return stringAt(pod, 'status', 'phase') === 'Pending';
}

/** `events` are the pod's, oldest first. */
export function faultOf(pod: KubeObject, events: KubeObject[] = []): Fault | undefined {
  const scheduled = conditionOf(pod, 'PodScheduled');
  if (scheduled?.reason === 'Unschedulable') {
    const scalingUp = events.some(({ reason }) => reason === 'TriggeredScaleUp' || reason === 'Nominated');
    const mayHeal = scalingUp || /unbound .*PersistentVolumeClaims/.test(scheduled.text);
    return {
      kind: 'unschedulable',
      cause: `unschedulable: ${scheduled.text.replace(/\.? (no new claims|preemption:).*/s, '')}`,
      mayHeal,
    };
  }
  for (const status of containerStatusesOf(pod)) {
    const fault = containerFault(pod, status);
    if (fault) return { ...fault, container: stringAt(status, 'name') };
  }
  const hasStarted = containerStatusesOf(pod).some((status) => !dig(status, 'state', 'waiting'));
  const mount = events.findLast(
    ({ reason, message }) => reason === 'FailedMount' && MISSING_CONFIG.test(String(message)),
  );
  if (mount && !hasStarted) return { kind: 'missing-config', cause: missingConfig(String(mount.message)) };
  if (stringAt(pod, 'status', 'phase') !== 'Failed') return undefined;
  return { kind: 'failed', cause: stringAt(pod, 'status', 'message') ?? 'the pod failed' };
}

function missingConfig(message: string): string {
  return `missing ${/secret/i.test(MISSING_CONFIG.exec(message)?.[0] ?? '') ? 'Secret' : 'ConfigMap'} (${message})`;
}

function containerFault(pod: KubeObject, status: Json): Fault | undefined {
  const container = `container ${stringAt(status, 'name')}`;
  const reason = stringAt(status, 'state', 'waiting', 'reason') ?? '';
  const message = stringAt(status, 'state', 'waiting', 'message') ?? reason;
  if (IMAGE_REASONS.test(reason)) {
    return { kind: 'image-pull', cause: `cannot pull the image ${stringAt(status, 'image')} (${reason}): ${message}` };
  }
  if (MISSING_CONFIG.test(message)) return { kind: 'missing-config', cause: missingConfig(message) };
  if (START_REASONS.test(reason)) return { kind: 'cannot-start', cause: `${container} cannot start: ${message}` };
  const now = dig(status, 'state', 'terminated');
  const hasFinished =
    own(now, 'exitCode') === 0 && (dig(pod, 'spec', 'restartPolicy') !== 'Always' || own(status, 'ready') === true);
  const ended = now ?? dig(status, 'lastState', 'terminated');
  if (!ended || hasFinished || own(status, 'ready') === true) return undefined;
  // A container that is running again may succeed this time.
  return { ...endOf(pod, status, ended), mayHeal: dig(status, 'state', 'running') !== undefined };
}

/** Why a container that is ready again had to restart. */
export function restartFault(pod: KubeObject): Fault | undefined {
  const status = containerStatusesOf(pod).find((candidate) => dig(candidate, 'lastState', 'terminated'));
  if (!status) return undefined;
  return {
    ...endOf(pod, status, dig(status, 'lastState', 'terminated') ?? null),
    container: stringAt(status, 'name'),
    mayHeal: true,
  };
}

function endOf(pod: KubeObject, status: Json, ended: Json): Fault {
  const name = stringAt(status, 'name');
  if (own(ended, 'reason') === 'OOMKilled') {
    const spec = [...listAt(pod, 'spec', 'initContainers'), ...listAt(pod, 'spec', 'containers')].find(
      (item) => own(item, 'name') === name,
    );
    const limit = stringAt(spec, 'resources', 'limits', 'memory');
    return {
      kind: 'out-of-memory',
      cause: `out of memory: container ${name} was OOMKilled${limit ? ` at its limit of ${limit}` : ''}`,
    };
  }
  const detail = own(ended, 'reason') === 'StartError' ? `: ${stringAt(ended, 'message')}` : '';
  const exit = `container ${name} exited with code ${own(ended, 'exitCode')}${detail}`;
  if (dig(pod, 'spec', 'restartPolicy') === 'Never') return { kind: 'failed', cause: exit };
  return {
    kind: 'crash-loop',
    cause: `crash loop: ${exit} (${plural(Number(own(status, 'restartCount') ?? 0), 'restart')})`,
  };
}
