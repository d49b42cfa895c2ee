// Works out a template without Helm, as far as names and conditions usually need: values, helpers and a few functions.
// `undefined` stands for what is not known, such as a random password, and `null` for what is not set.
import { isZero, type Json, type JsonObject, own } from '../core/json.ts';

/** Takes the place of what an action prints, where that is not known. */
export const NOT_KNOWN = '(not recorded)';

type Value = Json | undefined;
type Node = string | { code: string; branches?: Branch[] };
interface Branch {
  keyword: string;
  code: string;
  body: Node[];
}
interface Scope {
  dot: Value;
  variables: Map<string, { value: Value }>;
}

const ACTION = /\{\{(-\s)?([\s\S]*?)(?:(\s-)?\}\}|$)/;
const TOKEN = /"(?:[^"\\]|\\.)*"|`[^`]*`|[()|]|[^\s()|]+/g;
// A template may call itself, and a record is not to be trusted to end that.
const MOST_STEPS = 20_000;
const LONGEST_TEXT = 4_000;

function parse(text: string): Node[] {
  const root: Node[] = [];
  const open: Branch[][] = [];
  const pieces = text.split(ACTION);
  for (let at = 0; at < pieces.length; at += 4) {
    const body = open.at(-1)?.at(-1)?.body ?? root;
    const plain = pieces[at - 1] ? pieces[at]?.trimStart() : pieces[at];
    body.push((pieces[at + 1] ? plain?.trimEnd() : plain) ?? '');
    const action = pieces[at + 2]?.trim() ?? '';
    const [, isElse, keyword = '', code = ''] =
      /^(else\b)?\s*(?:(if|with|range|define|block|end)\b)?\s*([\s\S]*)/.exec(action) ?? [];
    if (isElse) open.at(-1)?.push({ keyword, code, body: [] });
    else if (keyword === 'end') open.pop();
    else if (keyword) {
      const branches = [{ keyword, code, body: [] }];
      body.push({ code, branches });
      open.push(branches);
    } else if (code && !code.startsWith('/*')) body.push({ code });
  }
  return root;
}

const indented = (width: Json, text: Json) => String(text).replace(/^/gm, ' '.repeat(Math.min(Number(width), 100)));
const printed = (value: Json) => (value === null ? '' : String(value));

/** These are called only with arguments that are all known. */
const FUNCTIONS: Record<string, (...values: Json[]) => Value> = {
  not: isZero,
  empty: isZero,
  eq: (first, ...others) => others.includes(first),
  ne: (first, second) => first !== second,
  contains: (part, text) => printed(text).includes(printed(part)),
  int: (value) => Number(value),
  lower: (text) => printed(text).toLowerCase(),
  quote: (text) => (text === null ? '' : JSON.stringify(printed(text))),
  trunc: (length, text) => printed(text).slice(0, Number(length)),
  trimSuffix: (end, text) => (end && printed(text).endsWith(`${end}`) ? `${text}`.slice(0, -`${end}`.length) : text),
  replace: (from, to, text) => printed(text).split(printed(from)).join(printed(to)),
  printf: (format, ...values) =>
    /%[^sdv]/.test(`${format}`) ? undefined : `${format}`.replace(/%./g, () => printed(values.shift() ?? null)),
  indent: indented,
  nindent: (width, text) => `\n${indented(width, text)}`,
};

