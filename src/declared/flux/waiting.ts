// What a Kustomization or a HelmRelease waits for, through `dependsOn`, nesting and health checks.
import { listAt } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { dependenciesOf } from './dependencies.ts';
import type { Merge } from './merge.ts';
import { fluxName, isSameSpec, keyOfObject, referenceIn, specOf } from './objects.ts';

export const afterMerge = (merge: Merge, key: string) => merge.applied(key)?.object ?? merge.live.objects.get(key);

/**
 * Whether `supplier` cannot write its objects as long as `needer` fails. Both are keys.
 * `hasApplied`: the needer fails only in its health checks, after its own writes.
 */
export function isStuckBehind(merge: Merge, supplier: string, needer: string, hasApplied = false): boolean {
  const seen = new Set<string>();
  const parentOf = (key: string) => merge.applied(key)?.by;
  function cannotWrite(key: string | undefined): boolean {
    if (key === needer) return !hasApplied;
    const object = key && !seen.has(key) && afterMerge(merge, key);
    if (!object) return false;
    seen.add(key);
    return dependenciesOf(object).some(staysUnready) || (!merge.live.objects.has(key) && cannotWrite(parentOf(key)));
  }
  function staysUnready(key: string): boolean {
    if (key === needer || cannotWrite(key)) return true;
    if (seen.has(`health of ${key}`)) return false;
    seen.add(`health of ${key}`);
    return healthChecksOf(merge, key).some(staysUnready);
  }
  // One that exists follows its source by itself, and needs its parent only for a spec that gives other objects.
  const [live, next] = [merge.live.objects.get(supplier), afterMerge(merge, supplier)].map((side) => {
    const { path, sourceRef, chart, chartRef, values } = specOf(side);
    return { path, sourceRef, chart, chartRef, values };
  });
  return cannotWrite(supplier) || (!isSameSpec(live, next) && cannotWrite(parentOf(supplier)));
}

function healthChecksOf(merge: Merge, key: string): string[] {
  const object = afterMerge(merge, key);
  if (object?.kind !== 'Kustomization') return [];
  if (!specOf(object).wait)
    return listAt(object, 'spec', 'healthChecks').map((entry) => fluxName(referenceIn(object, entry)));
  return [...(merge.outcomes.get(key)?.objects?.values() ?? merge.live.appliedBy(key))].map(keyOfObject);
}

/** What Kustomizations bring while `needer` fails. */
export function comingFor(merge: Merge, needer: string, hasApplied = false): Pick<Set<string>, 'has'> {
  return {
    has: (identity) => (merge.coming.get(identity) ?? []).some((by) => !isStuckBehind(merge, by, needer, hasApplied)),
  };
}

/** Flux applies a Kustomization's own CRDs and Namespaces before the rest. */
export const isDefinedInTime = (merge: Merge, needed: KubeObject, by: string) =>
  merge.coming.get(identityOf(needed))?.includes(by) || comingFor(merge, by).has(identityOf(needed));

/** Ends a sentence about an object that `merge.coming` has and `comingFor` lacks. */
export const tooLate = (merge: Merge, needed: KubeObject) =>
  `comes only with ${merge.coming.get(identityOf(needed))?.[0]}, which cannot apply it before this works`;
export const IN_TIME = 'move that to a Kustomization that does not wait for this';

/** Which dependency, at any depth, keeps Flux from acting on the object today. */
export function whyWaiting(merge: Merge, object?: KubeObject, seen = new Set<string>()): string | undefined {
  for (const key of object ? dependenciesOf(object) : []) {
    const live = !seen.has(key) && merge.live.objects.get(key);
    if (!live) continue;
    seen.add(key);
    if (merge.outcomes.get(key)?.state === 'suspended') return `it waits for ${key}, which is suspended`;
    const ready = conditionOf(live, 'Ready');
    // Dependents of one source say DependencyNotReady for a moment after every commit.
    if (ready?.fails && ready.reason !== 'DependencyNotReady') return `it waits for ${key}, which is not ready`;
    const deeper = whyWaiting(merge, afterMerge(merge, key), seen);
    if (deeper) return deeper;
  }
  return undefined;
}
