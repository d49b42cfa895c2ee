// Undoes a failed deploy for `--atomic`. Helm is not given that flag, so that the pods are still there to be diagnosed
// first.
import type { Observed } from '../cluster/live-objects.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import type { RollbackOptions } from '../helm/helm.ts';
import { isJobOrPod } from '../manifest/kinds.ts';
import { withMarks } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, identityOf, nameOf, placeObject } from '../manifest/object.ts';
import { survivesPruning, uninstallPolicyOf } from '../manifest/resource-policy.ts';
import { rewriteManifest, withObjectsAppended } from '../manifest/rewrite.ts';
import { effectsOfHooks } from '../preview/effects.ts';
import type { DueHook } from '../preview/extras.ts';
import { dueHooks } from '../preview/extras.ts';
import { adoptedData, listClaims, madeByThisRun } from '../preview/made-by-run.ts';
import type { Upgrade, UpgradeTarget } from '../preview/model.ts';
import { patched } from '../preview/prediction/client-side-patch.ts';
import type { StoredRevision } from '../release/history.ts';
import { hooksOfEvent, locateHooks } from '../release/hooks.ts';
import type { StoredRecord } from '../release/model.ts';
import { currentRecord, isInstalled } from '../release/model.ts';
import { manifestName } from '../release/revision.ts';
import { rollbackLabels } from '../release/revision-labels.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { cascadeOf, needingDisowning } from '../risk/cascade.ts';
import type { Effect } from '../risk/effect.ts';
import { deletedBy } from '../risk/effect.ts';
import { riskLine } from '../risk/risk.ts';
import type { Surroundings } from '../risk/surroundings.ts';
import { disownStep } from '../run/disown.ts';
import { effectsOf } from '../run/effects.ts';
import { problemsOf, RefusedError } from '../run/judged.ts';
import type { Writer } from '../run/runner.ts';
import type { Step } from '../run/steps.ts';
import { survey } from '../survey/survey.ts';
import { editsLostByRollback, type HandEdit } from './hand-edits.ts';
import type { InstallContext, InstallFacts, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { droppingSteps, putBackSteps, undoingSteps } from './recreation.ts';
import { type Overwritten, takingBackSteps } from './taking-back.ts';
import { changedHooks, hookRestoringSteps, startedHooks } from './undo-hooks.ts';

export interface UndoFacts {
  /** The revision that this run wrote. */
  failed: StoredRevision;
  /** The deployed revision before `failed`. Absent after a first install. */
  earlier?: StoredRevision;
  /** The objects that were there before the run without being in the record: as they were, and as they are. */
  adopted: Overwritten[];
  /** The objects of the failed revision and of the earlier one, as they are now. */
  observed: { failed: Observed[]; earlier: Observed[] };
  hooks: DueHook[];
  /** The objects that `--recreate` made anew. */
  recreated?: UpgradeTarget[];
}

export async function undo(
  { snapshot }: InstallContext,
  writer: Writer,
  request: InstallRequest,
  plan: InstallPlan,
  failed: StoredRecord,
  claimsBefore: KubeObject[] | undefined,
): Promise<InstallResult['undo']> {
  const { upgrade } = plan.facts;
  const stop = whyNoUndo(plan.facts, request);
  if (stop) return { done: false, message: `${stop.outcome}: ${stop.reason}` };
  const earlier = upgrade.inspection?.current;
  let hasBegun = false;
  try {
    const facts = await gatherUndo(snapshot, upgrade, failed);
    const serverSide = upgrade.method.kind === 'apply';
    // A conflict would leave the release half undone. What others had set is put back by `edits`.
    const options = { ...request.apply, noHooks: request.chart.noHooks, serverSide, forceConflicts: serverSide };
    const edits = earlier ? editsLostByRollback(upgrade).map(restoringEdit) : [];
    // The values that were in use before this run come back at once, so Helm must not wait for pods that lack them.
    const undoing = planUndo(facts, edits.length > 0 ? { ...options, wait: undefined } : options, writer.holdsLock);
    const disowning = await survey(snapshot.withoutLists(), { release: request, revisions: [] }, (surroundings) =>
      disowningSteps(facts, undoing, surroundings),
    );
    const steps = [...disowning, ...undoing];
    const revisions = [...(earlier ? [earlier] : []), facts.failed];
    const now = [
      ...((await listClaims(snapshot, upgrade)) ?? []),
      ...facts.observed.failed.flatMap(({ live }) => live ?? []),
    ];
    // --fail-on is about the deploy itself, and must not block its undo.
    const consent = { failOn: [], isMadeByThisRun: madeByThisRun(upgrade, claimsBefore, now) };
    const approve = (wanted: Step[]) =>
      writer.approve({ release: plan.release, revisions, steps: wanted, obstacles: [] }, consent);
    await approve([...steps, ...edits]);
    snapshot.log.info(earlier ? `Rolling back to revision ${earlier.record.revision}` : 'Uninstalling');
    hasBegun = true;
    const started = startedHooks(facts.failed, plan.facts.runsHooks);
    const hooksChanged = async () => (earlier ? changedHooks(snapshot, plan.facts.hooks, earlier, started) : []);
    // The old pods need these as soon as Helm brings them back. One that cannot be restored must not stop the rollback.
    for (const hook of await hooksChanged()) {
      const restoring = hookRestoringSteps(hook, recordAtUndo(facts));
      const failure = await orUserError(approve(restoring).then(() => writer.run(restoring)));
      if (isUserError(failure))
        snapshot.log.warn(
          `cannot put ${nameOf(hook.before, request.namespace)} back: ${snapshot.masker.failure(failure.message)}`,
        );
    }
    // Helm may have written some objects by the time that it fails.
    await writer
      .run(steps)
      .catch(async (error) => {
        await writer.run(await putBackSteps(snapshot, upgrade, true));
        throw error;
      })
      .finally(() => writer.run(edits));
    const names = facts.adopted.map(({ before }) => nameOf(before, request.namespace));
    const left = names.length > 0 ? `; what was there before stays: ${someOf(names)}` : '';
    const hooks = (await hooksChanged()).map(({ before }) => nameOf(before, request.namespace));
    const changed =
      hooks.length > 0
        ? `; these hook objects are not as they were: ${someOf(hooks)}; to see how, run diff ${request.name} -n ${request.namespace}`
        : '';
    return {
      done: true,
      message: `${earlier ? `rolled back to revision ${earlier.record.revision}` : 'uninstalled again'}, because of --atomic${left}${changed}`,
    };
  } catch (error) {
    if (!isUserError(error)) throw error;
    const next = `to see what is left to do, run ${earlier ? 'rollback' : 'delete'} ${request.name} --dry-run`;
    // A refusal's remedies are for a run that has not begun.
    const cause =
      error instanceof RefusedError
        ? problemsOf(error.plan)
            .map(({ object, message }) => riskLine({ object, message }, request.namespace))
            .join('; ')
        : error.message;
    const message = `${hasBegun ? 'the undo did not finish' : 'not undone'}: ${cause}; ${next}`;
    return { done: false, message };
  }
}

/** What rules an undo out, whatever the failure. */
export function whyNoUndo({ release, upgrade }: InstallFacts, { allowDataLoss, namespace }: InstallRequest) {
  if (isInstalled(release) && currentRecord(release).status !== 'deployed')
    return { outcome: 'not rolled back', reason: 'no earlier revision was deployed' };
  const [holder] = allowDataLoss ? [] : adoptedData(upgrade);
  return (
    holder && {
      outcome: 'not undone',
      reason: `${nameOf(holder, namespace)} was there before this run, and holds data`,
    }
  );
}

/** The record that is current until the rollback ends. Helm records a revision as deployed before we have seen it ready. */
const recordAtUndo = ({ failed, earlier = failed }: UndoFacts) =>
  (failed.record.status === 'deployed' ? failed : earlier).record;

function restoringEdit({ resource, live, patch }: HandEdit): Step {
  return { action: 'patch', resource, object: live, patch };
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
    recreated: targets.filter(({ isRecreated }) => isRecreated),
    hooks: await dueHooks(snapshot, located, earlier ? 'rollback' : 'delete'),
  };
}

