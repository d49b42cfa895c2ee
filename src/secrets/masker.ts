import { cached, unique } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import {
  canonicalJson,
  isObject,
  type Json,
  type JsonObject,
  jsonEqual,
  listAt,
  own,
  parseJson,
  stringAt,
  stringifyJson,
} from '../core/json.ts';
import type { FieldPath, ListElement } from '../manifest/field-path.ts';
import { formatPath, type PathStep } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { holdsCopyOfObject } from '../manifest/object.ts';
import { spansInArguments, spansInRecordedCommand } from './commands.ts';
import { withoutDumps } from './dumps.ts';
import type { Span } from './formats.ts';
import { GivenValues, holdsEveryLine, searchableText } from './given-values.ts';
import { namesHeaders, spansInHeaders } from './headers.ts';
import { inputsOfSecrets } from './inputs.ts';
import { asGoFloat, isWithinName, KnownSecrets, readingsOf } from './known-secrets.ts';
import { namesAnIdentity } from './names.ts';
import { doubtfulWordsIn } from './plain-words.ts';
import { differingTexts, replacementsOf } from './replacements.ts';
import { flagBefore, SECRET_SECTIONS, secretSpans } from './spans.ts';
import { isDistinctive, isPlainlyNoSecret, isSecretAt, isSwitch, looksLikeSetting } from './values.ts';

