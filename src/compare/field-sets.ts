// One manager's `fieldsV1` as a list of fields, and back.
import type { Json, JsonObject } from '../core/json.ts';
import { jsonEqual, listAt, objectAt, own, parseJson } from '../core/json.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';

/** The keys of `fieldsV1` that lead to one field. A last `.` stands for a map or an element itself. */
export type Trail = string[];

export function trailsIn(fields: JsonObject, above: Trail = []): Trail[] {
  return Object.entries(fields).flatMap(([key, below]) =>
    Object.keys(objectAt(below)).length > 0 ? trailsIn(objectAt(below), [...above, key]) : [[...above, key]],
  );
}

export function fieldsOf(trails: Trail[]): JsonObject {
  const root: JsonObject = {};
  for (const trail of trails) {
    trail.reduce((node, key) => {
      node[key] ??= {};
      return node[key] as JsonObject;
    }, root);
  }
  return root;
}

/** `undefined` where the object lacks the field. */
export function followTrail(object: KubeObject, trail: Trail): { path: FieldPath; value: Json } | undefined {
  const path: PathStep[] = [];
  let value: Json | undefined = object;
  for (const key of trail.filter((step) => step !== '.')) {
    const step: PathStep | undefined = key.startsWith('f:') ? key.slice(2) : elementNamed(key, listAt(value));
    value = typeof step === 'string' ? own(value, step) : step?.item;
    if (step === undefined || value === undefined) return undefined;
    path.push(step);
  }
  return { path, value };
}

/** A written element may leave a key to its default. */
function elementNamed(key: string, list: Json[]): Exclude<PathStep, string> | undefined {
  const identity = parseJson(key.slice(2));
  const keys = key.startsWith('k:') ? objectAt(identity) : undefined;
  const item = list.find((candidate) =>
    keys
      ? Object.entries(keys).every(([name, wanted]) => jsonEqual(own(candidate, name) ?? wanted, wanted))
      : jsonEqual(candidate, identity),
  );
  return item === undefined ? undefined : { keys, item };
}
