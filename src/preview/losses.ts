// What Helm destroys when it writes a manifest.
import type { Observed } from '../cluster/live-objects.ts';
import { shapeOf } from '../compare/builtin-shapes.ts';
import { findChanges } from '../compare/changes.ts';
import { areControllers, isPlaceholder, isReplicaCount } from '../compare/expected.ts';
import { installersOf, managersOf } from '../compare/managed-fields.ts';
import { someOf } from '../core/text.ts';
import { formatPath, PathSet } from '../manifest/field-path.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import { hasMarks, MANAGED_BY_LABEL } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { refOf } from '../manifest/object.ts';
import { keepPolicyOf } from '../manifest/resource-policy.ts';
import type { Loss } from '../release/loss.ts';
import type { Ownership } from '../release/ownership.ts';
import { isReleases, ownershipOf } from '../release/ownership.ts';
import type { Upgrade, UpgradeTarget } from './model.ts';
import { RECREATE } from './prediction/remedies.ts';

export const TAKE_OWNERSHIP = '--take-ownership';
const KEEP_IT = 'to keep it, annotate the live object with helm.sh/resource-policy=keep';

export function lossesInManifest(upgrade: Upgrade): Loss[] {
  return [
    ...upgrade.targets.flatMap((target) => [
      ...overwritten(target, upgrade),
      ...erased(target, upgrade),
      ...recreated(target),
    ]),
    ...upgrade.dropped.flatMap((entry) => pruned(entry, upgrade)),
  ];
}

/** A StatefulSet lets go of its claims first. */
function recreated({ object, live, isRecreated }: UpgradeTarget): Loss[] {
  const data = live && isRecreated && live.kind !== 'StatefulSet' && dataHeldBy(live);
  return data
    ? [
        {
          object: refOf(object),
          message: `making it anew destroys ${data}`,
          avoid: `to keep that, leave out ${RECREATE}`,
        },
      ]
    : [];
}

export function ownershipIn(
  { request, inspection }: Upgrade,
  live: KubeObject,
  recorded: KubeObject | undefined,
): Ownership {
  return ownershipOf(live, request, {
    listings: recorded && [{ object: recorded, origin: 'manifest', source: inspection?.current }],
  });
}

/** Helm checks only objects that are new to the release. It would take back one that has changed hands. */
function overwritten({ object, live, recorded }: UpgradeTarget, upgrade: Upgrade): Loss[] {
  if (!live) return [];
  const found = ownershipIn(upgrade, live, recorded);
  const lacksLabel = !recorded && isReleases(found) && !hasMarks(live, upgrade.request);
  const ownership: Ownership = lacksLabel
    ? { verdict: 'unknown', reason: `lacks the label ${MANAGED_BY_LABEL}=Helm` }
    : found;
  return [
    {
      object: refOf(object),
      message: 'it already exists, and',
      ownership,
      flag: TAKE_OWNERSHIP,
      avoid: 'rename or remove one of the two',
    },
  ];
}

/** `--force-replace` sends the chart's object whole, without what controllers have put there. */
function erased(
  { object, live, recorded = object, isRecreated }: UpgradeTarget,
  { method, inspection }: Upgrade,
): Loss[] {
  if (!live || (method.kind !== 'replace' && !isRecreated)) return [];
  const unrecorded = new PathSet(findChanges(recorded, live, 'second'));
  const installers = installersOf(live, inspection?.release.storage ?? 'helm3');
  const lost = findChanges(object, live, 'second').flatMap((change) => {
    const isFilledIn = change.change === 'added' || (change.change === 'modified' && isPlaceholder(change.from));
    // These two come back by themselves.
    const isDerived = isReplicaCount(change, shapeOf(object)) || (change.path[0] === 'rules' && object.aggregationRule);
    const managers = isFilledIn && !isDerived && unrecorded.overlaps(change.path) ? managersOf(live, change.path) : [];
    return areControllers(managers, installers) ? `${formatPath(change.path)} (${managers[0]?.manager})` : [];
  });
  const message = `replacing it erases what a controller put there, and no record holds: ${someOf(lost, 10)}`;
  return lost.length > 0
    ? [
        {
          object: refOf(object),
          message,
          avoid: `to keep that, leave out ${isRecreated ? RECREATE : '--force-replace'}`,
        },
      ]
    : [];
}

/** An object that could not be read counts as one that exists. */
function pruned({ object, live, error }: Observed, upgrade: Upgrade): Loss[] {
  if (live ? keepPolicyOf(live) : !error) return [];
  const moved = upgrade.crds.some((crd) => crd.kind === object.kind && crd.metadata.name === object.metadata.name);
  const cause = `${moved ? 'it moved from templates/ to crds/' : 'the chart no longer has it'}, so Helm would delete it`;
  const data = dataHeldBy(live ?? object);
  const loss = { object: refOf(object), avoid: KEEP_IT };
  return [
    ...(live ? [{ ...loss, message: `${cause}, but it now`, ownership: ownershipIn(upgrade, live, object) }] : []),
    ...(data ? [{ ...loss, message: `${cause}, and with it ${data}` }] : []),
  ];
}
