// What a CRD's new schema does to a stored resource. Pruning follows `pkg/apiserver/schema` of apiextensions-apiserver.

import { brokenLimit } from '../../compare/schema-limits.ts';
import { demandsOf } from '../../compare/schema-shapes.ts';
import { unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, isObject, jsonEqual, objectAt, own } from '../../core/json.ts';

const PRESERVES = 'x-kubernetes-preserve-unknown-fields';
const INT_OR_STRING = 'x-kubernetes-int-or-string';
export const KEEPS_ALL = { [PRESERVES]: true, nullable: true };
/** Where the server has no schema, it keeps scalars and lists, and empties every map. */
const NO_SCHEMA = { nullable: true };
// The server keeps an object's identity under any schema, and a controller writes the status again.
const NEVER_LOST = ['apiVersion', 'kind', 'metadata', 'status'];
const LIMITS = ['type', INT_OR_STRING, 'enum', 'pattern', 'minimum', 'maximum', 'required'];

/** The schema of the members that `properties` does not name. Absent where the server prunes them. */
function restOf(schema: Json): Json | undefined {
  const additional = own(schema, 'additionalProperties');
  if (additional !== undefined) return isObject(additional) ? additional : NO_SCHEMA;
  return own(schema, PRESERVES) === true ? KEEPS_ALL : undefined;
}

function memberOf(schema: Json, key: string): Json | undefined {
  const isIdentity = own(schema, 'x-kubernetes-embedded-resource') === true && /^(apiVersion|kind|metadata)$/.test(key);
  return isIdentity ? KEEPS_ALL : (dig(schema, 'properties', key) ?? restOf(schema));
}

/** A list that preserves unknown fields does so for its items. The declared type plays no part in pruning. */
function itemsOf(schema: Json): Json {
  const items = own(schema, 'items');
  if (own(schema, PRESERVES) !== true) return items ?? NO_SCHEMA;
  return isObject(items) ? { ...items, [PRESERVES]: true } : KEEPS_ALL;
}

const keepsNull = (schema: Json) => own(schema, 'nullable') === true;

type SchemaTest = (old: Json, next: Json | undefined) => boolean;

/** Whether `test` holds for any field that the old schema keeps. */
function anyField(old: Json | undefined, next: Json | undefined, test: SchemaTest, except: string[] = []): boolean {
  if (old === undefined || next === KEEPS_ALL) return false;
  if (test(old, next)) return true;
  if (next === undefined) return false;
  const keys = unique([old, next].flatMap((schema) => Object.keys(objectAt(schema, 'properties'))));
  return (
    keys.some((key) => !except.includes(key) && anyField(memberOf(old, key), memberOf(next, key), test)) ||
    anyField(restOf(old), restOf(next), test) ||
    ([old, next].some((schema) => own(schema, 'items')) && anyField(itemsOf(old), itemsOf(next), test))
  );
}

const dropsSomething: SchemaTest = (old, next) =>
  next === undefined ||
  (keepsNull(old) && !keepsNull(next)) ||
  (own(old, 'x-kubernetes-embedded-resource') === true && memberOf(next, 'metadata') !== KEEPS_ALL);
const limitsAnew: SchemaTest = (old, next) =>
  LIMITS.some((limit) => own(next, limit) !== undefined && !jsonEqual(own(old, limit), own(next, limit)));

/** Most upgrades only add fields. These two tell from the schemas alone that no resource needs to be read. */
export const mayPrune = (old: Json, next: Json) => anyField(old, next, dropsSomething, NEVER_LOST);
export const mayInvalidate = (old: Json, next: Json) => anyField(old, next, limitsAnew, NEVER_LOST);

export interface FieldFate {
  field: string;
  fate: 'pruned' | 'invalid';
}

/** The fields of a resource that the old schema keeps and accepts, and the new one does not. */
export function fieldsHarmed(value: Json, old: Json, next: Json, at = ''): FieldFate[] {
  if (next === KEEPS_ALL) return [];
  const harmed: FieldFate[] = at && !fits(value, next) && fits(value, old) ? [{ field: at, fate: 'invalid' }] : [];
  if (Array.isArray(value))
    return harmed.concat(value.flatMap((item) => fieldsHarmed(item, itemsOf(old), itemsOf(next), `${at}[]`)));
  const below = Object.entries(objectAt(value)).flatMap(([key, member = null]): FieldFate[] => {
    const [was, will] = [memberOf(old, key), memberOf(next, key)];
    const field = at ? `${at}.${key}` : key;
    if ((!at && NEVER_LOST.includes(key)) || was === undefined || (member === null && !keepsNull(was))) return [];
    if (will !== undefined && (member !== null || keepsNull(will))) return fieldsHarmed(member, was, will, field);
    // A value that equals the old schema's default is no loss.
    return member !== null && jsonEqual(own(was, 'default'), member) ? [] : [{ field, fate: 'pruned' }];
  });
  return harmed.concat(below);
}

function typesOf(value: Json): string[] {
  if (Array.isArray(value)) return ['array'];
  return Number.isInteger(value) || typeof value === 'bigint' ? ['integer', 'number'] : [typeof value];
}

/** Checks the value itself, and not its members. */
function fits(value: Json, schema: Json): boolean {
  if (value === null) return true;
  const demands = demandsOf(objectAt(schema));
  const { types, required = [] } = demands;
  if (types && !types.some((type) => typesOf(value).includes(type))) return false;
  return !brokenLimit(value, demands) && (!isObject(value) || required.every((key) => own(value, key) != null));
}
