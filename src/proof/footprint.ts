// What a proof may have put into a borrowed cluster, each object with the test that shows it to be the proof's own.
import type { Cluster } from '../cluster/cluster.ts';
import { locateAndObserve } from '../cluster/live-objects.ts';
import { UserError } from '../core/errors.ts';
import { dig, listAt, stringAt } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { belongsTo, claimedBy, type ReleaseName } from '../manifest/marks.ts';
import { displayName, groupKind, identityOf, type KubeObject, refOf } from '../manifest/object.ts';
import { findReleases } from '../release/find.ts';
import { releaseLabel } from '../release/model.ts';
import { driverResource, listRecords } from '../release/records.ts';
import { decodeRecord, objectsOf, objectsOfHook } from '../release/revision.ts';

export interface Trace {
  object: KubeObject;
  isOurs(live: KubeObject): boolean;
}

const MOST_NAMED = 5;

export class Footprint {
  private readonly cluster: Cluster;
  private readonly release: ReleaseName;
  private readonly traces: Trace[] = [];
  private readonly foundAbsent = new Set<string>();
  private helmRan = false;

  constructor(cluster: Cluster, release: ReleaseName) {
    this.cluster = cluster;
    this.release = release;
  }

  async refuseRelease(): Promise<void> {
    const { releases } = await findReleases(this.cluster, this.release);
    if (releases.length > 0) throw this.refusal(`the release ${releaseLabel(this.release)}`);
  }

  /** A StatefulSet would mount a claim that is already there, so its claims count too. */
  async refuseExisting(objects: KubeObject[]): Promise<void> {
    const unknown = [...objects, ...objects.flatMap(claimsOf)].filter(
      (object) => object.metadata.name && !this.foundAbsent.has(identityOf(object)),
    );
    const observed = await locateAndObserve(this.cluster, unknown, this.release.namespace);
    const unread = observed.find(({ error }) => error);
    if (unread) throw new UserError(`cannot tell whether ${this.nameOf(unread.object)} exists: ${unread.error}`);
    const made = new Set(this.traces.map(({ object }) => identityOf(object)));
    const names = new Set(
      observed
        .filter(({ object, live }) => live && !made.has(identityOf(object)))
        .map(({ object }) => this.nameOf(object)),
    );
    if (names.size > 0) throw this.refusal(someOf([...names], MOST_NAMED));
    for (const object of unknown) this.foundAbsent.add(identityOf(object));
  }

  /** For an object that the proof wrote itself. */
  wrote(written: KubeObject): void {
    const {
      apiVersion,
      kind,
      metadata: { name, namespace, uid },
    } = written;
    this.traces.push({
      object: { apiVersion, kind, metadata: { name, namespace } },
      isOurs: (live) => live.metadata.uid === uid,
    });
    this.expectUnmarked(claimsOf(written));
  }

  hasWritten(live: KubeObject): boolean {
    return this.traces.some((trace) => identityOf(trace.object) === identityOf(live) && trace.isOurs(live));
  }

  /** Helm marks the objects of its manifest, but neither hooks nor `crds/`. */
  expectFromHelm(manifest: KubeObject[], unmarked: KubeObject[]): void {
    this.helmRan = true;
    this.traces.push(
      ...manifest.map((object) => ({ object, isOurs: (live: KubeObject) => belongsTo(live, this.release) })),
    );
    this.expectUnmarked([...unmarked, ...manifest.flatMap(claimsOf)]);
  }

  /** With Helm's records, and what they list under names that no render foretold. */
  async all(): Promise<Trace[]> {
    if (!this.helmRan) return this.traces;
    const records = await listRecords(this.cluster, { storage: 'helm3', resource: driverResource(), ...this.release });
    const since = records[0]?.object.metadata.creationTimestamp ?? '';
    const isNew = (live: KubeObject) => (live.metadata.creationTimestamp ?? '') >= since;
    const revisions = await Promise.all(records.map(decodeRecord));
    const listed = revisions.flatMap((revision): Trace[] => [
      ...objectsOf(revision).map((object) => ({
        object,
        isOurs: (live: KubeObject) => isNew(live) && belongsTo(live, this.release),
      })),
      ...revision.hooks
        .filter(({ phase }) => phase)
        .flatMap(objectsOfHook)
        .map((object) => ({ object, isOurs: (live: KubeObject) => isNew(live) && !claimedBy(live) })),
    ]);
    return [...this.traces, ...listed, ...records.map(({ object }) => ({ object, isOurs: isNew }))];
  }

  private expectUnmarked(objects: KubeObject[]): void {
    const isOurs = (live: KubeObject) => !claimedBy(live) || belongsTo(live, this.release);
    this.traces.push(
      ...objects.filter((object) => this.foundAbsent.has(identityOf(object))).map((object) => ({ object, isOurs })),
    );
  }

  private nameOf(object: KubeObject): string {
    return displayName(refOf(object), this.release.namespace);
  }

  private refusal(what: string): UserError {
    return new UserError(
      `context "${this.cluster.connection.context}" already has ${what}; a proof overwrites nothing, so choose another namespace or --release, or remove that`,
    );
  }
}

function claimsOf(object: KubeObject): KubeObject[] {
  if (groupKind(object) !== 'StatefulSet.apps') return [];
  const { name, namespace } = object.metadata;
  const first = Number(dig(object, 'spec', 'ordinals', 'start') ?? 0);
  return listAt(object, 'spec', 'volumeClaimTemplates').flatMap((template) =>
    Array.from({ length: Number(dig(object, 'spec', 'replicas') ?? 1) }, (_, index) => ({
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: { name: `${stringAt(template, 'metadata', 'name')}-${name}-${first + index}`, namespace },
    })),
  );
}
