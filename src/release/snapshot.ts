// A cache of what one run, or one round of a watch, has read from the cluster. It also tells the masker about the
// secrets in the objects and revisions that it reads.

import { isForbidden } from '../cluster/api-error.ts';
import type { Cluster, ListOptions } from '../cluster/cluster.ts';
import type { Located, Observed, OnKindRead } from '../cluster/live-objects.ts';
import { locate, observe } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { Schemas } from '../cluster/schemas.ts';
import { cached, groupBy, indexBy, once } from '../core/collections.ts';
import { ifPossible, isUserError, orUserError } from '../core/errors.ts';
import { inSlices, interruptibly } from '../core/interruptible.ts';
import type { Log } from '../core/log.ts';
import { silentLog } from '../core/log.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy, releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
import { holdsPasswordHash } from '../secrets/inputs.ts';
import type { Masker } from '../secrets/masker.ts';
import { progressOf } from './delete-progress.ts';
import { findReleases } from './find.ts';
import type { History, Listing, StoredRevision } from './history.ts';
import { indexListings, listingsOf, withSuccessors } from './history.ts';
import type { Release, Revision, StoredRecord } from './model.ts';
import { isInstalled } from './model.ts';
import type { Ownership } from './ownership.ts';
import { isFromLastRunOfHook, ownershipOf } from './ownership.ts';
import { listRecords, storeOf, versionOfRecord } from './records.ts';
import type { Contents } from './revision.ts';
import { decodeRecord, parseContents } from './revision.ts';

// The server scans a whole namespace to find one release's records. So after this many releases, one list fetches all.
const MAX_RELEASES_LISTED_SEPARATELY = 3;

// Parsing a manifest of more characters than this takes long enough that Ctrl-C must be able to abort it.
const LONG_MANIFEST = 1_000_000;

/**
 * The record lists of one namespace and kind, by the release name that was asked for. `undefined` is the list of all.
 */
type RecordLists = Map<string | undefined, Promise<Map<string, StoredRecord[]>>>;

const listKey = ({ apiVersion, kind }: Resource, namespace: string, options: ListOptions) =>
  JSON.stringify([apiVersion, kind, namespace, options]);

export class Snapshot {
  readonly cluster: Cluster;
  readonly masker: Masker;
  readonly log: Log;
  readonly schemas: Schemas;
  private readonly lists = new Map<string, Promise<KubeObject[]>>();
  private readonly stores = new Map<string, RecordLists>();
  private readonly parsed = new WeakMap<Revision, Contents>();
  private everyListing = once(() => listingsOfInstalledReleases(this));

  constructor(cluster: Cluster, masker: Masker, log: Log = silentLog) {
    this.cluster = cluster;
    this.masker = masker;
    this.log = log;
    this.schemas = new Schemas(cluster);
  }

  /**
   * A fresh snapshot, for use after a write or a wait. Only the index of other releases' objects is kept, since
   * building it reads every record.
   */
  renewed(): Snapshot {
    this.cluster.discovery.refresh();
    return this.withoutLists();
  }

  /** Like `renewed`, but keeps discovery. Use it where no CRD can have been created or deleted. */
  withoutLists(): Snapshot {
    const snapshot = new Snapshot(this.cluster, this.masker, this.log);
    snapshot.everyListing = this.everyListing;
    return snapshot;
  }

  async get(resource: Resource, namespace: string, name: string): Promise<KubeObject | undefined> {
    const live = await this.cluster.get(resource, namespace, name);
    this.masker.learnObjects([live]);
    return live;
  }

  /** Lists objects. Callers that ask for the same list share one request. */
  list(resource: Resource, namespace: string, options: ListOptions = {}): Promise<KubeObject[]> {
    return cached(this.lists, listKey(resource, namespace, options), () =>
      this.cluster.list(resource, namespace, options),
    );
  }

  hasListed(resource: Resource, namespace: string, options: ListOptions): boolean {
    return this.lists.has(listKey(resource, namespace, options));
  }

  async observe<T extends Located>(wanted: T[], onKindRead?: OnKindRead): Promise<(T & Observed)[]> {
    const observed = await observe(this.cluster, wanted, onKindRead);
    this.masker.learnObjects(observed.flatMap(({ object, live }) => [object, live]));
    return observed;
  }

  /** The live counterparts of written objects, which are in `namespace` unless they name another. */
  async observeWritten(objects: KubeObject[], namespace: string): Promise<Observed[]> {
    return this.observe(await locate(this.cluster, objects, namespace));
  }

