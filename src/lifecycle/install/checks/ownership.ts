import { survivesPruning } from '../../../drift/upgrade/changes.ts';
import type { Upgrade } from '../../../drift/upgrade/gather.ts';
import { belongsTo, claimedBy, MANAGED_BY_LABEL } from '../../../manifest/marks.ts';
import { labelOf, refOf } from '../../../manifest/object.ts';
import { releaseLabel } from '../../../release/model.ts';
import type { Problem } from '../model.ts';

/** Helm checks only objects that are new to the release. It would take back, or delete, one that has changed hands. */
export function findForeignObjects({ request, targets, dropped }: Upgrade, takeOwnership = false): Problem[] {
  const taken = targets.flatMap(({ object, live, recorded }): Problem[] => {
    if (!live || takeOwnership) return [];
    const owner = claimedBy(live);
    const isOurs = belongsTo(live, request);
    if (recorded ? isOurs || !owner : isOurs && labelOf(live, MANAGED_BY_LABEL) === 'Helm') return [];
    const whose = isOurs
      ? `lacks the label ${MANAGED_BY_LABEL}=Helm`
      : owner
        ? `belongs to release ${releaseLabel(owner)}`
        : 'belongs to no Helm release';
    return [
      {
        id: 'not-owned',
        object: refOf(object),
        message: `it already exists, and ${whose}`,
        remedy: 'rename or remove one of the two, or pass --take-ownership',
      },
    ];
  });
  const deleted = dropped.flatMap(({ object, live }): Problem[] => {
    const owner = live && claimedBy(live);
    if (!live || !owner || belongsTo(live, request) || survivesPruning(live)) return [];
    const message = `the chart no longer has it, so Helm would delete it, but it now belongs to release ${releaseLabel(owner)}`;
    return [
      {
        id: 'not-owned',
        object: refOf(object),
        message,
        remedy: 'annotate the live object with helm.sh/resource-policy=keep',
      },
    ];
  });
  return [...taken, ...deleted];
}
