// Undoes a failed deploy for `--atomic`. Helm is not given that flag, so that the pods are still there to be diagnosed
// first.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Observed } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { CLAIMS } from '../cluster/resource.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import { managersOf } from '../compare/managed-fields.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { unique } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { dig, objectAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import type { RollbackOptions } from '../helm/helm.ts';
import { dataHeldBy, isClaim } from '../manifest/kinds.ts';
import { withMarks } from '../manifest/marks.ts';
import { mergePatch } from '../manifest/merge-patch.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, identityOf, nameOf, placeObject } from '../manifest/object.ts';
import { keepPolicyOf, survivesPruning, uninstallPolicyOf } from '../manifest/resource-policy.ts';
import { rewriteManifest } from '../manifest/rewrite.ts';
import { effectsOfHooks } from '../preview/effects.ts';
import type { DueHook } from '../preview/extras.ts';
import { dueHooks } from '../preview/extras.ts';
import type { Upgrade } from '../preview/model.ts';
import { patched } from '../preview/prediction/client-side-patch.ts';
import type { StoredRevision } from '../release/history.ts';
import { locateHooks } from '../release/hooks.ts';
import type { StoredRecord } from '../release/model.ts';
import { currentRecord, isInstalled } from '../release/model.ts';
import { manifestName } from '../release/revision.ts';
import { rollbackLabels } from '../release/revision-labels.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Effect } from '../risk/effect.ts';
import type { Writer } from '../run/runner.ts';
import type { Step } from '../run/steps.ts';
import { editsLostByRollback, type HandEdit } from './hand-edits.ts';
import type { InstallContext, InstallPlan, InstallRequest, InstallResult } from './model.ts';

export interface UndoFacts {
  /** The revision that this run wrote. */
  failed: StoredRevision;
  /** The deployed revision before `failed`. Absent after a first install. */
  earlier?: StoredRevision;
  /** The objects that were there before the run without being in the record: as they were, and as they are. */
  adopted: { resource: Resource; before: KubeObject; now?: KubeObject }[];
  /** The objects of the failed revision and of the earlier one, as they are now. */
  observed: { failed: Observed[]; earlier: Observed[] };
  hooks: DueHook[];
}

/** The UIDs of the claims that are there before Helm runs. `undefined` where they may not be listed. */
export async function claimsBefore({ cluster }: Snapshot, { facts }: InstallPlan): Promise<Set<string> | undefined> {
  const namespaces = unique(facts.upgrade.targets.flatMap(({ object }) => object.metadata.namespace ?? []));
  const lists = await unless(
    isForbidden,
    Promise.all(namespaces.map((name) => cluster.list(CLAIMS, name, { metadataOnly: true }))),
  );
  return lists && new Set(lists.flat().flatMap(({ metadata }) => metadata.uid ?? []));
}

export async function undo(
  { snapshot }: InstallContext,
  writer: Writer,
  request: InstallRequest,
  plan: InstallPlan,
  failed: StoredRecord,
  claims: Set<string> | undefined,
): Promise<InstallResult['undo']> {
  const { release, upgrade } = plan.facts;
  if (isInstalled(release) && currentRecord(release).status !== 'deployed')
    return { done: false, message: 'not rolled back: no earlier revision was deployed' };
  const earlier = upgrade.inspection?.current;
  // An adopted object would stay, but what the failed revision did to its data cannot be undone.
  const holder = upgrade.targets.find(
    ({ live, recorded }) => live && !recorded && dataHeldBy(live) && !keepPolicyOf(live),
  );
  if (holder && !request.allowDataLoss) {
    return {
      done: false,
      message: `not undone: ${nameOf(holder.object, request.namespace)} was there before this run, and holds data`,
    };
  }
  let hasBegun = false;
  try {
    const facts = await gatherUndo(snapshot, upgrade, failed);
    const { kind, forceConflicts } = upgrade.method;
    const options = { ...request.apply, noHooks: request.chart.noHooks, serverSide: kind === 'apply', forceConflicts };
    const edits = earlier ? editsLostByRollback(upgrade).map(restoringEdit) : [];
    // The values that were in use before this run come back at once, so Helm must not wait for pods that lack them.
    const steps = planUndo(facts, edits.length > 0 ? { ...options, wait: undefined } : options, writer.holdsLock);
    const revisions = [...(earlier ? [earlier] : []), facts.failed];
    // --fail-on is about the deploy itself, and must not block its undo.
    const consent = { failOn: [], isMadeByThisRun: madeByThisRun(upgrade, claims) };
    await writer.approve(
      { release: plan.release, revisions, steps: [...steps, ...edits], obstacles: [], warnings: [] },
      consent,
    );
    snapshot.log.info(earlier ? `Rolling back to revision ${earlier.record.revision}` : 'Uninstalling');
    hasBegun = true;
    // Helm may have written some objects by the time that it fails.
    await writer.run(steps).finally(() => writer.run(edits));
    const names = facts.adopted.map(({ before }) => nameOf(before, request.namespace));
    const left = names.length > 0 ? `; what was there before stays: ${someOf(names)}` : '';
    return {
      done: true,
      message: `${earlier ? `rolled back to revision ${earlier.record.revision}` : 'uninstalled again'}, because of --atomic${left}`,
    };
  } catch (error) {
    if (!isUserError(error)) throw error;
    const next = `${earlier ? 'rollback' : 'delete'} ${request.name}`;
    const message = hasBegun
      ? `the undo did not finish: ${error.message}; to see what is left to do, run ${next} --dry-run`
      : `not undone: ${error.message}`;
    return { done: false, message };
  }
}

