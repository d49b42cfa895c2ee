// Runs `assess` on a plan, and turns its risks into refusals and warnings.
import { UserError } from '../core/errors.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Consent, Ruling } from '../risk/consent.ts';
import type { Effect } from '../risk/effect.ts';
import { withoutPodsOfRejected } from '../risk/needs/refused-pods.ts';
import type { Audience, Risk } from '../risk/risk.ts';
import { riskLine, toRefusalResult, toRiskResult } from '../risk/risk.ts';
import { refusalsAmong, rulingOn } from '../risk/rulings.ts';
import { assessIn, type Subject } from '../survey/survey.ts';
import { effectsOf } from './effects.ts';
import type { ReleasePlan } from './steps.ts';
import { trySample } from './try-sample.ts';

export interface Judgement {
  consent: Consent;
  audience: Audience;
  effects: Effect[];
  risks: Risk[];
  /** With any of these, nothing of the plan is written. */
  refusals: Risk[];
  judgedAt: number;
}

export type Judged<P extends ReleasePlan = ReleasePlan> = P & Judgement;

export async function judge<P extends ReleasePlan>(snapshot: Snapshot, plan: P, consent: Consent): Promise<Judged<P>> {
  const effects = plan.steps.flatMap((step) => effectsOf(step, plan.release));
  const subject: Subject = plan.triesPods ? { ...plan, trySample: (pod) => trySample(snapshot, pod) } : plan;
  const risks = [
    ...plan.obstacles,
    ...withoutPodsOfRejected(await assessIn(snapshot, subject, effects), plan.obstacles),
  ];
  const audience = { command: consent.command, namespace: plan.release.namespace, masker: snapshot.masker };
  return { ...plan, consent, audience, effects, risks, refusals: refusalsAmong(risks, consent), judgedAt: Date.now() };
}

export function risksRuled({ risks, consent }: Judgement, ...rulings: Ruling[]): Risk[] {
  return risks.filter((risk) => rulings.includes(rulingOn(risk, consent)));
}

export const problemsOf = ({ refusals, audience }: Judgement) =>
  refusals.map((risk) => toRefusalResult(risk, audience));

export const refusalLines = (plan: Judgement) =>
  problemsOf(plan).map((problem) => riskLine(problem, plan.audience.namespace));

/** The masked warnings. A loss that the user allowed, or that is backed up, is shown without its remedy. */
export function warningsOf(plan: Judged): string[] {
  const { audience } = plan;
  return risksRuled(plan, 'warning', 'needs-yes').map((risk) => {
    const { remedy, ...said } = toRiskResult(risk, audience);
    const isAsked = risk.id === 'data-loss' || risk.cause.isSaved?.(risk.facts);
    return riskLine({ ...said, remedy: isAsked ? undefined : remedy }, audience.namespace);
  });
}

/** Thrown when a plan is refused after the run has begun: under the lock, or between steps. */
export class RefusedError extends UserError {
  readonly plan: Judged;

  constructor(plan: Judged) {
    super(refusalLines(plan).join('\n'));
    this.plan = plan;
  }
}
