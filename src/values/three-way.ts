// Merges two changes of one value: maps by key, lists by item, texts by line, and a single line by word.
import { diffArrays } from 'diff';
import { canonicalJson, isObject, type Json, jsonEqual, own } from '../core/json.ts';

type Side = Json | undefined;

/** Gives nothing where the two changes meet. */
export function mergedThreeWays(base: Side, ours: Side, theirs: Side): { value: Side } | undefined {
  if (jsonEqual(ours, base) || jsonEqual(ours, theirs)) return { value: theirs };
  if (jsonEqual(theirs, base)) return { value: ours };
  if (isObject(ours) && isObject(theirs)) {
    const members: [string, Json][] = [];
    for (const key of Object.keys({ ...ours, ...theirs })) {
      const member = mergedThreeWays(own(base, key), own(ours, key), own(theirs, key));
      if (!member) return undefined;
      if (member.value !== undefined) members.push([key, member.value]);
    }
    return { value: Object.fromEntries(members) };
  }
  if (Array.isArray(ours) && Array.isArray(theirs)) {
    const value = mergedItems(Array.isArray(base) ? base : [], ours, theirs, true);
    return value && !repeatsName(value, ours, theirs) ? { value } : undefined;
  }
  if (typeof ours !== 'string' || typeof theirs !== 'string') return undefined;
  const separator = (ours + theirs).includes('\n') ? '\n' : ' ';
  const partsOf = (text: Side) => (typeof text === 'string' && text ? text.split(separator) : []);
  const parts = mergedItems(partsOf(base), partsOf(ours), partsOf(theirs), false);
  return parts && { value: parts.join(separator) };
}

/** `items` take the place of those from `start` up to `end`, and stand at `at` afterwards. */
interface Hunk {
  start: number;
  end: number;
  at: number;
  items: Json[];
}

function hunksBetween(from: Json[], to: Json[]): Hunk[] {
  const hunks: Hunk[] = [];
  let [start, at] = [0, 0];
  for (const { added, removed, count } of diffArrays(from.map(canonicalJson), to.map(canonicalJson))) {
    if (added || removed) {
      if (hunks.at(-1)?.end !== start) hunks.push({ start, end: start, at, items: [] });
      const hunk = hunks.at(-1) as Hunk;
      if (added) hunk.items = hunk.items.concat(to.slice(at, at + count));
      else hunk.end += count;
    }
    if (!added) start += count;
    if (!removed) at += count;
  }
  return hunks;
}

function mergedItems(base: Json[], ours: Json[], theirs: Json[], isList: boolean): Json[] | undefined {
  if (buildsOn(base, ours, theirs)) return theirs;
  if (buildsOn(base, theirs, ours)) return ours;
  const hunks: Hunk[] = [];
  const both = [...hunksBetween(base, ours), ...hunksBetween(base, theirs)];
  for (const hunk of both.sort((a, b) => a.start - b.start || a.end - b.end)) {
    const last = hunks.at(-1);
    if (last?.start === hunk.start && last.end === hunk.end) {
      const items = atOnePlace(base.slice(hunk.start, hunk.end), last.items, hunk.items, isList);
      if (!items) return undefined;
      last.items = items;
    } else if (last && hunk.start < last.end) return undefined;
    else hunks.push(hunk);
  }
  return [
    ...hunks.flatMap(({ start, items }, at) => [...base.slice(hunks[at - 1]?.end ?? 0, start), ...items]),
    ...base.slice(hunks.at(-1)?.end ?? 0),
  ];
}

/** Both sides may add to a list. In a text, the order of two additions would be a guess. */
function atOnePlace(base: Json[], ours: Json[], theirs: Json[], isList: boolean): Json[] | undefined {
  if (jsonEqual(ours, theirs)) return ours;
  if (isList && base.length === 0) return [...ours, ...theirs];
  if (![base, ours, theirs].every((items) => items.length === 1 && isObject(items[0]))) return undefined;
  const item = mergedThreeWays(base[0], ours[0], theirs[0])?.value;
  return item === undefined ? undefined : [item];
}

/** Whether `later` has all that `earlier` made of `base`. */
function buildsOn(base: Json[], earlier: Json[], later: Json[]): boolean {
  const [first, second] = [hunksBetween(base, earlier), hunksBetween(earlier, later)];
  const added = new Set(second.flatMap(({ items }) => items.map(canonicalJson)));
  return first.every(
    ({ start, end, at, items }) =>
      items.length > 0 &&
      !second.some((next) => next.start < next.end && next.start < at + items.length && at < next.end) &&
      !base.slice(start, end).some((item) => added.has(canonicalJson(item))),
  );
}

/** Of two variables or flags with one name, only one would count. */
function repeatsName(merged: Json[], ...sides: Json[][]): boolean {
  const [counts, ...before] = [merged, ...sides].map((items) => {
    const names = new Map<string, number>();
    for (const item of items) {
      const name = canonicalJson(typeof item === 'string' ? item.replace(/=.*/s, '') : (own(item, 'name') ?? item));
      names.set(name, (names.get(name) ?? 0) + 1);
    }
    return names;
  });
  return [...(counts ?? [])].some(([name, count]) => before.every((side) => count > (side.get(name) ?? 0)));
}
