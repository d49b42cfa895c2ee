// A record keeps values as JSON, so Helm reads an integer of `--set` back as a float. A template then prints 12345678 as
// 1.2345678e+07, and `%d` or a comparison with an integer goes wrong for a number of any size.
import { storedDataOf } from '../compare/server-rewrites.ts';
import { isObject, type Json, stringifyJson } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';

const SMALLEST_WITH_EXPONENT = 1e6;
const NEEDS_AN_INTEGER = /%\d*d|\b(eq|ne|[gl][te]|until|kindIs|typeIs)\s/;
const CONVERTS = /\b(int|int64|float64|toString)\b/;

/** A list counts as one value. */
function keysOfNumbers(values: Json | undefined, counts: (value: number) => boolean, keys: string[] = []): string[][] {
  if (Array.isArray(values)) return values.some((item) => keysOfNumbers(item, counts).length > 0) ? [keys] : [];
  if (isObject(values))
    return Object.entries(values).flatMap(([key, value]) => keysOfNumbers(value, counts, [...keys, key]));
  return typeof values === 'number' && counts(values) ? [keys] : [];
}

export const keysOfIntegers = (values: Json | undefined) => keysOfNumbers(values, Number.isInteger);

/** Whether reusing the values may change what the template actions that `actions` gives make of a number. */
export function mayMisreadNumbers(values: Json | undefined, actions: () => string[]): boolean {
  if (keysOfNumbers(values, (value) => Math.abs(value) >= SMALLEST_WITH_EXPONENT).length > 0) return true;
  const names = new Set(keysOfIntegers(values).map((keys) => keys.at(-1)));
  const takesOne = (code: string) => code.split(/\W+/).some((word) => names.has(word));
  return (
    names.size > 0 && actions().some((code) => NEEDS_AN_INTEGER.test(code) && !CONVERTS.test(code) && takesOne(code))
  );
}

export const REUSED_AS_FLOAT = 'Helm reads an integer back as a float when it reuses the values';
export const GIVE_AS_TEXT = 'give it again with --set, or for good with --set-string';

function floatsIn(object: KubeObject): number {
  const secrets = object.kind === 'Secret' ? Object.values(storedDataOf(object)) : [];
  const texts = [stringifyJson(object), ...secrets.map((value) => Buffer.from(String(value), 'base64').toString())];
  return texts.join().match(/\b\d(\.\d+)?e\+\d\d\b|\(float64=/g)?.length ?? 0;
}

/** Whether the render prints a float where the record has none. */
export const isRespelled = ({ object, recorded }: { object: KubeObject; recorded?: KubeObject }) =>
  recorded !== undefined && recorded !== object && floatsIn(object) > floatsIn(recorded);
