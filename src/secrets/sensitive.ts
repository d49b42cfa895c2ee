// Recognises secrets by the names around them.

const SENSITIVE_WORD =
  /passw(or)?d|passphrase|secret|token|credential|(api|access|private|license|encryption|signing|master|account|client|routing|integration|shared)[-_. ]?key|authorization|requirepass|masterauth|connection[-_]?string|(^|[-_.])(pass|pwd|dsn|auth)$/i;
const CAMEL_CASE_ENDING = /[a-z](Pass|Pwd|Dsn|DSN)$/;
// These name, locate or configure a secret without holding it.
const REFERENCE =
  /(name|names|ref|refs|file|path|dir|url|uri|endpoint|namespace|type|mode|ttl|seconds|enabled|policy|selector)$|^existing|pullsecrets?$|^secrets$/i;

export function isSensitiveKey(key: string): boolean {
  return (SENSITIVE_WORD.test(key) || CAMEL_CASE_ENDING.test(key)) && !isReferenceKey(key);
}

export function isReferenceKey(key: string): boolean {
  return REFERENCE.test(key);
}

/** Whether a known secret can be told from ordinary words, and so be masked wherever it appears. */
export function isDistinctive(secret: string): boolean {
  return secret.length >= 8 || (secret.length >= 6 && /[a-z]/i.test(secret) && /[^a-z\s]/i.test(secret));
}

const PRIVATE_KEY = /(?<=-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----\s?)[^\s-](?:[^-]|-(?!----))*?(?=\s?-----END|$)/g;
const URL_PASSWORD = /(?<=:\/\/[^\s:/@]{0,200}:)[^\s/]{1,500}(?=@)/g;
const PASSWORD_HASH = /\$(?:apr1|2[abxy]|[156y]|argon2i?d?)\$[\w./$=,+]{16,}/g;
const SLACK_HOOK = /(?<=hooks\.slack\.com\/services\/)[\w/]+/g;
const ASSIGNED_NAME = /(?<![\w.-])([\w.-]{1,200})(?:\\?["'])?(?:[ \t]{0,8}=[ \t]{0,8}|:[ \t]{1,8}|(?<=["']):)/g;
const FLAG_NAME = /(?<![\w.-])--([\w.-]{1,200}) (?!-)/g;
// A line of two words, as in the configuration of Redis or Fluent Bit.
const DIRECTIVE_NAME = /^[ \t]{0,200}(\w[\w.-]{0,200})[ \t]{1,200}(?=[^\s=:]\S{0,500}[ \t\r]{0,200}$)/gm;
// Unquoted, a value runs to the end of the line: a password may hold spaces.
const VALUE = /\\"(.*?)\\"|"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|[|>][-+]?\n(( +).*(?:\n\5.*)*)|([^\s{[].*)/dy;
const WORD = /\S+/y;
// A variable, or a command that fetches the secret, as in a chart's notes.
const SHELL_REFERENCE = /"?\$(?:(?:[A-Z_][A-Z\d_]*|\{[A-Z_]\w*\}|\([A-Z_]\w*\))(?=["'\s]|$)|\((?:kubectl|oc|cat) )/y;

function isShellReference(text: string, start: number): boolean {
  SHELL_REFERENCE.lastIndex = start;
  return SHELL_REFERENCE.test(text);
}

/** The spans of a text that hold a secret by their context: `password=…`, a URL's password, a private key. */
export function secretSpans(text: string): [start: number, end: number][] {
  const spans: [number, number][] = [];
  for (const pattern of [PRIVATE_KEY, URL_PASSWORD, PASSWORD_HASH, SLACK_HOOK]) {
    for (const match of text.matchAll(pattern)) spans.push([match.index, match.index + match[0].length]);
  }
  let covered = 0;
  for (const match of text.matchAll(ASSIGNED_NAME)) {
    if (match.index < covered || !isSensitiveKey(match[1] ?? '')) continue;
    VALUE.lastIndex = match.index + match[0].length;
    const span = VALUE.exec(text)?.indices?.slice(1).find(Boolean);
    if (!span || /^(true|false|null|)$/.test(text.slice(...span)) || isShellReference(text, span[0])) continue;
    spans.push(span);
    covered = span[1];
  }
  for (const match of [...text.matchAll(FLAG_NAME), ...text.matchAll(DIRECTIVE_NAME)]) {
    const start = match.index + match[0].length;
    WORD.lastIndex = start;
    if (isSensitiveKey(match[1] ?? '') && WORD.test(text)) spans.push([start, WORD.lastIndex]);
  }
  return spans.filter(([start]) => !isShellReference(text, start));
}

/** Whether a secret that is an ordinary word, such as `postgres`, here merely forms part of a name. */
export function isWithinName(text: string, [start, end]: [number, number]): boolean {
  if (!/^[a-z]{1,12}$/.test(text.slice(start, end))) return false;
  const before = text.slice(Math.max(0, start - 300), start);
  return /[a-z]$|\b[A-Z][A-Za-z]+\/[a-z\d.:-]*$/.test(before) || /[a-z]/.test(text.charAt(end));
}
