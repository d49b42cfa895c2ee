// One plan from its first write to its verdict: Helm, the wait for readiness, the closing check, and what follows a failure.
import { once } from '../core/collections.ts';
import { formatDuration } from '../core/duration.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import { capitalized } from '../core/text.ts';
import { inspectRelease } from '../drift/check.ts';
import { toReleaseResult } from '../drift/inspection.ts';
import { isStandingHook, lastingHooks } from '../drift/lasting-hooks.ts';
import { gaveUpWaiting } from '../helm/failure.ts';
import type { Rendered } from '../helm/helm.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { listClaims } from '../preview/made-by-run.ts';
import { storedRelease } from '../preview/upgrade.ts';
import { hasReadiness } from '../readiness/verdict.ts';
import { type Readiness, waitUntilReady } from '../readiness/wait.ts';
import { isPending, newestRecord } from '../release/model.ts';
import { isOurRevision, readinessLabels } from '../release/revision-labels.ts';
import { withWebhooksAsked } from '../run/ask-webhooks.ts';
import { UnfinishedError } from '../run/execution.ts';
import type { Judged } from '../run/judged.ts';
import type { Writer } from '../run/runner.ts';
import type { Step } from '../run/steps.ts';
import type { DeployOutcome, InstallContext, InstallPlan, InstallRequest, InstallStep } from './model.ts';
import { recheckedAfter } from './recheck.ts';
import { droppingSteps, putBackSteps } from './recreation.ts';
import { markFailed } from './state.ts';
import { runHelm, STOPPED_EARLY } from './supervise.ts';
import { undo } from './undo.ts';

const DOING = { install: 'Installing', upgrade: 'Upgrading', rollback: 'Rolling back' };
// The wait for readiness gets at least this long, even if Helm used up --timeout.
const SHORTEST_WAIT_MS = 1000;

export class DeployRun {
  private readonly context: InstallContext;
  private readonly request: InstallRequest;
  private plan: Judged<InstallPlan>;
  private hasHelmRun = false;
  private readonly writer: Writer;

  constructor(context: InstallContext, request: InstallRequest, plan: Judged<InstallPlan>, writer: Writer) {
    this.context = context;
    this.request = request;
    this.plan = plan;
    this.writer = writer;
  }

  async run(): Promise<DeployOutcome> {
    const { request, context } = this;
    const refused = await this.runBeforeHelm('preparation');
    if (refused) return refused;
    const { plan } = this;
    const claims = request.atomic ? await listClaims(context.snapshot, plan.facts.upgrade) : undefined;
    const deadline = Date.now() + request.apply.timeoutMs;
    const written = await orUserError(this.write());
    if (isUserError(written) || 'result' in written)
      await this.announce(await putBackSteps(context.snapshot, plan.facts.upgrade, this.hasHelmRun));
    if (isUserError(written) && !(written instanceof UnfinishedError)) throw written;
    if (isUserError(written)) return this.afterFailure({ result: 'not-ready', error: written.message }, claims);
    if ('result' in written) return written.result === 'refused' ? written : this.afterFailure(written, claims);

    const readiness = request.awaitReadiness ? await this.awaitReadiness(written, deadline) : undefined;
    if (!readiness || readiness.result === 'ready') return this.verify(written, readiness);
    const outcome: DeployOutcome = {
      result: 'not-ready',
      error: this.whyNotReady(readiness),
      readiness: readiness.objects,
    };
    // What could not be read may be running well, and is no reason to roll back.
    return readiness.result === 'unchecked' ? { ...outcome, result: 'failed' } : this.afterFailure(outcome, claims);
  }

  /** Resolves to the revision that Helm recorded, or to how it failed. */
  private async write(): Promise<Rendered | DeployOutcome> {
    const { targets } = this.plan.facts.upgrade;
    const refused = await this.runBeforeHelm('before-helm');
    if (refused) return refused;
    await this.writer.run(targets.flatMap(droppingSteps));
    const {
      request,
      plan,
      context: { snapshot },
    } = this;
    const { operation, rendered } = plan.facts.upgrade;
    snapshot.log.info(
      `${DOING[operation]} ${releaseLabel(request)} in context "${snapshot.cluster.connection.context}": ${rendered.chart}, ${operation === 'rollback' ? `to revision ${rendered.revision} as ` : ''}revision ${plan.revision}`,
    );
    this.hasHelmRun = true;
    const applied = await runHelm(snapshot, this.writer, request, plan);
    if ('error' in applied) {
      const isUnready = applied.readiness.some(({ state }) => state === 'failed') || gaveUpWaiting(applied.error);
      return { result: isUnready ? 'not-ready' : 'failed', ...applied };
    }
    await this.runPhase('after-helm');
    return applied.revision;
  }

