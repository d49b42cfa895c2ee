// Helm values that are secret by where they came from, whatever their keys are called.
import { unique } from '../core/collections.ts';
import { isObject, type Json, type JsonObject } from '../core/json.ts';
import { type FieldPath, valueAt } from '../manifest/field-path.ts';
import { MASK, MASK_CHANGED, type Masker } from '../secrets/masker.ts';
import { isPlainlyNoSecret, looksLikeSetting } from '../secrets/values.ts';
import type { Difference } from './result.ts';

const SHORTEST_PART = 3;

export interface ValueLeaf {
  path: FieldPath;
  text: string;
  /** Only a variable in the text is secret, and the other values inside it are plain. */
  isFilledIn?: boolean;
}

export function leavesOfValues(value: Json | undefined, path: FieldPath = []): ValueLeaf[] {
  if (Array.isArray(value)) return value.flatMap((item, index) => leavesOfValues(item, [...path, { index, item }]));
  if (isObject(value)) return Object.entries(value).flatMap(([key, item]) => leavesOfValues(item, [...path, key]));
  return value === null || value === undefined ? [] : [{ path, text: String(value) }];
}

/** What Secrets gave: whole parts of the values, or `variables` that were filled in. */
export function leavesFromSecrets(
  { values, fromSecrets }: { values: JsonObject; fromSecrets: JsonObject[] },
  variables: string[],
): ValueLeaf[] {
  const holdsVariable = ({ text }: ValueLeaf) =>
    variables.some((value) => text === value || (value.length >= SHORTEST_PART && text.includes(value)));
  return [
    ...fromSecrets.flatMap((part) => leavesOfValues(part)),
    ...(variables.length > 0 ? leavesOfValues(values).filter(holdsVariable) : []).map((leaf) => ({
      ...leaf,
      isFilledIn: true,
    })),
  ];
}

/**
 * Teaches the masker these values, and gives their paths. What a record holds at those paths came from an earlier
 * version of the secret, which may be gone.
 */
export function learnSecretValues(masker: Masker, leaves: ValueLeaf[], recorded: JsonObject[]): FieldPath[] {
  for (const leaf of leaves) {
    const earlier = recorded.flatMap((values) => leavesOfValues(valueAt(values, leaf.path)));
    for (const { text } of [leaf, ...earlier]) masker.learnWhole(text, leaf.isFilledIn ? 0 : undefined);
  }
  return leaves.map(({ path }) => path);
}

export const NAMES_A_BUILD = /^(image|repository|tag|digest|sha|version)$/i;

/** Stricter than `looksLikeSetting`, which a passphrase or a long number passes too. */
export function isPlainlySetting({ path, text }: ValueLeaf): boolean {
  if (isPlainlyNoSecret(text) || (NAMES_A_BUILD.test(String(path.at(-1))) && !/\s/.test(text))) return true;
  return looksLikeSetting(text) && !/\d{6}/.test(text) && (text.match(/[a-z]{2,}/gi) ?? []).length <= 2;
}

/**
 * A record does not say where a value came from. So one that `known` no longer has may be a secret that was given up,
 * unless it plainly is a setting. Of a file, only the lines that are gone count.
 */
export function valuesOfUnknownOrigin(recorded: JsonObject[], known: (Json | undefined)[]): string[] {
  const linesOf = (values: (Json | undefined)[]) =>
    values
      .flatMap((part) => leavesOfValues(part))
      .flatMap(({ path, text }) => text.split('\n').map((line) => ({ path, text: line.trim() })));
  const explained = new Set(linesOf(known).map(({ text }) => text));
  const gone = linesOf(recorded).filter((line) => !explained.has(line.text) && !isPlainlySetting(line));
  return unique(gone.map(({ text }) => text));
}

/** Masks differences in values by their path. A short secret such as `5` cannot be recognised by its text. */
export function withPathsMasked(values: Difference[], paths: FieldPath[], masker: Masker): Difference[] {
  const secret = new Set(paths.flatMap((path) => path.map((_, end) => masker.path(path.slice(0, end + 1)))));
  return values.map((difference) => {
    if (masker.showSecrets || !secret.has(difference.path)) return difference;
    const { from, to } = difference;
    const hidden = from === undefined ? MASK : MASK_CHANGED;
    return { ...difference, from: from === undefined ? from : MASK, to: to === undefined ? to : hidden };
  });
}
