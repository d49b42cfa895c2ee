// Decodes what is embedded in an object's strings: a Secret's data, and configuration files.
import { ifPossible } from '../core/errors.ts';
import { type Json, objectAt } from '../core/json.ts';
import { readYaml } from '../core/yaml.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseDocuments, parseYaml } from '../manifest/yaml/documents.ts';
import { readIni } from './ini.ts';

export const fromBase64 = (text: Json | undefined) => Buffer.from(String(text ?? ''), 'base64').toString();

/** A Secret with all its data as plain text under `data`. Any other object stays as it is. */
export function decoded(object: KubeObject): KubeObject {
  if (object.kind !== 'Secret') return object;
  const { stringData: _stringData, ...rest } = object;
  const data = Object.entries(objectAt(object, 'data')).map(([key, text]) => [key, fromBase64(text)]);
  return { ...rest, data: { ...Object.fromEntries(data), ...objectAt(object, 'stringData') } };
}

const JSON_START = /^\s*[[{]/;
// Helm's dialect reads these keys as "true" and "false", so a file that has one is meant for YAML 1.2.
const YES_OR_NO_KEY = /(^|[\s{,])["']?(y|n|yes|no|on|off)["']?:\s/i;

/** The map or list that a text holds as YAML, JSON or INI. */
export function settingsIn(text: Json | undefined): Json | undefined {
  if (typeof text !== 'string' || !(JSON_START.test(text) || text.includes('\n'))) return undefined;
  const ini = readIni(text);
  if (ini) return ini.settings;
  const read = !JSON_START.test(text) && YES_OR_NO_KEY.test(text) ? readYaml : parseYaml;
  const settings = ifPossible(() => read(text, ''));
  return typeof settings === 'object' ? (settings ?? undefined) : undefined;
}

export function countOfRepeatedKeys(text: Json | undefined): number {
  let count = 0;
  ifPossible(() => parseDocuments(String(text), { onRepeatedKey: () => count++ }));
  return count;
}

/** Runs of letters and digits, in lower case, with camelCase taken apart. */
export function wordsIn(text: string): string[] {
  return (
    text
      .replace(/([a-z\d])([A-Z])/g, '$1 $2')
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu) ?? []
  );
}
