// Finds names and node ports that are already taken when an object is created.
import { SERVICES } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { valuesAlong } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, refOf } from '../../manifest/object.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { listWidely } from '../surroundings.ts';

const NAME_TAKEN: Cause<{ byAHook: boolean }> = {
  id: 'rejected',
  message: ({ byAHook }) =>
    `${byAHook ? 'a hook of the same name leaves it behind' : 'the chart has it twice'}, so creating it fails: it already exists`,
  remedy: () => 'rename or remove one of the two in the chart',
};

const PORT_TAKEN: Cause<{ port: number; related: KubeObject[]; isFreedLater: boolean }> = {
  id: 'rejected',
  message: ({ port, related }, wording) => `the node port ${port} is already taken by ${wording.names(related)}`,
  remedy: ({ isFreedLater }, { writer, deployer }) =>
    isFreedLater
      ? `${writer} frees it only afterwards: take it from that Service in one ${deployer === 'Kustomization' ? 'merge' : 'upgrade'}, and give it to this one in the next`
      : 'choose another node port; two protocols can share one only within one Service',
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

export function findTakenPorts({ timeline, surroundings }: RuleContext): Risk[] {
  const wanted = timeline.moments.flatMap(({ at, effect: { object, before, after } }) =>
    // Take the ports from the object as sent, except for a patch. A dry run's answer also has ports that the server
    // picked.
    nodePortsOf(object === before ? after : after && object)
      .filter((port) => !nodePortsOf(before).includes(port))
      .map((port) => ({ at, object, port })),
  );
  if (wanted.length === 0) return [];
  const live = listWidely(
    surroundings,
    SERVICES,
    unique(wanted.map(({ object }) => object.metadata.namespace ?? '')),
  ).found;
  const holders = [
    ...live.flatMap((object) => nodePortsOf(object).map((port) => ({ at: -1, object, port }))),
    ...wanted,
  ];
  const byPort = groupBy(holders, ({ port }) => String(port));
  return wanted.flatMap(({ at, object, port }) => {
    const holdsAt = (other: KubeObject, moment: number) => nodePortsOf(timeline.stateAt(other, moment)).includes(port);
    const related = (byPort.get(String(port)) ?? [])
      .filter((other) => other.at < at && identityOf(other.object) !== identityOf(object) && holdsAt(other.object, at))
      .map((other) => other.object);
    const isFreedLater = !related.some((other) => holdsAt(other, timeline.moments.length));
    return related.length > 0 ? riskOf(PORT_TAKEN, object, { port, related, isFreedLater }) : [];
  });
}
