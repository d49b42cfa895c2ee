// The secrets that a run has seen, in every spelling that a template or a program gives them.
import { isUtf8 } from 'node:buffer';
import { cached, unique } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import type { Span } from './formats.ts';
import { isDistinctive } from './values.ts';

const SHORTEST = 6;
const BASE64_TOKEN = /[A-Za-z\d+/]{8,}={0,2}/g;

/** Finds all known secrets in one pass over a text, however many there are. */
export class KnownSecrets {
  private readonly spellings = new Set<string>();
  private readonly lengthsByStart = new Map<string, Set<number>>();

  add(secret: string): void {
    for (const spelling of everySpellingOf(secret)) this.addSpelling(spelling);
  }

  delete(secret: string): void {
    for (const spelling of everySpellingOf(secret)) this.spellings.delete(spelling);
    this.lengthsByStart.clear();
    for (const spelling of this.spellings) this.addSpelling(spelling);
  }

  private addSpelling(spelling: string): void {
    this.spellings.add(spelling);
    cached(this.lengthsByStart, spelling.slice(0, SHORTEST), () => new Set()).add(spelling.length);
  }

  /** A base64 token that holds a secret goes whole, because its digits do not end where the secret does. */
  spansIn(text: string): Span[] {
    if (this.spellings.size === 0) return [];
    const spans = this.spelledIn(text);
    const spelled = new Set(spans.map(String));
    for (const { 0: token, index } of text.matchAll(BASE64_TOKEN)) {
      const [span, bytes]: [Span, Buffer] = [[index, index + token.length], Buffer.from(token, 'base64')];
      if (isUtf8(bytes) && !spelled.has(String(span)) && this.spansIn(bytes.toString()).length > 0) spans.push(span);
    }
    return spans;
  }

  private spelledIn(text: string): Span[] {
    const spans: Span[] = [];
    for (let start = 0; start + SHORTEST <= text.length; start++) {
      for (const length of this.lengthsByStart.get(text.slice(start, start + SHORTEST)) ?? []) {
        const end = start + length;
        if (end > text.length || !this.spellings.has(text.slice(start, end)) || isInsideWord(text, [start, end]))
          continue;
        spans.push([start, end + (/^=*/.exec(text.slice(end, end + 2))?.[0].length ?? 0)]);
      }
    }
    return spans;
  }
}

const everySpellingOf = (secret: string) =>
  unique([secret, secret.trim(), asGoFloat(secret)])
    .filter(isDistinctive)
    .flatMap(spellingsOf);

/** To a template, a number from a values file is a float, and from a million on it prints so: `8.3920174e+07`. */
export function asGoFloat(secret: string): string {
  return /^-?[1-9]\d{6,}(\.\d+)?$/.test(secret)
    ? Number(secret)
        .toExponential()
        .replace(/\+(\d)$/, '+0$1')
    : secret;
}

function spellingsOf(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  const url = encodeURIComponent(Buffer.from(secret).toString());
  const hex = (sign: string) => sign.charCodeAt(0).toString(16);
  return [
    secret,
    json,
    url,
    Buffer.from(secret).toString('base64').replace(/=+$/, ''),
    // Go escapes more: these are `toJson` and `urlquery`.
    json.replace(/[&<>]/g, (sign) => `\\u00${hex(sign)}`),
    url.replace(/[!'()*]/g, (sign) => `%${hex(sign).toUpperCase()}`).replaceAll('%20', '+'),
  ];
}

/** A Secret's value as it is, and with the escapes undone that a template may have put on its parts. */
export function readingsOf(content: string): string[] {
  const undoing = (pattern: RegExp, undo: (escaped: string) => string, text = content) =>
    text.replace(pattern, (escaped) => ifPossible(() => undo(escaped)) ?? escaped);
  return unique([
    content,
    undoing(/\\(u[\da-f]{4}|.)/gi, (escaped) => JSON.parse(`"${escaped}"`)),
    undoing(/(%[\da-f]{2})+/gi, decodeURIComponent, content.replaceAll('+', ' ')),
    undoing(BASE64_TOKEN, (run) => Buffer.from(run, 'base64').toString()),
    content.replaceAll("''", "'"),
  ]);
}

const isOrdinaryWord = (text: string, span: Span) => /^[a-z]{1,12}$/.test(text.slice(...span));

/** `postgres` is not in `postgresql`. */
function isInsideWord(text: string, span: Span): boolean {
  return isOrdinaryWord(text, span) && /[a-z]/.test(text.charAt(span[0] - 1) + text.charAt(span[1]));
}

/** Whether a secret that is an ordinary word here merely forms part of an object's name. */
export function isWithinName(text: string, span: Span): boolean {
  return (
    isOrdinaryWord(text, span) && /\b[A-Z][A-Za-z]+\/[a-z\d.:-]*$/.test(text.slice(Math.max(0, span[0] - 300), span[0]))
  );
}
