// The server fills in a default once. It stays when an upgrade changes the value that it was derived from.
import { isObject, type Json, type JsonObject, jsonEqual, objectAt, own } from '../core/json.ts';
import { type FieldPath, valueAt } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { InstallHistory } from './admission.ts';
import type { Change } from './changes.ts';
import { stored } from './scalars.ts';
import { memberShape, type Shape, shapeAt } from './shape.ts';

/** The earlier revision for which the server filled in the live value, if no revision has set the field since. */
export function revisionThatDefaulted(
  { change, path, to, wholeAt = 0 }: Change,
  current: number,
  others: InstallHistory['others'],
  shape: Shape,
): number | undefined {
  if (change !== 'added' || typeof path[wholeAt - 1] === 'object') return undefined;
  const earlier = others
    .flatMap(({ revision, object }) => (object && revision < current ? { revision, object } : []))
    .sort((a, b) => a.revision - b.revision);
  const lastSet = earlier.findLastIndex(
    ({ object }) => stored(valueAt(object, path), shapeAt(shape, path)) !== undefined,
  );
  // A struct is reported whole only if it holds nothing but defaults.
  const value = isObject(to) ? {} : to;
  return earlier.slice(lastSet + 1).find(({ object }) => jsonEqual(defaultedValueAt(object, path, shape), value))
    ?.revision;
}

/** The value that the server stores at `path` when it creates the object. */
function defaultedValueAt(root: KubeObject, path: FieldPath, rootShape: Shape): Json | undefined {
  let [value, shape]: [Json | undefined, Shape] = [root, rootShape];
  for (const step of path) {
    if (value === undefined) return undefined;
    if (typeof step === 'string') {
      const parent: JsonObject = objectAt(value);
      const member: Shape = memberShape(shape, step);
      const isAlwaysThere = member.dropsZero && member.field;
      value =
        stored(own(parent, step), member) ??
        shape.defaultOf?.(step, { parent, counterpart: parent, root }) ??
        (isAlwaysThere ? {} : undefined);
    } else value = valueAt(value, [step]);
    shape = shapeAt(shape, [step]);
  }
  return value;
}

/** A network policy's old `policyTypes` switch off the chart's egress rules, or block all egress. */
export const overrulesChart = ({ path }: Change) => path[1] === 'policyTypes';
