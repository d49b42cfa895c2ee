// Finds a workload that calls a Service by name, and that a NetworkPolicy cuts off from it, where the client is new, or a policy or a port changes.
import { NAMESPACES, SERVICES } from '../../cluster/resource.ts';
import { groupBy, indexBy, oncePer, unique } from '../../core/collections.ts';
import { dig, jsonEqual, objectAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { byName, groupKind, identityOf, refOf } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Call } from '../../manifest/service-names.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { lastRunOf } from '../rules/gains.ts';
import { dnsFrom, isOneOfPorts, isPodsOf, policiesAgainst, portsDeclaredBy, targetsOf } from './allowed-traffic.ts';
import { callsFrom, clientsIn, isHeadless } from './called-services.ts';
import { afterThePlan, listAfterThePlan, ROLLING_KINDS, workloadAfterThePlan, workloadsIn } from './graph.ts';
import { indexOfPolicies, NETWORK_POLICIES } from './network-policies.ts';
import { isBehind, workloadsBehind } from './selected-pods.ts';

const WAYS = { in: 'into its pods', out: 'out of theirs', dns: 'out to DNS' };

interface Block {
  way: keyof typeof WAYS;
  policies: KubeObject[];
}

const CALL_BLOCKED: Cause<Block & { related: KubeObject[] }> = {
  id: 'in-use',
  message: ({ related, policies, way }, wording) =>
    `the pods of ${wording.names(related)} call it, and ${wording.names(policies)} would not let their traffic ${WAYS[way]}`,
  remedy: () => 'allow that traffic in the policy',
};

interface Route {
  client: KubeObject;
  service: KubeObject;
  servers: KubeObject[];
}

/** Gives what blocks a call under the policies of `policiesIn`. One reachable workload behind the Service is enough. */
function blockUnder(policiesIn: (namespace: string) => KubeObject[], { surroundings }: RuleContext) {
  const indexIn = oncePer((namespace: string) => indexOfPolicies(policiesIn(namespace)));
  const selecting = (workload: KubeObject) => indexIn(workload.metadata.namespace ?? '')(workload);
  const labelsOf = (name: string) => {
    const { found } = surroundings.get({ apiVersion: 'v1', kind: NAMESPACES.kind, name, namespace: '' });
    return found && { ...objectAt(found.metadata, 'labels'), 'kubernetes.io/metadata.name': name };
  };
  return ({ client, service, servers }: Route, port: string | undefined): Block | undefined => {
    const blocks = servers.map((server) => {
      const targets = port && isHeadless(service) ? [Number(port)] : targetsOf(service, server, port);
      if (targets.length === 0 || [client, server].some((one) => dig(podSpecOf(one), 'hostNetwork'))) return undefined;
      const between = (near: KubeObject, far: KubeObject) => ({
        isPort: isOneOfPorts(targets, server),
        isPeer: isPodsOf(far, near.metadata.namespace, labelsOf),
      });
      const ways: Block[] = [
        { way: 'in', policies: policiesAgainst(between(server, client), 'Ingress', selecting(server)) },
        { way: 'out', policies: policiesAgainst(between(client, server), 'Egress', selecting(client)) },
        { way: 'dns', policies: policiesAgainst(dnsFrom(client), 'Egress', selecting(client)) },
      ];
      return ways.find(({ policies }) => policies.length > 0);
    });
    return blocks.every(Boolean) ? blocks[0] : undefined;
  };
}

