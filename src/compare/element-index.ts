import { cached } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { isObject } from '../core/json.ts';

// Finds an element's equal in a long list without trying them all. Equal elements may be spelt differently, through a
// default or a unit, so no hash can decide; but they share most of their values, and the rarest of those lead the way.

/** While no more than these remain, all are tried. */
const MOST_TRIES = 64;

export class ElementIndex {
  /** By position in the list. */
  readonly remaining: Map<number, Json>;
  private readonly holders = new Map<string, Set<number>>();

  constructor(items: Json[]) {
    this.remaining = new Map(items.entries());
    if (items.length <= MOST_TRIES) return;
    for (const [position, item] of items.entries())
      for (const trait of traitsOf(item)) cached(this.holders, trait, () => new Set()).add(position);
  }

  /** Removes an element that is equal to `item`, and says whether there was one. */
  take(item: Json, isEqual: (candidate: Json) => boolean): boolean {
    for (const position of this.candidatesFor(item)) {
      const candidate = this.remaining.get(position) as Json;
      if (!isEqual(candidate)) continue;
      this.remaining.delete(position);
      if (this.holders.size > 0) for (const trait of traitsOf(candidate)) this.holders.get(trait)?.delete(position);
      return true;
    }
    return false;
  }

  private *candidatesFor(item: Json): Generator<number> {
    const groups = this.holders.size > 0 ? traitsOf(item).flatMap((trait) => this.holders.get(trait) ?? []) : [];
    const tried = new Set<number>();
    for (const group of [...groups.sort((a, b) => a.size - b.size), this.remaining.keys()]) {
      for (const position of group) {
        if (tried.size >= MOST_TRIES) return;
        if (tried.has(position)) continue;
        tried.add(position);
        yield position;
      }
    }
  }
}

/** The index keys of an element: all its values together, which only its equals share, and each value by itself. */
function traitsOf(item: Json): string[] {
  const leaves = leavesOf(item, '').sort();
  return [leaves.join('\n'), ...leaves];
}

function leavesOf(value: Json, place: string): string[] {
  if (Array.isArray(value)) return value.flatMap((element) => leavesOf(element, place));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, field]) => leavesOf(field ?? null, `${place}.${key}`));
  return value ? [`${place}=${value}`] : [];
}
