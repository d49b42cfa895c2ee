// Says what a comparison passed over: where two objects are written differently, and why that was no difference.
import { groupBy } from '../core/collections.ts';
import { isObject, type Json, type JsonObject } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { type Change, comparablePart, findValueChanges } from './changes.ts';
import { isMark } from './judge.ts';
import { formatPath, formatPattern, overlaps, type Step } from './path.ts';

export type Normalization =
  'null-is-absent' | 'empty-is-absent' | 'default' | 'string-data' | 'same-value' | 'helm-marks' | 'cluster-assigned';

/** `reported` are the changes that the comparison did find. */
export function normalizationsBetween(
  first: KubeObject,
  second: KubeObject,
  reported: Change[],
  live: boolean,
): Map<string, (readonly Step[])[]> {
  const [from, to] = [comparablePart(first), comparablePart(second)];
  const patterns = reported.map(({ steps }) => formatPattern(steps));
  const passedOver = findValueChanges(from, to).filter(
    ({ steps }) => !patterns.some((pattern) => overlaps(pattern, formatPattern(steps))),
  );
  const found = [
    ...nullsOnOneSide(from, to).map((steps) => ({ rule: 'null-is-absent', steps })),
    ...passedOver.map((change) => ({ rule: ruleFor(change, first.kind, live), steps: change.steps })),
  ];
  return new Map(
    [...groupBy(found, ({ rule }) => rule)].map(([rule, entries]) => [rule, entries.map(({ steps }) => steps)]),
  );
}

function ruleFor(change: Change, kind: string, live: boolean): Normalization {
  if (live) return isMark(change) ? 'helm-marks' : 'cluster-assigned';
  if (kind === 'Secret' && (change.steps[0] === 'data' || change.steps[0] === 'stringData')) return 'string-data';
  if (change.change === 'modified') return 'same-value';
  const value = change.from ?? change.to;
  return !value || (typeof value === 'object' && Object.values(value).every((item) => item === null))
    ? 'empty-is-absent'
    : 'default';
}

function nullsOnOneSide(from: JsonObject, to: JsonObject): Step[][] {
  const byPath = groupBy([...nullsIn(from, []), ...nullsIn(to, [])], formatPath);
  return [...byPath.values()].filter((found) => found.length === 1).flat();
}

function nullsIn(value: Json | undefined, steps: Step[]): Step[][] {
  if (value === null) return [steps];
  if (Array.isArray(value))
    return value.flatMap((item, index) => nullsIn(item, [...steps, { label: String(index), item }]));
  return isObject(value) ? Object.entries(value).flatMap(([key, item]) => nullsIn(item, [...steps, key])) : [];
}
