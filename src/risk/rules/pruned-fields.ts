// Finds fields of stored custom resources that the server will prune under a CRD's new schema.
import { indexBy, unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, isObject, jsonEqual, listAt, objectAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { isCrd } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { splitApiVersion } from '../../manifest/object.ts';
import { storedKindOf } from '../cascade.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { NEEDS_ALLOW_DATA_LOSS } from './deleted-data.ts';

const VERSIONS = ['spec', 'versions'];
const KEEPS_ALL = { 'x-kubernetes-preserve-unknown-fields': true };
// The server keeps an object's identity under any schema, and a controller writes the status again.
const NEVER_LOST = ['apiVersion', 'kind', 'metadata', 'status'];

const FIELDS_PRUNED: Cause<{ fields: string[]; related: KubeObject[]; unread?: string }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ fields, related, unread }, wording) =>
    unread
      ? `its new schema has fewer fields, and its resources could not be read: ${unread}`
      : `its new schema lacks ${wording.some(fields)}, which the server then erases from ${wording.names(related)}`,
  remedy: () => 'keep a CRD that has those fields, or take them out of the resources first',
};

const VERSION_DROPPED: Cause<{ versions: Json[] }> = {
  id: 'data-loss',
  message: ({ versions }) => `the new CRD drops ${versions.join(' and ')}, in which resources may still be stored`,
  remedy: () =>
    'first upgrade to a chart that has both versions, write each resource again, and take the old version out of status.storedVersions',
};

export function findPrunedFields({ effects, surroundings, timeline }: RuleContext): Risk[] {
  return effects.flatMap(({ action, before, after }): Risk[] => {
    if (!before || !after || before === after || action === 'recreate' || !isCrd(before)) return [];
    const kept = valuesAlong(after.spec, 'versions.name');
    const versions = listAt(before, 'status', 'storedVersions').filter((version) => !kept.includes(version));
    if (versions.length > 0) return [riskOf(VERSION_DROPPED, before, { versions, paths: [VERSIONS] })];

    const [resource] = storedKindOf(before).found;
    if (!resource) return [];
    const { version } = splitApiVersion(resource.apiVersion);
    const old = schemaOf(before, version);
    const narrower = versionsThatPrune(after, version)
      .map((name) => schemaOf(after, name))
      .filter((schema) => narrows(old, schema, NEVER_LOST));
    if (narrower.length === 0) return [];

    const { found, unread } = surroundings.list(resource, '');
    const losses = found.flatMap((stored) => {
      // A resource that the same plan rewrites loses only what it is still meant to have.
      const left = timeline.atTheEnd(stored);
      const fields = left ? narrower.flatMap((schema) => prunedIn(left, old, schema, '', NEVER_LOST)) : [];
      return fields.length > 0 ? { stored, fields } : [];
    });
    if (losses.length === 0 && !unread) return [];
    const fields = unique(losses.flatMap((loss) => loss.fields));
    return [
      riskOf(FIELDS_PRUNED, before, { fields, related: losses.map(({ stored }) => stored), unread, paths: [VERSIONS] }),
    ];
  });
}

/** The versions whose schemas prune a write: the one sent and, without a conversion webhook, the storage version. */
function versionsThatPrune(crd: KubeObject, sent: string): string[] {
  const storage = listAt(crd, ...VERSIONS).find((version) => own(version, 'storage') === true);
  const isConverted = stringAt(crd, 'spec', 'conversion', 'strategy') === 'Webhook';
  return unique([sent, (!isConverted && stringAt(storage, 'name')) || sent]);
}

function schemaOf(crd: KubeObject, version: string): Json {
  const entry = indexBy(listAt(crd, ...VERSIONS), (item) => stringAt(item, 'name') ?? '').get(version);
  const keepsAll = dig(crd, 'spec', 'preserveUnknownFields') === true;
  return (!keepsAll && dig(entry, 'schema', 'openAPIV3Schema')) || KEEPS_ALL;
}

/** The schema of the members that `properties` does not name. Absent where the server prunes them. */
function restOf(schema: Json): Json | undefined {
  const additional = own(schema, 'additionalProperties');
  if (additional) return isObject(additional) ? additional : KEEPS_ALL;
  return own(schema, 'x-kubernetes-preserve-unknown-fields') === true ? KEEPS_ALL : undefined;
}

function memberOf(schema: Json, key: string): Json | undefined {
  const isIdentity = own(schema, 'x-kubernetes-embedded-resource') === true && /^(apiVersion|kind|metadata)$/.test(key);
  return isIdentity ? KEEPS_ALL : (dig(schema, 'properties', key) ?? restOf(schema));
}

const itemsOf = (schema: Json): Json => own(schema, 'items') ?? KEEPS_ALL;

/**
 * Whether the new schema could prune anything that the old one kept. Most upgrades only add fields, and then no
 * resource is read.
 */
function narrows(old: Json | undefined, next: Json | undefined, except: string[] = []): boolean {
  if (old === undefined || next === KEEPS_ALL) return false;
  if (next === undefined) return true;
  const keys = unique([old, next].flatMap((schema) => Object.keys(objectAt(schema, 'properties'))));
  return (
    keys.some((key) => !except.includes(key) && narrows(memberOf(old, key), memberOf(next, key))) ||
    narrows(restOf(old), restOf(next)) ||
    (own(next, 'items') !== undefined && narrows(itemsOf(old), itemsOf(next)))
  );
}

function prunedIn(value: Json, old: Json, next: Json, at: string, except: string[] = []): string[] {
  if (next === KEEPS_ALL) return [];
  if (Array.isArray(value)) return value.flatMap((item) => prunedIn(item, itemsOf(old), itemsOf(next), `${at}[]`));
  return Object.entries(objectAt(value)).flatMap(([key, member = null]) => {
    const [was, will] = [memberOf(old, key), memberOf(next, key)];
    const field = at ? `${at}.${key}` : key;
    if (except.includes(key) || was === undefined) return [];
    if (will !== undefined) return prunedIn(member, was, will, field);
    // A value that equals the old schema's default is no loss.
    return jsonEqual(own(was, 'default'), member) ? [] : [field];
  });
}
