// What `assess` may know besides the effects. Every answer says what could not be read.
import type { ListOptions } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KindRef, KubeObject, ObjectRef } from '../manifest/object.ts';
import type { Listing, StoredRevision } from '../release/history.ts';
import type { Ownership } from '../release/ownership.ts';

export interface Answer<T> {
  found: T;
  /** Why there may be more than was found. Masked. */
  unread?: string;
}

/** The cluster before the first step. */
export interface Surroundings {
  release: ReleaseName;
  /** Where the revisions that the plan starts from mention the object. The last one speaks for it. */
  listingsOf(object: KubeObject): Listing[];
  /** By its marks, this release's records and those of all others. `coming` is a render's mention of it. */
  ownershipOf(live: KubeObject, coming?: Listing): Ownership;
  /** Every stored revision of the release that can be read. */
  history(): StoredRevision[];
  /** Every kind that is served. */
  kinds(): Answer<Resource[]>;
  get(ref: ObjectRef): Answer<KubeObject | undefined>;
  /** An empty namespace means all. A kind that is not served has no objects. */
  list(kind: KindRef | Resource, namespace: string, options?: ListOptions): Answer<KubeObject[]>;
}

export function joinAnswers<T>(answers: Answer<T[]>[]): Answer<T[]> {
  return { found: answers.flatMap(({ found }) => found), unread: answers.find(({ unread }) => unread)?.unread };
}

/** In every namespace or, for a user who may not, in the `likely` ones. */
export function listWidely(
  surroundings: Surroundings,
  kind: KindRef,
  likely: string[],
  options?: ListOptions,
): Answer<KubeObject[]> {
  const everywhere = surroundings.list(kind, '', options);
  if (!everywhere.unread) return everywhere;
  const { found } = joinAnswers(likely.map((namespace) => surroundings.list(kind, namespace, options)));
  return { found, unread: everywhere.unread };
}
