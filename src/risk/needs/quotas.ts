// Finds new objects that together exceed a ResourceQuota. The server's dry run checks each one alone.
import { parseQuantity } from '../../compare/quantity.ts';
import { groupBy } from '../../core/collections.ts';
import { dig, listAt, stringAt } from '../../core/json.ts';
import { isClaim } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, groupOf, identityOf, refOf } from '../../manifest/object.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

export const QUOTAS = { apiVersion: 'v1', kind: 'ResourceQuota' };
const ONE = parseQuantity(1) as bigint;

/** A scoped quota counts only some objects, and is left to the server. */
export const isScoped = ({ spec }: KubeObject) => Boolean(dig(spec, 'scopes') ?? dig(spec, 'scopeSelector'));

const QUOTA_EXCEEDED: Cause<{ related: KubeObject[]; resource: string; limit: string; fitsAlone: boolean }> = {
  id: 'rejected',
  // If the object does not fit even alone, a command that writes reports the server's own refusal instead. No dry run
  // tries Helm's record.
  ruling: ({ fitsAlone }, { command }, { name }) =>
    fitsAlone || name.startsWith('sh.helm.release.') || command === 'preview' || command === 'plan'
      ? undefined
      : 'note',
  message: ({ related, resource, limit, fitsAlone }, wording) =>
    `${fitsAlone ? 'with what is written before it, ' : ''}it exceeds ${wording.names(related)}, which limits ${resource} to ${limit}`,
  remedy: () => 'raise the quota, or make room in it first',
};

/**
 * An object's usage, under a quota's resource names. A workload's pods do not fail the write, and are left to
 * `namespace-rules.ts`.
 */
function usageOf(object: KubeObject | undefined, plural: string): Map<string, bigint> {
  if (!object) return new Map();
  const group = groupOf(object);
  const usage = new Map((group ? [`count/${plural}.${group}`] : [`count/${plural}`, plural]).map((key) => [key, ONE]));
  const type = groupKind(object) === 'Service' && stringAt(object.spec, 'type');
  if (type === 'LoadBalancer') usage.set('services.loadbalancers', ONE);
  if (type === 'NodePort' || (type === 'LoadBalancer' && dig(object.spec, 'allocateLoadBalancerNodePorts') !== false))
    usage.set('services.nodeports', ONE * BigInt(listAt(object.spec, 'ports').length));
  if (!isClaim(object)) return usage;
  const size = parseQuantity(dig(object.spec, 'resources', 'requests', 'storage')) ?? 0n;
  const ofClass = `${stringAt(object.spec, 'storageClassName')}.storageclass.storage.k8s.io/`;
  return usage
    .set('requests.storage', size)
    .set(`${ofClass}requests.storage`, size)
    .set(ofClass + plural, ONE);
}

/** All that the rules on a namespace's limits ask for. */
export type LimitsContext = Pick<RuleContext, 'effects' | 'timeline'> & {
  surroundings: Pick<RuleContext['surroundings'], 'list'>;
};

interface Excess {
  quota: KubeObject;
  resource: string;
  limit: string;
  fitsAlone: boolean;
}

/** Adds up what a plan takes of each quota. */
export class QuotaLedger {
  /** The plan's own writes that do not fit. */
  readonly excesses: (Excess & { object: KubeObject })[] = [];
  private readonly context: LimitsContext;
  private readonly added = new Map<string, bigint>();

  constructor(context: LimitsContext) {
    this.context = context;
    const { timeline } = context;
    for (const { at, effect } of timeline.moments) {
      const { object, resource, after, isUnread } = effect;
      const { namespace } = object.metadata;
      if (!namespace || !resource || isUnread) continue;
      const earlier = timeline.lastBefore(refOf(object), at);
      const found = this.add(namespace, resource.plural, [earlier ? earlier.after : effect.before], [after], at);
      this.excesses.push(...found.map((excess) => ({ ...excess, object })));
    }
  }

  /** Counts the objects `will` in place of `was`, by default after the plan's last write. */
  add(
    namespace: string,
    plural: string,
    was: (KubeObject | undefined)[],
    will: (KubeObject | undefined)[],
    at = this.context.timeline.moments.length,
  ): Excess[] {
    const { timeline, surroundings } = this.context;
    const growth = new Map<string, bigint>();
    const count = (objects: typeof was, sign: bigint) => {
      for (const [key, amount] of objects.flatMap((object) => [...usageOf(object, plural)]))
        growth.set(key, (growth.get(key) ?? 0n) + sign * amount);
    };
    count(was, -1n);
    count(will, 1n);
    return [...growth].flatMap(([key, own]) => {
      const all = (this.added.get(`${namespace} ${key}`) ?? 0n) + own;
      this.added.set(`${namespace} ${key}`, all);
      return (own > 0n ? surroundings.list(QUOTAS, namespace).found : []).flatMap((quota) => {
        const limit = dig(timeline.stateAt(quota, at), 'spec', 'hard', key);
        const [most, used] = [parseQuantity(limit), parseQuantity(dig(quota, 'status', 'used', key))];
        if (most === undefined || used === undefined || isScoped(quota) || used + all <= most) return [];
        return { quota, resource: key, limit: String(limit), fitsAlone: used + own <= most };
      });
    });
  }
}

export function findExceededQuotas(context: LimitsContext): Risk[] {
  const byLimit = groupBy(
    new QuotaLedger(context).excesses,
    ({ quota, resource }) => `${identityOf(quota)} ${resource}`,
  );
  return [...byLimit.values()]
    .flatMap((excesses) => excesses.slice(0, 1))
    .map(({ object, quota, ...facts }) => riskOf(QUOTA_EXCEEDED, object, { ...facts, related: [quota] }));
}
