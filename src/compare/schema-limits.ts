// Holds one value against what a CRD's schema demands of it: allowed values, a pattern, bounds, sizes and alternatives.
import { goPattern } from '../core/go-pattern.ts';
import { isObject, type Json, type JsonObject, jsonEqual, listAt, objectAt, own } from '../core/json.ts';
import type { Shape } from './shape.ts';

export type SchemaLimit = 'allowed' | 'pattern' | 'minimum' | 'maximum' | 'size' | 'alternatives';

const SIZES = ['Length', 'Items', 'Properties'].flatMap((measure) => [`min${measure}`, `max${measure}`]);
const JUNCTIONS = ['oneOf', 'anyOf', 'allOf', 'not'];
const UNDERSTOOD = new Set([...SIZES, ...JUNCTIONS, 'required', 'properties', 'enum', 'pattern', 'minimum', 'maximum']);

export function limitsOf(schema: JsonObject): Shape {
  const { pattern, enum: allowed, minimum, maximum } = schema;
  return {
    ...(typeof pattern === 'string' && { pattern }),
    ...(Array.isArray(allowed) && { allowed }),
    ...(typeof minimum === 'number' && { minimum }),
    ...(typeof maximum === 'number' && { maximum }),
    ...([...SIZES, ...JUNCTIONS].some((keyword) => keyword in schema) && { schema }),
  };
}

/** `structure` is the schema with the value's defaults, where the limits are those of one alternative. */
export function brokenLimit(value: Json, limits: Shape, structure = limits.schema): SchemaLimit | undefined {
  const { allowed, pattern, minimum, maximum, schema } = limits;
  if (allowed?.length && !allowed.some((one) => jsonEqual(one, value))) return 'allowed';
  if (typeof value === 'string' && pattern && goPattern(pattern)?.test(value) === false) return 'pattern';
  if (typeof value === 'number' && value < (minimum ?? value)) return 'minimum';
  if (typeof value === 'number' && value > (maximum ?? value)) return 'maximum';
  if (!schema || !structure) return undefined;
  if (breaksSize(value, schema, structure)) return 'size';
  return isJudgeable(schema, structure, value) && !fitsJunctions(value, schema, structure) ? 'alternatives' : undefined;
}

/** The server drops nulls and fills in defaults before it validates. */
function presentKeys(value: JsonObject, structure: Json | undefined): string[] {
  const defaulted = Object.entries(objectAt(structure, 'properties')).filter(
    ([, one]) => own(one, 'default') !== undefined,
  );
  return [...new Set([...Object.keys(value).filter((key) => value[key] != null), ...defaulted.map(([key]) => key)])];
}

function breaksSize(value: Json, schema: JsonObject, structure: JsonObject): boolean {
  const isOutside = (measure: string, size: number) =>
    size < Number(schema[`min${measure}`] ?? size) || size > Number(schema[`max${measure}`] ?? size);
  if (typeof value === 'string') return isOutside('Length', [...value].length);
  if (Array.isArray(value)) return isOutside('Items', value.length);
  return isObject(value) && isOutside('Properties', presentKeys(value, structure).length);
}

const alternativesIn = (schema: Json | undefined) => JUNCTIONS.flatMap((keyword) => own(schema, keyword) ?? []);

/** False if an alternative asks for what is not checked here, such as a format, or for a value that a default gives. */
function isJudgeable(schema: Json | undefined, structure: Json | undefined, value: Json | undefined): boolean {
  const isKnown = (part: Json | undefined, base: Json | undefined, held: Json | undefined): boolean =>
    Object.keys(objectAt(part)).every((keyword) => UNDERSTOOD.has(keyword)) &&
    isJudgeable(part, base, held) &&
    Object.entries(objectAt(part, 'properties')).every(([key, member]) => {
      const [property, inner] = [own(own(base, 'properties'), key), own(held, key)];
      return (inner != null || own(property, 'default') === undefined) && isKnown(member, property, inner);
    });
  return alternativesIn(schema).every((part) => isKnown(part, structure, value));
}

function fitsJunctions(value: Json, schema: JsonObject, structure: JsonObject): boolean {
  const fitting = (keyword: string) =>
    listAt(schema, keyword).filter((part) => fits(value, objectAt(part), structure)).length;
  return (
    (!schema.oneOf || fitting('oneOf') === 1) &&
    (!schema.anyOf || fitting('anyOf') > 0) &&
    fitting('allOf') === listAt(schema, 'allOf').length &&
    !(schema.not && fits(value, objectAt(schema.not), structure))
  );
}

function fits(value: Json, part: JsonObject, structure: JsonObject): boolean {
  if (brokenLimit(value, limitsOf(part), structure)) return false;
  if (!isObject(value)) return true;
  const present = presentKeys(value, structure);
  return (
    listAt(part, 'required').every((key) => present.includes(String(key))) &&
    Object.entries(objectAt(part, 'properties')).every(([key, member]) => {
      const inner = own(value, key);
      return inner == null || fits(inner, objectAt(member), objectAt(structure, 'properties', key));
    })
  );
}
