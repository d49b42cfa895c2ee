// Finds a Service whose pods no NetworkPolicy lets it reach any more, whichever of the three is written.
import { SERVICES } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { type Json, jsonEqual, own, valuesAlong } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { hasPods, podLabelsOf } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { containerPortsOf, isOneOfPorts, policiesAgainst, targetsOf } from './allowed-traffic.ts';
import { afterThePlan, listAfterThePlan, ROLLING_KINDS, workloadAfterThePlan, workloadsIn } from './graph.ts';
import { indexOfPolicies, NETWORK_POLICIES } from './network-policies.ts';
import { workloadsBehind } from './selected-pods.ts';

const PORTS_CLOSED: Cause<{ ports: string[]; related: KubeObject[]; policies: KubeObject[] }> = {
  id: 'in-use',
  message: ({ ports, related, policies }, wording) =>
    `it leads to port ${wording.some(ports)} of ${wording.names(related)}, where ${wording.names(policies)} lets no traffic in`,
  remedy: () => "allow the pods' own port in the policy",
};

/** The policies that select the pods, if none of them admits anyone to any of the Service's targets. */
function closingPolicies(service: KubeObject, workload: KubeObject, selecting: KubeObject[]): KubeObject[] {
  const targets = targetsOf(service, workload);
  const fromAnyone = { isPort: isOneOfPorts(targets, workload), isPeer: () => true };
  return targets.length > 0 ? policiesAgainst(fromAnyone, 'Ingress', selecting) : [];
}

/** All of an object that decides which ports are open. */
function portsIn(object: KubeObject | undefined): Json | undefined {
  if (!object) return null;
  if (groupKind(object) === groupKind(NETWORK_POLICIES)) return object.spec;
  if (groupKind(object) === SERVICES.kind) return valuesAlong(object.spec, 'ports.targetPort');
  return [containerPortsOf(object).map((port) => own(port, 'containerPort') ?? null), podLabelsOf(object)];
}

export function findClosedPorts(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  const changed = effects.filter((effect) => {
    const before = timeline.formerOf(effect);
    // A policy that goes is reported by `network-policies.ts`, and a new workload or Service has no clients yet.
    if (!effect.after || isPassingHook(effect)) return false;
    return (
      (before || effect.object.kind === NETWORK_POLICIES.kind) && !jsonEqual(portsIn(before), portsIn(effect.after))
    );
  });
  return unique(changed.flatMap(({ object }) => object.metadata.namespace || [])).flatMap((namespace) => {
    const policies = listAfterThePlan(NETWORK_POLICIES, namespace, context);
    if (policies.length === 0) return [];
    const selectingToday = indexOfPolicies(surroundings.list(NETWORK_POLICIES, namespace).found);
    const selecting = indexOfPolicies(policies);
    const behind = workloadsBehind(workloadsIn(surroundings, namespace, ROLLING_KINDS).found.filter(hasPods));
    return surroundings.list(SERVICES, namespace).found.flatMap((live) =>
      behind(live).flatMap((running) => {
        const [service, workload] = [afterThePlan(live, context), workloadAfterThePlan(running, context)];
        if (!service || !workload || closingPolicies(live, running, selectingToday(running)).length > 0) return [];
        const closing = closingPolicies(service, workload, selecting(workload));
        const ports = targetsOf(service, workload).map(String);
        return closing.length > 0 ? riskOf(PORTS_CLOSED, live, { ports, related: [workload], policies: closing }) : [];
      }),
    );
  });
}
