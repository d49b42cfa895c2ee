// Finds names, node ports and cluster IPs that are already taken when an object is created.
import { SERVICES } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { valuesAlong } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, refOf } from '../../manifest/object.ts';
import { hasFailed } from '../../release/history.ts';
import type { Cause, Risk } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { listWidely } from '../surroundings.ts';

/** What a Service can have only for itself: a node port, or a cluster IP. */
type Allocation = number | string;

const isAddress = (allocation: Allocation) => typeof allocation === 'string';

const NAME_TAKEN: Cause<{ byAHook: boolean }> = {
  id: 'rejected',
  message: ({ byAHook }) =>
    `${byAHook ? 'a hook of the same name leaves it behind' : 'the chart has it twice'}, so creating it fails: it already exists`,
  remedy: () => 'rename or remove one of the two in the chart',
};

const ALREADY_ALLOCATED: Cause<{ allocation: Allocation; related: KubeObject[]; isFreedLater: boolean }> = {
  id: 'rejected',
  message: ({ allocation, related }, wording) =>
    `the ${isAddress(allocation) ? 'cluster IP' : 'node port'} ${allocation} is already taken by ${wording.names(related)}`,
  remedy: ({ allocation, isFreedLater }, { writer, deployer }) =>
    isFreedLater
      ? `${writer} frees it only afterwards: take it from that Service in one ${deployer === 'Kustomization' ? 'merge' : 'upgrade'}, and give it to this one in the next`
      : isAddress(allocation)
        ? 'choose another cluster IP'
        : 'choose another node port; two protocols can share one only within one Service',
};

/** The default of `--service-node-port-range`. No API tells a cluster's own, and a dry run does not check it. */
const isUsualPort = (allocation: Allocation) => isAddress(allocation) || (allocation >= 30000 && allocation <= 32767);

const OUT_OF_RANGE: Cause<{ allocation: Allocation }> = {
  id: 'rejected',
  message: ({ allocation }) =>
    `the node port ${allocation} is outside 30000-32767, and no other Service shows that this cluster allows more`,
  remedy: (_, wording) => eitherOf('choose a node port in that range', wording.pass('--skip-checks', 'if it does')),
};

export function findClashes(context: RuleContext): Risk[] {
  const { timeline } = context;
  const names = timeline.moments.flatMap(({ at, effect: { object, needsFreeName } }) => {
    const earlier = needsFreeName && object.metadata.name ? timeline.lastBefore(refOf(object), at) : undefined;
    // An object that we create before Helm runs, such as a CRD, is no clash: Helm adopts it.
    const isTaken = earlier?.after && (earlier.origin === 'manifest' || earlier.origin === 'hook');
    return isTaken ? riskOf(NAME_TAKEN, object, { byAHook: earlier.origin === 'hook' }) : [];
  });
  return [...names, ...findTakenPorts(context)];
}

export function nodePortsOf(service: KubeObject | undefined): number[] {
  if (!service || groupKind(service) !== 'Service') return [];
  const ports = ['ports.nodePort', 'healthCheckNodePort'].flatMap((path) => valuesAlong(service.spec, path));
  return unique(ports.filter(Boolean).map(Number));
}

function allocationsOf(service: KubeObject | undefined): Allocation[] {
  if (!service || groupKind(service) !== 'Service') return [];
  const addresses = ['clusterIP', 'clusterIPs'].flatMap((path) => valuesAlong(service.spec, path)).map(String);
  return [...nodePortsOf(service), ...unique(addresses).filter((address) => address && address !== 'None')];
}

export function findTakenPorts({ timeline, surroundings }: RuleContext): Risk[] {
  const wanted = timeline.moments.flatMap(({ at, effect: { object, before, after } }) =>
    // Take them from the object as sent, except for a patch. A dry run's answer also has those that the server
    // picked.
    allocationsOf(object === before ? after : after && object)
      .filter((allocation) => !allocationsOf(before).includes(allocation))
      .map((allocation) => ({ at, object, allocation })),
  );
  if (wanted.length === 0) return [];
  const live = listWidely(
    surroundings,
    SERVICES,
    unique(wanted.map(({ object }) => object.metadata.namespace ?? '')),
  ).found;
  const holders = [
    ...live.flatMap((object) => allocationsOf(object).map((allocation) => ({ at: -1, object, allocation }))),
    ...wanted,
  ];
  const byPort = groupBy(holders, ({ allocation }) => String(allocation));
  const recorded = wanted
    .flatMap(({ object }) => surroundings.listingsOf(object))
    .flatMap(({ object, source }) => (source && !hasFailed(source) ? object : []));
  const hasUsualRange = [...live, ...recorded].flatMap(allocationsOf).every(isUsualPort);
  return wanted.flatMap(({ at, object, allocation }) => {
    if (hasUsualRange && !isUsualPort(allocation)) return riskOf(OUT_OF_RANGE, object, { allocation });
    const holdsAt = (other: KubeObject, moment: number) =>
      allocationsOf(timeline.stateAt(other, moment)).includes(allocation);
    const related = (byPort.get(String(allocation)) ?? [])
      .filter((other) => other.at < at && identityOf(other.object) !== identityOf(object) && holdsAt(other.object, at))
      .map((other) => other.object);
    const isFreedLater = !related.some((other) => holdsAt(other, timeline.moments.length));
    return related.length > 0 ? riskOf(ALREADY_ALLOCATED, object, { allocation, related, isFreedLater }) : [];
  });
}
