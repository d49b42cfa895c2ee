// `install` and `rollback` as a job for the runner: check, have Helm write, wait, verify.
import type { ReleaseResult } from '../compare/result.ts';
import { UserError } from '../core/errors.ts';
import { capitalized, plural } from '../core/text.ts';
import { MOVED_ON } from '../drift/moved-on.ts';
import { chartFilesOfRecord } from '../helm/chart-files.ts';
import { clusterReadsOf } from '../helm/cluster-reads.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { describeUpgrade } from '../preview/preview.ts';
import { consentIn } from '../preview/risks.ts';
import { findUpgraded, storedRelease } from '../preview/upgrade.ts';
import { HELM2_RECORDS_KEPT } from '../release/helm2-status.ts';
import type { Release } from '../release/model.ts';
import { isInstalled, isPending, newestRecord } from '../release/model.ts';
import { isOurRevision } from '../release/revision-labels.ts';
import type { Consent } from '../risk/consent.ts';
import { givenFlags } from '../risk/consent.ts';
import { caveat } from '../risk/risk.ts';
import { summaryFrom } from '../risk/rulings.ts';
import type { Judged } from '../run/judged.ts';
import { judge, problemsOf, RefusedError } from '../run/judged.ts';
import type { Job, Writer } from '../run/runner.ts';
import { Runner } from '../run/runner.ts';
import { commandToDropCopies, listCopies, type SavedCopy } from '../run/saved-copy.ts';
import { describeSteps, type ReleasePlan } from '../run/steps.ts';
import { checkedPlan } from './checks/checks.ts';
import { DeployRun } from './deploy-run.ts';
import { gatherInstall } from './facts.ts';
import { planPuttingBack } from './interrupted-recreation.ts';
import type { DeployOutcome, InstallContext, InstallPlan, InstallRequest, InstallResult } from './model.ts';
import { planInstall } from './plan.ts';
import { fingerprintOf, historyLine, pendingObstacle } from './state.ts';

/** The namespace is created before the lock, so a chart that looks it up is rendered again. */
function seesItsNewNamespace({ steps, facts }: InstallPlan): boolean {
  const { json, values } = facts.upgrade.rendered;
  const isCreated = steps.some(({ phase }) => phase === 'namespace');
  return isCreated && clusterReadsOf(chartFilesOfRecord(json), values).looksUp('Namespace');
}

export class Installation {
  private context: InstallContext;
  private readonly request: InstallRequest;
  private readonly runner: Runner;
  /** The steps that come before the plan. */
  private earlierSteps: string[] = [];

  constructor(context: InstallContext, request: InstallRequest) {
    this.context = context;
    this.request = { ...request, honoursEveryPolicy: true };
    this.runner = new Runner(context, { ...request, timeoutMs: request.apply.timeoutMs });
  }

  async run(): Promise<InstallResult> {
    const { context, request } = this;
    const { cluster } = context.snapshot;
    const [release, copies] = await Promise.all([
      findUpgraded(cluster, request),
      request.rollback ? [] : listCopies(cluster, request),
    ]);
    const first = await this.plan(copies.length > 0 ? await this.putBack(release, copies) : release);
    const job: Job<InstallPlan, DeployOutcome> = {
      asks: request.rollback && {
        when: 'always',
        question: () => `Roll back in context "${cluster.connection.context}"?`,
      },
      show: async ([plan], isAsking) => plan && context.show?.(await this.describePlan(plan), isAsking),
      isDue: (plan) => plan.refusals.length === 0 || (!request.rollback && this.isContended(plan)),
      replan: (agreed, writer, isFresh) => this.planUnderLock(agreed, writer, isFresh),
      carryOut: (plan, writer) => this.carryOut(plan, writer),
    };
    const judged = await judge(this.context.snapshot, first, this.consentTo(first));
    const { state, plan, writer, result, error } = await this.runner.runOne(job, judged);
    if (state === 'failed') throw error;
    if (!writer && state !== 'declined' && (request.dryRun || request.rollback)) return this.describePlan(plan);
    return this.resultOf(plan, { steps: describeSteps(writer?.done ?? []), ...(result ?? { result: 'refused' }) });
  }

  /** Puts back what a killed run had deleted, and resolves to the release as it is then. */
  private async putBack(release: Release | undefined, copies: SavedCopy[]): Promise<Release | undefined> {
    const { request } = this;
    const { snapshot } = this.context;
    const { cluster } = snapshot;
    const found = await planPuttingBack(snapshot, request, release, copies);
    if (request.dryRun) {
      this.earlierSteps = describeSteps(found.steps);
      found.obstacles = this.earlierSteps.map((step) => caveat(`a real run would first ${step}; this render lacks it`));
    }
    const job: Job<ReleasePlan, void> = {
      // The copies may be those of a live run, which has finished by the time that we hold the lock.
      replan: async () =>
        planPuttingBack(
          snapshot.renewed(),
          request,
          await findUpgraded(cluster, request),
          await listCopies(cluster, request),
        ),
    };
    const { plan, writer, error } = await this.runner.runOne(
      job,
      await judge(snapshot, found, { command: 'install', flags: [] }),
    );
    const failure = error ?? (plan.refusals.length > 0 ? new RefusedError(plan) : undefined);
    if (failure)
      throw new UserError(
        `cannot put back what an interrupted run had deleted: ${snapshot.masker.failure(failure.message)}; mend that or, to go on without it, run: ${commandToDropCopies(request)}`,
      );
    if (!writer) return release;
    this.earlierSteps = describeSteps(writer.done);
    for (const step of this.earlierSteps) snapshot.log.info(capitalized(step));
    this.context = { ...this.context, snapshot: snapshot.renewed() };
    return findUpgraded(cluster, request);
  }

