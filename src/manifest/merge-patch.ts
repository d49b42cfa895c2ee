import type { Json, JsonObject } from '../core/json.ts';
import { isObject, jsonEqual, objectAt, own, setOwn } from '../core/json.ts';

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

/** Applies a JSON merge patch (RFC 7386). */
export function applyMergePatch(target: Json | undefined, patch: Json): Json {
  if (!isObject(patch)) return patch;
  const result = new Map(Object.entries(objectAt(target)));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null || value === undefined) result.delete(key);
    else result.set(key, applyMergePatch(result.get(key), value));
  }
  return Object.fromEntries(result);
}
