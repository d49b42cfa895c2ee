import { interruptibly } from '../core/computing.ts';
import { stringifyJson } from '../core/json.ts';
import { printable } from '../core/text.ts';
import { resolvePlain } from '../manifest/yaml/resolve.ts';

/** Any result as JSON or YAML. */
export async function asData(value: unknown, format: 'json' | 'yaml'): Promise<string> {
  if (format === 'json') return `${printable(stringifyJson(value, 2))}\n`;
  const yaml = await import('yaml');
  return interruptibly(() => asYaml(value, yaml));
}

function asYaml(value: unknown, { Document, visit }: typeof import('yaml')): string {
  // Quoted wherever a YAML 1.1 reader, or Helm's own dialect, would take text for something else.
  const document = new Document(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, node) {
      const text = node.value;
      if (typeof text === 'string' && (resolvePlain(text) !== text || printable(text) !== text))
        node.type = 'QUOTE_DOUBLE';
    },
  });
  return printable(document.toString({ lineWidth: 0 }));
}

export const DATA_FORMATS = ['text', 'json', 'yaml'] as const;
export type DataFormat = (typeof DATA_FORMATS)[number];
