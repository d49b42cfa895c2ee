// Carries out one plan. Every step may be the last before a kill, so the records go only after all the others.
import { UserError } from '../../core/errors.ts';
import { belongsTo } from '../../manifest/marks.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import type { ReleaseLock } from '../lock.ts';
import { doomedWithHooks, inspect, isHolder } from './bystanders.ts';
import { dueHooks } from './history.ts';
import { HookRun } from './hooks.ts';
import {
  type Context,
  foundTarget,
  isStorage,
  nameOf,
  type Plan,
  type Reason,
  type Target,
  UnfinishedError,
} from './model.ts';
import { keptByPolicy, markedByAnother } from './ownership.ts';
import { readLive } from './presence.ts';
import type { HookEvent } from './progress.ts';
import { assertNoNewRevision, closeRecords, recordProgress } from './records.ts';
import { type Present, removeAll } from './removal.ts';
import { OBJECT_STAGES, type Stage, stageOf } from './stages.ts';
import { planSweeps } from './sweep.ts';

const MOST_PASSES = 3;

/** It keeps the plan up to date, so that the plan and `deleted` together say what has happened. */
export class Teardown {
  readonly deleted = new Set<Target>();
  readonly hooksRun = new Set<HookEvent>();
  private readonly context: Context;
  private readonly plan: Plan;
  private readonly lock: ReleaseLock;

  constructor(context: Context, plan: Plan, lock: ReleaseLock) {
    this.context = context;
    this.plan = plan;
    this.lock = lock;
  }

  async run(): Promise<void> {
    const { context, plan } = this;
    await this.runHooks('pre-delete');
    await recordProgress(context, plan.history, 'pre-delete');
    await this.removeObjects();
    await this.remove('definitions');
    if (await this.runHooks('post-delete')) await recordProgress(context, plan.history, 'post-delete');
    await this.remove('leftovers');
    await assertNoNewRevision(context, plan.history);
    // A Namespace may hold the records, and takes them with it.
    await this.remove('namespaces');
    this.lock.assertNotLost();
    await closeRecords(context, plan.history);
  }

  /** Goes through the stages until nothing is found: a controller may put something back before its own turn comes. */
  private async removeObjects(): Promise<void> {
    for (let pass = 1; ; pass++) {
      for (const stage of OBJECT_STAGES) {
        if (stage === 'dependants') await this.sweepAgain();
        await this.remove(stage);
      }
      await this.sweepAgain();
      const back = await this.stillThere(...OBJECT_STAGES);
      if (back.length === 0) return;
      if (pass < MOST_PASSES) continue;
      const names = back.map(({ live }) => nameOf(live, this.context.release));
      throw new UnfinishedError(`something keeps making these again: ${names.join(', ')}`);
    }
  }

  private async sweepAgain(): Promise<void> {
    const { context, plan } = this;
    const added = await planSweeps(context, plan);
    // The user has agreed to the loss of those that were named, and no others.
    for (const target of added.filter((target) => isStorage(target.object) || isHolder(target))) {
      this.spare(target, { reason: 'matches the sweep, but appeared after the plan was made' });
    }
  }

  private async remove(stage: Stage): Promise<void> {
    const present = await this.stillThere(stage);
    if (present.length === 0) return;
    // The waits before this can be long, and others may have moved in meanwhile.
    const doomed = doomedWithHooks(this.context, [this.plan]);
    const holders = present.map(({ target, live }) => ({ ...target, live })).filter(isHolder);
    if (holders.length > 0) this.context.cluster.discovery.refresh();
    const inspections = await Promise.all(holders.map((holder) => inspect(this.context, holder, doomed)));
    const refusals = inspections.flatMap(({ refusal }) => refusal ?? []);
    if (refusals.length > 0) throw new UserError(refusals.join('\n'));
    this.lock.assertNotLost();
    await removeAll(this.context, present, ({ target }) => this.deleted.add(target));
  }

  /** Reads them afresh, and takes out of the plan whatever has changed hands since it was made. */
  private async stillThere(...stages: Stage[]): Promise<(Present & { target: Target })[]> {
    const targets = this.plan.targets.filter((target) => stages.includes(stageOf(target)));
    const lives = await Promise.all(targets.map((target) => readLive(this.context.cluster, target)));
    return targets.flatMap((target, index) => {
      const live = lives[index];
      // Sweeps and hooks add a namesake as a target of its own.
      const isReplaced = this.plan.targets.some(
        (other) => other !== target && other.live && other.live.metadata.uid === live?.metadata.uid,
      );
      if (!live || !target.resource || isReplaced) {
        if (target.live) this.deleted.add(target);
        return [];
      }
      const reason = this.changeOfHands(target, live);
      if (reason) this.spare(target, reason);
      else this.deleted.delete(target);
      return reason ? [] : [{ target, resource: target.resource, live }];
    });
  }

  private changeOfHands({ origin, live: planned }: Target, live: KubeObject): Reason | undefined {
    const { release, options } = this.context;
    const isSame = live.metadata.uid === planned?.metadata.uid;
    if (origin === 'bystander' && isSame) return undefined;
    if (origin === 'dependant' && isSame)
      return live.metadata.ownerReferences?.length ? undefined : { reason: 'its owner let go of it' };
    const storage = this.plan.history.leading?.record.storage ?? 'helm3';
    const isNewlyKept = !options.optIns.has('kept') && !keptByPolicy(storage, planned);
    return (
      markedByAnother(live, release) ??
      (isNewlyKept ? keptByPolicy(storage, live) : undefined) ??
      (isSame || belongsTo(live, release) ? undefined : { reason: 'was made anew by something else during the delete' })
    );
  }

  private spare(target: Target, reason: Reason): void {
    this.plan.targets = this.plan.targets.filter((other) => other !== target);
    this.plan.staying.push({ ...target, ...reason });
  }

  /** Says whether there were any. */
  private async runHooks(event: HookEvent): Promise<boolean> {
    const { context, plan } = this;
    const hooks = context.options.runHooks ? dueHooks(plan.history, event) : [];
    if (!plan.history.leading || hooks.length === 0) return false;
    this.lock.assertNotLost();
    const left = await new HookRun(context, plan.history.leading.revision, event).run(hooks);
    this.hooksRun.add(event);
    const hookObjects = plan.staying.filter(({ origin }) => origin === 'hook');
    const lives = await Promise.all(hookObjects.map((entry) => readLive(context.cluster, entry)));
    const outdated = new Set(
      [
        ...left.map(({ live }) => live),
        ...hookObjects.flatMap(({ object }, index) => (lives[index] ? [] : [object])),
      ].map(identityOf),
    );
    plan.staying = plan.staying.filter(({ object }) => !outdated.has(identityOf(object)));
    for (const { resource, live } of left.filter(
      ({ live }) => !plan.targets.some((target) => target.live?.metadata.uid === live.metadata.uid),
    )) {
      const target = foundTarget(resource, live, 'hook');
      if (context.options.optIns.has('hooks')) plan.targets.push(target);
      else plan.staying.push({ ...target, reason: `made by a ${event} hook`, optIn: 'hooks' });
    }
    return true;
  }
}
