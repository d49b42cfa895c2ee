// What a container's program is told: by variables, by flags, and by the files that it mounts.
import { cached } from '../core/collections.ts';
import type { Json } from '../core/json.ts';
import { isNestedDeeperThan, listAt, objectAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from './object.ts';
import { podSpecOf } from './pod-spec.ts';

/** The `data` of the ConfigMap with that name, or the decoded data of the Secret. */
export type ConfigData = (name: string | undefined) => Json;

/** The value is `undefined` where it cannot be told. */
export type Settings = Map<string, string | undefined>;

/** Variables that repeat each other can double in length with each one. */
const LONGEST_EXPANDED = 1000;

export function withVariables(text: string, settings: Settings): string {
  return text.replace(/\$\(([\w.-]+)\)/g, (whole, name) => {
    const value = settings.get(name) ?? whole;
    return value.length > LONGEST_EXPANDED ? whole : value;
  });
}

/** `$$` is an escaped `$`. */
export const variablesUsedIn = (text = '') =>
  [...text.matchAll(/\$\$|\$\(([\w.-]+)\)/g)].flatMap(([, name]) => name ?? []);

export const commandLineOf = (container: Json) =>
  [...listAt(container, 'command'), ...listAt(container, 'args')].map(String);

/** A container's variables and flags. With `secretOf`, they hold secrets, and must not be printed. */
export function settingsOf(container: Json, dataOf: ConfigData, namespace: string, secretOf?: ConfigData): Settings {
  const settings: Settings = new Map();
  const expanded = (text?: string) => text && withVariables(text, settings);
  for (const source of listAt(container, 'envFrom'))
    for (const [key, value] of Object.entries(objectAt(dataOf(stringAt(source, 'configMapRef', 'name')))))
      settings.set(`${stringAt(source, 'prefix') ?? ''}${key}`, String(value));
  for (const entry of listAt(container, 'env')) {
    const from = (field: string, data?: ConfigData) => {
      const [name, key = ''] = ['name', 'key'].map((part) => stringAt(entry, 'valueFrom', field, part));
      return stringAt(data?.(name), key);
    };
    const isNamespace = stringAt(entry, 'valueFrom', 'fieldRef', 'fieldPath') === 'metadata.namespace';
    const value = isNamespace
      ? namespace
      : (expanded(stringAt(entry, 'value')) ?? from('configMapKeyRef', dataOf) ?? from('secretKeyRef', secretOf));
    settings.set(String(own(entry, 'name')), value);
  }
  const words = commandLineOf(container);
  for (const [index, word] of words.entries()) {
    const [, flag, value = words[index + 1]] = /^(--?\w[\w.-]+)(?:=(.*))?$/.exec(word) ?? [];
    if (flag) settings.set(flag, expanded(value));
  }
  return settings;
}

/** The ConfigMaps, or the Secrets, that a container mounts. Without a `key`, it sees all of one. */
export function mountedConfigOf(
  workload: KubeObject,
  container: Json,
  field: 'configMap' | 'secret' = 'configMap',
): { name: string; key?: string }[] {
  const volumes = listAt(podSpecOf(workload), 'volumes');
  return listAt(container, 'volumeMounts').flatMap((mount) => {
    const volume = volumes.find((one) => own(one, 'name') === own(mount, 'name'));
    const subPath = stringAt(mount, 'subPath') || undefined;
    return [volume, ...listAt(volume, 'projected', 'sources')].flatMap((source) => {
      const name = stringAt(source, field, 'name') ?? stringAt(source, field, 'secretName');
      const items = listAt(source, field, 'items');
      if (!name) return [];
      if (items.length === 0) return { name, key: subPath };
      return items
        .filter((item) => !subPath || `${own(item, 'path')}/`.startsWith(`${subPath}/`))
        .map((item) => ({ name, key: stringAt(item, 'key') }));
    });
  });
}

/** The lines of a file or script, without those that are comments. */
export const linesInForce = (text: string) => text.split('\n').filter((line) => !/^\s*(#|;|\/\/)/.test(line));

const DEEPEST_JSON = 20;

/** JSON is often rendered on one line. */
function withALinePerKey(text: string): string {
  if (!text.startsWith('{')) return text;
  try {
    const value = JSON.parse(text);
    return isNestedDeeperThan(DEEPEST_JSON, value) ? text : JSON.stringify(value, null, 1);
  } catch {
    return text;
  }
}

/** `key value`, `key = value`, `key: value` or `<key>value`, with or without quotes. */
const SETTING = /^(\s*(?:- )?)["'<]?(\w[\w.-]{0,99})["'>]?(?:\s*[:=]\s*|\s+|(?<=>))["']?([^\s"',;<]*)/;

/** A file's lines, each with the name and first word of its setting. A name includes its sections, as in `storage.path`. */
export function linesOfFile(file: string): { text: string; name?: string; value: string }[] {
  let parents: { depth: number; key: string }[] = [];
  return linesInForce(withALinePerKey(file)).map((text) => {
    const section = /^\s*\[+([\w. -]{1,100})\]/.exec(text)?.[1];
    if (section) parents = [{ depth: -1, key: section }];
    const [, indent = '', key, value = ''] = SETTING.exec(text) ?? [];
    if (!key) return { text, value };
    parents = [...parents.filter(({ depth }) => depth < indent.length), { depth: indent.length, key }];
    return { text, name: parents.map((parent) => parent.key).join('.'), value };
  });
}

export function settingsInFile(text: string): Map<string, string[]> {
  const settings = new Map<string, string[]>();
  for (const { name, value } of linesOfFile(text)) if (name) cached(settings, name, () => []).push(value);
  return settings;
}
