// Finds the calls of `lookup` in a template's code.

const ARGUMENT = String.raw`(?:\([^()]*\)|[^\s()]+)`;
const NAME = String.raw`(?:"([^"]+)"|\([^()]*\)|[$.][\w.]+)`;
const LOOKUP = new RegExp(
  String.raw`(?<![\w.$"-])lookup\s+(?=["\x60$.(])(?:${ARGUMENT}\s+"(\w+)"(?:\s+${ARGUMENT}\s+${NAME})?)?`,
  'g',
);

export interface LookupCall {
  /** The call, as far as its arguments could be read. */
  text: string;
  /** Absent where the kind is computed, and so may be any. */
  kind?: string;
  /** The object's name, where it is spelled out. */
  name?: string;
}

export function lookupsIn(code: string): LookupCall[] {
  return [...code.matchAll(LOOKUP)].map(([text, kind, name]) => ({ text, kind, name }));
}

export const hasLookup = (code: string) => code.search(LOOKUP) >= 0;
