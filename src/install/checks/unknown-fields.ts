// An old server drops an unknown field without a word. Helm then validates the manifest itself, and refuses that field.
import { isServed } from '../../cluster/live-objects.ts';
import { builtinShape } from '../../compare/builtin-shapes.ts';
import { changesOf } from '../../drift/object-drift.ts';
import type { UpgradeTarget } from '../../preview/model.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { type Obstacle, obstacle } from '../../risk/risk.ts';
import type { InstallPlan } from '../model.ts';

const REMEDY = 'correct the chart or its values, or pass --disable-openapi-validation to have the field dropped';

/** Goes by the fields that a dry run dropped. Helm's schema of a custom resource may be laxer than the server's. */
export async function findUnknownFields(snapshot: Snapshot, { helmStep, facts }: InstallPlan): Promise<Obstacle[]> {
  if (helmStep.action !== 'helm-upgrade' || helmStep.options.disableOpenapiValidation) return [];
  async function check(target: UpgradeTarget): Promise<Obstacle[]> {
    const { object, resource, prediction } = target;
    const stored = prediction?.isFromDryRun && prediction.stored;
    if (!resource || !isServed(target) || !stored || !builtinShape(object)) return [];
    const { pruned } = await changesOf(snapshot, object, { resource, live: stored });
    if (pruned.length === 0 || (await snapshot.schemas.mayValidateFields())) return [];
    const fields = snapshot.masker.text(pruned.map(({ path }) => snapshot.masker.path(path)).join(', '));
    return [obstacle('rejected', `Helm refuses what the server's schema lacks: ${fields}`, REMEDY, object)];
  }
  return (await Promise.all(facts.upgrade.targets.map(check))).flat();
}
