// The user's values that stand under no sensitive name, and do not look like settings either.
import { unique } from '../core/collections.ts';
import type { Span } from './formats.ts';
import { KnownSecrets, readingsOf } from './known-secrets.ts';

/** The contents of Secrets as one text to search. */
export const searchableText = (contents: Iterable<string>) => [...contents].flatMap(readingsOf).join('\n');

/** A chart may indent the lines of a value anew. */
export const holdsEveryLine = (text: string, value: string) =>
  value.split('\n').every((line) => text.includes(line.trim()));

export class GivenValues {
  private readonly values = new KnownSecrets();
  /** Values of several lines. */
  private readonly files = new Set<string>();
  /** Whether a value has come since the last search. */
  hasNew = false;

  add(value: string): void {
    this.values.add(value);
    if (value.trim().includes('\n')) this.files.add(value);
    this.hasNew = true;
  }

  spansIn(text: string): Span[] {
    return this.values.spansIn(text);
  }

  /** Each file needs a search of its own, so it is not tried on the Secrets of every later release. */
  forgetFiles(): void {
    this.files.clear();
  }

  /** The values that these contents of Secrets hold, whole or as a part. */
  heldBy(contents: Iterable<string>): string[] {
    const text = searchableText(contents);
    const parts = this.spansIn(text).map((span) => text.slice(...span));
    const files = [...this.files].filter((file) => holdsEveryLine(text, file));
    this.hasNew = false;
    // A span takes in the `=` that follows it, which may be no part of the value.
    return unique([...parts, ...parts.map((part) => part.replace(/=+$/, '')), ...files]);
  }
}
