import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf } from '../manifest/object.ts';
import { uninstallPolicyOf } from '../manifest/resource-policy.ts';
import type { Listing } from '../release/history.ts';
import { OURS, ownershipOf } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Candidate, DeleteOptions, Inventory } from './model.ts';
import { reasonToStay } from './staying.ts';

/** Finds out whose an object is, and enters it in the inventory. */
export type Consider = (found: Omit<Candidate, 'ownership'>, listings?: Listing[]) => Promise<void>;

export function considerer(
  snapshot: Snapshot,
  inventory: Inventory,
  leaving: ReleaseName[],
  options: DeleteOptions,
): Consider {
  const { release, candidates } = inventory;
  return async (found, listings = []) => {
    const { object, live } = found;
    // Of an object that could not be read, only the manifest's policy is known.
    const candidate = {
      ...found,
      ownership: live
        ? ownershipOf(live, release, { listings, others: [] })
        : { ...OURS, policy: uninstallPolicyOf(object) },
    };
    // Other releases' records are read only for an object that would otherwise go.
    if (live && !reasonToStay(candidate, inventory, options))
      candidate.ownership = await snapshot.ownership(live, release, listings, leaving);
    candidates.set(identityOf(object), candidate);
  };
}
