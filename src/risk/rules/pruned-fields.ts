// Finds fields of stored custom resources that the server will prune or refuse under a CRD's new schema.
import { indexBy, unique } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, listAt, own, stringAt, valuesAlong } from '../../core/json.ts';
import { isCrd } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { splitApiVersion } from '../../manifest/object.ts';
import { storedKindOf } from '../cascade.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { NEEDS_ALLOW_DATA_LOSS } from './deleted-data.ts';
import { type FieldFate, fieldsHarmed, KEEPS_ALL, mayInvalidate, mayPrune } from './stored-fields.ts';

const VERSIONS = ['spec', 'versions'];

const FIELDS_PRUNED: Cause<{ fields: string[]; related: KubeObject[]; unread?: string }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ fields, related, unread }, wording) =>
    unread
      ? `its new schema has fewer fields, and its resources could not be read: ${unread}`
      : `its new schema lacks ${wording.some(fields)}, which the server then erases from ${wording.names(related)}`,
  remedy: () => 'keep a CRD that has those fields, or take them out of the resources first',
};

const FIELDS_INVALID: Cause<{ fields: string[]; related: KubeObject[] }> = {
  id: 'unexpected',
  message: ({ fields, related }, wording) =>
    `its new schema does not allow what is stored at ${wording.some(fields)} in ${wording.names(related)}`,
  remedy: () => 'change those too, or their controller and later writes may fail',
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
    const schemas = versionsThatPrune(after, version).map((name) => schemaOf(after, name));
    const isNarrower = schemas.some((schema) => mayPrune(old, schema));
    if (!isNarrower && !schemas.some((schema) => mayInvalidate(old, schema))) return [];

    const { found, unread } = surroundings.list(resource, '');
    const harms = found.flatMap((stored) => {
      // A resource that the same plan rewrites loses only what it is still meant to have.
      const left = timeline.atTheEnd(stored);
      const harmed = left ? schemas.flatMap((schema) => fieldsHarmed(left, old, schema)) : [];
      return harmed.map((harm) => ({ ...harm, stored }));
    });
    const factsOf = (wanted: FieldFate['fate']) => {
      const some = harms.filter(({ fate }) => fate === wanted);
      const related = unique(some.map(({ stored }) => stored));
      return { fields: unique(some.map(({ field }) => field)), related, paths: [VERSIONS] };
    };
    const [pruned, invalid] = [factsOf('pruned'), factsOf('invalid')];
    if (pruned.fields.length > 0 || (unread && isNarrower))
      return [riskOf(FIELDS_PRUNED, before, { ...pruned, unread })];
    return invalid.fields.length > 0 ? [riskOf(FIELDS_INVALID, before, invalid)] : [];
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
