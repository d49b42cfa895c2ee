// Finds pods that break a rule of their namespace: its Pod Security level, a LimitRange or a ResourceQuota.
import { NAMESPACES, PODS } from '../../cluster/resource.ts';
import { parseQuantity } from '../../compare/quantity.ts';
import { groupBy } from '../../core/collections.ts';
import { dig } from '../../core/json.ts';
import { isJobOrPod, isNamespace } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, labelOf, refOf } from '../../manifest/object.ts';
import { hasPods, podLabelsOf, podSpecOf, podSpecPathOf, restartsPods } from '../../manifest/pod-spec.ts';
import type { Effect } from '../effect.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { howToName } from '../rules/credentials.ts';
import { afterThePlan, getAfterThePlan, listAfterThePlan, workloadsIn } from './graph.ts';
import { hardLimitsOf, podCountOf, unmetLimits, unstatedAmounts, usageOf } from './pod-limits.ts';
import { ENFORCE_LABEL, unmetStandards } from './pod-security.ts';
import type { LimitsContext } from './quotas.ts';
import { QUOTAS } from './quotas.ts';
import { podsSelectedBy } from './selected-pods.ts';
import { refusedUnlessNamed, stopsFirst } from './stakes.ts';

export const LIMIT_RANGES = { apiVersion: 'v1', kind: 'LimitRange' };

/** A Namespace, LimitRange or ResourceQuota, and the demand that the pods do not meet, such as `limits limits.memory to 4Gi`. */
interface Breach {
  rule: KubeObject;
  demand: string;
}

/** `related` are the workloads, if the risk's object is the rule. */
const PODS_REFUSED: Cause<Breach & { stopsFirst: boolean; related?: KubeObject[] }> = {
  id: 'unexpected',
  ruling: ({ stopsFirst }, consent, object) => (stopsFirst ? refusedUnlessNamed(consent, object) : undefined),
  flag: ({ stopsFirst }) => (stopsFirst ? '--skip-checks' : undefined),
  message: ({ rule, demand, stopsFirst, related }, wording) =>
    related
      ? `it would refuse new pods of ${wording.names(related)}${stopsFirst ? ', while old ones stop' : ''}: it ${demand}`
      : `${stopsFirst ? 'its old pods would stop, and ' : ''}${wording.name(rule)} would refuse new pods: it ${demand}`,
  remedy: ({ stopsFirst }, wording) =>
    ['make the pods fit, or relax that rule', stopsFirst && howToName(wording)].filter(Boolean).join('; or, '),
};

/** Whether the object sets terms for a namespace's pods. */
const isRule = (object: KubeObject) =>
  isNamespace(object) || [LIMIT_RANGES.kind, QUOTAS.kind].includes(groupKind(object));

export function findBreaches(context: RuleContext): Risk[] {
  const effects = context.effects.filter(
    (effect) => !isPassingHook(effect) && (isRule(effect.object) || isKeptRunning(effect.object)),
  );
  const byNamespace = groupBy(effects, ({ object }) => object.metadata.namespace || object.metadata.name);
  return [...byNamespace].flatMap(([namespace, inside]) => refusedIn(namespace, inside, context));
}

/** Hooks run one at a time, and the pod of an earlier run has ended, so each counts alone and in full. */
export function findRefusedHookPods(context: LimitsContext, namespaces: KubeObject[]): Risk[] {
  return context.timeline.moments.flatMap(({ at, effect }) => {
    const { object, after, hook, action } = effect;
    if (!hook || !after || action === 'update' || !isJobOrPod(object)) return [];
    const { namespace = '' } = object.metadata;
    const rules = limitsIn(namespace, context);
    const alone = { ...effect, before: undefined };
    const overQuota = quotasExceeded(namespace, [alone], rules, context).filter((quota) => quota.growsWith(alone));
    const own = namespaces.flatMap(
      (live) => (live.metadata.name === namespace && context.timeline.stateAt(live, at)) || [],
    );
    const [breach] = [...breachesOf(after, [...own, ...rules]), ...overQuota];
    return breach ? riskOf(PODS_REFUSED, object, { rule: breach.rule, demand: breach.demand, stopsFirst: false }) : [];
  });
}

