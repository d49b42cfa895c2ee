// Check, install or upgrade, wait, verify.
import { interrupted } from '../../core/cleanup.ts';
import { formatDuration } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import { DriftCheck } from '../../drift/check.ts';
import { findTarget, storedRelease } from '../../drift/upgrade/gather.ts';
import { describeUpgrade } from '../../drift/upgrade/preview.ts';
import { gaveUpWaiting } from '../../helm/failure.ts';
import type { Rendered } from '../../helm/helm.ts';
import { type Readiness, waitUntilReady } from '../../readiness/wait.ts';
import { isInstalled, isPending, newestRecord, type Release, releaseLabel } from '../../release/model.ts';
import { objectsOf } from '../../release/revision.ts';
import { acquireReleaseLock, type ReleaseLock } from '../lock.ts';
import type { InstallContext, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { planInstall } from './plan.ts';
import { isServed } from './provisions.ts';
import { fingerprintOf, historyLine, isOurRevision, pendingProblem } from './state.ts';
import { describeStep, markFailed, runSteps } from './steps.ts';
import { runHelm, STOPPED_EARLY } from './supervise.ts';
import { undo } from './undo.ts';

type Outcome = Pick<InstallResult, 'result'> & Partial<InstallResult>;

// What is left of --timeout for the wait is never less than this.
const SHORTEST_WAIT_MS = 1000;

export class Installation {
  private readonly context: InstallContext;
  private readonly request: InstallRequest;
  private readonly done: string[] = [];
  private readonly warned = new Set<string>();

  constructor(context: InstallContext, request: InstallRequest) {
    this.context = context;
    this.request = request;
  }

  async run(): Promise<InstallResult> {
    const { context, request } = this;
    // The first plan is made without the lock, so that a refusal writes nothing at all.
    const plan = await this.plan(await findTarget(context.cluster, request));
    if (request.dryRun) {
      const preview = await describeUpgrade(context, plan.upgrade);
      return this.resultOf(plan, {
        result: plan.problems.length > 0 ? 'refused' : 'planned',
        steps: plan.steps.map(describeStep),
        preview,
      });
    }
    if (plan.problems.length === 0) await this.carryOut(plan, 'create-namespace');
    else if (!(await this.isContended(plan))) return this.resultOf(plan, { result: 'refused' });
    const lock = await acquireReleaseLock(context.cluster, request, {
      log: context.log,
      timeoutMs: request.apply.timeoutMs,
    });
    try {
      return await this.underLock(plan, lock);
    } finally {
      await lock.release();
    }
  }

  /** Whether another run may be at work, so that the plan's problems may only be its half-done writes. */
  private async isContended(plan: InstallPlan): Promise<boolean> {
    const release = await this.stored();
    if (!release || !isOurRevision(release)) return false;
    return isPending(newestRecord(release).status) || fingerprintOf(release) !== fingerprintOf(plan.release);
  }

  private async underLock(first: InstallPlan, lock: ReleaseLock): Promise<InstallResult> {
    let plan = await this.refreshed(first);
    if (plan.problems.length === 0 && (await this.carryOut(plan, 'migrate'))) plan = await this.refreshed(plan);
    const { release } = plan;
    if (release && lock.state !== 'held' && !this.request.recover && isPending(newestRecord(release).status)) {
      plan.problems.push(pendingProblem(release, 'by a run that, without the lock, cannot be told from a live one'));
    }
    if (plan.problems.length > 0) return this.resultOf(plan, { result: 'refused' });
    if (isInstalled(release) && newestRecord(release).status !== 'deployed')
      this.context.log.info(`Continuing from this history: ${historyLine(release)}`);
    lock.assertNotLost();
    await this.carryOut(plan, 'recover', 'map-apis', 'create-crd', 'remove-hook');
    return this.resultOf(plan, await this.deploy(plan, lock));
  }

  private async plan(release: Release | undefined): Promise<InstallPlan> {
    this.context.log.progress(`checking ${releaseLabel(this.request)}`);
    const plan = await planInstall(this.context, this.request, release);
    for (const warning of plan.warnings) {
      if (!this.warned.has(warning)) this.context.log.warn(warning);
      this.warned.add(warning);
    }
    return plan;
  }

  /** The same plan, unless someone has written the release since. */
  private async refreshed(plan: InstallPlan): Promise<InstallPlan> {
    const { cluster } = this.context;
    const release = await (plan.release ? findTarget(cluster, this.request) : this.stored());
    if (fingerprintOf(release) === fingerprintOf(plan.release)) return plan;
    cluster.discovery.refresh();
    return this.plan(release);
  }

  private stored(): Promise<Release | undefined> {
    return storedRelease(this.context.cluster, this.request);
  }

  /** Whether the plan had any such step. */
  private async carryOut(plan: InstallPlan, ...actions: InstallPlan['steps'][number]['action'][]): Promise<boolean> {
    const steps = plan.steps.filter(({ action }) => actions.includes(action));
    await runSteps(this.context, this.request, plan, steps);
    this.done.push(...steps.map(describeStep));
    return steps.length > 0;
  }

  private async deploy(plan: InstallPlan, lock: ReleaseLock): Promise<Outcome> {
    const { context, request } = this;
    const { cluster, policy, log } = context;
    interrupted.throwIfAborted();
    log.info(
      `${plan.operation === 'install' ? 'Installing' : 'Upgrading'} ${releaseLabel(request)} in context "${cluster.connection.context}": ${plan.upgrade.rendered.chart}, revision ${plan.revision}`,
    );
    const deadline = Date.now() + request.apply.timeoutMs;
    const applied = await runHelm(context, request, plan, lock);
    if ('error' in applied) {
      const isUnready = applied.readiness.some(({ state }) => state === 'failed') || gaveUpWaiting(applied.error);
      return this.afterFailure(plan, lock, { result: isUnready ? 'not-ready' : 'failed', ...applied });
    }
    const { revision } = applied;
    // The release may have brought kinds that were unknown when the plan was made.
    if (!plan.upgrade.targets.every(isServed) || !plan.hooks.every(isServed)) cluster.discovery.refresh();
    const readiness = request.awaitReadiness ? await this.awaitReadiness(revision, deadline) : undefined;
    if (readiness && readiness.result !== 'ready') {
      const outcome: Outcome = {
        result: 'not-ready',
        error: this.whyNotReady(readiness),
        readiness: readiness.objects,
      };
      // What could not be read may be running well, and is no reason to roll back.
      return readiness.result === 'unchecked'
        ? { ...outcome, result: 'failed' }
        : this.afterFailure(plan, lock, outcome);
    }
    const release = await this.stored();
    if (!release)
      throw new UserError(`release ${releaseLabel(request)} was deleted right after its install; run again`);
    const check = new DriftCheck(cluster, policy, log);
    const drift = check.conclude(await check.inspect(release));
    const notes = stringAt(revision.json, 'info', 'notes');
    return {
      result: 'deployed',
      revision: revision.revision,
      readiness: readiness?.objects,
      drift,
      notes: notes && policy.masker.text(notes),
    };
  }

  private awaitReadiness(revision: Rendered, deadline: number): Promise<Readiness> {
    const { cluster, policy, log } = this.context;
    const { namespace, stableForMs } = this.request;
    const objects = objectsOf(revision);
    policy.masker.learnObjects(objects);
    const timeoutMs = Math.max(SHORTEST_WAIT_MS, deadline - Date.now());
    return waitUntilReady(cluster, objects, { namespace, timeoutMs, stableForMs, masker: policy.masker, log });
  }

  private whyNotReady({ result }: Readiness): string {
    const { apply, stableForMs = 0 } = this.request;
    if (result === 'timeout') return `timed out after ${formatDuration(apply.timeoutMs)}`;
    if (result === 'unstable') return `it did not stay ready, with no restarts, for ${formatDuration(stableForMs)}`;
    return result === 'unchecked' ? 'it is installed, but its readiness could not be checked' : STOPPED_EARLY;
  }

  private async afterFailure(plan: InstallPlan, lock: ReleaseLock, outcome: Outcome): Promise<Outcome> {
    const release = await this.stored();
    let record = release && newestRecord(release);
    // Without the lock, a revision of that number may be another run's.
    if (!release || record?.revision !== plan.revision || (lock.state === 'held' && !isOurRevision(release)))
      return outcome;
    // A Helm that was killed, or lost the cluster, leaves it pending.
    if (isPending(record.status) && lock.state === 'held') record = await markFailed(this.context.cluster, record);
    return this.request.atomic && !isPending(record.status)
      ? { ...outcome, undo: await undo(this.context, this.request, plan, record, lock) }
      : outcome;
  }

  private resultOf({ operation, revision, upgrade, problems }: InstallPlan, outcome: Outcome): InstallResult {
    const { name, namespace } = this.request;
    const { masker } = this.context.policy;
    const { result, ...details } = outcome;
    const warnings = [...this.warned].map((warning) => masker.knownSecrets(warning));
    return {
      result,
      name,
      namespace,
      operation,
      revision,
      chart: upgrade.rendered.chart,
      steps: this.done,
      problems,
      warnings,
      ...details,
    };
  }
}
