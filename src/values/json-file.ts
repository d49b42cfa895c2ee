// Edits a values file that is JSON, so that it stays JSON.
import { ifPossible } from '../core/errors.ts';
import { isObject, isZero, type Json, type JsonObject, jsonEqual, own } from '../core/json.ts';
import * as onDemand from '../core/on-demand.cjs';
import { printable } from '../core/text.ts';

/** A file that holds nothing yet is known by its name. */
export function isJsonFile(source: string, file: string): boolean {
  const data = ifPossible(() => JSON.parse(source.trim() || '{}'));
  return isObject(data) && (!isZero(data) || /\.json$/i.test(file));
}

export function editedJson(source: string, from: JsonObject, to: JsonObject): string {
  const { modify, applyEdits } = onDemand.json();
  const indent = /^[ \t]+(?=")/m.exec(source)?.[0] ?? '  ';
  const isOneLine = !isZero(from) && !source.trim().includes('\n');
  const formattingOptions = isOneLine ? undefined : { insertSpaces: indent[0] === ' ', tabSize: indent.length };
  function edit(text: string, path: string[], before: Json | undefined, after: Json | undefined): string {
    if (jsonEqual(before, after)) return text;
    if (!isObject(before) || !isObject(after))
      return applyEdits(text, modify(text, path, after, { formattingOptions }));
    return Object.keys({ ...before, ...after }).reduce(
      (result, key) => edit(result, [...path, key], own(before, key), own(after, key)),
      text,
    );
  }
  return printable(edit(source.trim() ? source : '{}\n', [], from, to));
}
