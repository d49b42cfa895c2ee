// Adds rules to an ignore file, and keeps its comments and order.
import { Document, isMap, isSeq, YAMLSeq } from 'yaml';
import type { RuleFields } from '../compare/ignore.ts';
import { hasPosition } from '../compare/ignore.ts';
import { versionFor } from '../compare/ignore-file.ts';
import type { Pin } from '../compare/pins.ts';
import { namesWhatWasRemoved, PIN_FIELDS } from '../compare/pins.ts';
import { indexBy } from '../core/collections.ts';
import { stringifyJson } from '../core/json.ts';
import { readYamlDocument } from '../core/yaml.ts';

/** A rule as it will stand in the file, with no secret in it. */
export type AcceptedRule = RuleFields & Pin & { reason?: string; expires?: string };

const PLACE = ['release', 'namespace', 'kind', 'name', 'path'] as const;
const placeOf = (rule: RuleFields) => stringifyJson(PLACE.map((field) => rule[field] ?? null));

/** The expiry of an earlier rule that `rule` renews without one of its own. It is kept unless it has passed. */
export type EarlierExpiry = { rule: AcceptedRule; expires: string; isKept: boolean };

/**
 * `text` is empty for a new file. An earlier acceptance of the same field is brought up to date where it stands. The
 * pinned rules at the places `ended` are dropped, unless they are brought up to date.
 */
export function withAcceptedRules(
  text: string,
  file: string,
  rules: AcceptedRule[],
  onExpiry?: (expiry: EarlierExpiry) => void,
  ended: RuleFields[] = [],
): string {
  const document = readYamlDocument(text, file) ?? new Document();
  if (!isMap(document.contents)) document.contents = document.createNode({});
  // Write the lowest version that the rules need, so that older copies of this program can still read the file.
  const version = rules.reduce(
    (newest, rule) => Math.max(newest, versionFor(rule)),
    Math.max(Number(document.get('version') ?? 0), 2),
  );
  document.set('version', version);
  const written = document.get('ignore');
  const list = isSeq(written) ? written : new YAMLSeq();
  if (list !== written) document.set('ignore', list);
  if (list.items.length === 0) list.flow = false;

  const pinned = list.items.filter(isMap).filter((item) => PIN_FIELDS.some((field) => item.has(field)));
  // Never replace a rule for a removed list element: its index may now mean another element, and both removals stay
  // accepted.
  const movable = pinned.filter(
    (item) => !(hasPosition(String(item.get('path'))) && namesWhatWasRemoved(item.toJSON())),
  );
  const earlier = indexBy(movable, (item) => placeOf(item.toJSON()));
  const endedPlaces = new Set(ended.map(placeOf));
  const dropped = new Set<unknown>(pinned.filter((item) => endedPlaces.has(placeOf(item.toJSON()))));
  for (const rule of rules) {
    const item = earlier.get(placeOf(rule));
    dropped.delete(item);
    if (!item) list.add(document.createNode(rule));
    for (const field of PIN_FIELDS) item?.delete(field);
    if (item?.get('expires') && !rule.expires) {
      const expires = String(item.get('expires'));
      const isKept = Date.parse(expires) > Date.now();
      if (!isKept) item.delete('expires');
      onExpiry?.({ rule, expires, isKept });
    }
    for (const [field, value] of Object.entries(rule))
      if (value !== undefined) item?.set(field, document.createNode(value));
  }
  list.items = list.items.filter((item) => !dropped.has(item));
  const edited = document.toString({
    lineWidth: 0,
    indentSeq: !/^- /m.test(text),
    flowCollectionPadding: /[{[] /.test(text),
  });
  return text.includes('\r\n') ? edited.replaceAll('\n', '\r\n') : edited;
}
