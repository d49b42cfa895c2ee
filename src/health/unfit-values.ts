// A release's values that its chart's schema refuses, as after --skip-schema-validation. Asking Helm would take a process
// for each release, so only the plain keywords are checked, and any other is taken to pass.
import { ifPossible } from '../core/errors.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { dig, isObject, jsonEqual, listAt, objectAt, own, parseJson, stringAt } from '../core/json.ts';
import { decodeText } from '../core/text-file.ts';
import type { FieldPath } from '../manifest/field-path.ts';

const MOST_REFERENCES_IN_A_ROW = 10;

export function unfitValuesIn(record: JsonObject): FieldPath[] {
  const [stored, values] = [stringAt(record, 'chart', 'schema'), objectAt(record, 'config')];
  if (!stored || Object.keys(values).length === 0) return [];
  const schema = ifPossible(() => parseJson(decodeText(Buffer.from(stored, 'base64'))));
  return unfitValues(values, schema);
}

export function unfitValues(values: JsonObject, root: Json | undefined): FieldPath[] {
  function resolved(schema: Json | undefined): Json | undefined {
    for (let hops = 0; hops < MOST_REFERENCES_IN_A_ROW; hops++) {
      const reference = stringAt(schema, '$ref');
      if (reference === undefined) return schema;
      schema = reference.startsWith('#/') ? dig(root, ...reference.split('/').slice(1)) : undefined;
    }
    return undefined;
  }
  function check(value: Json | undefined, given: Json | undefined, path: string[]): FieldPath[] {
    const schema = resolved(given);
    // Helm drops a null together with the default that it overrides.
    if (value == null || schema === undefined) return [];
    if (schema === false || !fits(value, objectAt(schema))) return [path];
    if (Array.isArray(value)) {
      const items = own(schema, 'prefixItems') ? undefined : own(schema, 'items');
      return value.some((item) => check(item, items, path).length > 0) ? [path] : [];
    }
    const others = own(schema, 'patternProperties') ? undefined : own(schema, 'additionalProperties');
    return Object.entries(objectAt(value)).flatMap(([key, part]) =>
      check(part, dig(schema, 'properties', key) ?? others, [...path, key]),
    );
  }
  return check(values, root, []);
}

function typesOf(value: Json): string[] {
  if (Array.isArray(value)) return ['array'];
  if (isObject(value)) return ['object'];
  return typeof value === 'bigint' || Number.isInteger(value) ? ['integer', 'number'] : [typeof value];
}

function fits(value: Json, schema: JsonObject): boolean {
  const { type, minimum, maximum } = schema;
  if (type && !typesOf(value).some((name) => [type].flat().includes(name))) return false;
  // Helm fills a map from the defaults, so the release's values alone say nothing of the whole.
  if (schema.enum && !isObject(value) && !listAt(schema, 'enum').some((one) => jsonEqual(one, value))) return false;
  if (typeof value !== 'number') return true;
  return !(typeof minimum === 'number' && value < minimum) && !(typeof maximum === 'number' && value > maximum);
}
