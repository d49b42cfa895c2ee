// Objects that SOPS has encrypted. We hold no key, so their values are known only where the cluster has them.
import { unique } from '../../core/collections.ts';
import { isObject, type Json, mapStrings, own, stringAt, stringifyJson } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { entriesOf } from '../../release/flux.ts';
import { CIPHERTEXT_START, elementsOpposite } from '../../secrets/ciphertext.ts';
import { hasSwitch, keyOfObject } from './objects.ts';
import type { Variables } from './substitute.ts';

const CIPHERTEXT = /ENC\[AES256_GCM,data:[^\]]*\]/g;

/** The encrypted values, by which the object's files can be found. None for an object that Flux does not decrypt. */
export function ciphertextsIn(object: KubeObject): string[] {
  const texts = [
    ...(stringAt(object, 'sops', 'mac') ? [stringifyJson(object)] : []),
    ...(object.kind === 'Secret' ? entriesOf(object).values() : []),
  ];
  return unique(texts.join('\n').match(CIPHERTEXT) ?? []);
}

/**
 * `written` with each encrypted value taken from `live`. The rest is as it was built, since a patch or a variable can
 * change that while the file stays. `undefined` where `live` lacks a value.
 */
export function decryptedLike(
  written: KubeObject,
  live: KubeObject,
): { object: KubeObject; secrets: string[] } | undefined {
  const { isComplete, ...found } = decryptedAsFarAsKnown(written, live);
  return isComplete ? found : undefined;
}

/** As `decryptedLike`, but leaves out the values that `live` lacks. */
export function decryptedAsFarAsKnown(
  written: KubeObject,
  live: KubeObject,
): { object: KubeObject; secrets: string[]; isComplete: boolean } {
  const secrets: string[] = [];
  let isComplete = true;
  function decrypt(value: Json | undefined, plain: Json | undefined): Json | undefined {
    if (Array.isArray(value))
      return elementsOpposite(value, plain).map((item, index) => decrypt(value[index], item) ?? null);
    if (isObject(value))
      return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, decrypt(item, own(plain, key))]));
    if (typeof value !== 'string' || !value.includes(CIPHERTEXT_START)) return value;
    if (plain === undefined) isComplete = false;
    else secrets.push(String(plain));
    return plain;
  }
  const { sops: _sops, ...fields } = written.kind === 'Secret' ? asText(written) : written;
  const object = decrypt(fields, live.kind === 'Secret' ? asText(live) : live) as KubeObject;
  // Secrets and ConfigMaps are masked where they give values or variables. `sops` marks the ConfigMap for
  // `holdsSecrets`.
  if (object.kind === 'Secret') return { object, secrets: [], isComplete };
  return object.kind === 'ConfigMap'
    ? { object: { ...object, sops: {} }, secrets: [], isComplete }
    : { object, secrets, isComplete };
}

/** Flux fills in variables after it decrypts. `outgoing` has the present values of those that the merge changes. */
export function whyMayBeRefilled(decrypted: KubeObject, secrets: string[], outgoing: Variables): string | undefined {
  if (hasSwitch(decrypted, 'substitute', 'disabled')) return undefined;
  const texts = [...secrets, ...entriesOf(decrypted).values()];
  const [name] = [...outgoing].find(([, value]) => value && texts.some((text) => text.includes(value))) ?? [];
  return name && `${keyOfObject(decrypted)} is encrypted, and may hold the variable ${name}, which the merge changes`;
}

/** SOPS leaves a value of `data` without its base64, and adds entries of its own to an env file. */
function asText(secret: KubeObject): KubeObject {
  const entries = [...entriesOf(secret)]
    .filter(([key]) => !key.startsWith('sops_'))
    .map(([key, text]) => [key, stringAt(secret, 'data', key)?.startsWith(CIPHERTEXT_START) ? CIPHERTEXT_START : text]);
  return { ...secret, data: undefined, stringData: Object.fromEntries(entries) };
}

/** Flux decrypts a generator's files first, so the hash in its Secret's name is one that only the cluster knows. */
export function withAppliedNames(objects: KubeObject[], inventory: string[]): KubeObject[] {
  const stemOf = (name: string) => name.replace(/-[\da-z]{10}$/, '-');
  const names = new Map<string, string>();
  for (const { metadata } of objects.filter((object) => object.kind === 'Secret' && ciphertextsIn(object).length > 0)) {
    const key = `Secret/${metadata.namespace}/${metadata.name}`;
    const applied = inventory.includes(key) ? undefined : inventory.find((other) => stemOf(other) === stemOf(key));
    if (applied) names.set(metadata.name, applied.replace(/.*\//, ''));
  }
  return names.size > 0 ? mapStrings(objects, (text) => names.get(text) ?? text) : objects;
}
