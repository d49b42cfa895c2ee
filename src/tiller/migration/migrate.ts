// The whole of `migrate`: plan every release, warn, write, and then clean up as far as asked.
import pLimit from 'p-limit';
import { ApiError, UnreachableError } from '../../cluster/api-error.ts';
import { UserError } from '../../core/errors.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import type { ObjectRef } from '../../manifest/object.ts';
import { identityOf, identityOfRef, refOf } from '../../manifest/object.ts';
import { HELM2_RECORDS_KEPT } from '../../release/helm2-status.ts';
import type { Release, ReleaseQuery } from '../../release/model.ts';
import { NO_RELEASE } from '../../release/ownership.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Consent } from '../../risk/consent.ts';
import { freePath, timeStamp } from '../../run/backup.ts';
import { judge, RefusedError } from '../../run/judged.ts';
import type { RunContext, RunOptions } from '../../run/runner.ts';
import { Runner } from '../../run/runner.ts';
import type { Step } from '../../run/steps.ts';
import { deleteStep, describeSteps } from '../../run/steps.ts';
import type { Subject } from '../../survey/survey.ts';
import type { Tiller } from '../find.ts';
import { checkedMigration } from './facts.ts';
import type { MigrationPlan } from './plan.ts';
import { backupStep, cleanupSteps } from './plan.ts';
import { checkRemovable, planTillerRemoval } from './remove-tiller.ts';
import { checkAllMigrated, describeSearch, selectHelm2Releases, selectTillers } from './select.ts';

/** Its `backup` is the file for the Helm 2 records. */
export interface MigrateOptions extends RunOptions {
  cleanup?: boolean;
  removeTiller?: boolean;
}

export interface MigratedRelease extends ReleaseName {
  /** `replaced`: Helm 2 deleted it, and Helm 3 has given its name to another. */
  result: 'migrated' | 'planned' | 'already-migrated' | 'replaced';
  revisions: number;
  markedObjects: number;
  steps: string[];
  mappings: string[];
  warnings: string[];
  /** Under `--cleanup`: how many Helm 2 records went, or would. */
  removedRecords?: number;
}

/** In the shape that `-o json` prints. */
export interface MigrateResult {
  result: 'migrated' | 'planned' | 'failed';
  releases: MigratedRelease[];
  /** Under `--remove-tiller`. */
  tillers?: { removed: ObjectRef[]; kept: (ObjectRef & { reason: string })[] }[];
  backup?: { path: string; records: number };
  /** Of all releases, Tiller and the clean-up: what a dry run would do, or what a real one did. */
  steps: string[];
  notes: string[];
  /** What was refused or failed. One release's failure does not stop the others. */
  errors: string[];
}

const RELEASES_AT_ONCE = 8;
const NO_SUBJECT: Subject = { release: NO_RELEASE, revisions: [] };

export class Migration {
  /** As far as it has come. */
  readonly result: MigrateResult;
  private readonly snapshot: Snapshot;
  private readonly options: MigrateOptions;
  private readonly limit = pLimit(RELEASES_AT_ONCE);

  private readonly runner: Runner;

  constructor(context: RunContext, options: MigrateOptions) {
    this.snapshot = context.snapshot;
    this.runner = new Runner(context, { ...options, backup: undefined });
    this.options = options;
    this.result = { result: options.dryRun ? 'planned' : 'migrated', releases: [], steps: [], notes: [], errors: [] };
  }

  async run(query: ReleaseQuery): Promise<void> {
    const { snapshot, options, result } = this;
    const { selected, gaps } = await selectHelm2Releases(snapshot.cluster, query);
    for (const gap of gaps) this.fail(gap);
    const tillers = options.removeTiller ? await selectTillers(snapshot.cluster, query, selected) : [];
    if (selected.length === 0) result.notes.push(nothingToMigrate(query));

    const plans = await this.forEach(
      selected,
      (stores) => `${releaseLabel(stores[0] as Release)} is not migrated`,
      (stores) => checkedMigration(snapshot, stores),
    );
    for (const { release, hazards, warnings } of plans)
      for (const warning of [...hazards, ...warnings]) snapshot.log.warn(`${releaseLabel(release)}: ${warning}`);
    const migrated = await this.forEach(
      plans,
      ({ release }) => `${releaseLabel(release)} is not fully migrated (run again to resume)`,
      async (plan) => {
        await this.execute(plan.steps, plan);
        return { plan, described: describeMigration(plan, options.dryRun) };
      },
    );
    result.releases = migrated.map(({ described }) => described);

    // Tiller goes before its records, since a later run finds it through them.
    if (options.removeTiller) result.tillers = [];
    if (options.removeTiller && tillers.length === 0) result.notes.push('There is no Tiller to remove');
    for (const tiller of tillers) await this.attempt('', () => this.removeTiller(tiller));
    if (migrated.length > 0 && options.cleanup) await this.attempt('', () => this.cleanUp(migrated));
    else if (migrated.length > 0 && !options.dryRun) snapshot.log.info(HELM2_RECORDS_KEPT);
  }