  /** Parses a stored or a rendered revision. Pass `objects` if its manifest is already parsed. */
  contentsOf(revision: Revision, objects?: KubeObject[]): Contents {
    const known = this.parsed.get(revision);
    if (known) return known;
    this.masker.learnValues(revision.values);
    const contents = parseContents(revision, objects);
    const rendered = [...contents.objects, ...contents.hooks.map(({ object }) => object)];
    this.masker.learnObjects(rendered);
    this.masker.learnWritten(revision, rendered);
    if (rendered.some(({ kind }) => kind === 'Secret') || holdsPasswordHash(revision.manifest))
      this.masker.learnInputs(revision.values, rendered);
    this.parsed.set(revision, contents);
    return contents;
  }

  async read({ name, namespace }: ReleaseName, record: StoredRecord): Promise<StoredRevision> {
    const revision = await decodeRecord(record);
    // `helm install --replace` can have moved a Helm 2 release.
    const release = { name, namespace: record.storage === 'helm2' ? revision.namespace : namespace };
    const contents = await (revision.manifest.length > LONG_MANIFEST ? interruptibly : inSlices)(() =>
      this.contentsOf(revision),
    );
    return { ...contents, record, revision, release, progress: progressOf(revision) };
  }

  /** Every record of the release, superseded ones too. */
  async records(release: Release): Promise<StoredRecord[]> {
    const query = storeOf(release);
    const store = cached(
      this.stores,
      `${query.storage} ${query.resource.kind} ${query.namespace}`,
      (): RecordLists => new Map(),
    );
    const name = store.has(release.name) || store.size < MAX_RELEASES_LISTED_SEPARATELY ? release.name : undefined;
    const byName = await cached(store, name, async () =>
      groupBy(await listRecords(this.cluster, { ...query, name }), (record) => record.name),
    );
    const known = indexBy(release.records, versionOfRecord);
    return (byName.get(release.name) ?? []).map((record) => known.get(versionOfRecord(record)) ?? record);
  }

  forgetRecords(): void {
    this.stores.clear();
  }

  /** Reads the given records of the release, or else all of them. */
  async history(release: Release, records?: StoredRecord[]): Promise<History> {
    const history: History = { revisions: [], unreadable: [] };
    for (const record of records ?? (await this.records(release))) {
      const read = await orUserError(this.read(release, record));
      if (isUserError(read)) history.unreadable.push({ record, problem: read.message });
      else history.revisions.push(read);
    }
    return { ...history, revisions: withSuccessors(history.revisions) };
  }

  /** The listings of the object in every installed release of the cluster. */
  async listingsAnywhere(object: KubeObject): Promise<Listing[]> {
    return (await this.everyListing()).get(identityOf(object)) ?? [];
  }

  /**
   * Who owns a live object. For one without marks this reads the records of all other releases, which is slow. The
   * releases in `leaving` are being deleted too, and do not count.
   */
  async ownership(
    live: KubeObject,
    release: ReleaseName,
    listings: Listing[] = [],
    leaving: ReleaseName[] = [],
  ): Promise<Ownership> {
    const isSettled = claimedBy(live) || isFromLastRunOfHook(live, listings.at(-1));
    const everywhere = isSettled ? [] : await this.listingsAnywhere(live);
    const isOther = ({ source }: Listing) =>
      source && ![release, ...leaving].some((own) => releaseLabel(own) === releaseLabel(source.release));
    return ownershipOf(live, release, { listings, others: everywhere.filter(isOther) });
  }
}

async function listingsOfInstalledReleases(snapshot: Snapshot): Promise<Map<string, Listing[]>> {
  const { cluster, log } = snapshot;
  const { namespace } = cluster.connection;
  const { releases, gaps } = await findReleases(cluster, {}).catch(async (error) => {
    if (!isForbidden(error?.cause)) throw error;
    return { ...(await findReleases(cluster, { namespace })), gaps: [`not allowed to look outside ${namespace}`] };
  });
  const byIdentity = new Map<string, Listing[]>();
  for (const release of releases.filter(isInstalled)) {
    const deployed = release.records.findLastIndex(({ status }) => status === 'deployed');
    const { revisions, unreadable } = await snapshot.history(release, release.records.slice(Math.max(deployed, 0)));
    gaps.push(...unreadable.map(({ problem }) => problem));
    const listings = revisions.flatMap(
      (revision) => ifPossible(() => listingsOf(revision)) ?? listingsOf(revision, false),
    );
    // A hook that runs only on delete has made nothing yet.
    indexListings(
      listings.filter(({ hook }) => !hook?.events.every((event) => event.endsWith('-delete'))),
      byIdentity,
    );
  }
  for (const gap of gaps) log.warn(`cannot tell whether other releases share objects with this one: ${gap}`);
  return byIdentity;
}
