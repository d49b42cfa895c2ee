// Finds a route or a host port that an object takes from a neighbour. The API server lets both have it.
import { groupByEach, unique } from '../../core/collections.ts';
import { dig, listAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, refOf } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { listWidely } from '../surroundings.ts';
import { classOf } from './addresses.ts';
import { INGRESSES } from './graph.ts';
import { contradict, termsOfPods } from './node-terms.ts';

const CONTESTED: Cause<{ taken: string[]; related: KubeObject[]; outcome: string }> = {
  id: 'in-use',
  message: ({ taken, related, outcome }, wording) =>
    `it takes ${wording.some(taken)}, which ${wording.names(related)} has already, so ${outcome}`,
  remedy: () => 'choose another, or free it first',
};

/** A canary shares its route on purpose, and so does a backend that is an action of the AWS load balancer controller. */
function exactRoutesOf(ingress: KubeObject): string[] {
  const annotations = Object.entries(ingress.metadata.annotations ?? {});
  if (annotations.some(([key, value]) => key.endsWith('/canary') && value === 'true')) return [];
  const inClass = classOf(ingress) ? ` in the class ${classOf(ingress)}` : '';
  return listAt(ingress.spec, 'rules').flatMap((rule) =>
    listAt(rule, 'http', 'paths')
      .filter((entry) => own(rule, 'host') && dig(entry, 'backend', 'service', 'port', 'name') !== 'use-annotation')
      .map((entry) => `${own(rule, 'host')}${stringAt(entry, 'path') || '/'}${inClass}`),
  );
}

function hostPortsOf(workload: KubeObject): string[] {
  return containersOf(workload)
    .flatMap((container) => listAt(container, 'ports'))
    .flatMap((port) => {
      const number = own(port, podSpecOf(workload)?.hostNetwork ? 'containerPort' : 'hostPort');
      const address = stringAt(port, 'hostIP')?.replace('0.0.0.0', '');
      return number ? `the host port ${address ? `${address}:` : ''}${number}/${own(port, 'protocol') || 'TCP'}` : [];
    });
}

const CONTESTS = [
  { kind: INGRESSES, heldBy: exactRoutesOf, outcome: 'only one of them gets those requests' },
  {
    kind: { apiVersion: 'apps/v1', kind: 'DaemonSet' },
    heldBy: hostPortsOf,
    outcome: 'only one of their pods can run on a node',
  },
];

export function findContested({ effects, surroundings, timeline, cascade }: RuleContext): Risk[] {
  return CONTESTS.flatMap(({ kind, heldBy, outcome }) => {
    const ofKind = effects.filter((effect) => groupKind(effect.object) === groupKind(kind) && !isPassingHook(effect));
    const known = new Set(ofKind.flatMap(({ before }) => (before ? heldBy(before) : [])));
    const newIn = (object: KubeObject) => heldBy(object).filter((one) => !known.has(one));
    const takers = ofKind.flatMap(({ after }) => (after && newIn(after).length > 0 ? after : []));
    if (takers.length === 0) return [];
    const { found } = listWidely(surroundings, kind, unique(takers.map(({ metadata }) => metadata.namespace ?? '')));
    const stays = (live: KubeObject) => timeline.effectsOn(refOf(live)).length === 0 && !cascade.isRemoved(live);
    const holders = groupByEach(found.filter(stays), heldBy);
    return takers.flatMap((taker) => {
      const rivalsFor = (one: string) =>
        (holders.get(one) ?? []).filter((other) => !contradict(termsOfPods(taker), termsOfPods(other)));
      const taken = newIn(taker).filter((one) => rivalsFor(one).length > 0);
      return taken.length > 0 ? riskOf(CONTESTED, taker, { taken, related: taken.flatMap(rivalsFor), outcome }) : [];
    });
  });
}