/** `files` are the chart's templates. `lookup` answers that function. A block whose condition is not known is left out. */
export function outlineOf(
  path: string,
  files: Map<string, string>,
  root: JsonObject,
  lookup: (...values: Value[]) => Value,
): string {
  const helpers = new Map(
    [...files.values()]
      .filter((text) => /\bdefine\s+"/.test(text))
      .flatMap(parse)
      .flatMap((node) => (typeof node === 'string' ? [] : (node.branches ?? [])))
      .flatMap(({ keyword, code, body }) => (keyword === 'define' ? [[code.slice(1, -1), body] as const] : [])),
  );
  let steps = 0;
  const run = (body: Node[], dot: Value) => print(body, { dot, variables: new Map([['$', { value: dot }]]) });

  function call(name: string, values: Value[]): Value {
    const [first, second] = values;
    if (name === 'lookup') return lookup(...values);
    if (name === 'default') return second === undefined || !isZero(second) ? second : first;
    if (name === 'and' || name === 'or') {
      const deciding = values.find((value) => value === undefined || isZero(value) === (name === 'and'));
      return values.includes(deciding) ? deciding : values.at(-1);
    }
    if (name === 'include' || name === 'template') {
      const body = helpers.get(String(first));
      return body && run(body, second);
    }
    const isKnown = (value: Value) => value !== undefined && !(typeof value === 'string' && value.includes(NOT_KNOWN));
    const known = Object.hasOwn(FUNCTIONS, name) ? FUNCTIONS[name] : undefined;
    return (name.endsWith('indent') ? second !== undefined : values.every(isKnown))
      ? known?.(...(values as Json[]))
      : undefined;
  }

  function operand(token: string, { dot, variables }: Scope): Value {
    if (/^["`]/.test(token)) return token.includes('\\') ? undefined : token.slice(1, -1);
    if (/^(-?\d+|true|false)$/.test(token)) return /\d/.test(token) ? Number(token) : token === 'true';
    if (!/^[.$]/.test(token)) return undefined;
    const [head, ...keys] = token.split('.');
    const start = head ? variables.get(head)?.value : dot;
    const member = (value: Value, key: string) => {
      const found = own(value, key);
      return found !== undefined || value === undefined || value === root ? found : null;
    };
    return keys.filter(Boolean).reduce(member, start);
  }

  /** Takes `tokens` from the end, up to the closing bracket. */
  function pipeline(tokens: string[], scope: Scope): Value {
    let piped: Value[] = [];
    for (let token: string | undefined = '|'; token === '|'; ) {
      const name = /^(?!true$|false$)[a-z]/i.test(tokens.at(-1) ?? '') ? tokens.pop() : undefined;
      const values: Value[] = [];
      for (token = tokens.pop(); token && token !== '|' && token !== ')'; token = tokens.pop())
        values.push(token === '(' ? pipeline(tokens, scope) : operand(token, scope));
      const value = name ? call(name, [...values, ...piped]) : values.length === 1 ? values[0] : undefined;
      piped = [typeof value === 'string' && value.length > LONGEST_TEXT ? undefined : value];
    }
    return piped[0];
  }

  function evaluate(code: string, scope: Scope): { value: Value; isAssigned: boolean } {
    const [, name, declares, rest = ''] = /^(?:(\$\w+)\s*(:?)=)?([\s\S]*)/.exec(code) ?? [];
    const value = ++steps > MOST_STEPS ? undefined : pipeline((rest.match(TOKEN) ?? []).reverse(), scope);
    if (name && declares) scope.variables.set(name, { value });
    else if (name) Object.assign(scope.variables.get(name) ?? {}, { value });
    return { value, isAssigned: name !== undefined };
  }

  /** A block that is left out may have assigned to a variable. */
  function forget(branches: Branch[], scope: Scope): void {
    for (const node of branches.flatMap(({ body }) => body)) {
      if (typeof node === 'string') continue;
      Object.assign(scope.variables.get(/^(\$\w+)\s*=/.exec(node.code)?.[1] ?? '') ?? {}, { value: undefined });
      forget(node.branches ?? [], scope);
    }
  }

  function choose(branches: Branch[], outer: Scope): string {
    const scope = { ...outer, variables: new Map(outer.variables) };
    for (const { keyword, code, body } of branches) {
      if (keyword === 'define') return '';
      const value = keyword ? evaluate(code, scope).value : true;
      if (value !== undefined && isZero(value)) continue;
      if (value !== undefined && keyword !== 'range' && !`${value}`.includes(NOT_KNOWN))
        return print(body, keyword === 'with' ? { ...scope, dot: value } : scope);
      forget(branches, scope);
      // A block of whole lines leaves the lines around it intact.
      const [first] = body;
      return typeof first === 'string' && /^\s*\n/.test(first) ? `\n${NOT_KNOWN}\n` : NOT_KNOWN;
    }
    return '';
  }

  function print(body: Node[], scope: Scope): string {
    const texts = body.map((node) => {
      if (typeof node === 'string') return node;
      if (node.branches) return choose(node.branches, scope);
      const { value, isAssigned } = evaluate(node.code, scope);
      if (isAssigned) return '';
      if (value !== undefined && (value === null || typeof value !== 'object')) return printed(value);
      return /\bnindent\b/.test(node.code) ? `\n${NOT_KNOWN}` : NOT_KNOWN;
    });
    return texts.join('');
  }

  return run(parse(files.get(path) ?? ''), root)
    .split('\n')
    .filter((line) => line.trim() !== NOT_KNOWN)
    .join('\n');
}
