// Decides what each risk leads to: a refusal, a warning, or a line in the preview's summary.
import type { RiskId, RiskResult, SummaryId } from '../compare/result.ts';
import { SUMMARY_IDS } from '../compare/result.ts';
import type { ObjectRef } from '../manifest/object.ts';
import type { Consent, Ruling } from './consent.ts';
import { CHECKED_IDS } from './consent.ts';
import type { Audience, Cause, Risk } from './risk.ts';
import { isSummaryId, riskOf, toRefusalResult, toRiskResult } from './risk.ts';

const WARNED_OF: RiskId[] = [
  'credential',
  'protection',
  'missing-reference',
  'in-use',
  'scale-down',
  'stale-config',
  'unexpected',
  'unused-value',
  'caveat',
];

function usualRuling(id: RiskId): Ruling {
  if (WARNED_OF.includes(id)) return 'warning';
  return isSummaryId(id) && id !== 'data-loss' ? 'note' : 'refused';
}

export function rulingOn({ id, cause, facts, object }: Risk, consent: Consent): Ruling {
  const ruling = cause.ruling?.(facts, consent, object as ObjectRef) ?? usualRuling(id);
  const flag = cause.flag?.(facts, consent.command) ?? (CHECKED_IDS.includes(id) ? '--skip-checks' : undefined);
  if (ruling === 'note' || !flag || !consent.flags.includes(flag)) return ruling;
  // A loss that a flag permits is still warned of, and so are pods that cannot start: Helm will not tell of them.
  return id === 'data-loss' || id === 'rejected' || ruling === 'warning' ? 'warning' : 'note';
}

export const failsTheChecks = ({ cause, facts }: Risk) => cause.flag?.(facts, 'install') === '--skip-checks';

/** The id under which a summary lists the risk. */
function summaryIdOf(risk: Risk, consent: Consent): SummaryId | undefined {
  // A gate on the preview must agree with `install`.
  if (failsTheChecks(risk)) return 'failure';
  if (isSummaryId(risk.id)) return risk.id;
  if (risk.id === 'caveat') return undefined;
  if (risk.id === 'not-owned' && rulingOn(risk, consent) !== 'refused') return 'overwrite';
  // In a preview, an object that we could not read is no sign that Helm will fail.
  return risk.id === 'unchecked' && ['preview', 'plan'].includes(consent.command) ? undefined : 'failure';
}

/** The summary of a preview: worst first, and masked. Ignore rules do not apply to it. */
export function summaryFrom(risks: Risk[], consent: Consent, audience: Audience): RiskResult<SummaryId>[] {
  const items = risks.flatMap((risk) => {
    const id = summaryIdOf(risk, consent);
    if (!id) return [];
    const isRefused = rulingOn(risk, consent) === 'refused';
    const result = (isRefused ? toRefusalResult : toRiskResult)(risk, audience);
    return { ...result, id, remedy: risk.id === 'not-owned' && !isRefused ? undefined : result.remedy };
  });
  return items.sort((a, b) => SUMMARY_IDS.indexOf(a.id) - SUMMARY_IDS.indexOf(b.id));
}

const FAIL_ON: Cause<{ id: SummaryId; risk: Risk }> = {
  id: 'fail-on',
  message: ({ id, risk }, wording) => `${id}: ${risk.cause.message(risk.facts, wording)}`,
  remedy: ({ id }) => `leave ${id} out of --fail-on once it has been looked at`,
};

export function refusalsAmong(risks: Risk[], consent: Consent): Risk[] {
  const failedOn = risks.flatMap((risk) => {
    const id = summaryIdOf(risk, consent);
    return id && consent.failOn?.includes(id) ? riskOf(FAIL_ON, risk.object, { id, risk }) : [];
  });
  return [...risks.filter((risk) => rulingOn(risk, consent) === 'refused'), ...failedOn];
}
