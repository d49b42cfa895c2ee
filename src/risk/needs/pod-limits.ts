// Finds workloads whose new pods a LimitRange or a ResourceQuota refuses. The server admits the workload all the same.
import { parseQuantity } from '../../compare/quantity.ts';
import { groupBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, listAt, objectAt, own } from '../../core/json.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { containersOf, podSpecOf, restartsPods } from '../../manifest/pod-spec.ts';
import { hasFlag } from '../consent.ts';
import type { Effect } from '../effect.ts';
import { changesIn } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { ROLLING_KINDS } from './graph.ts';
import type { LimitsContext } from './quotas.ts';
import { isScoped, QUOTAS } from './quotas.ts';

export const LIMIT_RANGES = { apiVersion: 'v1', kind: 'LimitRange' };

type Bound = 'requests' | 'limits';

/** A rule of the namespace that the pods break, such as `limits.memory to 4Gi`. */
interface Breach {
  rule: KubeObject;
  demand: string;
}

const PODS_REFUSED: Cause<Breach & { stopsFirst: boolean }> = {
  id: 'unexpected',
  ruling: ({ stopsFirst }, { command }) => (stopsFirst && hasFlag(command, '--skip-checks') ? 'refused' : undefined),
  flag: ({ stopsFirst }) => (stopsFirst ? '--skip-checks' : undefined),
  message: ({ rule, demand, stopsFirst }, wording) =>
    `${stopsFirst ? 'its old pods would stop, and ' : ''}${wording.name(rule)} would refuse new pods: it ${demand}`,
  remedy: () => "correct the pods' resources, or change that rule first",
};

export function findRefusedPods(context: RuleContext): Risk[] {
  const kinds = ROLLING_KINDS.map(groupKind);
  const workloads = context.effects.filter(({ object, hook }) => !hook && kinds.includes(groupKind(object)));
  const byNamespace = groupBy(workloads, ({ object }) => object.metadata.namespace ?? '');
  return [...byNamespace].flatMap(([namespace, effects]) => refusedIn(namespace, effects, context));
}

/** Hooks run one at a time, and the pod of an earlier run has ended, so each counts alone and in full. */
export function findRefusedHookPods(context: LimitsContext): Risk[] {
  return context.effects
    .filter(({ object, hook, action }) => hook && action !== 'update' && isJobOrPod(object))
    .flatMap((effect) =>
      refusedIn(effect.object.metadata.namespace ?? '', [{ ...effect, before: undefined }], context),
    );
}

function refusedIn(namespace: string, effects: Effect[], { surroundings, timeline }: LimitsContext): Risk[] {
  const starting = effects.filter(startsPods);
  if (starting.length === 0) return [];
  const written = timeline.written().filter(({ metadata }) => metadata.namespace === namespace);
  const liveRanges = surroundings.list(LIMIT_RANGES, namespace).found;
  const ranges = [
    ...liveRanges.filter((live) => timeline.atTheEnd(live) === live),
    ...written.filter((object) => groupKind(object) === LIMIT_RANGES.kind),
  ];
  const exceeded = surroundings.list(QUOTAS, namespace).found.flatMap((quota) => {
    const hard = isScoped(quota) ? {} : objectAt(timeline.atTheEnd(quota), 'spec', 'hard');
    return Object.entries(hard).flatMap(([key, limit]) => {
      const growthOf = ({ before, after }: Effect) => usageOf(after, key, ranges) - usageOf(before, key, liveRanges);
      const [most, used] = [parseQuantity(limit), parseQuantity(dig(quota, 'status', 'used', key))];
      const total = effects.reduce((sum, effect) => sum + growthOf(effect), used ?? 0n);
      const isOver = most !== undefined && used !== undefined && total > most;
      return isOver ? { rule: quota, demand: `limits ${key} to ${limit}`, growthOf } : [];
    });
  });
  return starting.flatMap((effect) => {
    const [breach] = [
      ...breachesOfRanges(effect.after, ranges),
      ...exceeded.filter(({ growthOf }) => growthOf(effect) > 0n),
    ];
    if (!breach) return [];
    return riskOf(PODS_REFUSED, effect.object, {
      rule: breach.rule,
      demand: breach.demand,
      stopsFirst: stopsFirst(effect),
    });
  });
}

const podCountOf = (workload: KubeObject | undefined) =>
  workload ? Number(dig(workload, 'spec', 'replicas') ?? dig(workload, 'status', 'desiredNumberScheduled') ?? 1) : 0;

function startsPods(effect: Effect): boolean {
  const { before, after } = effect;
  return after !== undefined && (podCountOf(after) > podCountOf(before) || restartsPods(after, changesIn(effect)));
}

/** Only a Deployment's rolling update starts a new pod before it stops an old one. */
function stopsFirst(effect: Effect): boolean {
  const { before, after } = effect;
  if (!after || podCountOf(before) === 0 || !restartsPods(after, changesIn(effect))) return false;
  return after.kind !== 'Deployment' || dig(after, 'spec', 'strategy', 'type') === 'Recreate';
}

const rulesForContainers = (range: KubeObject) =>
  listAt(range, 'spec', 'limits').filter((rule) => own(rule, 'type') === 'Container');

/** A container's request or limit, as admission fills it in. */
function amountOf(container: Json, bound: Bound, resource: string, ranges: KubeObject[]): bigint | undefined {
  const rules = ranges.flatMap(rulesForContainers);
  const defaults = (bound === 'requests' ? ['defaultRequest', 'default'] : ['default']).flatMap((field) =>
    rules.map((rule) => dig(rule, field, resource)),
  );
  const given = [bound, 'limits'].map((field) => dig(container, 'resources', field, resource));
  return parseQuantity([...given, ...defaults].find((amount) => amount !== undefined));
}

/** What all the workload's pods count for under a quota's `key`, such as `limits.memory`. */
function usageOf(workload: KubeObject | undefined, key: string, ranges: KubeObject[]): bigint {
  const pods = BigInt(podCountOf(workload));
  if (key === 'pods' || key === 'count/pods') return pods * (parseQuantity(1) as bigint);
  const [, bound = 'requests', resource = key] = /^(requests|limits)\.(.+)/.exec(key) ?? [];
  const amounts = (field: string) =>
    listAt(workload && podSpecOf(workload), field).map((one) => amountOf(one, bound as Bound, resource, ranges) ?? 0n);
  const running = amounts('containers').reduce((sum, amount) => sum + amount, 0n);
  // Init containers run one after the other, before the rest.
  const [peak = 0n] = [running, ...amounts('initContainers')].toSorted((a, b) => Number(b - a));
  return pods * peak;
}

function breachesOfRanges(workload: KubeObject | undefined, ranges: KubeObject[]): Breach[] {
  const amountsOf = (resource: string) =>
    containersOf(workload).flatMap((container) =>
      (['requests', 'limits'] as const).flatMap((bound) => amountOf(container, bound, resource, ranges) ?? []),
    );
  return ranges.flatMap((range) =>
    rulesForContainers(range).flatMap((rule) =>
      (['max', 'min'] as const).flatMap((side) =>
        Object.entries(objectAt(rule, side)).flatMap(([resource, text]) => {
          const bound = parseQuantity(text) ?? 0n;
          const isBroken = amountsOf(resource).some((amount) => (side === 'max' ? amount > bound : amount < bound));
          const demand = `allows a container at ${side === 'max' ? 'most' : 'least'} ${text} of ${resource}`;
          return isBroken ? { rule: range, demand } : [];
        }),
      ),
    ),
  );
}
