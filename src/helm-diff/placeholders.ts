import type { Json } from '../core/json.ts';
import { isObject, jsonEqual, objectAt, own } from '../core/json.ts';
import { RandomValues } from '../helm/random-values.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import type { SourcedObject } from './documents.ts';
import type { ObjectPair } from './pairs.ts';
import { mapValues, withDataAlone } from './secret-data.ts';

// A chart may make up passwords, certificates and names. Callers compare our text between runs, so none of that is shown.

const PEM_BLOCK = /-----BEGIN [A-Z ]+-----[^-]*-----END [A-Z ]+-----/g;
// The placeholders differ, so that a value which is random on both sides still shows as a change.
const PLACEHOLDERS = { before: '(random before)', after: '(random)' };

/** `pairs` with a placeholder for whatever differs between two renders of one of their sides. */
export function withoutRandomValues(
  pairs: ObjectPair[],
  first: SourcedObject[],
  second: SourcedObject[],
  side: 'before' | 'after' = 'after',
): ObjectPair[] {
  const objectsOf = (documents: SourcedObject[]) => documents.map(({ object }) => object);
  const random = new RandomValues(objectsOf(first), objectsOf(second));
  const placeholder = PLACEHOLDERS[side];
  return pairs.map((pair) => {
    const document = pair[side];
    const rendered = document?.rendered ?? document;
    const twin = rendered && random.twinOf(rendered.object);
    if (!document || !rendered || !twin) return pair;
    const [shown, one, other] = [document.object, rendered.object, twin].map(withDataAlone);
    const object = withPlaceholders(shown, one, other, placeholder) as KubeObject;
    // The placeholder is encoded too, because callers may decode a Secret's data.
    if (groupKind(object) === 'Secret')
      object.data &&= mapValues(objectAt(object, 'data'), (text) => (text === placeholder ? btoa(text) : text));
    return { ...pair, [side]: { ...document, object } };
  });
}

/**
 * Replaces in `shown` what differs between the renders `one` and `other`. `shown` is `one`, plus what the cluster
 * added.
 */
function withPlaceholders(
  shown: Json | undefined,
  one: Json | undefined,
  other: Json | undefined,
  placeholder: string,
): Json | undefined {
  if (one === undefined || jsonEqual(one, other)) return shown;
  if (isObject(shown) && isObject(one) && isObject(other)) {
    const members = Object.entries(shown).map(([key, item]) => [
      key,
      withPlaceholders(item, own(one, key), own(other, key), placeholder),
    ]);
    return Object.fromEntries(members);
  }
  if (Array.isArray(shown) && Array.isArray(one) && Array.isArray(other)) {
    return shown.map((item, index) => {
      const name = own(item, 'name');
      const place = name === undefined ? index : one.findIndex((candidate) => own(candidate, 'name') === name);
      return withPlaceholders(item, one[place], other[place], placeholder) ?? null;
    });
  }
  if (!jsonEqual(shown, one)) return shown;
  return typeof one === 'string' && typeof other === 'string'
    ? textWithPlaceholders(one, other, placeholder)
    : placeholder;
}

/** Keeps the lines that both have, and of the others the words before the first that differs. */
function textWithPlaceholders(one: string, other: string, placeholder: string): string {
  // Two certificates share some lines by chance, and need not have as many.
  const linesOf = (text: string, twin: string) =>
    text.replace(PEM_BLOCK, (block) => (twin.includes(block) ? block : placeholder)).split('\n');
  const [lines, otherLines] = [linesOf(one, other), linesOf(other, one)];
  if (lines.length !== otherLines.length) return placeholder;
  const wordsOf = (line = '') => line.split(/(?<=[\s-])/);
  return lines
    .map((line, index) => {
      if (line === otherLines[index]) return line;
      const [words, otherWords] = [wordsOf(line), wordsOf(otherLines[index])];
      const alike = words.findIndex((word, place) => word !== otherWords[place]);
      return words.slice(0, Math.max(alike, 0)).join('') + placeholder;
    })
    .join('\n');
}
