// The whole of `migrate`: plan every release, warn, write, and then clean up as far as asked.
import pLimit from 'p-limit';
import { ApiError, UnreachableError, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Resource } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { type ReleaseName, releaseLabel } from '../../manifest/marks.ts';
import { identityOf, identityOfRef, type ObjectRef, refOf } from '../../manifest/object.ts';
import { findReleases, notFoundAdvice } from '../../release/find.ts';
import { HELM2_RECORDS_KEPT } from '../../release/helm2-status.ts';
import { DEFAULT_TILLER_NAMESPACE, type Release, type ReleaseQuery } from '../../release/model.ts';
import { NO_RELEASE } from '../../release/ownership.ts';
import { listRecords } from '../../release/records.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Consent } from '../../risk/consent.ts';
import { caveat, toRiskResult } from '../../risk/risk.ts';
import { freePath, timeStamp } from '../../run/backup.ts';
import { judge, RefusedError } from '../../run/judged.ts';
import { type RunContext, Runner, type RunOptions } from '../../run/runner.ts';
import { deleteStep, describeSteps, type Step } from '../../run/steps.ts';
import type { Subject } from '../../survey/survey.ts';
import { findTillers, type Tiller, tillerName } from '../find.ts';
import { storageResource } from '../settings.ts';
import { checkedMigration } from './facts.ts';
import { missingRevisions, readHistories } from './history.ts';
import { backupStep, cleanupSteps, type MigrationPlan } from './plan.ts';
import { checkRemovable, planTillerRemoval } from './remove-tiller.ts';

/** Here `backup` names the file for the Helm 2 records. */
export interface MigrateOptions extends RunOptions {
  cleanup?: boolean;
  removeTiller?: boolean;
}

export interface MigratedRelease extends ReleaseName {
  /** `replaced`: Helm 2 deleted the release, and Helm 3 has given its name to another. */
  result: 'migrated' | 'planned' | 'already-migrated' | 'replaced';
  revisions: number;
  markedObjects: number;
  steps: string[];
  mappings: string[];
  warnings: string[];
  /** With `--cleanup`: how many Helm 2 records were deleted, or would be. */
  removedRecords?: number;
}

/** The result of `migrate`, as `-o json` prints it. */
export interface MigrateResult {
  result: 'migrated' | 'planned' | 'failed';
  releases: MigratedRelease[];
  /** With `--remove-tiller`: what was removed and kept of each Tiller. */
  tillers?: { removed: ObjectRef[]; kept: (ObjectRef & { reason: string })[] }[];
  backup?: { path: string; records: number };
  /** The steps for all releases, Tiller and the clean-up: what a dry run would do, or what a real one did. */
  steps: string[];
  notes: string[];
  /** What was refused or failed. One release's failure does not stop the others. */
  errors: string[];
}

const RELEASES_AT_ONCE = 8;
const NO_SUBJECT: Subject = { release: NO_RELEASE, revisions: [] };

/** A failure is among the result's `errors`, beside what was done before it. */
export async function migrateReleases(
  context: RunContext,
  query: ReleaseQuery,
  options: MigrateOptions,
): Promise<MigrateResult> {
  const migration = new Migration(context, options);
  const failure = await orUserError(migration.run(query));
  if (failure) migration.fail(failure.message);
  return migration.result;
}