export function planUndo(facts: UndoFacts, options: RollbackOptions, holdsLock: boolean): Step[] {
  const { failed, earlier, adopted, observed } = facts;
  const { record, revision, release } = failed;
  // Helm deletes what the failed revision lists, so what was there before is taken off that list.
  const identities = new Set(adopted.map(({ before }) => identityOf(before)));
  const isAdopted = (object: KubeObject) =>
    [true, false].some((namespaced) => identities.has(identityOf(placeObject(object, namespaced, release.namespace))));
  const listed =
    adopted.length > 0
      ? rewriteManifest(revision.manifest, manifestName(revision), (object) => (isAdopted(object) ? undefined : object))
      : undefined;
  // Helm's rollback fails on an object that exists though the failed revision lacks it, as one not yet pruned does.
  const failedHas = byObject(observed.failed);
  const unpruned = observed.earlier.flatMap(({ object, live }) =>
    live && !failedHas.has(identityOf(object)) ? object : [],
  );
  const manifest = unpruned.length > 0 ? withObjectsAppended(listed ?? revision.manifest, unpruned) : listed;
  const labels = earlier && rollbackLabels(record, holdsLock);
  const hasHookJobs = hooksOfEvent(facts.hooks, 'pre-rollback').some(({ object }) => isJobOrPod(object));
  const recreations = (facts.recreated ?? []).flatMap((target) => {
    const steps = undoingSteps(
      target,
      failedHas.get(identityOf(target.object))?.live,
      hasHookJobs,
      recordAtUndo(facts),
    );
    const live = steps.some(({ action }) => action === 'create') ? target.live : undefined;
    return steps.length > 0 ? { object: target.object, steps, live, afterHelm: droppingSteps(target) } : [];
  });
  const recreationOf = byObject(recreations);
  const foundByHelm = observed.earlier.map((entry) => ({
    ...entry,
    live: (recreationOf.get(identityOf(entry.object)) ?? entry).live,
  }));
  const effects = effectsOfUndo({ ...facts, observed: { ...observed, earlier: foundByHelm } }, options, isAdopted);
  return [
    ...(manifest !== undefined || labels
      ? [{ action: 'change-record', record, change: { manifest, labels } } as const]
      : []),
    ...recreations.flatMap(({ steps }) => steps),
    earlier
      ? { action: 'helm-rollback', revision: earlier.record.revision, options, effects }
      : { action: 'helm-uninstall', options, effects },
    ...recreations.flatMap(({ afterHelm }) => afterHelm),
    ...adopted
      .filter(({ before, now }) => now?.metadata.uid === before.metadata.uid)
      .flatMap((entry) => takingBackSteps(entry, ['helm'])),
  ];
}