export function findBlockedCalls(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  const changed = effects
    .filter((effect) => groupKind(effect.object) === groupKind(NETWORK_POLICIES) && !isPassingHook(effect))
    .filter(({ before, after }) => after && !jsonEqual(before?.spec, after.spec));
  const starting = timeline.moments.filter(
    ({ effect }) => effect.after && podSpecOf(effect.after) && (isPassingHook(effect) || !timeline.formerOf(effect)),
  );
  const moved = effects.filter((effect) => {
    const [before, { after }] = [timeline.formerOf(effect), effect];
    return before && after && !isPassingHook(effect) && !jsonEqual(portsDeclaredBy(before), portsDeclaredBy(after));
  });
  const homes = unique([
    ...[...changed, ...moved].flatMap(({ object }) => object.metadata.namespace || []),
    surroundings.release.namespace,
  ]);
  const hasPolicies = (namespace: string) => surroundings.list(NETWORK_POLICIES, namespace).found.length > 0;
  if (changed.length === 0 && !(starting.length + moved.length > 0 && homes.some(hasPolicies))) return [];
  const serviceOf = ({ name, namespace }: Call, home: string) =>
    homes.includes(namespace ?? home)
      ? byName(surroundings.list(SERVICES, namespace ?? home).found).get(name)
      : undefined;
  const behindIn = oncePer((namespace: string) =>
    workloadsBehind(workloadsIn(surroundings, namespace, ROLLING_KINDS).found.filter(hasPods)),
  );
  const today = blockUnder((namespace) => surroundings.list(NETWORK_POLICIES, namespace).found, context);
  const afterwards = blockUnder((namespace) => listAfterThePlan(NETWORK_POLICIES, namespace, context), context);
  // A hook meets the policies as they stand when it runs.
  const onPolicies = timeline.moments.filter(({ effect }) => groupKind(effect.object) === groupKind(NETWORK_POLICIES));
  const afterWrites = oncePer((count: number) =>
    blockUnder((namespace) => {
      const written = onPolicies.slice(0, count).map(({ effect }) => effect.object);
      const known = [...surroundings.list(NETWORK_POLICIES, namespace).found, ...written];
      return [...indexBy(known, identityOf).values()]
        .filter(({ metadata }) => metadata.namespace === namespace)
        .flatMap((policy) => timeline.stateAt(policy, onPolicies[count]?.at ?? effects.length) ?? []);
    }, context),
  );
  const hooks = starting.flatMap(({ at, effect }) =>
    effect.after && isPassingHook(effect)
      ? {
          client: effect.after,
          running: lastRunOf(effect, surroundings),
          blockOf: afterWrites(onPolicies.filter((moment) => moment.at < at).length),
        }
      : [],
  );

  const blocked = homes.flatMap((home) => {
    const callsOf = callsFrom(home, context, (call) => serviceOf(call, home) !== undefined);
    const lasting = clientsIn(home, context).map((client) => {
      const [first] = timeline.effectsOn(refOf(client));
      return { client, running: first ? timeline.formerOf(first.effect) : client, blockOf: afterwards };
    });
    const clients = [...lasting, ...hooks.filter(({ client }) => client.metadata.namespace === home)];
    return clients.flatMap(({ client, running, blockOf }) => {
      return callsOf(client).flatMap((call) => {
        const live = serviceOf(call, home) as KubeObject;
        const [service, old] = [afterThePlan(live, context), behindIn(live.metadata.namespace ?? '')(live)];
        // A program is often told its own address, which it does not call.
        if (!service || isBehind(live, running ?? client)) return [];
        const isNewPort = !isHeadless(live) && old.every((server) => targetsOf(live, server, call.port).length === 0);
        if (running && isNewPort && changed.length === 0) return [];
        const servers = old
          .flatMap((server) => workloadAfterThePlan(server, context) ?? [])
          .filter((server) => isBehind(service, server));
        const block = blockOf({ client, service, servers }, call.port);
        return block && !(running && today({ client: running, service: live, servers: old }, call.port))
          ? { ...block, client, live }
          : [];
      });
    });
  });
  return [...groupBy(blocked, ({ live, way }) => `${identityOf(live)} ${way}`).values()].flatMap((alike) =>
    alike.slice(0, 1).map(({ live, way }) =>
      riskOf(CALL_BLOCKED, live, {
        way,
        related: unique(alike.map(({ client }) => client)),
        policies: unique(alike.flatMap(({ policies }) => policies)),
      }),
    ),
  );
}
