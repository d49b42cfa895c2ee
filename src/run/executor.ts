// Carries out the steps that the runner has judged. The process may be killed after any of them.
import type { Present } from '../cluster/resource.ts';
import { allFinished } from '../core/errors.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { writeBackup } from './backup.ts';
import { awaitPods, runDeleteStep, stillToDelete } from './deletion.ts';
import type { Execution, ExecutionOptions, JournalEntry } from './execution.ts';
import { runHandOver } from './hand-over.ts';
import { runHooks } from './hook-run.ts';
import type { ReleaseLock } from './lock.ts';
import { acquireReleaseLock } from './lock.ts';
import { dropCopy, saveCopy } from './saved-copy.ts';
import type { Deletion, HelmStep, Step } from './steps.ts';
import { applyWhenServed, carryOutWrite, changeRecord, createRecord, patchAsSeen, putMarks } from './writes.ts';

export class Executor {
  readonly journal = new Map<string, JournalEntry>();
  /** The steps that were carried out to their end. */
  readonly done: Step[] = [];
  /** What Helm recorded in the last upgrade. */
  deployed: Rendered | undefined;
  private lock: ReleaseLock | undefined;
  private readonly execution: Execution;
  private readonly helm: Helm | undefined;

  constructor(snapshot: Snapshot, options: ExecutionOptions, helm?: Helm) {
    this.execution = { ...options, snapshot, journal: this.journal };
    this.helm = helm;
  }

  /** False even inside `locked`, if this user may not write Leases. */
  get holdsLock(): boolean {
    return this.lock?.state === 'held';
  }

  /** Keeps other runs off the release while `work` goes on. */
  async locked<T>(work: () => Promise<T>): Promise<T> {
    const { snapshot, timeoutMs } = this.execution;
    this.lock = await acquireReleaseLock(snapshot.cluster, this.release, { log: snapshot.log, timeoutMs });
    try {
      return await work();
    } finally {
      await this.lock.release();
    }
  }

  /** `cancel` asks Helm to stop, as Ctrl-C would. */
  async run(steps: Step[], cancel?: AbortSignal): Promise<void> {
    for (const step of steps) {
      this.execution.snapshot.cluster.signal?.throwIfAborted();
      this.lock?.assertNotLost();
      await this.carryOut(step, cancel);
      this.done.push(step);
    }
  }

  /** Those of the objects that exist now, and are still the release's to delete. */
  remaining(deletions: Deletion[]): Promise<Present[]> {
    return stillToDelete(this.execution, deletions);
  }

  private get release(): ReleaseName {
    return this.execution.release as ReleaseName;
  }

  private carryOut(step: Step, cancel?: AbortSignal): Promise<unknown> {
    const { execution } = this;
    switch (step.action) {
      case 'delete':
        return runDeleteStep(execution, step);
      case 'run-hooks':
        return runHooks(execution, step);
      case 'await-pods':
        return awaitPods(execution, step.accounts);
      case 'apply-all':
        return allFinished(step.objects.map((object) => applyWhenServed(execution, object, step.manager)));
      case 'patch-as-seen':
        return patchAsSeen(execution, step);
      case 'hand-over':
        return runHandOver(execution, step);
      case 'mark':
        return Promise.all(step.objects.map((object) => putMarks(execution.snapshot, this.release, object)));
      case 'create-record':
        return createRecord(execution.snapshot.cluster, step.record);
      case 'change-record':
        return changeRecord(execution.snapshot, step);
      case 'save-copy':
        return saveCopy(execution.snapshot, this.release, step);
      case 'drop-copy':
        return dropCopy(execution.snapshot.cluster, this.release, step.original);
      case 'back-up':
        return Promise.resolve(writeBackup(step.path, step.content, step.makesFolder));
      case 'helm-upgrade':
      case 'helm-rollback':
      case 'helm-uninstall':
        return this.runHelm(step, cancel);
      default:
        return carryOutWrite(execution, step);
    }
  }

  private async runHelm(step: HelmStep, cancel = this.execution.snapshot.cluster.signal): Promise<void> {
    const helm = this.helm as Helm;
    // A killed run's Helm goes on writing, so whoever finds our Lease must know of it.
    const options = { ...step.options, cancel, onStart: (pid: number) => this.lock?.addChild(pid) };
    if (step.action === 'helm-upgrade') this.deployed = await helm.upgrade(this.release, step.chart, options);
    else if (step.action === 'helm-rollback') await helm.rollback(this.release, step.revision, options);
    else await helm.uninstall(this.release, options);
  }
}
