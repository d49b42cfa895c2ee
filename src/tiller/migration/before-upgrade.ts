// Plans the migration that `install` runs before it upgrades a release that only Helm 2 holds.
import { ApiError, UnreachableError } from '../../cluster/api-error.ts';
import { isUserError, orUserError } from '../../core/errors.ts';
import type { Upgrade } from '../../preview/model.ts';
import { findHelm2 } from '../../release/find-helm2.ts';
import type { Release } from '../../release/model.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { caveat, obstacle } from '../../risk/risk.ts';
import type { ReleasePlan } from '../../run/steps.ts';
import { checkedMigration } from './facts.ts';
import { breaksSelector, explainSelector, tillerSelectors } from './hazards.ts';

export async function planMigrationBeforeUpgrade(
  snapshot: Snapshot,
  release: Release,
  { targets, request }: Upgrade,
): Promise<ReleasePlan> {
  const obstacles = targets.flatMap(({ object, live }) =>
    (live ? tillerSelectors(live) : [])
      .filter((selector) => breaksSelector(object, selector))
      .map(explainSelector)
      .map(({ message, remedy }) => obstacle('release-state', message, remedy, object)),
  );
  // `release` is only the first storage that holds the release. There may be records in both ConfigMaps and Secrets.
  const query = {
    name: release.name,
    namespace: release.namespace,
    tillerNamespace: request.tillerNamespace,
    wholeHistory: true,
  };
  const stores = await findHelm2(snapshot.cluster, query);
  const plan = await orUserError(checkedMigration(snapshot, stores.length > 0 ? stores : [release]));
  if (!isUserError(plan))
    return { ...plan, obstacles: [...obstacles, ...plan.obstacles, ...plan.mappings.map(caveat)] };
  if (plan instanceof UnreachableError) throw plan;
  const message = `it cannot be migrated from Helm 2: ${plan instanceof ApiError ? snapshot.masker.text(plan.message) : plan.message}`;
  const unmigrated = obstacle('release-state', message, 'mend that until migrate --dry-run passes');
  return { release, revisions: [], steps: [], obstacles: [...obstacles, unmigrated] };
}
