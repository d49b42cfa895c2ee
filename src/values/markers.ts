// A marker is a number that is rendered in place of a value. If `image.tag: 739100` gives `nginx:739100`, and the live
// object has `nginx:1.27`, then the value has to be `1.27`.
import { indexBy, unique } from '../core/collections.ts';
import { canonicalJson, isObject, type Json, type JsonObject, jsonEqual, own, stringifyJson } from '../core/json.ts';
import { settingsIn } from './embedded.ts';

// Digits pass unchanged through `int`, `upper`, `quote` and `semver`. Go would print a seventh in exponent form.
const MARKER = /7391\d\d/g;
export const marker = (index: number) => String(739_100 + (index % 100));

/** From each marker to the value that it may stand for. */
export type Binding = Map<string, Json>;

const MOST_BINDINGS = 40;
const MOST_LOOSE_CUTS = 3;
const ANCHOR_LINES = 8;

const markersIn = (value: Json | undefined): string[] => stringifyJson(value ?? null).match(MARKER) ?? [];
const isMarked = (value: Json | undefined) => markersIn(value).length > 0;
const isMarker = (text: string) => text.match(MARKER)?.[0] === text;

/** Each way in which `marked` could become `goal`, or part of it. They are guesses, to be tried. */
export function bindingsOf(marked: Json | undefined, goal: Json | undefined): Binding[] {
  if (goal === undefined || !isMarked(marked)) return [];
  const found = Array.isArray(marked)
    ? inList(marked, goal)
    : isObject(marked)
      ? inMap(marked, goal)
      : inText(String(marked), goal);
  return [...indexBy(found, (binding) => stringifyJson([...binding])).values()].slice(0, MOST_BINDINGS);
}

function inMap(marked: JsonObject, goal: Json): Binding[] {
  if (!isObject(goal)) return [];
  const members = Object.entries(marked).map(([key, value]) => {
    if (!isMarked(key)) return bindingsOf(value, own(goal, key));
    const differing = Object.keys(goal).filter((name) => !jsonEqual(own(marked, name), goal[name]));
    return differing.flatMap((name) => {
      const names = inLine(key, name);
      return names.length > 0 ? together(names, bindingsOf(value, goal[name])) : [];
    });
  });
  return members.reduce(together, []);
}

/** Different markers are bound together. One marker in two places may be meant for either. */
function together(first: Binding[], second: Binding[]): Binding[] {
  const bound = new Set(first.flatMap((binding) => [...binding.keys()]));
  const isNew = (binding: Binding) => [...binding.keys()].every((key) => !bound.has(key));
  if (first.length === 0 || second.length === 0 || !second.every(isNew)) return [...first, ...second];
  return first.flatMap((one) => second.map((other) => new Map([...one, ...other]))).slice(0, MOST_BINDINGS);
}

function inList(marked: Json[], goal: Json): Binding[] {
  if (!Array.isArray(goal)) return [];
  const same = new Set(marked.map(canonicalJson));
  const differing = goal.filter((item) => !same.has(canonicalJson(item)));
  return marked.filter(isMarked).flatMap((item) => {
    const namesakes = differing.filter((other) => own(item, 'name') && own(other, 'name') === own(item, 'name'));
    return (namesakes.length > 0 ? namesakes : differing).flatMap((other) => bindingsOf(item, other));
  });
}

function inText(marked: string, goal: Json): Binding[] {
  if (isMarker(marked)) return [new Map([[marked, goal]])];
  if (typeof goal === 'object') return [];
  const [lines, goalLines] = [marked.split('\n'), String(goal).split('\n')];
  const inSettings = bindingsOf(settingsIn(marked), settingsIn(goal));
  if (lines.length === 1 && goalLines.length === 1) return [...inSettings, ...inLine(marked, String(goal), true)];
  const same = new Set(lines);
  const differing = unique(goalLines.filter((line) => !same.has(line)));
  const inLines = lines.filter(isMarked).flatMap((line) => differing.flatMap((other) => inLine(line, other)));
  return [...inSettings, ...inBlock(lines, goalLines), ...inLines];
}

