// Finds a Service that comes to lead to a port which its pods do not declare, or to a neighbour's pods, whichever of the two is written.
import { SERVICES } from '../../cluster/resource.ts';
import { groupBy, once } from '../../core/collections.ts';
import { jsonEqual, listAt, own, valuesAlong } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, refOf } from '../../manifest/object.ts';
import { containersOf, hasPods, podLabelsOf, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { lastRunOf } from '../rules/gains.ts';
import { ROLLING_KINDS, workloadsIn } from './graph.ts';
import { declaredBy, probedIn } from './probes.ts';
import { selectorOf, workloadsBehind } from './selected-pods.ts';

const TARGET_UNDECLARED: Cause<{ ports: string[]; related: KubeObject[] }> = {
  id: 'missing-reference',
  message: ({ ports, related }, wording) =>
    `it would lead to port ${wording.some(ports)}, which the pods of ${wording.names(related)} do not declare`,
  remedy: () => 'make sure that they listen there',
};

const STRANGER_SELECTED: Cause<{ ports: string[]; related: KubeObject[] }> = {
  id: 'missing-reference',
  message: ({ ports, related }, wording) =>
    `it would also select the pods of ${wording.names(related)}, which do not declare port ${wording.some(ports)}`,
  remedy: () => 'give them other labels, unless they listen there',
};

const TRAFFIC_SPLIT: Cause<{ related: KubeObject[] }> = {
  id: 'unexpected',
  message: ({ related }, wording) =>
    `it would also select the pods of ${wording.names(related)}, and split its traffic`,
  remedy: () => 'unless that is meant, tell the pods apart by a label in its selector',
};

const runsOn = (object: KubeObject) =>
  hasPods(object) && ROLLING_KINDS.some((kind) => groupKind(kind) === groupKind(object));
const isService = (object: KubeObject) => groupKind(object) === 'Service';
/** Without a `targetPort`, a port leads to its own number. */
const targetsOf = ({ spec }: KubeObject) =>
  listAt(spec, 'ports').flatMap((port) => valuesAlong(port, own(port, 'targetPort') ? 'targetPort' : 'port'));
const portsOf = (workloads: KubeObject[]) => workloads.flatMap(containersOf).flatMap(declaredBy);
/** The probes of a container that declares no port tell where it listens. */
const probedPortsOf = (workloads: KubeObject[]) =>
  workloads.flatMap(containersOf).flatMap((container) => (declaredBy(container).length > 0 ? [] : probedIn(container)));

export const findUndeclaredTargets = (context: RuleContext) => [...changedTargets(context), ...caughtJobs(context)];

/** A Job's pod is ready while it runs, and so gets its share of the traffic. One that ran with these labels before is no news. */
function caughtJobs(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  const jobs = effects.flatMap((effect) => {
    const { after, isRerun } = effect;
    if (!after || isRerun || groupKind(after) !== 'Job.batch') return [];
    const last = effect.before ?? lastRunOf(effect, surroundings);
    return [{ job: after, last }];
  });
  return [...groupBy(jobs, ({ job }) => job.metadata.namespace ?? '')].flatMap(([namespace, here]) => {
    const coming = workloadsBehind(here.map(({ job }) => job));
    const earlier = workloadsBehind(here.flatMap(({ last }) => last ?? []));
    const running = once(() =>
      workloadsBehind(workloadsIn(surroundings, namespace, ROLLING_KINDS).found.filter(hasPods)),
    );
    return surroundings.list(SERVICES, namespace).found.flatMap((live) => {
      const service = timeline.atTheEnd(live);
      if (!service || coming(service).length === 0 || earlier(live).length > 0) return [];
      return caughtBy(service, running()(live), coming(service), context);
    });
  });
}

function changedTargets(context: RuleContext): Risk[] {
  const { effects, timeline, surroundings } = context;
  const lasting = effects.filter((effect) => !isPassingHook(effect));
  return [...groupBy(lasting, ({ object }) => object.metadata.namespace ?? '')].flatMap(([namespace, inNamespace]) => {
    const isRunning = inNamespace.some(({ before }) => before);
    if (!isRunning || !inNamespace.some((effect) => movesPorts(effect, context))) return [];
    const untouched = [
      ...surroundings.list(SERVICES, namespace).found,
      ...workloadsIn(surroundings, namespace, ROLLING_KINDS).found,
    ].filter((live) => timeline.effectsOn(refOf(live)).length === 0);
    const [before, after] = [
      [...untouched, ...inNamespace.flatMap((effect) => effect.before ?? [])],
      [...untouched, ...inNamespace.flatMap((effect) => effect.after ?? [])],
    ];
    const [old, next] = [workloadsBehind(before.filter(podSpecOf)), workloadsBehind(after.filter(podSpecOf))];
    return before.filter(isService).flatMap((service) => {
      const written = timeline.atTheEnd(service);
      if (!written) return [];
      const related = next(written);
      const ports = undeclaredTargets(service, written, old(service), related);
      if (ports.length > 0) return riskOf(TARGET_UNDECLARED, service, { ports, related });
      const caught = caughtBy(written, old(service), related.filter(runsOn), context);
      return caught.length > 0 ? caught : splitWithNeighbours(written, old(service), related, context);
    });
  });
}

/** Whether a Service leads elsewhere, or a workload's pods give up a port or have new labels. */
function movesPorts(effect: Effect, { timeline }: RuleContext): boolean {
  const [before, after] = [timeline.formerOf(effect), effect.after];
  if (!after) return false;
  if (runsOn(after) && !(before && jsonEqual(podLabelsOf(before), podLabelsOf(after)))) return true;
  if (!before) return false;
  if (isService(after))
    return !jsonEqual([targetsOf(before), selectorOf(before)], [targetsOf(after), selectorOf(after)]);
  const kept = portsOf([after]);
  return portsOf([before]).some((port) => !kept.includes(port));
}

/** The newly selected workloads that serve none of the old ones' targets. A named target leaves such pods out by itself. */
function caughtBy(service: KubeObject, old: KubeObject[], next: KubeObject[], { timeline }: RuleContext): Risk[] {
  const offeredBy = (workloads: KubeObject[]) => [...portsOf(workloads), ...probedPortsOf(workloads)];
  const [targets, served, known] = [targetsOf(service), offeredBy(old), new Set(old.map(identityOf))];
  const ports = targets.filter((port) => typeof port === 'number' && served.includes(port)).map(String);
  const related = next.filter(
    (workload) =>
      !known.has(identityOf(timeline.predecessorOf(workload) ?? workload)) &&
      own(workload.spec, 'serviceName') !== service.metadata.name &&
      !offeredBy([workload]).some((port) => targets.includes(port)),
  );
  return ports.length > 0 && related.length > 0 ? [riskOf(STRANGER_SELECTED, service, { ports, related })] : [];
}

/** Running workloads that a Service selects anew beside its old ones, where only one of the two sides is the plan's. */
function splitWithNeighbours(
  service: KubeObject,
  old: KubeObject[],
  next: KubeObject[],
  { timeline }: RuleContext,
): Risk[] {
  const known = new Set(old.map(identityOf));
  const isKnown = (workload: KubeObject) => known.has(identityOf(timeline.predecessorOf(workload) ?? workload));
  const effectsOn = (object: KubeObject) => timeline.effectsOn(refOf(object)).map(({ effect }) => effect);
  const isRunningNeighbour = (workload: KubeObject) =>
    effectsOn(service).length > 0
      ? effectsOn(workload).length === 0
      : effectsOn(workload).some((effect) => timeline.formerOf(effect));
  const related = next.filter((workload) => runsOn(workload) && !isKnown(workload) && isRunningNeighbour(workload));
  return related.length > 0 && next.some(isKnown) ? [riskOf(TRAFFIC_SPLIT, service, { related })] : [];
}

/**
 * Pods need not declare a port's number, so that counts only for a Service whose every target was known until now. A name
 * that they do not declare never resolves.
 */
function undeclaredTargets(before: KubeObject, after: KubeObject, old: KubeObject[], next: KubeObject[]): string[] {
  const probed = probedPortsOf(old);
  const [declared, offered] = [
    [...portsOf(old), ...probed],
    [...portsOf(next), ...probedPortsOf(next)],
  ];
  const [known, wanted] = [targetsOf(before), targetsOf(after)];
  if (next.length === 0 || known.length < wanted.length) return [];
  if (offered.length === 0 || !known.every((port) => declared.includes(port)))
    return wanted.filter((port) => typeof port === 'string' && ![...known, ...offered].includes(port)).map(String);
  // `interfaces.ts` reports a name that the pods drop. A probe may move to a port of its own.
  return wanted
    .filter(
      (port) =>
        !offered.includes(port) && !((typeof port === 'string' || probed.includes(port)) && known.includes(port)),
    )
    .map(String);
}
