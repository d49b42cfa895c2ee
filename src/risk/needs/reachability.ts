// Finds writes after which clients outside the release no longer reach it.
import { jsonEqual, objectAt, stringAt, valuesAlong } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { matchesSelector, podLabelsOf, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { INGRESSES } from './graph.ts';

const NETWORK_POLICIES = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' };

const ADDRESS_LOST: Cause<{ lost: string[] }> = {
  id: 'in-use',
  message: ({ lost }, wording) => `it can no longer be reached at ${wording.some(lost)}`,
  remedy: () => 'move its clients first',
};

const POLICY_ESCAPED: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related }, wording) =>
    `with their new labels, its pods are no longer selected by ${wording.names(related)}`,
  remedy: () => 'keep the old labels, or change that too',
};

export function findLostReachability(context: RuleContext): Risk[] {
  return context.effects.flatMap(({ before, after, hook }) => {
    if (!before || !after || before === after || hook) return [];
    const lost = lostAddresses(before, after);
    return lost.length > 0 ? riskOf(ADDRESS_LOST, before, { lost }) : escapedPolicies(before, after, context);
  });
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

/** A policy that the plan leaves alone may be all that lets traffic through to the pods. */
function escapedPolicies(before: KubeObject, after: KubeObject, { surroundings, timeline }: RuleContext): Risk[] {
  const [old, next] = [podLabelsOf(before), podLabelsOf(after)];
  if (!podSpecOf(before) || jsonEqual(old, next)) return [];
  const related = surroundings.list(NETWORK_POLICIES, before.metadata.namespace ?? '').found.filter((policy) => {
    const [was, will] = [policy, timeline.atTheEnd(policy)].map((one) => one && objectAt(one, 'spec', 'podSelector'));
    return was && will && matchesSelector(was, old) && !matchesSelector(will, next);
  });
  return related.length > 0 ? [riskOf(POLICY_ESCAPED, before, { related })] : [];
}
