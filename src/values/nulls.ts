// Removing a key with a null, which works whichever file sets the key. Helm passes the null on to the templates unless
// the chart has a default there, so the render has to be checked.
import { shapeOf } from '../compare/builtin-shapes.ts';
import { ANY, type Shape } from '../compare/shape.ts';
import { dig, isObject, isZero, type Json, type JsonObject } from '../core/json.ts';
import type { RandomValues } from '../helm/random-values.ts';
import type { Assignment, ValuePath } from './assignments.ts';
import type { Render } from './renders.ts';

/** For a key that is gone from `values`: a null in its place, or in that of a map which it has left empty. */
export function nullsFor(path: ValuePath, values: JsonObject): Assignment[] {
  const parent = path.slice(0, -1);
  const isEmptied = parent.length > 0 && isZero(dig(values, ...parent));
  return [{ path, value: null }, ...(isEmptied ? nullsFor(parent, values) : [])];
}

/** Whether the render with a null is as good as the one without the key. */
export function rendersAlike(without: Render, withNull: Render, random: RandomValues): boolean {
  return (
    without.size === withNull.size &&
    [...without].every(([identity, { object }]) => {
      const other = withNull.get(identity)?.object;
      if (!other || other === object) return other === object || random.fitsRandomName(object);
      const shape = shapeOf(object);
      return (
        random.changesBetween(object, other).length === 0 && nullEntries(other, shape) <= nullEntries(object, shape)
      );
    })
  );
}

/** A null field is absent, but the server may make a zero of a null in a map: an empty label, or a limit of 0. */
function nullEntries(value: Json | undefined, shape: Shape): number {
  if (typeof value !== 'object' || value === null) return 0;
  return Object.entries(value).reduce((sum, [key, member]) => {
    const field = isObject(value) ? shape.field?.(key) : undefined;
    return sum + (member === null ? Number(!field) : nullEntries(member, field ?? shape.element ?? ANY));
  }, 0);
}
