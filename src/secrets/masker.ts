import { cached } from '../core/collections.ts';
import { canonicalJson, type Json, type JsonObject, jsonEqual } from '../core/json.ts';
import type { FieldPath, ListElement } from '../manifest/field-path.ts';
import { formatPath } from '../manifest/field-path.ts';
import { spansInArguments } from './commands.ts';
import { withoutDumps } from './dumps.ts';
import { isInSecretData, isSecretField, programBefore, spansByPlace, spansInKey, variableAt } from './fields.ts';
import type { Span } from './formats.ts';
import { isWithinName } from './known-secrets.ts';
import { LearnedSecrets, scalarsAndKeysIn } from './learned-secrets.ts';
import { differingTexts, replacementsOf } from './replacements.ts';
import { flagBefore, SECRET_SECTIONS, secretSpans } from './spans.ts';
import { isSecretAt, looksLikeSetting } from './values.ts';

export const MASK = '(masked)';
export const MASK_CHANGED = '(masked, changed)';

const MOST_TEXTS_REMEMBERED = 5000;
const PRIVATE_KEY_START = /^-----BEGIN.*PRIVATE KEY[ A-Z]*-----$/;
const WHOLE_VALUE = /[^\s"'\\:,=()[\]{}]+(?:=+(?!\w))?/g;
/** What follows the name of an object in Helm's and the server's errors. */
const NAMES_OBJECT = /^" (with kind|is invalid)/;

interface ValueChange {
  path: FieldPath;
  from?: Json;
  to?: Json;
  inSecret?: boolean;
}

/** Gives what is shown in place of a secret. */
type Hide = (secret: string) => string;
const hideWithMask: Hide = () => MASK;

/** Takes the secrets of a run out of everything that is shown: those that it has learned, and whatever looks like one. */
export class Masker extends LearnedSecrets {
  private readonly spansByLooks = new Map<string, Span[]>();
  /** While a change is masked: by text, what stands in the place of the other side's secrets. */
  private readonly replacements = new Map<string, Span[]>();
  /** By a variable's name: the literals that stand in the place of its `secretKeyRef`. */
  private readonly literals = new Map<string, Set<string>>();
  /** A masker that learns nothing. */
  private blank: Masker | undefined;

  protected textsMaskedIn(kind: string, content: JsonObject): string[] {
    const texts: string[] = [];
    this.blank ??= new Masker();
    this.blank.value(kind, [], content, (text) => {
      texts.push(text);
      return MASK;
    });
    return texts;
  }

  /** Learns what a change has in the place of a secret, for output that shows more of the object than the change. */
  learnChange(kind: string, { path, from, to, inSecret }: ValueChange): void {
    if (!this.enabled || kind === 'Secret') return;
    const variable = variableAt(path);
    if (inSecret && variable !== undefined) {
      for (const literal of [from, to].flatMap((value) => scalarsAndKeysIn(value ?? null))) {
        cached(this.literals, variable, () => new Set()).add(literal);
        if (!looksLikeSetting(literal)) this.learnSecret(literal);
      }
    } else {
      this.learnReplacements(from, to);
      this.replacements.clear();
    }
  }

  /** For Helm's errors. A template that fails may quote any value, before it is known where that would have gone. */
  templateError(text: string): string {
    if (!this.enabled || !text.trim()) return text;
    this.readWritten();
    return replaceSpans(text, [...this.knownSpans(text), ...this.givenSpans(text), ...secretSpans(text)]);
  }

  /**
   * Shortens and masks what Helm, Flux or the server says of a failed write. The server quotes whole values, so a short
   * secret is masked where it is a whole one.
   */
  failure(message: string): string {
    const text = withoutDumps(message);
    if (!this.enabled) return text;
    this.readWritten();
    return this.text(text).replace(WHOLE_VALUE, (value, start: number, masked: string) => {
      if (!this.isShortSecret(value)) return value;
      const end = start + value.length;
      return NAMES_OBJECT.test(masked.slice(end, end + 20)) ? value : MASK;
    });
  }

  /** Masks known secrets alone. For our own sentences, where a word like "secret" introduces none, and names must stay. */
  knownSecrets(text: string): string {
    if (!this.enabled) return text;
    return replaceSpans(
      text,
      this.knownSpans(text).filter((span) => !isWithinName(text, span)),
    );
  }

  /** A key of the map at `path`. */
  private key(path: FieldPath, text: string, hide = hideWithMask): string {
    if (!this.enabled) return text;
    const generated = spansInKey(path, text);
    return replaceSpans(text, [...generated, ...this.knownSpans(text)], generated.length > 0 ? hide : hideWithMask);
  }

  /** Masks known secrets and whatever looks like one. For others' text: data, logs, and other programs' errors. */
  text(text: string, hide?: Hide, byPlace: Span[] = []): string {
    return this.textInObject(text, hide, [...byPlace, ...this.inputSpans(text)]);
  }

  private textInObject(text: string, hide?: Hide, byPlace: Span[] = []): string {
    if (!this.enabled) return text;
    const replaced = this.replacements.get(text) ?? [];
    return replaceSpans(
      text,
      [...byPlace, ...replaced, ...this.knownSpans(text), ...this.cachedSecretSpans(text)],
      hide,
    );
  }

  /** Cached, because schemas and labels repeat the same texts many times. */
  private cachedSecretSpans(text: string): Span[] {
    if (this.spansByLooks.size > MOST_TEXTS_REMEMBERED) this.spansByLooks.clear();
    return cached(this.spansByLooks, text, () => secretSpans(text));
  }

  /** The path of a change. Field names stay: a Secret that holds the word "replicas" does not make it one. */
  path(path: FieldPath): string {
    const mask = (text: string, above: FieldPath = []) => (/^[a-z]{1,15}$/.test(text) ? text : this.key(above, text));
    const maskKey = (value: Json) => (mask(String(value)) === String(value) ? value : mask(String(value)));
    const maskElement = ({ keys, index, item }: ListElement) => ({
      index,
      item: keys || index !== undefined ? null : maskKey(item),
      keys: keys && Object.fromEntries(Object.entries(keys).map(([key, value = null]) => [key, maskKey(value)])),
    });
    return formatPath(
      path.map((step, at) => (typeof step === 'string' ? mask(step, path.slice(0, at)) : maskElement(step))),
    );
  }

  /**
   * The two values of a change in an object of `kind`. They still differ after masking. `others` are further versions of
   * the value, whose secrets these two may have replaced.
   */
  change(kind: string, { path, from, to, inSecret }: ValueChange, others: Json[] = []): { from?: Json; to?: Json } {
    const inData = SECRET_SECTIONS.includes(path.at(-1) as string) ? ['data'] : ['data', ''];
    const mask = (value: Json, hide?: Hide) =>
      inSecret ? this.value('Secret', inData, value, hide) : this.value(kind, path, value, hide);
    if (this.enabled && !inSecret && kind !== 'Secret') {
      this.learnReplacements(from, to);
      for (const other of others) for (const side of [from, to]) this.learnReplacements(other, side);
    }
    const shown = maskedSides(from, to, mask);
    this.replacements.clear();
    return shown;
  }

  private learnReplacements(from: Json | undefined, to: Json | undefined): void {
    const found = [...differingTexts(from, to)]
      .flatMap(([first, second]): [string, string][] => [
        [first, second],
        [second, first],
      ])
      .map(([text, other]) => {
        const secrets: Span[] = this.isWholeSecret(text) ? [[0, text.length]] : this.knownSpans(text);
        return { other, spans: replacementsOf(secrets, text, other) };
      });
    for (const { other, spans } of found) {
      cached(this.replacements, other, () => []).push(...spans);
      for (const span of spans) if (!looksLikeSetting(other.slice(...span))) this.learnSecret(other.slice(...span));
    }
  }

  /** A value at `path` in an object of `kind`; with no path, a whole object or a release's values. */
  value(kind: string, path: FieldPath, value: Json, hide = hideWithMask): Json {
    if (!this.enabled || value === null) return value;
    if (typeof value !== 'object') return this.scalar(kind, path, value, hide);
    // YAML reads an unquoted `{abc}` as a map, whose key is then the secret.
    if (isInSecretData(kind, path) && (path.length > 1 || Array.isArray(value))) return hide(canonicalJson(value));
    return Array.isArray(value) ? this.list(kind, path, value, hide) : this.map(kind, path, value, hide);
  }

  private scalar(kind: string, path: FieldPath, value: Json, hide: Hide): Json {
    const text = String(value);
    const isHelmValue = kind === '';
    const isSecret =
      this.isWholeSecret(text) ||
      this.literals.get(variableAt(path) ?? '')?.has(text) ||
      isSecretField(kind, path, value) ||
      (isHelmValue && this.wentIntoSecret(text));
    if (isSecret) return hide(text);
    const masked = this.textInObject(text, hide, spansByPlace(path, text));
    return masked === text ? value : masked;
  }

  private list(kind: string, path: FieldPath, items: Json[], hide: Hide): Json {
    // A private key may be written line by line.
    const keyStart = items.findIndex((item) => PRIVATE_KEY_START.test(String(item).trim()));
    const words = items.map((item) => (typeof item === 'object' ? '' : String(item)));
    const inArguments = spansInArguments(words, programBefore(path));
    return items.map((item, index) => {
      if (inArguments[index]?.length && !isSecretField(kind, path, item))
        return this.textInObject(String(item), hide, inArguments[index]);
      const isInKey = keyStart >= 0 && index > keyStart;
      const isSecret = isInKey || isSecretAt([flagBefore(items[index - 1], item) ?? ''], String(item));
      return isSecret && typeof item !== 'object'
        ? hide(String(item))
        : this.value(kind, [...path, { index, item }], item, hide);
    });
  }

  private map(kind: string, path: FieldPath, value: JsonObject, hide: Hide): Json {
    // An object inside another, as in a Template or a chart's `extraObjects`, is masked as what it is.
    const embedded = value.kind === 'Secret' && path.length > 0;
    const counts = new Map<string, number>();
    // Keys that are masked alike are numbered, or the map would lose all but one.
    const numbered = (key: string) => {
      const count = (counts.get(key) ?? 0) + 1;
      counts.set(key, count);
      return count > 1 ? `${key} ${count}` : key;
    };
    const entries = Object.entries(value).map(([key, item = null]) => [
      numbered(
        kind === '' && item === null && !looksLikeSetting(key) && this.wentIntoSecret(key)
          ? MASK
          : this.key(path, key, hide),
      ),
      embedded ? this.value('Secret', [key], item, hide) : this.value(kind, [...path, key], item, hide),
    ]);
    return Object.fromEntries(entries);
  }
}

function maskedSides(from: Json | undefined, to: Json | undefined, mask: (value: Json, hide?: Hide) => Json) {
  if (from === undefined) return to === undefined ? {} : { to: mask(to) };
  if (to === undefined) return { from: mask(from) };
  const earlier = new Set<string>();
  const before = mask(from, (secret) => {
    earlier.add(secret);
    return MASK;
  });
  const after = mask(to, (secret) => (earlier.has(secret) ? MASK : MASK_CHANGED));
  // Secrets that only swapped places would otherwise look unchanged.
  return { from: before, to: jsonEqual(before, after) ? mask(to, () => MASK_CHANGED) : after };
}

function replaceSpans(text: string, spans: Span[], hide = hideWithMask): string {
  const merged: Span[] = [];
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    const last = merged.at(-1);
    if (last && start <= last[1]) last[1] = Math.max(last[1], end);
    else merged.push([start, end]);
  }
  const pieces = merged.map(
    ([start, end], index) => text.slice(merged[index - 1]?.[1] ?? 0, start) + hide(text.slice(start, end)),
  );
  return pieces.join('') + text.slice(merged.at(-1)?.[1] ?? 0);
}
