// What a step does to one object.
import type { Resource } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { Shape } from '../compare/shape.ts';
import { reversed } from '../compare/sides.ts';
import { PathSet } from '../manifest/field-path.ts';
import { isCrd, isJobOrPod } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
import type { Listing } from '../release/history.ts';
import type { Hook } from '../release/model.ts';

export interface Effect {
  /** For a Secret that Helm has rendered: the keys whose values the chart has generated. */
  generatedKeys?(): string[];
  /** `replace`: the object is sent whole. `recreate`: a deletion and the creation that follows it, once they are joined. */
  action: 'create' | 'update' | 'replace' | 'delete' | 'recreate';
  /** The object as it is written or, for a deletion, as it was found. */
  object: KubeObject;
  resource?: Resource;
  /** The live object. Absent where there is none. */
  before?: KubeObject;
  /** The object as it will be stored. Absent for a deletion. */
  after?: KubeObject;
  /** The live object could not be read, and counts as one that exists. */
  isUnread?: boolean;
  /** Where the chart has the object: in the manifest, among the hooks, or in `crds/`. */
  origin?: Listing['origin'];
  hook?: Hook;
  /** The event that the hook runs for. */
  event?: string;
  /** The hook has run for an earlier event of the same plan. Set by `withRecreationsJoined`. */
  isRerun?: boolean;
  /** For a deletion: the object's dependants stay, as with `kubectl delete --cascade=orphan`. */
  orphans?: boolean;
  /** For a deletion: the chart has the object in `crds/` now. */
  isMovedToCrds?: boolean;
  /** For a deletion: Helm uninstalls the whole release. */
  isUninstall?: boolean;
  /** For a deletion: `--atomic` takes a failed revision back. */
  isUndo?: boolean;
  /** For a creation: the write is a create, which fails if the name is taken, and not an apply. */
  needsFreeName?: boolean;
  /** For an update: whether a request goes out even if it changes nothing. */
  isSent?(): boolean;
  /** The next steps wait until the object's pods are ready. */
  isAwaited?: boolean;
  /** The changes from `before` to `after`, if the caller has them already. Read them with `changesIn`. */
  changes?: Change[];
  shape?: Shape;
  /** Where `before` differs from the record, and why. */
  drift?: (Finding & { isAccepted?: boolean })[];
  /** For the rewrite of a record: the objects that it lists. */
  listed?: { before: KubeObject[]; after: KubeObject[] };
}

/**
 * Whether the effect is a hook's that changes nothing for good: a task, an object that its policy deletes, or a second
 * run. Any other hook is judged from its live state to its new one, as an object of the manifest is.
 */
export function isPassingHook({ hook, object, isRerun }: Pick<Effect, 'hook' | 'object' | 'isRerun'>): boolean {
  if (!hook) return false;
  return isRerun === true || isJobOrPod(object) || (hook.deletePolicies.includes('hook-succeeded') && !isCrd(object));
}

const knownChanges = new WeakMap<Effect, Change[]>();

/** The changes from `before` to `after`. Empty for a creation or a deletion. */
export function changesIn(effect: Effect): Change[] {
  const { before, after, shape } = effect;
  if (!before || !after || before === after) return [];
  const changes =
    effect.changes ?? knownChanges.get(effect) ?? findChanges(after, before, 'second', shape).map(reversed);
  knownChanges.set(effect, changes);
  return changes;
}

/** Whether the write overwrites a hand edit under the top-level `field`. */
export function undoesDrift(effect: Effect, field: string): boolean {
  const edits = (effect.drift ?? []).filter(({ reason, path }) => !reason && path[0] === field);
  const changed = new PathSet(edits.length > 0 ? changesIn(effect) : []);
  return edits.some(({ path }) => changed.overlaps(path));
}

/** The object that is there now, and that the effect deletes. */
export function deletedBy({ action, before, object, isUnread }: Effect): KubeObject | undefined {
  return action === 'delete' || action === 'recreate' ? (before ?? (isUnread ? object : undefined)) : undefined;
}

/** Merges a deletion and a later creation of the same object into one `recreate`, at the creation's position. */
export function withRecreationsJoined(effects: Effect[]): Effect[] {
  const latest = new Map<string, Effect>();
  const joined = new Set<Effect>();
  const run = new Set<KubeObject>();
  const all = effects.map((planned): Effect => {
    const isRun = planned.hook && planned.after;
    const effect = isRun && run.has(planned.object) ? { ...planned, isRerun: true } : planned;
    if (isRun) run.add(planned.object);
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
