// What a LimitRange or a ResourceQuota asks of the pods of a workload.
import { parseQuantity } from '../../compare/quantity.ts';
import type { Json } from '../../core/json.ts';
import { dig, listAt, objectAt, own } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { isScoped } from './quotas.ts';

type Bound = 'requests' | 'limits';

export const podCountOf = (workload: KubeObject | undefined) =>
  workload ? Number(dig(workload, 'spec', 'replicas') ?? dig(workload, 'status', 'desiredNumberScheduled') ?? 1) : 0;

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
export function usageOf(workload: KubeObject | undefined, key: string, ranges: KubeObject[]): bigint {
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

/** What the LimitRange demands, and the pods do not meet. `ranges` are all that fill in defaults. */
export function unmetLimits(workload: KubeObject, range: KubeObject, ranges: KubeObject[]): string[] {
  const amountsOf = (resource: string) =>
    containersOf(workload).map((container) =>
      (['requests', 'limits'] as const).flatMap((bound) => amountOf(container, bound, resource, ranges) ?? []),
    );
  return rulesForContainers(range).flatMap((rule) => [
    ...(['max', 'min'] as const).flatMap((side) =>
      Object.entries(objectAt(rule, side)).flatMap(([resource, text]) => {
        const bound = parseQuantity(text) ?? 0n;
        const isBroken = amountsOf(resource)
          .flat()
          .some((amount) => (side === 'max' ? amount > bound : amount < bound));
        return isBroken ? `allows a container at ${side === 'max' ? 'most' : 'least'} ${text} of ${resource}` : [];
      }),
    ),
    ...Object.entries(objectAt(rule, 'default'))
      .filter(([resource]) => amountsOf(resource).some(([request = 0n, limit = request]) => request > limit))
      .map(([resource, text]) => `sets a limit of ${text} of ${resource}, which is below their request`),
  ]);
}

export const hardLimitsOf = (quota: KubeObject) =>
  Object.entries(isScoped(quota) ? {} : objectAt(quota, 'spec', 'hard'));

/** A quota on CPU or memory admits only containers that state their amount. */
export function unstatedAmounts(workload: KubeObject, quota: KubeObject, ranges: KubeObject[]): string[] {
  if (dig(podSpecOf(workload), 'resources')) return [];
  return hardLimitsOf(quota).flatMap(([key]) => {
    const [, bound = 'requests', resource] = /^(?:(requests|limits)\.)?(cpu|memory)$/.exec(key) ?? [];
    const isUnstated =
      resource && containersOf(workload).some((one) => amountOf(one, bound as Bound, resource, ranges) === undefined);
    return isUnstated ? `requires that each container sets ${bound}.${resource}` : [];
  });
}
