// The stored revisions of a release, and the objects that they list.
import type { Cluster } from '../cluster/cluster.ts';
import type { Located } from '../cluster/live-objects.ts';
import { locate } from '../cluster/live-objects.ts';
import { cached, groupBy } from '../core/collections.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, placeObject } from '../manifest/object.ts';
import type { DeleteProgress } from './delete-progress.ts';
import type { Hook, Revision, StoredRecord } from './model.ts';
import { isPending } from './model.ts';
import type { Contents } from './revision.ts';

export interface StoredRevision extends Contents {
  record: StoredRecord;
  revision: Revision;
  /** The release, in the namespace that this revision wrote to. */
  release: ReleaseName;
  progress: DeleteProgress;
  /** The later successful revision, or the uninstall, that ended this one. */
  endedBy?: StoredRecord;
}

export interface History {
  /** Oldest first. */
  revisions: StoredRevision[];
  unreadable: { record: StoredRecord; problem: string }[];
}

/** One appearance of an object in a revision: in its manifest, among its hooks or in `crds/`. */
export interface Listing {
  object: KubeObject;
  origin: 'manifest' | 'hook' | 'crds';
  hook?: Hook;
  /** The revision that lists the object. Absent for a render that is not stored yet. */
  source?: StoredRevision;
}

export interface ListedObject extends Located {
  /** The last listing is the authoritative one. */
  listings: Listing[];
}

/** Whether the revision failed or never finished. Helm may then not have created all of its objects. */
export function hasFailed({ progress: { status } }: StoredRevision): boolean {
  return status === 'failed' || isPending(status);
}

/** As `hasFailed`, and also where Helm has since marked the revision superseded. */
export const neverSucceeded = (stored: StoredRevision) =>
  hasFailed(stored) || (stored.progress.status === 'superseded' && !wasDeployed(stored.progress));

/** Sets `endedBy` on each revision. `revisions` come from one storage, oldest first. */
export function withSuccessors(revisions: StoredRevision[]): StoredRevision[] {
  let successor: StoredRecord | undefined;
  const newestFirst = revisions.toReversed().map((stored) => {
    const endedBy = successor ?? (stored.progress.status === 'uninstalled' ? stored.record : undefined);
    if (!hasFailed(stored)) successor = stored.record;
    return { ...stored, endedBy };
  });
  return newestFirst.reverse();
}

export function listingsOf(source: StoredRevision, withCrds = true): Listing[] {
  return [
    ...(withCrds ? source.crds() : []).map((object): Listing => ({ object, origin: 'crds', source })),
    ...source.hooks.map(
      (entry): Listing => ({ ...entry, origin: entry.hook.events.includes('crd-install') ? 'crds' : 'hook', source }),
    ),
    ...source.objects.map((object): Listing => ({ object, origin: 'manifest', source })),
  ];
}

/**
 * Groups listings by object, leaving out objects with no name. `listings` are oldest first, Helm 2's before Helm 3's.
 */
export async function listedObjects(cluster: Cluster, listings: Listing[], namespace: string): Promise<ListedObject[]> {
  const located = await Promise.all(
    listings
      .filter(({ object }) => object.metadata.name)
      .map(async (listing) => {
        const [found] = await locate(cluster, [listing.object], listing.source?.release.namespace ?? namespace);
        return { ...(found as Located), listing };
      }),
  );
  return [...groupBy(located, ({ object }) => identityOf(object)).values()].map((group) => {
    const listings = withAuthoritativeLast(group.map(({ listing }) => listing));
    const { listing: _listing, ...latest } = group.find(
      ({ listing }) => listing === listings.at(-1),
    ) as (typeof group)[number];
    return { ...latest, listings };
  });
}

/**
 * Takes the listings of one object, oldest first, and moves the authoritative one to the end. That is the one in a
 * manifest that is still in force, or else the newest.
 */
export function withAuthoritativeLast(listings: Listing[]): Listing[] {
  const newest = listings.at(-1);
  if (!newest) return [];
  const isOfNewestStore = ({ source }: Listing) => source?.record.storage === newest.source?.record.storage;
  const standing = listings.findLast(
    (listing) => listing.origin === 'manifest' && !listing.source?.endedBy && isOfNewestStore(listing),
  );
  const last = standing ?? newest;
  // If Helm 3 has dropped the object since a migration, Helm 2's listings no longer count either.
  return [...listings.filter((listing) => listing !== last && (standing || isOfNewestStore(listing))), last];
}

/**
 * Indexes listings by identity, each both as namespaced and as cluster-scoped. That needs no discovery, and a live
 * object can match only the right one.
 */
export function indexListings(listings: Listing[], index = new Map<string, Listing[]>()): Map<string, Listing[]> {
  for (const listing of listings) {
    for (const namespaced of [true, false]) {
      const placed = placeObject(listing.object, namespaced, listing.source?.release.namespace ?? '');
      cached(index, identityOf(placed), () => []).push(listing);
    }
  }
  return index;
}

/** Whether the revision ever succeeded. Helm can mark a failed one superseded, and then only its description tells. */
export function wasDeployed({ status, description }: Pick<Revision, 'status' | 'description'>): boolean {
  return (
    status === 'deployed' ||
    (status === 'superseded' &&
      !/^(Upgrade|Release|Rollback) ".*" failed|^Interrupted while|^Preparing upgrade|^Initial install underway/.test(
        description,
      ))
  );
}