/** A marker on a line of its own stands for any number of lines. */
function inBlock(lines: string[], goalLines: string[]): Binding[] {
  const at = lines.findIndex((line) => isMarker(line.trim()));
  const line = lines[at];
  if (line === undefined) return [];
  const indent = line.slice(0, line.length - line.trimStart().length);
  const after = endOfLines(lines.slice(at + 1).reverse(), goalLines.toReversed());
  const block = goalLines.slice(endOfLines(lines.slice(0, at), goalLines), goalLines.length - after);
  const text = block.map((other) => (other.startsWith(indent) ? other.slice(indent.length) : other)).join('\n');
  return [text, `${text}\n`].map((value) => new Map([[line.trim(), value]]));
}

/** Where the lines that a text began with end in `goal`, in which other edits may have added or removed some. */
function endOfLines(lines: string[], goal: string[]): number {
  const matchesBefore = (end: number) => {
    let count = 0;
    while (count < Math.min(lines.length, ANCHOR_LINES) && lines.at(-1 - count) === goal[end - 1 - count]) count++;
    return count;
  };
  let best = lines.length;
  for (let shift = 1; shift <= goal.length; shift++)
    for (const end of [lines.length + shift, lines.length - shift])
      if (matchesBefore(end) > matchesBefore(best)) best = end;
  return best;
}

/** With `isLoose`, the text around a single marker may differ too, as an image's tag does beside its repository. */
function inLine(marked: string, goal: string, isLoose = false): Binding[] {
  const markers = marked.match(MARKER) ?? [];
  const [before = '', ...rest] = marked.split(MARKER);
  const after = rest.pop() ?? '';
  if (!goal.startsWith(before) || !goal.slice(before.length).endsWith(after))
    return isLoose && rest.length === 0
      ? looseCuts(before, after, goal).map((text) => new Map([[markers.join(), text]]))
      : [];
  let inner = goal.slice(before.length, goal.length - after.length);
  const binding: Binding = new Map();
  for (const [index, name] of markers.entries()) {
    const separator = rest[index] ?? '';
    const end = index < rest.length ? inner.indexOf(separator) : inner.length;
    if (end < 0) return [];
    binding.set(name, inner.slice(0, end));
    inner = inner.slice(end + separator.length);
  }
  return [binding];
}

/** The pieces of `goal` that lie between the words or signs which the marker has beside it. */
function looseCuts(before: string, after: string, goal: string): string[] {
  const positionsOf = (sign: string, from: number) => {
    const positions: number[] = [];
    for (
      let at = goal.indexOf(sign, from);
      at >= 0 && positions.length < MOST_LOOSE_CUTS;
      at = goal.indexOf(sign, at + 1)
    )
      positions.push(at);
    return positions;
  };
  const word = /\w*\W*$/.exec(before.slice(-60))?.[0] ?? '';
  const lead = goal.includes(word) ? word : before.slice(-1);
  const starts = goal.startsWith(before) ? [before.length] : positionsOf(lead, 0).map((at) => at + lead.length);
  return starts.flatMap((start) => {
    const ends = after ? positionsOf(after.charAt(0), start) : [goal.length];
    return ends.map((end) => goal.slice(start, end));
  });
}

/** `marked` with what its markers stand for. What holds an unbound marker is left out. */
export function filledIn(marked: Json | undefined, binding: Binding): Json | undefined {
  if (Array.isArray(marked)) return marked.map((item) => filledIn(item, binding)).filter((item) => item !== undefined);
  if (!isObject(marked)) return isMarker(String(marked)) ? binding.get(String(marked)) : marked;
  const members = Object.entries(marked).flatMap(([key, member]) => {
    const [name, value] = [filledIn(key, binding), filledIn(member, binding)];
    const isEmptied = isMarked(member) && markersIn(member).every((inner) => !binding.has(inner));
    return name === undefined || isEmptied ? [] : [[String(name), value]];
  });
  return Object.fromEntries(members);
}
