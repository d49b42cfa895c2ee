// Flux's post-build substitution, which works on an object's YAML text. The forms are those of envsubst in fluxcd/pkg.
import { UserError } from '../../core/errors.ts';
import { goPattern } from '../../core/go-pattern.ts';
import { escapeRegExp } from '../../core/text.ts';

export type Variables = Map<string, string>;
export type OnExpansion = (value: string, result: string) => unknown;

const NAME = /(#?)([\p{L}\p{Nd}_]+)/uy;
const OPERATOR = /:[-=?+]|=|:|[,^]{1,2}|\/[/#%]?|##?|%%?|(?=\})/y;
const DEFAULTING = /^(:[-=?+]|=)$/;
const MOST_NESTED = 50;

/** `isStrict`: a variable that is not set, and has no default, is an error. */
export function substitute(text: string, variables: Variables, isStrict: boolean, onExpansion?: OnExpansion): string {
  let at = 0;

  function take(pattern: RegExp): RegExpExecArray {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    // The text may be a Secret's, so it is not quoted.
    if (!match) throw new UserError('a dollar sign and a brace begin no valid variable; double the dollar sign');
    at = pattern.lastIndex;
    return match;
  }

  /** Text and variables, up to one of the characters in `ends`. */
  function upTo(ends: string, escapes: string[], depth: number): string {
    let result = '';
    while (at < text.length && !ends.includes(text.charAt(at))) {
      const pair = text.slice(at, at + 2);
      const isPair = pair === '${' || escapes.includes(pair);
      at += isPair ? 2 : 1;
      result += pair === '${' ? expand(depth + 1) : pair.charAt(isPair ? 1 : 0);
    }
    return result;
  }

  function expand(depth: number): string {
    if (depth > MOST_NESTED) throw new UserError('variables are nested too deeply');
    const [, length, name = ''] = take(NAME);
    const [operator] = take(length ? /(?=\})/y : OPERATOR);
    const escapes = operator.startsWith('/') ? ['$$', '\\/', '\\\\'] : [];
    const separator = operator.startsWith('/') ? '/' : operator === ':' ? ':' : '';
    const first = upTo(separator === '/' ? '/' : `${separator}}`, escapes, depth);
    const second = separator && text[at] === separator && take(/[/:]+/y) ? upTo('}', escapes, depth) : undefined;
    take(/\}/y);
    if (isStrict && !variables.has(name) && !DEFAULTING.test(operator))
      throw new UserError(`the variable ${name} is not set; set it, give it a default, or double the dollar sign`);
    const value = variables.get(name) ?? '';
    if (length) return String(Buffer.byteLength(value));
    const result = applied(operator, value, first, second);
    onExpansion?.(value, result);
    return result;
  }

  return text.includes('$') ? upTo('', ['$$'], 0) : text;
}

function applied(operator: string, value: string, first: string, second = ''): string {
  switch (operator) {
    case ',':
    case ',,':
      return value.replace(operator === ',' ? /^./su : /^.*/su, (part) => part.toLowerCase());
    case '^':
    case '^^':
      return value.replace(operator === '^' ? /^./su : /^.*/su, (part) => part.toUpperCase());
    case ':':
      return substring(value, first, second);
    case '/':
      return value.replace(first, () => second);
    case '//':
      return value.replaceAll(first, () => second);
    case '/#':
      return second && value.startsWith(first) ? second + value.slice(first.length) : value;
    case '/%':
      return second && value.endsWith(first) ? value.slice(0, value.length - first.length) + second : value;
    case '#':
    case '##':
    case '%':
    case '%%':
      return trimmed(value, first, operator);
    default:
      return value || first;
  }
}

function substring(value: string, position: string, length: string): string {
  if (![position, length || '0'].every((number) => /^[-+]?\d+$/.test(number))) return value;
  const start = Number(position) < 0 ? Math.max(0, value.length + Number(position)) : Number(position);
  return value.slice(start, length ? start + Number(length) : undefined);
}

function trimmed(value: string, glob: string, operator: string): string {
  const source = glob.replace(/\[[^\]]+\]|\\?./gs, (part) =>
    part === '*' ? '.*' : part === '?' ? '.' : /^\[./s.test(part) ? part : escapeRegExp(part.slice(-1)),
  );
  const pattern = goPattern(`(?s)^${source}$`);
  const isSuffix = operator.startsWith('%');
  const lengths = Array.from({ length: value.length }, (_, index) => index + 1);
  const cut = (operator.length > 1 ? lengths.reverse() : lengths).find((length) =>
    pattern?.test(isSuffix ? value.slice(-length) : value.slice(0, length)),
  );
  return cut === undefined ? value : isSuffix ? value.slice(0, -cut) : value.slice(cut);
}
