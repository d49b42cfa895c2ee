// The risks of an upgrade as plain Helm would carry it out.
import type { RiskResult, SummaryId } from '../compare/result.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { jsonEqual } from '../core/json.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { valueAt } from '../manifest/field-path.ts';
import { isTask } from '../manifest/kinds.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import type { Consent } from '../risk/consent.ts';
import { givenFlags } from '../risk/consent.ts';
import { mendableBy, staleCrdRemedy } from '../risk/failures.ts';
import type { Cause, Obstacle } from '../risk/risk.ts';
import { obstacle, riskOf } from '../risk/risk.ts';
import { summaryFrom } from '../risk/rulings.ts';
import type { Masker } from '../secrets/masker.ts';
import type { Subject } from '../survey/survey.ts';
import { assessIn } from '../survey/survey.ts';
import { effectsOfUpgrade } from './effects.ts';
import { readExtras } from './extras.ts';
import type { Upgrade, UpgradeContext, UpgradeTarget } from './model.ts';
import { findSurprises } from './surprises.ts';

/** The preview's summary. */
export async function summarizeUpgrade(
  { snapshot, policy }: UpgradeContext,
  upgrade: Upgrade,
): Promise<RiskResult<SummaryId>[]> {
  const { request } = upgrade;
  const { masker } = policy;
  const effects = effectsOfUpgrade(upgrade, await readExtras(snapshot, upgrade), policy);
  const risks = [
    ...foreseenFailures(upgrade),
    ...foreseenSurprises(upgrade, masker),
    ...(await assessIn(snapshot, subjectOf(upgrade), effects)),
  ];
  const consent = consentIn(upgrade, 'preview');
  return summaryFrom(risks, consent, { command: consent.command, namespace: request.namespace, masker });
}

export function subjectOf({ request: { name, namespace }, inspection, history }: Upgrade): Subject {
  return { release: { name, namespace }, revisions: history ?? (inspection ? [inspection.current] : []) };
}

/** What the flags that a preview and an install share have allowed. */
export function consentIn({ request }: Upgrade, command: Consent['command']): Consent {
  return {
    command,
    flags: givenFlags({ '--take-ownership': request.apply.takeOwnership }),
    // People upgrade the CRDs of crds/ by hand too, and the flag asks for just these.
    picks: ({ kind }) => request.upgradeCrds === true && kind === 'CustomResourceDefinition',
  };
}

export function foreseenFailures(upgrade: Upgrade): Obstacle[] {
  return withHooksThatMayMend(
    upgrade,
    upgrade.targets.flatMap(({ prediction }) => prediction?.failures ?? []),
  );
}

export function withHooksThatMayMend({ hooks, operation }: Upgrade, failures: Obstacle[]): Obstacle[] {
  const event = `pre-${operation}`;
  const tasks = hooksOfEvent(hooks, event)
    .map(({ object }) => object)
    .filter(isTask);
  const isMendable = ({ id }: Obstacle) => ['immutable', 'conflict', 'rejected', 'missing-crd'].includes(id);
  return failures.map((failure) => (isMendable(failure) ? mendableBy(tasks, event, failure) : failure));
}

/** Where the stored object will not be what the chart asks for. */
export function foreseenSurprises({ targets, inspection }: Upgrade, masker: Masker): Obstacle[] {
  const driftOf = indexBy(inspection?.objects ?? [], ({ ref }) => identityOfRef(ref));
  return targets.flatMap((target) => [
    ...findSurprises(target, driftOf.get(identityOf(target.object))?.findings ?? [], masker).map((message) =>
      obstacle('unexpected', message, undefined, target.object),
    ),
    ...prunedFields(target),
  ]);
}

const FIELDS_DROPPED: Cause<{ paths: FieldPath[]; isInNewerCrd: boolean }, 'unexpected'> = {
  id: 'unexpected',
  message: ({ paths, isInNewerCrd }, wording) =>
    `the server drops ${wording.fields(paths)}, which ${isInNewerCrd ? "only the chart's newer CRD has" : 'its CRD lacks'}`,
  remedy: ({ isInNewerCrd }, wording) => (isInNewerCrd ? staleCrdRemedy(wording) : undefined),
};

/** A field that no CRD has is told once, when the chart first sets it. */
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
