// Check, install or upgrade, wait, verify.
import { formatDuration } from '../core/duration.ts';
import { UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import { warnOnce } from '../core/log.ts';
import { capitalized, plural } from '../core/text.ts';
import { inspectRelease, MOVED_ON, toReleaseResult } from '../drift/check.ts';
import { gaveUpWaiting } from '../helm/failure.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { Executor } from '../plan/executor.ts';
import { describeSteps } from '../plan/steps.ts';
import { describeUpgrade } from '../preview/preview.ts';
import { findUpgraded, storedRelease } from '../preview/upgrade.ts';
import { type Readiness, waitUntilReady } from '../readiness/wait.ts';
import { HELM2_RECORDS_KEPT } from '../release/helm2-status.ts';
import type { Release, Revision } from '../release/model.ts';
import { isInstalled, isPending, newestRecord } from '../release/model.ts';
import { readRecords } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { checkedPlan } from './checks/checks.ts';
import { gatherInstall } from './facts.ts';
import type { CheckedPlan, InstallContext, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { permittedFor } from './model.ts';
import { planInstall } from './plan.ts';
import { fingerprintOf, historyLine, isOurRevision, markFailed, pendingProblem, rollbackEnded } from './state.ts';
import { runHelm, STOPPED_EARLY } from './supervise.ts';

type Outcome = Pick<InstallResult, 'result'> & Partial<InstallResult>;

const DOING = { install: 'Installing', upgrade: 'Upgrading', rollback: 'Rolling back' };
// What is left of --timeout for the wait is never less than this.
const SHORTEST_WAIT_MS = 1000;

export class Installation {
  private context: InstallContext;
  private readonly request: InstallRequest;
  private readonly executor: Executor;
  private readonly warned = new Set<string>();

  constructor(context: InstallContext, request: InstallRequest) {
    this.context = context;
    this.request = request;
    const { name, namespace, apply } = request;
    const options = { release: { name, namespace }, permitted: permittedFor(request), timeoutMs: apply.timeoutMs };
    this.executor = new Executor(context.snapshot, options, context.helm);
  }

  async run(): Promise<InstallResult> {
    const { context, request } = this;
    // The first plan is made without the lock, so that a refusal writes nothing at all.
    const plan = await this.plan(await findUpgraded(context.snapshot.cluster, request));
    if (request.dryRun || context.confirm) {
      const preview = await describeUpgrade(context, plan.facts.upgrade, plan.concerns);
      const planned = this.resultOf(plan, {
        result: plan.problems.length > 0 ? 'refused' : 'planned',
        steps: describeSteps(plan.steps),
        preview,
      });
      if (request.dryRun || plan.problems.length > 0) return planned;
      if (!(await context.confirm?.(planned))) return this.resultOf(plan, { result: 'refused' });
    }

    if (plan.problems.length === 0) await this.carryOut(plan, 'namespace');
    else if (!(await this.isContended(plan))) return this.resultOf(plan, { result: 'refused' });
    return this.executor.locked(() => this.underLock(plan));
  }

  /** Whether another run may be at work, so that the plan's problems may only be its half-done writes. */
  private async isContended({ facts }: InstallPlan): Promise<boolean> {
    const release = await this.stored();
    if (!release || !isOurRevision(release)) return false;
    return isPending(newestRecord(release).status) || fingerprintOf(release) !== fingerprintOf(facts.release);
  }

  private async underLock(first: InstallPlan): Promise<InstallResult> {
    const { log } = this.context.snapshot;
    let plan = await this.refreshed(first);
    if (plan !== first && this.context.confirm) throw new UserError(MOVED_ON);
    if (plan.problems.length === 0 && plan.facts.migration) {
      await this.carryOut(plan, 'migration');
      const revisions = plan.facts.migration.steps.filter(({ action }) => action !== 'mark').length;
      log.info(
        `Migrated ${releaseLabel(this.request)} from Helm 2: ${plural(revisions, 'revision')}. ${HELM2_RECORDS_KEPT}`,
      );
      plan = await this.refreshed(plan);
    }
    const { release } = plan.facts;
    if (release && !this.executor.holdsLock && !this.request.recover && isPending(newestRecord(release).status)) {
      plan.problems.push(pendingProblem(release, 'by a run that, without the lock, cannot be told from a live one'));
    }
    if (plan.problems.length > 0) return this.resultOf(plan, { result: 'refused' });
    if (isInstalled(release) && newestRecord(release).status !== 'deployed')
      log.info(`Continuing from this history: ${historyLine(release)}`);
    await this.carryOut(plan, undefined);
    const outcome = await this.deploy(plan);
    if (release && this.request.rollback)
      await this.executor.run(rollbackEnded(await readRecords(this.context.snapshot.cluster, release)));
    return this.resultOf(plan, outcome);
  }

  private async plan(release: Release | undefined): Promise<CheckedPlan> {
    const { context, request } = this;
    context.snapshot.log.progress(`checking ${releaseLabel(request)}`);
    const plan = await checkedPlan(
      context,
      planInstall(await gatherInstall(context, request, release), request),
      request,
    );
    warnOnce(context.snapshot.log, this.warned, plan.warnings);
    return plan;
  }

  /** The same plan, unless someone has written the release since. */
  private async refreshed(plan: InstallPlan): Promise<InstallPlan> {
    const { snapshot } = this.context;
    const release = await (plan.facts.release ? findUpgraded(snapshot.cluster, this.request) : this.stored());
    if (fingerprintOf(release) === fingerprintOf(plan.facts.release)) return plan;
    this.context = { ...this.context, snapshot: snapshot.renewed() };
    return this.plan(release);
  }

  private stored(): Promise<Release | undefined> {
    return storedRelease(this.context.snapshot.cluster, this.request);
  }

  private async carryOut({ steps }: InstallPlan, phase: InstallPlan['steps'][number]['phase']): Promise<void> {
    for (const step of steps.filter((candidate) => candidate.phase === phase)) {
      if (step.description) this.context.snapshot.log.info(capitalized(step.description));
      await this.executor.run([step]);
    }
  }

  private async deploy(plan: InstallPlan): Promise<Outcome> {
    const { request, executor } = this;
    const { policy, snapshot: before } = this.context;
    const { operation, upgrade } = plan.facts;
    before.log.info(
      `${DOING[operation]} ${releaseLabel(request)} in context "${before.cluster.connection.context}": ${upgrade.rendered.chart}, ${operation === 'rollback' ? `to revision ${upgrade.rendered.revision} as ` : ''}revision ${plan.revision}`,
    );
    const deadline = Date.now() + request.apply.timeoutMs;
    const applied = await runHelm(before, executor, request, plan);
    if ('error' in applied) {
      const isUnready = applied.readiness.some(({ state }) => state === 'failed') || gaveUpWaiting(applied.error);
      return this.afterFailure(plan, { result: isUnready ? 'not-ready' : 'failed', ...applied });
    }

    const { revision } = applied;
    const snapshot = before.renewed();
    const readiness = request.awaitReadiness ? await this.awaitReadiness(snapshot, revision, deadline) : undefined;
    if (readiness && readiness.result !== 'ready') {
      const outcome: Outcome = {
        result: 'not-ready',
        error: this.whyNotReady(readiness),
        readiness: readiness.objects,
      };
      // What could not be read may be running well, and is no reason to roll back.
      return readiness.result === 'unchecked' ? { ...outcome, result: 'failed' } : this.afterFailure(plan, outcome);
    }

    const release = await this.stored();
    if (!release)
      throw new UserError(`release ${releaseLabel(request)} was deleted right after its install; run again`);
    const drift = toReleaseResult(await inspectRelease(snapshot, release, policy), policy);
    const notes = stringAt(revision.json, 'info', 'notes');
    return {
      result: 'deployed',
      revision: revision.revision,
      readiness: readiness?.objects,
      drift,
      notes: notes && !request.rollback ? policy.masker.text(notes) : undefined,
    };
  }

  private awaitReadiness(snapshot: Snapshot, revision: Revision, deadline: number): Promise<Readiness> {
    const { namespace, stableForMs } = this.request;
    const timeoutMs = Math.max(SHORTEST_WAIT_MS, deadline - Date.now());
    return waitUntilReady(snapshot, snapshot.contentsOf(revision).objects, { namespace, timeoutMs, stableForMs });
  }

  private whyNotReady({ result }: Readiness): string {
    const { apply, stableForMs = 0 } = this.request;
    if (result === 'timeout') return `timed out after ${formatDuration(apply.timeoutMs)}`;
    if (result === 'unstable') return `it did not stay ready, with no restarts, for ${formatDuration(stableForMs)}`;
    return result === 'unchecked' ? 'it is installed, but its readiness could not be checked' : STOPPED_EARLY;
  }

  private async afterFailure(plan: InstallPlan, outcome: Outcome): Promise<Outcome> {
    const { executor, request } = this;
    const release = await this.stored();
    const record = release && newestRecord(release);
    // Without the lock, a revision of that number may be another run's.
    if (!release || record?.revision !== plan.revision || (executor.holdsLock && !isOurRevision(release)))
      return outcome;
    // A Helm that was killed, or lost the cluster, leaves it pending.
    if (isPending(record.status) && !executor.holdsLock) return outcome;
    if (isPending(record.status)) await executor.run([markFailed(record)]);
    if (!request.atomic) return outcome;
    const { undo } = await import('./undo.ts');
    return { ...outcome, undo: await undo(this.context.snapshot.renewed(), executor, request, plan, record) };
  }

  private resultOf(
    { facts: { operation, upgrade }, revision, problems }: InstallPlan,
    { result, ...details }: Outcome,
  ): InstallResult {
    const { name, namespace } = upgrade.request;
    const mask = (text: string) => this.context.policy.masker.knownSecrets(text);
    return {
      result,
      name,
      namespace,
      operation,
      revision,
      target: operation === 'rollback' ? upgrade.rendered.revision : undefined,
      chart: upgrade.rendered.chart,
      steps: describeSteps(this.executor.done),
      problems: problems.map((problem) => ({ ...problem, message: mask(problem.message) })),
      warnings: [...this.warned].map(mask),
      ...details,
    };
  }
}
