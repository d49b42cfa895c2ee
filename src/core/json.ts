/** JSON, with integers beyond 2^53 held as `bigint` so that they stay exact. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Reads a key as data, so that `constructor` or `__proto__` never reach the prototype. */
export function own(object: unknown, key: string): Json | undefined {
  return isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined;
}

export function setOwn(object: JsonObject, key: string, value: Json): void {
  if (key !== '__proto__') object[key] = value;
  else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
}

export function dig(value: unknown, ...keys: string[]): Json | undefined {
  return keys.reduce<Json | undefined>(own, value as Json);
}

export function stringAt(value: unknown, ...keys: string[]): string | undefined {
  const found = dig(value, ...keys);
  return typeof found === 'string' ? found : undefined;
}

export function objectAt(value: unknown, ...keys: string[]): JsonObject {
  const found = dig(value, ...keys);
  return isObject(found) ? found : {};
}

export function listAt(value: unknown, ...keys: string[]): Json[] {
  const found = dig(value, ...keys);
  return Array.isArray(found) ? found : [];
}

/** Go's zero values: what `omitempty` leaves out. */
export function isZero(value: Json | undefined): boolean {
  return !value || (typeof value === 'object' && Object.keys(value).length === 0);
}

export function jsonEqual(a: Json | undefined, b: Json | undefined): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object') {
    // A float this large is already rounded, so it can only be compared as one.
    const mixed = (typeof a === 'bigint' && typeof b === 'number') || (typeof a === 'number' && typeof b === 'bigint');
    return mixed && Number(a) === Number(b);
  }
  if (a === null || b === null) return false;
  if (Array.isArray(a) || Array.isArray(b)) {
    if (!Array.isArray(a) || !Array.isArray(b) || a.length !== b.length) return false;
    return a.every((item, index) => jsonEqual(item, b[index]));
  }
  const keys = Object.keys(a);
  if (keys.length !== Object.keys(b).length) return false;
  for (const key of keys) if (!Object.hasOwn(b, key) || !jsonEqual(a[key], b[key])) return false;
  return true;
}

export function isNestedDeeperThan(levels: number, value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (levels === 0) return true;
  // This runs on every live object, so it uses `for...in`, which builds no array of keys.
  for (const key in value) if (isNestedDeeperThan(levels - 1, (value as JsonObject)[key])) return true;
  return false;
}

/** Every string and number in a value, as text. Keys are left out. */
export function textsIn(value: Json | undefined): string[] {
  if (value === undefined || value === null || typeof value === 'boolean') return [];
  return typeof value === 'object' ? Object.values(value).flatMap(textsIn) : [String(value)];
}

/** A copy in which every string, and every key, has been through `rewrite`. */
export function mapStrings<T>(value: T, rewrite: (text: string) => string): T {
  if (typeof value === 'string') return rewrite(value) as T;
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, rewrite)) as T;
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [rewrite(key), mapStrings(item, rewrite)])) as T;
}

/** Kubernetes keeps 64-bit integers exact, and makes a float of anything larger. */
export function exactInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) || BigInt.asIntN(64, value) !== value ? Number(value) : value;
}

const MAY_HOLD_BIG_INTEGER = /[:,[]\s*-?\d{16}/;
const IS_NUMBER = /^\s*-?\d/;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
// Big integers pass through `JSON` as tagged strings. The tag is random, so that no string in the data can imitate it.
const bigIntegerTag = () => `bigint-${Math.random()}:`;

/** Like `JSON.parse`, but integers beyond 2^53 become `bigint`. */
export function parseJson(text: string): Json {
  if (!MAY_HOLD_BIG_INTEGER.test(text) && !IS_NUMBER.test(text)) return JSON.parse(text);
  const tag = bigIntegerTag();
  const tagged = text.replace(STRING_OR_NUMBER, (token) => (/^-?\d{16,20}$/.test(token) ? `"${tag}${token}"` : token));
  if (tagged.length === text.length) return JSON.parse(text);
  // A reviver recurses, and so would fail on a deep value that JSON.parse itself takes.
  const root: JsonObject = { value: JSON.parse(tagged) };
  const holders = [root];
  for (const holder of holders) {
    for (const [key, value] of Object.entries(holder)) {
      if (typeof value === 'object' && value !== null) holders.push(value as JsonObject);
      else if (typeof value === 'string' && value.startsWith(tag))
        setOwn(holder, key, exactInteger(BigInt(value.slice(tag.length))));
    }
  }
  return root.value as Json;
}

/** Counts without parsing, so that a text can be refused before it fills the memory. */
export function holdsMoreValuesThan(limit: number, text: string): boolean {
  // Shortcut for the usual case: each key and value follows one of these characters, so few of them means few values.
  if (text.length <= 2 * limit || countOf(',[{', text, limit) < limit / 3) return false;
  const token = /"[^"\\]*(?:\\.[^"\\]*)*"?|[[{,]/g;
  let count = 0;
  while (count <= limit && token.test(text)) count++;
  return count > limit;
}

function countOf(characters: string, text: string, most: number): number {
  let count = 0;
  for (const character of characters) {
    for (let at = text.indexOf(character); at >= 0 && count <= most; at = text.indexOf(character, at + 1)) count++;
  }
  return count;
}

export function stringifyJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch {
    const tag = bigIntegerTag();
    const text = JSON.stringify(value, (_, item) => (typeof item === 'bigint' ? tag + item : item), indent);
    // `JSON.stringify` refuses a `bigint`, so each was written as a tagged string. This takes the tag and quotes off.
    return text.replace(new RegExp(`"${tag}(-?\\d+)"`, 'g'), '$1');
  }
}

/** Key-sorted, compact JSON: equal values give equal text. */
export function canonicalJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`;
  if (!isObject(value)) return typeof value === 'bigint' ? String(value) : JSON.stringify(value ?? null);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const members = keys.sort().map((key) => `${JSON.stringify(key)}:${canonicalJson(value[key])}`);
  return `{${members.join(',')}}`;
}

/** All values at a dotted path, which goes through every element of the lists on its way. */
export function valuesAlong(root: unknown, path: string): Json[] {
  return path
    .split('.')
    .reduce<Json[]>(
      (values, key) => values.flatMap((value) => [own(value, key) ?? []].flat() as Json[]),
      [root as Json],
    );
}
