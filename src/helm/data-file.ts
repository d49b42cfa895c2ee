import { stringifyJson } from '../core/json.ts';
import { privateFolder } from '../core/private-folder.ts';
import { printable } from '../core/text.ts';

/** A private file that Helm reads as YAML, which allows no raw control characters. */
export function dataFile(data: unknown): string {
  return privateFolder().write('data.json', printable(stringifyJson(data)));
}
