// Finds the value that stands beside a sensitive name, as Kubernetes prints a variable or a header in an error: as JSON,
// as a Go struct or map, or in a diff, and perhaps escaped inside another string.
import type { Span } from './formats.ts';
import { isSecretAt } from './values.ts';
import { afterScheme, matchAt } from './words.ts';

const QUOTE = String.raw`(?:\\{0,15}["'])?`;
/** Between two members: a comma, a line break, and the marks of a diff. */
const GAP = String.raw`(?:[\s,+-]|\\{1,8}(?:[nrt]|u00a0)){1,200}`;
const NAME = String.raw`name${QUOTE}: {0,40}${QUOTE}([\w.-]{1,200})${QUOTE}`;
const NAMED = new RegExp(String.raw`(?<=^|\W|\\[nt]|\\u00a0)${NAME}`, 'gi');
/** A diff may have the new name between the old one and the value. `- value` begins the next entry of a list. */
const VALUE_KEY = new RegExp(
  String.raw`(?:${GAP}(?<=\+\s{1,80})${QUOTE}${NAME})?${GAP}(?!(?<=- )value)${QUOTE}value${QUOTE}: {0,40}`,
  'iy',
);
const OPENING_QUOTE = /(\\*)"/y;
const QUOTE_OR_END = /(?<!\\)(\\*)"|\n|$/g;
/** Go's diff cuts a long text into the parts that stay and those that change. */
const IN_PARTS = /strings\.Join\(\{(.*?)(?=\}, \\*"|$)/dsy;
const UNQUOTED = /(?![{[|>'\s]).+?(?=[ ,]valueFrom:|,?[\]}](?:[\s\]},:"\\]|$)| #|\\{1,8}n|$)/imy;

export function spansInPairs(text: string): Span[] {
  const spans: Span[] = [];
  let position = 0;
  for (const { 0: whole, 1: name = '', index } of text.matchAll(NAMED)) {
    if (index < position) continue;
    position = index + whole.length;
    // A diff has the old value and the new one.
    for (let key = matchAt(VALUE_KEY, text, position); key; key = matchAt(VALUE_KEY, text, position)) {
      const value = valueStartingAt(text, position + key[0].length);
      if (!value) break;
      const span: Span = [afterScheme(text, value.span[0]), value.span[1]];
      const written = text.slice(...span);
      if ([name, key[1] ?? name].some((one) => isSecretAt([one], written))) spans.push(span);
      position = value.end;
    }
  }
  return spans;
}

function valueStartingAt(text: string, start: number): { span: Span; end: number } | undefined {
  const opening = matchAt(OPENING_QUOTE, text, start);
  if (!opening) {
    const match = matchAt(IN_PARTS, text, start) ?? matchAt(UNQUOTED, text, start);
    const end = start + (match?.[0].length ?? 0);
    return match ? { span: match.indices?.[1] ?? [start, end], end } : undefined;
  }
  // Each level of escaping doubles the backslashes, and adds one before a quote.
  const escapes = opening[0].length - 1;
  const from = start + opening[0].length;
  for (let at = from; ; ) {
    const { 0: found, 1: backslashes, index } = matchAt(QUOTE_OR_END, text, at) as RegExpExecArray;
    at = index + found.length;
    if (backslashes === undefined) return { span: [from, index], end: index };
    if (backslashes.length % (2 * escapes + 2) === escapes) return { span: [from, at - 1 - escapes], end: at };
  }
}
