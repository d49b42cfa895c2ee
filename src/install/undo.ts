// `--atomic`. We undo, not Helm, so that the pods are still there to be diagnosed first.
import { readLive } from '../cluster/absence.ts';
import type { Resource } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import { managersOf } from '../compare/managed-fields.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { isUserError } from '../core/errors.ts';
import { objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import type { RollbackOptions } from '../helm/helm.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, nameOf, placeObject } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import { rewriteManifest } from '../manifest/rewrite.ts';
import type { Executor } from '../plan/executor.ts';
import type { Step } from '../plan/steps.ts';
import type { Upgrade } from '../preview/model.ts';
import { mergePatch } from '../preview/prediction/merge-patch.ts';
import type { StoredRevision } from '../release/history.ts';
import { locateHooks } from '../release/hooks.ts';
import type { StoredRecord } from '../release/model.ts';
import { currentRecord, isInstalled } from '../release/model.ts';
import { manifestName } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { dueHooks } from './facts.ts';
import { lossesThroughHook } from './losses.ts';
import type { DueHook, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { ROLLBACK_LABEL } from './state.ts';

export interface UndoFacts {
  /** The revision that this run wrote. */
  failed: StoredRevision;
  /** The deployed one before it. Absent after a first install. */
  earlier?: StoredRevision;
  /** The objects that were there before the run without being in the record: as they were, and as they are. */
  adopted: { resource: Resource; before: KubeObject; now?: KubeObject }[];
  hooks: DueHook[];
}

export async function undo(
  snapshot: Snapshot,
  executor: Executor,
  request: InstallRequest,
  plan: InstallPlan,
  failed: StoredRecord,
): Promise<InstallResult['undo']> {
  const { release, upgrade } = plan.facts;
  if (isInstalled(release) && currentRecord(release).status !== 'deployed')
    return { done: false, message: 'not rolled back: no earlier revision was deployed' };
  const earlier = upgrade.inspection?.current;
  // The object itself would stay, but what the failed revision did to its data cannot be taken back.
  const holder = upgrade.targets.find(
    ({ live, recorded }) => live && !recorded && dataHeldBy(live) && !keepPolicyOf(live),
  );
  if (holder && !request.allowDataLoss) {
    return {
      done: false,
      message: `not undone: ${nameOf(holder.object, request.namespace)} was there before this run, and holds data`,
    };
  }
  try {
    const facts = await gatherUndo(snapshot, upgrade, failed);
    snapshot.log.info(earlier ? `Rolling back to revision ${earlier.record.revision}` : 'Uninstalling');
    const { kind, forceConflicts } = upgrade.method;
    const options = { ...request.apply, noHooks: request.chart.noHooks, serverSide: kind === 'apply', forceConflicts };
    await executor.run(planUndo(facts, options, executor.holdsLock));
    const names = facts.adopted.map(({ before }) => nameOf(before, request.namespace));
    const left = names.length > 0 ? `; what was there before stays: ${someOf(names)}` : '';
    return {
      done: true,
      message: `${earlier ? `rolled back to revision ${earlier.record.revision}` : 'uninstalled again'}, because of --atomic${left}`,
    };
  } catch (error) {
    if (!isUserError(error)) throw error;
    return { done: false, message: `not undone: ${error.message}` };
  }
}

async function gatherUndo(
  snapshot: Snapshot,
  { request, inspection, targets }: Upgrade,
  record: StoredRecord,
): Promise<UndoFacts> {
  const [failed, earlier] = [await snapshot.read(request, record), inspection?.current];
  const source = earlier ?? failed;
  const located = await locateHooks(snapshot.cluster, request.chart.noHooks ? [] : source.hooks, request.namespace);
  const adopted = targets.map(async ({ resource, live: before, recorded }) =>
    resource && before && !recorded
      ? [{ resource, before, now: await readLive(snapshot.cluster, { resource, object: before }) }]
      : [],
  );
  const hooks = await dueHooks(snapshot, request, located, earlier ? 'rollback' : 'delete', source);
  return { failed, earlier, adopted: (await Promise.all(adopted)).flat(), hooks };
}

export function planUndo(
  { failed, earlier, adopted, hooks }: UndoFacts,
  options: RollbackOptions,
  holdsLock: boolean,
): Step[] {
  const { record, revision, release } = failed;
  // Helm deletes what the failed revision lists, so what was there before is taken off that list.
  const identities = new Set(adopted.map(({ before }) => identityOf(before)));
  const isAdopted = (object: KubeObject) =>
    [true, false].some((namespaced) => identities.has(identityOf(placeObject(object, namespaced, release.namespace))));
  const manifest =
    adopted.length > 0
      ? rewriteManifest(revision.manifest, manifestName(revision), (object) => (isAdopted(object) ? undefined : object))
      : undefined;
  const labels = earlier && holdsLock ? { [ROLLBACK_LABEL]: String(record.revision + 1) } : undefined;
  const losses = hooks.flatMap(lossesThroughHook);
  return [
    ...(manifest !== undefined || labels
      ? [{ action: 'change-record', record, change: { manifest, labels } } as const]
      : []),
    earlier
      ? { action: 'helm-rollback', revision: earlier.record.revision, options, losses }
      : { action: 'helm-uninstall', options, losses },
    ...adopted.flatMap(restoringSteps),
  ];
}

/** Takes back what Helm wrote, its marks included, and leaves what others wrote meanwhile. */
function restoringSteps({ resource, before, now }: UndoFacts['adopted'][number]): Step[] {
  if (!now || now.metadata.uid !== before.metadata.uid) return [];
  const changes = findChanges(before, now, 'both');
  const isHelms = ({ path, change }: Change) =>
    change === 'removed' || managersOf(now, path).every(({ manager }) => manager === 'helm');
  const patch = mergePatch(
    now,
    undoChanges(
      now,
      changes.filter(isHelms),
      changes.filter((change) => !isHelms(change)),
    ),
  );
  if (Object.keys(patch).length === 0) return [];
  const { uid, managedFields } = before.metadata;
  return [
    { action: 'patch', resource, object: now, patch: { ...patch, metadata: { ...objectAt(patch, 'metadata'), uid } } },
    { action: 'patch', resource, object: now, patch: { metadata: { uid, managedFields } } },
  ];
}
