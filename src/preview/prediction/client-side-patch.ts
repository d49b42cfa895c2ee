// Helm's client-side patch: what it makes of an object, whether one is sent, and where none can be made.
import { builtinShape } from '../../compare/builtin-shapes.ts';
import type { Shape } from '../../compare/shape.ts';
import { ANY, memberShape } from '../../compare/shape.ts';
import { indexBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { canonicalJson, isObject, isZero, jsonEqual, own } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { formatPath } from '../../manifest/field-path.ts';
import { withoutMarks } from '../../manifest/marks.ts';
import { applyMergePatch, mergePatch } from '../../manifest/merge-patch.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupOf } from '../../manifest/object.ts';
import type { Method } from '../model.ts';
import { mergeStrategically } from './strategic-merge.ts';

export interface PatchSides {
  /** As Helm sends it. */
  next: KubeObject;
  /** Absent where Helm adopts the object. */
  recorded?: KubeObject;
  live: KubeObject;
}

type PatchMethod = Pick<Method, 'mergesAdopted'>;

/** Helm has Go types for the built-in kinds and for a CRD, but none for an APIService (pkg/kube/converter.go). */
const typeOf = (object: KubeObject) =>
  groupOf(object) === 'apiregistration.k8s.io' ? undefined : builtinShape(object);

/** The old side of the patch. For an object that it adopts, Helm uses the new render, ownership metadata included. */
function originalOf({ next, recorded }: PatchSides, { mergesAdopted }: PatchMethod): KubeObject {
  if (recorded) return withoutMarks(recorded);
  return mergesAdopted
    ? { apiVersion: next.apiVersion, kind: next.kind, metadata: { name: next.metadata.name } }
    : next;
}

/** For a kind without a Go type, Helm sends only what changed between the revisions, and never looks at the live object. */
export function patched(sides: PatchSides, method: PatchMethod = {}): KubeObject {
  const { next, live } = sides;
  const [original, shape] = [originalOf(sides, method), typeOf(next)];
  return shape
    ? mergeStrategically(original, next, live, shape)
    : (applyMergePatch(live, mergePatch(original, next)) as KubeObject);
}

/**
 * Helm also sends a patch that changes nothing, if it spells a value differently, holds a null, or repeats the
 * ownership metadata.
 */
export function sendsPatch(sides: PatchSides, method: PatchMethod): boolean {
  const { next, recorded, live } = sides;
  return (typeOf(next) ? holdsNull(next) : recorded !== undefined) || !jsonEqual(live, patched(sides, method));
}

const holdsNull = (value: unknown): boolean =>
  value === null || (typeof value === 'object' && Object.values(value).some(holdsNull));

/** A list that a patch merges by a key, with an entry that lacks that key. */
export interface KeylessList {
  path: FieldPath;
  key: string;
}

/** Helm compares the chart's lists with the recorded and the live ones, and gives up at an entry without its key. */
export function findUnpatchable({ next, recorded = next, live }: PatchSides): KeylessList[] {
  const found = [recorded, live].flatMap((earlier) => keylessLists(earlier, next, (key) => key === undefined));
  return [...indexBy(found, ({ path }) => formatPath(path)).values()];
}

/** The lists on which every later patch will fail. The server stores an empty key as none. */
export function findKeyless(next: KubeObject): KeylessList[] {
  return keylessLists(next, next, isZero);
}

function keylessLists(from: KubeObject, to: KubeObject, isLacking: (key: Json | undefined) => boolean): KeylessList[] {
  const found: KeylessList[] = [];
  function visit(earlier: Json | undefined, next: Json | undefined, shape: Shape, path: FieldPath): void {
    if (shape === ANY || shape.patch === 'replace') return;
    if (isObject(earlier) && isObject(next)) {
      for (const [name, value] of Object.entries(next))
        if (typeof value === 'object') visit(own(earlier, name), value, memberShape(shape, name), [...path, name]);
    }
    const [key] = shape.keys ?? [];
    if (!key || !Array.isArray(earlier) || !Array.isArray(next) || earlier.length === 0) return;
    if ([...earlier, ...next].some((item) => isLacking(own(item, key)))) {
      found.push({ path, key });
      return;
    }
    const identify = (item: Json) => canonicalJson(own(item, key));
    const counterparts = indexBy(earlier, identify);
    for (const item of next) {
      const step = { keys: { [key]: own(item, key) }, item };
      visit(counterparts.get(identify(item)), item, shape.element ?? ANY, [...path, step]);
    }
  }
  visit(from, to, typeOf(to) ?? ANY, []);
  return found;
}