export const MASK = '(masked)';
const UNQUOTED_COLLECTION = /^[{[]([^"'\n]{1,200})[}\]]$/;
const CHANGE_CAUSE = 'kubernetes.io/change-cause';
const MOST_TEXTS_REMEMBERED = 5000;
const MOST_TOKENS_REMEMBERED = 1000;
const WHOLE_VALUE = /[^\s"'\\:,=()[\]{}]+(?:=+(?!\w))?/g;
/** What follows the name of an object in Helm's and the server's errors. */
const NAMES_OBJECT = /^" (with kind|is invalid)/;
export const MASK_CHANGED = '(masked, changed)';

interface ValueChange {
  path: FieldPath;
  from?: Json;
  to?: Json;
  inSecret?: boolean;
}

/** Gives what is shown in place of a secret. */
type Hide = (secret: string) => string;
const hideWithMask: Hide = () => MASK;

/** Learns the secrets of a run, and takes them out of everything that is shown. */
export class Masker {
  showSecrets = false;
  private readonly known = new KnownSecrets();
  private readonly given = new GivenValues();
  /** Helm values that a function may have turned into a Secret. An object that shows one proves that guess wrong. */
  private readonly inputs = new Set<string>();
  private readonly inputsInText = new KnownSecrets();
  /** The whole values of Secrets, which may be files. */
  private readonly contents = new Set<string>();
  /** The contents that were read since the last search for given values. */
  private readonly unsearched = new Set<string>();
  private readonly tokens = new Set<string>();
  private readonly wholeValues = new Set<string>();
  /** Secrets that are too short to search for in any text. */
  private readonly short = new Set<string>();
  /** What objects have masked, but is too short or too ordinary to search for. A Helm value that equals it is masked. */
  private readonly maskedWords = new Set<string>();
  private readonly looks = new Map<string, Span[]>();
  /** While a change is masked: by text, what stands in the place of the other side's secrets. */
  private readonly replacements = new Map<string, Span[]>();
  /** By a variable's name: the literals that stand in the place of its `secretKeyRef`. */
  private readonly literals = new Map<string, Set<string>>();
  private blank: Masker | undefined;
  private allContents: string | undefined;
  /** Learning is put off until something is shown, since most runs show nothing. */
  private unread: (() => void)[] = [];

  /** The objects that an error may quote, by what holds them. They are let go with it, since most runs show no error. */
  private readonly written = new WeakMap<object, KubeObject[]>();
  private readonly holders = new Set<WeakRef<object>>();
  private readonly lostHolders = new FinalizationRegistry<WeakRef<object>>((holder) => this.holders.delete(holder));

  private get enabled(): boolean {
    return !this.showSecrets;
  }

  learnSecret(secret: string): void {
    this.known.add(secret);
  }

  /** Only the latest tokens are kept, since a watch is given new ones for as long as it runs. */
  learnToken(token: string): void {
    this.learnSecret(token);
    this.tokens.delete(token);
    const [oldest = ''] = this.tokens.add(token);
    if (this.tokens.size > MOST_TOKENS_REMEMBERED && this.tokens.delete(oldest)) this.known.delete(oldest);
  }

  /**
   * Learns a value that is secret by its origin. One that is too short to search for is masked where it is a whole
   * value.
   */
  learnWhole(value: string): void {
    this.learnSecret(value);
    if (value.length > 2 && !isSwitch(value)) this.wholeValues.add(value).add(asGoFloat(value));
  }

  /** Learns the data of the Secrets among `objects`. */
  learnObjects(objects: Iterable<KubeObject | undefined>): void {
    for (const object of objects) {
      if (object?.kind === 'Secret' && this.enabled) this.unread.push(() => this.readSecret(object));
    }
  }

  /** What is masked in `objects` is learned before a failure is shown, for as long as `holder` is in use. */
  learnWritten(holder: object, objects: KubeObject[]): void {
    if (!this.enabled || this.written.has(holder)) return;
    const reference = new WeakRef(holder);
    this.written.set(holder, objects);
    this.holders.add(reference);
    this.lostHolders.register(holder, reference);
  }

  private readWritten(): void {
    this.learnPending();
    for (const reference of this.holders) {
      const holder = reference.deref();
      for (const object of (holder && this.written.get(holder)) ?? [])
        if (mayHoldSecretInField(object)) this.readObject(object);
    }
    this.holders.clear();
  }

  /**
   * Learns what is masked in those of `objects` that hold a changed Helm value, before the values are shown. Of a value
   * that none holds, as under a mistyped key, only its looks can tell where it was meant to go.
   */
  learnUsesOf(changes: { from?: Json; to?: Json }[], objects: KubeObject[]): void {
    const values = changes.flatMap(({ from = null, to = null }) => [from, to]);
    const texts = leavesOf(values).filter((text) => text.length > 2 && !isPlainlyNoSecret(text));
    if (!this.enabled || texts.length === 0) return;
    const spellings = unique(texts).map((text) => ({
      text,
      forms: [JSON.stringify(text.trim().split('\n')[0]).slice(1, -1), Buffer.from(text).toString('base64')],
    }));
    const unseen = new Set(objects.length > 0 ? texts : []);
    this.learnPending();
    for (const object of objects) {
      if (!mayHoldSecretInField(object)) continue;
      const json = stringifyJson(object);
      const held = spellings.filter(({ forms }) => forms.some((form) => json.includes(form)));
      if (held.length > 0) this.readObject(object);
      for (const { text } of held) unseen.delete(text);
    }
    for (const text of unseen) if (!/\s/.test(text) && doubtfulWordsIn(text).length > 0) this.inputs.add(text);
  }

  /** Learns what stands under sensitive key names, as in a release's values. */
  learnValues(values: Json): void {
    if (this.enabled) this.unread.push(() => this.readValues(values, []));
  }

  /** Learns the values that a render may have hashed or encrypted. */
  learnInputs(values: Json, objects: KubeObject[]): void {
    if (!this.enabled) return;
    this.unread.push(() => {
      for (const value of inputsOfSecrets(values, objects)) {
        this.inputs.add(value);
        if (!looksLikeSetting(value)) this.inputsInText.add(value);
      }
    });
  }

  /** Learns what a change has in the place of a secret, for output that shows more of the object than the change. */
  learnChange(kind: string, { path, from, to, inSecret }: ValueChange): void {
    if (!this.enabled || kind === 'Secret') return;
    const variable = variableAt(path);
    if (inSecret && variable !== undefined) {
      for (const literal of [from, to].flatMap((value) => leavesOf(value ?? null))) {
        cached(this.literals, variable, () => new Set()).add(literal);
        if (!looksLikeSetting(literal)) this.learnSecret(literal);
      }
    } else {
      this.learnReplacements(from, to);
      this.replacements.clear();
    }
  }

  /** What is masked in one place must be masked in all. A masker that knows nothing finds it by name and form alone. */
  private readObject({ metadata, status: _status, ...content }: KubeObject): void {
    const annotations = Object.entries(metadata?.annotations ?? {}).filter(([key]) => !holdsCopyOfObject(key));
    this.blank ??= new Masker();
    this.blank.value(
      content.kind,
      [],
      { ...content, metadata: { annotations: Object.fromEntries(annotations) } },
      (text) => {
        if (isPlainlyNoSecret(text)) return MASK;
        if (!isDistinctive(text) || looksLikeSetting(text)) this.maskedWords.add(text);
        else {
          this.learnContent(text);
          for (const reading of readingsOf(text))
            for (const span of this.given.spansIn(reading)) this.learnSecret(reading.slice(...span));
        }
        return MASK;
      },
    );
  }

  private readSecret(secret: KubeObject): void {
    this.readData(secret);
    // The copy that kubectl applied last may hold an earlier value, which no record has.
    for (const [key, text] of Object.entries(secret.metadata?.annotations ?? {})) {
      const copy = holdsCopyOfObject(key) && ifPossible(() => parseJson(String(text)));
      if (isObject(copy)) this.readData(copy);
    }
  }

  private readData(secret: JsonObject): void {
    for (const section of SECRET_SECTIONS) {
      const data = secret[section] ?? null;
      for (const [key, value = null] of Object.entries(isObject(data) ? data : { data })) {
        for (const leaf of leavesOf(value)) {
          const content = section === 'data' ? Buffer.from(leaf, 'base64').toString() : leaf;
          if (namesAnIdentity(key) && looksLikeSetting(content)) continue;
          this.learnSecret(leaf);
          if (!this.contents.has(content)) this.learnContent(content);
          this.contents.add(content);
          this.unsearched.add(content);
          this.allContents = undefined;
        }
      }
    }
  }

  /** A Secret's value may be a whole file, with the password in one line of it. */
  private learnContent(content: string): void {
    this.learnSecret(content);
    if (content.length > 2 && !isDistinctive(content) && !isPlainlyNoSecret(content))
      this.short.add(content).add(Buffer.from(content).toString('base64'));
    for (const [start, end] of secretSpans(content)) this.learnSecret(content.slice(start, end));
    // A chart that does not quote `{abc}` or `[abc]` leaves only what is inside.
    for (const part of UNQUOTED_COLLECTION.exec(content)?.[1]?.split(/,|: /) ?? [])
      if (!looksLikeSetting(part.trim())) this.learnSecret(part.trim());
    if (content.includes('\n')) for (const [line] of content.matchAll(/^\S{16,}$/gm)) this.learnSecret(line);
  }

  private readValues(value: Json | undefined, names: string[]): void {
    if (typeof value === 'object') {
      for (const key of keysThatAreValues(value))
        if (own(value, key) === null && isSecretAt(names, key)) this.learnSecret(key);
      const nameOfMember = (key: string) =>
        Array.isArray(value) ? '' : (key === 'value' && stringAt(value, 'name')) || key;
      for (const [key, item] of Object.entries(value ?? {})) this.readValues(item, [...names, nameOfMember(key)]);
    } else if (isSecretAt(names, String(value))) this.learnContent(String(value));
    else if (typeof value === 'string' && !looksLikeSetting(value)) this.given.add(value);
  }

  /** For Helm's errors. A template that fails may quote any value, before it is known where that would have gone. */
  templateError(text: string): string {
    if (!this.enabled || !text.trim()) return text;
    this.readWritten();
    return replaceSpans(text, [...this.knownSpans(text), ...this.given.spansIn(text), ...secretSpans(text)]);
  }

  /**
   * Shortens and masks what Helm, Flux or the server says of a failed write. The server quotes whole values, so a short
   * secret is masked where it is a whole one.
   */
  failure(message: string): string {
    const text = withoutDumps(message);
    if (!this.enabled) return text;
    this.readWritten();
    const isSecret = (value: string) => this.short.has(value) || (value.length > 2 && this.maskedWords.has(value));
    return this.text(text).replace(WHOLE_VALUE, (value, start: number, masked: string) =>
      isSecret(value) && !NAMES_OBJECT.test(masked.slice(start + value.length, start + value.length + 20))
        ? MASK
        : value,
    );
  }

  /** Masks known secrets alone. For our own sentences, where a word like "secret" introduces none, and names must stay. */
  knownSecrets(text: string): string {
    if (!this.enabled) return text;
    return replaceSpans(
      text,
      this.knownSpans(text).filter((span) => !isWithinName(text, span)),
    );
  }

  private key(text: string): string {
    return this.enabled ? replaceSpans(text, this.knownSpans(text)) : text;
  }

  /** Masks known secrets and whatever looks like one. For others' text: data, logs, and other programs' errors. */
  text(text: string, hide?: Hide, byPlace: Span[] = []): string {
    this.learnPending();
    return this.textInObject(text, hide, [...byPlace, ...this.inputsInText.spansIn(text)]);
  }

  private textInObject(text: string, hide?: Hide, byPlace: Span[] = []): string {
    return this.enabled
      ? replaceSpans(
          text,
          [
            ...byPlace,
            ...(this.replacements.get(text) ?? []),
            ...this.knownSpans(text),
            ...this.cachedSecretSpans(text),
          ],
          hide,
        )
      : text;
  }

  /** Cached, because schemas and labels repeat the same texts many times. */
  private cachedSecretSpans(text: string): Span[] {
    if (this.looks.size > MOST_TEXTS_REMEMBERED) this.looks.clear();
    return cached(this.looks, text, () => secretSpans(text));
  }

  private learnPending(): void {
    for (const read of this.unread) read();
    this.unread = [];
    this.learnHeldValues();
  }

  /** A given value that is part of a Secret is secret everywhere. Values mostly come with the Secrets made of them. */
  private learnHeldValues(): void {
    if (this.unsearched.size === 0 && !this.given.hasNew) return;
    const contents = this.unsearched.size > 0 ? this.unsearched : this.contents;
    for (const value of this.given.heldBy(contents)) this.learnContent(value);
    if (this.unsearched.size > 0) this.given.forgetFiles();
    this.unsearched.clear();
  }

  /** Whether a chart wrote this value into a Secret, perhaps as part of a file and indented anew. */
  private wentIntoSecret(value: string): boolean {
    this.learnPending();
    if (this.inputs.has(value) || (value.length > 2 && this.maskedWords.has(value))) return true;
    if (!isDistinctive(value)) return value.length > 3 && !isPlainlyNoSecret(value) && this.contents.has(value);
    this.allContents ??= searchableText(this.contents);
    return holdsEveryLine(this.allContents, value);
  }

  private knownSpans(text: string): Span[] {
    this.learnPending();
    return this.known.spansIn(text);
  }

  /** The path of a change. Field names stay: a Secret that holds the word "replicas" does not make it one. */
  path(path: FieldPath): string {
    const mask = (text: string) => (/^[a-z]{1,15}$/.test(text) ? text : this.key(text));
    const maskKey = (value: Json) => (mask(String(value)) === String(value) ? value : mask(String(value)));
    const maskElement = ({ keys, index, item }: ListElement) => ({
      index,
      item: keys || index !== undefined ? null : maskKey(item),
      keys: keys && Object.fromEntries(Object.entries(keys).map(([key, value = null]) => [key, maskKey(value)])),
    });
    return formatPath(path.map((step) => (typeof step === 'string' ? mask(step) : maskElement(step))));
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
        const secrets: Span[] = this.wholeValues.has(text) ? [[0, text.length]] : this.knownSpans(text);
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
    if (typeof value !== 'object') {
      const isHelmValue = kind === '';
      if (this.wholeValues.has(String(value))) return hide(String(value));
      if (this.literals.get(variableAt(path) ?? '')?.has(String(value))) return hide(String(value));
      if (holdsSecret(kind, path, value) || (isHelmValue && this.wentIntoSecret(String(value))))
        return hide(String(value));
      const byPlace =
        path.at(-1) === CHANGE_CAUSE ? spansInRecordedCommand(String(value)) : headerSpansAt(path, String(value));
      const masked = this.textInObject(String(value), hide, byPlace);
      return masked === String(value) ? value : masked;
    }
    // YAML reads an unquoted `{abc}` as a map, whose key is then the secret.
    if (kind === 'Secret' && SECRET_SECTIONS.includes(path[0] as string) && (path.length > 1 || Array.isArray(value)))
      return hide(canonicalJson(value));
    if (Array.isArray(value)) {
      // A private key may be written line by line.
      const first = value.findIndex((item) => /^-----BEGIN.*PRIVATE KEY[ A-Z]*-----$/.test(String(item).trim()));
      const words = value.map((item) => (typeof item === 'object' ? '' : String(item)));
      const inArguments = spansInArguments(words, programBefore(path));
      return value.map((item, index) => {
        if (inArguments[index]?.length && !holdsSecret(kind, path, item))
          return this.textInObject(String(item), hide, inArguments[index]);
        const isSecret =
          (first >= 0 && index > first) || isSecretAt([flagBefore(value[index - 1], item) ?? ''], String(item));
        return isSecret && typeof item !== 'object'
          ? hide(String(item))
          : this.value(kind, [...path, { index, item }], item, hide);
      });
    }

    // An object inside another, as in a Template or a chart's `extraObjects`, is masked as what it is.
    const embedded = value.kind === 'Secret' && path.length > 0;
    const entries = Object.entries(value).map(([key, item = null]) => [
      kind === '' && item === null && !looksLikeSetting(key) && this.wentIntoSecret(key) ? MASK : this.key(key),
      embedded ? this.value('Secret', [key], item, hide) : this.value(kind, [...path, key], item, hide),
    ]);
    return Object.fromEntries(entries);
  }
}

/** A Secret's data is learned as a whole, and a schema only speaks of secrets. */
const mayHoldSecretInField = ({ kind }: KubeObject) => kind !== 'Secret' && kind !== 'CustomResourceDefinition';

function maskedSides(from: Json | undefined, to: Json | undefined, mask: (value: Json, hide?: Hide) => Json) {
  if (from === undefined) return to === undefined ? {} : { to: mask(to) };
  if (to === undefined) return { from: mask(from) };
  const earlier = new Set<string>();
  const before = mask(from, (secret) => earlier.add(secret) && MASK);
  const after = mask(to, (secret) => (earlier.has(secret) ? MASK : MASK_CHANGED));
  // Secrets that only swapped places would otherwise look unchanged.
  return { from: before, to: jsonEqual(before, after) ? mask(to, () => MASK_CHANGED) : after };
}

/** For a path to a `value`: the name beside it, or else the key above it. */
function variableAt(path: FieldPath): string | undefined {
  const holder = path.at(-2);
  return path.at(-1) === 'value' && holder !== undefined ? nameOfStep(holder, 'value') || 'value' : undefined;
}

function holdsSecret(kind: string, path: FieldPath, value: Json): boolean {
  if (kind === 'Secret' && SECRET_SECTIONS.includes(path[0] as string)) return true;
  if (typeof value === 'boolean') return false;
  const names = path.map((step, index) => nameOfStep(step, path[index + 1]));
  const last = names.findLast(Boolean) ?? '';
  if (holdsCopyOfObject(last) || names.includes('stringData')) return true;
  if (kind === 'Secret' && names.includes('annotations') && mayQuoteData(last, value)) return true;

  // Volumes and a CRD's schema speak of secrets without holding any, except in what is handed to a storage driver.
  const isForDriver = names.includes('options') || names.includes('volumeAttributes');
  if ((names.includes('volumes') && !isForDriver) || kind === 'CustomResourceDefinition') return false;
  return isSecretAt(names, String(value));
}

/** What a container's `args` are given to: its command, or else the program that its image is named after. */
function programBefore(path: FieldPath): string[] {
  const container = path.at(-2);
  if (path.at(-1) !== 'args' || typeof container !== 'object') return [];
  const command = listAt(container.item, 'command').map(String);
  return command.length > 0 ? command : [stringAt(container.item, 'image')?.split('/').at(-1) ?? ''];
}

function headerSpansAt(path: FieldPath, value: string): Span[] {
  const names = path.map((step, index) => nameOfStep(step, path[index + 1])).filter((name) => name && name !== 'value');
  const [outer = '', inner = ''] = [names.at(-2), names.at(-1)];
  if (namesHeaders(inner)) return spansInHeaders(inner, value);
  return namesHeaders(outer) && spansInHeaders(outer, `${inner}=${value}`).length > 0 ? [[0, value.length]] : [];
}

/** `kubectl --record` notes the command that wrote a Secret, and other tools the patch. */
function mayQuoteData(annotation: string, value: Json): boolean {
  return annotation === CHANGE_CAUSE || /\b(data|stringData)\\?["']?\s*:/.test(String(value));
}

/** In `{name: DB_PASSWORD, value: …}` the name is the value's key. */
function nameOfStep(step: PathStep, next: PathStep | undefined): string {
  if (typeof step === 'string') return step;
  return next === 'value' ? (stringAt(step.item, 'name') ?? stringAt(step.item, 'key') ?? '') : '';
}

function leavesOf(value: Json): string[] {
  if (value === null) return [];
  return typeof value === 'object'
    ? [...keysThatAreValues(value), ...Object.values(value).flatMap((item) => leavesOf(item ?? null))]
    : [String(value)];
}

const keysThatAreValues = (value: Json | undefined) =>
  isObject(value) ? Object.keys(value).filter((key) => !looksLikeSetting(key)) : [];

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
