import type { Observed } from '../../../cluster/live-objects.ts';
import { dig, listAt } from '../../../core/json.ts';
import { survivesPruning } from '../../../drift/upgrade/changes.ts';
import type { Upgrade } from '../../../drift/upgrade/gather.ts';
import { groupKind, type KubeObject, refOf } from '../../../manifest/object.ts';
import type { Problem } from '../model.ts';

const LOSSES = new Map([
  ['CustomResourceDefinition.apiextensions.k8s.io', 'every resource of its kind'],
  ['Namespace', 'everything in it'],
  ['PersistentVolumeClaim', 'the data in its volume'],
  ['PersistentVolume', 'the data in it'],
]);

/** What goes with this object when it is deleted, if that is data. */
export function lossFrom(object: KubeObject): string | undefined {
  const ownsClaims = dig(object, 'spec', 'persistentVolumeClaimRetentionPolicy', 'whenDeleted') === 'Delete';
  return ownsClaims && listAt(object, 'spec', 'volumeClaimTemplates').length > 0
    ? 'its claims'
    : LOSSES.get(groupKind(object));
}

/** An object that could not be read counts as one that exists. `replacedHooks` are deleted before they run again. */
export function findDataLoss({ dropped, crds }: Upgrade, replacedHooks: Observed[]): Problem[] {
  const doomed = [...dropped.filter(({ live }) => !live || !survivesPruning(live)), ...replacedHooks];
  return doomed.flatMap((entry): Problem[] => {
    const { object, live, error } = entry;
    const loss = lossFrom(live ?? object);
    if (!loss || !(live || error)) return [];
    const isHook = replacedHooks.includes(entry);
    const moved = crds.some((crd) => crd.kind === object.kind && crd.metadata.name === object.metadata.name);
    const why = isHook
      ? 'it is a hook that Helm makes anew'
      : moved
        ? 'it moved from templates/ to crds/'
        : 'the chart no longer has it';
    const keeping = isHook
      ? 'to keep it, pass --no-hooks'
      : 'to keep it, annotate the live object with helm.sh/resource-policy=keep';
    return [
      {
        id: 'data-loss',
        object: refOf(object),
        message: `${why}, so Helm would delete it, and with it ${loss}`,
        remedy: `${keeping}; to delete it, pass --allow-data-loss`,
      },
    ];
  });
}
