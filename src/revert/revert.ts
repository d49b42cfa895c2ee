// Plan, ask, back up, write, wait, check.

import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { isPersonsTool } from '../compare/managed-fields.ts';
import type { Policy } from '../compare/policy.ts';
import { toObjectResult } from '../compare/policy.ts';
import { selectDrift } from '../compare/selection.ts';
import { indexBy, unique } from '../core/collections.ts';
import { isUserError, orUserError, startEarly, UserError } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import type { Inspection } from '../drift/check.ts';
import { hasMovedOn, inspectRelease, inspectReleases, MOVED_ON, toReleaseResult } from '../drift/check.ts';
import { requireReleases } from '../drift/releases.ts';
import { PathSet } from '../manifest/field-path.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOfRef } from '../manifest/object.ts';
import { Executor } from '../plan/executor.ts';
import { runsPods, verdictOf } from '../readiness/verdict.ts';
import { waitUntilReady } from '../readiness/wait.ts';
import type { ReleaseQuery } from '../release/model.ts';
import { listRecords, storeOf } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { planRestore, readBackup, saveStep } from './backup-file.ts';
import { planTriedRevert, triedOut } from './dry-run.ts';
import { gatherRevert } from './facts.ts';
import type { Remainder, RevertedRelease, RevertOptions, RevertPlan, RevertResult } from './model.ts';
import { REVERT_OUTCOMES } from './model.ts';
import { permittedInRevert } from './plan.ts';

export interface RevertContext {
  snapshot: Snapshot;
  policy: Policy;
  /** Shows the plan. Resolves to whether to go on. */
  confirm(planned: RevertResult): Promise<boolean>;
  /** Told before the first write. */
  onBackup(path: string): void;
}

const RELEASES_AT_ONCE = 8;
/** How long a controller gets to write its value again, before the check says that it is gone. */
const CONTROLLERS_TURN_MS = 2000;

export async function revertReleases(
  context: RevertContext,
  query: ReleaseQuery,
  options: RevertOptions,
): Promise<RevertResult> {
  const { snapshot, policy } = context;
  const { releases, gaps: errors } = await requireReleases(snapshot.cluster, query);
  const planning: Promise<RevertPlan>[] = [];
  for await (const inspection of inspectReleases(snapshot, releases, policy))
    planning.push(startEarly(planFor(context, inspection, options)));
  const plans = await Promise.all(planning);
  const planned = plans.map((plan) => describe(plan, plan.release, policy));
  const due = plans.filter(({ reversals, problems }) => reversals.length > 0 && problems.length === 0);
  const agreement = await agree(context, resultOf(planned, errors), due, options);
  if (!agreement.goesOn) return agreement.result;
  const finished = await pLimit(RELEASES_AT_ONCE).map(plans, async (plan, index) => ({
    ...(planned[index] as RevertedRelease),
    ...(due.includes(plan) && (await carryOut(context, plan, options))),
  }));
  return { ...resultOf(finished, errors), backup: agreement.backup };
}

/** `revert --restore`. */
export async function restoreBackup(
  context: RevertContext,
  file: string,
  options: RevertOptions,
): Promise<RevertResult> {
  const { snapshot, policy } = context;
  const plan = await triedOut(snapshot, await planRestore(snapshot, readBackup(file)));
  const planned = describe(plan, { name: file, namespace: '' }, policy);
  const agreement = await agree(
    context,
    resultOf([planned], []),
    plan.problems.length === 0 && plan.reversals.length > 0 ? [plan] : [],
    options,
  );
  if (!agreement.goesOn) return agreement.result;
  await new Executor(snapshot, { permitted: [], timeoutMs: options.timeoutMs }).run(
    plan.reversals.flatMap(({ steps }) => steps),
  );
  return {
    ...resultOf([{ ...planned, result: plan.stays.length > 0 ? 'remains' : 'reverted' }], []),
    backup: agreement.backup,
  };
}

async function planFor(
  { snapshot, policy }: RevertContext,
  inspection: Inspection,
  options: RevertOptions,
): Promise<RevertPlan> {
  const { release, current, error } = inspection;
  if (error || !current)
    return {
      release,
      reversals: [],
      stays: [],
      problems: [{ id: 'unchecked', message: error ?? '', remedy: 'mend that first' }],
    };
  const facts = await gatherRevert(snapshot, { ...inspection, current }, options.selection, policy);
  return planTriedRevert(snapshot, facts, options);
}

function describe(
  { reversals, stays, problems }: Omit<RevertPlan, 'release'>,
  { name, namespace }: ReleaseName,
  policy: Policy,
): RevertedRelease {
  const masked = <T extends { message: string }>(entry: T) => ({
    ...entry,
    message: policy.masker.knownSecrets(entry.message),
  });
  const idle = stays.length > 0 ? 'remains' : 'unchanged';
  return {
    name,
    namespace,
    result: problems.length > 0 ? 'refused' : reversals.length > 0 ? 'planned' : idle,
    objects: reversals.map(({ diff, action, restartsPods, caveat }) => {
      const shown = toObjectResult(diff, name, { ...policy, ignore: [] });
      return {
        ...shown,
        differences: shown.differences.map(({ rule: _rule, ...difference }) => difference),
        action,
        restartsPods,
        caveat,
      };
    }),
    stays: stays.map(masked),
    problems: problems.map(masked),
  };
}

