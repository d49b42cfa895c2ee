import { interruptibly } from '../core/computing.ts';
import { stringifyJson } from '../core/json.ts';
import { printable } from '../core/text.ts';

/** Any result as JSON or YAML. */
export async function asData(value: unknown, format: 'json' | 'yaml'): Promise<string> {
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
