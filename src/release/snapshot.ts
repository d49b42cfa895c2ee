// What one run, or one round of a watch, has read. Whatever passes through here has had its secrets learned.

import { isForbidden } from '../cluster/api-error.ts';
import type { Cluster, ListOptions } from '../cluster/cluster.ts';
import type { Located, Observed } from '../cluster/live-objects.ts';
import { locate, observe } from '../cluster/live-objects.ts';
import type { Resource } from '../cluster/resource.ts';
import { Schemas } from '../cluster/schemas.ts';
import { cached, groupBy, indexBy, once } from '../core/collections.ts';
import { inSlices, interruptibly } from '../core/computing.ts';
import { ifPossible, isUserError, orUserError } from '../core/errors.ts';
import type { Log } from '../core/log.ts';
import { silentLog } from '../core/log.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy, releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf } from '../manifest/object.ts';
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

// The server goes through a whole namespace to find one release's records, so beyond this many one list serves all.
const RELEASES_LISTED_APART = 3;

const LONG_MANIFEST = 1_000_000;

/** The lists of one place's records, by the release that they were asked for, or none for all. */
type RecordLists = Map<string | undefined, Promise<Map<string, StoredRecord[]>>>;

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

  /** For after a write or a wait. Only what other releases list is carried over, since that takes all records to learn. */
  renewed(): Snapshot {
    this.cluster.discovery.refresh();
    return this.withoutLists();
  }

  /** The same, for where no kind can have come or gone. */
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

  /** Shared by all who ask for the same. */
  list(resource: Resource, namespace: string, options: ListOptions = {}): Promise<KubeObject[]> {
    const key = JSON.stringify([resource.apiVersion, resource.kind, namespace, options]);
    return cached(this.lists, key, () => this.cluster.list(resource, namespace, options));
  }

  async observe<T extends Located>(wanted: T[]): Promise<(T & Observed)[]> {
    const observed = await observe(this.cluster, wanted);
    this.masker.learnObjects(observed.flatMap(({ object, live }) => [object, live]));
    return observed;
  }

  /** The live counterparts of written objects, which are in `namespace` unless they name another. */
  async observeWritten(objects: KubeObject[], namespace: string): Promise<Observed[]> {
    return this.observe(await locate(this.cluster, objects, namespace));
  }

  /** Of a stored or a rendered revision. `objects` are those of its manifest, where that was parsed before. */
  contentsOf(revision: Revision, objects?: KubeObject[]): Contents {
    const known = this.parsed.get(revision);
    if (known) return known;
    this.masker.learnValues(revision.values);
    const contents = parseContents(revision, objects);
    this.masker.learnObjects([...contents.objects, ...contents.hooks.map(({ object }) => object)]);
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
    const name = store.has(release.name) || store.size < RELEASES_LISTED_APART ? release.name : undefined;
    const byName = await cached(store, name, async () =>
      groupBy(await listRecords(this.cluster, { ...query, name }), (record) => record.name),
    );
    const known = indexBy(release.records, versionOfRecord);
    return (byName.get(release.name) ?? []).map((record) => known.get(versionOfRecord(record)) ?? record);
  }

  forgetRecords(): void {
    this.stores.clear();
  }

  /** Of all its records, unless some are given. */
  async history(release: Release, records?: StoredRecord[]): Promise<History> {
    const history: History = { revisions: [], unreadable: [] };
    for (const record of records ?? (await this.records(release))) {
      const read = await orUserError(this.read(release, record));
      if (isUserError(read)) history.unreadable.push({ record, problem: read.message });
      else history.revisions.push(read);
    }
    return { ...history, revisions: withSuccessors(history.revisions) };
  }

  /** Where the installed releases of the cluster mention the object. */
  async listingsAnywhere(object: KubeObject): Promise<Listing[]> {
    return (await this.everyListing()).get(identityOf(object)) ?? [];
  }

  /** Asks other releases' records too, which is slow, where an object has no marks. Those `leaving` do not count. */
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
