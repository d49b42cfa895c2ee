import { once } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { Json } from '../../core/json.ts';
import { Parser } from './parser.ts';
import type { Scalar } from './resolve.ts';
import { YamlError } from './scanner.ts';

export interface YamlDocument {
  value: Json;
  /** The document's text, without its separator. */
  text: string;
  line(): number;
}

export interface YamlOptions {
  onWarning?: (message: string) => void;
  onRepeatedKey?: () => void;
  /** Reads a scalar that has no quotes, in place of Helm's rules. */
  resolve?: (text: string) => Scalar;
  /** Helm reads a document's first node and ignores what follows it. For any other source that is an error. */
  storedByHelm?: boolean;
}

// Helm splits by pattern: any `---` that starts a line, even with text directly behind it.
const SEPARATOR = /\n(?:---[ \t]*|\.\.\.(?=\s|$))/g;
const DIRECTIVES = /^(?:(?:%(?:YAML|TAG) |#).*\n|\n)*$/;
const CONTROL_CHARACTER = /[^\t\n\x20-\uffff]/;

/** Reads the documents of a stream in Helm's dialect, leaving out the empty ones. */
export function parseDocuments(source: string, options: YamlOptions = {}): YamlDocument[] {
  const text = (source.includes('\r') ? source.replace(/\r\n?/g, '\n') : source).replace(/^\ufeff/, '');
  const lineAt = lineFinder(text);
  const control = text.search(CONTROL_CHARACTER);
  if (control >= 0) throw new YamlError(lineAt(control), 'a control character is not allowed in YAML');
  const budget = { expanded: 0, values: 0 };
  const documents: YamlDocument[] = [];
  for (const [start, end] of documentSpans(text)) {
    const piece = text.slice(start, end).replace(/^(\n?)\ufeff/, '$1');
    if (piece.startsWith('%') && DIRECTIVES.test(piece)) continue;
    const parser: Parser = new Parser(
      piece,
      () => lineAt(start),
      budget,
      (key) => {
        options.onRepeatedKey?.();
        options.onWarning?.(`line ${lineAt(start + scanner.position)}: key "${key}" is repeated; the last wins`);
      },
      options.resolve,
    );
    const { scanner } = parser;
    for (;;) {
      scanner.skipToToken();
      const offset = start + scanner.position;
      const value = parser.root();
      if (value !== null) documents.push({ value, text: piece, line: () => lineAt(offset) });
      // JSON objects may follow one another, as jq prints them.
      if (scanner.current !== '{' || text[offset] !== '{') break;
    }
    if (scanner.atEnd) continue;
    if (!options.storedByHelm) scanner.fail('this line does not continue the document; check its indentation');
    options.onWarning?.(`line ${scanner.line}: the rest of this document is ignored, as Helm ignores it`);
  }
  return documents;
}

/** Reads a file that holds one document, naming the file in any error. */
export function parseYaml(source: string, name: string): Json {
  const [first, second] = withSourceName(name, () => parseDocuments(source));
  if (second) throw new UserError(`${name}: line ${second.line()}: expected one document, but another starts here`);
  return first?.value ?? null;
}

export function withSourceName<T>(name: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw error instanceof YamlError ? new UserError(`${name}: ${error.message}`, { cause: error }) : error;
  }
}

function documentSpans(text: string): [number, number][] {
  const spans: [number, number][] = [];
  let start = 0;
  // The extra line break lets a separator on the first line match, and makes each index point at the separator in
  // `text`.
  for (const separator of `\n${text}`.matchAll(SEPARATOR)) {
    spans.push([start, separator.index]);
    start = separator.index + separator[0].length - 1;
  }
  spans.push([start, text.length]);
  return spans;
}

function lineFinder(text: string): (offset: number) => number {
  const lineEnds = once(() => {
    const ends: number[] = [];
    for (let end = text.indexOf('\n'); end >= 0; end = text.indexOf('\n', end + 1)) ends.push(end);
    return ends;
  });
  return (offset) => {
    const ends = lineEnds();
    let [low, high] = [0, ends.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((ends[middle] as number) < offset) low = middle + 1;
      else high = middle;
    }
    return low + 1;
  };
}
