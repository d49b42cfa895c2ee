// What stands inside an object's texts: a Secret's data, and configuration files.
import { ifPossible } from '../core/errors.ts';
import { type Json, objectAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';

export const fromBase64 = (text: Json | undefined) => Buffer.from(String(text ?? ''), 'base64').toString();

/** A Secret with all its data as plain text under `data`. Any other object stays as it is. */
export function decoded(object: KubeObject): KubeObject {
  if (object.kind !== 'Secret') return object;
  const { stringData: _stringData, ...rest } = object;
  const data = Object.entries(objectAt(object, 'data')).map(([key, text]) => [key, fromBase64(text)]);
  return { ...rest, data: { ...Object.fromEntries(data), ...objectAt(object, 'stringData') } };
}

/** The map or list that a text holds as YAML or JSON. */
export function settingsIn(text: Json | undefined): Json | undefined {
  if (typeof text !== 'string' || !/^\s*[[{]|\n/.test(text)) return undefined;
  const settings = ifPossible(() => parseYaml(text, ''));
  return typeof settings === 'object' ? (settings ?? undefined) : undefined;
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
