import { locateAndObserve } from '../../cluster/live-objects.ts';
import { type Change, findChanges } from '../../compare/changes.ts';
import type { Examined } from '../../compare/conclude.ts';
import { asFinding } from '../../compare/judge.ts';
import { reversed } from '../../compare/sides.ts';
import { listAt } from '../../core/json.ts';
import { mayHoldSubchartCrds } from '../../helm/chart.ts';
import { refOf } from '../../manifest/object.ts';
import { allCrdsOf, type Upgrade, type UpgradeContext } from './gather.ts';

/** From the cluster to the chart's `crds/`, as the upgrade's other changes read. */
export async function crdChanges(context: UpgradeContext, upgrade: Upgrade): Promise<Examined[]> {
  const { request, inspection, rendered } = upgrade;
  if (request.chart.skipCrds) return [];
  const declaresSubcharts = listAt(rendered.json, 'chart', 'metadata', 'dependencies').length > 0;
  const crds = mayHoldSubchartCrds(request.chart, declaresSubcharts) ? await allCrdsOf(context, upgrade) : upgrade.crds;
  return (await locateAndObserve(context.cluster, crds, request.namespace)).map(({ object, live, error }): Examined => {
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
      findings: changes.map(reversed).map(asFinding),
    };
  });
}

/** Labels, annotations and an injected CA do not make a CRD out of date. */
function isOthersAddition({ steps, change }: Change): boolean {
  return steps.at(-1) === 'caBundle' || (change === 'added' && steps[0] === 'metadata');
}
