// Finds writes after which a NetworkPolicy blocks traffic of running pods.
import { type JsonObject, jsonEqual, listAt, objectAt, valuesAlong } from '../../core/json.ts';
import { isNamespace } from '../../manifest/kinds.ts';
import { belongsTo } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, refOf } from '../../manifest/object.ts';
import { matchesSelector, podLabelsOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { hasOwners } from '../cascade.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook, undoesDrift } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import { listWidely } from '../surroundings.ts';
import { listAfterThePlan, ROLLING_KINDS, workloadAfterThePlan, workloadsIn } from './graph.ts';
import { indexByLabels, indexBySelectors } from './label-index.ts';

export const NETWORK_POLICIES = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' };

const POLICY_ESCAPED: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related }, wording) =>
    `with the new labels, its pods are no longer selected by ${wording.names(related)}`,
  remedy: () => 'keep the old labels, or change that too',
};

const NEIGHBOURS_ISOLATED: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related }, wording) => `it also restricts the traffic of ${wording.names(related)}, outside the release`,
  remedy: () => "narrow its podSelector to the release's pods",
};

const LEFT_ISOLATED: Cause<{ related: KubeObject[]; isolating: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related, isolating }, wording) =>
    `the pods of ${wording.names(related)} lose traffic that it allows, since ${wording.names(isolating)} still isolates them`,
  remedy: () => 'keep it, or allow that traffic in another policy first',
};

export function findBlockedTraffic(context: RuleContext): Risk[] {
  return context.effects.flatMap((effect) => {
    const { object, after } = effect;
    const before = context.timeline.formerOf(effect);
    if (before === after || isPassingHook(effect)) return [];
    if (groupKind(object) === groupKind(NETWORK_POLICIES))
      return [...leftIsolated(effect, context), ...(after ? isolatedNeighbours(before, after, context) : [])];
    if (!before || !after) return [];
    return [...escapedPolicies(before, after, context), ...policiesLeftByNamespace(before, after, context)];
  });
}

const selectsPodsOf = (policy: KubeObject, workload: KubeObject) =>
  policy.metadata.namespace === workload.metadata.namespace &&
  matchesSelector(podSelectorOf(policy), podLabelsOf(workload));

const matchLabelsOf = (selector: JsonObject) => objectAt(selector, 'matchLabels');
const podSelectorOf = (policy: KubeObject) => objectAt(policy, 'spec', 'podSelector');

const indexOfWorkloads = (workloads: KubeObject[]) => {
  const labelled = indexByLabels(workloads, (workload) => [podLabelsOf(workload)]);
  return (policy: KubeObject) =>
    labelled(matchLabelsOf(podSelectorOf(policy))).filter((workload) => selectsPodsOf(policy, workload));
};

/** Gives the live workloads that a policy selects: those that run on, and those of others. */
const selectedIn = perPlan((context, namespace) => {
  const { surroundings, timeline } = context;
  const { found } = workloadsIn(surroundings, namespace, ROLLING_KINDS);
  const isNeighbour = (workload: KubeObject) =>
    !belongsTo(workload, surroundings.release) && timeline.effectsOn(refOf(workload)).length === 0;
  return {
    lasting: indexOfWorkloads(found.filter((workload) => workloadAfterThePlan(workload, context))),
    // An operator's workloads may well be the release's.
    neighbours: indexOfWorkloads(found.filter((workload) => isNeighbour(workload) && !hasOwners(workload))),
  };
});

/** Gives those of `policies` that select a workload's pods. */
export function indexOfPolicies(policies: KubeObject[]): (workload: KubeObject) => KubeObject[] {
  const matching = indexBySelectors(policies, (policy) => [matchLabelsOf(podSelectorOf(policy))]);
  return (workload) => matching(podLabelsOf(workload)).filter((policy) => selectsPodsOf(policy, workload));
}

const policiesAfterThePlan = perPlan((context, namespace) =>
  indexOfPolicies(listAfterThePlan(NETWORK_POLICIES, namespace, context)),
);

const livePolicies = perPlan(({ surroundings }, namespace) =>
  indexBySelectors(surroundings.list(NETWORK_POLICIES, namespace).found, (policy) =>
    podSelectorsOf(policy).flat().map(matchLabelsOf),
  ),
);

/** Each peer and port that a policy allows in one direction. `undefined` stands for any. */
function allowedBy(policy: KubeObject | undefined, type: string) {
  const orAny = <T>(list: T[]) => (list.length > 0 ? list : [undefined]);
  return listAt(policy?.spec, type.toLowerCase()).flatMap((rule) =>
    orAny(listAt(rule, type === 'Ingress' ? 'from' : 'to')).flatMap((peer) =>
      orAny(listAt(rule, 'ports')).map((port) => ({ peer, port: port && { protocol: 'TCP', ...objectAt(port) } })),
    ),
  );
}