/** Keeps the garbage collector from taking what the undo leaves, along with an owner that `steps` delete. */
export function disowningSteps({ failed, observed }: UndoFacts, steps: Step[], surroundings: Surroundings): Step[] {
  const { release } = failed;
  const effects = steps.flatMap((step) => effectsOf(step, release));
  const going = byObject(effects.filter(deletedBy));
  const staying = [...byObject([...observed.failed, ...observed.earlier])].flatMap(([identity, { resource, live }]) =>
    resource && live && !going.has(identity) ? { resource, live } : [],
  );
  const { deleted } = cascadeOf(effects, surroundings);
  const collected = new Set(
    needingDisowning(
      staying.map(({ live }) => live),
      deleted,
      surroundings,
    ),
  );
  return staying
    .filter(({ live }) => collected.has(live))
    .map((entry) => ({
      ...disownStep(entry, release.namespace),
      description: `remove the ownerReferences of ${nameOf(entry.live, release.namespace)}, so that it stays`,
    }));
}

/** Helm patches what the earlier revision has, and deletes the rest of the failed one. */
export function effectsOfUndo(
  { earlier, observed, hooks }: Pick<UndoFacts, 'earlier' | 'observed' | 'hooks'>,
  { serverSide }: Pick<RollbackOptions, 'serverSide'>,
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
        isUndo: true,
      }),
    );
  const ofHooks = (when: string) =>
    effectsOfHooks(hooks, `${when}-${earlier ? 'rollback' : 'delete'}`, { kind: serverSide ? 'apply' : 'patch' });
  return [...ofHooks('pre'), ...restored, ...deleted, ...ofHooks('post')];
}
