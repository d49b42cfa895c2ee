// Places in a chart's values, and changes to them.
import { isObject, type Json, type JsonObject, jsonEqual, objectAt, own, setOwn } from '../core/json.ts';

/** A path holds only keys of maps, because Helm merges maps but takes a list whole. */
export type ValuePath = readonly string[];

export interface Assignment {
  path: ValuePath;
  /** Absent where the key is taken out. */
  value?: Json;
}

/** A chart may look up the empty key, which must not pass for all of the values. */
export const pathKey = (path: ValuePath) => path.map((key) => `${key}\0`).join('');

export function isAtOrBelow(path: ValuePath, ancestor: ValuePath): boolean {
  return ancestor.every((key, index) => key === path[index]);
}

/** As `--set` spells it. */
export function valueName(path: ValuePath): string {
  return path.map((key) => key.replace(/[.,=[\\]/g, '\\$&')).join('.');
}

export function assigned(values: JsonObject, assignments: Assignment[]): JsonObject {
  return assignments.reduce((result, { path, value }) => withValueAt(result, path, value), values);
}

function withValueAt(values: JsonObject, [key = '', ...rest]: ValuePath, value: Json | undefined): JsonObject {
  const copy = { ...values };
  if (rest.length > 0) setOwn(copy, key, withValueAt(objectAt(values, key), rest, value));
  else if (value === undefined) delete copy[key];
  else setOwn(copy, key, value);
  return copy;
}

/** As Helm and Flux merge values. A null stays, to remove the chart's default later. Unmerged maps are shared. */
export function mergedValues(weaker: JsonObject, stronger: JsonObject): JsonObject {
  const merged = { ...weaker };
  for (const [key, value = null] of Object.entries(stronger)) {
    const below = own(weaker, key);
    setOwn(merged, key, isObject(below) && isObject(value) ? mergedValues(below, value) : value);
  }
  return merged;
}

/** Every scalar, list and empty map. */
export function leavesIn(value: Json | undefined, path: ValuePath = []): Assignment[] {
  const members = isObject(value) ? Object.entries(value) : [];
  if (members.length === 0) return path.length > 0 ? [{ path, value }] : [];
  return members.flatMap(([key, member]) => leavesIn(member, [...path, key]));
}

/** The narrowest assignments that turn `from` into `to`. */
export function assignmentsBetween(from: Json | undefined, to: Json | undefined, path: ValuePath = []): Assignment[] {
  if (jsonEqual(from, to)) return [];
  if (!isObject(to)) return [{ path, value: to }];
  if (!isObject(from)) return leavesIn(to, path);
  return Object.keys({ ...from, ...to }).flatMap((key) =>
    assignmentsBetween(own(from, key), own(to, key), [...path, key]),
  );
}
