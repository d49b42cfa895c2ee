import { oncePer, oncePerObject } from '../core/collections.ts';
import type { Cascade } from './cascade.ts';
import type { Effect } from './effect.ts';
import type { Timeline } from './needs/timeline.ts';
import type { Surroundings } from './surroundings.ts';

/** What every rule of `assess` looks at. */
export interface RuleContext {
  /** In the order in which they happen. */
  effects: Effect[];
  surroundings: Surroundings;
  cascade: Cascade;
  timeline: Timeline;
}

/** Makes a value once for each plan and namespace, such as an index that a rule asks about every object. */
export function perPlan<V>(make: (context: RuleContext, namespace: string) => V) {
  const ofPlan = oncePerObject((context: RuleContext) => oncePer((namespace: string) => make(context, namespace)));
  return (context: RuleContext, namespace = '') => ofPlan(context)(namespace);
}
