import { withoutMarks } from '../manifest/marks.ts';
import { identityOf, type KubeObject, refOf } from '../manifest/object.ts';
import { convertRemoved, removalOf } from '../manifest/removed-apis.ts';
import { shapeOf } from './builtin-shapes.ts';
import { type Change, findChanges, type LiveSides } from './changes.ts';
import { filledInByCluster } from './expected.ts';
import { asFinding } from './findings.ts';
import type { ObjectDiff } from './policy.ts';
import type { Shape } from './shape.ts';

export interface SideOptions {
  /** `where-exported` takes an object as live if it carries what only a server writes. */
  live: LiveSides | 'where-exported';
  shapeOf?: (object: KubeObject) => Shape | undefined;
}

/** Of two objects with one identity the last counts, as it does when they are applied. */
export function byIdentity(objects: KubeObject[]): Map<string, KubeObject> {
  return new Map(objects.map((object) => [identityOf(object), object]));
}

/** Compares two sets of objects whose namespaces are settled. Ownership plays no part: neither side is the truth. */
export function compareSides(first: KubeObject[], second: KubeObject[], options: SideOptions): ObjectDiff[] {
  const [from, to] = [byIdentity(first), byIdentity(second)];
  const examined = [...from].map(([identity, object]): ObjectDiff => {
    const counterpart = to.get(identity);
    return counterpart ? comparePair(object, counterpart, options) : { ref: refOf(object), state: 'missing' };
  });
  for (const [identity, object] of to) if (!from.has(identity)) examined.push({ ref: refOf(object), state: 'extra' });
  return examined;
}

function comparePair(first: KubeObject, second: KubeObject, options: SideOptions): ObjectDiff {
  const moved = first.apiVersion !== second.apiVersion;
  const [from, to] = moved ? [inCurrentVersion(first), inCurrentVersion(second)] : [first, second];
  const shape = options.shapeOf?.(to) ?? shapeOf(to);
  const exported = options.live === 'where-exported' && (isExported(from) || isExported(to));
  const live = options.live === 'where-exported' ? 'neither' : options.live;
  const changes = exported ? exportChanges(from, to, shape) : findChanges(from, to, live, shape);
  // A live object has no version of its own: the server converts it to the one that is asked for.
  if (moved && live === 'neither' && !exported) {
    changes.unshift({ path: ['apiVersion'], change: 'modified', from: first.apiVersion, to: second.apiVersion });
  }
  const excused = (change: Change) =>
    isExported(to) ? filledInByCluster(change, from) : filledInByCluster(reversed(change), to);
  return {
    ref: refOf(second),
    findings: changes.map((change) => ({ ...asFinding(change), reason: exported ? excused(change) : undefined })),
  };
}

const isExported = ({ metadata }: KubeObject) => Boolean(metadata.uid && metadata.resourceVersion);
const OPPOSITE = { added: 'removed', removed: 'added', modified: 'modified' } as const;

/** The same change, read from the second side to the first. */
export function reversed<T extends Pick<Change, 'change' | 'from' | 'to'>>(found: T): T {
  return { ...found, change: OPPOSITE[found.change], from: found.to, to: found.from };
}

function exportChanges(first: KubeObject, second: KubeObject, shape: Shape): Change[] {
  const [from, to] = [withoutMarks(first), withoutMarks(second)];
  if (isExported(to)) return findChanges(from, to, isExported(from) ? 'both' : 'second', shape);
  return findChanges(to, from, 'second', shape).map(reversed);
}

function inCurrentVersion(object: KubeObject): KubeObject {
  const successor = removalOf(object)?.successor;
  return successor ? convertRemoved(object, successor) : object;
}
