// A HelmRelease's values, merged as chartutil in fluxcd/pkg merges them.
import { UserError } from '../../core/errors.ts';
import { isObject, type JsonObject, jsonEqual, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import { assignInto } from '../../helm/set-syntax.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { parseDocuments, withSourceName } from '../../manifest/yaml/documents.ts';
import { entriesOf } from '../../release/flux.ts';
import { mergedValues } from '../../values/assignments.ts';
import { fluxName, holdsSecrets, type ObjectLookup, referenceIn } from './objects.ts';

export interface MergedValues {
  values: JsonObject;
  /** The values that each Secret gave. */
  fromSecrets: JsonObject[];
  /** `PATH=NUMBER` for each number that a template sees as an integer. All others are floats to it. */
  integers: string[];
}

export async function valuesOfHelmRelease(helmRelease: KubeObject, lookup: ObjectLookup): Promise<MergedValues> {
  // A targetPath writes into the maps that it shares with the inline values, and only in that way wins over them.
  const inline = structuredClone(objectAt(helmRelease, 'spec', 'values'));
  const entries = listAt(helmRelease, 'spec', 'valuesFrom');
  const references = entries.map((entry) => referenceIn(helmRelease, entry));
  const sources = await Promise.all(references.map(lookup));
  const merged: MergedValues = { values: {}, fromSecrets: [], integers: [] };
  for (const [index, reference] of references.entries()) {
    const [entry, source] = [entries[index], sources[index]];
    const [key, path] = [stringAt(entry, 'valuesKey') || 'values.yaml', stringAt(entry, 'targetPath')];
    const text = source && entriesOf(source).get(key);
    if (text === undefined && own(entry, 'optional') === true) continue;
    if (text === undefined)
      throw new UserError(`valuesFrom: ${fluxName(reference)} ${source ? `has no key ${key}` : 'does not exist'}`);
    const name = `${key} of ${fluxName(reference)}`;
    const given = path ? {} : readValues(text, name);
    merged.values = mergedValues(merged.values, path ? inline : given);
    if (path) {
      for (const values of [merged.values, given]) assignAt(values, path, text, own(entry, 'literal') === true, name);
      if (/^-?\d+$/.test(text)) merged.integers.push(`${path}=${text}`);
    }
    if (holdsSecrets(source)) merged.fromSecrets.push(given);
  }
  const values = mergedValues(merged.values, inline);
  return { ...merged, values, integers: merged.integers.filter((assignment) => holds(values, assignment)) };
}

function assignAt(values: JsonObject, path: string, text: string, isLiteral: boolean, name: string): void {
  const isQuoted = /^(['"])(.*\1)?$/s.test(text);
  const value = isLiteral ? text.replace(/[\\,[\]{}]/g, '\\$&') : isQuoted ? text.replace(/^['"]+|['"]+$/g, '') : text;
  try {
    assignInto(values, `${path}=${value}`, isLiteral || isQuoted);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    throw new UserError(`${name} cannot go to ${path}: ${error.message}; "literal: true" takes a value as it is`);
  }
}

function holds(values: JsonObject, assignment: string): boolean {
  const again = structuredClone(values);
  try {
    assignInto(again, assignment);
  } catch {
    return false;
  }
  return jsonEqual(again, values);
}

export function readValues(text: string, name: string): JsonObject {
  const values = withSourceName(name, () => parseDocuments(text))[0]?.value ?? {};
  if (!isObject(values)) throw new UserError(`${name} holds no map of values`);
  return values;
}
