import { UserError } from '../../core/errors.ts';

/** A syntax error. Its message never quotes the text at fault, which may be a secret. */
export class YamlError extends UserError {
  readonly line: number;

  constructor(line: number, cause: string) {
    super(`line ${line}: ${cause}`);
    this.line = line;
  }
}

const BLOCK_PLAIN = /(?:[^ \t\n:]+|:(?=[^ \t\n])|[ \t]+(?=[^ \t\n#:]|:[^ \t\n]))+/y;
const FLOW_PLAIN = /(?:[^ \t\n:,?[\]{}]+|:(?=[^ \t\n])|[ \t]+(?=[^ \t\n#:,?[\]{}]|:[^ \t\n]))+/y;
const SPACES = / */y;
const WHITESPACE = /[ \t\n]*/y;
const BLOCK_HEADER = /[|>](?:([1-9])([-+])?|([-+])([1-9])?)?[ \t]*(?:#[^\n]*)?(?:\n|$)/y;
const QUOTED_SPECIALS = /\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|\n[ \t\n]*|.)|[ \t\n]+/gs;
const ESCAPES: Record<string, string> = {
  ...{ 0: '\0', a: '\x07', b: '\b', t: '\t', '\t': '\t', n: '\n', v: '\v', f: '\f', r: '\r', e: '\x1b' },
  ...{ ' ': ' ', '"': '"', "'": "'", '/': '/', '\\': '\\', N: '\x85', _: '\xa0', L: '\u2028', P: '\u2029' },
};

const countBreaks = (text: string) => text.split('\n').length - 1;

/** One line break between words reads as a space; each further one stays. */
function fold(whitespace: string): string {
  if (!whitespace.includes('\n')) return whitespace;
  return '\n'.repeat(countBreaks(whitespace) - 1) || ' ';
}

/** A position in one YAML document, and the reading of its scalars, as lenient as libyaml. */
export class Scanner {
  readonly text: string;
  private readonly firstLine: () => number;
  position = 0;
  lineStart = 0;
  /** Where the current line's first token starts. */
  private firstToken = -1;

  constructor(text: string, firstLine: () => number) {
    this.text = text;
    this.firstLine = firstLine;
  }

  get column(): number {
    return this.position - this.lineStart;
  }

  get atEnd(): boolean {
    return this.position >= this.text.length;
  }

  get atLineStart(): boolean {
    return this.position === this.firstToken;
  }

  get current(): string {
    return this.text.charAt(this.position);
  }

  get line(): number {
    return this.firstLine() + countBreaks(this.text.slice(0, this.position));
  }

  fail(cause: string): never {
    throw new YamlError(this.line, cause);
  }

  /** Whether `indicator` stands here by itself, as in `- ` or `: `. */
  atIndicator(indicator: string): boolean {
    if (this.current !== indicator) return false;
    const next = this.text.charAt(this.position + 1);
    return next === ' ' || next === '\n' || next === '' || next === '\t';
  }

  /** Consumes what the sticky `pattern` matches here. */
  take(pattern: RegExp): string {
    const start = this.position;
    this.position = this.endOf(pattern, start);
    return this.text.slice(start, this.position);
  }

  /** What the sticky `pattern` matches here. Consumes nothing. */
  match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.position;
    return pattern.exec(this.text);
  }

  /** Consumes `matched`, which reaches to the first token of the next line. */
  skipLine(matched: string, nextIndent: number): void {
    this.position += matched.length;
    this.firstToken = this.position;
    this.lineStart = this.position - nextIndent;
  }

  private endOf(pattern: RegExp, start: number): number {
    pattern.lastIndex = start;
    return pattern.test(this.text) ? pattern.lastIndex : start;
  }

  private endOfLine(start: number): number {
    const end = this.text.indexOf('\n', start);
    return end < 0 ? this.text.length : end;
  }

  skipBlanks(): void {
    while (this.current === ' ' || this.current === '\t') this.position++;
  }

  skipToToken(inFlow = false): void {
    if (this.atLineStart) return;
    if (this.position !== this.lineStart) this.skipBlanks();
    for (;;) {
      if (this.position === this.lineStart) {
        this.position = this.endOf(SPACES, this.position);
        if (this.current === '\t') this.skipIndentingTabs(inFlow);
        this.firstToken = this.position;
      }
      if (this.current === '#') this.position = this.endOfLine(this.position);
      if (this.current !== '\n') return;
      this.lineStart = ++this.position;
    }
  }

  private skipIndentingTabs(inFlow: boolean): void {
    this.skipBlanks();
    if (!inFlow && !'\n#'.includes(this.current)) this.fail('a tab is used for indentation; use spaces');
  }

  plainLine(inFlow: boolean): string {
    return this.take(inFlow ? FLOW_PLAIN : BLOCK_PLAIN);
  }

  /** Adds to `first` the following lines that are indented beyond `parentIndent`. */
  continuePlain(first: string, parentIndent: number, inFlow: boolean): string {
    for (let value = first; ; ) {
      const next = this.endOf(WHITESPACE, this.position);
      const lineStart = this.text.lastIndexOf('\n', next - 1) + 1;
      if (lineStart <= this.position || next - lineStart <= parentIndent || this.text[next] === '#') return value;
      const end = this.endOf(inFlow ? FLOW_PLAIN : BLOCK_PLAIN, next);
      if (end === next) return value;
      value += fold(this.text.slice(this.position, next)) + this.text.slice(next, end);
      this.position = end;
      this.lineStart = lineStart;
    }
  }

  quoted(): string {
    const double = this.current === '"';
    const end = double ? this.closingDoubleQuote() : this.closingSingleQuote();
    if (end < 0) this.fail('a quoted string is never closed');
    const raw = this.text.slice(this.position + 1, end);
    const lastBreak = raw.lastIndexOf('\n');
    let value = raw;
    if (!double) value = (lastBreak < 0 ? raw : raw.replace(/[ \t\n]+/g, fold)).replaceAll("''", "'");
    else if (lastBreak >= 0 || raw.includes('\\')) value = raw.replace(QUOTED_SPECIALS, (part) => this.unescape(part));
    if (lastBreak >= 0) this.lineStart = this.position + lastBreak + 2;
    this.position = end + 1;
    return value;
  }

  private closingSingleQuote(): number {
    let end = this.text.indexOf("'", this.position + 1);
    while (end >= 0 && this.text[end + 1] === "'") end = this.text.indexOf("'", end + 2);
    return end;
  }

  private closingDoubleQuote(): number {
    for (let end = this.position; ; ) {
      end = this.text.indexOf('"', end + 1);
      let backslashes = 0;
      while (this.text[end - 1 - backslashes] === '\\') backslashes++;
      if (end < 0 || backslashes % 2 === 0) return end;
    }
  }

  private unescape(part: string): string {
    if (part[0] !== '\\') return fold(part);
    if (part[1] === '\n') return '\n'.repeat(countBreaks(part) - 1);
    if (part.length === 2) return ESCAPES[part.charAt(1)] ?? this.fail('a quoted string has an unknown escape');
    const code = Number.parseInt(part.slice(2), 16);
    return code <= 0x10ffff ? String.fromCodePoint(code) : this.fail('a quoted string has an invalid Unicode escape');
  }

  blockScalar(parentIndent: number): string {
    BLOCK_HEADER.lastIndex = this.position;
    const header = BLOCK_HEADER.exec(this.text) ?? this.fail('only a comment may follow the | or > of a block');
    const folded = this.current === '>';
    const chomping = header[2] ?? header[3];
    const increment = Number(header[1] ?? header[4] ?? 0);
    this.position = BLOCK_HEADER.lastIndex;
    const indent = increment ? Math.max(parentIndent, 0) + increment : this.detectIndent(parentIndent);
    let value = '';
    let breaks = 0;
    let previousFolds = false;
    while (!this.atEnd) {
      const content = Math.min(this.endOf(SPACES, this.position), this.position + indent);
      const end = this.endOfLine(content);
      if (end > content) {
        if (content - this.position < indent) break;
        const folds = folded && this.text[content] !== ' ' && this.text[content] !== '\t';
        value += folds && previousFolds ? '\n'.repeat(breaks - 1) || ' ' : '\n'.repeat(breaks);
        value += this.text.slice(content, end);
        previousFolds = folds;
        breaks = 0;
      }
      if (end < this.text.length) breaks++;
      this.position = Math.min(end + 1, this.text.length);
    }
    this.lineStart = this.position;
    if (chomping === '+') return value + '\n'.repeat(breaks);
    return chomping === '-' || value === '' || breaks === 0 ? value : `${value}\n`;
  }

  private detectIndent(parentIndent: number): number {
    let widest = Math.max(parentIndent + 1, 1);
    for (let start = this.position; ; ) {
      const end = this.endOf(SPACES, start);
      widest = Math.max(widest, end - start);
      if (this.text[end] !== '\n') return widest;
      start = end + 1;
    }
  }
}
