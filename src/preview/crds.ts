import { type Change, findChanges } from '../compare/changes.ts';
import { areControllers } from '../compare/expected.ts';
import { asFinding } from '../compare/findings.ts';
import { installersOf, managersOf } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { reversed } from '../compare/sides.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import type { KubeObject } from '../manifest/object.ts';
import { refOf } from '../manifest/object.ts';
import type { Upgrade, UpgradeContext } from './model.ts';

/** The differences from the live CRDs to the chart's `crds/`, in the same direction as the upgrade's other changes. */
export async function crdChanges(context: UpgradeContext, upgrade: Upgrade): Promise<ObjectDiff[]> {
  const { request, inspection } = upgrade;
  const observed = await context.snapshot.observeWritten(await upgrade.allCrds(), request.namespace);
  return observed.map(({ object, live, error }): ObjectDiff => {
    const ref = refOf(object);
    if (error) return { ref, state: 'unchecked', note: error };
    if (!live)
      return {
        ref,
        state: 'extra',
        content: object,
        note:
          inspection && !request.upgradeCrds && !request.deployer
            ? 'not in the cluster, and Helm creates crds/ only at the first install; see --upgrade-crds'
            : undefined,
      };
    return { ref, findings: crdUpdates(withControllersWrites(object, live), live).map(asFinding) };
  });
}

export function crdUpdates(shipped: KubeObject, live: KubeObject): Change[] {
  return findChanges(shipped, live, 'second')
    .filter((change) => !isOthersAddition(change))
    .map(reversed);
}

/** The chart's CRD, with what controllers have set around its versions, such as where its conversion webhook is. */
export function withControllersWrites(shipped: KubeObject, live: KubeObject): KubeObject {
  const installers = installersOf(live, 'helm3');
  // The manager of `spec.group` created the CRD, so it is an installer and not a controller.
  for (const { manager } of managersOf(live, ['spec', 'group'])) installers.add(manager);
  const theirs = findChanges(shipped, live, 'second').filter(
    ({ path, change }) =>
      path[1] !== 'versions' && change !== 'removed' && areControllers(managersOf(live, path), installers),
  );
  // An apply leaves the labels and annotations that it does not mention.
  const kept = theirs.filter(({ path, change }) => path[0] === 'spec' || change === 'modified');
  return kept.length > 0 ? undoChanges(shipped, kept.map(reversed)) : shipped;
}

/** Labels, annotations and an injected CA do not make a CRD out of date. */
function isOthersAddition({ path, change }: Change): boolean {
  return path.at(-1) === 'caBundle' || (change === 'added' && path[0] === 'metadata');
}
