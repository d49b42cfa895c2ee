// Says why a workload is not ready: the cause in a line, the events, and the last logs.
import { stripVTControlCharacters } from 'node:util';
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { SECRETS } from '../cluster/resource.ts';
import { own, stringAt } from '../core/json.ts';
import { printable, truncated } from '../core/text.ts';
import { conditionOf } from '../manifest/conditions.ts';
import { type KubeObject, labelOf } from '../manifest/object.ts';
import { referencesOf } from '../manifest/references.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Masker } from '../secrets/masker.ts';
import { containerStatusesOf, type Fault, type FaultKind, faultOf, needsEvents } from './faults.ts';
import { eventsOf, type Pods, podsOf } from './pods.ts';
import { verdictOf } from './verdict.ts';

/** Why an object is not ready. All of its text is masked and printable. */
export interface Diagnosis {
  kind: FaultKind;
  cause: string;
  pod?: string;
  events: string[];
  logs: { container: string; previous: boolean; lines: string[] }[];
}

/** A fault, and the pod that has it. */
export interface PodFault {
  fault: Fault;
  pod?: KubeObject;
}

const EVENTS_SHOWN = 6;
const LOG_LINES_SHOWN = 20;
// More is read than shown, so that the masker sees where a key or a password begins.
const LOG_LINES_READ = 200;
const LOG_LIMIT_MS = 10_000;
const LONGEST_LINE = 400;
const MAX_PODS_WITH_EVENTS_READ = 3;
const OLD_TEMPLATE = '; this pod still has the old template, and a StatefulSet may not replace it until you delete it';

export async function findPodFault(
  { cluster, masker }: Snapshot,
  { controller, pods }: Pods,
  readEvents = (object: KubeObject) => eventsOf(cluster, object),
): Promise<PodFault | undefined> {
  let asked = 0;
  for (const pod of pods) {
    const events = needsEvents(pod) && asked++ < MAX_PODS_WITH_EVENTS_READ ? await readEvents(pod) : [];
    const fault = faultOf(pod, events);
    if (fault) return { fault, pod };
  }
  const condition = conditionOf(controller, 'ReplicaFailure');
  const last = pods.length === 0 && !condition ? (await readEvents(controller)).at(-1) : undefined;
  const refusal = condition?.holds ? condition.text : last?.reason === 'FailedCreate' && String(last.message);
  if (!refusal) return undefined;
  masker.learnWritten(controller, [controller]);
  return { fault: { kind: 'pod-refused', cause: `its pods cannot be created: ${masker.failure(refusal)}` } };
}

/** Diagnoses any live object. What this user may not read is left out. */
export async function diagnose(snapshot: Snapshot, object: KubeObject, known?: PodFault): Promise<Diagnosis> {
  const { cluster, masker } = snapshot;
  const found = (await unless(isForbidden, podsOf(cluster, object))) ?? { controller: object, pods: [] };
  const podFault = known ?? (await findPodFault(snapshot, found));
  const pod = podFault?.pod ?? found.pods.find((candidate) => verdictOf(candidate).state !== 'ready');
  const [events, logs] = await Promise.all([
    eventsOf(cluster, pod ?? found.controller),
    pod ? logsOf(cluster, pod, podFault?.fault.container) : [],
    pod && readSecretsOf(snapshot, pod),
  ]);
  const clean = (text: string) => cleanLines(text, masker);
  const warning = events.findLast(({ type }) => type === 'Warning')?.message;
  const cause = podFault?.fault.cause ?? [verdictOf(object).message, warning].filter(Boolean).join(': ');
  return {
    kind: podFault?.fault.kind ?? (verdictOf(object).state === 'failed' ? 'failed' : 'not-ready'),
    cause: clean(cause).join(' ') + (pod && isStuckOnOldTemplate(object, pod) ? OLD_TEMPLATE : ''),
    pod: pod?.metadata.name,
    events: events.slice(-EVENTS_SHOWN).map((event) => clean(describeEvent(event)).join(' ')),
    logs: logs
      .map(({ text, ...source }) => ({ ...source, lines: clean(text).slice(-LOG_LINES_SHOWN) }))
      .filter(({ lines }) => lines.length > 0),
  };
}

function isStuckOnOldTemplate(workload: KubeObject, pod: KubeObject): boolean {
  const wanted = workload.kind === 'StatefulSet' && stringAt(workload, 'status', 'updateRevision');
  return Boolean(wanted) && labelOf(pod, 'controller-revision-hash') !== wanted;
}

/** The evidence below the cause, as lines of text. */
export function evidenceLines({ pod, events, logs }: Pick<Diagnosis, 'pod' | 'events' | 'logs'>): string[] {
  const titled = (title: string, lines: string[]) =>
    lines.length > 0 ? [`${title}:`, ...lines.map((line) => `  ${line}`)] : [];
  return [
    ...titled(pod ? `Events of Pod/${pod}` : 'Events', events),
    ...logs.flatMap(({ container, previous, lines }) =>
      titled(`Log of ${previous ? 'the previous ' : ''}container ${container}`, lines),
    ),
  ];
}

function describeEvent({ type, reason, message, count }: KubeObject): string {
  return `${type} ${reason}${Number(count) > 1 ? ` (${count} times)` : ''}: ${message}`;
}

/**
 * Makes log text safe to show. Colours are removed before masking and lines are cut after it, since either could hide a
 * secret from the masker.
 */
export function cleanLines(text: string, masker: Masker): string[] {
  return masker
    .text(stripVTControlCharacters(text).replace(/\r\n?/g, '\n'))
    .split('\n')
    .filter((line) => line.trim())
    .map((line) => printable(truncated(line.trimEnd(), LONGEST_LINE)));
}

/** Teaches the masker the pod's Secrets. Its log may hold any of them, even one that is not the release's. */
async function readSecretsOf(snapshot: Snapshot, pod: KubeObject): Promise<void> {
  const secrets = referencesOf(pod).filter(({ kind }) => kind === 'Secret');
  await Promise.all(
    secrets.map(({ name }) => unless(isForbidden, snapshot.get(SECRETS, pod.metadata.namespace ?? '', name))),
  );
  snapshot.masker.learnValues(pod.spec ?? null);
}

async function logsOf(cluster: Cluster, pod: KubeObject, name: string | undefined) {
  const status = containerStatusesOf(pod).find((candidate) =>
    name ? own(candidate, 'name') === name : own(candidate, 'ready') !== true,
  );
  const container = stringAt(status, 'name');
  if (!container) return [];
  const { readLog } = await import('../cluster/pod-streams.ts');
  const read = async (previous: boolean) => {
    const log = await readLog(cluster, pod, container, { previous, tailLines: LOG_LINES_READ }, LOG_LIMIT_MS);
    // The kubelet answers 200 with this line if the container has been removed.
    return log.replace(/^unable to retrieve container logs for \S+$/, '');
  };

  // Read in this order, one of the two logs holds the crash, whenever the container restarts.
  const current = await read(false);
  const previous = await read(true);
  // Between restarts, both logs are of the same container.
  return [
    { container, previous: true, text: previous },
    { container, previous: false, text: current === previous ? '' : current },
  ];
}
