// What a CRD's schema demands beyond types: required fields, allowed values, patterns, bounds, sizes and alternatives.
import { brokenLimit, type SchemaLimit } from '../../compare/schema-limits.ts';
import type { Shape } from '../../compare/shape.ts';
import { ANY, keysOfElement, memberShape } from '../../compare/shape.ts';
import { indexBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { canonicalJson, isObject, jsonEqual, listAt, own, stringifyJson } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { FieldFault } from '../../risk/failures.ts';

const MOST_NAMED = 10;

/** Whatever equals its counterpart in `passed` is not checked, as the server does from Kubernetes 1.30 on. */
export function findBrokenLimits(root: KubeObject, rootShape: Shape, passed?: KubeObject): FieldFault[] {
  const found: FieldFault[] = [];
  function visit(value: Json | undefined, earlier: Json | undefined, shape: Shape, path: FieldPath): void {
    if (shape === ANY || value == null || jsonEqual(value, earlier)) return;
    const limit = brokenLimit(value, shape);
    if (limit) found.push({ path, message: BROKEN[limit](shape) });
    if (Array.isArray(value)) {
      const { keys, element = ANY } = shape;
      const keysOf = (item: Json) => keys && keysOfElement(item, keys, element, root);
      // Only the elements of a list with keys have counterparts.
      const counterparts = indexBy(keys ? listAt(earlier) : [], (item) => canonicalJson(keysOf(item)));
      for (const [index, item] of value.entries()) {
        const step = keys ? { keys: keysOf(item), item } : { index, item };
        visit(item, keys && counterparts.get(canonicalJson(step.keys)), element, [...path, step]);
      }
    } else if (isObject(value)) {
      // The status is its controller's to write.
      const isWritten = (key: string) => path.length > 0 || (key !== 'status' && key !== 'metadata');
      for (const key of shape.required?.filter(isWritten) ?? []) {
        const isAbsent = own(value, key) === undefined || (own(value, key) === null && shape.field?.(key)?.refusesNull);
        if (isAbsent) found.push({ path: [...path, key], message: 'is absent, and its CRD requires it' });
      }
      for (const key of Object.keys(value).filter(isWritten))
        visit(own(value, key), own(earlier, key), memberShape(shape, key), [...path, key]);
    }
  }
  visit(root, passed, rootShape, []);
  return found;
}

/** The words quote the schema alone, since the value may be a secret. */
const BROKEN: Record<SchemaLimit, (shape: Shape) => string> = {
  allowed: ({ allowed = [] }) => {
    const choices = allowed.map((one) => stringifyJson(one));
    return `is none of the values that its CRD allows: ${someOf(choices, MOST_NAMED)}`;
  },
  pattern: () => "does not match its CRD's pattern",
  minimum: ({ minimum }) => `is below its CRD's minimum of ${minimum}`,
  maximum: ({ maximum }) => `is above its CRD's maximum of ${maximum}`,
  size: () => 'is longer or shorter than its CRD allows',
  alternatives: () => 'does not fit the alternatives of its CRD, as where two fields exclude each other',
};
