// The risks of an upgrade as plain Helm would carry it out.
import { type Change, findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { RiskResult, SummaryId } from '../compare/result.ts';
import { groupBy, indexBy, unique } from '../core/collections.ts';
import { startEarly } from '../core/errors.ts';
import { jsonEqual, stringifyJson } from '../core/json.ts';
import { truncated } from '../core/text.ts';
import { type FieldPath, PathSet, valueAt } from '../manifest/field-path.ts';
import { isCrd, isJobOrPod } from '../manifest/kinds.ts';
import { claimedBy } from '../manifest/marks.ts';
import { byObject, identityOf, identityOfRef, type KubeObject } from '../manifest/object.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import { isPending, newestRecord } from '../release/model.ts';
import { type Consent, givenFlags } from '../risk/consent.ts';
import { HOOK_CREATED_TWICE, mendableBy, NAMELESS, replaceEveryObject, staleCrdRemedy } from '../risk/failures.ts';
import { type Cause, type Obstacle, obstacle, riskOf } from '../risk/risk.ts';
import { summaryFrom } from '../risk/rulings.ts';
import type { Masker } from '../secrets/masker.ts';
import { assessIn, type Subject } from '../survey/survey.ts';
import { blockedWrites } from './blocked-writes.ts';
import { findAskedCrds, rendersThatMayDiffer } from './coming-apis.ts';
import { effectsOfUpgrade } from './effects.ts';
import { readExtras } from './extras.ts';
import type { Method, Upgrade, UpgradeContext, UpgradeTarget } from './model.ts';
import { findKeyless, sendsPatch } from './prediction/client-side-patch.ts';
import { foreseenFailuresOfExtras, missingNamespaces } from './prediction/predict-extras.ts';
import { lossesOfUndo } from './undo.ts';
import { findUnserved, missingKind } from './unserved.ts';
import { unusedValueRisks } from './unused-values.ts';

/** The preview's summary. Without `readsValues` it lacks `unused-value`, and spares reading the chart. */
export async function summarizeUpgrade(
  context: UpgradeContext,
  upgrade: Upgrade,
  { readsValues = true } = {},
): Promise<RiskResult<SummaryId>[]> {
  const { snapshot, helm, policy } = context;
  const { request } = upgrade;
  const { masker } = policy;
  const unusedValues = readsValues ? startEarly(unusedValueRisks(context, upgrade)) : [];
  const extras = await readExtras(snapshot, upgrade);
  const effects = effectsOfUpgrade(upgrade, extras, policy);
  request.onEffects?.(effects);
  const outages = startEarly(blockedWrites(context, upgrade, subjectOf(upgrade), effects));
  const unserved = request.deployer || request.isAmongOthers ? [] : await findUnserved(upgrade, extras);
  const risks = [
    ...pendingRevision(upgrade),
    ...foreseenFailures(upgrade),
    ...withHooksThatMayMend(upgrade, unserved.filter(({ isCrdInTime }) => !isCrdInTime).map(missingKind)),
    ...(await foreseenFailuresOfExtras(snapshot, upgrade, extras)),
    ...(request.deployer || request.isAmongOthers ? [] : await missingNamespaces(snapshot, upgrade, extras)),
    ...(upgrade.defects ?? []),
    ...foreseenSurprises(upgrade, masker),
    ...rendersThatMayDiffer(await findAskedCrds(helm, upgrade, extras)),
    ...(await assessIn(snapshot, subjectOf(upgrade), effects)),
    ...withHooksThatMayMend(upgrade, await outages),
    ...(await unusedValues),
  ];
  const deployer = request.deployer ? 'HelmRelease' : request.isOfHelmfile ? 'helmfile' : undefined;
  const consent = consentIn(upgrade, deployer ? 'plan' : 'preview');
  const { namespace, removerOfPolicy } = request;
  const undone = await lossesOfUndo(snapshot, upgrade, subjectOf(upgrade), risks);
  const audience = { command: consent.command, deployer, removerOfPolicy, namespace, masker } as const;
  return summaryFrom([...undone, ...risks], consent, audience);
}

export function subjectOf({ request: { name, namespace, leaving, coming }, inspection, history }: Upgrade): Subject {
  return {
    release: { name, namespace },
    revisions: history ?? (inspection ? [inspection.current] : []),
    leaving,
    coming,
  };
}

/** What the flags that a preview and an install share have allowed. */
export function consentIn({ request }: Upgrade, command: Consent['command']): Consent {
  return {
    command,
    flags: givenFlags({ '--take-ownership': request.apply.takeOwnership }),
    // --upgrade-crds counts as naming the CRDs, which have no ownership marks and are often upgraded by hand.
    picks: ({ kind }) => request.upgradeCrds === true && kind === 'CustomResourceDefinition',
  };
}

export function foreseenFailures(upgrade: Upgrade): Obstacle[] {
  return withHooksThatMayMend(
    upgrade,
    upgrade.targets.flatMap(({ prediction }) => prediction?.failures ?? []),
  );
}

/** Helm fails on these whatever the cluster holds. */
const UNMENDABLE: Obstacle['cause'][] = [NAMELESS, HOOK_CREATED_TWICE];

export function withHooksThatMayMend({ hooks, operation }: Upgrade, failures: Obstacle[]): Obstacle[] {
  const event = `pre-${operation}`;
  const tasks = hooksOfEvent(hooks, event)
    .map(({ object }) => object)
    .filter(isJobOrPod);
  const isMendable = ({ id, cause }: Obstacle) =>
    !UNMENDABLE.includes(cause) && ['immutable', 'conflict', 'rejected', 'missing-crd'].includes(id);
  return failures.map((failure) => (isMendable(failure) ? mendableBy(tasks, event, failure) : failure));
}

/** Flux marks a pending revision as failed and goes on, and a rollback does not mind one. */
function pendingRevision({ release, request, operation }: Upgrade): Obstacle[] {
  if (!release || request.deployer || operation === 'rollback' || !isPending(newestRecord(release).status)) return [];
  return [
    obstacle('release-state', 'Helm refuses to upgrade a pending release', 'wait for it, or run install --recover'),
  ];
}

/** Where the stored object will not be what the chart asks for. */
export function foreseenSurprises({ targets, inspection, method }: Upgrade, masker: Masker): Obstacle[] {
  const driftOf = indexBy(inspection?.objects ?? [], ({ ref }) => identityOfRef(ref));
  // Of an object that the chart has twice, the last copy counts.
  const last = byObject(targets);
  const counted = targets.filter(
    (target) => !target.object.metadata.name || last.get(identityOf(target.object)) === target,
  );
  return counted.flatMap((target) => [
    ...findSurprises(target, driftOf.get(identityOf(target.object))?.findings ?? [], masker).map((message) =>
      obstacle('unexpected', message, undefined, target.object),
    ),
    ...prunedFields(target),
    ...(method.kind === 'patch' ? surprisesOfPatch(target, method) : []),
  ]);
}

/** Flux forces conflicts by itself. */
const AND_FORCE_CONFLICTS = {
  HelmRelease: '',
  Kustomization: '',
  helmfile: ' and turn on forceConflicts',
  helm: ' --force-conflicts',
};

const NOT_ADOPTED: Cause<object, 'unexpected'> = {
  id: 'unexpected',
  message: () =>
    "Helm lists it in the release, but sends no patch: it gets neither the chart's values nor Helm's marks",
  remedy: (_, wording) =>
    `with Helm 4, ${wording.tellHelm('--server-side=true')}${AND_FORCE_CONFLICTS[wording.deployer ?? 'helm']}, which overwrites every edit of the release that conflicts; or ${replaceEveryObject(wording)}`,
};

const LATER_PATCHES_FAIL: Cause<{ paths: FieldPath[] }, 'unexpected'> = {
  id: 'unexpected',
  message: ({ paths }, wording) =>
    `${wording.fields(paths)} has an entry without its merge key, so Helm will fail on every later upgrade`,
  remedy: () => 'take that entry out of the chart or its values',
};

function surprisesOfPatch({ object, recorded, live, prediction }: UpgradeTarget, method: Method): Obstacle[] {
  if (!prediction || prediction.failures.length > 0) return [];
  if (live && !recorded && !hasReleaseOf(object, live) && !sendsPatch({ next: object, live }, method))
    return [riskOf(NOT_ADOPTED, object, {})];
  const paths = findKeyless(object).map(({ path }) => path);
  return paths.length > 0 ? [riskOf(LATER_PATCHES_FAIL, object, { paths })] : [];
}

const hasReleaseOf = (sent: KubeObject, live: KubeObject) => jsonEqual({ ...claimedBy(sent) }, { ...claimedBy(live) });

const FIELDS_DROPPED: Cause<{ paths: FieldPath[]; isInNewerCrd: boolean }, 'unexpected'> = {
  id: 'unexpected',
  message: ({ paths, isInNewerCrd }, wording) =>
    `the server drops ${wording.fields(paths)}, which ${isInNewerCrd ? "only the chart's newer CRD has" : 'its CRD lacks'}`,
  remedy: ({ isInNewerCrd }, wording) => (isInNewerCrd ? staleCrdRemedy(wording) : undefined),
};

/** A field that neither CRD has is reported only when the chart first sets or changes it. */
function prunedFields({ object, recorded, prediction }: UpgradeTarget): Obstacle[] {
  const dropped = (prediction?.pruned ?? []).filter(
    ({ path, isInNewerCrd }) => isInNewerCrd || !jsonEqual(valueAt(recorded, path), valueAt(object, path)),
  );
  return [...groupBy(dropped, ({ isInNewerCrd }) => String(isInNewerCrd)).values()].map((fields) =>
    riskOf(FIELDS_DROPPED, object, {
      paths: fields.map(({ path }) => path),
      isInNewerCrd: fields[0]?.isInNewerCrd === true,
    }),
  );
}

const LONGEST_VALUE = 60;

function findSurprises(
  { object, recorded, live, prediction }: UpgradeTarget,
  drift: Finding[],
  masker: Masker,
): string[] {
  if (!prediction || prediction.failures.length > 0 || (isCrd(object) && drift.length === 0)) return [];
  const { stored, changes, shape } = prediction;
  const next = withPostRenderMarks(object, recorded);
  const asked = recorded ? findChanges(recorded, next, 'neither', shape) : [];
  const shown = (change: Change, side: 'from' | 'to') =>
    truncated(stringifyJson(masker.change(object.kind, change)[side] ?? null), LONGEST_VALUE);
  const [isAsked, isChanged, isDrift] = [asked, changes, drift].map((list) => new PathSet(list)) as [
    PathSet,
    PathSet,
    PathSet,
  ];
  const isWebhooks = new PathSet(
    drift.filter(({ reason, mayBeAdmission }) => reason === 'admission' || mayBeAdmission),
  );

  const unmet = findChanges(next, stored, 'second', shape).flatMap((change) => {
    const { path, undeclared } = change;
    const field = masker.path(change.change === 'added' ? path.slice(0, change.wholeAt) : path);
    if (change.change === 'added')
      return isAsked.overlaps(path) && !isChanged.overlaps(path) ? `${field} stays, though the chart drops it` : [];
    if (isWebhooks.overlaps(path) || prediction.isFromDryRun) {
      if (change.change === 'modified' && (isWebhooks.overlaps(path) || !live || isChanged.overlaps(path))) {
        return `a webhook sets ${field} to ${shown(change, 'to')}${live ? ' again' : ''}, though the chart asks for ${shown(change, 'from')}`;
      }
    }
    // Drift that the upgrade keeps is reported in the drift section.
    if (undeclared || (isDrift.overlaps(path) && !isAsked.overlaps(path))) return [];
    if (change.change === 'modified')
      return `${field} will be ${shown(change, 'to')}, though the chart asks for ${shown(change, 'from')}`;
    return `${field} ${valueAt(live, path) !== undefined ? 'goes, though the chart keeps it' : 'is not added, though the chart has it'}`;
  });
  const defaulted = changes
    .filter(
      ({ change, path, fallback }) =>
        change === 'removed' &&
        fallback !== undefined &&
        isAsked.overlaps(path) &&
        valueAt(stored, path.slice(0, -1)) !== undefined,
    )
    .map(
      (change) =>
        `${masker.path(change.path)} falls back from ${shown(change, 'from')} to its default, ${stringifyJson(change.fallback)}`,
    );
  const mayRecur = drift
    .filter(
      ({ reason, change, path }) =>
        reason === 'admission' && change === 'modified' && isAsked.overlaps(path) && !prediction.isFromDryRun,
    )
    .map(({ path }) => `a webhook changed ${masker.path(path)} last time, and may set it again`);
  return unique([...unmet, ...defaulted, ...mayRecur]);
}
