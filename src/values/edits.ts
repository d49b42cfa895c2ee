// Live edits, and how far a render is from having them.
import { diffArrays } from 'diff';
import { type Change, findChanges } from '../compare/changes.ts';
import type { Shape } from '../compare/shape.ts';
import { cached, indexBy } from '../core/collections.ts';
import { dig, isObject, type Json, type JsonObject, own, setOwn, stringifyJson } from '../core/json.ts';
import {
  type FieldPath,
  formatPath,
  type ListElement,
  PathSet,
  pathsOverlap,
  positionIn,
} from '../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { assignmentsBetween, leavesIn } from './assignments.ts';
import { fromBase64, settingsIn, wordsIn } from './embedded.ts';
import { readIni } from './ini.ts';
import { isChecksum, type Render } from './renders.ts';
import { addsQuotes, holdsEdit, holdsSameSettings, type TextSides } from './same-text.ts';
import { misorderedVariables, variableAround } from './variable-order.ts';

/** One drifted field, or with no `change` an object that was deleted. */
export interface Edit {
  ref: ObjectRef;
  change?: Change;
}

export interface EditedObject {
  /** The object's key in a render. Absent for an object that is no part of the manifest. */
  identity?: string;
  /** Absent where the object was deleted. */
  live?: KubeObject;
  shape?: Shape;
  edits: Edit[];
  /** The object's other differences from the record, which are not to be kept. */
  left: Change[];
}

/** What a render of one object lacks. */
export interface Shortfall {
  open: Edit[];
  /** From the render to the live object, where there are edits. */
  gaps: Change[];
  /** A score that falls as the render comes closer to the edits, also within one text or list. */
  distance: number;
}

// A field with the wrong value is closer than no field: a switch may have to come before the value under it.
const ONE_SIDED = 4;
const WHOLE_OBJECT = 10_000;
// A variable that expands to something else is further off than none, so the search looks for another value.
const MISORDERED = 1000;

export function shortfallOf({ identity, live, shape, edits, left }: EditedObject, render: Render): Shortfall {
  const rendered = render.get(identity ?? '')?.object;
  if (!live || !rendered) {
    const isMet = identity !== undefined && !live && !rendered;
    return { open: isMet ? [] : edits, gaps: [], distance: isMet ? 0 : WHOLE_OBJECT };
  }
  const changes = edits.flatMap(({ change }) => change ?? []);
  const [edited, around, unchosen] = [changes, changes.map(widenedToList), left].map((list) => new PathSet(list)) as [
    PathSet,
    PathSet,
    PathSet,
  ];
  // An edit of a file's comments or layout alone is kept only by the very same text.
  const ofLayout = new PathSet(changes.filter((change) => holdsSameSettings(plainSides(rendered, change))));
  const differences = findChanges(rendered, live, 'second', shape);
  const gaps = differences.filter((gap) => {
    // The chart chooses the order in which it writes a list or a file.
    if (gap.reordered) return changes.some(({ reordered, path }) => reordered && pathsOverlap(path, gap.path));
    const isAtEdit = edited.overlaps(gap.path) || (around.overlaps(gap.path) && !unchosen.overlaps(gap.path));
    return isAtEdit && (ofLayout.overlaps(gap.path) || !holdsSameSettings(plainSides(rendered, gap)));
  });
  const unmet = new PathSet(gaps.map(widenedToList));
  const misordered = differences.flatMap(({ reordered, path }) =>
    reordered ? misorderedVariables(rendered, live, path).map((name) => ({ path, name })) : [],
  );
  const isMisordered = (field: FieldPath) =>
    misordered.some(({ path, name }) => name === variableAround(field) && pathsOverlap(path, field));
  return {
    open: edits.filter(({ change }) => change && (unmet.overlaps(change.path) || isMisordered(change.path))),
    gaps,
    distance: gaps.reduce(
      (sum, gap) => sum + (gap.change === 'modified' ? 1 : ONE_SIDED) + distanceBetween(plainSides(rendered, gap)),
      MISORDERED * misordered.length,
    ),
  };
}

/**
 * Leaves out checksums: a value that pinned one would stop the pods from restarting when their configuration changes.
 */
export const searchable = (gaps: Change[]) => gaps.filter((gap) => !isChecksum(gap));

/** The edits that the later render keeps, or whose gap it has changed. Both lists are about the same objects. */
export function editsServed(before: Shortfall[], after: Shortfall[]): Edit[] {
  const keyOf = ({ path, from }: Change) => `${formatPath(path)} ${stringifyJson(from ?? null)}`;
  return before.flatMap(({ open, gaps }, at) => {
    const [stillOpen, unmoved] = [new Set(after[at]?.open), new Set(after[at]?.gaps.map(keyOf))];
    const moved = new PathSet(gaps.filter((gap) => !unmoved.has(keyOf(gap))));
    return open.filter((edit) => !stillOpen.has(edit) || (edit.change && moved.overlaps(edit.change.path)));
  });
}

/** Positions shift from render to render, so a list without keys is judged as a whole. */
export function widenedToList({ path }: Change): { path: FieldPath } {
  const position = path.findIndex((step) => typeof step !== 'string' && !step.keys && step.index !== undefined);
  return { path: position < 0 ? path : path.slice(0, position) };
}

export function plainSides({ kind }: { kind: string }, { path, from, to }: Change): TextSides {
  return kind === 'Secret' && path[0] === 'data'
    ? { from: from && fromBase64(from), to: to && fromBase64(to) }
    : { from, to };
}

