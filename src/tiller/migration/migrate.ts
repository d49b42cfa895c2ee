// The whole of `migrate`: plan every release, warn, write, and then clean up as far as asked.
import pLimit from 'p-limit';
import { ApiError, UnreachableError } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Masker } from '../../compare/masker.ts';
import { interrupted } from '../../core/cleanup.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import { plural } from '../../core/text.ts';
import { acquireReleaseLock } from '../../lifecycle/lock.ts';
import { displayName, refOf } from '../../manifest/object.ts';
import type { ReleaseQuery } from '../../release/find.ts';
import { type Release, releaseLabel } from '../../release/model.ts';
import type { Tiller } from '../find.ts';
import { backupPath, removeRecords, writeBackup } from './cleanup.ts';
import { describeMigration, RECORDS_KEPT } from './describe.ts';
import { executeMigration } from './execute.ts';
import { changesNothing, type MigrationPlan, planMigration } from './plan.ts';
import { checkRemovable, planTillerRemoval } from './remove-tiller.ts';
import { checkAllMigrated, describeSearch, selectReleases, selectTillers } from './select.ts';

export interface MigrateOptions {
  dryRun?: boolean;
  cleanup?: boolean;
  backup?: string;
  removeTiller?: boolean;
  /** How long to wait for another run that holds a release. */
  timeoutMs: number;
  masker: Masker;
  log: Log;
  /** Takes each line of the result. */
  say(line: string): void;
}

const RELEASES_AT_ONCE = 8;

export class Migration {
  /** What was refused or failed. One release's failure does not stop the others. */
  readonly errors: string[] = [];
  private readonly cluster: Cluster;
  private readonly options: MigrateOptions;
  private readonly limit = pLimit(RELEASES_AT_ONCE);

  constructor(cluster: Cluster, options: MigrateOptions) {
    this.cluster = cluster;
    this.options = options;
  }

  async run(query: ReleaseQuery): Promise<void> {
    const { cluster, options } = this;
    const { selected, gaps } = await selectReleases(cluster, query);
    this.errors.push(...gaps);
    const tillers = options.removeTiller ? await selectTillers(cluster, query, selected) : [];
    if (selected.length === 0) options.say(nothingToMigrate(query));

    const plans = await this.forEach(
      selected,
      (stores) => `${releaseLabel(stores[0] as Release)} is not migrated`,
      (stores) => planMigration(cluster, stores, options.masker),
    );
    for (const plan of plans)
      for (const warning of [...plan.hazards, ...plan.warnings]) options.log.warn(`${releaseLabel(plan)}: ${warning}`);
    const migrated = await this.forEach(
      plans,
      (plan) => `${releaseLabel(plan)} is not fully migrated (run again to resume)`,
      (plan) => this.migrate(plan),
    );
    for (const plan of migrated) for (const line of describeMigration(plan, options.dryRun)) options.say(line);

    // Tiller goes before its records, since a later run finds it through them.
    if (options.removeTiller && tillers.length === 0) options.say('There is no Tiller to remove');
    for (const tiller of tillers) await this.attempt('', () => this.removeTiller(tiller, migrated));
    if (migrated.length > 0 && options.cleanup) await this.attempt('', () => this.cleanUp(migrated));
    else if (migrated.length > 0 && !options.dryRun) options.log.info(RECORDS_KEPT);
  }

  private async migrate(plan: MigrationPlan): Promise<MigrationPlan> {
    if (this.options.dryRun || changesNothing(plan)) return plan;
    const lock = await acquireReleaseLock(this.cluster, plan, this.options);
    try {
      await executeMigration(this.cluster, plan, this.options.log);
      return plan;
    } finally {
      await lock.release();
    }
  }

  private async cleanUp(plans: MigrationPlan[]): Promise<void> {
    const { dryRun, backup, say } = this.options;
    const records = plans.flatMap(({ sources }) => sources);
    const path = backupPath(backup);
    if (!dryRun) writeBackup(path, records);
    say(
      `${dryRun ? 'Would back up' : 'Backed up'} ${plural(records.length, 'Helm 2 record')} to ${path}; "kubectl create -f" restores them`,
    );
    const cleaned = await this.forEach(
      plans,
      (plan) => `${releaseLabel(plan)} keeps Helm 2 records`,
      async (plan) => {
        if (!dryRun) await removeRecords(this.cluster, plan.sources);
        return plan;
      },
    );
    for (const plan of cleaned)
      say(
        `${dryRun ? 'Would remove' : 'Removed'} ${plural(plan.sources.length, 'Helm 2 record')} of ${releaseLabel(plan)}`,
      );
  }

  private async removeTiller(tiller: Tiller, migrated: MigrationPlan[]): Promise<void> {
    const { dryRun, say } = this.options;
    checkRemovable(tiller);
    await checkAllMigrated(this.cluster, tiller, new Set(dryRun ? migrated.map(releaseLabel) : []));
    const { remove, kept } = await planTillerRemoval(this.cluster, tiller);
    for (const { resource, object } of remove) {
      interrupted.throwIfAborted();
      if (!dryRun) await this.cluster.delete(resource, object);
      say(`${dryRun ? 'Would remove' : 'Removed'} ${displayName(refOf(object))}`);
    }
    for (const line of kept) say(line);
  }

  /** The results of those that succeed, in order. */
  private async forEach<T, R>(items: T[], onFailure: (item: T) => string, work: (item: T) => Promise<R>): Promise<R[]> {
    const results = await this.limit.map(items, (item) => this.attempt(`${onFailure(item)}: `, () => work(item)));
    return results.filter((result) => result !== undefined);
  }

  private async attempt<R>(prefix: string, work: () => Promise<R>): Promise<R | undefined> {
    try {
      interrupted.throwIfAborted();
      return await work();
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof UnreachableError) throw error;
      this.errors.push(prefix + (error instanceof ApiError ? this.options.masker.text(error.message) : error.message));
      return undefined;
    }
  }
}

function nothingToMigrate({ name, namespace, tillerNamespace }: ReleaseQuery): string {
  if (name) return `Helm 3 holds "${name}" and Helm 2 does not; there is nothing to migrate`;
  return `No Helm 2 release${namespace ? ` in namespace ${namespace}` : ''}: looked for ${describeSearch(tillerNamespace)}`;
}
