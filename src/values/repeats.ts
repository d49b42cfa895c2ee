// What a render says twice. The last one wins, so values that add a repeat hide whatever sets the first.
import { isObject, type Json, own } from '../core/json.ts';
import { refOf } from '../manifest/object.ts';
import type { Damage } from './collateral.ts';
import type { Render, RenderedObject } from './renders.ts';

/** The lists in which an item hides an earlier one with the same key. */
const LIST_KEYS = new Map([
  ...['env', 'containers', 'initContainers', 'volumes', 'ports'].map((list) => [list, 'name'] as const),
  ['volumeMounts', 'mountPath'],
]);

function repeatedItemsIn(value: Json | undefined, field = ''): number {
  if (isObject(value)) return Object.entries(value).reduce((sum, [key, one]) => sum + repeatedItemsIn(one, key), 0);
  if (!Array.isArray(value)) return 0;
  const key = LIST_KEYS.get(field);
  const keys = key ? value.flatMap((item) => own(item, key) ?? []) : [];
  return value.reduce<number>((sum, item) => sum + repeatedItemsIn(item), keys.length - new Set(keys).size);
}

const countOfRepeats = (entry?: RenderedObject) => (entry?.repeats ?? 0) + repeatedItemsIn(entry?.object);

/** The objects that gain a repeated key, a repeated item, or a copy. */
export function gainedRepeats(before: Render, after: Render): Damage[] {
  return [...after].flatMap(([identity, entry]) => {
    const earlier = before.get(identity);
    const isSame = earlier?.object === entry.object && earlier.repeats === entry.repeats;
    return !isSame && countOfRepeats(entry) > countOfRepeats(earlier)
      ? [{ ref: refOf(entry.object), shadows: [] }]
      : [];
  });
}
