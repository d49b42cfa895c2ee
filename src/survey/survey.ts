// Reads the surroundings that a pure function asks for. The function runs; what it asked and was not known yet is read,
// side by side; and it runs again. So a rule needs no reader of its own, and nothing is read that no rule wants.
import { confirmUnserved, isCustom, isServedNow, readLive } from '../cluster/absence.ts';
import { hasStatus, UnreachableError } from '../cluster/api-error.ts';
import type { ListOptions } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import { cached, once } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { stringifyJson } from '../core/json.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy } from '../manifest/marks.ts';
import type { KindRef, KubeObject, ObjectRef } from '../manifest/object.ts';
import { identityOf, identityOfRef } from '../manifest/object.ts';
import type { Listing, StoredRevision } from '../release/history.ts';
import { indexListings, listingsOf, withAuthoritativeLast } from '../release/history.ts';
import type { Ownership } from '../release/ownership.ts';
import { isRecordOf, OURS, ownershipOf } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { assess } from '../risk/assess.ts';
import type { Effect } from '../risk/effect.ts';
import type { Risk } from '../risk/risk.ts';
import type { Answer, SampleAnswer, Surroundings } from '../risk/surroundings.ts';

/** The release whose surroundings are meant. */
export interface Subject {
  release: ReleaseName;
  /** The revisions that say what is the release's, oldest first. */
  revisions: StoredRevision[];
  /** The releases that the same run deletes, with their objects. Both count as gone. */
  leaving?: { releases: ReleaseName[]; objects: KubeObject[] };
  /**
   * The identities of objects that something else is about to create. They are treated as existing, with no content.
   */
  coming?: Pick<Set<string>, 'has'>;
  /** Treats every object as the release's, which saves reading the other releases' records. */
  ownsAll?: boolean;
  /** Only a command that writes may send dry runs. */
  trySample?(pod: KubeObject): Promise<SampleAnswer>;
}

export function assessIn(snapshot: Snapshot, subject: Subject, effects: Effect[]): Promise<Risk[]> {
  return survey(snapshot, subject, (surroundings) => assess(effects, surroundings));
}

export async function survey<T>(
  snapshot: Snapshot,
  subject: Subject,
  ask: (surroundings: Surroundings) => T,
): Promise<T> {
  const surroundings = new ReadSurroundings(snapshot, subject);
  for (;;) {
    const result = ask(surroundings);
    if (!(await surroundings.readWhatWasAsked())) return result;
  }
}

class ReadSurroundings implements Surroundings {
  readonly release: ReleaseName;
  readonly trySample: Surroundings['trySample'];
  private readonly snapshot: Snapshot;
  private readonly subject: Subject;
  private readonly answers = new Map<string, unknown>();
  private readonly open = new Map<string, () => Promise<unknown>>();
  private readonly listings = once(() =>
    indexListings(this.subject.revisions.flatMap((revision) => listingsOf(revision, false))),
  );
  private readonly crdListings = once(() =>
    indexListings(this.subject.revisions.flatMap((revision) => listingsOf(revision))),
  );
  private readonly ordered = new Map<string, Listing[]>();
  private readonly gone: Set<string>;

  constructor(snapshot: Snapshot, subject: Subject) {
    this.snapshot = snapshot;
    this.subject = subject;
    this.release = subject.release;
    this.gone = new Set(subject.leaving?.objects.map(identityOf));
    const { trySample } = subject;
    this.trySample =
      trySample &&
      ((pod) => this.answer<SampleAnswer>(`try ${stringifyJson(pod)}`, { outcome: 'unknown' }, () => trySample(pod)));
  }

  /** Resolves to whether there was anything to read. */
  async readWhatWasAsked(): Promise<boolean> {
    const open = [...this.open];
    this.open.clear();
    await Promise.all(open.map(async ([key, read]) => this.answers.set(key, await read())));
    return open.length > 0;
  }

