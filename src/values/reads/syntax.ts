// Go's template language, as far as it takes to see where values go. Helm has accepted the text, so nothing is checked.
import { ifPossible } from '../../core/errors.ts';

export type Term =
  | { kind: 'text'; text: string }
  /** A function's name, a number, `true`, `false` or `nil`. */
  | { kind: 'word'; word: string }
  /** `base` is `.`, a variable, or what stands in parentheses. */
  | { kind: 'chain'; base: string | Pipeline; fields: string[] };

export interface Pipeline {
  variables: string[];
  /** With `=`, and not `:=`. */
  reassigns: boolean;
  commands: Term[][];
}

export interface Branch {
  kind: 'if' | 'with' | 'range';
  pipeline: Pipeline;
  body: TemplateNode[];
  otherwise: TemplateNode[];
}

export type TemplateNode = { kind: 'text'; text: string } | { kind: 'action'; pipeline: Pipeline } | Branch;

export interface ParsedTemplate {
  body: TemplateNode[];
  definitions: Map<string, TemplateNode[]>;
}

const COMMENT = /\s*\/\*[\s\S]*?\*\//y;
const NAME = String.raw`[\p{L}\p{N}_]`;
const TOKEN = new RegExp(
  String.raw`\s+-\}\}|\s*(?:\}\}|"(?:[^"\\]|\\.)*"|\x60[^\x60]*\x60|'(?:[^'\\]|\\.)*'|\)(?:\.${NAME}+)*|:=|[(|,=]|[-+$.\d][.\p{L}\p{N}_]*|${NAME}+|\S)`,
  'uy',
);

/** Text, or the tokens of one action. */
type Piece = string | string[];

function piecesOf(source: string): Piece[] {
  const pieces: Piece[] = [];
  let [at, trimsNext] = [0, false];
  while (at < source.length) {
    const found = source.indexOf('{{', at);
    const start = found < 0 ? source.length : found;
    const trimsLast = /^\{\{-\s/.test(source.slice(start, start + 4));
    const text = trimsNext ? source.slice(at, start).trimStart() : source.slice(at, start);
    pieces.push(trimsLast ? text.trimEnd() : text);
    COMMENT.lastIndex = start + (trimsLast ? 3 : 2);
    TOKEN.lastIndex = start + (trimsLast ? 3 : 2);
    if (COMMENT.test(source)) TOKEN.lastIndex = COMMENT.lastIndex;
    const tokens: string[] = [];
    let token = TOKEN.exec(source)?.[0].trimStart();
    for (; token && token !== '}}' && token !== '-}}'; token = TOKEN.exec(source)?.[0].trimStart()) tokens.push(token);
    pieces.push(tokens);
    [at, trimsNext] = [token ? TOKEN.lastIndex : source.length, token === '-}}'];
  }
  return pieces.filter(({ length }) => length > 0);
}

export function parseTemplate(source: string): ParsedTemplate {
  const pieces = piecesOf(source).reverse();
  const definitions = new Map<string, TemplateNode[]>();

  /** The nodes up to an `end` or `else`, and the tokens of that action. */
  function block(): [TemplateNode[], string[]] {
    const nodes: TemplateNode[] = [];
    for (let piece = pieces.pop(); piece; piece = pieces.pop()) {
      if (typeof piece === 'string') {
        nodes.push({ kind: 'text', text: piece });
        continue;
      }
      const [keyword, ...rest] = piece;
      if (keyword === 'end' || keyword === 'else') return [nodes, piece];
      if (keyword === 'define' || keyword === 'block') definitions.set(unquoted(rest[0] ?? ''), block()[0]);
      if (keyword === 'if' || keyword === 'with' || keyword === 'range') nodes.push(branch(keyword, rest));
      else if (keyword === 'template' || keyword === 'block') nodes.push(call(rest));
      else if (keyword !== 'define') nodes.push({ kind: 'action', pipeline: pipelineOf(piece) });
    }
    return [nodes, []];
  }

  function branch(kind: Branch['kind'], tokens: string[]): Branch {
    const [body, [closing, chained, ...rest]] = block();
    const elseBranch = () => (chained ? [branch(chained as Branch['kind'], rest)] : block()[0]);
    const otherwise = closing === 'else' ? elseBranch() : [];
    return { kind, pipeline: pipelineOf(tokens), body, otherwise };
  }

  return { body: block()[0], definitions };
}

/** `template NAME PIPELINE` reads what `include NAME (PIPELINE)` reads. */
function call([name = '', ...argument]: string[]): TemplateNode {
  return { kind: 'action', pipeline: pipelineOf(['include', name, '(', ...argument, ')']) };
}

/** Takes its tokens off the list, up to a closing parenthesis. */
function pipelineOf(tokens: string[]): Pipeline {
  const operator = tokens[1] === ',' ? 3 : 1;
  const declares = tokens[operator] === ':=' || tokens[operator] === '=';
  const declaration = declares ? tokens.splice(0, operator + 1) : [];
  const commands: Term[][] = [[]];
  while (tokens.length > 0 && !tokens[0]?.startsWith(')')) {
    const token = tokens.shift() as string;
    if (token === '|') commands.push([]);
    else commands.at(-1)?.push(termOf(token, tokens));
  }
  return { variables: declaration.filter((token) => token[0] === '$'), reassigns: declaration.includes('='), commands };
}

function termOf(token: string, following: string[]): Term {
  if (token === '(') {
    const base = pipelineOf(following);
    return { kind: 'chain', base, fields: following.shift()?.split('.').slice(1) ?? [] };
  }
  if (/^["`]/.test(token)) return { kind: 'text', text: unquoted(token) };
  if (!/^[.$]/.test(token)) return { kind: 'word', word: token };
  const [base, ...fields] = token.split('.');
  return { kind: 'chain', base: base || '.', fields: fields.filter(Boolean) };
}

function unquoted(token: string): string {
  return (
    (token[0] === '"' && token.includes('\\') ? ifPossible(() => JSON.parse(token)) : undefined) ?? token.slice(1, -1)
  );
}