  fail(error: string): void {
    this.result.result = 'failed';
    this.result.errors.push(this.snapshot.masker.knownSecrets(error));
  }

  /** With a release, under its lock. */
  private async execute(
    steps: Step[],
    { release, revisions }: Subject = NO_SUBJECT,
    picks?: Consent['picks'],
  ): Promise<void> {
    const plan = { release, revisions, steps, obstacles: [], warnings: [] };
    const judged = await judge(this.snapshot, plan, { command: 'migrate', flags: [], picks });
    const { state, error } = await this.runner.runOne({}, judged);
    if (state === 'refused' || state === 'failed') throw error ?? new RefusedError(judged);
    this.result.steps.push(...describeSteps(steps));
  }

  private async cleanUp(migrated: { plan: MigrationPlan; described: MigratedRelease }[]): Promise<void> {
    const records = migrated.flatMap(({ plan }) => plan.histories.sources);
    const path = freePath(this.options.backup ?? `helm2-records-${timeStamp()}.json`);
    await this.execute([backupStep(path, records)]);
    this.result.backup = { path, records: records.length };
    await this.forEach(
      migrated,
      ({ plan }) => `${releaseLabel(plan.release)} keeps Helm 2 records`,
      async ({ plan, described }) => {
        await this.execute(cleanupSteps(plan), plan);
        described.removedRecords = plan.histories.sources.length;
      },
    );
  }

  private async removeTiller(tiller: Tiller): Promise<void> {
    const { snapshot, options, result } = this;
    checkRemovable(tiller);
    await checkAllMigrated(snapshot.cluster, tiller, new Set(options.dryRun ? result.releases.map(releaseLabel) : []));
    const { deletions, kept } = await planTillerRemoval(snapshot.renewed(), tiller);
    const removed: ObjectRef[] = [];
    result.tillers?.push({ removed, kept });
    const parts = new Set(deletions.map(({ object }) => identityOf(object)));
    await this.execute(
      deletions.map((deletion) => deleteStep([deletion], '')),
      NO_SUBJECT,
      (object) => parts.has(identityOfRef(object)),
    );
    removed.push(...deletions.map(({ object }) => refOf(object)));
  }

  /** The results of those that succeed, in order. */
  private async forEach<T, R>(items: T[], onFailure: (item: T) => string, work: (item: T) => Promise<R>): Promise<R[]> {
    const results = await this.limit.map(items, (item) => this.attempt(`${onFailure(item)}: `, () => work(item)));
    return results.filter((result) => result !== undefined);
  }

  private async attempt<R>(prefix: string, work: () => Promise<R>): Promise<R | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof UserError) || error instanceof UnreachableError) throw error;
      this.fail(prefix + (error instanceof ApiError ? this.snapshot.masker.text(error.message) : error.message));
      return undefined;
    }
  }
}

function nothingToMigrate({ name, namespace, tillerNamespace }: ReleaseQuery): string {
  if (name) return `Helm 3 holds "${name}" and Helm 2 does not; there is nothing to migrate`;
  return `No Helm 2 release${namespace ? ` in namespace ${namespace}` : ''}: looked for ${describeSearch(tillerNamespace)}`;
}

function describeMigration(
  { release, histories, steps, mappings, hazards, warnings }: MigrationPlan,
  dryRun = false,
): MigratedRelease {
  const done = dryRun ? 'planned' : 'migrated';
  return {
    ...release,
    result: histories.replaced ? 'replaced' : steps.length === 0 ? 'already-migrated' : done,
    revisions: steps.filter(({ action }) => action !== 'mark').length,
    markedObjects: steps.flatMap((step) => (step.action === 'mark' ? step.objects : [])).length,
    steps: describeSteps(steps),
    mappings,
    warnings: [...hazards, ...warnings],
  };
}
