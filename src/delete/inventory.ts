// Reads all that a delete has to decide on: what any revision lists, the claims, the sweeps, and what CRDs and
// Namespaces hold.
import { confirmUnserved } from '../cluster/absence.ts';
import { isForbidden, unless } from '../cluster/api-error.ts';
import { NAMESPACES } from '../cluster/resource.ts';
import { cached, once } from '../core/collections.ts';
import { orUserError } from '../core/errors.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { belongsTo, MANAGED_BY_LABEL } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, groupKind } from '../manifest/object.ts';
import type { Listing, StoredRevision } from '../release/history.ts';
import { listedObjects, listingsOf } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import { OURS } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Consider } from './candidates.ts';
import { considerer } from './candidates.ts';
import { addClaims } from './claims.ts';
import { addContents } from './contents.ts';
import type { Candidate, DeleteOptions, Inventory } from './model.ts';
import { objectsGoingIn } from './staying.ts';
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
  // What one of them deletes is not lost with another's CRD or Namespace.
  const going = once(() => inventories.flatMap((inventory) => objectsGoingIn(inventory, options)));
  for (const inventory of inventories) await addContents(snapshot, inventory, going, options);
  return inventories;
}

/** A Namespace that held the records takes them along, and may itself still be terminating. */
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
    leading: histories
      .map(({ revisions }) => revisions.at(-1))
      .find((newest) => newest && newest.progress.status !== 'uninstalled'),
    candidates: new Map(),
    ownedClaims: [],
    unlistedClaims: [],
    warnings: [],
  };
  const consider = considerer(snapshot, inventory, leaving, options);
  await addListed(snapshot, inventory, consider);
  await addClaims(snapshot, inventory, consider, options);
  await addSweeps(snapshot, inventory, consider, options);
  return inventory;
}

async function addListed(
  snapshot: Snapshot,
  { release, history, leading }: Inventory,
  consider: Consider,
): Promise<void> {
  const listings = history.revisions.flatMap((revision) => listingsOf(revision));
  const unserved = new Map<string, Promise<string | undefined>>();
  const doubtUnserved = (object: KubeObject) =>
    cached(
      unserved,
      groupKind(object),
      async () => (await orUserError(confirmUnserved(snapshot.cluster, object)))?.message,
    );
  for (const entry of await snapshot.observe(await listedObjects(snapshot.cluster, listings, release.namespace))) {
    const { object, resource, live } = entry;
    const latest = entry.listings.at(-1) as Listing;
    const error = entry.error ?? (resource ? undefined : await doubtUnserved(object));
    if (!live && !error && (latest.origin !== 'manifest' || latest.source?.endedBy)) continue;
    const note = resource || error ? noteOn(latest, leading) : 'its kind is no longer served';
    await consider(
      { object, resource, live, origin: latest.origin, note, error: error && snapshot.masker.text(error) },
      entry.listings,
    );
  }
}

function noteOn({ origin, hook, source }: Listing, leading: StoredRevision | undefined): string | undefined {
  if (hook) return `made by a ${hook.events.join(', ')} hook`;
  if (origin === 'crds') return "from the chart's crds/";
  if (!leading || !source || source === leading) return undefined;
  return `left by ${source.record.storage === 'helm2' ? 'Helm 2 ' : ''}revision ${source.record.revision}`;
}
