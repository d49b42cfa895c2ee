// Finds passwords that only their place in a function's call gives away, such as `db.auth("user", "SECRET")`.
import type { Span } from './formats.ts';
import { spansOf } from './formats.ts';
import { isPlainlyNoSecret, looksLikeSetting } from './values.ts';

const SKIPPED = String.raw`(?:\\?"[^"\n]{0,300}"|'[^'\n]{0,300}'|[\w$.]{1,100}(?:\([^()\n]{0,100}\)|\[[^\]\n]{0,100}\])?)\s{0,80},\s{0,80}`;
const LITERAL = String.raw`(?:\\"([^"\n]{1,500}?)\\"|"((?:[^"\\\n]|\\.){1,500})"|'((?:[^'\\\n]|\\.){1,500})')`;

const call = (names: string, skipped: number, end = '') =>
  new RegExp(String.raw`(?:${names})\(\s{0,80}(?:${SKIPPED}){${skipped}}${LITERAL}${end}`, 'dgi');

const CERTAIN = [
  call(
    'auth|auth ?= ?|authenticate|authentication|log_?in|sign_?in|credentials?|(?:change|update)_?(?:user_?)?password|add_?user|create_?account|simple_bind(?:_s)?|UserPassword',
    1,
  ),
  call(String.raw`getConnection|mysqli?(?:_p?connect)?|\bPDO|ldap_bind|createCredential`, 2),
  call(String.raw`(?:\bset|\bwith)_?(?:password|passphrase|secret_?key|api_?key)`, 0, String.raw`(?=\s{0,80}[).])`),
];
/** The only argument of these is as often a name, as in `auth("api")`. */
const LIKELY = call('auth|authenticate|log_?in|password|passphrase|token', 0, String.raw`(?=\s{0,80}\))`);

export function spansInCalls(text: string): Span[] {
  if (!text.includes('(')) return [];
  return [
    ...CERTAIN.flatMap((pattern) => spansOf(pattern, text)).filter((span) => !isPlainlyNoSecret(text.slice(...span))),
    ...spansOf(LIKELY, text).filter((span) => !looksLikeSetting(text.slice(...span))),
  ];
}
