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
