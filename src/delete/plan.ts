// From an inventory to the steps of a delete.
import { builtinScope } from '../compare/builtin-shapes.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { listAt, stringAt } from '../core/json.ts';
import { plural } from '../core/text.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import type { ObjectRef } from '../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, nameOf, placeObject, refOf } from '../manifest/object.ts';
import { effectsOfHooks } from '../preview/effects.ts';
import type { DeleteEvent } from '../release/delete-progress.ts';
import { describeProgress } from '../release/delete-progress.ts';
import { deployerWarnings } from '../release/deployers.ts';
import { listingsOf } from '../release/history.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import type { Release } from '../release/model.ts';
import { newestRecord } from '../release/model.ts';
import type { Consent } from '../risk/consent.ts';
import { givenFlags } from '../risk/consent.ts';
import { caveat, type Obstacle, obstacle } from '../risk/risk.ts';
import { disownStep } from '../run/disown.ts';
import type { ReleasePlan, Step } from '../run/steps.ts';
import { deleteStep, recordDeletion } from '../run/steps.ts';
import { candidatesToDelete, reasonToStay, subjectOfInventory, toDeletion } from './candidates.ts';
import type { Candidate, DeleteOptions, Inventory } from './model.ts';
import type { Stage } from './stages.ts';
import { OBJECT_STAGES, STAGES, stageOf } from './stages.ts';

export interface DeletePlan extends ReleasePlan {
  inventory: Inventory;
  steps: (Step & { stage: Stage })[];
  /** In the order of deletion. */
  going: Candidate[];
}

export function planDelete(inventory: Inventory, options: DeleteOptions): DeletePlan {
  const { activeRevision } = inventory;
  const byStage = groupBy(
    candidatesToDelete(inventory, options).sort((a, b) => byInstallOrder(b.object, a.object)),
    stageOf,
  );
  const steps = STAGES.flatMap((stage) =>
    stepsOf(stage, byStage, inventory, options).map((step) => ({ ...step, stage })),
  );
  const going = STAGES.flatMap((stage) => byStage.get(stage) ?? []);
  const caveats = [...inventory.warnings, ...(activeRevision ? deployerWarnings(activeRevision) : [])].map(caveat);
  const obstacles = [...caveats, ...uncheckedParts(inventory, options)];
  return { ...subjectOfInventory(inventory), inventory, steps, going, obstacles };
}

export function consentToDelete({ going }: DeletePlan, { allowDataLoss, optIns }: DeleteOptions): Consent {
  const picked = new Set(
    going.flatMap(({ origin, object }) => (origin === 'sweep' || origin === 'claim' ? identityOf(object) : [])),
  );
  return {
    command: 'delete',
    flags: givenFlags({
      '--allow-data-loss': allowDataLoss,
      '--delete-kept': optIns.includes('kept'),
      '--delete-unmarked': optIns.includes('unmarked'),
    }),
    picks: (object) => picked.has(identityOfRef(object)),
  };
}

function stepsOf(
  stage: Stage,
  byStage: Map<string, Candidate[]>,
  inventory: Inventory,
  options: DeleteOptions,
): Step[] {
  if (stage === 'pre-delete' || stage === 'post-delete') return hookSteps(stage, inventory, options);
  if (stage === 'pods') return podWait(byStage.get('supports') ?? []);
  // Helm 3's newest record stores the progress of the delete, so it must be deleted last.
  if (stage === 'records')
    return inventory.stores.toReversed().flatMap((store) => recordSteps(store, inventory, options));
  const going = byStage.get(stage) ?? [];
  const { namespace } = inventory.release;
  const disowning = (stage === OBJECT_STAGES[0] ? [...inventory.candidates.values()] : []).flatMap(
    ({ isDisowned, resource, live }) =>
      isDisowned && resource && live ? disownStep({ resource, live }, namespace) : [],
  );
  return [...disowning, ...(going.length > 0 ? [deleteStep(going.map(toDeletion), namespace, { recheck: true })] : [])];
}

/**
 * Waits for pods before their ServiceAccount and RBAC are deleted. A terminating pod may still call the API server, to
 * release a lease or to leave its cluster.
 */
