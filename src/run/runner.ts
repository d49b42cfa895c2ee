// The one driver of every command that writes: show, confirm, lock, assess again, back up, execute.
import pLimit from 'p-limit';
import { comparablePart } from '../compare/changes.ts';
import { isUserError, orUserError, UserError } from '../core/errors.ts';
import { canonicalJson } from '../core/json.ts';
import { warnOnce } from '../core/log.ts';
import type { Helm } from '../helm/helm.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Consent } from '../risk/consent.ts';
import { deletedBy } from '../risk/effect.ts';
import { backupOf, objectsToSave, writeBackup } from './backup.ts';
import { Executor } from './executor.ts';
import type { Judged } from './judged.ts';
import { judge, RefusedError, risksRuled, warningsOf } from './judged.ts';
import type { ReleasePlan, Step } from './steps.ts';

/** The flags that mean the same for every command that writes. */
export interface RunOptions {
  dryRun?: boolean;
  yes?: boolean;
  /** The limit for acquiring the lock, and for each wait. */
  timeoutMs: number;
  /** Where to save what is overwritten. */
  backup?: string;
  /** Absent where finalizers are never stripped. */
  stripFinalizersAfterMs?: number;
}

export interface User {
  canAsk: boolean;
  confirm(question: string): Promise<boolean>;
  /** Called with the backup's path, before the first write that erases what it holds. */
  onBackup(path: string): void;
}

export interface RunContext {
  snapshot: Snapshot;
  user: User;
  helm?: Helm;
}

/** The parts of a run that differ by command. `P` is the command's plan, and `R` its result. */
export interface Job<P extends ReleasePlan, R> {
  /**
   * When to confirm. Without a terminal, `always` requires `--yes`, and `if-possible` requires it only to destroy data.
   */
  asks?: { when: 'always' | 'if-possible'; question(plans: Judged<P>[]): string };
  show?(plans: Judged<P>[], isAsking: boolean): void | Promise<void>;
  /** Whether to take the lock and run the plan. By default, if it has steps and no refusal. */
  isDue?(plan: Judged<P>): boolean | Promise<boolean>;
  /** Brings the agreed plan up to date once the lock is held. `isFresh`: the plan was made only a moment ago. */
  replan?(agreed: Judged<P>, writer: Writer, isFresh: boolean): Promise<P>;
  /** The consent for the plan that `replan` returned, where that depends on the plan. */
  consentTo?(plan: P): Consent;
  /** Executes, waits and checks. By default it only executes. */
  carryOut?(plan: Judged<P>, writer: Writer): Promise<R>;
  /** How many releases are written side by side. */
  atOnce?: number;
  /** Saves every object that changes, and not only what would otherwise be lost. */
  savesAll?: boolean;
}

/** The way to write while the lock is held. */
export interface Writer extends Pick<Executor, 'journal' | 'done' | 'deployed' | 'holdsLock' | 'remaining'> {
  /** Judges a plan that is made during the run. Rejects if it is refused or the user declines. */
  approve<P extends ReleasePlan>(plan: P, consent?: Partial<Consent>): Promise<Judged<P>>;
  /** Steps that no approved plan holds are judged first. `cancel` asks Helm to stop. */
  run(steps: Step[], cancel?: AbortSignal): Promise<void>;
}

export interface RunOutcome<P extends ReleasePlan, R> {
  /** `planned`: a dry run, or nothing was due. `declined`: the user did not agree. */
  state: 'planned' | 'refused' | 'declined' | 'done' | 'failed';
  /** The last plan that was judged. */
  plan: Judged<P>;
  writer?: Writer;
  result?: R;
  error?: UserError;
}

// A plan this young is not made again under the lock, since that would take longer than the plan has existed.
const FRESH_FOR_MS = 2000;

export class Runner {
  /** All that was warned of, masked. */
  readonly warnings = new Set<string>();
  /** The files that hold what was overwritten. */
  readonly backups: string[] = [];
  private readonly context: RunContext;
  private readonly options: RunOptions;
  private readonly saved = new Set<string>();

  constructor(context: RunContext, options: RunOptions) {
    this.context = context;
    this.options = options;
  }

  /** The plans were made without the lock, so that a refusal writes nothing at all. */
  async run<P extends ReleasePlan, R>(job: Job<P, R>, plans: Judged<P>[]): Promise<RunOutcome<P, R>[]> {
    for (const plan of plans) this.warnOf(plan);
    const isDue = job.isDue ?? (({ steps, refusals }) => steps.length > 0 && refusals.length === 0);
    const areDue = await Promise.all(plans.map((plan) => !this.options.dryRun && isDue(plan)));
    const due = new Set(plans.filter((_, index) => areDue[index]));
    const allowed = [...due].filter(({ refusals }) => refusals.length === 0);
    const isAgreed = await this.agree(job, allowed);
    if (isAgreed) this.save(job, allowed);
    return pLimit(job.atOnce ?? 1).map(plans, (plan): RunOutcome<P, R> | Promise<RunOutcome<P, R>> => {
      if (due.has(plan)) return isAgreed ? this.carryOut(job, plan) : { state: 'declined', plan };
      return { state: plan.refusals.length > 0 ? 'refused' : 'planned', plan };
    });
  }

  async runOne<P extends ReleasePlan, R>(job: Job<P, R>, plan: Judged<P>): Promise<RunOutcome<P, R>> {
    return (await this.run(job, [plan]))[0] as RunOutcome<P, R>;
  }

