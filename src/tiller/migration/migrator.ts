// The migration as `install` needs it, for a release that only Helm 2 holds.
import { ApiError, UnreachableError } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import type { Masker } from '../../compare/masker.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import type { Upgrade } from '../../drift/upgrade/gather.ts';
import type { Problem } from '../../lifecycle/install/model.ts';
import { refOf } from '../../manifest/object.ts';
import { findHelm2 } from '../../release/find.ts';
import type { Release } from '../../release/model.ts';
import { describeMigration, RECORDS_KEPT } from './describe.ts';
import { executeMigration } from './execute.ts';
import { breaksSelector, explainSelector, tillerSelectors } from './hazards.ts';
import { type MigrationPlan, planMigration } from './plan.ts';

export interface MigratorContext {
  cluster: Cluster;
  masker: Masker;
  log: Log;
  tillerNamespace?: string;
}

export async function findObstacles(
  context: MigratorContext,
  release: Release,
  { targets }: Upgrade,
): Promise<Problem[]> {
  const problems = targets.flatMap(({ object, live }) =>
    (live ? tillerSelectors(live) : [])
      .filter((selector) => breaksSelector(object, selector))
      .map((selector): Problem => ({ id: 'immutable', object: refOf(object), ...explainSelector(selector) })),
  );
  try {
    await plan(context, release);
    return problems;
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UnreachableError) throw error;
    const cause = error instanceof ApiError ? context.masker.text(error.message) : error.message;
    return [
      ...problems,
      {
        id: 'release-state',
        message: `it cannot be migrated from Helm 2: ${cause}`,
        remedy: 'mend that until migrate --dry-run passes',
      },
    ];
  }
}

export async function migrateForInstall(context: MigratorContext, release: Release): Promise<void> {
  const { cluster, log } = context;
  const planned = await plan(context, release);
  for (const warning of planned.warnings) log.warn(warning);
  await executeMigration(cluster, planned, log);
  for (const line of describeMigration(planned)) log.info(line);
  log.info(RECORDS_KEPT);
}

async function plan({ cluster, masker, tillerNamespace }: MigratorContext, release: Release): Promise<MigrationPlan> {
  // `release` is only the first store that holds it.
  const stores = await findHelm2(cluster, {
    name: release.name,
    namespace: release.namespace,
    tillerNamespace,
    wholeHistory: true,
  });
  return planMigration(cluster, stores.length > 0 ? stores : [release], masker);
}