function podWait(supports: Candidate[]): Step[] {
  const accounts = supports.flatMap(({ live }): ObjectRef[] => {
    if (live && groupKind(live) === 'ServiceAccount') return [refOf(live)];
    return listAt(live, 'subjects')
      .filter((subject) => stringAt(subject, 'kind') === 'ServiceAccount')
      .map((subject) => ({
        apiVersion: 'v1',
        kind: 'ServiceAccount',
        name: stringAt(subject, 'name') ?? '',
        namespace: stringAt(subject, 'namespace') || (live?.metadata.namespace ?? ''),
      }));
  });
  const description = 'wait until the pods have stopped';
  return accounts.length > 0
    ? [{ action: 'await-pods', accounts: [...indexBy(accounts, identityOfRef).values()], description }]
    : [];
}

function hookSteps(event: DeleteEvent, { activeRevision: source }: Inventory, { runHooks }: DeleteOptions): Step[] {
  if (!source || source.progress.passed === event || source.progress.passed === 'post-delete') return [];
  const hooks = runHooks ? hooksOfEvent(source.hooks, event) : [];
  // Records the progress. If that fails the delete still completes, but a resumed one runs these hooks again.
  const status = { word: 'uninstalling', description: describeProgress(source.progress, event) };
  const note: Step = { action: 'change-record', record: source.record, change: { status }, optional: true };
  if (hooks.length === 0) return event === 'pre-delete' ? [note] : [];
  // A hook never replaces an object that is someone else's or holds data, so its only effects are the objects it
  // creates.
  const placed = hooks.map((entry) => ({
    ...entry,
    object: placeObject(entry.object, builtinScope(entry.object) !== 'Cluster', source.release.namespace),
  }));
  const effects = effectsOfHooks(placed, event, { kind: 'apply' });
  return [{ action: 'run-hooks', event, hooks, source, effects, description: `run the ${event} hooks` }, note];
}

function recordSteps(store: Release, { history }: Inventory, { keepHistory }: DeleteOptions): Step[] {
  const record = newestRecord(store);
  if (!keepHistory)
    return [
      { action: 'delete', deletions: store.records.slice(0, -1).map(recordDeletion) },
      {
        action: 'delete',
        deletions: [recordDeletion(record)],
        description: `delete ${plural(store.records.length, 'record')}`,
      },
    ];
  if (record.status === 'uninstalled' || history.unreadable.some((entry) => entry.record === record)) return [];
  const description = store.storage === 'helm2' ? 'Deletion complete' : 'Uninstallation complete';
  return [
    {
      action: 'change-record',
      record,
      change: { status: { word: 'uninstalled', description } },
      description: 'mark the release as uninstalled',
    },
  ];
}

/** Reports what could not be read: as `unchecked`, or as a caveat where it would be kept anyway or does not matter. */
function uncheckedParts(inventory: Inventory, options: DeleteOptions): Obstacle[] {
  const { release, history, candidates } = inventory;
  const found: Obstacle[] = [];
  const note = (isHarmless: boolean, message: string, remedy = 'mend that first') =>
    found.push(isHarmless ? caveat(message) : obstacle('unchecked', message, remedy));
  for (const { record, problem } of history.unreadable) {
    // The upgrade that superseded a revision also removed what it dropped.
    if (record.status === 'superseded' && history.revisions.length > 0) found.push(caveat(problem));
    else
      note(
        options.ignoreUnreadable,
        `${problem}, so its objects are unknown, and stay behind`,
        '--ignore-unreadable deletes the record all the same',
      );
  }
  for (const candidate of candidates.values()) {
    const { object, error } = candidate;
    if (error)
      note(
        reasonToStay(candidate, inventory, options) !== undefined,
        `cannot tell whether ${nameOf(object, release.namespace)} exists: ${error}`,
      );
  }
  for (const namespace of inventory.unlistedClaims) {
    note(
      !options.optIns.includes('claims'),
      `not allowed to list the claims in ${namespace}, so none of them is named here`,
    );
  }
  const listings = history.revisions.flatMap((revision) => listingsOf(revision));
  if (
    options.optIns.includes('crds') &&
    inventory.stores.length > 0 &&
    !listings.some(({ origin }) => origin === 'crds')
  ) {
    found.push(caveat("--delete-crds deletes nothing: the record has no crds/, and Helm does not record a subchart's"));
  }
  for (const { object, origin, source } of listings) {
    if (object.metadata.name || origin !== 'manifest' || source?.endedBy) continue;
    found.push(
      caveat(
        `a ${object.kind} with only a generateName stays, since the record does not say which object it became; --sweep can remove it`,
      ),
    );
  }
  return found;
}
