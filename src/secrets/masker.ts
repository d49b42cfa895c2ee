import { type Json, jsonEqual, stringAt } from '../core/json.ts';
import type { FieldPath, ListElement } from '../manifest/field-path.ts';
import { formatPath, type PathStep } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { embedsObject } from '../manifest/object.ts';
import { isDistinctive, isReferenceKey, isSensitiveKey, isWithinName, secretSpans } from './sensitive.ts';

export const MASK = '(masked)';
const MASK_CHANGED = '(masked, changed)';
const SECRET_SECTIONS = ['data', 'stringData'];

/** Gives what is shown in place of a secret. */
type Hide = (secret: string) => string;
const hideAlike: Hide = () => MASK;

/** Learns the secrets of a run, and takes them out of everything that is shown. */
export class Masker {
  showSecrets = false;
  private readonly known = new Set<string>();
  /** The whole values of Secrets, which may be files. */
  private readonly contents = new Set<string>();
  /** Learning is put off until something is shown, since most runs show nothing. */
  private unread: (() => void)[] = [];

  private get enabled(): boolean {
    return !this.showSecrets;
  }

  learnSecret(secret: string): void {
    for (const form of [secret, secret.trim()]) {
      if (!isDistinctive(form)) continue;
      this.known.add(form).add(JSON.stringify(form).slice(1, -1));
      this.known.add(Buffer.from(form).toString('base64').replace(/=+$/, ''));
      this.known.add(encodeURIComponent(Buffer.from(form).toString()));
    }
  }

  /** Learns the data of the Secrets among `objects`. */
  learnObjects(objects: Iterable<KubeObject | undefined>): void {
    for (const object of objects) {
      if (object?.kind === 'Secret' && this.enabled) this.unread.push(() => this.readSecret(object));
    }
  }

  /** Learns what stands under sensitive key names, as in a release's values. */
  learnValues(values: Json): void {
    if (this.enabled) this.unread.push(() => this.readValues(values, false));
  }

  private readSecret(secret: KubeObject): void {
    for (const section of SECRET_SECTIONS) {
      for (const leaf of leavesOf(secret[section] ?? null)) {
        const content = section === 'data' ? Buffer.from(leaf, 'base64').toString() : leaf;
        this.contents.add(content);
        for (const form of new Set([leaf, content])) this.learnContent(form);
      }
    }
  }

  /** A Secret's value may be a whole file, with the password in one line of it. */
  private learnContent(content: string): void {
    this.learnSecret(content);
    for (const [start, end] of secretSpans(content)) this.learnSecret(content.slice(start, end));
    if (content.includes('\n')) for (const [line] of content.matchAll(/^\S{16,}$/gm)) this.learnSecret(line);
  }

  private readValues(value: Json | undefined, sensitive: boolean): void {
    if (typeof value !== 'object') {
      if (sensitive && typeof value !== 'boolean') this.learnContent(String(value));
      return;
    }
    const name = stringAt(value, 'name') ?? '';
    for (const [key, item] of Object.entries(value ?? {})) {
      const inherited = sensitive && !isReferenceKey(key) && (typeof item !== 'string' || !/^[a-z-]+$/.test(item));
      this.readValues(item, inherited || isSensitiveKey(key === 'value' ? name : key));
    }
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
  text(text: string, hide?: Hide): string {
    return this.enabled ? replaceSpans(text, [...this.knownSpans(text), ...secretSpans(text)], hide) : text;
  }

  private catchUp(): void {
    for (const read of this.unread) read();
    this.unread = [];
  }

  /** Whether a chart wrote this value into a Secret, perhaps as part of a file and indented anew. */
  private wentIntoSecret(value: string): boolean {
    if (!isDistinctive(value)) return false;
    this.catchUp();
    const lines = value.split('\n').map((line) => line.trim());
    return [...this.contents].some((content) => lines.every((line) => content.includes(line)));
  }

  private knownSpans(text: string): [number, number][] {
    this.catchUp();
    const spans: [number, number][] = [];
    for (const secret of this.known) {
      for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + secret.length)) {
        const padding = /^=*/.exec(text.slice(at + secret.length, at + secret.length + 2))?.[0] ?? '';
        spans.push([at, at + secret.length + padding.length]);
      }
    }
    return spans;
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