/** Finds a hook whose pod fits today, but not beside the pods that the plan's earlier writes add. */
export function findCrowdedHooks(context: LimitsContext): Risk[] {
  const { moments } = context.timeline;
  const lasting = moments.filter(({ effect }) => !isPassingHook(effect) && isKeptRunning(effect.object));
  return moments.flatMap(({ at, effect }) => {
    const { object, after, hook } = effect;
    const { namespace = '' } = object.metadata;
    if (!hook || !after || !isJobOrPod(object)) return [];
    const earlier = lasting.flatMap((one) =>
      one.at < at && one.effect.object.metadata.namespace === namespace ? one.effect : [],
    );
    if (!earlier.some(startsPods)) return [];
    const [alone, rules] = [{ ...effect, before: undefined }, limitsIn(namespace, context)];
    const exceeded = (writes: Effect[]) =>
      quotasExceeded(namespace, [...writes, alone], rules, context).find((quota) => quota.growsWith(alone));
    const breach = exceeded([]) ? undefined : exceeded(earlier);
    return breach ? riskOf(PODS_REFUSED, object, { rule: breach.rule, demand: breach.demand, stopsFirst: false }) : [];
  });
}

const limitsIn = (namespace: string, context: LimitsContext) =>
  [LIMIT_RANGES, QUOTAS].flatMap((kind) => listAfterThePlan(kind, namespace, context));

/** The server judges a Pod when it is written, and a Job's pods come and go. */
const isKeptRunning = (object: KubeObject) => podSpecOf(object) !== undefined && !isJobOrPod(object);

function refusedIn(namespace: string, effects: Effect[], context: RuleContext): Risk[] {
  const { surroundings, timeline } = context;
  const writes = effects.filter(({ object }) => !isRule(object));
  const changedRules = effects.filter((effect) => isRule(effect.object) && changesRule(effect));
  const starting = writes.filter(startsPods);
  if (starting.length + changedRules.length === 0) return [];

  const { apiVersion, kind } = NAMESPACES;
  const rules = [
    getAfterThePlan({ apiVersion, kind, name: namespace, namespace: '' }, context).found ?? [],
    ...limitsIn(namespace, context),
  ].flat();
  const earlier = (rule: KubeObject) => {
    const [first] = timeline.effectsOn(refOf(rule));
    return first ? first.effect.before : rule;
  };
  const oldRules = rules.flatMap((rule) => earlier(rule) ?? []);
  const overQuota = quotasExceeded(namespace, writes, rules, context);
  const started = new Set(starting.map(({ object }) => identityOf(object)));
  const bystanders = (changedRules.length > 0 ? workloadsIn(surroundings, namespace).found : [])
    .filter((live) => isKeptRunning(live) && !started.has(identityOf(live)))
    .map((live): Effect => ({ action: 'update', object: live, before: live, after: afterThePlan(live, context) }));

  const refused = [...starting, ...bystanders].flatMap((effect, index) => {
    const [before, { after }] = [timeline.formerOf(effect), effect];
    if (!after || !hasPods(after)) return [];
    const isStarting = index < starting.length;
    const known = breachesOf(after, oldRules);
    const found = [
      ...breachesOf(after, rules)
        .filter((breach) => !before || !isMendedOnAdmission(breach, before, rules, context))
        .map((breach) => ({ ...breach, isOfRule: earlier(breach.rule) !== breach.rule && !includes(known, breach) })),
      ...overQuota.filter((quota) => (quota.isOfRule ? quota.counts(after) : quota.growsWith(effect))),
    ];
    const breach = found.find(({ isOfRule }) => isStarting || isOfRule);
    if (!breach) return [];
    // A rule that is new with its workload is no change to blame.
    return {
      ...breach,
      isOfRule: breach.isOfRule && before !== undefined && (!isStarting || earlier(breach.rule) !== undefined),
      effect,
    };
  });

  return [
    ...groupBy(refused, ({ rule, effect, isOfRule }) => identityOf(isOfRule ? rule : effect.object)).values(),
  ].flatMap((alike) => {
    const [{ rule, demand, effect, isOfRule }] = alike as [(typeof refused)[number]];
    const facts = { rule, demand, stopsFirst: alike.some((one) => stopsFirst(one.effect, timeline)) };
    if (!isOfRule)
      return riskOf(PODS_REFUSED, effect.object, { ...facts, paths: [podSpecPathOf(effect.object).slice(0, 2)] });
    const paths = [isNamespace(rule) ? ['metadata', 'labels', ENFORCE_LABEL] : ['spec']];
    return riskOf(PODS_REFUSED, rule, { ...facts, paths, related: alike.map((one) => one.effect.object) });
  });
}

