import { stringifyJson } from '../core/json.ts';
import { printable } from '../core/text.ts';

/** Any result as JSON or YAML. */
export async function asData(value: unknown, format: 'json' | 'yaml'): Promise<string> {
  if (format === 'json') return `${printable(stringifyJson(value, 2))}\n`;
  const { stringify } = await import('yaml');
  // Quoted wherever a YAML 1.1 reader, such as Helm's, would take text for something else.
  return printable(stringify(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 }));
}
