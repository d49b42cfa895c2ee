// Helm follows the references in values.schema.json, also to the files of this machine.
import { ifPossible, UserError } from '../../core/errors.ts';
import { type Json, parseJson, stringAt } from '../../core/json.ts';
import { decodeText } from '../../core/text-file.ts';
import type { ChartFiles } from '../../helm/chart-files.ts';

/** The address under which Helm compiles every schema. */
const OWN_ADDRESS = 'file:///values.schema.json';
const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef', '$schema'];

export function refuseSchemasThatReadFiles(files: ChartFiles): void {
  for (const [name, content] of files) {
    const schema = name.endsWith('values.schema.json') ? ifPossible(() => parseJson(decodeText(content))) : undefined;
    const [file] = filesNamedIn(schema, OWN_ADDRESS);
    if (file) throw new UserError(`the chart's ${name} refers to ${file}, which lies outside the checkout`);
  }
}

/** `base` is what a relative reference starts from. */
function filesNamedIn(schema: Json | undefined, base: string): string[] {
  if (typeof schema !== 'object' || schema === null) return [];
  const resolved = (reference: string, from: string) => URL.parse(reference, from)?.href.replace(/#.*/, '') ?? from;
  const here = resolved(stringAt(schema, '$id') ?? '', base);
  const named = REFERENCES.flatMap((key) => stringAt(schema, key) ?? [])
    .filter((reference) => !reference.startsWith('#'))
    .map((reference) => resolved(reference, here));
  return [
    ...named.filter((address) => address.startsWith('file:') && address !== OWN_ADDRESS),
    ...Object.values(schema).flatMap((part) => filesNamedIn(part, here)),
  ];
}
