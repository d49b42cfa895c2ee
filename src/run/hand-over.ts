// Makes fields the installer's again, so that its next server-side apply meets no conflict.
// No single write can do that: a forced apply shares an equal value instead of taking it.

import { readLive } from '../cluster/absence.ts';
import { hasStatus, unless } from '../cluster/api-error.ts';
import type { Resource } from '../cluster/resource.ts';
import { isCopier } from '../compare/admission.ts';
import { comparablePart, findChanges } from '../compare/changes.ts';
import type { Trail } from '../compare/field-sets.ts';
import { fieldsOf, followTrail, trailsIn } from '../compare/field-sets.ts';
import {
  installersOf,
  isHelmManager,
  isInteractiveClient,
  OUR_MANAGER,
  ownedTrail,
  REVERT_MANAGER,
} from '../compare/managed-fields.ts';
import { respelledTrail } from '../compare/other-versions.ts';
import type { StaleOwner } from '../compare/stale-owners.ts';
import { findStaleOwners } from '../compare/stale-owners.ts';
import { compareText, groupBy } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import type { JsonObject } from '../core/json.ts';
import { jsonEqual } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { PathSet } from '../manifest/field-path.ts';
import type { KubeObject, ManagedFieldsEntry } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import { mayLackField } from '../release/conditional-fields.ts';
import { hasFluxMarks } from '../release/deployers.ts';
import { FLUX_MANAGER } from '../release/flux.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Execution } from './execution.ts';
import type { HandOverStep } from './steps.ts';
import { dryRun } from './writes.ts';

/** To whoever wrote `current`, of which `recorded` is an object. */
export function handOverStep(resource: Resource, recorded: KubeObject, current: StoredRevision): HandOverStep {
  const {
    record,
    revision: { storage, serverSideApply },
  } = current;
  const times = record.object.metadata.managedFields?.map((entry) => entry.time ?? '');
  const [time, manager] = [times?.sort().at(-1), hasFluxMarks(recorded) ? FLUX_MANAGER : undefined];
  const installer = { storage, time, manager, operation: serverSideApply ? 'Apply' : 'Update' } as const;
  const mayBeDropped = (trail: readonly string[], isReverted?: boolean) =>
    mayLackField(current, recorded, trail, isReverted);
  return { action: 'hand-over', resource, recorded, kept: [], installer, mayBeDropped };
}

const leadsToApply = ({ installer, isBeforeSwitch }: HandOverStep) => installer.operation === 'Apply' || isBeforeSwitch;

/** None where the release stays client-side, since a patch meets no conflict. */
export function staleOwnersFor(live: KubeObject, step: HandOverStep): StaleOwner[] {
  const takesOver = step.installer.operation === 'Update';
  const owners = leadsToApply(step) ? findStaleOwners(step.recorded, live, takesOver, step.shape) : [];
  return owners.flatMap((owner) => {
    const trails = owner.trails.filter((trail) => !step.mayBeDropped?.(trail));
    if (trails.length === owner.trails.length) return owner;
    const moving = new Set(trails.map((trail) => JSON.stringify(followTrail(step.recorded, trail)?.path)));
    const paths = owner.paths.filter((path) => moving.has(JSON.stringify(path)));
    return paths.length > 0 ? { ...owner, trails, paths } : [];
  });
}

/** The entry of the installer that applied the object last. A program that embeds Helm applies under its own name. */
export function lastApplyOf(live: KubeObject): ManagedFieldsEntry | undefined {
  const appliers = (live.metadata.managedFields ?? []).filter(
    ({ manager = '', operation, subresource, apiVersion }) =>
      operation === 'Apply' &&
      !subresource &&
      apiVersion === live.apiVersion &&
      manager !== OUR_MANAGER &&
      !isCopier(manager, {}),
  );
  if (appliers.every(({ manager }) => manager === 'helm')) return appliers[0];
  const installers = installersOf(live, 'helm3');
  return appliers
    .filter(({ manager = '' }) => installers.has(manager))
    .sort((a, b) => compareText(a.time ?? '', b.time ?? ''))
    .at(-1);
}

export function awaitsHandOver({ metadata }: KubeObject): boolean {
  return metadata.managedFields?.some(({ manager }) => manager === REVERT_MANAGER) === true;
}

