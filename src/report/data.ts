import { interruptibly } from '../core/interruptible.ts';
import { stringifyJson } from '../core/json.ts';
import { printable } from '../core/text.ts';
import type { Outputs } from './outputs.ts';

/** A command's result as JSON or YAML. It compiles only with the output's name, as in `asData<'list'>(...)`. */
export function asData<Name extends keyof Outputs = never>(
  result: Outputs[Name],
  format: 'json' | 'yaml',
): Promise<string> {
  return serialized(result, format);
}

/** Any value as JSON or YAML. */
export async function serialized(value: unknown, format: 'json' | 'yaml'): Promise<string> {
  if (format === 'json') return `${printable(stringifyJson(value, 2))}\n`;
  const [{ Document }, { quoteAmbiguous }] = await Promise.all([import('yaml'), import('../manifest/yaml/quoting.ts')]);
  return interruptibly(() => {
    // Quoted wherever a YAML 1.1 reader, or Helm's own dialect, would take text for something else.
    const document = new Document(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
    quoteAmbiguous(document);
    return printable(document.toString({ lineWidth: 0 }));
  });
}

export const DATA_FORMATS = ['text', 'json', 'yaml'] as const;
export type DataFormat = (typeof DATA_FORMATS)[number];
