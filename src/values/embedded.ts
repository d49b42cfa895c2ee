// Decodes what is embedded in an object's strings: a Secret's data, and configuration files.
import { ifPossible } from '../core/errors.ts';
import { type Json, objectAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseDocuments } from '../manifest/yaml/documents.ts';
import { resolvePlain, type Scalar } from '../manifest/yaml/resolve.ts';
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

export interface ConfigFile {
  settings: Json;
  isJson: boolean;
  /** The scalars without quotes that Helm would print in another spelling, such as `1.10`, `off` and `0640`. */
  spellings: Set<string>;
  repeatedKeys: number;
  /** Only for INI. */
  comments?: string[];
}

/** Reads YAML, JSON or INI. Programs differ on what `1.10` or `off` means, so such a scalar stays the text that it is. */
export function readConfigFile(text: Json | undefined): ConfigFile | undefined {
  if (typeof text !== 'string' || !(JSON_START.test(text) || text.includes('\n'))) return undefined;
  const file = { isJson: JSON_START.test(text), spellings: new Set<string>(), repeatedKeys: 0 };
  const ini = readIni(text);
  if (ini) return { ...file, ...ini };
  function resolve(plain: string): Scalar {
    const value = resolvePlain(plain);
    if (value === null || String(value) === plain) return value;
    file.spellings.add(plain);
    return plain;
  }
  const [only, another] =
    ifPossible(() => parseDocuments(text, { resolve, onRepeatedKey: () => file.repeatedKeys++ })) ?? [];
  return !another && typeof only?.value === 'object' ? { ...file, settings: only.value } : undefined;
}

/** The map or list that a text holds. */
export const settingsIn = (text: Json | undefined) => readConfigFile(text)?.settings;

/** Runs of letters and digits, in lower case, with camelCase taken apart. */
export function wordsIn(text: string): string[] {
  return (
    text
      .replace(/([a-z\d])([A-Z])/g, '$1 $2')
      .toLowerCase()
      .match(/[\p{L}\p{N}]+/gu) ?? []
  );
}
