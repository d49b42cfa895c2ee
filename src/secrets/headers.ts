// Keys in a list of HTTP headers, as in OTEL_EXPORTER_OTLP_HEADERS. Vendors give such a header any name.
import type { Span } from './formats.ts';
import { isPlainlyNoSecret, looksLikeSetting } from './values.ts';
import { afterScheme } from './words.ts';

const HEADER = /(?<![\w-])([\w-]{1,100})(?:=|: ?)((?:Bearer |Basic )?[^\s,;"']+)/dg;
const NAMED_LIST = /(?<![\w.-])([\w.-]{0,100}headers)["']?(?:\s{1,80}value)?[ \t]?[=:][ \t]*(.{1,2000})/dgi;
const SAYS_WHERE = /tenant|org|dataset|project|stream|env|name|type|encoding|version/i;

export const namesHeaders = (name: string) => /headers$/i.test(name);

/** `name` is that of the list. An exporter of telemetry sends headers for little else than to log in. */
export function spansInHeaders(name: string, list: string): Span[] {
  return [...list.matchAll(HEADER)].flatMap((match): Span[] => {
    const [start, end] = match.indices?.[2] ?? [0, 0];
    const span: Span = [afterScheme(list, start), end];
    const value = list.slice(...span);
    const isKey = /otlp/i.test(name)
      ? !isPlainlyNoSecret(value)
      : /^(?=.*[a-z])[\w+/%=.-]{12,}$/i.test(value) && !looksLikeSetting(value);
    return isKey && !SAYS_WHERE.test(match[1] ?? '') ? [span] : [];
  });
}

export function spansInNamedHeaders(text: string): Span[] {
  if (!/headers/i.test(text)) return [];
  return [...text.matchAll(NAMED_LIST)].flatMap(({ 0: whole, 1: name = '', 2: list = '', index }) => {
    const offset = index + whole.length - list.length;
    return spansInHeaders(name, list).map(([start, end]): Span => [offset + start, offset + end]);
  });
}