  /** The two values of a change in an object of `kind`. They still differ after masking. */
  change(
    kind: string,
    { path, from, to, inSecret }: { path: FieldPath; from?: Json; to?: Json; inSecret?: boolean },
  ): { from?: Json; to?: Json } {
    const mask = (value: Json, hide?: Hide) =>
      inSecret ? this.value('Secret', ['data'], value, hide) : this.value(kind, path, value, hide);
    if (from === undefined) return to === undefined ? {} : { to: mask(to) };
    if (to === undefined) return { from: mask(from) };
    const earlier = new Set<string>();
    const before = mask(from, (secret) => earlier.add(secret) && MASK);
    const after = mask(to, (secret) => (earlier.has(secret) ? MASK : MASK_CHANGED));
    // Secrets that only swapped places would otherwise look unchanged.
    return { from: before, to: jsonEqual(before, after) ? mask(to, () => MASK_CHANGED) : after };
  }

  /** A value at `path` in an object of `kind`; with no path, a whole object or a release's values. */
  value(kind: string, path: FieldPath, value: Json, hide = hideAlike): Json {
    if (!this.enabled || value === null) return value;
    if (typeof value !== 'object') {
      const isHelmValue = kind === '';
      if (holdsSecret(kind, path, value) || (isHelmValue && this.wentIntoSecret(String(value))))
        return hide(String(value));
      const masked = this.text(String(value), hide);
      return masked === String(value) ? value : masked;
    }
    if (Array.isArray(value)) {
      return value.map((item, index) =>
        followsSensitiveFlag(value[index - 1], item)
          ? hide(String(item))
          : this.value(kind, [...path, { index, item }], item, hide),
      );
    }
    // An object inside another, as in a Template or a chart's `extraObjects`, is masked as what it is.
    const embedded = value.kind === 'Secret' && path.length > 0;
    const entries = Object.entries(value).map(([key, item = null]) => [
      this.key(key),
      embedded ? this.value('Secret', [key], item, hide) : this.value(kind, [...path, key], item, hide),
    ]);
    return Object.fromEntries(entries);
  }
}

function holdsSecret(kind: string, path: FieldPath, value: Json): boolean {
  if (kind === 'Secret' && SECRET_SECTIONS.includes(path[0] as string)) return true;
  if (typeof value === 'boolean') return false;
  const names = path.map((step, index) => nameOfStep(step, path[index + 1]));
  const last = names.findLast(Boolean) ?? '';
  if (embedsObject(last) || names.includes('stringData')) return true;
  if (kind === 'Secret' && names.includes('annotations') && mayQuoteData(last, value)) return true;
  if (typeof value === 'string' && /"kind": ?"Secret"|^kind: Secret$/m.test(value)) return true;
  // Volumes and a CRD's schema speak of secrets without holding any.
  if (names.includes('volumes') || kind === 'CustomResourceDefinition') return false;
  const sensitiveAt = names.findLastIndex(isSensitiveKey);
  return sensitiveAt >= 0 && !names.slice(sensitiveAt + 1).some(isReferenceKey);
}

/** `kubectl --record` notes the command that wrote a Secret, and other tools the patch. */
function mayQuoteData(annotation: string, value: Json): boolean {
  return annotation === 'kubernetes.io/change-cause' || /\b(data|stringData)\\?["']?\s*:/.test(String(value));
}

/** In `{name: DB_PASSWORD, value: …}` the name is the value's key. */
function nameOfStep(step: PathStep, next: PathStep | undefined): string {
  if (typeof step === 'string') return step;
  return next === 'value' ? (stringAt(step.item, 'name') ?? stringAt(step.item, 'key') ?? '') : '';
}

function followsSensitiveFlag(previous: Json | undefined, item: Json): boolean {
  if (typeof previous !== 'string' || !/^--?[\w.-]+$/.test(previous)) return false;
  return isSensitiveKey(previous.replace(/^-+/, '')) && !String(item).startsWith('--');
}

function leavesOf(value: Json): string[] {
  if (value === null) return [];
  return typeof value === 'object' ? Object.values(value).flatMap((item) => leavesOf(item ?? null)) : [String(value)];
}

function replaceSpans(text: string, spans: [number, number][], hide = hideAlike): string {
  const merged: [number, number][] = [];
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
