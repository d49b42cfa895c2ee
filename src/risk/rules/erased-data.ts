// Finds data that is lost although its object stays.
import { shapeOf } from '../../compare/builtin-shapes.ts';
import { findChanges } from '../../compare/changes.ts';
import { areControllers, isPlaceholder, isReplicaCount } from '../../compare/expected.ts';
import { installersOf, managersOf } from '../../compare/managed-fields.ts';
import { jsonEqual, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import { PathSet } from '../../manifest/field-path.ts';
import { dataHeldBy } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, placeObject, refOf } from '../../manifest/object.ts';
import { removalOf } from '../../manifest/removed-apis.ts';
import { Cascade } from '../cascade.ts';
import type { Effect } from '../effect.ts';
import { boundClaimOf } from '../needs/graph.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Surroundings } from '../surroundings.ts';
import { NEEDS_ALLOW_DATA_LOSS } from './deleted-data.ts';

export function findErasedData({ effects, surroundings }: RuleContext): Risk[] {
  return effects.flatMap((effect) => [
    ...controllersFields(effect, surroundings),
    ...releasedDisk(effect),
    ...unboundVolume(effect, surroundings),
    ...absentOwners(effect, surroundings),
    ...recordContent(effect, surroundings),
  ]);
}

const CONTROLLERS_FIELDS: Cause<{ fields: { path: FieldPath; manager?: string }[]; isRecreated: boolean }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  isSaved: () => true,
  message: ({ fields }, wording) =>
    `replacing it erases what a controller put there, and no record holds: ${wording.some(fields.map(({ path, manager }) => `${wording.masker.path(path)} (${manager})`))}`,
  remedy: ({ isRecreated }, { deployer }) =>
    `to keep that, leave out ${deployer ? 'force' : isRecreated ? '--recreate' : '--force-replace'}`,
};

/** A replacement sends the chart's object whole, and so erases the fields that controllers filled in. */
function controllersFields({ action, object, before, origin }: Effect, surroundings: Surroundings): Risk[] {
  if (!before || origin !== 'manifest' || (action !== 'replace' && action !== 'recreate')) return [];
  const listing = surroundings.listingsOf(before).at(-1);
  const unrecorded = new PathSet(findChanges(listing?.object ?? object, before, 'second'));
  const installers = installersOf(before, listing?.source?.record.storage ?? 'helm3');
  const fields = findChanges(object, before, 'second').flatMap((change) => {
    const { path } = change;
    const isFilledIn = change.change === 'added' || (change.change === 'modified' && isPlaceholder(change.from));
    // Replica counts and aggregated rules come back by themselves.
    const isDerived = isReplicaCount(change, shapeOf(object)) || (path[0] === 'rules' && object.aggregationRule);
    const managers = isFilledIn && !isDerived && unrecorded.overlaps(path) ? managersOf(before, path) : [];
    return areControllers(managers, installers) ? { path, manager: managers[0]?.manager } : [];
  });
  const facts = { fields, paths: fields.map(({ path }) => path), isRecreated: action === 'recreate' };
  return fields.length > 0 ? [riskOf(CONTROLLERS_FIELDS, object, facts)] : [];
}

const RECLAIM_POLICY = ['spec', 'persistentVolumeReclaimPolicy'];

const RELEASED_DISK: Cause<{ policy: string }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ policy }) =>
    `its claim is gone, so under the reclaim policy ${policy} Kubernetes destroys its disk at once`,
  remedy: () => 'keep the policy Retain',
};

function releasedDisk({ before, after }: Effect): Risk[] {
  if (!before || !after || groupKind(before) !== 'PersistentVolume') return [];
  const [was, policy = 'Retain'] = [before, after].map((side) => stringAt(side, ...RECLAIM_POLICY));
  const isReleased = ['Released', 'Failed'].includes(stringAt(before, 'status', 'phase') ?? '');
  return isReleased && policy !== was && policy !== 'Retain'
    ? [riskOf(RELEASED_DISK, before, { policy, paths: [RECLAIM_POLICY], related: [before] })]
    : [];
}

const VOLUME_UNBOUND: Cause<{ claim: KubeObject }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ claim }, wording) =>
    `it is bound to ${wording.name(claim)}, and with another claimRef Kubernetes reclaims its disk or gives it to another claim`,
  remedy: () => 'keep the claimRef that it has',
};

function unboundVolume({ action, before, after }: Effect, surroundings: Surroundings): Risk[] {
  const claimRefOf = (volume: KubeObject) =>
    ['namespace', 'name'].map((key) => stringAt(volume.spec, 'claimRef', key)).join();
  // A volume that is made anew is judged as a deletion.
  if (!before || !after || action === 'recreate' || claimRefOf(before) === claimRefOf(after)) return [];
  const claim = boundClaimOf(before, surroundings);
  return claim ? [riskOf(VOLUME_UNBOUND, before, { claim, paths: [['spec', 'claimRef']], related: [before] })] : [];
}

const OWNER_ABSENT = {
  message: () => 'none of its new ownerReferences names an object that exists, so the garbage collector deletes it',
  remedy: () => 'leave them out; an owner must have that uid, and be in the same namespace',
};
const DATA_COLLECTED: Cause<object> = { ...NEEDS_ALLOW_DATA_LOSS, ...OWNER_ABSENT };
const OBJECT_COLLECTED: Cause<object> = { id: 'unexpected', isLoss: true, ...OWNER_ABSENT };

function absentOwners({ before, after }: Effect, surroundings: Surroundings): Risk[] {
  const owners = after?.metadata.ownerReferences;
  if (!before || !after || !owners?.length || jsonEqual(owners, before.metadata.ownerReferences)) return [];
  if (new Cascade([], surroundings).fateOf(after).is !== 'orphaned') return [];
  const facts = { paths: [['metadata', 'ownerReferences']], related: [before] };
  return [riskOf(dataHeldBy(before) ? DATA_COLLECTED : OBJECT_COLLECTED, before, facts)];
}

const RECORD_CONTENT: Cause<{ related: KubeObject[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ related }, wording) =>
    `Helm cannot work from this record while it lists ${wording.names(related)}, whose kind is not served; taking that out erases the only copy`,
  remedy: () => 'install the CRD again',
};

function recordContent({ object, listed }: Effect, surroundings: Surroundings): Risk[] {
  if (!listed) return [];
  const place = (written: KubeObject) => placeObject(written, true, surroundings.release.namespace);
  const kept = new Set(listed.after.map(place).map(identityOf));
  const related = listed.before.map(place).filter(
    // An object of a kind that Kubernetes has removed can never be applied again, so dropping it loses nothing.
    (dropped) => !kept.has(identityOf(dropped)) && !removalOf(dropped) && !surroundings.get(refOf(dropped)).found,
  );
  return related.length > 0 ? [riskOf(RECORD_CONTENT, object, { related })] : [];
}
