// Finds the Helm values that may reach a Secret through a function such as `htpasswd`, which leaves no copy to find.
import { createHash } from 'node:crypto';
import { once } from '../core/collections.ts';
import { type Json, objectAt, stringifyJson, textsIn } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { SECRET_SECTIONS } from './spans.ts';
import { isPlainlyNoSecret, looksLikeSetting } from './values.ts';

const SHORTEST = 4;
const PASSWORD_HASH = /\$2[aby]\$\d\d\$[./A-Za-z\d]{53}|\{SHA\}[+/A-Za-z\d]{27}=/g;
const ENCODED = /[A-Za-z\d+/]{8,}=*/g;

export const holdsPasswordHash = (text: string) => text.search(PASSWORD_HASH) >= 0;
const wordsOf = (text: string): string[] => text.match(/[\p{L}\p{N}]+/gu) ?? [];
const base64 = (text: string) => Buffer.from(text).toString('base64');

const contentsOf = (secret: KubeObject) =>
  SECRET_SECTIONS.flatMap((section) =>
    textsIn(objectAt(secret, section)).map((text) =>
      section === 'data' ? Buffer.from(text, 'base64').toString() : text,
    ),
  );

/** What the functions without a salt or a key make of a value. */
const resultsOf = (value: string) => [
  ...['sha1', 'sha256', 'sha512'].map((hash) => createHash(hash).update(value).digest('hex')),
  base64(base64(value)),
];

/**
 * A value counts if a Secret holds its digest. It also counts if no other object shows it, while the render holds
 * something computed: a password's hash, which any word may be behind, or another content of a Secret.
 */
export function inputsOfSecrets(values: Json, objects: KubeObject[]): string[] {
  const given = new Set(textsIn(values));
  const contents = objects.filter(({ kind }) => kind === 'Secret').flatMap(contentsOf);
  const computed = contents.filter((content) => !given.has(content) && !looksLikeSetting(content));
  // The descriptions in a CRD hold many words by chance.
  const others = objects.filter(({ kind }) => kind !== 'Secret' && kind !== 'CustomResourceDefinition');
  const open = others.map((object) => stringifyJson(object).replace(/\\[nrt\\]/g, ' ')).join(' ');
  const givenHashes = new Set([...given].join(' ').match(PASSWORD_HASH));
  const hashesPasswords = [...computed, open].some((text) =>
    text.match(PASSWORD_HASH)?.some((hash) => !givenHashes.has(hash)),
  );
  if (computed.length === 0 && !hashesPasswords) return [];

  const results = new Set(computed.flatMap((content) => content.match(ENCODED) ?? []));
  const shown = once(() => new Set(wordsOf(open)));
  return [...given].filter((value) => {
    if (value.length < SHORTEST || isPlainlyNoSecret(value)) return false;
    if (resultsOf(value).some((result) => results.has(result))) return true;
    if (!hashesPasswords && looksLikeSetting(value)) return false;
    const unseen = wordsOf(value.replace(/\{\{.*?\}\}/g, '')).filter((word) => !shown().has(word));
    // A file loses words on its way, such as its comments.
    return value.trim().includes('\n') ? unseen.some((word) => !looksLikeSetting(word)) : unseen.length > 0;
  });
}
