// Judges the next upgrade as a whole, as `install` does, so that a loss is reported whichever write causes it.
import type { RiskId } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';
import { capitalized } from '../core/text.ts';
import { displayName, nameOf } from '../manifest/object.ts';
import { restartsPods } from '../manifest/pod-spec.ts';
import { changesIn, type Effect } from '../risk/effect.ts';
import { identityOfRisk } from '../risk/identity.ts';
import { hasRunningPods } from '../risk/needs/pod-admission.ts';
import type { Risk } from '../risk/risk.ts';
import { isLoss, toRiskResult } from '../risk/risk.ts';
import { failsTheChecks } from '../risk/rulings.ts';
import { assessIn } from '../survey/survey.ts';
import { howToGiveUp, UPGRADE_LOSS, upgradeOf } from './effects.ts';
import type { HealthFinding, Inspected, ReleaseScope } from './model.ts';

/** These only describe a write, and `effects.ts` weighs each write. Any other risk breaks something, and is reported. */
const DESCRIPTIONS: RiskId[] = [
  'deleted',
  'recreated',
  'restart',
  'overwrite',
  'rotated-secret',
  'stale-config',
  'scale-down',
  'image',
  'privilege',
  'exposure',
  'unchecked',
];

/** `effects` has one for each object, changed or not. `told` are the findings that other checks have made of them. */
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
  const assessed = (writes: Effect[]) =>
    assessIn(snapshot, { release: current.release, revisions, ownsAll: true }, writes);
  const counted = new Set(told.flatMap(({ breaks, risks = [] }) => (breaks ? risks : [])));
  const risks = (await assessed(effects)).filter((risk) => !counted.has(identityOfRisk(risk)));
  const breakages = risks.filter((risk) => (!DESCRIPTIONS.includes(risk.id) || failsTheChecks(risk)) && !isLoss(risk));
  // What is broken already is not the upgrade's doing, and shows as a workload that is not ready.
  const brokenToday = new Set(
    breakages.length > 0 ? (await assessed(effects.flatMap(leftAsItIs))).map(identityOfRisk) : [],
  );
  const harms = [...risks.filter(isLoss), ...breakages.filter((risk) => !brokenToday.has(identityOfRisk(risk)))];

  const audience = { command: 'health', namespace: release.namespace, masker: snapshot.masker } as const;
  const subjectOf = ({ object, facts }: Risk) =>
    object ? displayName(object) : nameOf(facts.related?.[0] ?? current.record.object);
  return [...groupBy(harms, subjectOf)].map(([object, own]) => {
    const worded = own.map((risk) => toRiskResult(risk, audience));
    const upgrade = upgradeOf(inspected, scope);
    return {
      ...UPGRADE_LOSS,
      object,
      risks: own.map(identityOfRisk),
      message: `in the next upgrade, even with the same chart, ${unique(worded.map(({ message }) => message)).join('; ')}`,
      remedy: [
        ...unique(worded.flatMap(({ remedy }) => remedy ?? [])).map(capitalized),
        own.some(isLoss)
          ? `To give it up, upgrade with install ${upgrade}${howToGiveUp(own)}`
          : `To keep what is live, change the chart or its values until diff ${upgrade} no longer names this`,
      ].join('. '),
    };
  });
}

/** Pods that run now do without what they lack, but only until they restart. */
function leftAsItIs(effect: Effect): Effect[] {
  const { origin, object, resource, before, after } = effect;
  const stopsRunningPods = after && hasRunningPods(before) && restartsPods(after, changesIn(effect));
  return before && !stopsRunningPods ? [{ action: 'update', origin, object, resource, before, after: before }] : [];
}
