import type { RiskResult, SummaryId } from '../compare/result.ts';
import { someOf } from '../core/text.ts';
import { displayName } from '../manifest/object.ts';
import type { Upgrade } from '../preview/model.ts';
import { unservedKinds } from '../preview/unserved.ts';
import type { Release } from '../release/model.ts';
import { isPending, newestRecord } from '../release/model.ts';
import { riskLine } from '../risk/risk.ts';
import type { Masker } from '../secrets/masker.ts';
import { driftedHooks } from './three-way.ts';

// What the upgrade will fail on, destroy, or leave as it is.

const MOST_PATHS_NAMED = 5;

export const isWarnedOf = (id: SummaryId) => id === 'failure' || id === 'data-loss';

export async function upgradeWarnings(
  upgrade: Upgrade,
  risks: RiskResult<SummaryId>[],
  failOn?: SummaryId[],
): Promise<string[]> {
  const grave = risks.filter(({ id }) => isWarnedOf(id));
  return [
    ...(await unservedKinds(upgrade)),
    ...grave.map((risk) => warningOf(risk, upgrade.request.namespace)),
    ...forcingAdvice(upgrade, failOn),
  ];
}

/**
 * helmfile gives `forceConflicts` to the upgrade alone (pkg/state/state.go, flagsForUpgrade), so we cannot know of it.
 * Its last --diff-args replaces any other and `diffArgs`, so the advice repeats --fail-on.
 */
function forcingAdvice({ targets }: Upgrade, failOn: SummaryId[] = []): string[] {
  const args = ['--force-conflicts', ...(failOn.length > 0 ? [`--fail-on=${failOn}`] : [])].join(' ');
  return targets.some(({ prediction }) => prediction?.failures.some(({ id }) => id === 'conflict'))
    ? [
        `if the upgrade gets --force-conflicts, give the diff that flag too; in helmfile: --diff-args="${args}", which replaces diffArgs and any other --diff-args`,
      ]
    : [];
}

export function warningOf({ id, object, message }: RiskResult<SummaryId>, namespace: string, run = 'upgrade'): string {
  const leads: Partial<Record<SummaryId, string>> = {
    failure: `the ${run} will fail`,
    'data-loss': 'data will be lost',
  };
  return `${leads[id] ?? id}: ${riskLine({ object, message }, namespace)}`;
}

/** What `--fail-on` stops at. */
export function stoppingWarnings(upgrade: Upgrade, risks: RiskResult<SummaryId>[], ids: SummaryId[]): string[] {
  const { release, request } = upgrade;
  return [
    ...(release && refusesUpgrade(release) && ids.includes('failure') ? statusWarnings(release) : []),
    ...risks.filter(({ id }) => ids.includes(id)).map((risk) => warningOf(risk, request.namespace)),
    ...(ids.includes('failure') ? forcingAdvice(upgrade, ids) : []),
  ];
}

/** Drift that the upgrade keeps is only a warning. As a change, it would make `helmfile apply` upgrade on every run. */
export function lastingDrift(upgrade: Upgrade, masker: Masker): string[] {
  const { inspection, request } = upgrade;
  const hookStays = new Map(driftedHooks(upgrade).map(({ diff, isRemade }) => [diff, !isRemade]));
  return (inspection?.objects ?? []).flatMap((diff) => {
    const { ref, state, findings = [] } = diff;
    const paths = findings
      .filter(({ reason, onUpgrade }) => !reason && (hookStays.get(diff) ?? onUpgrade === 'keep'))
      .map(({ path }) => masker.path(path));
    if (state && hookStays.get(diff)) paths.push(`it is ${state}`);
    const name = displayName(ref, request.namespace);
    return paths.length > 0
      ? `${name} has drifted, and Helm will leave that: ${someOf(paths, MOST_PATHS_NAMED)}; tillerless's "revert" undoes it`
      : [];
  });
}

/** Helm upgrades a release that is being uninstalled only from an earlier revision that is still deployed. */
function refusesUpgrade(release: Release): boolean {
  const { status } = newestRecord(release);
  return (
    isPending(status) || (status === 'uninstalling' && !release.records.some((record) => record.status === 'deployed'))
  );
}

export function statusWarnings(release: Release): string[] {
  const { status, revision } = newestRecord(release);
  if (refusesUpgrade(release)) return [`the upgrade will fail: revision ${revision} is ${status}`];
  if (status === 'uninstalled') return [`revision ${revision} is uninstalled, so the release is installed anew`];
  return status === 'deployed' ? [] : [`revision ${revision} is ${status}, so the cluster may not hold what it lists`];
}
