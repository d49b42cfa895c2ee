// What the rules may ask about the cluster. Every answer also says what could not be read.
import type { ListOptions } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KindRef, KubeObject, ObjectRef } from '../manifest/object.ts';
import type { Listing, StoredRevision } from '../release/history.ts';
import type { Ownership } from '../release/ownership.ts';

export interface Answer<T> {
  found: T;
  /** The masked error, if the read failed and `found` may be incomplete. */
  unread?: string;
}

/**
 * The answer to the dry run of a Pod or claim. `denied`: by a policy or webhook. `forbidden`: by Kubernetes' own admission.
 * `unanswered`: a webhook could not be reached. `unknown`: the answer is not about the sample, as when we may not create one.
 */
export interface SampleAnswer {
  outcome: 'admitted' | 'invalid' | 'denied' | 'forbidden' | 'unanswered' | 'unknown';
  /** The server's words, masked. */
  reason?: string;
}

/** The cluster before the first step. */
export interface Surroundings {
  release: ReleaseName;
  /** The object's entries in the revisions that the plan starts from. The last entry is the authoritative one. */
  listingsOf(object: KubeObject): Listing[];
  /**
   * Who owns the object, judged by its ownership marks and all releases' records. `coming` is its entry in the new
   * render.
   */
  ownershipOf(live: KubeObject, coming?: Listing): Ownership;
  /** Every stored revision of the release that can be read. */
  history(): StoredRevision[];
  /** Every kind that is served. */
  kinds(): Answer<Resource[]>;
  get(ref: ObjectRef): Answer<KubeObject | undefined>;
  /**
   * An empty namespace means all. A kind that is not served has no objects. Rules keep their indexes by the array, so the
   * same question should get the same one.
   */
  list(kind: KindRef | Resource, namespace: string, options?: ListOptions): Answer<KubeObject[]>;
  /** Absent for a command that sends no dry runs. */
  trySample?(sample: KubeObject): SampleAnswer;
}

export function joinAnswers<T>(answers: Answer<T[]>[]): Answer<T[]> {
  return { found: answers.flatMap(({ found }) => found), unread: answers.find(({ unread }) => unread)?.unread };
}

/** Lists across the cluster or, if the user may not, in the `likely` namespaces. */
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
