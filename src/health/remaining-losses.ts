// Judges the next upgrade as a whole, as `install` does, so that a loss is reported whichever write causes it.
import { groupBy, unique } from '../core/collections.ts';
import { capitalized } from '../core/text.ts';
import { displayName, nameOf } from '../manifest/object.ts';
import type { Effect } from '../risk/effect.ts';
import { isLoss, toRiskResult } from '../risk/risk.ts';
import { assessIn } from '../survey/survey.ts';
import { howToGiveUp, UPGRADE_LOSS, upgradeOf } from './effects.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

/** `effects` has one for each object, changed or not. `told` are the findings that name a loss with its write. */
export async function findRemainingLosses(
  scope: ReleaseScope,
  inspected: Inspected,
  effects: Effect[],
  told: HealthFinding[],
): Promise<HealthFinding[]> {
  if (effects.every(({ before, after }) => before === after)) return [];
  const { snapshot } = scope;
  const { current, deployed, release } = inspected;
  const revisions = deployed ? [deployed.current, current] : [current];
  const risks = await assessIn(snapshot, { release: current.release, revisions, ownsAll: true }, effects);
  const audience = { command: 'health', namespace: release.namespace, masker: snapshot.masker } as const;
  const counted = groupBy(
    told.filter(({ breaks }) => breaks),
    ({ object }) => object,
  );
  const losses = risks.filter(isLoss).flatMap((risk) => {
    const { message, remedy } = toRiskResult(risk, audience);
    const object = risk.object ? displayName(risk.object) : nameOf(current.record.object);
    const isTold = counted.get(object)?.some((finding) => finding.message.includes(message));
    return isTold ? [] : { risk, object, message, remedy };
  });
  return [...groupBy(losses, ({ object }) => object)].map(([object, own]) => ({
    ...UPGRADE_LOSS,
    object,
    message: `in the next upgrade, even with the same chart, ${unique(own.map(({ message }) => message)).join('; ')}`,
    remedy: [
      ...unique(own.flatMap(({ remedy }) => remedy ?? [])).map(capitalized),
      `To give it up, upgrade with install ${upgradeOf(inspected, scope)}${howToGiveUp(own.map(({ risk }) => risk))}`,
    ].join('. '),
  }));
}
