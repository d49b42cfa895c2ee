// `revert` and `revert --restore` as a job for the runner.
import type { Policy } from '../compare/policy.ts';
import { toObjectResult } from '../compare/policy.ts';
import { startEarly, UserError } from '../core/errors.ts';
import { inspectReleases } from '../drift/check.ts';
import { requireSameRevision } from '../drift/moved-on.ts';
import { requireReleases } from '../drift/releases.ts';
import { requireObjectsNamed, withServedSpellings } from '../drift/rule-flags.ts';
import type { ObjectRef } from '../manifest/object.ts';
import { refOf } from '../manifest/object.ts';
import type { ReleaseQuery } from '../release/model.ts';
import { riskLine, toRefusalResult } from '../risk/risk.ts';
import { withWebhooksAsked } from '../run/ask-webhooks.ts';
import { readBackup } from '../run/backup.ts';
import type { Judged } from '../run/judged.ts';
import { problemsOf, warningsOf } from '../run/judged.ts';
import type { Job, RunContext, RunOutcome } from '../run/runner.ts';
import { Runner } from '../run/runner.ts';
import { describeSteps } from '../run/steps.ts';
import { gatherRevert } from './facts.ts';
import type { RevertedRelease, RevertOptions, RevertPlan, RevertResult } from './model.ts';
import { REVERT_OUTCOMES } from './model.ts';
import { gatherRestores } from './restore.ts';
import { settlePlan } from './settle.ts';
import type { Verified } from './verify.ts';
import { verify } from './verify.ts';

export interface RevertContext extends RunContext {
  policy: Policy;
  /** Shows the plan before anything is written. */
  show(planned: RevertResult, isAsking: boolean): void;
}

const RELEASES_AT_ONCE = 8;

export async function revertReleases(
  given: RevertContext,
  query: ReleaseQuery,
  typed: RevertOptions,
): Promise<RevertResult> {
  const { snapshot } = given;
  const { releases, gaps } = await requireReleases(snapshot.cluster, query);
  const [context, options] = await withRulesResolved(given, typed);
  const planning: Promise<Judged<RevertPlan>>[] = [];
  const objects: ObjectRef[] = [];
  let isAnyRead = false;
  for await (const inspection of inspectReleases(snapshot, releases, context.policy)) {
    objects.push(...[...inspection.objects, ...inspection.hooks].map(({ ref }) => ref));
    isAnyRead ||= !inspection.error;
    const gathering = withWebhooksAsked(snapshot, inspection).then((asked) =>
      gatherRevert(snapshot, asked, options.selection, context.policy),
    );
    planning.push(startEarly(gathering.then((facts) => settlePlan(snapshot, facts, options))));
  }
  const plans = await Promise.all(planning);
  if (isAnyRead) requireRulesMet(context, options, objects);
  return run(context, options, plans, gaps);
}

/** With `namespace`, only what was saved of its releases is restored. */
export async function restoreBackup(
  given: RevertContext,
  file: string,
  typed: RevertOptions,
  namespace?: string,
): Promise<RevertResult> {
  const { snapshot } = given;
  const backup = readBackup(file);
  const [context, options] = await withRulesResolved(given, typed);
  requireRulesMet(
    context,
    options,
    backup.objects.map(({ object }) => refOf(object)),
  );
  const saved = await gatherRestores(snapshot, backup, context.policy, options);
  const facts = saved.filter(({ release }) => !namespace || release.namespace === namespace);
  if (facts.length === 0 && saved.length > 0)
    throw new UserError(`${file} holds nothing of a release in namespace ${namespace}; leave out -n`);
  return run(context, options, await Promise.all(facts.map((one) => settlePlan(snapshot, one, options))), []);
}

async function withRulesResolved(
  context: RevertContext,
  options: RevertOptions,
): Promise<[RevertContext, RevertOptions]> {
  const { snapshot, policy } = context;
  const [ignore, only] = await Promise.all([
    withServedSpellings(snapshot.cluster, policy.ignore),
    withServedSpellings(snapshot.cluster, options.selection.only),
  ]);
  return [
    { ...context, policy: { ...policy, ignore } },
    { ...options, selection: { ...options.selection, only } },
  ];
}

function requireRulesMet({ policy }: RevertContext, { selection }: RevertOptions, objects: ObjectRef[]): void {
  requireObjectsNamed('--ignore', policy.ignore, objects);
  requireObjectsNamed('--only', selection.only, objects);
}

async function run(
  context: RevertContext,
  options: RevertOptions,
  plans: Judged<RevertPlan>[],
  errors: string[],
): Promise<RevertResult> {
  const { snapshot, policy } = context;
  const job: Job<RevertPlan, Verified> = {
    asks: { when: 'always', question: () => `Write this to context "${snapshot.cluster.connection.context}"?` },
    show: (_, isAsking) =>
      context.show(
        resultOf(
          plans.map((plan) => describe(plan, policy)),
          errors,
        ),
        isAsking,
      ),
    // Each write is bound to the version that was shown, so the plan itself cannot go stale.
    replan: (agreed) => requireSameRevision(snapshot, agreed),
    async carryOut(plan, writer) {
      await writer.run(plan.steps);
      return verify(context, plan, options);
    },
    atOnce: RELEASES_AT_ONCE,
    savesAll: true,
  };
  const runner = new Runner(context, options);
  const outcomes = await runner.run(job, plans);
  const result = resultOf(
    outcomes.map((outcome) => describeOutcome(outcome, policy)),
    errors,
  );
  const isDeclined = outcomes.some(({ state }) => state === 'declined');
  return { ...result, ...(isDeclined && { result: 'refused' }), backup: runner.backups[0] };
}

function describeOutcome(
  { state, plan, result, error }: RunOutcome<RevertPlan, Verified>,
  policy: Policy,
): RevertedRelease {
  const planned = describe(plan, policy);
  if (state === 'failed') return { ...planned, result: 'failed', error: policy.masker.failure(error?.message ?? '') };
  if (!result) return planned;
  const { back, readiness, drift } = result;
  const stays = [...planned.stays, ...back];
  const settled = readiness && readiness.result !== 'ready' ? 'not-ready' : stays.length > 0 ? 'remains' : 'reverted';
  return {
    ...planned,
    result: drift?.error ? 'failed' : settled,
    error: drift?.error,
    stays,
    readiness: readiness?.objects,
    drift,
  };
}

function describe(plan: Judged<RevertPlan>, policy: Policy): RevertedRelease {
  const { release, reversals, stays, refusals, audience } = plan;
  const idle = stays.length > 0 ? 'remains' : 'unchanged';
  return {
    ...release,
    result: refusals.length > 0 ? 'refused' : reversals.length > 0 ? 'planned' : idle,
    objects: reversals.map(({ diff, action, restartsPods, caveat }) => {
      const shown = toObjectResult(diff, release.name, { ...policy, ignore: [] });
      return {
        ...shown,
        differences: shown.differences.map(({ rule: _rule, ...difference }) => difference),
        action,
        restartsPods,
        caveat,
      };
    }),
    steps: describeSteps(plan.steps),
    stays: stays.map((risk) => {
      const { object, ...said } = toRefusalResult(risk, audience);
      return { object: object as ObjectRef, message: riskLine(said) };
    }),
    problems: problemsOf(plan),
    warnings: warningsOf(plan),
  };
}

function resultOf(releases: RevertedRelease[], errors: string[]): RevertResult {
  const worst = REVERT_OUTCOMES.findLast((outcome) => releases.some(({ result }) => result === outcome)) ?? 'unchanged';
  return { result: errors.length > 0 ? 'failed' : worst, releases, errors };
}
