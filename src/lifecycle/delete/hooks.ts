// Runs one event's hooks as Helm does, except that what is in a hook's way is replaced only if it is the release's.
import { ApiError, mayHaveLanded } from '../../cluster/api-error.ts';
import { locate } from '../../cluster/live-objects.ts';
import type { Resource } from '../../cluster/resource.ts';
import { OUR_MANAGER } from '../../compare/ownership.ts';
import { interrupted } from '../../core/cleanup.ts';
import { UserError } from '../../core/errors.ts';
import { jsonEqual } from '../../core/json.ts';
import { belongsTo } from '../../manifest/marks.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { convertRemoved, removalOf } from '../../manifest/removed-apis.ts';
import type { Hook, Revision } from '../../release/model.ts';
import type { DueHook } from './history.ts';
import { awaitTask, isTask, outcomeOf } from './hook-wait.ts';
import { type Context, isCrd, isNamespace, isStorage, nameOf, UnfinishedError } from './model.ts';
import { heldByAnother, isHookObject } from './ownership.ts';
import { confirmUnserved, readLive } from './presence.ts';
import type { HookEvent } from './progress.ts';
import { type Present, removeAll } from './removal.ts';

const MOST_CREATE_ATTEMPTS = 4;

export interface HookObject extends Present {
  hook: Hook;
}

export class HookRun {
  private readonly context: Context;
  private readonly revision: Revision;
  private readonly event: HookEvent;
  /** What a delete policy may remove. */
  private made: HookObject[] = [];

  constructor(context: Context, revision: Revision, event: HookEvent) {
    this.context = context;
    this.revision = revision;
    this.event = event;
  }

  /** Gives the objects that it made and that no policy removed. */
  async run(hooks: DueHook[]): Promise<HookObject[]> {
    const { cluster, log, release } = this.context;
    for (const { hook, objects } of hooks) {
      // An earlier hook, or the delete itself, may have changed which kinds there are.
      if (objects.some((object) => !isTask(object))) cluster.discovery.refresh();
      const started: Present[] = [];
      for (const { object, resource, error } of await locate(cluster, objects, this.revision.namespace)) {
        if (error) throw new UserError(error);
        if (resource) started.push(await this.start(hook, resource, object));
        else {
          await confirmUnserved(cluster, object);
          log.warn(`skipping the ${this.event} hook ${nameOf(object, release)}: its kind is no longer served`);
        }
      }
      // Tiller waits for Jobs alone.
      const awaited = started.filter(
        ({ live }) => isTask(live) && (this.revision.storage === 'helm3' || live.kind === 'Job'),
      );
      for (const task of awaited) await this.finish(hook, task);
    }
    await this.applyPolicy(({ deletePolicies }) => deletePolicies.includes('hook-succeeded'));
    return this.made;
  }

  private async start(hook: Hook, resource: Resource, written: KubeObject): Promise<Present> {
    const { cluster, log, release } = this.context;
    const object =
      removalOf(written) && written.apiVersion !== resource.apiVersion
        ? convertRemoved(written, resource.apiVersion)
        : written;
    log.info(
      `Running the ${this.event} hook ${nameOf(object, release)}${object.metadata.name ? '' : object.metadata.generateName}`,
    );
    const existing = object.metadata.name ? await readLive(cluster, { resource, object }) : undefined;
    const way = existing ? await this.wayPast(hook, object, existing) : 'create';
    if (existing && way === 'borrow') return { resource, live: existing };
    if (existing && way === 'replace') await removeAll(this.context, [{ resource, live: existing }]);
    const live = existing && way === 'adopt' ? existing : await this.create(resource, object);
    if (!isCrd(live)) this.made.push({ resource, live, hook });
    return { resource, live };
  }

  /** What to do with an object that has the hook's name. One that is borrowed is used as it is, and never deleted. */
  private async wayPast(hook: Hook, object: KubeObject, existing: KubeObject): Promise<'replace' | 'adopt' | 'borrow'> {
    const { release, options } = this.context;
    if (isCrd(existing) || isNamespace(existing) || isStorage(existing)) return 'borrow';
    const isOurs = isHookObject(existing) || belongsTo(existing, release) || options.optIns.has('unmarked');
    const held = await heldByAnother(this.context, existing);
    const objection = held?.reason ?? (isOurs ? undefined : 'is no hook (--delete-unmarked replaces it)');
    if (objection) {
      if (!isTask(object) && hasContentOf(object, existing)) return 'borrow';
      throw this.failure(object, `cannot be created: an object of that name exists, and ${objection}`);
    }
    if (existing.metadata.deletionTimestamp) return 'replace';
    const isFromEarlierRun = existing.metadata.managedFields?.some(({ manager }) => manager === OUR_MANAGER);
    // A task that a killed run started is not cut short, and one that has ended runs again.
    if (isTask(existing)) return isFromEarlierRun && !outcomeOf(existing) ? 'adopt' : 'replace';
    const byDefault = this.revision.storage === 'helm3' && hook.deletePolicies.length === 0;
    return byDefault || hook.deletePolicies.includes('before-hook-creation') ? 'replace' : 'adopt';
  }

  private async create(resource: Resource, object: KubeObject): Promise<KubeObject> {
    const { cluster, masker } = this.context;
    for (let attempt = 1; ; attempt++) {
      interrupted.throwIfAborted();
      try {
        return await cluster.create(resource, object, { fieldManager: OUR_MANAGER });
      } catch (error) {
        if (error instanceof ApiError && !mayHaveLanded(error))
          throw this.failure(object, `cannot be created: ${masker.text(error.message)}`);
        // Without a name there is no telling whether it was made, and a hook must not run twice at once.
        if (!mayHaveLanded(error) || !object.metadata.name || attempt >= MOST_CREATE_ATTEMPTS) throw error;
        const landed = await readLive(cluster, { resource, object });
        if (landed) return landed;
      }
    }
  }

  private async finish(hook: Hook, task: Present): Promise<void> {
    const problem = await awaitTask(this.context, task);
    if (!problem) return;
    // Tiller leaves the earlier hooks' objects where a later one fails.
    const policyFor = (other: Hook) =>
      other === hook ? 'hook-failed' : this.revision.storage === 'helm3' ? 'hook-succeeded' : '';
    await this.applyPolicy((other) => other.deletePolicies.includes(policyFor(other)));
    throw this.failure(task.live, problem);
  }

  private async applyPolicy(applies: (hook: Hook) => boolean): Promise<void> {
    for (const object of this.made.filter(({ hook }) => applies(hook)).reverse())
      await removeAll(this.context, [object]);
    this.made = this.made.filter(({ hook }) => !applies(hook));
  }

  private failure(object: KubeObject, problem: string): UnfinishedError {
    return new UnfinishedError(
      `the ${this.event} hook ${nameOf(object, this.context.release)} ${problem}\nMend the cause, or pass --no-hooks.`,
    );
  }
}

function hasContentOf(
  { apiVersion: _version, metadata: _metadata, ...content }: KubeObject,
  live: KubeObject,
): boolean {
  return Object.entries(content).every(([key, value]) => jsonEqual(value, live[key]));
}
