// The claims that no manifest lists: those of StatefulSets, and those that an operator made.
import { isCustom } from '../cluster/absence.ts';
import { CLAIMS } from '../cluster/resource.ts';
import { unique } from '../core/collections.ts';
import { claimPrefixesOf, isClaimOfSet } from '../manifest/kinds.ts';
import { identityOf, nameOf, placeObject, refOf } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { Cascade } from '../risk/cascade.ts';
import { survey } from '../survey/survey.ts';
import type { Consider } from './candidates.ts';
import type { DeleteOptions, Inventory } from './model.ts';
import { goingIn, subjectOfInventory } from './staying.ts';

export async function addClaims(
  snapshot: Snapshot,
  inventory: Inventory,
  consider: Consider,
  options: DeleteOptions,
): Promise<void> {
  const { release, history, candidates } = inventory;
  const going = goingIn(inventory, options).map(({ object }) => object);
  const everySet = history.revisions.flatMap(({ objects, release }) =>
    objects
      .filter((object) => claimPrefixesOf(object).length > 0 && object.metadata.name)
      .map((object) => placeObject(object, true, release.namespace)),
  );
  const { claims, unlisted } = await survey(snapshot, subjectOfInventory(inventory), (surroundings) => {
    const cascade = new Cascade(going, surroundings);
    // The claims of a StatefulSet that lives on are still in use.
    const sets = everySet.filter((set) => {
      const { found, unread } = cascade.isDeleted(set)
        ? { found: undefined, unread: undefined }
        : surroundings.get(refOf(set));
      return !found && !unread;
    });
    const namespaces = unique(
      [...sets, ...going.filter(isCustom)].map(({ metadata }) => metadata.namespace ?? release.namespace),
    );
    const lists = namespaces.map((namespace) => ({
      namespace,
      ...surroundings.list(CLAIMS, namespace, { metadataOnly: true }),
    }));
    return {
      unlisted: lists.flatMap(({ namespace, unread }) => (unread ? namespace : [])),
      claims: lists
        .flatMap(({ found }) => found.filter((claim) => !candidates.has(identityOf(claim))))
        .map((claim) => ({
          claim,
          isOwned: cascade.isDependant(claim, false),
          set: sets.find((set) => isClaimOfSet(claim, set)),
        })),
    };
  });
  inventory.unlistedClaims.push(...unlisted);
  for (const { claim, isOwned, set } of claims) {
    if (isOwned) inventory.ownedClaims.push(claim);
    else if (set)
      await consider({
        object: claim,
        resource: CLAIMS,
        live: claim,
        origin: 'claim',
        note: `claim of ${nameOf(set, release.namespace)}`,
      });
  }
}
