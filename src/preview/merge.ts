// What a client-side Helm upgrade makes of a live object.
import { builtinShape } from '../compare/builtin-shapes.ts';
import { ANY, type Shape } from '../compare/shape.ts';
import { canonicalJson, isObject, type Json, type JsonObject, jsonEqual, objectAt, own, setOwn } from '../core/json.ts';
import { withoutMarks } from '../manifest/marks.ts';
import { groupOf, type KubeObject } from '../manifest/object.ts';

// Helm has no Go types for these, and so treats them as custom resources.
const UNTYPED_GROUPS = ['apiextensions.k8s.io', 'apiregistration.k8s.io'];
// One-of fields: a patch that touches them clears whatever else the live object has there.
const CLEARS_OTHER_KEYS = /^(Deployment\.spec\.strategy|PodDisruptionBudget\.spec\.selector|.*\.volumes)$/;

/**
 * A built-in kind is merged three ways: what the chart sets wins, what it dropped goes, and the rest stays. For any other
 * kind Helm sends only what changed between the two revisions, and never looks at the live object.
 */
export function patched(recorded: KubeObject, next: KubeObject, live: KubeObject): KubeObject {
  const shape = UNTYPED_GROUPS.includes(groupOf(next)) ? undefined : builtinShape(next);
  if (shape) return mergedThreeWays(recorded, next, live, shape);
  return withPatch(live, mergePatch(withoutMarks(recorded), next)) as KubeObject;
}

export function mergedThreeWays(recorded: KubeObject, next: KubeObject, live: KubeObject, shape: Shape): KubeObject {
  return merge(recorded, next, live, shape, next.kind) as KubeObject;
}

function merge(recorded: Json | undefined, next: Json, live: Json | undefined, shape: Shape, path: string): Json {
  if (Array.isArray(next) && Array.isArray(live) && (shape.keys || shape.order === 'set')) {
    return mergeLists(Array.isArray(recorded) ? recorded : [], next, live, shape, path);
  }
  if (!isObject(next) || !isObject(live)) return next;
  const merged = new Map(Object.entries(live));
  for (const key of Object.keys(objectAt(recorded))) if (!Object.hasOwn(next, key)) merged.delete(key);
  for (const [key, value] of Object.entries(next)) {
    if (value === null || value === undefined) merged.delete(key);
    else
      merged.set(
        key,
        merge(own(recorded, key), value, own(live, key), shape.field?.(key) ?? shape.element ?? ANY, `${path}.${key}`),
      );
  }
  const result = Object.fromEntries(merged);
  if (!CLEARS_OTHER_KEYS.test(path) || jsonEqual(result, live)) return result;
  return Object.fromEntries([...merged].filter(([key]) => Object.hasOwn(next, key)));
}

function mergeLists(
  recorded: Json[],
  next: Json[],
  live: Json[],
  { keys, element = ANY }: Shape,
  path: string,
): Json[] {
  const root = { apiVersion: '', kind: '', metadata: { name: '' } };
  const keyIn = (parent: JsonObject, key: string) =>
    own(parent, key) ?? element.defaultOf?.(key, { parent, counterpart: parent, root });
  const identify = (item: Json) => canonicalJson(keys ? keys.map((key) => keyIn(objectAt(item), key)) : item);
  const index = (items: Json[]) => new Map(items.map((item) => [identify(item), item]));
  const [before, after, current] = [index(recorded), index(next), index(live)];
  const rendered = next.map((item) =>
    merge(before.get(identify(item)), item, current.get(identify(item)), element, path),
  );
  // Elements that others added keep their place.
  const merged = live.flatMap((item) => {
    if (after.has(identify(item))) return rendered.splice(0, 1);
    return before.has(identify(item)) ? [] : [item];
  });
  return [...merged, ...rendered];
}

/** The JSON merge patch that turns `from` into `to`. */
export function mergePatch(from: JsonObject, to: JsonObject): JsonObject {
  const patch: JsonObject = {};
  for (const key of Object.keys(from)) if (own(to, key) === undefined) setOwn(patch, key, null);
  for (const [key, value] of Object.entries(to)) {
    const before = own(from, key);
    if (value === undefined || jsonEqual(before, value)) continue;
    setOwn(patch, key, isObject(before) && isObject(value) ? mergePatch(before, value) : value);
  }
  return patch;
}

function withPatch(target: Json | undefined, patch: Json): Json {
  if (!isObject(patch)) return patch;
  const result = new Map(Object.entries(objectAt(target)));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null || value === undefined) result.delete(key);
    else result.set(key, withPatch(result.get(key), value));
  }
  return Object.fromEntries(result);
}
