// Finds new objects that together exceed a ResourceQuota. The server's dry run checks each one alone.
import { parseQuantity } from '../../compare/quantity.ts';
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
  // If the object does not fit even alone, a command that writes reports the server's own refusal instead.
  ruling: ({ fitsAlone }, { command }) =>
    fitsAlone || command === 'preview' || command === 'plan' ? undefined : 'note',
  message: ({ related, resource, limit, fitsAlone }, wording) =>
    `${fitsAlone ? 'with what is written before it, ' : ''}it exceeds ${wording.names(related)}, which limits ${resource} to ${limit}`,
  remedy: () => 'raise the quota, or make room in it first',
};

/**
 * An object's usage, under a quota's resource names. A workload's pods do not fail the write, and are left to
 * `refused-pods.ts`.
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

export function findExceededQuotas({ timeline, surroundings }: LimitsContext): Risk[] {
  const added = new Map<string, bigint>();
  const exceeded = new Map<string, Risk>();
  for (const { at, effect } of timeline.moments) {
    const { object, resource, after, isUnread } = effect;
    const { namespace } = object.metadata;
    if (!namespace || !resource || isUnread) continue;
    const earlier = timeline.lastBefore(refOf(object), at);
    const [was, will] = [
      usageOf(earlier ? earlier.after : effect.before, resource.plural),
      usageOf(after, resource.plural),
    ];
    for (const key of new Set([...was.keys(), ...will.keys()])) {
      const own = (will.get(key) ?? 0n) - (was.get(key) ?? 0n);
      const all = (added.get(`${namespace} ${key}`) ?? 0n) + own;
      added.set(`${namespace} ${key}`, all);
      for (const quota of own > 0n ? surroundings.list(QUOTAS, namespace).found : []) {
        const limit = dig(timeline.stateAt(quota, at), 'spec', 'hard', key);
        const [most, used] = [parseQuantity(limit), parseQuantity(dig(quota, 'status', 'used', key))];
        if (most === undefined || used === undefined || isScoped(quota) || used + all <= most) continue;
        const facts = { related: [quota], resource: key, limit: String(limit), fitsAlone: used + own <= most };
        const place = `${identityOf(quota)} ${key}`;
        if (!exceeded.has(place)) exceeded.set(place, riskOf(QUOTA_EXCEEDED, object, facts));
      }
    }
  }
  return [...exceeded.values()];
}
