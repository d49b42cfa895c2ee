// What the Secrets of a namespace hold. It is stricter than masking, since it guards a file that goes into a repository.
import { objectAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { KnownSecrets } from './known-secrets.ts';
import { namesAnIdentity, namesASetting } from './names.ts';
import { SECRET_SECTIONS, secretSpans } from './spans.ts';
import { isDistinctive, isPlainlyNoSecret, isSwitch, looksLikeSetting } from './values.ts';

const SHORTEST = 4;
const VALUE_IN_FILE = /[=:][ \t]*["']?([^\s"',]{8,})/g;
const WORD = /[^\s=:,;"'@&]+/g;

export class HeldSecrets {
  private readonly anywhere = new KnownSecrets();
  /** Secrets that count only as a whole word, since they could be part of a longer one by chance. */
  private readonly words = new Set<string>();
  /** Secrets that count only as a whole value: the user `postgres` is not in the image `postgres:16`. */
  private readonly wholes = new Set<string>();

  constructor(secrets: KubeObject[]) {
    for (const secret of secrets)
      for (const section of SECRET_SECTIONS)
        for (const [key, value] of Object.entries(objectAt(secret, section)))
          this.add(
            key,
            Buffer.from(String(value), section === 'data' ? 'base64' : 'utf8')
              .toString()
              .trim(),
          );
  }

  private add(key: string, content: string): void {
    if (content.length < SHORTEST || isSwitch(content)) return;
    const isPlain = !/[\s=@]/.test(content) && looksLikeSetting(content);
    if (isPlain && namesASetting(key)) return;
    this.wholes.add(content);
    if (isPlain && namesAnIdentity(key) && content.length < 12) return;
    for (const secret of [content, ...secretSpans(content).map((span) => content.slice(...span))]) {
      if (isDistinctive(secret)) this.anywhere.add(secret);
      else if (secret.length >= SHORTEST) this.words.add(secret);
    }
    for (const [, value = ''] of content.matchAll(VALUE_IN_FILE)) if (!isPlainlyNoSecret(value)) this.wholes.add(value);
  }

  /** The parts of `text` that a Secret holds. */
  foundIn(text: string): string[] {
    return [
      ...[text.trim()].filter((whole) => this.wholes.has(whole)),
      ...(text.match(WORD) ?? []).filter((word) => this.words.has(word)),
      ...this.anywhere.spansIn(text).map((span) => text.slice(...span)),
    ];
  }
}
