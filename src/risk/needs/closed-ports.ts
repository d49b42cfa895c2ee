// Finds a Service's port on which no NetworkPolicy lets traffic into its pods any more, whichever of the three is written.
import { SERVICES } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { type Json, jsonEqual, listAt, own } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { hasPods, podLabelsOf } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { isOneOfPorts, podPortOf, policiesAgainst, portsDeclaredBy } from './allowed-traffic.ts';
import { afterThePlan, listAfterThePlan, ROLLING_KINDS, workloadAfterThePlan, workloadsIn } from './graph.ts';
import { indexOfPolicies, NETWORK_POLICIES } from './network-policies.ts';
import { isBehind, workloadsBehind } from './selected-pods.ts';

const PORTS_CLOSED: Cause<{ ports: string[]; related: KubeObject[]; policies: KubeObject[] }> = {
  id: 'in-use',
  message: ({ ports, related, policies }, wording) =>
    `it leads to port ${wording.some(ports)} of ${wording.names(related)}, where ${wording.names(policies)} lets no traffic in`,
  remedy: () => "allow the pods' own port in the policy",
};

/** The policies that select the pods, if none of them admits anyone to the port `target`. */
const closingPolicies = (target: number, workload: KubeObject, selecting: KubeObject[]) =>
  policiesAgainst({ isPort: isOneOfPorts([target], workload), isPeer: () => true }, 'Ingress', selecting);

/** What a Service's port was in `live`. Clients know it by its number or by its name. */
function formerPort(port: Json, live: KubeObject): Json | undefined {
  const alike = listAt(live.spec, 'ports').filter(
    (old) => (own(old, 'protocol') || 'TCP') === (own(port, 'protocol') || 'TCP'),
  );
  const withSame = (field: string) => alike.find((old) => own(old, field) === own(port, field));
  return withSame('port') ?? withSame('name');
}

/** All of an object that decides which ports are open. */
function portsIn(object: KubeObject | undefined): Json | undefined {
  if (!object) return null;
  if (groupKind(object) === groupKind(NETWORK_POLICIES)) return object.spec;
  return [portsDeclaredBy(object), podLabelsOf(object)];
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
        if (!service || !workload || !isBehind(service, workload)) return [];
        const [before, after] = [selectingToday(running), selecting(workload)];
        const wasOpen = (port: Json) => {
          const former = formerPort(port, live);
          const target = former ? podPortOf(former, running) : Number.NaN;
          return Number.isFinite(target) && closingPolicies(target, running, before).length === 0;
        };
        const closed = listAt(service.spec, 'ports')
          .filter(wasOpen)
          .map((port) => podPortOf(port, workload))
          .filter((target) => Number.isFinite(target) && closingPolicies(target, workload, after).length > 0);
        const closing = unique(closed.flatMap((target) => closingPolicies(target, workload, after)));
        const ports = unique(closed).map(String);
        return closed.length > 0 ? riskOf(PORTS_CLOSED, live, { ports, related: [workload], policies: closing }) : [];
      }),
    );
  });
}
