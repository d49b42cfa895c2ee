// Finds secrets by the name in front of them: in scripts, logs, INI and properties files, and servers' own formats.
import { cached } from '../core/collections.ts';
import type { Span } from './formats.ts';
import { spanOfMatch } from './formats.ts';
import type { Sensitivity } from './names.ts';
import { mayNameAToken, namesAWebhook, namesUsers, sensitivityOf } from './names.ts';
import { isSecretByFormUnder, isSecretValue, looksLikeSetting } from './values.ts';

// `name=`, `name: `, `"name" :`, `['name'] =`, `name =>`, `'name', `, and `name ` as in a flag or a directive.
const NAME =
  /(?<![\w.-])(-{0,2})([a-zA-Z_][\w.-]{0,200})(\\{0,3}["']\]?)?([ \t]{0,80}(?:=>|:=|[=:])[ \t]{0,80}|, ?(?=\\?["'])|[ \t]{1,80})/g;
const QUOTED = /\\"(.*?)\\"|''([^'\n]+)''|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'/dy;
const BLOCK = /[|>][-+]?\r?\n(( +)[^\r\n]*(?:\r?\n\2[^\r\n]*)*)/dy;
/** A list, or ODBC's braces. */
const BRACKETED = /\[([^\]\n]*)|(?<==)\{([^{}\n]*)\}/dy;
// In a file of lines a password may hold spaces, so it ends only where the next setting or a comment begins.
const REST_OF_LINE = /(?:\\\r?\n|[^\r\n])*?(?=[ ;,&][ \t]?[\w.-]{1,80}=|[ \t]#|[ \t]{0,80}(?:\r?\n|$))/dy;
const WORD =
  /\$(?:\(.{0,500}?\)|\{.{0,500}?\})(?=[\s"']|$)|\{\{.{0,500}?\}\}|\S{0,300}?(?=[;,&][\w. -]{1,40}=|\\?["'](?:[\s,;)\]}]|$)|[;,)\]}]?(?:\s|$)|\\n)/dy;
const LONGEST_WORD = 300;
const AUTHORIZATION_SCHEME = /(?:Bearer|Basic|Token|ApiKey|Splunk) +/y;
const LINE_START = /(?:^|\n)[ \t#;/-]*$/;
const LINE_END = /["']?[ \t;]*(?:\r?\n|$)/y;

export function matchAt(pattern: RegExp, text: string, position: number): RegExpExecArray | null {
  pattern.lastIndex = position;
  return pattern.exec(text);
}

function spanAt(pattern: RegExp, text: string, position: number): Span | undefined {
  const match = matchAt(pattern, text, position);
  return match ? spanOfMatch(match) : undefined;
}

/** The scheme of an Authorization header is no secret. */
export function afterScheme(text: string, position: number): number {
  return position + (matchAt(AUTHORIZATION_SCHEME, text, position)?.[0].length ?? 0);
}

export function spansByWords(text: string): Span[] {
  const spans: Span[] = [];
  const sensitivities = new Map<string, Sensitivity>();
  for (const match of text.matchAll(NAME)) {
    const name = match[2] ?? '';
    const sensitivity =
      match.index < (spans.at(-1)?.[1] ?? 0) ? 'none' : cached(sensitivities, name, () => sensitivityInText(name));
    const value = sensitivity !== 'none' && valueAfter(text, match, sensitivity);
    const span: Span | false | undefined = value && [afterScheme(text, value[0]), value[1]];
    if (!span) continue;
    const written = text.slice(...span);
    const isAssigned = match[1] || match[4]?.trim();
    if (!(isAssigned && isSecretByFormUnder(name, written)) && !isSecretValue(sensitivityOf(name), written)) continue;
    spans.push(
      span[1] - match.index - match[0].length === LONGEST_WORD
        ? [span[0], (spanAt(/\S*/dy, text, span[1]) as Span)[1]]
        : span,
    );
  }
  return spans;
}

/** Under some names that are not sensitive, the form of the value decides. */
function sensitivityInText(name: string): Sensitivity {
  const own = sensitivityOf(name);
  return own === 'none' && [namesUsers, namesAWebhook, mayNameAToken].some((fits) => fits(name)) ? 'suspect' : own;
}

function valueAfter(text: string, match: RegExpExecArray, sensitivity: Sensitivity): Span | undefined {
  const [whole, dashes, name = '', quote, separator = ''] = match;
  const start = match.index + whole.length;
  const before = text.slice(Math.max(0, match.index - 200), match.index);
  const startsLine = LINE_START.test(before);
  const quoted = spanAt(QUOTED, text, start);
  const word = quoted ?? spanAt(WORD, text, afterScheme(text, start));
  // A very long word is followed to its end only once it is known to be a secret.
  const value: Span = word ?? [afterScheme(text, start), start + LONGEST_WORD];
  const [written, endsLine] = [text.slice(...value), matchAt(LINE_END, text, value[1]) !== null];
  if (/(\$\{?|\{\{ *)$/.test(before) || (text[start] === '{' && separator !== '=')) return undefined;

  // An argument list, or `define('NAME', 'value')`.
  if (separator.startsWith(','))
    return quote && (dashes || /\(\s*["']$/.test(before)) && !written.startsWith('--') ? quoted : undefined;
  if (!separator.trim()) {
    if (quote || /^([-<>|&]|value:)/i.test(written)) return undefined;
    if (dashes || (startsLine && endsLine)) return value;
    // In a sentence, the word after "password" is seldom one, and that after "secret" is a name.
    if (sensitivity !== 'secret' || /^secret$/i.test(name)) return undefined;
    return (quoted && /pass/i.test(name)) || !looksLikeSetting(written) ? value : undefined;
  }
  // Without a space it may be an image's tag, a port or part of an ARN. Go prints a map like that too.
  if (
    separator === ':' &&
    !quote &&
    !quoted &&
    (!(startsLine || /(map\[|\{\w+:)[^\]}]*$/.test(before)) || /^\d{2,5}$|^\//.test(written))
  )
    return undefined;
  // An error leads from what failed to why: "getting credentials: exec: not found".
  if (separator === ': ' && !quoted && !startsLine && !endsLine && /^[A-Za-z]?[a-z]*:?$/.test(written))
    return undefined;
  const isShell = separator === '=' && (dashes || name === name.toUpperCase());
  return (
    quoted ??
    spanAt(BRACKETED, text, start) ??
    spanAt(BLOCK, text, start) ??
    (startsLine && !isShell ? spanAt(REST_OF_LINE, text, start) : value)
  );
}
