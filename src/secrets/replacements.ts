// What stands in the place of a known secret on the other side of a difference is a secret too, whatever its name.
import { cached } from '../core/collections.ts';
import { isObject, type Json, own, stringAt } from '../core/json.ts';
import type { Span } from './formats.ts';
import { isPlainlyNoSecret, looksLikeSetting } from './values.ts';

const LONGEST_LEAD = 200;
/** The last two words before a value, and the last one, each with its punctuation. The longer is tried first. */
const LEADS = [/(?:\w+\W+){2}$/, /\w+\W+$|\n\W*$/];
const MOST_PLACES = 1000;

/** The texts that differ and stand in the same place of two values. */
export function* differingTexts(from: Json | undefined, to: Json | undefined): Generator<[string, string]> {
  if (from === to || from == null || to == null) return;
  if (isObject(from) && isObject(to)) {
    for (const [key, item] of Object.entries(from)) yield* differingTexts(item, own(to, key));
  } else if (Array.isArray(from) && Array.isArray(to)) {
    const without = (items: Json[], others: Set<Json>) => items.filter((item) => !others.has(item));
    const [gone, come] = [without(from, new Set(to)), without(to, new Set(from))];
    const named = new Map(come.map((item) => [stringAt(item, 'name'), item]));
    for (const [index, item] of gone.entries()) {
      const name = stringAt(item, 'name');
      yield* differingTexts(item, name === undefined ? come[index] : named.get(name));
    }
  } else if (typeof from !== 'object' && typeof to !== 'object') yield [String(from), String(to)];
}

/** Where `other` has something new in the place of the `secrets` of `text`. */
export function replacementsOf(secrets: Span[], text: string, other: string): Span[] {
  const places = new Map<string, Span[]>();
  for (const [start, end] of secrets) {
    const secret = text.slice(start, end);
    const before = text.slice(Math.max(0, start - LONGEST_LEAD), start);
    const next = text.charAt(end);
    // An ordinary word that a Secret happens to hold is also part of names, as in the image `postgres:17`.
    const isInName = looksLikeSetting(secret) && /[\w./:-]/.test(next);
    if (isInName || places.size >= MOST_PLACES) continue;
    const leads = LEADS.flatMap((pattern) => pattern.exec(before) ?? []);
    const closer = /^[\r\n]?$/.test(next) ? '' : next;
    cached(places, JSON.stringify([leads, closer, start === 0]), () => {
      const starts = leads.map((lead) => positionsAfter(lead, other)).find((found) => found.length > 0);
      const lead = leads.at(-1) ?? before;
      return (starts ?? (other.startsWith(before) && start === before.length ? [start] : []))
        .map((from): Span => [from, endOfValue(other, from, closer, secret === text)])
        .filter(([from, to]) => {
          const value = other.slice(from, to);
          return !isPlainlyNoSecret(value) && !value.startsWith('--') && !hasValue(text, lead + value, closer);
        });
    });
  }
  return [...places.values()].flat();
}

function positionsAfter(lead: string, text: string): number[] {
  const positions: number[] = [];
  for (let at = text.indexOf(lead); at >= 0 && positions.length < MOST_PLACES; at = text.indexOf(lead, at + 1))
    positions.push(at + lead.length);
  return positions;
}

function endOfValue(text: string, start: number, closer: string, isWhole: boolean): number {
  let end = isWhole ? text.length : start;
  while (end < text.length && text[end] !== closer && !'\r\n'.includes(text.charAt(end))) end++;
  return end;
}

function hasValue(text: string, written: string, closer: string): boolean {
  return text.endsWith(written) || [closer || '\r', '\n'].some((end) => text.includes(written + end));
}
