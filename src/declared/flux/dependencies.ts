// HelmReleases and Kustomizations that will wait for ever, since what they name is missing or waits for them.
import type { UpgradeResult } from '../../compare/result.ts';
import { listAt, stringAt } from '../../core/json.ts';
import { identityOf, type KubeObject, type ObjectRef, refOf } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Merge } from './merge.ts';
import { dependencyCycles, fluxName, keyOfObject, referenceIn, specOf } from './objects.ts';

const RECONCILED = ['Kustomization', 'HelmRelease'];
/** The fields of a spec that name an object beside it, without which Flux cannot work. */
const REFERENCES = [
  { kind: 'ServiceAccount', path: ['serviceAccountName'] },
  { kind: 'Secret', path: ['decryption', 'secretRef', 'name'] },
];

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

/** A failure for each account or decryption key that the merge begins to name in vain, or that is among `pruned`. */
export async function brokenReferences(
  snapshot: Snapshot,
  merge: Merge,
  pruned: Set<string>,
  mayBring: (needed: ObjectRef) => boolean,
): Promise<UpgradeResult['attention']> {
  const holders = RECONCILED.flatMap((kind) => merge.ofKind(kind)).filter(
    (holder) => !specOf(holder).suspend && !specOf(holder).kubeConfig,
  );
  const doubtful = holders.flatMap((holder) =>
    REFERENCES.flatMap(({ kind, path }) => {
      const name = stringAt(holder, 'spec', ...path);
      if (!name) return [];
      const needed = { apiVersion: 'v1', kind, metadata: { name, namespace: holder.metadata.namespace } };
      if (merge.coming.has(identityOf(needed)) || mayBring(refOf(needed))) return [];
      const isNew = name !== stringAt(merge.live.objects.get(keyOfObject(holder)), 'spec', ...path);
      return isNew || pruned.has(identityOf(needed)) ? { holder, needed, field: path.join('.') } : [];
    }),
  );
  const observed = await snapshot.observeWritten(
    doubtful.map(({ needed }) => needed),
    '',
  );
  return doubtful
    .filter(({ needed }, index) => pruned.has(identityOf(needed)) || !(observed[index]?.live || observed[index]?.error))
    .map(({ holder, needed, field }) => ({
      id: 'failure',
      object: refOf(holder),
      message: `its ${field} names ${keyOfObject(needed)}, which will not exist, so Flux fails to reconcile it`,
      remedy: 'declare that, or name another',
    }));
}
