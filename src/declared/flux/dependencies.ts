// HelmReleases and Kustomizations that will wait for ever, since `dependsOn` names one that does not exist.
import type { UpgradeResult } from '../../compare/result.ts';
import { listAt } from '../../core/json.ts';
import { type KubeObject, refOf } from '../../manifest/object.ts';
import type { Merge } from './merge.ts';
import { fluxName, keyOfObject, referenceIn } from './objects.ts';

const dependenciesOf = (object: KubeObject) =>
  listAt(object, 'spec', 'dependsOn').map((entry) => fluxName(referenceIn(object, entry, object.kind)));

/** The key of a dependency that will not exist after the merge. */
export function missingDependencyOf(merge: Merge, object: KubeObject): string | undefined {
  return dependenciesOf(object).find((key) => {
    if (merge.applied(key)) return false;
    const live = merge.live.objects.get(key);
    // A Kustomization that could not be built may declare it.
    return live
      ? merge.fateOf(live).state === 'deleted'
      : ![...merge.outcomes.values()].some(({ state }) => state === 'failed');
  });
}

/** A failure for each object that begins to wait with this merge. */
export function brokenDependencies(merge: Merge): UpgradeResult['attention'] {
  const { objects } = merge.live;
  return [...merge.ofKind('Kustomization'), ...merge.ofKind('HelmRelease')].flatMap((object) => {
    const [missing, live] = [missingDependencyOf(merge, object), objects.get(keyOfObject(object))];
    if (!missing || (live && dependenciesOf(live).includes(missing) && !objects.has(missing))) return [];
    return {
      id: 'failure',
      object: refOf(object),
      message: `it depends on ${missing}, which will not exist, so Flux stops reconciling it`,
      remedy: 'correct its dependsOn',
    } as const;
  });
}
