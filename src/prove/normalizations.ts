// Says what a comparison passed over: where two objects are written differently, and why that was no difference.
import { type Change, comparablePart, findValueChanges } from '../compare/changes.ts';
import { isMark } from '../compare/findings.ts';
import { groupBy } from '../core/collections.ts';
import { isObject, type Json, type JsonObject } from '../core/json.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import { formatPath, PathSet } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';

export type Normalization =
  'null-is-absent' | 'empty-is-absent' | 'default' | 'string-data' | 'same-value' | 'helm-marks' | 'cluster-assigned';

/** `reported` are the changes that the comparison did find. */
export function normalizationsBetween(
  first: KubeObject,
  second: KubeObject,
  reported: Change[],
  live: boolean,
): Map<string, FieldPath[]> {
  const [from, to] = [comparablePart(first), comparablePart(second)];
  // Without a schema, list elements pair up differently, so only the field names are compared.
  const fieldsOf = ({ path }: Change) => ({ path: path.filter((step) => typeof step === 'string') });
  const known = new PathSet(reported.map(fieldsOf));
  const passedOver = findValueChanges(from, to).filter((change) => !known.overlaps(fieldsOf(change).path));

  const found = [
    ...nullsOnOneSide(from, to).map((path) => ({ rule: 'null-is-absent', path })),
    ...passedOver.map((change) => ({ rule: ruleFor(change, first.kind, live), path: change.path })),
  ];
  return new Map(
    [...groupBy(found, ({ rule }) => rule)].map(([rule, entries]) => [rule, entries.map(({ path }) => path)]),
  );
}

function ruleFor(change: Change, kind: string, live: boolean): Normalization {
  if (live) return isMark(change) ? 'helm-marks' : 'cluster-assigned';
  if (kind === 'Secret' && (change.path[0] === 'data' || change.path[0] === 'stringData')) return 'string-data';
  if (change.change === 'modified') return 'same-value';
  const value = change.from ?? change.to;
  return !value || (typeof value === 'object' && Object.values(value).every((item) => item === null))
    ? 'empty-is-absent'
    : 'default';
}

function nullsOnOneSide(from: JsonObject, to: JsonObject): PathStep[][] {
  const byPath = groupBy([...nullsIn(from, []), ...nullsIn(to, [])], formatPath);
  return [...byPath.values()].filter((found) => found.length === 1).flat();
}

function nullsIn(value: Json | undefined, path: PathStep[]): PathStep[][] {
  if (value === null) return [path];
  if (Array.isArray(value)) return value.flatMap((item, index) => nullsIn(item, [...path, { index, item }]));
  return isObject(value) ? Object.entries(value).flatMap(([key, item]) => nullsIn(item, [...path, key])) : [];
}
