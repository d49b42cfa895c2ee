import { type Change, findChanges } from '../compare/changes.ts';
import { asFinding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { reversed } from '../compare/sides.ts';
import type { KubeObject } from '../manifest/object.ts';
import { refOf } from '../manifest/object.ts';
import type { Upgrade, UpgradeContext } from './model.ts';
import { UPGRADE_CRDS } from './prediction/remedies.ts';

/** From the cluster to the chart's `crds/`, as the upgrade's other changes read. */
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
          inspection && !request.upgradeCrds
            ? `not in the cluster, and Helm creates crds/ only at the first install; see ${UPGRADE_CRDS}`
            : undefined,
      };
    return { ref, findings: crdUpdates(object, live).map(asFinding) };
  });
}

export function crdUpdates(shipped: KubeObject, live: KubeObject): Change[] {
  return findChanges(shipped, live, 'second')
    .filter((change) => !isOthersAddition(change))
    .map(reversed);
}

/** Labels, annotations and an injected CA do not make a CRD out of date. */
function isOthersAddition({ path, change }: Change): boolean {
  return path.at(-1) === 'caBundle' || (change === 'added' && path[0] === 'metadata');
}
