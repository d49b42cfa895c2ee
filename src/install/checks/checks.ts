// Adds to a plan what only the server, Helm or a second render can tell.

import { startEarly } from '../../core/errors.ts';
import { blockedWrites } from '../../preview/blocked-writes.ts';
import { rendersThatMayDiffer } from '../../preview/coming-apis.ts';
import { withTargets } from '../../preview/drift-outcomes.ts';
import { effectsOfUpgrade } from '../../preview/effects.ts';
import { foreseenFailures, foreseenSurprises, subjectOf, withHooksThatMayMend } from '../../preview/risks.ts';
import { unusedValueRisks } from '../../preview/unused-values.ts';
import { isRecordOf } from '../../release/ownership.ts';
import type { Effect } from '../../risk/effect.ts';
import { caveat } from '../../risk/risk.ts';
import { firstInstallWarnings } from '../first-install.ts';
import type { InstallContext, InstallFacts, InstallPlan, InstallRequest } from '../model.ts';
import { tryWrites } from './dry-run.ts';
import { checkHelmFlags } from './helm-flags.ts';
import { findMissingPermissions } from './permissions.ts';
import { checkRecordSize } from './record-size.ts';
import { undoWarnings } from './undo-outlook.ts';
import { findUnknownFields } from './unknown-fields.ts';
import { findWarnings, rotatedSecrets } from './warnings.ts';

export async function checkedPlan(
  context: InstallContext,
  request: InstallRequest,
  foreseen: InstallFacts,
  planFrom: (facts: InstallFacts) => InstallPlan,
): Promise<InstallPlan> {
  const { snapshot } = context;
  const { skipChecks } = request;
  const rotating = startEarly(rotatedSecrets(context, foreseen.upgrade));
  const unusedValues = startEarly(unusedValueRisks(context, foreseen.upgrade));
  const draft = planFrom(foreseen);
  const asking = startEarly(
    Promise.all([
      skipChecks ? undefined : tryWrites(snapshot, foreseen),
      skipChecks ? [] : findMissingPermissions(context, draft),
      checkHelmFlags(context, draft),
      skipChecks ? [] : blockedUntriedWrites(context, foreseen),
    ]),
  );
  const size = skipChecks ? [] : checkRecordSize(foreseen.upgrade.rendered.json);
  const [tried, forbidden, flags, blocked] = await asking;

  // The server's answers take the place of the predictions.
  const upgrade = tried ? withTargets(foreseen.upgrade, tried.targets) : foreseen.upgrade;
  const plan = tried ? planFrom({ ...foreseen, upgrade }) : draft;
  const unknownFields = tried ? await findUnknownFields(snapshot, plan) : [];
  const ofUndo = request.atomic ? await undoWarnings(snapshot, plan.facts, request) : [];
  const found = [...plan.obstacles, ...(tried?.obstacles ?? []), ...blocked, ...forbidden, ...unknownFields, ...size];
  const caveats = [
    ...findWarnings(plan, request, snapshot.masker),
    ...firstInstallWarnings(foreseen),
    ...ofUndo,
    ...(await rotating),
  ].map(caveat);
  return {
    ...plan,
    triesPods: !skipChecks,
    obstacles: [
      ...withHooksThatMayMend(upgrade, found),
      ...caveats,
      ...flags,
      ...(skipChecks ? foreseenFailures(upgrade) : []),
      ...foreseenSurprises(upgrade, snapshot.masker),
      ...rendersThatMayDiffer(foreseen.askedCrds),
      ...(await unusedValues),
    ],
  };
}

/** The dry runs delete nothing, and write no record. */
function blockedUntriedWrites(context: InstallContext, facts: InstallFacts) {
  const { upgrade } = facts;
  const effects = effectsOfUpgrade(upgrade, facts, context.policy);
  const isUntried = ({ action, object }: Effect) => action === 'delete' || isRecordOf(object, upgrade.request);
  return blockedWrites(context, upgrade, subjectOf(upgrade), effects, isUntried);
}
