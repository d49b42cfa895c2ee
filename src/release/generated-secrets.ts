// Tells whether a Secret's values were generated, by its template or by a controller. The user then has no copy of
// them.
import { storedDataOf } from '../compare/server-rewrites.ts';
import { cached } from '../core/collections.ts';
import { type JsonObject, listAt, objectAt, stringAt, stringifyJson } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';
import { credentialsAt } from '../secrets/credentials.ts';
import { holdsPasswordHash } from '../secrets/inputs.ts';
import { looksLikeSetting } from '../secrets/values.ts';
import { readHelm3Json } from './helm3-codec.ts';
import type { StoredRevision } from './history.ts';
import type { Revision, StoredRecord } from './model.ts';
import { templatePathIn, textOfFile } from './templates.ts';

const GENERATOR =
  /\b(rand(Alpha|AlphaNum|Numeric|Ascii|Bytes)|uuidv4|gen(CA|PrivateKey|SelfSignedCert|SignedCert)\w*)\b/;
const ONE_WORD = /^[\w+/=-]{8,}$/;

// A release may have many Secrets, so its record is unpacked once for all of them.
const charts = new WeakMap<StoredRecord, JsonObject>();
const chartIn = (record: StoredRecord) => cached(charts, record, () => objectAt(readHelm3Json(record.object), 'chart'));

const knownTexts = new WeakMap<JsonObject, string[]>();
/** A chart is that of one revision, and so always comes with the same values. */
const givenTexts = (chart: JsonObject, values: JsonObject) =>
  cached(knownTexts, chart, () => [
    stringifyJson([values, chart.values]),
    ...[...listAt(chart, 'templates'), ...listAt(chart, 'files')].map(textOfFile),
  ]);

/** Of these keys of a recorded Secret, those with a generated part that the `next` data no longer holds. */
export function keysGeneratedAnew(
  secret: KubeObject,
  source: StoredRevision,
  keys: string[],
  next: JsonObject,
): string[] {
  if (keys.length === 0 || source.record.storage === 'helm2' || !isGeneratedSecret(secret, source)) return [];
  return keysFoundNowhere(secret, keys, chartIn(source.record), source.revision, next);
}

/** The keys of a rendered Secret that hold a password or key which the render has generated. */
export function generatedKeys(secret: KubeObject, rendered: Revision & { json: JsonObject }): string[] {
  const chart = objectAt(rendered.json, 'chart');
  const keys = Object.entries(storedDataOf(secret))
    .filter(([key, value]) => value && credentialsAt('Secret', ['data', key], value).length > 0)
    .map(([key]) => key);
  return keys.length > 0 && isGeneratedBy(chart, secret, rendered)
    ? keysFoundNowhere(secret, keys, chart, rendered, {})
    : [];
}

function keysFoundNowhere(
  secret: KubeObject,
  keys: string[],
  chart: JsonObject,
  { values }: Revision,
  next: JsonObject,
): string[] {
  const data = storedDataOf(secret);
  const decoded = (from: JsonObject, key: string) => Buffer.from(stringAt(from, key) ?? '', 'base64').toString();
  const kept = [...givenTexts(chart, values), ...Object.keys(next).map((key) => decoded(next, key))];
  const isLost = (part: string) =>
    !kept.some((text) => text.includes(part) || text.includes(stringifyJson(part).slice(1, -1)));
  const hasCertificate = Object.keys(data).some((key) => decoded(data, key).includes('BEGIN CERTIFICATE'));
  return keys.filter((key) => {
    const content = decoded(data, key);
    // A new certificate, or a new salt for the same password, locks nobody out of their data.
    if (holdsPasswordHash(content) || (hasCertificate && content.includes('-----BEGIN'))) return false;
    if (!isLost(content) || !isLost(String(data[key]))) return false;
    const parts = content.match(/[^\s:@/=,;&?"']+/g) ?? [];
    return parts.some((part) => (parts.length === 1 || !looksLikeSetting(part)) && isLost(part));
  });
}

/** `secret` is the object from the revision's manifest, not the live one. */
export function isGeneratedSecret(secret: KubeObject, { record, revision }: StoredRevision): boolean {
  const data = Object.entries(storedDataOf(secret));
  if (data.length === 0 || data.some(([, value]) => !value)) return true;
  return record.storage !== 'helm2' && isGeneratedBy(chartIn(record), secret, revision);
}

function isGeneratedBy(chart: JsonObject, secret: KubeObject, revision: Revision): boolean {
  const data = Object.entries(storedDataOf(secret));
  const source = templatePathIn(revision, secret);
  if (GENERATOR.test(textOfFile(listAt(chart, 'templates').find((file) => stringAt(file, 'name') === source))))
    return true;

  // A helper or a subchart can generate a value too. Such a value appears nowhere in the chart or the user's values.
  const given = givenTexts(chart, revision.values);
  // A record holds no subchart, and an umbrella chart has no templates of its own.
  const isFromTemplates = given.length > 1 || source?.startsWith('charts/') === true;
  return (
    isFromTemplates &&
    data
      .flatMap(([key, value = null]) => credentialsAt('Secret', ['data', key], value))
      .map((encoded) => [Buffer.from(encoded, 'base64').toString(), encoded])
      .some(
        (spellings) =>
          ONE_WORD.test(spellings[0] ?? '') && !given.some((text) => spellings.some((one) => text.includes(one))),
      )
  );
}
