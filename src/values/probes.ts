// The small changes of one value each that show what a template does with it.
import { cached, groupBy, indexBy, unique } from '../core/collections.ts';
import { dig, isObject, isZero, type Json, type JsonObject, jsonEqual, own, stringifyJson } from '../core/json.ts';
import { type Assignment, assigned, assignmentsBetween, isAtOrBelow, pathKey, type ValuePath } from './assignments.ts';
import { wordsOfValue } from './edits.ts';
import { wordsIn } from './embedded.ts';
import { type Binding, filledIn, marker } from './markers.ts';
import { ANY_KEY } from './reads/flow.ts';
import { ReadSet } from './reads/read-set.ts';
import type { Read } from './reads/walk.ts';

export interface ValueProbe extends Assignment {
  /**
   * For a probe with markers: the values to try, given the markers' bindings. A probe without markers is tried as it
   * is.
   */
  solve?(bindings: Binding[]): Assignment[][];
  /** The probe can only remove something from the output. */
  removes?: boolean;
  /** What the value is called and holds, and what the template says around it. */
  words: { own: string[]; nearby: string[] };
}

type Variant = Omit<ValueProbe, 'words'> & { about?: Json };

const MOST_MARKED_IN_A_LIST = 40;
const MOST_SINGLE_GUESSES = 8;
const COUNTS = Array.from({ length: 33 }, (_, count) => count);

/** `values` are those that the template sees: the defaults with the user's own. */
export function probesFor(reads: Read[], values: JsonObject): ValueProbe[] {
  const readSet = new ReadSet(reads);
  const paths = reads.flatMap(({ path, isWhole }) => placesOf(values, path, isWhole === true));
  return [...indexBy(paths, pathKey).values()].flatMap((path) => {
    const uses = readSet.readsOf(path);
    const nearby = wordsIn(unique(uses.flatMap((read) => [...read.nearby])).join(' '));
    const current = dig(values, ...path) ?? undefined;
    const inner = reads.filter(
      (read) =>
        read.path.length > path.length &&
        (isAtOrBelow(read.path, path) || (isObject(current) && loopsOver(read, path))),
    );
    const belowAny = inner.filter((read) => read.path[path.length] === ANY_KEY);
    const items = itemsFor(
      belowAny,
      path.length + 1,
      uses.some(({ isWhole }) => isWhole),
    );
    const variants = variantsOf(path, current, uses, items, inner.length > belowAny.length);
    return variants.map(({ about = isObject(current) ? '' : current, ...variant }) => ({
      ...variant,
      words: { own: [...wordsIn(path.join(' ')), ...wordsOfValue(about)], nearby },
    }));
  });
}

/** Whether the read is of each member of `path`, which an outer loop may have reached, as with a file's sections. */
const loopsOver = (read: Read, path: ValuePath) =>
  read.path[path.length] === ANY_KEY && path.every((key, at) => read.path[at] === key || read.path[at] === ANY_KEY);

/** The values that a read can mean, and with `isWhole` all below them. */
function placesOf(value: Json | undefined, pattern: ValuePath, isWhole: boolean, path: ValuePath = []): ValuePath[] {
  const [key, ...rest] = pattern;
  if (key !== undefined && key !== ANY_KEY) {
    const canHoldKey = isObject(value) || value == null;
    return canHoldKey ? placesOf(own(value, key), rest, isWhole, [...path, key]) : [path];
  }
  const members = isObject(value) && (key === ANY_KEY || isWhole) ? Object.entries(value) : [];
  const below = members.flatMap(([name, member]) => placesOf(member, rest, isWhole, [...path, name]));
  // Under a wildcard, only what exists is worth a probe.
  const existing = below.filter((place) => key !== ANY_KEY || dig(value, ...place.slice(path.length)) !== undefined);
  return path.length > 0 ? [path, ...existing] : existing;
}

/** New items for a list or map: a bare marker where they are printed whole, and one with the fields that are read. */
function itemsFor(reads: Read[], depth: number, isWhole: boolean): Json[] {
  const printed = reads.filter((read) => read.isWhole).map(({ path }) => path.slice(depth));
  const fields = printed.filter(({ length }) => length > 0);
  const marked = assigned(
    {},
    fields.toSorted((a, b) => a.length - b.length).map((path, index) => ({ path, value: marker(index + 2) })),
  );
  return [
    ...(isWhole || fields.length < printed.length ? [marker(1)] : []),
    ...(fields.length > 0 ? [withLists(marked)] : []),
  ];
}

