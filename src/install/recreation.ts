// `--recreate`: an object whose immutable field changes is deleted, and Helm then creates it. A killed run leaves it
// absent or terminating, and the next one goes on from there.
import { ApiError } from '../cluster/api-error.ts';
import { orUserError } from '../core/errors.ts';
import { objectAt } from '../core/json.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import { podLabelsOf, selects } from '../manifest/pod-spec.ts';
import { problemFrom } from '../plan/rejections.ts';
import type { Plan } from '../plan/steps.ts';
import { deletionOf, joinPlans } from '../plan/steps.ts';
import { ownershipIn, TAKE_OWNERSHIP } from '../preview/losses.ts';
import type { Upgrade } from '../preview/model.ts';
import { markRecreated, namesObject } from '../preview/prediction/predict-upgrade.ts';
import { costOfRecreating } from '../preview/prediction/remedies.ts';
import { isReleases, OURS } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { tryUpdate } from './checks/dry-run.ts';
import type { InstallFacts } from './model.ts';

/** The prediction knows the immutable fields of the common kinds; the server knows all. */
export async function askWhatToRecreate({ cluster, masker }: Snapshot, upgrade: Upgrade): Promise<void> {
  const named = upgrade.targets.filter(
    (target) => !target.isRecreated && upgrade.request.recreate?.some((name) => namesObject(name, target.object)),
  );
  for (const target of named) {
    const { resource, live } = target;
    const refusal =
      resource && live && (await orUserError(tryUpdate(cluster, { resource, live }, target, upgrade.method)));
    if (refusal instanceof ApiError && problemFrom(refusal, target, masker).id === 'immutable') markRecreated(target);
  }
}

export function planRecreation({ upgrade }: InstallFacts): Plan {
  const plans = upgrade.targets.map(({ object, resource, live, recorded, isRecreated }): Partial<Plan> => {
    if (!isRecreated || !resource || !live) return {};
    const name = nameOf(live, upgrade.request.namespace);
    const isStatefulSet = groupKind(live) === 'StatefulSet.apps';
    const found = ownershipIn(upgrade, live, recorded);
    // The user has named it, which overrules a policy that keeps it.
    const deletions = [deletionOf({ resource, live }, isReleases(found) ? OURS : found, TAKE_OWNERSHIP)];
    const description = `delete ${name}, for Helm to make it anew: ${costOfRecreating(live)}`;
    const strandsPods =
      isStatefulSet && !selects(objectAt(object, 'spec', 'selector', 'matchLabels'), podLabelsOf(live));
    return {
      steps: [{ action: 'delete', deletions, propagation: isStatefulSet ? 'Orphan' : 'Foreground', description }],
      warnings: strandsPods
        ? [
            `the new selector of ${name} does not match its running pods, so it cannot replace them; label them to match, or delete them one by one`,
          ]
        : [],
    };
  });
  return joinPlans(...plans);
}