/**
 * A policy only adds allowed traffic, so pods that any policy still selects lose what it stops allowing. A chart that
 * rewrites its own rules is taken to know their traffic, unless it drops them all.
 */
function leftIsolated(effect: Effect, context: RuleContext): Risk[] {
  const { before, after } = effect;
  const { timeline } = context;
  const isNarrowed = (type: string) => {
    const kept = allowedBy(after, type);
    const isKept = ({ peer, port }: (typeof kept)[number]) =>
      kept.some(
        (other) => (!other.peer || jsonEqual(other.peer, peer)) && (!other.port || jsonEqual(other.port, port)),
      );
    return (kept.length === 0 || undoesDrift(effect, 'spec')) && !allowedBy(before, type).every(isKept);
  };
  const lost = ['Ingress', 'Egress'].filter(isNarrowed);
  if (!before || lost.length === 0) return [];
  const { namespace = '' } = before.metadata;
  const policies = policiesAfterThePlan(context, namespace);
  const isNew = (policy: KubeObject) => timeline.effectsOn(refOf(policy))[0]?.effect.action === 'create';
  const isolatingOf = (workload: KubeObject) =>
    lost.flatMap((type) => {
      const selecting = policies(workload);
      const isReplaced = selecting.some((policy) => isNew(policy) && allowedBy(policy, type).length > 0);
      return isReplaced ? [] : selecting.filter((policy) => listAt(policy.spec, 'policyTypes').includes(type));
    });
  const related = selectedIn(context, namespace)
    .lasting(before)
    .filter((workload) => isolatingOf(workload).length > 0);
  return related.length > 0
    ? [riskOf(LEFT_ISOLATED, before, { related, isolating: related.flatMap(isolatingOf) })]
    : [];
}

function isolatedNeighbours(before: KubeObject | undefined, after: KubeObject, context: RuleContext): Risk[] {
  if (before && jsonEqual(podSelectorOf(before), podSelectorOf(after))) return [];
  const related = selectedIn(context, after.metadata.namespace)
    .neighbours(after)
    .filter((workload) => !before || !selectsPodsOf(before, workload));
  return related.length > 0 ? [riskOf(NEIGHBOURS_ISOLATED, after, { related })] : [];
}

/** The selectors by which a policy names pods of its own namespace: those it applies to, and their allowed peers. */
const podSelectorsOf = (policy: KubeObject | undefined) =>
  ['spec.podSelector', 'spec.ingress.from.podSelector', 'spec.egress.to.podSelector'].map((path) =>
    valuesAlong(policy, path).map((selector) => objectAt(selector)),
  );

/** The policies of any namespace that admit a Namespace by its labels, and no longer will. */
function policiesLeftByNamespace(
  before: KubeObject,
  after: KubeObject,
  { surroundings, timeline }: RuleContext,
): Risk[] {
  const [old, next] = [objectAt(before.metadata, 'labels'), objectAt(after.metadata, 'labels')];
  if (!isNamespace(before) || jsonEqual(old, next)) return [];
  const admits = (policy: KubeObject, labels: JsonObject) =>
    ['spec.ingress.from.namespaceSelector', 'spec.egress.to.namespaceSelector']
      .flatMap((path) => valuesAlong(policy, path))
      .some((selector) => matchesSelector(objectAt(selector), labels));
  const related = listWidely(surroundings, NETWORK_POLICIES, [surroundings.release.namespace]).found.filter(
    (policy) => {
      const staying = timeline.atTheEnd(policy);
      return staying && admits(policy, old) && !admits(staying, next);
    },
  );
  return related.length > 0 ? [riskOf(POLICY_ESCAPED, before, { related })] : [];
}

/** A policy that the plan leaves alone may be all that lets traffic through, to the pods or from them. */
function escapedPolicies(before: KubeObject, after: KubeObject, context: RuleContext): Risk[] {
  const [old, next] = [podLabelsOf(before), podLabelsOf(after)];
  if (!podSpecOf(before) || jsonEqual(old, next)) return [];
  const related = livePolicies(
    context,
    before.metadata.namespace,
  )(old).filter((policy) => {
    const staying = context.timeline.atTheEnd(policy);
    const will = podSelectorsOf(staying);
    const isLeft = (selectors: JsonObject[], index: number) =>
      selectors.some((selector) => matchesSelector(selector, old)) &&
      !will[index]?.some((selector) => matchesSelector(selector, next));
    return staying && podSelectorsOf(policy).some(isLeft);
  });
  return related.length > 0 ? [riskOf(POLICY_ESCAPED, after, { related })] : [];
}
