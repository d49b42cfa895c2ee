// What the stored revisions of a release say that it made.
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
  /** The record of the later revision, or the uninstall, after which its objects were no longer its own. */
  endedBy?: StoredRecord;
}

export interface History {
  /** Oldest first. */
  revisions: StoredRevision[];
  unreadable: { record: StoredRecord; problem: string }[];
}

/** One mention of an object. */
export interface Listing {
  object: KubeObject;
  origin: 'manifest' | 'hook' | 'crds';
  hook?: Hook;
  /** Absent for a render that is not stored yet. */
  source?: StoredRevision;
}

export interface ListedObject extends Located {
  /** The one that speaks for the object is the last. */
  listings: Listing[];
}

/** Helm takes charge of every object of a revision only once that has succeeded. */
export function hasFailed({ progress: { status } }: StoredRevision): boolean {
  return status === 'failed' || isPending(status);
}

/** `revisions` are those of one set of records, oldest first. */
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

/** Each named object once, with all that mentions it. `listings` are oldest first, Helm 2's before Helm 3's. */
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
    const listings = inOrderOfAuthority(group.map(({ listing }) => listing));
    const { listing: _listing, ...latest } = group.find(
      ({ listing }) => listing === listings.at(-1),
    ) as (typeof group)[number];
    return { ...latest, listings };
  });
}

/** The mentions of one object that count, with the one that speaks for it last. They are given oldest first. */
export function inOrderOfAuthority(listings: Listing[]): Listing[] {
  const newest = listings.at(-1);
  if (!newest) return [];
  const isOfNewestStore = ({ source }: Listing) => source?.record.storage === newest.source?.record.storage;
  const standing = listings.findLast(
    (listing) => listing.origin === 'manifest' && !listing.source?.endedBy && isOfNewestStore(listing),
  );
  const last = standing ?? newest;
  // What Helm 3 has dropped since a migration is no longer Helm 2's either.
  return [...listings.filter((listing) => listing !== last && (standing || isOfNewestStore(listing))), last];
}

/** By identity. Both scopes are noted, which spares discovery: a live object can match only the right one. */
export function indexListings(listings: Listing[], index = new Map<string, Listing[]>()): Map<string, Listing[]> {
  for (const listing of listings) {
    for (const namespaced of [true, false]) {
      const placed = placeObject(listing.object, namespaced, listing.source?.release.namespace ?? '');
      cached(index, identityOf(placed), () => []).push(listing);
    }
  }
  return index;
}

/** Helm calls a failed revision superseded once another follows it; only its description still tells. */
export function wasDeployed({ status, description }: Pick<Revision, 'status' | 'description'>): boolean {
  return (
    status === 'deployed' ||
    (status === 'superseded' &&
      !/^(Upgrade|Release|Rollback) ".*" failed|^Interrupted while|^Preparing upgrade|^Initial install underway/.test(
        description,
      ))
  );
}
