import { type Json, type JsonObject, objectAt, own } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';

export interface DefaultContext {
  /** The struct that lacks the field. */
  parent: JsonObject;
  /** The same struct on the other side, which has the field. */
  counterpart: JsonObject;
  root: KubeObject;
}

export type JsonType = 'string' | 'integer' | 'number' | 'boolean' | 'array' | 'object';

/** What the API server knows about a value, as far as equality and the fate of a write depend on it. */
export interface Shape {
  /** Absent where any type will do, or none is known. */
  types?: JsonType[];
  /** In a custom resource: the regular expression that a string must match, and the values that are allowed. */
  pattern?: string;
  allowed?: Json[];
  minimum?: number;
  maximum?: number;
  /** In a custom resource: the value's schema, if that limits its size or has alternatives. */
  schema?: JsonObject;
  /** In a custom resource: the fields that must be there, and have no default. */
  required?: string[];
  /** In a custom resource: the field is not nullable, and has no default to take a null's place. */
  refusesNull?: boolean;
  /** The server stores `false`, `0`, `""`, `[]` or `{}` here as absence. */
  dropsZero?: boolean;
  /** A `resource` is a quantity that the server rounds up to thousandths. */
  format?: 'quantity' | 'resource' | 'bytes' | 'time' | 'float';
  /** For a struct of Kubernetes' own: the name of its type. */
  goType?: string;
  /** For a struct: the shape of a field that it declares. */
  field?(name: string): Shape | undefined;
  /** For a map or a list. */
  element?: Shape;
  /** Only the declared fields exist; the server prunes the rest. */
  closed?: boolean;
  /** The fields that identify an element of a list. */
  keys?: string[];
  /** `set`: scalars that are added and removed one by one. `unless-referenced`: order counts only with `$(VAR)`. */
  order?: 'counts' | 'irrelevant' | 'set' | 'unless-referenced';
  /** Server-side apply takes this map or struct as one value. */
  atomic?: boolean;
  /** Where a strategic merge patch does not simply merge. */
  patch?: 'replace' | 'retain-keys';
  /** For a whole custom resource: the field that `scale` writes, or `true` where the schema does not say which. */
  scaledField?: string | true;
  defaultOf?(name: string, context: DefaultContext): Json | undefined;
  /** Rewrites a struct as the server does when it stores it. */
  normalize?(value: JsonObject): JsonObject;
}

/** Compared exactly as written. */
export const ANY: Shape = {};

export function memberShape(shape: Shape, key: string): Shape {
  return shape.field?.(key) ?? shape.element ?? ANY;
}

/** The keys of a list's element, with the defaults of those that it leaves out, as `managedFields` spells them. */
export function keysOfElement(item: Json, keys: string[], element: Shape, root: KubeObject): JsonObject {
  const parent = objectAt(item);
  return Object.fromEntries(
    keys.map((key) => [key, own(item, key) ?? element.defaultOf?.(key, { parent, counterpart: parent, root }) ?? '']),
  );
}

/** The shape of the value at `path`. */
export const shapeAt = (root: Shape, path: FieldPath) =>
  path.reduce((shape, step) => (typeof step === 'string' ? memberShape(shape, step) : (shape.element ?? ANY)), root);
