// Secrets that their own form gives away, under any name. A pattern's first group, or else all of it, is the secret.
import { isReference } from './references.ts';

export type Span = [start: number, end: number];

const PRIVATE_KEYS = [
  /-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr])*(.*?)(?:(?:\s|\\+[nr]){0,200}-----END|$)/dgs,
  // The tail of a log may begin in the middle of a key.
  /^((?:[ \t]*[\w+/=]+\r?\n)+)[ \t]*-----END [A-Z\d ]{0,30}PRIVATE KEY/dg,
  /Private-Lines: \d+\r?\n((?:[ \t]*[\w+/=]+\r?\n)+)/dg,
  /AGE-SECRET-KEY-1\w+/dg,
  // The private parts of a JSON Web Key.
  /"(?:d|p|q|dp|dq|qi|k)\\?"\s*:\s*\\?"([\w-]{32,})/dg,
];

const VENDOR_PREFIXES = [
  'gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt|cbt)-|npm_|pypi-|dckr_pat_',
  'xox[abeprs]-|xapp-|[sr]k_(?:live|test)_|whsec_|SG\\.|shp(?:at|ss|ca)_|sk-(?:ant|proj)-|hf_',
  'hv[sbr]\\.|gl(?:sa|c)_|AIza|GOCSPX-|ya29\\.|do[opr]_v1_|tskey-|NRAK-|lin_api_|sntrys_',
];

const TOKENS = [
  new RegExp(`(?<![\\w-])(?:${VENDOR_PREFIXES.join('|')})(?=[\\w.-]{0,60}[A-Z\\d])[\\w.-]{15,}\\w`, 'dg'),
  /(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*/dg,
  /\$(?:apr1|2[abxy]|[156y]|argon2i?d?|pbkdf2[\w-]*)\$[\w./$=,+]{16,}|\{S?SHA\d*\}[\w+/=]{16,}|SCRAM-SHA-256\$[\w:$+/=]+/dg,
  /\b(?:Bearer|Basic) ((?=[\w.~+/-]{0,60}[\d=])[\w.~+/-]{12,}=*)/dg,
  /(?:hooks\.slack\.com\/(?:services|workflows|triggers)|discord(?:app)?\.com\/api\/webhooks|webhook\.office\.com\/webhookb2|hc-ping\.com)\/([\w/@-]+)/dg,
  /api\.telegram\.org\/bot([\w:-]+)/dg,
];

// An unescaped `@` is part of a password, unless a host follows it, or a query or another address comes before the next.
const HOST = /(?:[\w.-]{1,200}(?:\.[a-z]{2,20}|\.\d{1,3}|:\d{2,5})|localhost)[/?]/.source;
const AFTER_AT = String.raw`(?:@(?!${HOST})(?:(?!://|[?&;]\w{1,40}=)[^\s@"',]){0,100})`;

const ADDRESSES = [
  /:\/\/[^\s:/@]{0,200}:([^\s/]{1,500})@/dg,
  new RegExp(
    String.raw`://[^\s:/@]{0,200}:(?!\d{1,5}[/"',])([^\s@]{1,200}${AFTER_AT}{0,5}|${AFTER_AT}{1,5})@[\w-]`,
    'dg',
  ),
  // With no password, the user is a token unless it is a plain name.
  /:\/\/(?!(?:[A-Z]?[a-z]{1,16}\d?[._-]){0,3}[A-Z]?[a-z]{1,16}\d?@)([^\s:/@?#"',]{1,500})@(?!sha256:)/dg,
  // The DSN of Go's MySQL driver, and Oracle's.
  /(?<![^\s"'=(])[\w.-]{1,100}:(\S{1,200})@(?:tcp6?|unix)?\(/dg,
  /jdbc:oracle:\w+:\w+\/(\S{1,200})@/dg,
  /(?<![^\s"'=])\w{1,100}\/([^\s/@]{1,200})@(?:\/\/)?[\w.-]{1,200}:\d{4,5}[/:]\w/dg,
  /[?&](?:(?:sig|signature|X-(?:Amz|Goog)-Signature)=([^\s&"']+)|(?:key|code)=([^\s&"']{12,}))/dgi,
];

/** Languages and files that hold a password under no name. */
const STATEMENTS = [
  /\bIDENTIFIED (?:WITH \w+ )?BY (?:PASSWORD )?(?:'([^'\n]*)'|"([^"\n]*)")/dgi,
  /\blogin \S{1,100}\s{1,80}password (\S+)/dg,
  /^user \S{1,100} [^\n>]{0,200}>(\S+)/dgm,
  /\bstats auth [^\s:]{1,100}:(\S+)/dg,
  /(?:users|logins)(?:=|"?: )["']?(?!system:|arn:)[a-z][\w.@-]{0,100}:(?!\/\/)([^\s"']+)/dgi,
  // A login as many programs take it. An owner such as `root:wheel` has no digit, and a port no letter.
  /(?<![^\s"'=,])(?:admin(?:istrator)?|root|user)\d?:((?=[^\s"',]{0,80}\d)[a-z][^\s"',:/@]{5,80})/dgi,
  // Erlang's terms, PgBouncer's user list, Kafka's JAAS configuration, and a line of .pgpass.
  /\{\w{0,80}pass(?:word)?, *(?:<<)?"([^"\n]*)"/dg,
  /^"[\w.-]{1,100}" "([^"\s]+)"\r?$/dgm,
  /\buser_(?<=LoginModule[^;]{0,2000})[\w.@-]{1,100} ?= ?(?:\\"([^"\n]*?)\\"|"([^"\n]*)"|'([^'\n]*)'|([^\s;"']+))/dg,
  /^[\w.*-]{1,200}:(?:\d{2,5}|\*):[\w*-]{1,100}:[\w*-]{1,100}:(\S+)$/dgm,
];

export function spansOf(pattern: RegExp, text: string): Span[] {
  return [...text.matchAll(pattern)].map(spanOfMatch);
}

export function spanOfMatch({ indices = [] }: Pick<RegExpExecArray, 'indices'>): Span {
  return (indices.slice(1).find(Boolean) ?? indices[0]) as Span;
}

export function spansByFormat(text: string): Span[] {
  const keys = PRIVATE_KEYS.flatMap((pattern) => spansOf(pattern, text));
  const others = [...TOKENS, ...ADDRESSES, ...STATEMENTS].flatMap((pattern) => spansOf(pattern, text));
  return [...keys, ...others.filter((span) => !isReference(text.slice(...span)))];
}

/** DER spells a private key as a sequence that begins with the version 0 or 1, and a keystore with 3. */
export function isPrivateKeyDer(bytes: Buffer): boolean {
  const length = bytes[1] ?? 0;
  const content = bytes.subarray(length < 0x80 ? 2 : 2 + (length & 0x7f));
  return bytes[0] === 0x30 && content[0] === 2 && content[1] === 1 && (content[2] ?? 9) <= 3;
}
