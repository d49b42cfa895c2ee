// What merging a checkout will do, in the shape that `plan -o json` prints. It is masked already.
import {
  type DiffResult,
  diffResult,
  type ReleaseResult,
  type RiskResult,
  type SummaryId,
  worstOutcome,
} from '../compare/result.ts';
import { compareText } from '../core/collections.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { ObjectRef } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';

/** In the order in which a report lists them. */
export const ACTIONS = ['unchecked', 'uninstall', 'reinstall', 'install', 'upgrade', 'none'] as const;
export type Action = (typeof ACTIONS)[number];

export const UNTOUCHED = { action: 'none', reason: 'nothing changes', untouched: true } as const;

export interface PlannedRelease extends ReleaseResult {
  action: Action;
  reason: string;
  /** The file that declares it, from the root of its checkout. */
  file?: string;
  /** The action would come without this merge too. */
  pending?: boolean;
  /** The merge changes the release's declaration, and that will not take effect. */
  ineffective?: boolean;
  /** The action is `none` because the merge does not reach the release. */
  untouched?: boolean;
}

export interface UndeclaredRelease extends ReleaseName {
  /** The kube context, where the plan reads several. */
  context?: string;
  reason: string;
}

export interface PlannedRisk extends RiskResult<SummaryId> {
  /** It would come without this merge too. */
  pending?: boolean;
}

export interface PlainObject extends ObjectRef {
  action: 'create' | 'change';
}

export interface PlanResult extends DiffResult {
  /** Which checkouts lack the commit that Flux has applied, so that newer changes show as undone. */
  behind?: string[];
  releases: PlannedRelease[];
  /** The cluster's releases that the checkout does not declare. */
  undeclared: UndeclaredRelease[];
  /** What Kustomizations delete or harm themselves, outside any release. */
  attention: PlannedRisk[];
  /** The objects that Kustomizations create or change outside the releases. Absent where there are none. */
  plainObjects?: { created: number; changed: number; objects: PlainObject[] };
  /** Which changes to plain objects Flux holds back for now, and why. */
  waiting?: string[];
  /** Which SOPS files the merge changes, or may change, and how their recipients change. */
  encrypted?: string[];
}

/** A release's entry in the plan. `details` adds its preview, if it has one. */
export function plannedRelease(
  { name, namespace }: ReleaseName,
  action: Action,
  reason: string,
  details: Partial<PlannedRelease> = {},
): PlannedRelease {
  const result = action === 'unchecked' ? 'incomplete' : action === 'none' ? 'same' : 'different';
  const error = action === 'unchecked' ? reason : undefined;
  return { name, namespace, action, reason, revision: 0, result, objects: [], error, ...details };
}

/** Keeps the preview, whose risks may still come true. */
export function inDoubt(planned: PlannedRelease, reason: string): PlannedRelease {
  return { ...planned, action: 'unchecked', result: 'incomplete', reason, error: reason };
}

/** Reasons are masked last, once every secret of the run is known. */
export function planResult(
  planned: PlannedRelease[],
  undeclared: UndeclaredRelease[],
  errors: string[],
  masker: Masker,
  attention: PlanResult['attention'] = [],
): PlanResult {
  const mask = (text: string) => masker.knownSecrets(text);
  const releases = planned
    .map((release) => ({
      ...release,
      reason: mask(release.reason),
      // A race or a doubt may have given it another action since.
      untouched: release.action === 'none' ? release.untouched : undefined,
      error: release.error && mask(release.error),
      notes: release.notes?.map(mask),
    }))
    .sort(
      (a, b) =>
        ACTIONS.indexOf(a.action) - ACTIONS.indexOf(b.action) ||
        compareText(a.namespace, b.namespace) ||
        compareText(a.name, b.name),
    );
  const own = new Set(planned.map(({ namespace }) => namespace));
  const found = diffResult(releases, errors.map(mask).sort());
  return {
    ...found,
    result: worstOutcome([found.result, attention.length > 0 ? 'different' : 'same']),
    releases,
    undeclared: undeclared
      .map((release) => ({ ...release, reason: mask(release.reason) }))
      .sort((a, b) => Number(own.has(b.namespace)) - Number(own.has(a.namespace))),
    attention,
  };
}
