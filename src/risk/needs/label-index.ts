// Narrows down what a selector may match, so that a rule does not try every selector on every object. Both indexes give
// candidates in their first order, and the caller still has to match them.
import { groupByEach, unique } from '../../core/collections.ts';
import type { JsonObject } from '../../core/json.ts';

const pairsOf = (labels: JsonObject) => Object.entries(labels).map(([key, value]) => `${key}=${value}`);

const rarestOf = (labels: JsonObject, byPair: Map<string, unknown[]>) =>
  pairsOf(labels).sort((a, b) => (byPair.get(a)?.length ?? 0) - (byPair.get(b)?.length ?? 0))[0];

/** Gives the items that have the rarest of a selector's labels, or all for a selector without any. */
export function indexByLabels<T>(items: T[], labelsOf: (item: T) => JsonObject[]): (matchLabels: JsonObject) => T[] {
  const byPair = groupByEach(items, (item) => labelsOf(item).flatMap(pairsOf));
  return (matchLabels) => {
    const rarest = rarestOf(matchLabels, byPair);
    return rarest ? (byPair.get(rarest) ?? []) : items;
  };
}

/** Gives the items with a selector whose rarest label is among `labels`, or that has none. */
export function indexBySelectors<T>(items: T[], selectorsOf: (item: T) => JsonObject[]): (labels: JsonObject) => T[] {
  const entries = items.map((item, at) => ({ item, at, selectors: selectorsOf(item) }));
  const byPair = groupByEach(entries, ({ selectors }) => selectors.flatMap(pairsOf));
  const byRarest = groupByEach(entries, ({ selectors }) => selectors.map((one) => rarestOf(one, byPair) ?? ''));
  return (labels) =>
    unique(['', ...pairsOf(labels)].flatMap((pair) => byRarest.get(pair) ?? []))
      .sort((a, b) => a.at - b.at)
      .map(({ item }) => item);
}
