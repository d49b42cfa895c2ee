// A record keeps values as JSON, so Helm reads an integer of `--set` back as a float. A template then prints 12345678 as
// 1.2345678e+07.
import { storedDataOf } from '../compare/server-rewrites.ts';
import { isObject, type Json, stringifyJson } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';

const SMALLEST_WITH_EXPONENT = 1e6;

/** The keys of the numbers that may be printed differently once the values are reused. A list counts as one value. */
export function keysOfLargeNumbers(values: Json | undefined, keys: string[] = []): string[][] {
  if (Array.isArray(values)) return values.some((item) => keysOfLargeNumbers(item).length > 0) ? [keys] : [];
  if (isObject(values))
    return Object.entries(values).flatMap(([key, value]) => keysOfLargeNumbers(value, [...keys, key]));
  return typeof values === 'number' && Math.abs(values) >= SMALLEST_WITH_EXPONENT ? [keys] : [];
}

export const REUSED_AS_FLOAT = 'Helm prints a large number with an exponent once it reuses the values';
export const GIVE_AS_TEXT = 'give it again with --set, or for good with --set-string';

function exponentsIn(object: KubeObject): number {
  const secrets = object.kind === 'Secret' ? Object.values(storedDataOf(object)) : [];
  const texts = [stringifyJson(object), ...secrets.map((value) => Buffer.from(String(value), 'base64').toString())];
  return texts.join().match(/\b\d(\.\d+)?e\+\d\d\b/g)?.length ?? 0;
}

/** Whether the render has a number with an exponent where the record has none. */
export const isRespelled = ({ object, recorded }: { object: KubeObject; recorded?: KubeObject }) =>
  recorded !== undefined && recorded !== object && exponentsIn(object) > exponentsIn(recorded);