  /** Resolves to a refusal if the chart then renders something that the user has not agreed to. */
  private async runBeforeHelm(phase: InstallStep['phase']): Promise<DeployOutcome | undefined> {
    const { context, request, plan, writer } = this;
    const steps = plan.steps.filter((step) => step.phase === phase);
    const rechecked = await recheckedAfter(context, request, { plan, steps, writer }, () => this.announce(steps));
    if (Array.isArray(rechecked)) return { result: 'refused', problems: rechecked };
    this.plan = rechecked;
    return undefined;
  }

  private runPhase(phase: InstallStep['phase']): Promise<void> {
    return this.announce(this.plan.steps.filter((step) => step.phase === phase));
  }

  private async announce(steps: Step[]): Promise<void> {
    for (const step of steps) {
      if (step.description) this.context.snapshot.log.info(capitalized(step.description));
      await this.writer.run([step]);
    }
  }

  private async awaitReadiness(revision: Rendered, deadline: number): Promise<Readiness> {
    const { namespace, stableForMs } = this.request;
    const snapshot = this.renewed();
    const timeoutMs = Math.max(SHORTEST_WAIT_MS, deadline - Date.now());
    const contents = snapshot.contentsOf(revision);
    const lasting = [...lastingHooks(contents, namespace).keys()].filter(hasReadiness);
    const hooks = (await snapshot.observeWritten(lasting, namespace)).filter(({ live }) => isStandingHook(live));
    const awaited = [...contents.objects, ...hooks.map(({ object }) => object)];
    return waitUntilReady(snapshot, awaited, { namespace, timeoutMs, stableForMs });
  }

  private readonly renewed = once(() => this.context.snapshot.renewed());

  private whyNotReady({ result }: Readiness): string {
    const { apply, stableForMs = 0 } = this.request;
    if (result === 'timeout') return `timed out after ${formatDuration(apply.timeoutMs)}`;
    if (result === 'unstable') return `it did not stay ready, with no restarts, for ${formatDuration(stableForMs)}`;
    return result === 'unchecked' ? 'it is installed, but its readiness could not be checked' : STOPPED_EARLY;
  }

  private async verify(revision: Rendered, readiness: Readiness | undefined): Promise<DeployOutcome> {
    const {
      request,
      context: { policy },
    } = this;
    const snapshot = this.renewed();
    const release = await storedRelease(snapshot.cluster, request);
    if (!release)
      throw new UserError(`release ${releaseLabel(request)} was deleted right after its install; run again`);
    // Helm ignores our lock, so the pods that became ready may be those of someone's rollback.
    const newest = newestRecord(release).revision;
    if (readiness && newest > Math.max(revision.revision, this.plan.revision))
      return { result: 'not-ready', error: `someone else wrote revision ${newest} over it during the wait` };
    const inspection = await withWebhooksAsked(snapshot, await inspectRelease(snapshot, release, policy));
    const drift = toReleaseResult(inspection, policy);
    const notes = stringAt(revision.json, 'info', 'notes');
    return {
      result: 'deployed',
      revision: revision.revision,
      readiness: readiness?.objects,
      drift,
      notes: notes && !request.rollback ? policy.masker.text(notes) : undefined,
    };
  }

  private async afterFailure(outcome: DeployOutcome, claims: KubeObject[] | undefined): Promise<DeployOutcome> {
    const {
      writer,
      request,
      plan,
      context: { snapshot },
    } = this;
    const release = await storedRelease(snapshot.cluster, request);
    const record = release && newestRecord(release);
    // Without the lock, a revision of that number may be another run's. A rollback's has no label of its own.
    const isOurs = release && (!writer.holdsLock || isOurRevision(release) || request.rollback);
    if (!isOurs || record?.revision !== plan.revision) return outcome;
    // A Helm that was killed, or lost its connection, leaves the revision pending.
    if (isPending(record.status) && !writer.holdsLock) return outcome;
    if (isPending(record.status)) await writer.run([markFailed(record)]);
    // Helm recorded the revision as deployed. Label it as not ready, so that a later rollback does not choose it.
    if (record.status === 'deployed' && outcome.result === 'not-ready')
      await writer.run([{ action: 'change-record', record, change: { labels: readinessLabels(record, false) } }]);
    if (!request.atomic) return outcome;
    return {
      ...outcome,
      undo: await undo({ ...this.context, snapshot: snapshot.renewed() }, writer, request, plan, record, claims),
    };
  }
}