  listingsOf(object: KubeObject): Listing[] {
    // Parsing crds/ is slow, and only an object without marks can come from there.
    const mayBeShipped =
      object.metadata.uid !== undefined && !claimedBy(object) && !object.metadata.annotations?.['helm.sh/hook'];
    return cached(this.ordered, `${identityOf(object)} ${mayBeShipped}`, () =>
      withAuthoritativeLast((mayBeShipped ? this.crdListings : this.listings)().get(identityOf(object)) ?? []),
    );
  }

  ownershipOf(live: KubeObject, coming?: Listing): Ownership {
    if (this.subject.ownsAll || isRecordOf(live, this.release)) return OURS;
    const known = this.listingsOf(live);
    const earlier = coming && known.findLast(({ origin }) => origin === coming.origin);
    const listings = coming ? [{ ...coming, hook: earlier?.hook ?? coming.hook, source: earlier?.source }] : known;
    if (claimedBy(live)) return ownershipOf(live, this.release, { listings, others: [] });
    return this.answer(`owner ${identityOf(live)} ${coming?.origin}`, OURS, () =>
      this.snapshot.ownership(live, this.release, listings, this.subject.leaving?.releases),
    );
  }

  history(): StoredRevision[] {
    const { revisions } = this.subject;
    const record = revisions.at(-1)?.record;
    if (!record) return [];
    return this.answer('history', revisions, async () => {
      const history = await orUserError(
        this.snapshot.history({ ...this.release, storage: record.storage, records: [record] }),
      );
      return isUserError(history) ? revisions : history.revisions;
    });
  }

  kinds(): Answer<Resource[]> {
    return this.answer<Answer<Resource[]>>('kinds', { found: [] }, async () => {
      const { resources, unavailable } = await this.snapshot.cluster.discovery.all();
      return {
        found: resources,
        unread: unavailable.length > 0 ? `the API ${unavailable.join(', ')} is unavailable` : undefined,
      };
    });
  }

  get(ref: ObjectRef): Answer<KubeObject | undefined> {
    return this.reading(`get ${identityOfRef(ref)}`, undefined, async () => {
      const { cluster, masker } = this.snapshot;
      const object = { ...ref, metadata: { name: ref.name, namespace: ref.namespace } };
      const live = await readLive(cluster, { resource: await cluster.discovery.find(ref), object });
      masker.learnObjects([live]);
      if (live && !this.gone.has(identityOf(live))) return live;
      return this.subject.coming?.has(identityOfRef(ref)) ? object : undefined;
    });
  }

  list(kind: KindRef | Resource, namespace: string, options: ListOptions = {}): Answer<KubeObject[]> {
    return this.reading(JSON.stringify([kind.apiVersion, kind.kind, namespace, options]), [], async () => {
      const { cluster } = this.snapshot;
      const resource = 'plural' in kind ? kind : await cluster.discovery.find(kind);
      if (!resource) return [];
      const found = await this.snapshot
        .list(resource, resource.namespaced ? namespace : '', options)
        .catch(async (error) => {
          // The CRD may have gone since it was read.
          if (!hasStatus(error, 404) || !isCustom(resource) || (await isServedNow(cluster, resource))) throw error;
          await confirmUnserved(cluster, resource);
          return [];
        });
      return this.gone.size > 0 ? found.filter((live) => !this.gone.has(identityOf(live))) : found;
    });
  }

  private reading<T>(key: string, nothing: T, read: () => Promise<T>): Answer<T> {
    return this.answer<Answer<T>>(key, { found: nothing }, async () => {
      const found = await orUserError(read());
      if (found instanceof UnreachableError) throw found;
      return isUserError(found) ? { found: nothing, unread: this.snapshot.masker.text(found.message) } : { found };
    });
  }

  /**
   * Returns `meanwhile` until the answer has been read. `survey` throws away a result that was made from such a
   * placeholder.
   */
  private answer<T>(key: string, meanwhile: T, read: () => Promise<T>): T {
    if (this.answers.has(key)) return this.answers.get(key) as T;
    this.open.set(key, read);
    return meanwhile;
  }
}