export class Migration {
  /** The result so far. It is valid even if `run` rejects. */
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
    for (const plan of plans)
      for (const warning of warningsIn(plan, snapshot)) snapshot.log.warn(`${releaseLabel(plan.release)}: ${warning}`);
    const migrated = await this.forEach(
      plans,
      ({ release }) => `${releaseLabel(release)} is not fully migrated (run again to resume)`,
      async (plan) => {
        await this.execute(plan.steps, plan);
        return { plan, described: describeMigration(plan, warningsIn(plan, snapshot), options.dryRun) };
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

  /** Runs the steps. If a release is given, they run under its lock. */
  private async execute(
    steps: Step[],
    { release, revisions }: Subject = NO_SUBJECT,
    picks?: Consent['picks'],
  ): Promise<void> {
    const plan = { release, revisions, steps, obstacles: [] };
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

  /** Runs `work` on each item and records each failure. Gives the results of those that succeed, in order. */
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

function warningsIn({ release, hazards, obstacles }: MigrationPlan, { masker }: Snapshot): string[] {
  const audience = { command: 'migrate', namespace: release.namespace, masker } as const;
  return [...hazards.map(caveat), ...obstacles].map((risk) => toRiskResult(risk, audience).message);
}

function describeMigration(
  { release, histories, steps, mappings }: MigrationPlan,
  warnings: string[],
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
    warnings,
  };
}

/** The Helm 2 entries of each release. A named release that only Helm 3 holds gives none; an unknown one fails. */
async function selectHelm2Releases(
  cluster: Cluster,
  query: ReleaseQuery,
): Promise<{ selected: Release[][]; gaps: string[] }> {
  const { releases, gaps } = await findReleases(cluster, { ...query, wholeHistory: query.name === undefined });
  if (query.name && releases.length === 0) {
    const place = query.namespace ? ` in namespace ${query.namespace}` : '';
    throw new UserError(
      `no release "${query.name}"${place}: looked for ${describeSearch(query.tillerNamespace)}; ${await notFoundAdvice(cluster, query)}`,
    );
  }
  const helm2 = releases.filter(({ storage }) => storage === 'helm2');
  return { selected: [...groupBy(helm2, releaseLabel).values()], gaps };
}

function describeSearch(tillerNamespace: string | undefined): string {
  return `Tiller's ConfigMaps and Secrets in ${tillerNamespace ?? 'every namespace that you can read'}`;
}

/**
 * The Tillers to remove: all with `-A` or `--tiller-namespace`, or else those that held the selected releases. With no
 * release, it is the Tiller in kube-system, if there is no other.
 */
async function selectTillers(cluster: Cluster, query: ReleaseQuery, selected: Release[][]): Promise<Tiller[]> {
  const { tillers, gaps } = await findTillers(cluster, query.tillerNamespace);
  if (gaps.length > 0)
    throw new UserError(`cannot look for Tiller: ${gaps[0]}; name its namespace with --tiller-namespace`);
  if (query.tillerNamespace || (!query.namespace && !query.name)) return tillers;
  const places = selected.flat().flatMap(({ records }) => records.map(({ object }) => object.metadata.namespace));
  if (places.length > 0) return tillers.filter(({ storageNamespace }) => places.includes(storageNamespace));
  if (tillers.length <= 1 && tillers.every(({ namespace }) => namespace === DEFAULT_TILLER_NAMESPACE)) return tillers;
  throw new UserError(
    `no Helm 2 record says which Tiller to remove; there is one in ${unique(tillers.map(({ namespace }) => namespace)).join(', ')}. Choose with --tiller-namespace, or pass -A for all`,
  );
}

/** Fails while the Tiller holds a release that Helm 3 does not. `planned` count as migrated, for a dry run. */
async function checkAllMigrated(cluster: Cluster, tiller: Tiller, planned: Set<string>): Promise<void> {
  const tillerNamespace = tiller.storageNamespace;
  // `findReleases` skips what is forbidden, which must not look like an empty storage here. This list fails instead.
  await listRecords(cluster, {
    storage: 'helm2',
    resource: storageResource(tiller) as Resource,
    namespace: tillerNamespace,
    skipSuperseded: true,
  });
  const { selected } = await selectHelm2Releases(cluster, { tillerNamespace });
  const remaining: string[] = [];
  for (const stores of selected) {
    const release = stores[0] as Release;
    if (planned.has(releaseLabel(release))) continue;
    const histories = await unless(isUserError, readHistories(cluster, release, stores));
    if (!histories || missingRevisions(histories).length > 0) remaining.push(releaseLabel(release));
  }
  if (remaining.length > 0)
    throw new UserError(
      `${tillerName(tiller)} is not removed: these releases are not migrated: ${remaining.join(', ')}; migrate or delete them first`,
    );
}