function withLists(value: Json): Json {
  if (!isObject(value)) return value;
  if (ANY_KEY in value) return [withLists(value[ANY_KEY] ?? null)];
  return Object.fromEntries(Object.entries(value).map(([key, member = null]) => [key, withLists(member)]));
}

function variantsOf(
  path: ValuePath,
  current: Json | undefined,
  uses: Read[],
  items: Json[],
  hasFields: boolean,
): Variant[] {
  const isUsed = (how: keyof Read) => uses.some((read) => read[how]);
  // A loop over a map prints something for each key, even for one whose value is empty.
  const isLoopedOver = current !== undefined && uses.some((read) => read.path[path.length - 1] === ANY_KEY);
  const removal: Variant[] = isZero(current) && !isLoopedOver ? [] : [{ path, removes: true, about: current }];
  if (typeof current === 'boolean')
    return [
      { path, value: !current },
      { path, removes: true },
    ];
  if (Array.isArray(current)) return [...listVariants(path, current, items), ...(isLoopedOver ? removal : [])];
  if (isObject(current))
    return [
      ...items.map((item) => newMember(path, current, item)),
      ...(isUsed('isWhole') || isLoopedOver ? removal : []),
    ];
  // A marker is a large number, and Helm would take hours to count up to it.
  if (isUsed('isCounted'))
    return COUNTS.filter((count) => count !== current).map((value) => ({ path, value, about: value }));
  const mayBeCollection = current === undefined && (isUsed('isRanged') || isUsed('isSerialized'));
  const mayBeScalar = current !== undefined || !(hasFields || isUsed('isRanged'));
  const options = unique(uses.flatMap((read) => [...read.options])).filter((option) => option !== String(current));
  const emptied: Variant[] = current ? [{ path, value: typeof current === 'string' ? '' : 0, removes: true }] : [];
  const switchedOn: Variant[] =
    !current && isUsed('isTested') && mayBeScalar ? [{ path, value: current === 0 ? 1 : true }] : [];
  return [
    ...(mayBeScalar && isUsed('isWhole') ? [markedScalar(path, current)] : []),
    ...options.flatMap((option) => typed(option, current).map((value) => ({ path, value, about: option }))),
    ...(options.length > 0 ? [] : switchedOn),
    ...emptied,
    ...(isUsed('isSerialized') || isLoopedOver ? removal : []),
    ...(mayBeCollection ? [...items.map((item) => newMember(path, {}, item)), ...listVariants(path, [], items)] : []),
  ];
}

/** The spellings of `found` to try: first in the type of `like`, if possible, then as found, then as text. */
function typed(found: Json, like: Json | undefined): Json[] {
  if (typeof found === 'object') return [found];
  const asNumber = String(Number(found)) === String(found) ? [Number(found)] : [];
  const asText = String(like).endsWith('\n') ? String(found).replace(/\n?$/, '\n') : String(found);
  const likeText = typeof like === 'string' && like ? [asText] : [];
  const preferred = typeof like === 'number' ? asNumber : likeText;
  return unique([...preferred, found, String(found)]);
}

function guesses(bindings: Binding[], like: Json | undefined): Json[] {
  const found = bindings.flatMap((binding) => [...binding.values()]).filter((value) => String(value) !== String(like));
  return found.slice(0, MOST_SINGLE_GUESSES).flatMap((value) => typed(value, like));
}

const markerLike = (value: Json | undefined) => (typeof value === 'number' ? Number(marker(0)) : marker(0));

function markedScalar(path: ValuePath, current: Json | undefined): Variant {
  const solve = (bindings: Binding[]) =>
    guesses(bindings, current)
      .flatMap((value) => unique([withActionsOf(current, value), value]))
      .map((value) => assignmentsBetween(current, value, path));
  return { path, value: markerLike(current), solve };
}

