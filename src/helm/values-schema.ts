// What a chart's values.schema.json makes Helm read: it follows every reference, to files and to the web.
import { ifPossible } from '../core/errors.ts';
import { type Json, parseJson, stringAt } from '../core/json.ts';
import { decodeText } from '../core/text-file.ts';

export const VALUES_SCHEMA = 'values.schema.json';
/** The address under which Helm compiles every schema. */
const OWN_ADDRESS = `file:///${VALUES_SCHEMA}`;
/** Helm has these built in. */
const DRAFT = /^https?:\/\/json-schema\.org\/(draft-0[467]\/|draft\/20(19-09|20-12)\/)?schema$/;
const REFERENCES = ['$ref', '$dynamicRef', '$recursiveRef', '$schema'];

export function addressesReadBy(schema: Buffer): string[] {
  const parsed = ifPossible(() => parseJson(decodeText(schema)));
  return addressesIn(parsed, OWN_ADDRESS).filter((address) => address !== OWN_ADDRESS && !DRAFT.test(address));
}

/** `base` is what a relative reference starts from. */
function addressesIn(schema: Json | undefined, base: string): string[] {
  if (typeof schema !== 'object' || schema === null) return [];
  const resolved = (reference: string, from: string) => URL.parse(reference, from)?.href.replace(/#.*/, '') ?? from;
  const here = resolved(stringAt(schema, '$id') ?? '', base);
  const named = REFERENCES.flatMap((key) => stringAt(schema, key) ?? [])
    .filter((reference) => !reference.startsWith('#'))
    .map((reference) => resolved(reference, here));
  return [...named, ...Object.values(schema).flatMap((part) => addressesIn(part, here))];
}
