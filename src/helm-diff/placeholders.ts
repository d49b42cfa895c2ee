import { setTimeout as sleep } from 'node:timers/promises';
import type { Json, JsonObject } from '../core/json.ts';
import { isObject, jsonEqual, objectAt, own } from '../core/json.ts';
import { RandomValues } from '../helm/random-values.ts';
import { stableParts } from '../helm/stable-text.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import type { SourcedObject } from './documents.ts';
import type { ObjectPair } from './pairs.ts';
import { mapValues, withDataAlone } from './secret-data.ts';

// A chart may make up passwords, certificates and names. Callers compare our text between runs, so none of that is shown.

// The placeholders differ, so that a value which is random on both sides still shows as a change.
const PLACEHOLDERS = { before: '(random before)', after: '(random)' };

const SECOND_MS = 1000;
const CLOCK = /\d\d[:._-]?\d\d[:._-]?\d\d(?!\d)|(?<!\d)\d{10}(?!\d)/g;

/** Whether a render shows a second between these times, as a clock of any zone does or as Unix counts it. */
export function showsTime(text: string, from = performance.timeOrigin, to = Date.now()): boolean {
  const shown = new Set(text.match(CLOCK)?.flatMap((clock) => [clock, clock.replace(/\D/g, '').slice(-4)]));
  for (let second = Math.floor(from / SECOND_MS); second * SECOND_MS <= to; second++) {
    const time = new Date(second * SECOND_MS);
    const clocks = [time.toISOString().slice(14, 19), time.toTimeString().slice(3, 8)];
    if ([String(second), ...clocks.map((clock) => clock.replace(':', ''))].some((one) => shown.has(one))) return true;
  }
  return false;
}

/** Two renders within one second would agree on a timestamp. */
export const nextSecond = () => sleep(SECOND_MS + 10 - (Date.now() % SECOND_MS));

/** `pairs` with a placeholder for whatever differs between two renders of one of their sides. */
export function withoutRandomValues(
  pairs: ObjectPair[],
  first: SourcedObject[],
  second: SourcedObject[],
  masker: Masker,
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
    if (groupKind(object) === 'Secret' && isObject(object.data)) {
      const generated = generatedData([shown, one, other], placeholder);
      // The placeholder is encoded too, because callers may decode a Secret's data.
      const encoded = (data: JsonObject) => mapValues(data, (text) => Buffer.from(text).toString('base64'));
      object.data = { ...object.data, ...encoded(generated) };
      // What stays of a secret is a secret too, also where another object repeats it.
      const partial = Object.entries(generated).filter(([, text]) => text !== placeholder);
      masker.learnObjects([{ ...object, data: encoded(Object.fromEntries(partial)) }]);
    }
    return { ...pair, [side]: { ...document, object } };
  });
}

/** The keys of a Secret that differ between two renders, decoded and with their placeholders. */
function generatedData(versions: (KubeObject | undefined)[], placeholder: string): JsonObject {
  const [shown = {}, one = {}, other = {}] = versions.map((secret) => objectAt(secret, 'data'));
  const keys = Object.keys(shown).filter((key) => shown[key] === own(one, key) && shown[key] !== own(other, key));
  return Object.fromEntries(
    keys.map((key) => {
      const [text = '', twin = ''] = [one, other].map((data) =>
        Buffer.from(String(own(data, key) ?? ''), 'base64').toString(),
      );
      return [key, text.includes('\ufffd') ? placeholder : stableParts(text, twin).join(placeholder)];
    }),
  );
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
  return typeof one === 'string' && typeof other === 'string' ? stableParts(one, other).join(placeholder) : placeholder;
}
