// Which key a chart reads in place of one that it does not: after a rename, a move, or a typing mistake.
import { diffChars } from 'diff';
import { indexBy } from '../core/collections.ts';
import { dig, type Json, type JsonObject, objectAt } from '../core/json.ts';
import { leavesIn, pathKey, type ValuePath } from './assignments.ts';
import { wordsIn } from './embedded.ts';
import { ANY_KEY } from './reads/flow.ts';
import { ReadSet } from './reads/read-set.ts';
import type { Read } from './reads/walk.ts';

interface ChartValues {
  defaults: JsonObject;
  reads: Read[];
}

type Traits = ReturnType<typeof traitsOf>;

const STEM = 5;

/** A wrong key is worse than none, so one is named only where a sign points to it alone. */
export function successorFinder(now: ChartValues, before: ChartValues | undefined, values: JsonObject) {
  const [readNow, readBefore] = [new ReadSet(now.reads), new ReadSet(before?.reads)];
  const known = [...leavesIn(now.defaults), ...now.reads].map(({ path }) => path);
  const candidates = [...indexBy(known, pathKey).values()]
    .filter((path) => path.length > 0 && !path.includes(ANY_KEY) && readNow.has(path))
    .map((path) => traitsOf(path, readNow));
  const isNew = (path: ValuePath) =>
    before !== undefined && !readBefore.has(path) && dig(before.defaults, ...path) === undefined;
  const keysIn = (defaults: JsonObject | undefined, path: ValuePath) =>
    new Set(Object.keys(objectAt(defaults, ...path)));

  /** `master.port` is now `primary.port`, and so it is with most keys beside it. */
  function isInRenamedSection(old: ValuePath, next: ValuePath): boolean {
    const at = onlyDifference(old, next);
    if (at === undefined || at === old.length - 1) return false;
    const [section, renamed] = [old.slice(0, at + 1), next.slice(0, at + 1)];
    const [keys, newKeys] = [keysIn(before?.defaults, section), keysIn(now.defaults, renamed)];
    const isAlike = overlap(keys, newKeys) > 0.5 && (keys.size > 1 || !keys.has('enabled'));
    return isAlike && readBefore.has(section) && !readNow.has(section) && isNew(renamed);
  }

  /** The surest first. */
  const signs: ((old: Traits, next: Traits) => boolean)[] = [
    (old, next) => overlap(old.stems, next.stems) === 1,
    (old, next) => isMistyped(old.path, next.path),
    (old, next) => isNew(next.path) && [...old.nearby].some((text) => next.nearby.has(text)),
    (old, next) => isInRenamedSection(old.path, next.path),
    (old, next) => isNew(next.path) && (isMovedDown(old.path, next.path) || isMovedDown(next.path, old.path)),
    (old, next) =>
      isNew(next.path) &&
      onlyDifference(old.path, next.path) === old.path.length - 1 &&
      overlap(old.keyStems, next.keyStems) >= 0.5,
    (old, next) => isMovedDown(old.path, next.path),
  ];

  return (path: ValuePath): ValuePath | undefined => {
    // The value itself may have moved, or a map that holds it.
    const places = [...path.keys()].map((up) => {
      const old = traitsOf(path.slice(0, path.length - up), readBefore);
      const [value, rest] = [dig(values, ...old.path), path.slice(path.length - up)];
      const canHold = (next: ValuePath) => fits(value, dig(now.defaults, ...next)) && readNow.has([...next, ...rest]);
      return { old, rest, fitting: candidates.filter((next) => canHold(next.path)) };
    });
    for (const sign of signs) {
      const found = places.flatMap(({ old, rest, fitting }) =>
        fitting.filter((next) => sign(old, next)).map((next) => [...next.path, ...rest]),
      );
      const [only, another] = indexBy(found, pathKey).values();
      if (only && !another) return only;
    }
    return undefined;
  };
}

/** The position of the one key in which two paths differ. */
function onlyDifference(path: ValuePath, other: ValuePath): number | undefined {
  const [at, another] = [...path.keys()].filter((index) => path[index] !== other[index]);
  return path.length === other.length && another === undefined ? at : undefined;
}

/** `password` is now `auth.password`. Many things have an `enabled` or a `name`, so those tell nothing. */
function isMovedDown(path: ValuePath, deeper: ValuePath): boolean {
  const isOneMore = deeper.length === path.length + 1 && path.at(-1) === deeper.at(-1);
  return (
    isOneMore &&
    !/^(enabled|name|create)$/.test(path.at(-1) ?? '') &&
    path.some((_, at) => pathKey(deeper.toSpliced(at, 1)) === pathKey(path))
  );
}

function traitsOf(path: ValuePath, reads: ReadSet) {
  const stemsOf = (keys: ValuePath) =>
    new Set(wordsIn(keys.join(' ')).map((word) => word.replace(/s$/, '').slice(0, STEM)));
  const nearby = new Set(reads.readsOf(path).flatMap((read) => [...read.nearby].filter(Boolean)));
  return { path, stems: stemsOf(path), keyStems: stemsOf(path.slice(-1)), nearby };
}

function overlap(a: Set<string>, b: Set<string>): number {
  const shared = [...a].filter((stem) => b.has(stem)).length;
  return shared / (a.size + b.size - shared || 1);
}

/** One key of the path is a letter or two off. */
function isMistyped(path: ValuePath, other: ValuePath): boolean {
  const at = onlyDifference(path, other) ?? -1;
  const [typed = '', meant = ''] = [path[at], other[at]];
  // In a short key, only swapped letters tell a mistake from another word.
  if (typed.length < 4) return typed.length === 3 && [...typed].sort().join() === [...meant].sort().join();
  return diffChars(typed, meant, { ignoreCase: true, maxEditLength: 2 }) !== undefined;
}

function fits(value: Json | undefined, example: Json | undefined): boolean {
  function sortOf(one: Json | undefined): string {
    if (Array.isArray(one)) return 'list';
    return typeof one === 'object' || typeof one === 'boolean' ? typeof one : 'text';
  }
  return example == null || example === '' || sortOf(value) === sortOf(example);
}
