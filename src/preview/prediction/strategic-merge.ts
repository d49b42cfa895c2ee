// What Helm's client-side patch makes of a built-in object: what the chart sets wins, what it dropped goes, the rest stays.
import type { Shape } from '../../compare/shape.ts';
import { ANY, memberShape } from '../../compare/shape.ts';
import { groupBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { canonicalJson, isObject, listAt, objectAt, own } from '../../core/json.ts';
import { applyMergePatch, mergePatch } from '../../manifest/merge-patch.ts';
import type { KubeObject } from '../../manifest/object.ts';

export function mergeStrategically(recorded: KubeObject, next: KubeObject, live: KubeObject, shape: Shape): KubeObject {
  return merge(recorded, next, live, shape) as KubeObject;
}

function merge(recorded: Json | undefined, next: Json, live: Json | undefined, shape: Shape): Json {
  if (shape.patch === 'replace') return next;
  if (Array.isArray(next) && Array.isArray(live) && live.length > 0 && (shape.keys || shape.order === 'set')) {
    return mergeLists(listAt(recorded), next, live, shape);
  }
  if (!isObject(next) || !isObject(live)) return next;
  const merged = new Map(Object.entries(live));
  for (const key of Object.keys(objectAt(recorded))) if (!Object.hasOwn(next, key)) merged.delete(key);
  for (const [key, value] of Object.entries(next)) {
    if (value === null || value === undefined) merged.delete(key);
    else merged.set(key, merge(own(recorded, key), value, own(live, key), memberShape(shape, key)));
  }
  // In a one-of field, whatever else the live object has there is cleared.
  const clearsOthers = shape.patch === 'retain-keys' && Object.keys(next).length > 0;
  return Object.fromEntries(clearsOthers ? [...merged].filter(([key]) => Object.hasOwn(next, key)) : merged);
}

/** A patch knows an element by its first key alone, so to it 53/TCP and 53/UDP are one port. */
function mergeLists(recorded: Json[], next: Json[], live: Json[], { keys: [key] = [], element = ANY }: Shape): Json[] {
  const identify = (item: Json) => canonicalJson(key ? own(item, key) : item);
  const [before, after, current] = [groupBy(recorded, identify), groupBy(next, identify), groupBy(live, identify)];
  const charts = [...after].flatMap(([id, wanted]) =>
    mergeSameKey(before.get(id) ?? [], wanted, current.get(id) ?? [], element, key),
  );
  const others = live.filter((item) => !after.has(identify(item)) && !before.has(identify(item)));

  // An element that someone else added keeps its place in front of the elements that it preceded.
  const places = new Map([...current.keys()].map((id, index) => [id, index]));
  const merged: Json[] = [];
  let taken = 0;
  for (const item of charts) {
    const place = places.get(identify(item)) ?? -1;
    while (taken < others.length && (places.get(identify(others[taken] as Json)) as number) < place)
      merged.push(others[taken++] as Json);
    merged.push(item);
  }
  return [...merged, ...others.slice(taken)];
}

/** Elements with one key are compared from the last, and whatever differs in any of them is patched into the first. */
function mergeSameKey(recorded: Json[], next: Json[], live: Json[], shape: Shape, key = ''): Json[] {
  // Removing one element removes all with its key. If the patch also removes a field, one comes back with only the
  // patched fields.
  const isDropped = recorded.length > next.length;
  const dropsField = next.some((item, index) =>
    Object.keys(objectAt(recorded.at(index - next.length))).some((field) => own(item, field) === undefined),
  );
  if (isDropped && !dropsField) return [];
  let first: Json | undefined = isDropped ? { [key]: own(next[0], key) } : live[0];
  for (let back = 1; back <= next.length; back++) {
    const [wanted, counterpart] = [next.at(-back) as Json, live.at(-back)];
    const patched = merge(recorded.at(-back), wanted, counterpart, shape);
    first =
      first === counterpart || !isObject(patched)
        ? patched
        : applyMergePatch(first, mergePatch(objectAt(counterpart), patched));
  }
  return [first as Json, ...(isDropped ? [] : live.slice(1))];
}
