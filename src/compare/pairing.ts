// Decides which element of one list corresponds to which of the other.

import { groupBy } from '../core/collections.ts';
import { type Json, own } from '../core/json.ts';
import type { ListElement } from '../manifest/field-path.ts';
import { elementLabel, keyText } from '../manifest/field-path.ts';
import { ElementIndex } from './element-index.ts';

export interface Pair extends Omit<ListElement, 'item'> {
  from?: Json;
  to?: Json;
}

type KeyReader = (item: Json, key: string) => Json | undefined;

/**
 * Pairs by merge keys, in the order of `from`. Only the first key is used where that is enough.
 * Elements that share all their keys, which Kubernetes tolerates in `env`, pair in order.
 */
export function pairByKeys(from: Json[], to: Json[], names: string[], read: KeyReader): Pair[] {
  const firstKey = (item: Json) => keyText(read(item, names[0] ?? ''));
  const ambiguous = new Set<string>();
  for (const side of names.length > 1 ? [from, to] : []) {
    for (const [key, items] of groupBy(side, firstKey)) if (items.length > 1) ambiguous.add(key);
  }
  const elementOf = (item: Json) => {
    const used = ambiguous.has(firstKey(item)) ? names : names.slice(0, 1);
    return { keys: Object.fromEntries(used.map((name) => [name, read(item, name)])), item };
  };
  const waiting = groupBy(to.map(elementOf), elementLabel);
  const pairs = from.map(elementOf).map((element, index): Pair => {
    return { keys: element.keys, index, from: element.item, to: waiting.get(elementLabel(element))?.shift()?.item };
  });
  return [...pairs, ...[...waiting.values()].flat().map(({ keys, item }) => ({ keys, to: item }))];
}

export function hasUniqueNames(items: Json[]): boolean {
  const names = items.map((item) => own(item, 'name'));
  return names.every((name) => typeof name === 'string') && new Set(names).size === names.length;
}

type Equal = (from: Json, to: Json) => boolean;

/** For a list whose order counts: sets aside the equal head and tail, so that one insertion is one difference. */
export function pairInOrder(from: Json[], to: Json[], equal: Equal): Pair[] {
  const [left, right] = [[...from.entries()], [...to.entries()]];
  if (from.length === to.length) return pairByPosition(left, right);
  const shortest = Math.min(from.length, to.length);
  let head = 0;
  while (head < shortest && equal(from[head] as Json, to[head] as Json)) head++;
  let tail = 0;
  while (head + tail < shortest && equal(from.at(-1 - tail) as Json, to.at(-1 - tail) as Json)) tail++;
  return pairByPosition(left.slice(head, from.length - tail), right.slice(head, to.length - tail));
}

/** For a list whose order does not count: sets aside equal elements wherever they stand. */
export function pairInAnyOrder(from: Json[], to: Json[], equal: Equal): Pair[] {
  const unpaired = new ElementIndex(to);
  const left = [...from.entries()].filter(([, item]) => !unpaired.take(item, (candidate) => equal(item, candidate)));
  return pairByPosition(left, [...unpaired.remaining]);
}

function pairByPosition(left: [number, Json][], right: [number, Json][]): Pair[] {
  return Array.from({ length: Math.max(left.length, right.length) }, (_, position) => {
    const [leftIndex, from] = left[position] ?? [];
    const [index = leftIndex, to] = right[position] ?? [];
    const hasMoved = leftIndex !== undefined && leftIndex !== index;
    return hasMoved ? { index, from, to, movedFrom: leftIndex } : { index, from, to };
  });
}