function restoringEdit({ resource, live, patch }: HandEdit): Step {
  const metadata = { ...objectAt(patch, 'metadata'), uid: live.metadata.uid };
  return { action: 'patch', resource, object: live, patch: { ...patch, metadata } };
}

function madeByThisRun({ targets }: Upgrade, claims: Set<string> | undefined): (object: KubeObject) => boolean {
  const made = new Set(targets.flatMap(({ object, live, error }) => (live || error ? [] : identityOf(object))));
  // A new claim that picks an existing volume holds data from before this run.
  const picksVolume = (object: KubeObject) =>
    isClaim(object) && (dig(object.spec, 'volumeName') || dig(object.spec, 'selector'));
  const takenOver = new Set(targets.flatMap(({ object }) => (picksVolume(object) ? identityOf(object) : [])));
  const isNew = (object: KubeObject) =>
    made.has(identityOf(object)) || (isClaim(object) && claims?.has(object.metadata.uid ?? '') === false);
  return (object) => isNew(object) && !takenOver.has(identityOf(object));
}

async function gatherUndo(
  snapshot: Snapshot,
  { request, inspection, targets }: Upgrade,
  record: StoredRecord,
): Promise<UndoFacts> {
  const [failed, earlier] = [await snapshot.read(request, record), inspection?.current];
  const observe = (revision?: StoredRevision) =>
    snapshot.observeWritten(
      (revision?.objects ?? []).filter(({ metadata }) => metadata.name).map((object) => withMarks(object, request)),
      request.namespace,
    );
  const located = await locateHooks(
    snapshot.cluster,
    request.chart.noHooks ? [] : (earlier ?? failed).hooks,
    request.namespace,
  );
  const observed = { failed: await observe(failed), earlier: await observe(earlier) };
  const now = byObject(observed.failed);
  const adopted = targets.flatMap(({ resource, live: before, recorded }) =>
    resource && before && !recorded ? [{ resource, before, now: now.get(identityOf(before))?.live }] : [],
  );
  return {
    failed,
    earlier,
    adopted,
    observed,
    hooks: await dueHooks(snapshot, located, earlier ? 'rollback' : 'delete'),
  };
}

export function planUndo(facts: UndoFacts, options: RollbackOptions, holdsLock: boolean): Step[] {
  const { failed, earlier, adopted } = facts;
  const { record, revision, release } = failed;
  // Helm deletes what the failed revision lists, so what was there before is taken off that list.
  const identities = new Set(adopted.map(({ before }) => identityOf(before)));
  const isAdopted = (object: KubeObject) =>
    [true, false].some((namespaced) => identities.has(identityOf(placeObject(object, namespaced, release.namespace))));
  const manifest =
    adopted.length > 0
      ? rewriteManifest(revision.manifest, manifestName(revision), (object) => (isAdopted(object) ? undefined : object))
      : undefined;
  const labels = earlier && rollbackLabels(record, holdsLock);
  const effects = effectsOfUndo(facts, options, isAdopted);
  return [
    ...(manifest !== undefined || labels
      ? [{ action: 'change-record', record, change: { manifest, labels } } as const]
      : []),
    earlier
      ? { action: 'helm-rollback', revision: earlier.record.revision, options, effects }
      : { action: 'helm-uninstall', options, effects },
    ...adopted.flatMap(restoringSteps),
  ];
}

/** Helm patches what the earlier revision has, and deletes the rest of the failed one. */
function effectsOfUndo(
  { earlier, observed, hooks }: UndoFacts,
  { serverSide }: RollbackOptions,
  isAdopted: (object: KubeObject) => boolean,
): Effect[] {
  const [failedHas, earlierHas] = [byObject(observed.failed), byObject(observed.earlier)];
  const restored = observed.earlier.map(({ object, resource, live }): Effect => {
    const sent = failedHas.get(identityOf(object))?.object ?? object;
    const written = { object, resource, origin: 'manifest' } as const;
    return live
      ? { ...written, action: 'update', before: live, after: patched({ recorded: sent, next: object, live }) }
      : { ...written, action: 'create', after: object };
  });
  const isKept = (object: KubeObject, live: KubeObject) =>
    earlier ? survivesPruning(live) : uninstallPolicyOf(object);
  const deleted = observed.failed
    .filter(
      ({ object, live }) => live && !earlierHas.has(identityOf(object)) && !isAdopted(object) && !isKept(object, live),
    )
    .map(
      ({ object, resource, live }): Effect => ({
        action: 'delete',
        object,
        resource,
        before: live,
        origin: 'manifest',
      }),
    );
  const ofHooks = (when: string) =>
    effectsOfHooks(hooks, `${when}-${earlier ? 'rollback' : 'delete'}`, { kind: serverSide ? 'apply' : 'patch' });
  return [...ofHooks('pre'), ...restored, ...deleted, ...ofHooks('post')];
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