  private async plan(release: Release | undefined): Promise<InstallPlan> {
    const { context, request } = this;
    context.snapshot.log.progress(`checking ${releaseLabel(request)}`);
    const facts = await gatherInstall(context, request, release);
    return checkedPlan(context, request, facts, (known) => planInstall(known, request, context.policy));
  }

  private consentTo({ facts }: InstallPlan): Consent {
    const { rollback, allowDataLoss, skipChecks, failOn } = this.request;
    const shared = consentIn(facts.upgrade, rollback ? 'rollback' : 'install');
    const flags = givenFlags({ '--allow-data-loss': allowDataLoss, '--skip-checks': skipChecks });
    return { ...shared, flags: [...shared.flags, ...flags], failOn };
  }

  /** Whether another run may be at work, so that the plan's problems may only be its half-done writes. */
  private async isContended({ facts }: InstallPlan): Promise<boolean> {
    const release = await storedRelease(this.context.snapshot.cluster, this.request);
    if (!release || !isOurRevision(release)) return false;
    return isPending(newestRecord(release).status) || fingerprintOf(release) !== fingerprintOf(facts.release);
  }

  private async planUnderLock(agreed: InstallPlan, writer: Writer, isFresh: boolean): Promise<InstallPlan> {
    let plan = await this.refreshed(agreed, isFresh && !seesItsNewNamespace(agreed));
    if (this.request.rollback && fingerprintOf(plan.facts.release) !== fingerprintOf(agreed.facts.release))
      throw new UserError(MOVED_ON);
    if (plan.facts.migration) plan = await this.migrate(plan, writer);
    const { release } = plan.facts;
    if (!release || writer.holdsLock || this.request.recover || !isPending(newestRecord(release).status)) return plan;
    const unproven = pendingObstacle(release, 'by a run that, without the lock, cannot be told from a live one');
    return { ...plan, obstacles: [...plan.obstacles, unproven] };
  }

  /** The same plan, unless time has passed or someone has written the release since. */
  private async refreshed(plan: InstallPlan, isFresh: boolean): Promise<InstallPlan> {
    const { snapshot } = this.context;
    const release = await (plan.facts.release ? findUpgraded : storedRelease)(snapshot.cluster, this.request);
    if (isFresh && fingerprintOf(release) === fingerprintOf(plan.facts.release)) return plan;
    this.context = { ...this.context, snapshot: snapshot.renewed() };
    return this.plan(release);
  }

  /** Migrates the release from Helm 2, and resolves to a new plan for its upgrade. */
  private async migrate(plan: InstallPlan, writer: Writer): Promise<InstallPlan> {
    const steps = (await writer.approve(plan)).steps.filter(({ phase }) => phase === 'migration');
    await writer.run(steps);
    const revisions = steps.filter(({ action }) => action !== 'mark').length;
    this.context.snapshot.log.info(
      `Migrated ${releaseLabel(this.request)} from Helm 2: ${plural(revisions, 'revision')}. ${HELM2_RECORDS_KEPT}`,
    );
    return this.refreshed(plan, false);
  }

  private carryOut(plan: Judged<InstallPlan>, writer: Writer): Promise<DeployOutcome> {
    const { release } = plan.facts;
    if (isInstalled(release) && newestRecord(release).status !== 'deployed')
      this.context.snapshot.log.info(`Continuing from this history: ${historyLine(release)}`);
    return new DeployRun(this.context, this.request, plan, writer).run();
  }

  private async describePlan(plan: Judged<InstallPlan>): Promise<InstallResult> {
    const summary = summaryFrom(plan.risks, plan.consent, plan.audience);
    const preview: ReleaseResult = await describeUpgrade(this.context, plan.facts.upgrade, summary);
    return this.resultOf(plan, {
      result: plan.refusals.length > 0 ? 'refused' : 'planned',
      steps: describeSteps(plan.steps),
      preview,
    });
  }

  private resultOf(
    plan: Judged<InstallPlan>,
    { result, steps, ...details }: DeployOutcome & Pick<InstallResult, 'steps'>,
  ): InstallResult {
    const { operation, rendered } = plan.facts.upgrade;
    return {
      result,
      ...plan.release,
      operation,
      revision: plan.revision,
      target: operation === 'rollback' ? rendered.revision : undefined,
      chart: rendered.chart,
      steps: [...this.earlierSteps, ...steps],
      problems: problemsOf(plan),
      warnings: [...this.runner.warnings],
      backup: this.runner.backups[0],
      ...details,
    };
  }
}