function changesRule(effect: Effect): boolean {
  const { before, after } = effect;
  if (!after) return false;
  if (isNamespace(after))
    return before !== undefined && labelOf(before, ENFORCE_LABEL) !== labelOf(after, ENFORCE_LABEL);
  return !before || changesIn(effect).some(({ path }) => path[0] === 'spec');
}

const rangesAmong = (rules: KubeObject[]) => rules.filter(({ kind }) => kind === LIMIT_RANGES.kind);

function breachesOf(workload: KubeObject, rules: KubeObject[]): Breach[] {
  const unmet = (rule: KubeObject) =>
    isNamespace(rule)
      ? unmetStandards(workload, labelOf(rule, ENFORCE_LABEL))
      : (rule.kind === QUOTAS.kind ? unstatedAmounts : unmetLimits)(workload, rule, rangesAmong(rules));
  return rules.flatMap((rule) => unmet(rule).map((demand) => ({ rule, demand })));
}

const includes = (breaches: Breach[], { demand }: Breach) => breaches.some((other) => other.demand === demand);

/** If the old template has the same fault and its pods do not, a webhook fills in what is missing. */
function isMendedOnAdmission(
  breach: Breach,
  live: KubeObject,
  rules: KubeObject[],
  { surroundings }: RuleContext,
): boolean {
  // A LimitRange has written its old defaults into the running pods.
  if (breach.rule.kind === LIMIT_RANGES.kind || !includes(breachesOf(live, rules), breach)) return false;
  const { found } = surroundings.list(PODS, live.metadata.namespace ?? '');
  return podsSelectedBy({ matchLabels: podLabelsOf(live) }, found).some(
    (pod) => !includes(breachesOf(pod, rules), breach),
  );
}

/** `isOfRule`: the quota's old limit would have held all the pods. */
function quotasExceeded(
  namespace: string,
  writes: Effect[],
  rules: KubeObject[],
  { surroundings, timeline }: LimitsContext,
) {
  const [oldRanges, ranges] = [surroundings.list(LIMIT_RANGES, namespace).found, rangesAmong(rules)];
  // The pods of a CronJob run only now and then.
  const usage = (workload: KubeObject | undefined, key: string, defaults: KubeObject[]) =>
    workload?.kind === 'CronJob' ? 0n : usageOf(workload, key, defaults);
  return surroundings.list(QUOTAS, namespace).found.flatMap((live) => {
    const quota = timeline.atTheEnd(live);
    return (quota ? hardLimitsOf(quota) : []).flatMap(([key, limit]) => {
      const growthOf = ({ before, after }: Effect) => usage(after, key, ranges) - usage(before, key, oldRanges);
      const [most, used, old] = [limit, dig(live, 'status', 'used', key), dig(live, 'spec', 'hard', key)].map(
        (amount) => parseQuantity(amount),
      );
      const total = writes.reduce((sum, effect) => sum + growthOf(effect), used ?? 0n);
      if (!quota || most === undefined || used === undefined || total <= most) return [];
      return {
        rule: quota,
        demand: `limits ${key} to ${limit}`,
        isOfRule: old !== undefined && total <= old,
        counts: (workload: KubeObject) => usage(workload, key, ranges) > 0n,
        growsWith: (effect: Effect) => growthOf(effect) > 0n,
      };
    });
  });
}

function startsPods(effect: Effect): boolean {
  const { before, after } = effect;
  if (effect.action === 'recreate' && !effect.orphans) return true;
  if (changesIn(effect).some(({ path }) => path[1] === 'jobTemplate')) return true;
  return after !== undefined && (podCountOf(after) > podCountOf(before) || restartsPods(after, changesIn(effect)));
}
