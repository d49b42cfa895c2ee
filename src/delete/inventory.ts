// Reads all that a delete has to decide on: the objects of every revision, the claims, the matches of --sweep, and the
// contents of CRDs and Namespaces.
import { confirmUnserved, isCustom } from '../cluster/absence.ts';
import { isForbidden, unless } from '../cluster/api-error.ts';
import { CLAIMS, NAMESPACES, VOLUMES } from '../cluster/resource.ts';
import { cached, once, unique } from '../core/collections.ts';
import { orUserError } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import { claimPrefixesOf, isClaimOfStatefulSet, isCrd, isReclaimed } from '../manifest/kinds.ts';
import { belongsTo, MANAGED_BY_LABEL, type ReleaseName } from '../manifest/marks.ts';
import { byObject, groupKind, identityOf, type KubeObject, nameOf, placeObject, refOf } from '../manifest/object.ts';
import { type Listing, listedObjects, listingsOf, type StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import { OURS, ownershipByMarks } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { Cascade, hasOwners, isCrdOrNamespace, needingDisowning } from '../risk/cascade.ts';
import { boundClaimOf } from '../risk/needs/graph.ts';
import { survey } from '../survey/survey.ts';
import {
  type AddCandidate,
  candidateAdder,
  candidatesToDelete,
  candidatesToKeep,
  objectsToDelete,
  reasonToStay,
  subjectOfInventory,
} from './candidates.ts';
import type { Candidate, DeleteOptions, Inventory } from './model.ts';
import { addSweeps } from './sweep.ts';

/** One release's records, and the other releases that go in this run. */
export interface DeleteSubject {
  stores: Release[];
  leaving: ReleaseName[];
}

export async function takeInventories(
  snapshot: Snapshot,
  subjects: DeleteSubject[],
  options: DeleteOptions,
): Promise<Inventory[]> {
  const inventories = await Promise.all(subjects.map((subject) => takeInventory(snapshot, subject, options)));
  // An object that one release deletes anyway is not lost with another release's CRD or Namespace.
  const going = once(() => inventories.flatMap((inventory) => objectsToDelete(inventory, options)));
  for (const inventory of inventories) {
    await markCollected(snapshot, inventory, going, options);
    await markHeldVolumes(snapshot, inventory, going, options);
    await addContents(snapshot, inventory, going, options);
  }
  return inventories;
}

const disownedIn = ({ candidates }: Inventory) =>
  [...candidates.values()].flatMap(({ live, isDisowned }) => (isDisowned && live) || []);

/** Finds the objects that the delete leaves, and whose owners or claim go. */
async function markCollected(
  snapshot: Snapshot,
  inventory: Inventory,
  going: () => KubeObject[],
  options: DeleteOptions,
): Promise<void> {
  const owned = candidatesToKeep(inventory, options).flatMap(({ live, object, ownership }) =>
    live && (hasOwners(live) || isReclaimed(live))
      ? { live, ownership, candidate: inventory.candidates.get(identityOf(object)) as Candidate }
      : [],
  );
  if (owned.length === 0) return;
  const kept = owned.flatMap(({ live, ownership: { policy, verdict } }) =>
    policy && hasOwners(live) && verdict !== 'other-release' && !options.optIns.includes('kept') ? live : [],
  );
  const marks = await survey(snapshot, subjectOfInventory(inventory), (surroundings) => {
    const disowned = new Set(needingDisowning(kept, objectsToDelete(inventory, options), surroundings));
    const cascade = new Cascade(going(), surroundings, [...disowned]);
    return owned.map(({ live }) => {
      const fate = cascade.fateOf(live);
      const claim = isReclaimed(live) ? boundClaimOf(live, surroundings) : undefined;
      const reclaimedWith = claim && cascade.isRemoved(claim) ? claim : undefined;
      return { isDisowned: disowned.has(live), collectedWith: fate.is === 'collected' ? fate.with : reclaimedWith };
    });
  });
  for (const [index, { candidate }] of owned.entries()) Object.assign(candidate, marks[index]);
}

/** A deleted volume stays Terminating for as long as its claim exists, and then goes with its data. */
async function markHeldVolumes(
  snapshot: Snapshot,
  inventory: Inventory,
  going: () => KubeObject[],
  options: DeleteOptions,
): Promise<void> {
  const volumes = candidatesToDelete(inventory, options).filter(({ object }) => groupKind(object) === VOLUMES.kind);
  if (volumes.length === 0) return;
  const holders = await survey(snapshot, subjectOfInventory(inventory), (surroundings) => {
    const cascade = new Cascade(going(), surroundings, disownedIn(inventory));
    return volumes.map(({ live }): Candidate['heldBy'] => {
      const claim = live && boundClaimOf(live, surroundings);
      if (!claim || claim.metadata.deletionTimestamp || cascade.isDeleted(claim) || cascade.isDependant(claim, false))
        return undefined;
      if (cascade.holderOf(claim)) return 'namespace';
      const candidate = inventory.candidates.get(identityOf(claim));
      const optIn = candidate && reasonToStay(candidate, inventory, options)?.optIn;
      return { name: nameOf(claim, inventory.release.namespace), optIn };
    });
  });
  for (const [index, volume] of volumes.entries()) volume.heldBy = holders[index];
}

/** The inventory of a release that has no records. They may have gone with a Namespace that is still terminating. */
export async function inventoryOfAbsent({ cluster }: Snapshot, release: ReleaseName): Promise<Inventory> {
  const namespaces = (await unless(
    isForbidden,
    cluster.list(NAMESPACES, '', { labelSelector: `${MANAGED_BY_LABEL}=Helm` }),
  )) ?? [await unless(isForbidden, cluster.get(NAMESPACES, '', release.namespace))];
  const terminating = namespaces.flatMap((live): Candidate[] =>
    live?.metadata.deletionTimestamp && belongsTo(live, release)
      ? [{ object: live, resource: NAMESPACES, live, origin: 'manifest', ownership: OURS, note: 'still terminating' }]
      : [],
  );
  const history = { revisions: [], unreadable: [] };
  return {
    release,
    stores: [],
    history,
    candidates: byObject(terminating),
    ownedClaims: [],
    unlistedClaims: [],
    warnings: [],
  };
}

async function takeInventory(
  snapshot: Snapshot,
  { stores, leaving }: DeleteSubject,
  options: DeleteOptions,
): Promise<Inventory> {
  const { name, namespace } = stores[0] as Release;
  const histories = await Promise.all(stores.map((store) => snapshot.history(store, store.records)));
  const inventory: Inventory = {
    release: { name, namespace },
    stores,
    // Where both generations hold a release, Helm 2's revisions are the older ones.
    history: {
      revisions: histories.toReversed().flatMap(({ revisions }) => revisions),
      unreadable: histories.flatMap(({ unreadable }) => unreadable),
    },
    activeRevision: histories
      .map(({ revisions }) => revisions.at(-1))
      .find((newest) => newest && newest.progress.status !== 'uninstalled'),
    candidates: new Map(),
    ownedClaims: [],
    unlistedClaims: [],
    warnings: [],
  };
  const addCandidate = candidateAdder(snapshot, inventory, leaving, options);
  await addListed(snapshot, inventory, addCandidate);
  await addClaims(snapshot, inventory, addCandidate, options);
  await addSweeps(snapshot, inventory, addCandidate, options);
  return inventory;
}

async function addListed(
  snapshot: Snapshot,
  { release, history, activeRevision }: Inventory,
  addCandidate: AddCandidate,
): Promise<void> {
  const listings = history.revisions.flatMap((revision) => listingsOf(revision));
  const unserved = new Map<string, Promise<string | undefined>>();
  const errorUnlessUnserved = (object: KubeObject) =>
    cached(
      unserved,
      groupKind(object),
      async () => (await orUserError(confirmUnserved(snapshot.cluster, object)))?.message,
    );
  for (const entry of await snapshot.observe(await listedObjects(snapshot.cluster, listings, release.namespace))) {
    const { object, resource, live } = entry;
    const latest = entry.listings.at(-1) as Listing;
    const error = entry.error ?? (resource ? undefined : await errorUnlessUnserved(object));
    if (!live && !error && (latest.origin !== 'manifest' || latest.source?.endedBy)) continue;
    const note = resource || error ? noteOn(latest, activeRevision) : 'its kind is no longer served';
    await addCandidate(
      { object, resource, live, origin: latest.origin, note, error: error && snapshot.masker.text(error) },
      entry.listings,
    );
  }
}

function noteOn({ origin, hook, source }: Listing, activeRevision: StoredRevision | undefined): string | undefined {
  if (hook) return `made by a ${hook.events.join(', ')} hook`;
  if (origin === 'crds') return "from the chart's crds/";
  if (!activeRevision || !source || source === activeRevision) return undefined;
  return `left by ${source.record.storage === 'helm2' ? 'Helm 2 ' : ''}revision ${source.record.revision}`;
}

/**
 * Adds the PersistentVolumeClaims that no manifest lists: those of StatefulSets, and those that an operator created.
 */
async function addClaims(
  snapshot: Snapshot,
  inventory: Inventory,
  addCandidate: AddCandidate,
  options: DeleteOptions,
): Promise<void> {
  const { release, history, candidates } = inventory;
  const going = candidatesToDelete(inventory, options).map(({ object }) => object);
  const everySet = history.revisions.flatMap(({ objects, release }) =>
    objects
      .filter((object) => claimPrefixesOf(object).length > 0 && object.metadata.name)
      .map((object) => placeObject(object, true, release.namespace)),
  );
  const { claims, unlisted } = await survey(snapshot, subjectOfInventory(inventory), (surroundings) => {
    const cascade = new Cascade(going, surroundings);
    // The claims of a StatefulSet that is not deleted are still in use.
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
          set: sets.find((set) => isClaimOfStatefulSet(claim, set)),
        })),
    };
  });
  inventory.unlistedClaims.push(...unlisted);
  for (const { claim, isOwned, set } of claims) {
    if (isOwned) inventory.ownedClaims.push(claim);
    else if (set)
      await addCandidate({
        object: claim,
        resource: CLAIMS,
        live: claim,
        origin: 'claim',
        note: `claim of ${nameOf(set, release.namespace)}`,
      });
  }
}

