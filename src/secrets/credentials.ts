// Finds the credentials in a value: passwords, keys, tokens and certificates.
import { isNestedDeeperThan, type Json } from '../core/json.ts';
import { LIMITS } from '../core/limits.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { holdsCopyOfObject } from '../manifest/object.ts';
import { Masker } from './masker.ts';
import { namesAnIdentity, namesWhatItHolds, sensitivityOf } from './names.ts';
import { looksLikeSetting } from './values.ts';

/** In PEM, as text or in base64. A certificate is no secret, and yet cannot be made again. */
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----|^LS0tLS1CRUdJTi[\w+/=]+$/g;

const PASSPHRASE = /^[a-z][a-z ._-]{11,}\s*$/i;

/** A masker that has learned no secrets, and so finds them by key names and formats alone. */
const byLooks = new Masker();

/** The credentials in a value at `path` of an object of `kind`, as the object spells them. */
export function credentialsAt(kind: string, path: FieldPath, value: Json): string[] {
  if (path.some((step) => typeof step === 'string' && holdsCopyOfObject(step))) return [];
  if (kind === 'Secret' && path[0] === 'data' && typeof value === 'string')
    return isSetting(String(path[1]), Buffer.from(value, 'base64').toString()) ? [] : [value];
  // Ciphertext, as of a SealedSecret, may be the only copy too.
  if (path.includes('encryptedData') && typeof value === 'string') return [value];
  if (isNestedDeeperThan(LIMITS.nesting, value))
    return entriesAtAnyDepth(value).flatMap(([key, leaf]) => credentialsAt('', [key], leaf));
  const found: string[] = typeof value === 'string' ? (value.match(CERTIFICATE) ?? []) : [];
  byLooks.value(kind, path, value, (secret) => String(found.push(secret)));
  return found;
}

/** Each plain value with its key, found without recursion. */
function entriesAtAnyDepth(root: Json): [string, Json][] {
  const entries: [string, Json][] = [['', root]];
  for (const [, value] of entries)
    if (value && typeof value === 'object')
      for (const entry of Object.entries(value)) entries.push(entry as [string, Json]);
  return entries.filter(([, value]) => typeof value !== 'object');
}

/** Every value of a Secret counts as a credential, unless it is plainly a setting. */
function isSetting(key: string, content: string): boolean {
  if (content === '') return true;
  // A passphrase is made of words too, and its key may be only a user's name.
  const mayBePassphrase = PASSPHRASE.test(content) && !namesWhatItHolds(key) && !namesAnIdentity(key);
  return !mayBePassphrase && sensitivityOf(key) === 'none' && !/key|cert|crt/i.test(key) && looksLikeSetting(content);
}
