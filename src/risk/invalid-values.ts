// Validates an object against the rules of value-rules.ts.
import { builtinShape } from '../compare/builtin-shapes.ts';
import type { Shape } from '../compare/shape.ts';
import { ANY, keysOfElement, memberShape } from '../compare/shape.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { dig, isObject, objectAt } from '../core/json.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import { formatPath } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { FieldFault } from './failures.ts';
import type { Rules } from './value-rules.ts';
import {
  METADATA_RULES,
  POD_RULES_BY_TYPE,
  RULES_BY_FORMAT,
  RULES_BY_TYPE,
  STATEFUL_SET_NAME_RULES,
  UNVALIDATED_IN_STATEFUL_SET,
} from './value-rules.ts';

/** What `live` has too does not count, since the server has let it pass. */
export function findInvalidValues(object: KubeObject, live?: KubeObject): FieldFault[] {
  return newFaults(object, live, 'object');
}

/** What the server lets pass in a workload, and refuses in its pods or claims. `running` has pods, so it has passed. */
export function findInvalidValuesOfPods(workload: KubeObject, running?: KubeObject): FieldFault[] {
  // A name that is too long passes for as long as the template's hash happens to be short.
  const ofName = workload.kind === 'StatefulSet' ? brokenRules(workload, STATEFUL_SET_NAME_RULES, []) : [];
  return [...ofName, ...newFaults(workload, running, 'pods')];
}

/** What the server refuses for a fault: the object itself, or only the pods and claims that are made from it. */
type Refused = 'object' | 'pods';

function newFaults(object: KubeObject, live: KubeObject | undefined, refused: Refused): FieldFault[] {
  const faults = faultsIn(object, refused);
  if (!live || faults.length === 0) return faults;
  const keyOf = ({ path, message }: FieldFault) => `${formatPath(path)} ${message}`;
  const passed = new Set(faultsIn(live, refused).map(keyOf));
  return faults.filter((fault) => !passed.has(keyOf(fault)));
}

function faultsIn(root: KubeObject, refused: Refused): FieldFault[] {
  const ofPods = refused === 'pods';
  const found = ofPods ? [] : brokenRules(root, METADATA_RULES, []);
  const unvalidated = root.kind === 'StatefulSet' ? UNVALIDATED_IN_STATEFUL_SET : [];
  function visit(value: Json | undefined, shape: Shape, path: FieldPath, inValidated: boolean): void {
    if (shape === ANY || value == null) return;
    const { format, goType = '', keys, element = ANY } = shape;
    const isValidated = inValidated && !unvalidated.includes(goType);
    const message = !ofPods && format && RULES_BY_FORMAT[format]?.(value, {});
    if (message) found.push({ path, message });
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) {
        const step = keys ? { keys: keysOfElement(item, keys, element, root), item } : { index, item };
        // The server decodes a null in a list as an entry without fields.
        visit(item ?? {}, element, [...path, step], isValidated);
      }
    } else if (isObject(value)) {
      if (isValidated !== ofPods) found.push(...brokenRules(value, RULES_BY_TYPE[goType] ?? {}, path));
      if (ofPods) found.push(...brokenRules(value, POD_RULES_BY_TYPE[goType] ?? {}, path));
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