  private async carryOut<P extends ReleasePlan, R>(job: Job<P, R>, agreed: Judged<P>): Promise<RunOutcome<P, R>> {
    const { snapshot, helm } = this.context;
    const { release, consent } = agreed;
    const executor = new Executor(snapshot, { ...this.options, release, consent }, helm);
    const approved = new WeakSet<object>();
    let plan = agreed;
    const allow = ({ steps }: ReleasePlan) => steps.map((step) => approved.add(keyOf(step)));

    const admit = async <Next extends ReleasePlan>(
      next: Next,
      more: Partial<Consent> | undefined,
      lossesOf: LossesOf,
    ) => {
      const judged = await judge(snapshot.withoutLists(), next, { ...consent, ...more });
      if (judged.refusals.length > 0) throw new RefusedError(judged);
      this.warnOf(judged);
      const known = new Set(lossesOf(plan).map(identityOf));
      const goesFurther = lossesOf(judged).some((object) => !known.has(identityOf(object)));
      if (goesFurther && !(await this.agree(job, [{ ...plan, ...judged }])))
        throw new UserError('not confirmed, so the run stops here');
      this.save(job, [judged]);
      allow(judged);
      return judged;
    };
    const approve: Writer['approve'] = (next, more) => admit(next, more, dataLostBy);
    const writer = writerOf(executor, approve, async (steps, cancel) => {
      const unjudged = steps.filter((step) => !approved.has(keyOf(step)));
      if (unjudged.length > 0) await approve({ release, revisions: plan.revisions, steps: unjudged, obstacles: [] });
      await executor.run(steps, cancel);
    });

    const work = async () => {
      const isFresh = Date.now() - agreed.judgedAt < FRESH_FOR_MS;
      const current = (await job.replan?.(agreed, writer, isFresh)) ?? agreed;
      const isJudged = current === agreed && isFresh && agreed.refusals.length === 0;
      if (isJudged) allow(agreed);
      else
        plan = await admit(current, job.consentTo?.(current), allLostBy).catch((error) => {
          if (error instanceof RefusedError) plan = error.plan as Judged<P>;
          throw error;
        });
      return job.carryOut ? job.carryOut(plan, writer) : void (await writer.run(plan.steps));
    };
    const beforeLock = agreed.refusals.length === 0 ? agreed.steps.filter((step) => step.isBeforeLock) : [];
    const outcome = await orUserError(
      executor.run(beforeLock).then(() => (release.name ? executor.locked(work) : work())),
    );
    if (!isUserError(outcome)) return { state: 'done', plan, writer, result: outcome };
    return {
      state: plan.refusals.length > 0 && outcome instanceof RefusedError ? 'refused' : 'failed',
      plan,
      writer,
      error: outcome,
    };
  }

  private async agree<P extends ReleasePlan>({ asks, show }: Job<P, unknown>, plans: Judged<P>[]): Promise<boolean> {
    const { user, snapshot } = this.context;
    const acting = plans.filter(({ steps }) => steps.length > 0);
    if (!asks || acting.length === 0) return true;
    const isAsking = user.canAsk && !this.options.yes;
    await show?.(acting, isAsking);
    const needsYes = asks.when === 'always' || acting.some((plan) => risksRuled(plan, 'needs-yes').length > 0);
    if (!isAsking && (this.options.yes || !needsYes)) return true;
    if (isAsking && (await user.confirm(asks.question(acting)))) return true;
    snapshot.log.info(
      isAsking ? 'Nothing was changed' : 'error: there is no terminal to ask on, so nothing was changed; pass --yes',
    );
    return false;
  }

  private save({ savesAll }: Pick<Job<never, never>, 'savesAll'>, plans: Judged[]): void {
    const { snapshot, user } = this.context;
    const fresh = plans
      .flatMap((plan) => objectsToSave(plan, savesAll))
      .filter(({ object }) => {
        // A new status alone is not worth a second backup.
        const version = `${object.metadata.uid} ${canonicalJson(comparablePart(object))}`;
        return !this.saved.has(version) && this.saved.add(version);
      });
    const [first] = plans;
    if (!first || fresh.length === 0) return;
    const backup = backupOf(snapshot.cluster.connection, first.consent.command, fresh, this.options.backup);
    writeBackup(backup.path, backup.content, backup.makesFolder);
    this.backups.push(backup.path);
    user.onBackup(backup.path);
  }

  private warnOf(plan: Judged): void {
    warnOnce(this.context.snapshot.log, this.warnings, warningsOf(plan));
  }
}

/**
 * Identifies an approved step. Helm's step is copied to add labels once the lock is held, so it goes by its `effects`.
 */
const keyOf = (step: Step): object => ('effects' in step ? step.effects : step);

function writerOf(executor: Executor, approve: Writer['approve'], run: Writer['run']): Writer {
  return {
    approve,
    run,
    journal: executor.journal,
    done: executor.done,
    remaining: (deletions) => executor.remaining(deletions),
    get deployed() {
      return executor.deployed;
    },
    get holdsLock() {
      return executor.holdsLock;
    },
  };
}

/** The objects that a plan destroys. If a later plan destroys more than the agreed one, the user is asked again. */
type LossesOf = (plan: Judged) => KubeObject[];

const dataLostBy: LossesOf = ({ risks }) =>
  risks.flatMap(({ id, facts }) => (id === 'data-loss' && facts.related) || []);

const allLostBy: LossesOf = (plan) => [
  ...plan.effects.flatMap((effect) => (effect.hook ? [] : (deletedBy(effect) ?? []))),
  ...dataLostBy(plan),
];
