// Single values that the API server refuses: a wrong type, a null, and metadata that is the server's to write.
import { builtinShape } from '../../compare/builtin-shapes.ts';
import type { JsonType, Shape } from '../../compare/shape.ts';
import { ANY, keysOfElement, memberShape } from '../../compare/shape.ts';
import type { Json } from '../../core/json.ts';
import { isObject, isZero, jsonEqual } from '../../core/json.ts';
import type { FieldPath, PathStep } from '../../manifest/field-path.ts';
import { valueAt } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Blame, FieldFault } from '../../risk/failures.ts';
import type { Method } from '../model.ts';
import { findBrokenLimits } from './schema-limits.ts';

interface Written {
  next: KubeObject;
  live?: KubeObject;
  /** The result of writing `next` over `live`. */
  stored: KubeObject;
}

interface TypeMismatch {
  path: FieldPath;
  value: Json;
  types: JsonType[];
}

const IN_WORDS: Record<JsonType, string> = {
  string: 'a string',
  integer: 'an integer',
  number: 'a number',
  boolean: 'a boolean',
  array: 'a list',
  object: 'a map',
};

/** The refused values, grouped by their remedy. */
export function findRefusedValues(
  written: Written,
  { kind, checksUnchanged }: Method,
  shape: Shape,
): [Blame, FieldFault[]][] {
  const { next, live, stored } = written;
  const applies = kind === 'apply';
  const sent = typeMismatchesIn(next, shape).filter(({ path }) => path[0] !== 'status');
  // The server lets a value pass that a write leaves as it is.
  const mistyped = sent.filter(({ path, value }) => value !== null && !jsonEqual(value, valueAt(live, path)));
  const metadata = serversMetadata(written, applies);
  const broken = builtinShape(next) ? [] : findBrokenLimits(stored, shape, checksUnchanged ? undefined : live);
  const unfit = [...mistyped.map(asTypeFault), ...broken];
  const nullEntries = sent
    .filter(({ path, value }) => applies && value === null && isKeyedEntry(path.at(-1)))
    .map(({ path }) => ({ path: path.slice(0, -1), message: 'has an entry that is null' }));
  if (!applies || builtinShape(next))
    return [
      ['chart', [...unfit, ...nullEntries]],
      ['metadata', metadata],
    ];

  // Any other write drops a null before the schema sees it. An apply does so only where it merges others' fields in.
  const nulls = sent.filter(({ path, value }) => value === null && !holdsMembers(valueAt(stored, path)));
  const emptied = (live ? typeMismatchesIn(stored, shape) : []).filter(
    ({ path, value }) => value === null && jsonEqual(valueAt(next, path), {}),
  );
  // An apply first parses the live object by the schema, which tells neither numbers apart nor the kinds of an int-or-string.
  const unparsable = (live ? typeMismatchesIn(live, shape) : []).filter(
    ({ value, types }) =>
      value !== null && types.length === 1 && !(typeof value === 'number' && types[0] === 'integer'),
  );
  return [
    ['chart', unfit],
    ['metadata', metadata],
    ['null', nulls.map(({ path }) => ({ path, message: 'is null, which the schema refuses in a server-side apply' }))],
    ['emptied', emptied.map(({ path }) => ({ path, message: 'is empty, and a server-side apply makes a null of it' }))],
    ['live-type', unparsable.map(asTypeFault)],
  ];
}

const isKeyedEntry = (step: PathStep | undefined) => typeof step === 'object' && 'keys' in step;
const holdsMembers = (value: Json | undefined) => typeof value === 'object' && !isZero(value);

/**
 * Metadata that only the server may set, as found in a manifest exported from a cluster. Only a client-side create
 * ignores it all.
 */
function serversMetadata({ next, live, stored }: Written, applies: boolean): FieldFault[] {
  const isStale = (field: 'uid' | 'resourceVersion') =>
    next.metadata[field] && stored.metadata[field] !== live?.metadata[field];
  return Object.entries({
    uid: (live || applies) && isStale('uid'),
    resourceVersion: live && isStale('resourceVersion'),
    managedFields: applies && next.metadata.managedFields,
  }).flatMap(([field, isRefused]) =>
    isRefused ? { path: ['metadata', field], message: "is the server's to set" } : [],
  );
}

function asTypeFault({ path, value, types }: TypeMismatch): FieldFault {
  const wanted = types.map((type) => IN_WORDS[type]).join(' or ');
  return { path, message: `is ${IN_WORDS[typeOf(value)]}, where the schema wants ${wanted}` };
}

function typeOf(value: Json): JsonType {
  if (typeof value === 'bigint' || Number.isInteger(value)) return 'integer';
  return Array.isArray(value) ? 'array' : (typeof value as JsonType);
}

function fits(value: Json, { types, refusesNull }: Shape): boolean {
  if (value === null) return !refusesNull;
  const type = typeOf(value);
  return !types || types.includes(type) || (type === 'integer' && types.includes('number'));
}

function typeMismatchesIn(root: KubeObject, rootShape: Shape): TypeMismatch[] {
  const found: TypeMismatch[] = [];
  const path: PathStep[] = [];
  function visit(step: PathStep, value: Json | undefined, shape: Shape): void {
    if (shape === ANY || value === undefined) return;
    path.push(step);
    // An apply finds no keys in a null.
    if (fits(value, shape) && !(value === null && isKeyedEntry(step))) visitMembers(value, shape);
    else found.push({ path: [...path], value, types: shape.types ?? [] });
    path.pop();
  }
  function visitMembers(value: Json, shape: Shape): void {
    const { keys, element = ANY } = shape;
    if (Array.isArray(value))
      for (const [index, item] of value.entries())
        visit(keys ? { keys: keysOfElement(item, keys, element, root), item } : { index, item }, item, element);
    else if (isObject(value))
      for (const [key, member] of Object.entries(value)) visit(key, member, memberShape(shape, key));
  }
  visitMembers(root, rootShape);
  return found;
}
