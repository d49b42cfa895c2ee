// A proof in one of the user's own clusters. It overwrites nothing there, and removes only what it created.
import { CLAIMS } from '../cluster/resource.ts';
import { unique } from '../core/collections.ts';
import { orUserError, UserError } from '../core/errors.ts';
import { listAt, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { claimNamesOf, isClaim } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { createdAt, identityOf, nameOf } from '../manifest/object.ts';
import { findReleases } from '../release/find.ts';
import type { Listing } from '../release/history.ts';
import { listedObjects, listingsOf } from '../release/history.ts';
import { isOwnedByRelease, ownershipOf } from '../release/ownership.ts';
import { driverResource, listRecords } from '../release/records.ts';
import { Snapshot } from '../release/snapshot.ts';
import type { JournalEntry } from '../run/execution.ts';
import { Executor } from '../run/executor.ts';
import type { Deletion } from '../run/steps.ts';
import { deletionOf, recordDeletion } from '../run/steps.ts';
import type { CleanupItem } from './receipt/schema.ts';
import { removalSteps } from './steps.ts';

const MAX_NAMED = 5;
const LONGEST_REMOVAL_WAIT_MS = 45_000;

type Removal = Omit<CleanupItem, 'leg'>;

export class BorrowedCluster {
  private readonly snapshot: Snapshot;
  private readonly release: ReleaseName;
  /** The proof's own writes. */
  private readonly journal: Executor['journal'];
  /** What was found absent before an install, by identity. */
  private readonly absent = new Map<string, KubeObject>();
  /** What Helm is to make, and the claims of StatefulSets. */
  private readonly expected: Listing[] = [];

  constructor(snapshot: Snapshot, release: ReleaseName, journal: Executor['journal']) {
    this.snapshot = snapshot;
    this.release = release;
    this.journal = journal;
  }

  get isUntouched(): boolean {
    return this.journal.size + this.expected.length === 0;
  }

  async refuseRelease(): Promise<void> {
    const { releases } = await findReleases(this.snapshot.cluster, this.release);
    if (releases.length > 0) throw this.refusal(`the release ${releaseLabel(this.release)}`);
  }

  /** A StatefulSet would mount a claim that is already there, so its claims count too. */
  async refuseExisting(objects: KubeObject[]): Promise<void> {
    const { namespace } = this.release;
    const unknown = [...objects, ...objects.flatMap(claimsOf)].filter(
      (object) => object.metadata.name && !this.absent.has(identityOf(object)),
    );
    const observed = await this.snapshot.observeWritten(unknown, namespace);
    const unread = observed.find(({ error }) => error);
    if (unread) throw new UserError(`cannot tell whether ${nameOf(unread.object, namespace)} exists: ${unread.error}`);
    const names = observed
      .filter(({ live }) => live && !this.hasWritten(live))
      .map(({ object }) => nameOf(object, namespace));
    if (names.length > 0) throw this.refusal(someOf(unique(names), MAX_NAMED));
    for (const object of unknown) this.absent.set(identityOf(object), object);
  }

  hasWritten(live: KubeObject): boolean {
    const entry = this.journal.get(identityOf(live));
    return entry?.state === 'written' && entry.live.metadata.uid === live.metadata.uid;
  }

  expectFromHelm({ manifest, crds, hooks }: Record<'manifest' | 'crds' | 'hooks', KubeObject[]>): void {
    const listed = (objects: KubeObject[], origin: Listing['origin']) => objects.map((object) => ({ object, origin }));
    this.expected.push(...listed(manifest, 'manifest'), ...listed(crds, 'crds'), ...listed(hooks, 'hook'));
  }

  /** This also runs after Ctrl-C, so its waits have a time limit and ignore the signal. */
  async removeWhatWasMade(timeoutMs: number): Promise<Removal[]> {
    const snapshot = new Snapshot(this.snapshot.cluster.fork(), this.snapshot.masker);
    const { deletions, unread } = await this.findMade(snapshot);
    const executor = new Executor(snapshot, {
      timeoutMs: Math.min(timeoutMs, LONGEST_REMOVAL_WAIT_MS),
    });
    const removals = [...unread];
    let obstacle: string | undefined;
    for (const [index, step] of removalSteps(deletions).entries()) {
      const failure = obstacle ?? (await orUserError(executor.run([step])))?.message;
      removals.push(
        ...step.deletions.map(({ object }) => ({
          what: nameOf(object, this.release.namespace),
          ...removalResult(executor.journal.get(identityOf(object)), failure),
        })),
      );
      const stuck = removals.slice(unread.length).find(({ result }) => result !== 'removed');
      if (index === 0 && stuck) obstacle = `${stuck.what} may still need it`;
    }
    return removals;
  }

  private async findMade(snapshot: Snapshot): Promise<{ deletions: Deletion[]; unread: Removal[] }> {
    const { release } = this;
    const query = { storage: 'helm3', resource: driverResource(), ...release } as const;
    const records = this.expected.length > 0 ? await listRecords(snapshot.cluster, query) : [];
    // The records also list objects that no render predicted, such as those with random names.
    const { revisions } = await snapshot.history({ ...release, storage: 'helm3', records }, records);
    const stored = revisions
      .flatMap((revision) => listingsOf(revision, false))
      .filter(({ hook }) => !hook || hook.phase);
    const written = [...this.journal.values()].flatMap((entry) => (entry.state === 'written' ? entry.live : []));
    const claims = [...written, ...this.expected.map(({ object }) => object)].flatMap(claimsOf);
    const others = [...written, ...claims].map((object): Listing => ({ object, origin: 'manifest' }));
    const observed = await snapshot.observe(
      await listedObjects(snapshot.cluster, [...others, ...this.expected, ...stored], release.namespace),
    );

    const deletions = observed.flatMap(({ resource, live, listings }): Deletion[] => {
      if (!resource || !live) return [];
      if (this.hasWritten(live)) return [deletionOf({ resource, live })];
      // Other releases' records are not read: only objects newer than the proof are removed, and they cannot list
      // those.
      const ownership = ownershipOf(live, release, { listings, others: [] });
      const isNew =
        this.absent.has(identityOf(live)) || (records[0] && createdAt(live) >= createdAt(records[0].object));
      const isMade = isOwnedByRelease(ownership) || (isClaim(live) && ownership.verdict === 'nobody');
      return isNew && isMade ? [deletionOf({ resource, live })] : [];
    });
    const unread = observed.flatMap(({ object, error }): Removal[] =>
      error ? [{ what: nameOf(object, release.namespace), result: 'failed', detail: error }] : [],
    );
    return { deletions: [...deletions, ...records.map(recordDeletion)], unread };
  }

  private refusal(what: string): UserError {
    const { context } = this.snapshot.cluster.connection;
    return new UserError(
      `context "${context}" already has ${what}; a proof overwrites nothing, so choose another namespace or --release, or remove that`,
    );
  }
}

function removalResult(entry: JournalEntry | undefined, failure: string | undefined): Omit<Removal, 'what'> {
  if (entry?.state === 'deleted') return { result: 'removed' };
  if (entry?.state !== 'stuck')
    return { result: 'failed', detail: entry?.state === 'refused' ? entry.reason : failure };
  const finalizers = entry.live.metadata.finalizers?.join(', ');
  return { result: 'terminating', detail: finalizers && `held by ${finalizers}` };
}

function claimsOf(set: KubeObject): KubeObject[] {
  return listAt(set, 'spec', 'volumeClaimTemplates')
    .flatMap((template) => claimNamesOf(set, { template: stringAt(template, 'metadata', 'name') }))
    .map((name) => ({ apiVersion: 'v1', kind: CLAIMS.kind, metadata: { name, namespace: set.metadata.namespace } }));
}