/** A value that is a template itself keeps its `{{ }}` in each line that still fits them. */
function withActionsOf(current: Json | undefined, found: Json): Json {
  if (typeof current !== 'string' || typeof found !== 'string') return found;
  const templated = current.split('\n').flatMap((line) => {
    const [start = '', ...rest] = line.split(/\{\{.*?\}\}/);
    return rest.length > 0 && start.trim() ? [{ line, start, end: rest.at(-1) ?? '' }] : [];
  });
  const restored = (text: string) =>
    templated.find(({ start, end }) => text.startsWith(start) && text.endsWith(end))?.line;
  return found
    .split('\n')
    .map((text) => restored(text) ?? text)
    .join('\n');
}

/** The combinations to try: all findings at once, and each alone, since some may come from another value. */
function allAndEach<T>(found: T[]): T[][] {
  return found.length > 1 ? [found, ...found.slice(0, MOST_SINGLE_GUESSES).map((one) => [one])] : [found];
}

function newMember(path: ValuePath, current: JsonObject, item: Json): Variant {
  function solve(bindings: Binding[]): Assignment[][] {
    // A file that is read both as YAML and as lines gives a key twice. The first has the right type.
    const members = new Map<string, Assignment[]>();
    for (const binding of bindings) {
      const [key, value] = [binding.get(marker(0)), filledIn(item, binding)];
      if (key === undefined || value === undefined) continue;
      const before = own(current, String(key));
      cached(members, String(key), () => assignmentsBetween(before, typed(value, before)[0], [...path, String(key)]));
    }
    return allAndEach([...members.values()]).map((some) => some.flat());
  }
  return { path: [...path, marker(0)], value: item, solve };
}

function listVariants(path: ValuePath, current: Json[], items: Json[]): Variant[] {
  const appending = items.map((item): Variant => {
    function solve(bindings: Binding[]): Assignment[][] {
      const distinct = itemsBound(item, bindings);
      const lists = allAndEach(distinct).flatMap((some) => [some.reduce<Json[]>(withItem, current), some]);
      const beside =
        current.length > 0
          ? [
              [...current, ...distinct],
              [...distinct, ...current],
            ]
          : [];
      return [...lists, ...beside].map((value) => [{ path, value }]);
    }
    return { path, value: [...current, item], solve };
  });
  // A list that is passed through can be read off the live object, unless that would undo a template in it.
  const isLiteral = current.length > 0 && items.includes(marker(1)) && !stringifyJson(current).includes('{{');
  const whole: Variant = {
    path,
    value: [marker(1)],
    solve: (bindings) => [[{ path, value: itemsBound(marker(1), bindings) }]],
  };
  const marking = scalarsIn(current)
    .slice(0, MOST_MARKED_IN_A_LIST)
    .map(({ scalar, replaced }): Variant => {
      if (typeof scalar === 'boolean') return { path, value: replaced(!scalar) };
      const solve = (bindings: Binding[]) =>
        guesses(bindings, scalar).map((value) => [{ path, value: replaced(value) }]);
      return { path, value: replaced(markerLike(scalar)), solve, about: scalar };
    });
  const removing = current.map(
    (about, at): Variant => ({ path, value: current.toSpliced(at, 1), removes: true, about }),
  );
  return [...(isLiteral ? [whole] : []), ...appending, ...marking, ...removing];
}

/** A file that is read both as YAML and as lines gives an item twice. The first has the right types. */
function itemsBound(item: Json, bindings: Binding[]): Json[] {
  const found = bindings.map((binding) => filledIn(item, binding) ?? null);
  return [...groupBy(found, (one) => stringifyJson(one).replaceAll('"', '')).values()].map(([first = null]) => first);
}

/** Puts `item` in place of the element with the same name, or else at the end. */
function withItem(list: Json[], item: Json): Json[] {
  const name = own(item, 'name');
  const at = list.findIndex((other) => (name === undefined ? jsonEqual(other, item) : own(other, 'name') === name));
  return at < 0 ? [...list, item] : list.with(at, item);
}

/** Each scalar in a value, with a way to make a copy of the whole that has another in its place. */
function scalarsIn(value: Json | undefined): { scalar: Json | undefined; replaced(other: Json): Json }[] {
  if (typeof value !== 'object' || value === null) return [{ scalar: value, replaced: (other) => other }];
  return Object.entries(value).flatMap(([key, member]) =>
    scalarsIn(member).map(({ scalar, replaced }) => ({
      scalar,
      replaced: (other: Json) =>
        Array.isArray(value) ? value.with(Number(key), replaced(other)) : { ...value, [key]: replaced(other) },
    })),
  );
}
