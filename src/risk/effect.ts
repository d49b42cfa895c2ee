// What a step does to one object.
import type { Resource } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { Shape } from '../compare/shape.ts';
import { reversed } from '../compare/sides.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
import type { Listing } from '../release/history.ts';
import type { Hook } from '../release/model.ts';

export interface Effect {
  /** `replace`: the object is sent whole. `recreate`: a deletion and the creation that follows it, once they are joined. */
  action: 'create' | 'update' | 'replace' | 'delete' | 'recreate';
  /** Names the object: as it is written, or as it was found. */
  object: KubeObject;
  resource?: Resource;
  /** The live object. Absent where there is none. */
  before?: KubeObject;
  /** As it will be stored. Absent for a deletion. */
  after?: KubeObject;
  /** The live object could not be read, and counts as one that exists. */
  isUnread?: boolean;
  /** The part of the chart for whose sake it is written. */
  origin?: Listing['origin'];
  hook?: Hook;
  /** The event that the hook runs for. */
  event?: string;
  /** For a deletion: what the object owns stays. */
  orphans?: boolean;
  /** For a deletion: the chart has the object in `crds/` now. */
  isMovedToCrds?: boolean;
  /** For a deletion: Helm uninstalls the whole release. */
  isUninstall?: boolean;
  /** For a creation: it fails where the name is taken. An apply does not. */
  needsFreeName?: boolean;
  /** The steps that follow wait until its pods are ready. */
  isAwaited?: boolean;
  /** From `before` to `after`, where they are known already. */
  changes?: Change[];
  shape?: Shape;
  /** Where `before` differs from the record, and why. */
  drift?: (Finding & { isAccepted?: boolean })[];
  /** For the rewrite of a record: the objects that it lists. */
  listed?: { before: KubeObject[]; after: KubeObject[] };
}

const knownChanges = new WeakMap<Effect, Change[]>();

/** From `before` to `after`. None for a creation or a deletion. */
export function changesIn(effect: Effect): Change[] {
  const { before, after, shape } = effect;
  if (!before || !after || before === after) return [];
  const changes =
    effect.changes ?? knownChanges.get(effect) ?? findChanges(after, before, 'second', shape).map(reversed);
  knownChanges.set(effect, changes);
  return changes;
}

/** The object that is there now, and that the effect deletes. */
export function deletedBy({ action, before, object, isUnread }: Effect): KubeObject | undefined {
  return action === 'delete' || action === 'recreate' ? (before ?? (isUnread ? object : undefined)) : undefined;
}

/** A deletion whose object is then created again becomes one effect, in the place of that creation. */
export function withRecreationsJoined(effects: Effect[]): Effect[] {
  const latest = new Map<string, Effect>();
  const joined = new Set<Effect>();
  const all = effects.map((effect): Effect => {
    const earlier = latest.get(identityOf(effect.object));
    latest.set(identityOf(effect.object), effect);
    const isForTheSamePart = earlier && (!earlier.origin || earlier.origin === effect.origin);
    if (effect.action !== 'create' || !isForTheSamePart || !deletedBy(earlier)) return effect;
    joined.add(earlier);
    const { before, isUnread, orphans } = earlier;
    return { ...effect, action: 'recreate', before, isUnread, orphans };
  });
  return all.filter((effect) => !joined.has(effect));
}
