// Finds the value that a sensitive variable falls back to, as in `${DB_PASSWORD:-SECRET}` or `env.TOKEN || 'SECRET'`.
import type { Span } from './formats.ts';
import { sensitivityOf } from './names.ts';
import { isSecretValue } from './values.ts';

const GAP = String.raw`[ \t]{0,20}`;
const LITERAL = String.raw`(?<quote>\\?["'\x60])(?<value>(?:(?!\k<quote>)(?:\\.|[^\\\n])){0,500})\k<quote>`;
const QUOTED_NAME = String.raw`\\?["'](?<name>[\w.-]{1,100})\\?["']`;
const UP_TO_BRACE = String.raw`(?<quote>["']?)(?<value>(?:[^{}\n]|\{[^{}\n]{0,200}\}){1,500}?)\k<quote>\}`;
const OR = String.raw`(?:\|\|=?|\?\?=?|\?:|\bor\b|\|${GAP}(?:default|d)\b${GAP}\(?|\.(?:orElse|getOrElse|unwrap_or)\()`;

const FALLBACKS = [
  // The shell, Spring and Log4j. `${A:0:4}` is a substring, and `${secret:path}` asks a provider. A lookahead lets them nest.
  String.raw`\$\{(?=(?:env[:.]|sys:)?(?!secrets?:[^-=])(?<name>[\w.-]{1,100}):(?![?+]| ?-?\d{1,2}:| -?\d|\d{1,2}\})(?:[-=]|(?![-=]))${UP_TO_BRACE})`,
  String.raw`\$\{(?=(?<name>[A-Z_\d]{1,100})[-=]${UP_TO_BRACE})`,
  // `getenv("A", "x")`, and the same in a Go template.
  String.raw`(?:[eE]nv|[gG]et|fetch|[pP]roperty|config)\w{0,20}(?:\(${GAP}| )${QUOTED_NAME}(?:${GAP},| )${GAP}(?:default\w{0,10}${GAP}[=:]${GAP})?${LITERAL}`,
  String.raw`${QUOTED_NAME}[\])]{0,2}${GAP}${OR}${GAP}${LITERAL}`,
  String.raw`(?<![\w-])(?<name>\w{1,100})${GAP}${OR}${GAP}${LITERAL}`,
  String.raw`\bdefault ${LITERAL} \(?(?:\w{0,10}env \\?"|\$?(?:\w{0,100}\.){0,10})(?<name>\w{1,100})(?![\w.])`,
].map((source) => new RegExp(source, 'dg'));

const OTHER_VARIABLE = /^\$(\d|\{\d\}|[a-z]+)$/;

export function spansOfFallbacks(text: string): Span[] {
  return FALLBACKS.flatMap((pattern) => [...text.matchAll(pattern)])
    .filter(
      ({ groups: { name = '', value = '' } = {} }) =>
        isSecretValue(sensitivityOf(name), value) && !OTHER_VARIABLE.test(value) && !/^(""|'')$/.test(value),
    )
    .map(({ indices }) => indices?.groups?.value as Span);
}
