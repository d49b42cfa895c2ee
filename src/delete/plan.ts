// From an inventory to the steps of a delete.
import { groupBy, indexBy, unique } from '../core/collections.ts';
import { plural, someOf } from '../core/text.ts';
import { byInstallOrder } from '../manifest/kind-order.ts';
import { isStorage } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, nameOf, refOf } from '../manifest/object.ts';
import { guard } from '../plan/guard.ts';
import type { Plan, Step } from '../plan/steps.ts';
import { joinPlans, recordDeletion } from '../plan/steps.ts';
import type { DeleteEvent } from '../release/delete-progress.ts';
import { describeProgress } from '../release/delete-progress.ts';
import { deployerWarnings } from '../release/deployers.ts';
import { listingsOf } from '../release/history.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import type { Loss } from '../release/loss.ts';
import type { Release } from '../release/model.ts';
import { newestRecord } from '../release/model.ts';
import type { Candidate, DeleteOptions, HolderContents, Inventory } from './model.ts';
import type { Stage } from './stages.ts';
import { STAGES, stageOf } from './stages.ts';
import { goingIn, permittedBy, reasonToStay, toDeletion } from './staying.ts';

export interface DeletePlan extends Plan {
  inventory: Inventory;
  steps: (Step & { stage: Stage })[];
  /** In the order of deletion. */
  going: Candidate[];
  /** The claims and volumes that go, by whatever way. */
  claims: KubeObject[];
}

const MOST_NAMED = 10;
const isPastSaving = ({ metadata }: KubeObject) => metadata.deletionTimestamp !== undefined;

export function planDelete(inventory: Inventory, options: DeleteOptions): DeletePlan {
  const { release, leading, contents } = inventory;
  const byStage = groupBy(
    goingIn(inventory, options).sort((a, b) => byInstallOrder(b.object, a.object)),
    stageOf,
  );
  const steps = STAGES.flatMap((stage) =>
    stepsOf(stage, byStage.get(stage) ?? [], inventory, options).map((step) => ({ ...step, stage })),
  );
  const going = STAGES.flatMap((stage) => byStage.get(stage) ?? []);
  const held = [
    ...going.flatMap(({ live }) => live ?? []),
    ...inventory.ownedClaims,
    ...contents.flatMap(({ objects }) => objects.map(({ object }) => object)),
  ];
  const claims = [...indexBy(held.filter(isStorage), identityOf).values()];
  const { problems, warnings } = joinPlans(
    {
      warnings: [
        ...inventory.warnings,
        ...contents
          .filter(({ holder }) => isPastSaving(holder))
          .flatMap((held) => lossWith(held, release.namespace).map(({ message }) => message)),
        ...(leading ? deployerWarnings(leading) : []),
      ],
    },
    blindSpots(inventory, options),
    guard(steps, permittedBy(options), release.namespace),
  );
  return { inventory, steps, going, claims, problems, warnings: unique(warnings) };
}

function stepsOf(stage: Stage, going: Candidate[], inventory: Inventory, options: DeleteOptions): Step[] {
  if (stage === 'pre-delete' || stage === 'post-delete') return hookSteps(stage, inventory, options);
  // The record that keeps the progress is Helm 3's newest, and it must be the last to go.
  if (stage === 'records')
    return inventory.stores.toReversed().flatMap((store) => recordSteps(store, inventory, options));
  const losses = inventory.contents
    .filter(
      ({ holder }) => !isPastSaving(holder) && going.some(({ object }) => identityOf(object) === identityOf(holder)),
    )
    .flatMap((contents) => lossWith(contents, inventory.release.namespace));
  return going.length > 0 ? [{ action: 'delete', deletions: going.map(toDeletion), recheck: true, losses }] : [];
}

function hookSteps(event: DeleteEvent, { leading: source }: Inventory, { runHooks }: DeleteOptions): Step[] {
  if (!source || source.progress.passed === event || source.progress.passed === 'post-delete') return [];
  const hooks = runHooks ? hooksOfEvent(source.hooks, event) : [];
  // Without this note a delete still converges, but a resumed one runs its hooks again.
  const status = { word: 'uninstalling', description: describeProgress(source.progress, event) };
  const note: Step = { action: 'change-record', record: source.record, change: { status }, optional: true };
  if (hooks.length > 0) return [{ action: 'run-hooks', event, hooks, source }, note];
  return event === 'pre-delete' ? [note] : [];
}

function recordSteps(store: Release, { history }: Inventory, { keepHistory }: DeleteOptions): Step[] {
  const record = newestRecord(store);
  if (!keepHistory)
    return [store.records.slice(0, -1), [record]].map((records) => ({
      action: 'delete',
      deletions: records.map(recordDeletion),
    }));
  if (record.status === 'uninstalled' || history.unreadable.some((entry) => entry.record === record)) return [];
  const description = store.storage === 'helm2' ? 'Deletion complete' : 'Uninstallation complete';
  return [{ action: 'change-record', record, change: { status: { word: 'uninstalled', description } } }];
}

function lossWith({ holder, objects, error }: HolderContents, home: string): Loss[] {
  const lost = objects.filter(({ origin }) => origin === 'content').map(({ object }) => nameOf(object, home));
  if (!error && lost.length === 0) return [];
  const message = error
    ? `cannot tell what deleting ${nameOf(holder)} takes with it: ${error}`
    : `deleting ${nameOf(holder)} takes ${plural(lost.length, 'other object')} with it: ${someOf(lost, MOST_NAMED)}`;
  return [{ object: refOf(holder), message, avoid: 'to spare it, annotate it with helm.sh/resource-policy=keep' }];
}

/** What could not be read. That stops the delete, unless it would have stayed or does not matter. */
function blindSpots(inventory: Inventory, options: DeleteOptions): Omit<Plan, 'steps'> {
  const { release, history, candidates } = inventory;
  const found: Omit<Plan, 'steps'> = { problems: [], warnings: [] };
  const note = (isHarmless: boolean, message: string, remedy = 'mend that first') =>
    isHarmless ? found.warnings.push(message) : found.problems.push({ id: 'unchecked', message, remedy });
  for (const { record, problem } of history.unreadable) {
    // The upgrade that superseded a revision also removed what it dropped.
    if (record.status === 'superseded' && history.revisions.length > 0) found.warnings.push(problem);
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
  if (options.optIns.includes('crds') && !listings.some(({ origin }) => origin === 'crds')) {
    found.warnings.push(
      "--delete-crds deletes nothing: the record has no crds/, and Helm does not record a subchart's",
    );
  }
  for (const { object, origin, source } of listings) {
    if (object.metadata.name || origin !== 'manifest' || source?.endedBy) continue;
    found.warnings.push(
      `a ${object.kind} with only a generateName stays, since the record does not say which object it became; --sweep can remove it`,
    );
  }
  return found;
}
