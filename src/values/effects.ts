// What some values change besides the edits that they are for.
import { findChanges } from '../compare/changes.ts';
import { asFinding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import type { Shape } from '../compare/shape.ts';
import { reversed } from '../compare/sides.ts';
import { indexBy } from '../core/collections.ts';
import type { RandomValues } from '../helm/random-values.ts';
import { PathSet } from '../manifest/field-path.ts';
import { identityOfRef, type KubeObject, refOf } from '../manifest/object.ts';
import { findImmutable } from '../risk/immutable.ts';
import { isChecksum, type Render } from './renders.ts';

/** By identity, the release's objects as they are. One that was deleted has no `live`. */
export type LiveObjects = Map<string, { live?: KubeObject; shape?: Shape }>;

export interface SideEffect extends ObjectDiff {
  /** The changed fields that the server will not let an upgrade write. */
  immutable?: PathSet;
  isHook?: boolean;
}

/** Whatever moves between the two renders, and then differs from the cluster. */
export function sideEffects(before: Render, after: Render, cluster: LiveObjects, random: RandomValues): SideEffect[] {
  const changed = [...before].flatMap(([identity, entry]): SideEffect[] => {
    const [next, known] = [after.get(identity)?.object, cluster.get(identity)];
    const ref = refOf(entry.object);
    const note = entry.isHook ? HOOK : undefined;
    if (!next)
      return random.fitsRandomName(entry.object) || (known && !known.live)
        ? []
        : [{ ref, state: 'missing', note, isHook: entry.isHook }];
    const moved = random.changesBetween(entry.object, next);
    if (moved.length === 0) return [];
    const movedPaths = new PathSet(moved);
    const changes = known?.live
      ? findChanges(next, known.live, 'second', known.shape)
          .filter(({ path }) => movedPaths.overlaps(path))
          .map(reversed)
      : moved;
    const immutable = new PathSet(known?.live && !entry.isHook ? findImmutable(changes, known.live) : []);
    return changes.length > 0 ? [{ ref, findings: changes.map(asFinding), note, immutable, isHook: entry.isHook }] : [];
  });
  const created = [...after].filter(
    ([identity, entry]) => !before.has(identity) && !random.fitsRandomName(entry.object),
  );
  return [
    ...changed,
    ...created.map(
      ([, { object, isHook }]): ObjectDiff => ({ ref: refOf(object), state: 'extra', note: isHook ? HOOK : undefined }),
    ),
  ];
}

/** The part of `effects` that touches the same objects and fields as `others`. */
export function effectsAlsoIn(effects: ObjectDiff[], others: ObjectDiff[]): ObjectDiff[] {
  const byRef = indexBy(others, ({ ref }) => identityOfRef(ref));
  return effects.flatMap((effect) => {
    const other = byRef.get(identityOfRef(effect.ref));
    if (!other || effect.state) return other?.state ? [effect] : [];
    const paths = new PathSet(other.findings);
    const findings = effect.findings?.filter(({ path }) => paths.overlaps(path)) ?? [];
    return findings.length > 0 ? [{ ...effect, findings }] : [];
  });
}

const HOOK = 'a hook';

export const deletesObject = ({ state, isHook }: SideEffect) => state === 'missing' && !isHook;

/** The number of changed fields and objects, not counting checksums. */
export function countOfEffects(effects: ObjectDiff[]): number {
  return effects.reduce((sum, { findings }) => sum + (findings?.filter((one) => !isChecksum(one)).length ?? 1), 0);
}
