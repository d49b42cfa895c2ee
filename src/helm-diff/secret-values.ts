// The values of an upgrade that are secret by their origin, such as helmfile's `secrets`: the new ones and the former.

import { statSync } from 'node:fs';
import { learnSecretValues, leavesOfValues, valuesOfUnknownOrigin } from '../compare/secret-paths.ts';
import { ifPossible } from '../core/errors.ts';
import { type JsonObject, objectAt } from '../core/json.ts';
import { readTextFile } from '../core/text-file.ts';
import { assignInto } from '../helm/set-syntax.ts';
import type { ValueFlags } from '../helm/values.ts';
import { type FieldPath, valueAt } from '../manifest/field-path.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import type { Masker } from '../secrets/masker.ts';

/** What is known of where a record's values came from. */
export interface FormerOrigins {
  /** Picks those that are known to be no secret. */
  plainAmong(texts: string[]): Promise<string[]>;
  /** The names of the keys at which a secret has stood. */
  secretKeys(): Promise<Set<string>>;
}

export interface SecretValueTests {
  isSecret?(value: string, path: FieldPath): boolean;
  /** With it, a former value is masked unless it is known to be plain. */
  origins?: FormerOrigins;
}

/** A render with no cluster does not tell its values, so these are the flags by which helmfile gives them. */
export function valuesOfFlags({ values = [], set = [], setString = [] }: ValueFlags): JsonObject[] {
  const documents = values
    .filter((path) => ifPossible(() => statSync(path).isFile()))
    .flatMap((path) => ifPossible(() => parseDocuments(readTextFile(path))) ?? []);
  const assigned: JsonObject = {};
  for (const assignments of [...set, ...setString]) ifPossible(() => assignInto(assigned, assignments, true));
  return [...documents.map(({ value }) => objectAt(value)), assigned];
}

/** Teaches the masker, and gives the paths of the values that `isSecret` picks. */
export async function learnSecretsOfUpgrade(
  masker: Masker,
  { isSecret, origins }: SecretValueTests,
  values: JsonObject,
  recorded: JsonObject[],
): Promise<FieldPath[]> {
  if (!isSecret && !origins) return [];
  const former = recorded
    .flatMap((part) => leavesOfValues(part))
    .filter(({ path, text }) => String(valueAt(values, path)) !== text);
  // A secret that is given up is still printed.
  const dropped = former.filter(({ path }) => valueAt(values, path) === undefined);
  const secrets = [...leavesOfValues(values), ...dropped].filter(({ path, text }) => isSecret?.(text, path));
  const paths = learnSecretValues(masker, secrets, recorded);
  if (!origins || former.length === 0) return paths;
  const unknown = valuesOfUnknownOrigin(recorded, [values]);
  const keys = await origins.secretKeys();
  const kept = new Set(leavesOfValues(values).map(({ text }) => text));
  const atSecretKey = former.filter(({ path, text }) => text && !kept.has(text) && keys.has(String(path.at(-1))));
  const doubtful = [...unknown, ...atSecretKey.map(({ text }) => text)];
  const plain = new Set(doubtful.length > 0 ? await origins.plainAmong(doubtful) : []);
  for (const text of doubtful) if (!plain.has(text)) masker.learnWhole(text);
  return paths;
}
