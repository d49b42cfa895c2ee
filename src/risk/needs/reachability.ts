// Finds writes that cut running pods off from their clients: through a Service, an Ingress or a NetworkPolicy.
import { type JsonObject, jsonEqual, listAt, objectAt, stringAt, valuesAlong } from '../../core/json.ts';
import { isNamespace } from '../../manifest/kinds.ts';
import { belongsTo } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, refOf } from '../../manifest/object.ts';
import { containersOf, hasPods, matchesSelector, podLabelsOf, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { listWidely } from '../surroundings.ts';
import { INGRESSES, isBehind, ROLLING_KINDS, selectorOf, workloadsIn } from './graph.ts';

const NETWORK_POLICIES = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' };

const ADDRESS_LOST: Cause<{ lost: string[] }> = {
  id: 'in-use',
  message: ({ lost }, wording) => `it can no longer be reached at ${wording.some(lost)}`,
  remedy: () => 'move its clients first',
};

const POLICY_ESCAPED: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related }, wording) =>
    `with the new labels, its pods are no longer selected by ${wording.names(related)}`,
  remedy: () => 'keep the old labels, or change that too',
};

const RUNNING_PODS_CUT_OFF: Cause<{ related: KubeObject[]; by: string }> = {
  id: 'in-use',
  message: ({ related, by }, wording) =>
    `its new ${by} fits none of the running pods of ${wording.names(related)}, so it leads nowhere until they are replaced`,
  remedy: () => 'change the pods in one upgrade, and the Service in the next',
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

export function findLostReachability(context: RuleContext): Risk[] {
  return context.effects.flatMap(({ object, before, after, hook }) => {
    if (before === after || hook) return [];
    if (groupKind(object) === groupKind(NETWORK_POLICIES))
      return [
        ...(before ? leftIsolated(before, after, context) : []),
        ...(after ? isolatedNeighbours(before, after, context) : []),
      ];
    if (!before || !after) return [];
    const lost = lostAddresses(before, after);
    return [
      ...(lost.length > 0 ? [riskOf(ADDRESS_LOST, before, { lost })] : []),
      ...escapedPolicies(before, after, context),
      ...policiesLeftByNamespace(before, after, context),
      ...cutOffPods(before, after, context),
    ];
  });
}

/** A Service changes at once, while the pods that it leads to change only as they are replaced. */
function cutOffPods(before: KubeObject, after: KubeObject, { surroundings, timeline }: RuleContext): Risk[] {
  if (groupKind(before) !== 'Service') return [];
  const portNamesOf = ({ spec }: KubeObject) =>
    valuesAlong(spec, 'ports.targetPort').filter((port) => typeof port === 'string');
  const [oldPorts, newPorts] = [portNamesOf(before), portNamesOf(after)];
  const renamed = oldPorts.some((port) => !newPorts.includes(port))
    ? newPorts.filter((port) => !oldPorts.includes(port))
    : [];
  if (renamed.length === 0 && jsonEqual(selectorOf(before), selectorOf(after))) return [];
  const running = workloadsIn(surroundings, before.metadata.namespace ?? '').found.filter(hasPods);
  const related = running.filter((workload) => isBehind(before, workload));
  const selected = running.filter((workload) => isBehind(after, workload));
  const offered = selected.flatMap(containersOf).flatMap((container) => valuesAlong(container, 'ports.name'));
  const by = selected.length === 0 ? 'selector' : renamed.some((port) => !offered.includes(port)) && 'targetPort';
  // A Service that no new pods fit either is reported by `still-in-use.ts`.
  const getsPods = timeline.written().some((object) => isBehind(after, object));
  return by && getsPods && related.length > 0 ? [riskOf(RUNNING_PODS_CUT_OFF, before, { related, by })] : [];
}

const selectsPodsOf = (policy: KubeObject, workload: KubeObject) =>
  policy.metadata.namespace === workload.metadata.namespace &&
  matchesSelector(objectAt(policy, 'spec', 'podSelector'), podLabelsOf(workload));

/** A policy only adds allowed traffic. When its rules go, pods that any policy still selects lose that traffic. */
function leftIsolated(before: KubeObject, after: KubeObject | undefined, context: RuleContext): Risk[] {
  const { surroundings, timeline, cascade } = context;
  const rulesOf = (policy: KubeObject | undefined, type: string) => listAt(policy?.spec, type.toLowerCase());
  const lost = ['Ingress', 'Egress'].filter(
    (type) => rulesOf(before, type).length > 0 && rulesOf(after, type).length === 0,
  );
  if (lost.length === 0) return [];
  const { namespace = '' } = before.metadata;
  const written = timeline.written().filter((object) => groupKind(object) === groupKind(NETWORK_POLICIES));
  const created = written.filter((policy) => !timeline.effectsOn(refOf(policy))[0]?.effect.before);
  const untouched = surroundings
    .list(NETWORK_POLICIES, namespace)
    .found.filter((live) => timeline.effectsOn(refOf(live)).length === 0);
  const isolatingOf = (workload: KubeObject) =>
    lost.flatMap((type) => {
      const isReplaced = created.some((policy) => selectsPodsOf(policy, workload) && rulesOf(policy, type).length > 0);
      return isReplaced
        ? []
        : [...untouched, ...written].filter(
            (policy) => selectsPodsOf(policy, workload) && listAt(policy.spec, 'policyTypes').includes(type),
          );
    });
  const related = workloadsIn(surroundings, namespace, ROLLING_KINDS).found.filter(
    (workload) => !cascade.isRemoved(workload) && selectsPodsOf(before, workload) && isolatingOf(workload).length > 0,
  );
  return related.length > 0
    ? [riskOf(LEFT_ISOLATED, before, { related, isolating: related.flatMap(isolatingOf) })]
    : [];
}

function isolatedNeighbours(before: KubeObject | undefined, after: KubeObject, context: RuleContext): Risk[] {
  const { surroundings, timeline } = context;
  const [was, will] = [before && objectAt(before, 'spec', 'podSelector'), objectAt(after, 'spec', 'podSelector')];
  if (jsonEqual(was, will)) return [];
  const related = workloadsIn(surroundings, after.metadata.namespace ?? '', ROLLING_KINDS).found.filter((workload) => {
    const labels = podLabelsOf(workload);
    const isNeighbour = !belongsTo(workload, surroundings.release) && timeline.effectsOn(refOf(workload)).length === 0;
    const isOperators = workload.metadata.ownerReferences?.length;
    return isNeighbour && !isOperators && matchesSelector(will, labels) && !(was && matchesSelector(was, labels));
  });
  return related.length > 0 ? [riskOf(NEIGHBOURS_ISOLATED, after, { related })] : [];
}

const textsAlong = (object: KubeObject, ...paths: string[]) =>
  paths.flatMap((path) => valuesAlong(object, path).map(String));

function lostAddresses(before: KubeObject, after: KubeObject): string[] {
  const dropped = (...paths: string[]) => {
    const kept = textsAlong(after, ...paths);
    return textsAlong(before, ...paths).filter((address) => !kept.includes(address));
  };
  if (groupKind(before) === groupKind(INGRESSES)) return dropped('spec.rules.host');
  if (groupKind(before) !== 'Service') return [];
  const [was, will] = [before, after].map(({ spec }) => stringAt(spec, 'type') ?? 'ClusterIP');
  const assigned = textsAlong(before, 'status.loadBalancer.ingress.ip', 'status.loadBalancer.ingress.hostname');
  const pinned = stringAt(after.spec, 'loadBalancerIP');
  const isMoved = pinned && pinned !== stringAt(before.spec, 'loadBalancerIP') && !assigned.includes(pinned);
  const nodePorts = was === 'NodePort' && will !== 'NodePort' && will !== 'LoadBalancer';
  return [
    ...(was === 'LoadBalancer' && (will !== was || isMoved) ? assigned : []),
    ...(nodePorts ? textsAlong(before, 'spec.ports.nodePort').map((port) => `node port ${port}`) : []),
    ...dropped('spec.externalIPs'),
  ];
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
function escapedPolicies(before: KubeObject, after: KubeObject, { surroundings, timeline }: RuleContext): Risk[] {
  const [old, next] = [podLabelsOf(before), podLabelsOf(after)];
  if (!podSpecOf(before) || jsonEqual(old, next)) return [];
  const related = surroundings.list(NETWORK_POLICIES, before.metadata.namespace ?? '').found.filter((policy) => {
    const staying = timeline.atTheEnd(policy);
    const will = podSelectorsOf(staying);
    const isLeft = (selectors: JsonObject[], index: number) =>
      selectors.some((selector) => matchesSelector(selector, old)) &&
      !will[index]?.some((selector) => matchesSelector(selector, next));
    return staying && podSelectorsOf(policy).some(isLeft);
  });
  return related.length > 0 ? [riskOf(POLICY_ESCAPED, before, { related })] : [];
}