/** In a file, words count by their place. Otherwise `a 1, b 5` would be as far from `a 5, b 50` as `a 1, b 50` is. */
function distanceBetween(sides: TextSides): number {
  const words = wordsThatDiffer(sides).length;
  if (typeof sides.from !== 'string' || typeof sides.to !== 'string' || !sides.to.includes('\n')) return words;
  const ini = readIni(sides.to)?.settings;
  if (ini) return words + 2 * distanceInIni(readIni(sides.from)?.settings, ini, words);
  const settings = settingsIn(sides.to);
  if (settings) return words + assignmentsBetween(settingsIn(sides.from), settings).length;
  return words + distanceInLines(sides.from.split('\n'), sides.to.split('\n'));
}

const MOST_LINES_COMPARED = 200;

/** The words that differ within each run of changed lines, told apart by the first word of their line. */
function distanceInLines(from: string[], to: string[]): number {
  const placed = (lines: string[]) => lines.map(wordsIn).flatMap((words) => words.map((word) => `${words[0]} ${word}`));
  const parts = diffArrays(from, to, { maxEditLength: MOST_LINES_COMPARED });
  if (!parts) return unmatched(placed(from), placed(to)).length;
  return parts.reduce((sum, { added, removed, value }, at) => {
    const next = parts[at + 1];
    if (removed) return sum + unmatched(placed(value), placed(next?.added ? next.value : [])).length;
    return added && !parts[at - 1]?.removed ? sum + placed(value).length : sum;
  }, 0);
}

/** The right words in the wrong section are further off than none. */
function distanceInIni(from: JsonObject | undefined, to: JsonObject, words: number): number {
  if (!from) return words;
  const inPlace = assignmentsBetween(from, to).flatMap(({ path, value }) => {
    const before = dig(from, ...path);
    if (before !== undefined && value !== undefined) return wordsThatDiffer({ from: before, to: value });
    return leavesIn(before ?? value, path).flatMap((leaf) => wordsOfValue([leaf.path.at(-1) ?? '', leaf.value ?? '']));
  });
  return inPlace.length;
}

/** The live files that differ from those of `next`, although it has their edits. Writing those loses no edit. */
export function keptFiles(recorded: KubeObject, next: KubeObject, live: KubeObject, shape?: Shape): Change[] {
  const edits = indexBy(findChanges(recorded, live, 'second', shape), ({ path }) => formatPath(path));
  return findChanges(next, live, 'second', shape).filter((change) => {
    const edit = edits.get(formatPath(change.path));
    const { from, to } = plainSides(next, change);
    return edit !== undefined && holdsEdit(plainSides(next, edit).from, from, to);
  });
}

/** The edits of files that the render has with the same settings, in another order or layout. */
export function keptInOtherLayout(
  { identity, live, shape, edits }: EditedObject,
  render: Render,
): { edit: Edit; isQuoted: boolean }[] {
  const rendered = render.get(identity ?? '')?.object;
  if (!live || !rendered) return [];
  const same = findChanges(rendered, live, 'second', shape).filter((change) =>
    holdsSameSettings(plainSides(rendered, change)),
  );
  const [files, quoted] = [
    new PathSet(same),
    new PathSet(same.filter((change) => addsQuotes(plainSides(rendered, change)))),
  ];
  return edits.flatMap((edit) =>
    edit.change && files.overlaps(edit.change.path) ? { edit, isQuoted: quoted.overlaps(edit.change.path) } : [],
  );
}

/** The words that one side has more often than the other. */
export function wordsThatDiffer({ from, to }: TextSides): string[] {
  return unmatched(wordsOfValue(from), wordsOfValue(to));
}

function unmatched(from: string[], to: string[]): string[] {
  const counts = new Map<string, number>();
  for (const word of from) counts.set(word, (counts.get(word) ?? 0) + 1);
  for (const word of to) counts.set(word, (counts.get(word) ?? 0) - 1);
  return [...counts].flatMap(([word, count]) => Array<string>(Math.abs(count)).fill(word));
}

export function wordsOfValue(value: Json | undefined): string[] {
  if (value === undefined) return [];
  return wordsIn(typeof value === 'string' ? value : stringifyJson(value).replaceAll('\\n', ' '));
}

/** The render as it would be with `gaps` closed. Unlike the live object, it has none of the server's defaults. */
export function withGapsClosed(rendered: KubeObject, gaps: Change[]): KubeObject {
  const goal = structuredClone(rendered);
  const added = new Map<ListElement, JsonObject>();
  const dropped = new Map<Json[], Set<number>>();
  for (const { path, change, to = null, wholeAt = Number.POSITIVE_INFINITY, reordered } of gaps) {
    const isNew = (depth: number) => change === 'added' && depth + 1 >= wholeAt;
    const parent = path.slice(0, -1).reduce<Json | undefined>((container, step, depth) => {
      if (typeof step === 'string') {
        if (isObject(container) && own(container, step) == null)
          setOwn(container, step, typeof path[depth + 1] === 'string' ? {} : []);
        return own(container, step);
      }
      if (!Array.isArray(container)) return undefined;
      if (!isNew(depth)) return container[positionIn(container, step)];
      return cached(added, step, () => container[container.push({ ...step.keys }) - 1] as JsonObject);
    }, goal);
    const last = path.at(-1) ?? '';
    if (reordered) continue;
    if (typeof last === 'string') {
      if (isObject(parent) && change === 'removed') delete parent[last];
      else if (isObject(parent)) setOwn(parent, last, to);
    } else if (Array.isArray(parent)) {
      if (change === 'added') parent.push(to);
      else if (change === 'removed') cached(dropped, parent, () => new Set()).add(positionIn(parent, last));
      else parent[positionIn(parent, last)] = to;
    }
  }
  for (const [list, positions] of dropped) list.splice(0, list.length, ...list.filter((_, at) => !positions.has(at)));
  return goal;
}
