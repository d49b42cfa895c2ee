// HelmReleases and Kustomizations that will wait for ever, since what they name is missing or waits for them.
import type { UpgradeResult } from '../../compare/result.ts';
import { listAt } from '../../core/json.ts';
import { type KubeObject, refOf } from '../../manifest/object.ts';
import type { Merge } from './merge.ts';
import { dependencyCycles, fluxName, keyOfObject, referenceIn } from './objects.ts';

const RECONCILED = ['Kustomization', 'HelmRelease'];

export const dependenciesOf = (object: KubeObject) =>
  listAt(object, 'spec', 'dependsOn').map((entry) => fluxName(referenceIn(object, entry, object.kind)));

/** The key of a dependency that will not exist after the merge. */
export function missingDependencyOf(merge: Merge, object: KubeObject): string | undefined {
  if (merge.live.isResumed) return undefined;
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
  const cyclesIn = (state: Pick<Merge, 'ofKind'>) =>
    new Map(RECONCILED.flatMap((kind) => [...dependencyCycles(state.ofKind(kind))]));
  const [cycles, oldCycles] = [cyclesIn(merge), cyclesIn(merge.live)];
  return RECONCILED.flatMap((kind) => merge.ofKind(kind)).flatMap((object) => {
    const cycle = !oldCycles.has(keyOfObject(object)) && cycles.get(keyOfObject(object));
    const [missing, live] = [missingDependencyOf(merge, object), objects.get(keyOfObject(object))];
    const isLost = missing && !(live && dependenciesOf(live).includes(missing) && !objects.has(missing));
    if (!isLost && !cycle) return [];
    return {
      id: 'failure',
      object: refOf(object),
      message: `${isLost ? `it depends on ${missing}, which will not exist` : cycle}, so Flux stops reconciling it`,
      remedy: 'correct its dependsOn',
    } as const;
  });
}
