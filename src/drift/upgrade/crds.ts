import type { Cluster } from '../../cluster/cluster.ts';
import { locateAndObserve } from '../../cluster/live-objects.ts';
import { type Change, findChanges } from '../../compare/changes.ts';
import type { Examined } from '../../compare/conclude.ts';
import { asFinding } from '../../compare/judge.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { refOf } from '../../manifest/object.ts';
import type { Upgrade } from './gather.ts';

const OPPOSITE = { added: 'removed', removed: 'added', modified: 'modified' } as const;

/** From the cluster to the chart's `crds/`, as the upgrade's other changes read. */
export async function crdChanges(
  cluster: Cluster,
  crds: KubeObject[],
  { request, inspection }: Upgrade,
): Promise<Examined[]> {
  return (await locateAndObserve(cluster, crds, request.namespace)).map(({ object, live, error }): Examined => {
    const ref = refOf(object);
    if (error) return { ref, state: 'unchecked', note: error };
    if (!live)
      return {
        ref,
        state: 'extra',
        note: inspection && 'not in the cluster, and Helm creates crds/ only at the first install',
      };
    const changes = findChanges(object, live, 'second').filter((change) => !isOthersAddition(change));
    return {
      ref,
      findings: changes.map(({ steps, change, from, to }) =>
        asFinding({ steps, change: OPPOSITE[change], from: to, to: from }),
      ),
    };
  });
}

/** Labels, annotations and an injected CA do not make a CRD out of date. */
function isOthersAddition({ steps, change }: Change): boolean {
  return steps.at(-1) === 'caBundle' || (change === 'added' && steps[0] === 'metadata');
}
