// Values that came from a Secret, whatever their keys are called.
import type { Difference } from '../../compare/result.ts';
import { isObject, type Json, type JsonObject } from '../../core/json.ts';
import { type FieldPath, formatPath, valueAt } from '../../manifest/field-path.ts';
import { MASK, MASK_CHANGED, type Masker } from '../../secrets/masker.ts';
import type { MergedValues } from './values.ts';

const SHORTEST_PART = 3;

function leavesIn(value: Json | undefined, path: FieldPath = []): { path: FieldPath; text: string }[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => leavesIn(item, [...path, { index, item }]));
  if (isObject(value)) return Object.entries(value).flatMap(([key, item]) => leavesIn(item, [...path, key]));
  return value === null || value === undefined ? [] : [{ path, text: String(value) }];
}

/**
 * Teaches the masker what Secrets gave, directly or as `variables`, and gives the paths of that. What the record holds
 * at those paths came from an earlier version of the Secret, which may be gone.
 */
export function learnSecretValues(masker: Masker, sides: MergedValues[], variables: string[], recorded?: JsonObject) {
  const holdsVariable = ({ text }: { text: string }) =>
    variables.some((value) => text === value || (value.length >= SHORTEST_PART && text.includes(value)));
  const leaves = sides.flatMap(({ values, fromSecrets }) => [
    ...fromSecrets.flatMap((part) => leavesIn(part)),
    ...(variables.length > 0 ? leavesIn(values).filter(holdsVariable) : []),
  ]);
  for (const { path, text } of leaves) {
    for (const value of [text, ...leavesIn(valueAt(recorded, path)).map((leaf) => leaf.text)]) masker.learnWhole(value);
  }
  return leaves.map(({ path }) => path);
}

/** A value such as `5` cannot be known again in an object, but among the values its path tells. */
export function withPathsMasked(values: Difference[], paths: FieldPath[], masker: Masker): Difference[] {
  const secret = new Set(paths.flatMap((path) => path.map((_, end) => formatPath(path.slice(0, end + 1)))));
  return values.map((difference) => {
    if (masker.showSecrets || !secret.has(difference.path)) return difference;
    const { from, to } = difference;
    const hidden = from === undefined ? MASK : MASK_CHANGED;
    return { ...difference, from: from === undefined ? from : MASK, to: to === undefined ? to : hidden };
  });
}