/**
 * Adds the custom resources that no record lists, and that must be deleted while their operator still runs. `alongside`
 * are the objects that the other releases of this run delete.
 */
async function addContents(
  snapshot: Snapshot,
  inventory: Inventory,
  alongside: () => KubeObject[],
  options: DeleteOptions,
): Promise<void> {
  const { release, activeRevision, candidates, warnings } = inventory;
  const going = candidatesToDelete(inventory, options);
  const holders = going.flatMap(({ live }) => (live && isCrdOrNamespace(live) ? live : []));
  // A CRD that is kept may still have resources that are owned by the release's objects.
  const stayingCrds = candidatesToKeep(inventory, options).flatMap(({ live, optIn }) =>
    live && isCrd(live) && optIn ? live : [],
  );
  if (holders.length + stayingCrds.length === 0) return;

  const { held, left } = await survey(snapshot, subjectOfInventory(inventory), (surroundings) => {
    const cascade = new Cascade(
      [...going.map(({ object }) => object), ...alongside()],
      surroundings,
      disownedIn(inventory),
    );
    const contentsOf = (holder: KubeObject, orOrphaned: boolean) =>
      cascade
        .contentsOf(holder)
        .found.filter(({ live }) => isCustom(live))
        .map(
          ({ resource, live }): Candidate =>
            cascade.isDependant(live, orOrphaned)
              ? {
                  object: live,
                  resource,
                  live,
                  origin: 'dependant',
                  ownership: OURS,
                  note: 'owned by an object of the release',
                }
              : {
                  object: live,
                  resource,
                  live,
                  origin: 'content',
                  ownership: ownershipByMarks(live, release),
                  note: "not the release's, but in its CRD or Namespace",
                },
        );
    return {
      held: holders.flatMap((holder) => contentsOf(holder, true)),
      // An orphan counts as the release's only in a resumed delete, whose earlier run may have removed its owner.
      left: stayingCrds.map((crd) => ({
        crd,
        contents: contentsOf(crd, activeRevision?.progress.passed !== undefined),
      })),
    };
  });

  for (const { crd, contents } of left) {
    const stranded = contents.filter(
      ({ origin, object }) => origin === 'content' && object.metadata.finalizers?.length,
    );
    const names = someOf(
      stranded.map(({ object }) => nameOf(object, release.namespace)),
      10,
    );
    if (names)
      warnings.push(`if this release runs the operator of ${nameOf(crd)}, nothing will be left to finalize ${names}`);
  }
  const isFromHook = ({ object }: Candidate) => candidates.get(identityOf(object))?.ownership.verdict === 'hook';
  const early = [
    ...held.filter(
      (candidate) => !isFromHook(candidate) && (candidate.origin === 'dependant' || options.allowDataLoss),
    ),
    ...left
      .flatMap(({ contents }) => contents)
      .filter(({ object, origin }) => origin === 'dependant' && !candidates.has(identityOf(object))),
  ];
  for (const candidate of early) candidates.set(identityOf(candidate.object), candidate);
}
