// Finds writes and deletions of objects that the release does not own.
import { indexBy } from '../../core/collections.ts';
import { jsonEqual } from '../../core/json.ts';
import { hasMarks, MANAGED_BY_LABEL } from '../../manifest/marks.ts';
import type { Listing } from '../../release/history.ts';
import type { Ownership } from '../../release/ownership.ts';
import { isOwnedByRelease } from '../../release/ownership.ts';
import { canLeaveOut } from '../consent.ts';
import type { Effect } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Surroundings } from '../surroundings.ts';
import { whyHelmDeletes } from './deleted-data.ts';

const isRemoval = ({ action, origin }: Effect) => action === 'delete' && origin !== 'hook';

/** Whether one of our own writes removes the object's owner references, and nothing else. */
function onlyDisowns({ origin, before, after }: Effect): boolean {
  if (origin || !before || !after) return false;
  const { ownerReferences, ...metadata } = before.metadata;
  return ownerReferences !== undefined && jsonEqual({ ...before, metadata }, after);
}

const NOT_OWNED: Cause<{ effect: Effect; ownership: Ownership }> = {
  id: 'not-owned',
  ruling({ effect, ownership: { verdict, isShared } }, consent, object) {
    // A CRD of crds/ has no marks, and several releases may ship it.
    const isUnclaimed = verdict === 'nobody' || verdict === 'unknown' || (isShared && effect.origin === 'crds');
    return isUnclaimed && consent.picks?.(object) && !canLeaveOut(consent.command) ? 'note' : undefined;
  },
  flag({ effect, ownership: { verdict } }, command) {
    if (!isRemoval(effect)) return '--take-ownership';
    if (command !== 'delete' || verdict === 'other-release') return undefined;
    return verdict === 'kept' ? '--delete-kept' : '--delete-unmarked';
  },
  isSaved: ({ effect }) => !isRemoval(effect),
  message({ effect, ownership: { reason } }) {
    const { action, origin, hook } = effect;
    if (hook) return `Helm would replace it for a ${hook.events.join(', ')} hook, but it ${reason}`;
    if (origin === 'crds') return `the chart's crds/ would be written over it, and it ${reason}`;
    if (action !== 'delete') return `${origin ? 'it already exists, and' : 'it'} ${reason}`;
    return origin ? `${whyHelmDeletes(effect)}, but it now ${reason}` : `it would be deleted, but it ${reason}`;
  },
  remedy({ effect: { action, origin, isUninstall } }, wording) {
    if (isUninstall) return undefined;
    if (origin === 'hook') return eitherOf('rename one of the two', wording.pass('--no-hooks'));
    if (origin === 'crds')
      return (
        wording.pass('--skip-crds') && `to leave it as it is, ${wording.pass('--skip-crds')} and no --upgrade-crds`
      );
    if (action === 'delete') return origin ? wording.keepIt() : 'delete it by hand if it is to go';
    return origin ? 'rename one of the two' : 'leave it';
  },
};

export function findUnownedObjects({ effects, surroundings, cascade }: RuleContext): Risk[] {
  const risks = effects.flatMap((effect) => {
    const { before, origin } = effect;
    if (!before) return [];
    const ownership = ownershipFor(effect, surroundings);
    // If Helm itself prunes an object with a keep policy, `protections.ts` reports that.
    const overrulesPolicy = ownership.verdict === 'kept' && isRemoval(effect) && !origin;
    if (isOwnedByRelease(ownership) && !overrulesPolicy) return [];
    // The very owner that goes puts a dropped object in doubt, and without this write the object would go with it.
    if (ownership.verdict === 'unknown' && ownership.policy && onlyDisowns(effect)) return [];
    // An object that goes anyway with its owner, CRD or Namespace is reported by `deleted-data.ts`, whoever owns it.
    const goesAnyway = isRemoval(effect) && (cascade.holderOf(before) || cascade.isDependant(before, true));
    return goesAnyway ? [] : riskOf(NOT_OWNED, before, { effect, ownership });
  });
  return [...indexBy(risks.toReversed(), ({ object }) => JSON.stringify(object)).values()].reverse();
}

function ownershipFor({ object, before = object, origin, hook }: Effect, surroundings: Surroundings): Ownership {
  const coming: Listing | undefined = origin === 'hook' || origin === 'crds' ? { object, origin, hook } : undefined;
  const found = surroundings.ownershipOf(before, coming);
  const isAdopted =
    origin === 'manifest' && !surroundings.listingsOf(before).some((listing) => listing.origin === 'manifest');
  // Helm adopts an object only if it has the managed-by label and both release annotations.
  return isAdopted && isOwnedByRelease(found) && !hasMarks(before, surroundings.release)
    ? { verdict: 'unknown', reason: `lacks the label ${MANAGED_BY_LABEL}=Helm` }
    : found;
}
