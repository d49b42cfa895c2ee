// Makes the fields that a revert has written the installer's again, so that its next server-side apply meets no conflict.
// No single write can do that: a forced apply shares an equal value instead of taking it.

import { readLive } from '../cluster/absence.ts';
import { hasStatus, unless } from '../cluster/api-error.ts';
import { isCopier } from '../compare/admission.ts';
import { installersOf, isPersonsTool, ownedTrail, REVERT_MANAGER } from '../compare/managed-fields.ts';
import { groupBy } from '../core/collections.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { jsonEqual, listAt, objectAt, own, parseJson } from '../core/json.ts';
import { PathSet } from '../manifest/field-path.ts';
import type { KubeObject, ManagedFieldsEntry } from '../manifest/object.ts';
import { FLUX_MANAGER } from '../release/flux.ts';
import type { Execution } from './execution.ts';
import type { HandOverStep } from './steps.ts';

/** The keys of `fieldsV1` that lead to one field. */
type Trail = string[];

export function awaitsHandOver({ metadata }: KubeObject): boolean {
  return metadata.managedFields?.some(({ manager }) => manager === REVERT_MANAGER) === true;
}

/** The object's `managedFields` afterwards; `undefined` where there is nothing to move. */
export function handedOver(
  live: KubeObject,
  { recorded, kept, installer }: HandOverStep,
): ManagedFieldsEntry[] | undefined {
  const entries = live.metadata.managedFields ?? [];
  const installers = [...installersOf(live, installer.storage)].filter((manager) => !isCopier(manager, {}));
  const candidates = entries.filter(
    ({ manager = '', subresource, apiVersion }) =>
      installers.includes(manager) && !subresource && apiVersion === live.apiVersion,
  );
  const heir = candidates.find(({ operation }) => operation === installer.operation) ??
    (installer.operation === 'Update' ? candidates[0] : undefined) ?? {
      manager: installer.manager ?? (installers.includes(FLUX_MANAGER) ? FLUX_MANAGER : 'helm'),
      operation: installer.operation,
      apiVersion: live.apiVersion,
      // As of the release's last write: these are its values.
      time: installer.time,
      fieldsType: 'FieldsV1',
    };

  const moved: Trail[] = [];
  const others = entries.flatMap((entry) => {
    const { manager = '', fieldsV1 = {}, apiVersion } = entry;
    if (entry === heir) return [];
    if (!isPersonsTool(manager) || installers.includes(manager) || apiVersion !== live.apiVersion) return [entry];
    // Drift that stays must not come to look like the installer's.
    const pinned = new PathSet(
      kept.map((path) => ({ path: ownedTrail(fieldsV1, path) })).filter(({ path }) => path.length > 0),
    );
    // Someone who wrote the record's own value would be in the next upgrade's way too.
    const moves = (trail: Trail) =>
      !pinned.overlaps(trail) && (manager === REVERT_MANAGER || isAsRecorded(trail, recorded, live));
    const byFate = groupBy(trailsIn(fieldsV1), (trail) => String(moves(trail)));
    moved.push(...(byFate.get('true') ?? []));
    return byFate.has('false') ? [{ ...entry, fieldsV1: fieldsOf(byFate.get('false') ?? []) }] : [];
  });
  return moved.length > 0
    ? [{ ...heir, fieldsV1: fieldsOf([...trailsIn(heir.fieldsV1 ?? {}), ...moved]) }, ...others]
    : undefined;
}

function isAsRecorded(trail: Trail, recorded: KubeObject, live: KubeObject): boolean {
  const [wanted, found] = [recorded, live].map((side) => trail.reduce<Json | undefined>(memberOfFields, side));
  return wanted !== undefined && (trail.at(-1) === '.' || jsonEqual(wanted, found));
}

function memberOfFields(value: Json | undefined, key: string): Json | undefined {
  if (key === '.') return value;
  if (key.startsWith('f:')) return own(value, key.slice(2));
  const identity = parseJson(key.slice(2));
  const hasKeys = (item: Json) =>
    Object.entries(objectAt(identity)).every(([name, wanted]) => jsonEqual(own(item, name) ?? wanted, wanted));
  return listAt(value).find((item) => (key.startsWith('k:') ? hasKeys(item) : jsonEqual(item, identity)));
}

function trailsIn(fields: JsonObject, above: Trail = []): Trail[] {
  return Object.entries(fields).flatMap(([key, below]) =>
    Object.keys(objectAt(below)).length > 0 ? trailsIn(objectAt(below), [...above, key]) : [[...above, key]],
  );
}

function fieldsOf(trails: Trail[]): JsonObject {
  const root: JsonObject = {};
  for (const trail of trails) {
    trail.reduce((node, key) => {
      node[key] ??= {};
      return node[key] as JsonObject;
    }, root);
  }
  return root;
}

const MOST_CONFLICTS = 8;

/** Changes no value, so it need not be bound to the version that was shown. */
export async function runHandOver({ snapshot: { cluster } }: Execution, step: HandOverStep): Promise<void> {
  const { resource, recorded: object } = step;
  for (let conflicts = 0; ; conflicts++) {
    const live = await readLive(cluster, { resource, object });
    const managedFields = live && handedOver(live, step);
    if (!live || !managedFields) return;
    const metadata = { resourceVersion: live.metadata.resourceVersion, managedFields };
    const isStale = (error: unknown) => hasStatus(error, 409) && conflicts < MOST_CONFLICTS;
    if (await unless(isStale, cluster.patch(resource, live, { metadata }, { fieldManager: REVERT_MANAGER }))) return;
  }
}
