// Changes that Flux holds back for now. Their risks come from a second forecast, in which nothing is suspended.
import { type RiskResult, type SummaryId, worstOutcome } from '../../compare/result.ts';
import { unique } from '../../core/collections.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { identityOfRef } from '../../manifest/object.ts';
import type { PlannedRelease, PlanResult } from '../model.ts';
import { inventoryOf } from './live.ts';
import { buildContains, type Merge } from './merge.ts';
import { isSameSpec, specOf } from './objects.ts';
import type { ForeseenRelease } from './prerequisites.ts';
import { afterMerge, whyWaiting } from './waiting.ts';

export interface Forecast extends Pick<PlanResult, 'attention' | 'plainObjects'> {
  merge: Merge;
  releases: ForeseenRelease[];
  /** The Kustomizations whose plain objects the merge changes or prunes. */
  writers: string[];
  errors: string[];
}

const LATER = 'once Flux goes on';

/** Whether a change waits for someone to resume an object, or to declare a dependency. */
export async function holdsBack({ merge, releases }: Forecast): Promise<boolean> {
  if (releases.some(({ intent }) => intent.isHeld)) return true;
  for (const [key, outcome] of merge.outcomes) {
    if (outcome.state !== 'suspended') continue;
    const listed = [...(inventoryOf(merge.live.objects.get(key))?.values() ?? [])];
    if (listed.some((ref) => !buildContains(outcome, ref)) || !(await outcome.isPending?.())) return true;
  }
  return false;
}

/** Adds what only `later` has. A release keeps the action that Flux takes now. */
export function withLaterRisks(now: Forecast, later: Forecast): Forecast {
  const sooner = new Map(now.releases.map((release) => [release.intent.key, release]));
  const errors = later.errors.filter((error) => !now.errors.includes(error));
  for (const { intent, planned } of later.releases) {
    const first = sooner.get(intent.key);
    if (planned.pending || planned.action === 'none') continue;
    if (planned.result === 'incomplete' && first?.planned.result !== 'incomplete')
      errors.push(`${releaseLabel(planned)}: ${planned.error ?? 'not all its objects can be read'}`);
    if (first) sooner.set(intent.key, { ...first, planned: withRisksOf(planned, first.planned) });
  }
  const lasting = later.attention.filter(({ pending, id }) => !pending || id === 'data-loss');
  return {
    ...now,
    releases: [...sooner.values()],
    attention: [...now.attention, ...risksBeyond(now.attention, lasting, LATER)],
    writers: unique([...now.writers, ...later.writers]),
    errors: [...now.errors, ...errors.map((error) => `${LATER}: ${error}`)],
  };
}

function withRisksOf({ action, upgrade }: PlannedRelease, now: PlannedRelease): PlannedRelease {
  const known = now.upgrade?.attention ?? [];
  const added = risksBeyond(known, upgrade?.attention ?? [], `${LATER}, it will ${action} the release`);
  if (!upgrade || added.length === 0) return now;
  const shown = now.upgrade ?? { ...upgrade, defaults: [], objects: [], hooks: [], crds: [] };
  return {
    ...now,
    pending: undefined,
    result: worstOutcome([now.result, 'different']),
    upgrade: { ...shown, attention: [...known, ...added] },
  };
}

function risksBeyond<Risk extends RiskResult<SummaryId>>(known: Risk[], risks: Risk[], when: string): Risk[] {
  const keyOf = ({ id, object, message }: Risk) => `${id} ${object ? identityOfRef(object) : message}`;
  const told = new Set(known.map(keyOf));
  return risks
    .filter((risk) => !told.has(keyOf(risk)))
    .map((risk) => ({ ...risk, message: `${when}: ${risk.message}` }));
}

/** A line for each Kustomization whose changes to plain objects wait. */
export function waitingWriters({ merge, writers }: Forecast): string[] {
  return writers.toSorted().flatMap((key) => {
    const outcome = merge.outcomes.get(key);
    const why = outcome?.state === 'suspended' ? outcome.why : whyWaiting(merge, afterMerge(merge, key));
    return why ? `the changes to the objects of ${key} will not take effect yet: ${why}` : [];
  });
}

/** Says in the reason that a dependency of the HelmRelease, or of the Kustomization that changes it, is not ready. */
export function withWaitTold(merge: Merge, { intent: { key, live }, planned }: ForeseenRelease): PlannedRelease {
  if (planned.action === 'none' || planned.action === 'unchecked') return planned;
  const declared = merge.applied(key);
  const isRewritten = declared && !isSameSpec(specOf(live), specOf(declared.object));
  const why =
    planned.action === 'uninstall'
      ? live && merge.live.holdersOf(live).map((holder) => whyWaiting(merge, holder))[0]
      : (whyWaiting(merge, afterMerge(merge, key)) ??
        (isRewritten && whyWaiting(merge, afterMerge(merge, declared.by))));
  return why ? { ...planned, reason: `${planned.reason}; ${why}, so the change will not take effect yet` } : planned;
}