/** The object's `managedFields` afterwards; `undefined` where there is nothing to move. */
export function handedOver(live: KubeObject, step: HandOverStep): ManagedFieldsEntry[] | undefined {
  const { recorded, kept } = step;
  // At the switch Helm takes over only its own name, whichever program wrote the release.
  const isForSwitch = step.isBeforeSwitch && step.installer.operation === 'Update';
  const installer = isForSwitch ? { ...step.installer, manager: 'helm' } : step.installer;
  const entries = live.metadata.managedFields ?? [];
  const installers = [...installersOf(live, installer.storage)].filter((manager) =>
    isForSwitch ? manager === 'helm' : leadsToApply(step) ? isHelmManager(manager) : !isCopier(manager, {}),
  );
  const candidates = entries.filter(
    ({ manager = '', subresource, apiVersion }) =>
      installers.includes(manager) && !subresource && apiVersion === live.apiVersion,
  );
  const recipient = candidates.find(
    ({ manager, operation }) => manager === installer.manager && operation === installer.operation,
  ) ??
    (installer.operation === 'Apply' ? lastApplyOf(live) : undefined) ??
    candidates.find(({ operation }) => operation === installer.operation) ??
    (leadsToApply(step) ? undefined : candidates[0]) ?? {
      manager: installer.manager ?? (installers.includes(FLUX_MANAGER) ? FLUX_MANAGER : 'helm'),
      operation: installer.operation,
      apiVersion: live.apiVersion,
      // As of the release's last write: these are its values.
      time: installer.time,
      fieldsType: 'FieldsV1',
    };

  const stale = new Map(staleOwnersFor(live, step).map(({ entry, trails }) => [entry, new Set(trails.map(String))]));
  const moved: Trail[] = [];
  const others = entries.flatMap((entry) => {
    const { manager = '', fieldsV1 = {}, apiVersion } = entry;
    if (entry === recipient) return [];
    const isPersons = isInteractiveClient(manager) && !installers.includes(manager) && apiVersion === live.apiVersion;
    if (!isPersons && !stale.has(entry)) return [entry];
    // Drift that stays must not come to look like the installer's.
    const pinned = new PathSet(
      kept.map((path) => ({ path: ownedTrail(fieldsV1, path) })).filter(({ path }) => path.length > 0),
    );
    const inLiveVersion = (trail: Trail) => respelledTrail(trail, entry, live);
    // Someone who wrote the record's own value would be in the next upgrade's way too.
    const moves = (trail: Trail) =>
      !pinned.overlaps(trail) &&
      (manager === REVERT_MANAGER ||
        stale.get(entry)?.has(String(inLiveVersion(trail))) ||
        (isPersons && isAsRecorded(trail, recorded, live))) &&
      !step.mayBeDropped?.(inLiveVersion(trail), manager === REVERT_MANAGER);
    const byFate = groupBy(trailsIn(fieldsV1), (trail) => (moves(trail) ? 'moves' : 'stays'));
    moved.push(...(byFate.get('moves') ?? []).map(inLiveVersion));
    return byFate.has('stays') ? [{ ...entry, fieldsV1: fieldsOf(byFate.get('stays') ?? []) }] : [];
  });
  return moved.length > 0
    ? [{ ...recipient, fieldsV1: fieldsOf([...trailsIn(recipient.fieldsV1 ?? {}), ...moved]) }, ...others]
    : undefined;
}

function isAsRecorded(trail: Trail, recorded: KubeObject, live: KubeObject): boolean {
  const [wanted, found] = [recorded, live].map((side) => followTrail(side, trail)?.value);
  return wanted !== undefined && (trail.at(-1) === '.' || jsonEqual(wanted, found));
}

const MOST_CONFLICTS = 8;

/** Changes no value, so it need not be bound to the version that was shown. */
export async function runHandOver({ snapshot }: Execution, step: HandOverStep): Promise<void> {
  const { cluster, log } = snapshot;
  const { resource, recorded: object } = step;
  for (let conflicts = 0; ; conflicts++) {
    const live = await readLive(cluster, { resource, object });
    const managedFields = live && handedOver(live, step);
    if (!live || !managedFields) return;
    const patch = { metadata: { resourceVersion: live.metadata.resourceVersion, managedFields } };
    const isStale = (error: unknown) => hasStatus(error, 409) && conflicts < MOST_CONFLICTS;
    const outcome = await unless(isStale, patchOwnersAlone(snapshot, resource, live, patch));
    if (!outcome) continue;
    if (!outcome.hindrance) return;
    const why = `${outcome.hindrance}, so ${nameOf(live)} is left as it is. An upgrade with --force-conflicts takes the fields that it changes, and overwrites every edit that conflicts`;
    // Before an apply, the hand-over is all that was asked for, or the apply depends on it.
    if (step.isBeforeSwitch) throw new UserError(why);
    return log.warn(`fields are not handed back to Helm: ${why}`);
  }
}

/** Admission sees this patch like any other, and may change an image and so restart pods. */
async function patchOwnersAlone(
  { cluster, masker }: Snapshot,
  resource: Resource,
  live: KubeObject,
  patch: JsonObject,
): Promise<{ hindrance?: string }> {
  const tried = await dryRun(cluster, { action: 'patch', resource, object: live, patch, manager: REVERT_MANAGER });
  if (!tried) return { hindrance: 'a webhook allows no dry run of a write' };
  if (!jsonEqual(comparablePart(live), comparablePart(tried))) {
    const fields = findChanges(live, tried, 'neither').map(({ path }) => masker.path(path));
    return { hindrance: `a mutating webhook or policy would change ${someOf(fields) || 'values'} on any write` };
  }
  await cluster.patch(resource, live, patch, { fieldManager: REVERT_MANAGER });
  return {};
}