function resultOf(releases: RevertedRelease[], errors: string[]): RevertResult {
  const worst = REVERT_OUTCOMES.findLast((outcome) => releases.some(({ result }) => result === outcome)) ?? 'unchanged';
  return { result: errors.length > 0 ? 'failed' : worst, releases, errors };
}

/** Asks, and then saves what will be overwritten. */
async function agree(
  { snapshot, confirm, onBackup }: RevertContext,
  result: RevertResult,
  due: Pick<RevertPlan, 'reversals'>[],
  options: RevertOptions,
) {
  if (options.dryRun || due.length === 0) return { goesOn: false, result };
  if (!(await confirm(result))) return { goesOn: false, result: { ...result, result: 'refused' as const } };
  const overwritten = due.flatMap(({ reversals }) =>
    reversals.flatMap(({ action, live }) => (action !== 'hand-over' && live) || []),
  );
  if (overwritten.length === 0) return { goesOn: true, result };
  const step = saveStep(snapshot.cluster.connection, overwritten, options.backup);
  await new Executor(snapshot, { permitted: [], timeoutMs: options.timeoutMs }).run([step]);
  onBackup(step.path);
  return { goesOn: true, result, backup: step.path };
}

async function carryOut(
  context: RevertContext,
  plan: RevertPlan,
  options: RevertOptions,
): Promise<Partial<RevertedRelease>> {
  const { snapshot, policy } = context;
  const { release, reversals } = plan;
  const executor = new Executor(snapshot, {
    release,
    permitted: permittedInRevert(options),
    timeoutMs: options.timeoutMs,
  });
  const outcome = await orUserError(
    executor.locked(async () => {
      const records = await listRecords(snapshot.cluster, {
        ...storeOf(release),
        name: release.name,
        metadataOnly: true,
      });
      if (hasMovedOn(release, records)) throw new UserError(MOVED_ON);
      await executor.run(reversals.flatMap(({ steps }) => steps));
      return verify(context, plan, options);
    }),
  );
  return isUserError(outcome) ? { result: 'failed', error: policy.masker.text(outcome.message) } : outcome;
}

async function verify(
  { snapshot: before, policy }: RevertContext,
  plan: RevertPlan,
  { selection, wait, timeoutMs }: RevertOptions,
): Promise<Partial<RevertedRelease>> {
  const { release, reversals, stays } = plan;
  const snapshot = before.renewed();
  const awaited = reversals.flatMap(({ action, live, steps: [step] }) => {
    if (wait) return step?.action === 'create' ? step.object : (action === 'patch' && live) || [];
    return wait === undefined && action === 'patch' && live && runsPods(live) && verdictOf(live).state === 'ready'
      ? live
      : [];
  });
  const undone = reversals.flatMap(({ diff }) => diff.findings ?? []);
  const [readiness] = await Promise.all([
    awaited.length > 0 ? waitUntilReady(snapshot, awaited, { namespace: release.namespace, timeoutMs }) : undefined,
    undone.some(({ by }) => by && !isPersonsTool(by.manager)) &&
      sleep(CONTROLLERS_TURN_MS, undefined, { signal: snapshot.cluster.signal }),
  ]);

  const inspection = await inspectRelease(snapshot.renewed(), release, policy);
  const touched = indexBy(reversals, ({ diff }) => identityOfRef(diff.ref));
  const known = new Set(stays.map(({ object }) => identityOfRef(object)));
  const back = inspection.objects.flatMap((diff): Remainder[] => {
    // Whoever put it back need not be the author that was picked.
    const again = new PathSet(touched.get(identityOfRef(diff.ref))?.diff.findings);
    const drift = selectDrift(diff, release.name, { ...selection, by: [] }, policy);
    const findings = drift?.findings?.filter(({ path }) => again.overlaps(path)) ?? [];
    const authors = unique(findings.flatMap(({ by }) => by?.manager ?? [])).join(' and ') || 'something';
    if (findings.length > 0)
      return [
        {
          object: diff.ref,
          message: `${authors} put it back: ${someOf(findings.map(({ path }) => policy.masker.path(path)))}`,
        },
      ];
    return selectDrift(diff, release.name, selection, policy) && !known.has(identityOfRef(diff.ref))
      ? [{ object: diff.ref, message: 'it has drifted again' }]
      : [];
  });
  const drift = toReleaseResult(inspection, policy);
  const remaining = [...describe(plan, release, policy).stays, ...back];
  const result =
    readiness && readiness.result !== 'ready' ? 'not-ready' : remaining.length > 0 ? 'remains' : 'reverted';
  return {
    result: drift.error ? 'failed' : result,
    error: drift.error,
    stays: remaining,
    readiness: readiness?.objects,
    drift,
  };
}
