// The pods that may start with what a plan writes, and the ConfigMaps and Secrets as those pods find them.
import { unique } from '../../core/collections.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { refOf } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import { isPassingHook } from '../effect.ts';
import type { RuleContext } from '../rule-context.ts';
import { workloadsIn } from './graph.ts';
import { dropsKeys } from './still-in-use.ts';

export type ConfigLookup = (ref: ObjectRef) => KubeObject | undefined;

export interface PodStart {
  before?: KubeObject;
  after: KubeObject;
  /** The event of a hook that Helm waits for. */
  event?: string;
  today: ConfigLookup;
  atStart: ConfigLookup;
  atTheEnd: ConfigLookup;
}

/** The plan's workloads, and the neighbours of a ConfigMap or Secret that loses a key. */
export function podStartsIn({ effects, timeline, surroundings, cascade }: RuleContext): PodStart[] {
  const lookupAt = (at: number) => (ref: ObjectRef) => {
    const [last, [first]] = [timeline.lastBefore(ref, at), timeline.effectsOn(ref)];
    if (last) return last.after;
    return first ? first.effect.before : surroundings.get(ref).found;
  };
  const [today, atTheEnd] = [lookupAt(0), lookupAt(effects.length)];
  const lookups = { today, atStart: atTheEnd, atTheEnd };
  const written = timeline.moments.flatMap(({ at, effect }) => {
    const { after, event, isRerun } = effect;
    if (!after || !podSpecOf(after) || isRerun) return [];
    const asHook = isPassingHook(effect) && { event, atStart: lookupAt(at) };
    return { before: timeline.formerOf(effect), after, ...lookups, ...asHook };
  });
  const neighbours = unique(effects.filter(dropsKeys).map(({ object }) => object.metadata.namespace ?? ''))
    .flatMap((namespace) => workloadsIn(surroundings, namespace).found)
    .filter((live) => timeline.effectsOn(refOf(live)).length === 0 && !cascade.isRemoved(live))
    .map((live) => ({ before: live, after: live, ...lookups }));
  return [...written, ...neighbours].filter(({ after }) => hasPods(after));
}
