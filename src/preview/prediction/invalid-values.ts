// Validates an object against the rules of value-rules.ts.
import { builtinShape } from '../../compare/builtin-shapes.ts';
import type { Shape } from '../../compare/shape.ts';
import { ANY, keysOfElement, memberShape } from '../../compare/shape.ts';
import type { Json, JsonObject } from '../../core/json.ts';
import { dig, isObject, objectAt } from '../../core/json.ts';
import type { FieldPath, PathStep } from '../../manifest/field-path.ts';
import { formatPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { FieldFault } from '../../risk/failures.ts';
import type { Rules } from './value-rules.ts';
import { METADATA_RULES, RULES_BY_FORMAT, RULES_BY_TYPE, UNVALIDATED_IN_STATEFUL_SET } from './value-rules.ts';

/** What `live` has too does not count, since the server has let it pass. */
export function findInvalidValues(object: KubeObject, live?: KubeObject): FieldFault[] {
  const faults = faultsIn(object);
  if (!live || faults.length === 0) return faults;
  const keyOf = ({ path, message }: FieldFault) => `${formatPath(path)} ${message}`;
  const passed = new Set(faultsIn(live).map(keyOf));
  return faults.filter((fault) => !passed.has(keyOf(fault)));
}

function faultsIn(root: KubeObject): FieldFault[] {
  const found = brokenRules(root, METADATA_RULES, []);
  const unvalidated = root.kind === 'StatefulSet' ? UNVALIDATED_IN_STATEFUL_SET : [];
  function visit(value: Json | undefined, shape: Shape, path: FieldPath, inValidated: boolean): void {
    if (shape === ANY || value == null) return;
    const { format, goType = '', keys, element = ANY } = shape;
    const isValidated = inValidated && !unvalidated.includes(goType);
    const message = format && RULES_BY_FORMAT[format]?.(value, {});
    if (message) found.push({ path, message });
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) {
        const step = keys ? { keys: keysOfElement(item, keys, element, root), item } : { index, item };
        visit(item, element, [...path, step], isValidated);
      }
    } else if (isObject(value)) {
      if (isValidated) found.push(...brokenRules(value, RULES_BY_TYPE[goType] ?? {}, path));
      for (const [key, member] of Object.entries(value))
        visit(member, memberShape(shape, key), [...path, key], isValidated);
    }
  }
  visit(root, builtinShape(root) ?? ANY, [], true);
  return found;
}

function brokenRules(struct: JsonObject, rules: Rules, base: FieldPath): FieldFault[] {
  return Object.entries(rules).flatMap(([dotted, checks]) =>
    fieldsAt(struct, dotted.split('.')).flatMap(([path, value]) => {
      const message = [checks]
        .flat()
        .map((check) => check(value, struct))
        .find(Boolean);
      return message ? { path: [...base, ...path], message } : [];
    }),
  );
}

function fieldsAt(struct: JsonObject, steps: string[]): [PathStep[], Json | undefined][] {
  const [outer, last] = [steps.slice(0, -1), steps.at(-1)];
  if (last !== '*' && last !== '#') return [[steps, dig(struct, ...steps)]];
  const members = dig(struct, ...outer);
  if (Array.isArray(members)) return members.map((item, index) => [[...outer, { index, item }], item]);
  // A null may take its key away.
  return Object.entries(objectAt(members))
    .filter(([, value]) => value !== null)
    .map(([key, value]) => [[...outer, key], last === '#' ? key : value]);
}
