// The objects that a plan touches, as they stand between any two of its effects.

import { groupBy, indexBy, once } from '../../core/collections.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook } from '../effect.ts';
import { type Succession, successionsIn } from './succession.ts';

/** An effect and its index in the plan. "At" an index means just before that effect. */
export interface Moment {
  at: number;
  effect: Effect;
}

export class Timeline {
  readonly moments: Moment[];
  /** The index after the last write or deletion of the manifest, where the post-hooks begin. */
  readonly settled: number;
  private readonly byIdentity: Map<string, Moment[]>;
  private readonly byPredecessor: Map<string, Succession>;
  private readonly bySuccessor: Map<string, Succession>;

  constructor(effects: Effect[]) {
    this.moments = effects.map((effect, at) => ({ at, effect }));
    this.settled = effects.findLastIndex(({ hook }) => !hook) + 1;
    this.byIdentity = groupBy(this.moments, ({ effect }) => identityOf(effect.object));
    const successions = successionsIn(effects);
    this.byPredecessor = indexBy(successions, ({ predecessor }) => identityOf(predecessor));
    this.bySuccessor = indexBy(successions, ({ successor }) => identityOf(successor));
  }

  /** The new workload that takes the place of a deleted one. */
  successorOf(workload: KubeObject): KubeObject | undefined {
    return this.byPredecessor.get(identityOf(workload))?.successor;
  }

  predecessorOf(workload: KubeObject | ObjectRef): KubeObject | undefined {
    return this.bySuccessor.get(identityOfRef('metadata' in workload ? refOf(workload) : workload))?.predecessor;
  }

  /** What to compare an effect's `after` with: the live object, or the workload whose place it takes. */
  formerOf(effect: Effect): KubeObject | undefined {
    const { before, after } = effect;
    return before ?? (after && !isPassingHook(effect) ? this.predecessorOf(after) : undefined);
  }

  effectsOn(ref: ObjectRef): Moment[] {
    return this.byIdentity.get(identityOfRef(ref)) ?? [];
  }

  /** The last effect on the object before that moment. */
  lastBefore(ref: ObjectRef, at: number): Effect | undefined {
    return this.effectsOn(ref).findLast((moment) => moment.at < at)?.effect;
  }

  /** By when the pods of that effect must start. The manifest's can wait for a later hook, unless Helm waits for them first. */
  startOfPods({ at, effect }: Moment): number {
    return effect.hook ? at : effect.isAwaited ? this.settled : this.moments.length;
  }

  /** What a live object has become at that moment. `undefined` where it is gone. */
  stateAt(live: KubeObject, at: number): KubeObject | undefined {
    const last = this.lastBefore(refOf(live), at);
    return last ? last.after : live;
  }

  atTheEnd(live: KubeObject): KubeObject | undefined {
    return this.stateAt(live, this.moments.length);
  }

  /** The objects that the plan writes, and that are still there at its end. */
  readonly written = once(() => [...this.byIdentity.values()].flatMap((moments) => moments.at(-1)?.effect.after ?? []));
}
