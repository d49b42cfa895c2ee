// Values that SOPS has encrypted. We hold no key, but what stands in their place in another version of the object is
// their plaintext, or an earlier one.
import { indexBy, unique } from '../core/collections.ts';
import { isObject, type Json, stringAt } from '../core/json.ts';

export const CIPHERTEXT_START = 'ENC[AES256_GCM,';

export const isCiphertext = (value: unknown): value is string =>
  typeof value === 'string' && value.includes(`${CIPHERTEXT_START}data:`);

export function holdsCiphertext(value: Json | undefined): boolean {
  return value && typeof value === 'object' ? Object.values(value).some(holdsCiphertext) : isCiphertext(value);
}

function plainNameOf(item: Json | undefined): string | undefined {
  const name = stringAt(item, 'name');
  return isCiphertext(name) ? undefined : name;
}

/** For each of `items`, the element of `others` that has its name, or else its position. */
export function elementsOpposite(items: Json[], others: Json | undefined): (Json | undefined)[] {
  const list = Array.isArray(others) ? others : [];
  const named = indexBy(list, (item) => plainNameOf(item) ?? '');
  const pairsByName = named.size === list.length && !named.has('');
  return items.map((item, index) => {
    const name = plainNameOf(item);
    return pairsByName && name ? named.get(name) : list[index];
  });
}

interface Leaf {
  text: string;
  /** The keys that lead to it. Positions in lists are left out, since elements move. */
  keys: string[];
  /** The keys and the elements' names. Absent within an element that has no name. */
  address?: string;
}

function leavesOf(value: Json | undefined, keys: string[] = [], address: string | null = ''): Leaf[] {
  const below = (step: string | undefined) => (address === null || step === undefined ? null : `${address}\0${step}`);
  if (Array.isArray(value)) return value.flatMap((item) => leavesOf(item, keys, below(plainNameOf(item))));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, item]) => leavesOf(item, [...keys, key], below(key)));
  return value === null || value === undefined ? [] : [{ text: String(value), keys, address: address ?? undefined }];
}

const placeOf = (keys: string[]) => keys.join('\0');
const placesAround = ({ keys }: Leaf) => keys.map((_, end) => placeOf(keys.slice(0, end + 1)));

/**
 * The values of `other` that stand where `written` has ciphertext. With `mayHaveLostKeys`, so does all of a map in which
 * `written` encrypts everything, since a key that has left it was encrypted too.
 */
export function textsOppositeCiphertext(written: Json, other: Json | undefined, mayHaveLostKeys = false): string[] {
  const leaves = leavesOf(written);
  const [encrypted, plain] = [true, false].map((is) => leaves.filter(({ text }) => isCiphertext(text) === is)) as [
    Leaf[],
    Leaf[],
  ];
  const mixed = new Set(plain.flatMap(placesAround));
  const places = new Set(
    encrypted.flatMap((leaf) => [
      placeOf(leaf.keys),
      // Controllers add labels and annotations of their own.
      ...(mayHaveLostKeys && !leaf.keys.includes('metadata') ? placesAround(leaf).filter((at) => !mixed.has(at)) : []),
    ]),
  );
  const valueInPlace = ({ keys, text }: Leaf) => placeOf([...keys, text]);
  const [plainValues, plainAddresses] = [
    new Set(plain.map(valueInPlace)),
    new Set(plain.map(({ address }) => address)),
  ];
  const isPlain = (leaf: Leaf) =>
    plainValues.has(valueInPlace(leaf)) || (leaf.address !== undefined && plainAddresses.has(leaf.address));
  const opposite = leavesOf(other).filter((leaf) => placesAround(leaf).some((at) => places.has(at)) && !isPlain(leaf));
  return unique(opposite.map(({ text }) => text).filter((text) => !isCiphertext(text)));
}

/** A key's public half or address, in the metadata of a YAML, JSON, INI or env file. */
const RECIPIENT =
  /(?:^[\s-]*|[{,]\s*|__map_)"?(?:recipient|fp|arn|resource_id|vault_url|vault_address|key_name)"?\s*[:=]\s*(?:[|>]-?\s+)?"?((?:ssh-\S+ )?[^\s",]+)/gm;

/** Whom a file is encrypted to. */
export function recipientsIn(text: string): string[] {
  const blocks = text.match(/^sops_.*|(?:^sops:|"sops":|^\[sops\])[\s\S]*?(?=^---|^[a-zA-Z]+:|(?![\s\S]))/gm) ?? [];
  return unique([...blocks.join('\n').matchAll(RECIPIENT)].map(([, recipient = '']) => recipient)).sort();
}
