// What a run has learned to be secret, from Secrets, Helm values and credentials. `Masker` applies it.
import { unique } from '../core/collections.ts';
import { ifPossible } from '../core/errors.ts';
import { isObject, type Json, type JsonObject, own, parseJson, stringAt, stringifyJson } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { holdsCopyOfObject } from '../manifest/object.ts';
import type { Span } from './formats.ts';
import { GivenValues, holdsEveryLine, searchableText } from './given-values.ts';
import { valuesInside } from './inner-values.ts';
import { inputsOfSecrets } from './inputs.ts';
import { asGoFloat, KnownSecrets, readingsOf } from './known-secrets.ts';
import { namesAnIdentity } from './names.ts';
import { doubtfulWordsIn } from './plain-words.ts';
import { secretsInKey } from './secret-keys.ts';
import { SECRET_SECTIONS, secretSpans } from './spans.ts';
import { isDistinctive, isPlainlyNoSecret, isSecretAt, isSwitch, looksLikeSetting } from './values.ts';

const UNQUOTED_COLLECTION = /^[{[]([^"'\n]{1,200})[}\]]$/;
const MOST_NESTED_TEXTS = 4;
const MOST_TOKENS_REMEMBERED = 1000;

export abstract class LearnedSecrets {
  showSecrets = false;
  private readonly known = new KnownSecrets();
  private readonly given = new GivenValues();
  /** Helm values that a template may have hashed or encrypted into a Secret. They stay visible in objects. */
  private readonly inputs = new Set<string>();
  /** The inputs that are distinctive enough to search for in logs and errors. */
  private readonly inputsInText = new KnownSecrets();
  /** The whole values of Secrets, which may be files. */
  private readonly contents = new Set<string>();
  /** The contents that were read since the last search for given values. */
  private readonly unsearched = new Set<string>();
  private readonly tokens = new Set<string>();
  /** Values that are secret by their origin, and so are masked however short or ordinary they are. */
  private readonly wholeValues = new Set<string>();
  /** Secrets that are too short to search for in any text. */
  private readonly short = new Set<string>();
  /** What objects have masked, but is too short or too ordinary to search for. A Helm value that equals it is masked. */
  private readonly maskedWords = new Set<string>();
  /** `contents` as one text to search, made on first use. */
  private allContents: string | undefined;
  /** Learning is put off until something is shown, since most runs show nothing. */
  private unread: (() => void)[] = [];

  /** The objects that an error may quote, by their holder. The map is weak, so that it keeps no release in memory. */
  private readonly written = new WeakMap<object, KubeObject[]>();
  private readonly holders = new Set<WeakRef<object>>();
  private readonly lostHolders = new FinalizationRegistry<WeakRef<object>>((holder) => this.holders.delete(holder));

  /** The texts of an object that are masked by their name and form alone, with nothing learned. */
  protected abstract textsMaskedIn(kind: string, content: JsonObject): string[];

  protected get enabled(): boolean {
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
   * value. A chart may take a text apart, so the values inside it are learned too, down to `depth`.
   */
  learnWhole(value: string, depth = MOST_NESTED_TEXTS): void {
    if (depth > 0) for (const inner of unique(valuesInside(value))) this.learnWhole(inner, depth - 1);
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

  /** Learns from the objects that `learnWritten` put aside. */
  protected readWritten(): void {
    this.learnPending();
    for (const reference of this.holders) {
      const holder = reference.deref();
      for (const object of (holder && this.written.get(holder)) ?? [])
        if (mayHoldSecretInField(object)) this.readObject(object);
    }
    this.holders.clear();
  }

  /**
   * Learns what is masked in those of `objects` that hold a changed Helm value, before the values are shown. A value
   * that no object holds, as under a mistyped key, is judged by its looks alone.
   */
  learnUsesOf(changes: { from?: Json; to?: Json }[], objects: KubeObject[]): void {
    const values = changes.flatMap(({ from = null, to = null }) => [from, to]);
    const texts = scalarsAndKeysIn(values).filter((text) => text.length > 2 && !isPlainlyNoSecret(text));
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

  /** Learns the texts that are masked in an object, since what is masked in one place must be masked in all. */
  private readObject({ metadata, status: _status, ...content }: KubeObject): void {
    const annotations = Object.entries(metadata?.annotations ?? {}).filter(([key]) => !holdsCopyOfObject(key));
    const shown = { ...content, metadata: { annotations: Object.fromEntries(annotations) } };
    for (const text of this.textsMaskedIn(content.kind, shown)) {
      if (isPlainlyNoSecret(text)) continue;
      if (!isDistinctive(text) || looksLikeSetting(text)) {
        this.maskedWords.add(text);
        continue;
      }
      this.learnContent(text);
      for (const reading of readingsOf(text))
        for (const span of this.given.spansIn(reading)) this.learnSecret(reading.slice(...span));
    }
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
        for (const leaf of scalarsAndKeysIn(value)) {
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
      for (const key of Object.keys(value ?? {}))
        for (const secret of secretsInKey(() => names, key)) this.learnSecret(secret);
      const nameOfMember = (key: string) =>
        Array.isArray(value) ? '' : (key === 'value' && stringAt(value, 'name')) || key;
      for (const [key, item] of Object.entries(value ?? {})) this.readValues(item, [...names, nameOfMember(key)]);
    } else if (isSecretAt(names, String(value))) this.learnContent(String(value));
    else if (typeof value === 'string' && !looksLikeSetting(value)) this.given.add(value);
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
  protected wentIntoSecret(value: string): boolean {
    this.learnPending();
    if (this.inputs.has(value) || this.isMaskedWord(value)) return true;
    if (!isDistinctive(value)) return value.length > 3 && !isPlainlyNoSecret(value) && this.contents.has(value);
    this.allContents ??= searchableText(this.contents);
    return holdsEveryLine(this.allContents, value);
  }

  protected knownSpans(text: string): Span[] {
    this.learnPending();
    return this.known.spansIn(text);
  }

  /** Where `text` quotes any of the user's values that does not look like a setting. */
  protected givenSpans(text: string): Span[] {
    return this.given.spansIn(text);
  }

  /** Where `text` quotes a value that a render may have hashed or encrypted. */
  protected inputSpans(text: string): Span[] {
    this.learnPending();
    return this.inputsInText.spansIn(text);
  }

  protected isWholeSecret(value: string): boolean {
    return this.wholeValues.has(value);
  }

  /** Whether `value` is a secret that is too short or too ordinary to search for inside a text. */
  protected isShortSecret(value: string): boolean {
    return this.short.has(value) || this.isMaskedWord(value);
  }

  private isMaskedWord(value: string): boolean {
    return value.length > 2 && this.maskedWords.has(value);
  }
}

/** A Secret's data is learned as a whole, and a schema only speaks of secrets. */
const mayHoldSecretInField = ({ kind }: KubeObject) => kind !== 'Secret' && kind !== 'CustomResourceDefinition';

/** Every scalar as text, and every key that may be a value. */
export function scalarsAndKeysIn(value: Json): string[] {
  if (value === null) return [];
  return typeof value === 'object'
    ? [...keysThatAreValues(value), ...Object.values(value).flatMap((item) => scalarsAndKeysIn(item ?? null))]
    : [String(value)];
}

/** YAML reads an unquoted `{abc}` as a map, so a key that does not look like a setting may be a secret. */
const keysThatAreValues = (value: Json | undefined) =>
  isObject(value) ? Object.keys(value).filter((key) => !looksLikeSetting(key)) : [];
