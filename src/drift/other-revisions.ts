import { locate } from '../cluster/live-objects.ts';
import { type InstallHistory, sequelOf } from '../compare/admission.ts';
import { FIRST_MINOR_THAT_TIMES_EVERY_WRITE } from '../compare/managed-fields.ts';
import { once } from '../core/collections.ts';
import type { KubeObject } from '../manifest/object.ts';
import { byObject, identityOf } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Release, StoredRecord } from '../release/model.ts';
import { currentRecord, isPending } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import {
  endOfOperation,
  endOfUpgrade,
  isCopy,
  mayBeAdopted,
  spansOfOperations,
  startOfOperation,
  versionAtEnd,
} from './record-time.ts';

// An older server may not have timed the last write of a record.
const UNTIMED_WRITES_MS = 60_000;

/** What a release's other revisions say of an object. They are read only when something asks. */
export class OtherRevisions {
  /** Why a revision is left out. */
  readonly problems: string[] = [];
  private readonly snapshot: Snapshot;
  private readonly release: Release;

  constructor(snapshot: Snapshot, release: Release) {
    this.snapshot = snapshot;
    this.release = release;
  }

  readonly history = once(async () => {
    const history = await this.snapshot.history(this.release);
    this.problems.push(...history.unreadable.map(({ problem }) => problem));
    return history;
  });

  private readonly others = once(async () => {
    const current = currentRecord(this.release).revision;
    const others = (await this.history()).revisions.filter(({ record }) => record.revision !== current);
    return Promise.all(
      others.map(async ({ record, objects, hooks }) => {
        const sent = [...hooks.flatMap(({ hook, object }) => (hook.phase ? object : [])), ...objects];
        return {
          revision: record.revision,
          objects: byObject(await locate(this.snapshot.cluster, sent, this.release.namespace)),
        };
      }),
    );
  });

  private readonly timesEveryWrite = once(() => this.snapshot.cluster.isAtLeast(FIRST_MINOR_THAT_TIMES_EVERY_WRITE));

  private async lastOperation(
    revisions: StoredRevision[],
    recordedAt: string | undefined,
    previous?: KubeObject,
  ): Promise<InstallHistory['lastOperation']> {
    const newest = revisions.at(-1);
    if (newest?.record.storage !== 'helm3' || newest.record.revision !== currentRecord(this.release).revision)
      return undefined;
    const [{ object }, payload] = [newest.record, newest.revision];
    if (isCopy(object, payload)) return undefined;
    return {
      startedAt: startOfOperation(object, payload),
      endedAt: Date.parse(recordedAt ?? ''),
      previous,
      isEndLost: endOfUpgrade(revisions) === 'pruned',
      isUntimed: !(await this.timesEveryWrite()),
      endVersion: versionAtEnd(object, payload),
    };
  }

  private async recordedAt(records: StoredRecord[], revisions: StoredRevision[]): Promise<string | undefined> {
    if (isPending(records.at(-1)?.status ?? '')) return undefined;
    const payloads = new Map(revisions.map(({ record, revision }) => [record.revision, revision]));
    const ends = records.flatMap(
      (record) => endOfOperation(record.object, payloads.get(record.revision) ?? record) ?? [],
    );
    if (ends.length === 0) return undefined;
    const last = Math.max(...ends);
    if (!(await this.timesEveryWrite())) return new Date(last + UNTIMED_WRITES_MS).toISOString();
    const end = revisions.at(-1)?.record.revision === records.at(-1)?.revision && endOfUpgrade(revisions);
    return new Date(typeof end === 'number' ? Math.min(last, end) : last).toISOString();
  }

  async of(object: KubeObject, live: KubeObject): Promise<InstallHistory> {
    const [records, others] = await Promise.all([this.snapshot.records(this.release), this.others()]);
    const { revisions } = await this.history();
    const writersOf = (copies: boolean) =>
      revisions
        .filter(({ record, revision }) => isCopy(record.object, revision) === copies)
        .flatMap(({ record }) => record.object.metadata.managedFields?.map(({ manager = '' }) => manager) ?? []);
    const versions = others.map(({ revision, objects }) => ({
      revision,
      object: objects.get(identityOf(object))?.object,
    }));
    const hasEveryRecord = others.length + 1 === records.at(-1)?.revision;
    // Tiller adopts nothing.
    const dated = this.release.storage === 'helm2' ? [] : revisions;
    const starts = new Map(
      dated.map(({ record, revision }) => [record.revision, startOfOperation(record.object, revision)]),
    );
    const current = currentRecord(this.release);
    const sequel = sequelOf(current, versions, records.at(-1)?.revision ?? 0);
    const nextStart = starts.get(current.revision + 1);
    if (nextStart)
      sequel.pause = { from: Date.parse((await this.recordedAt([current], revisions)) ?? ''), to: nextStart };
    const firstListed = Math.min(
      current.revision,
      ...versions.flatMap(({ revision, object }) => (object ? revision : [])),
    );
    const installed = hasEveryRecord ? undefined : revisions.at(-1)?.revision.installed;
    const isAdopted = mayBeAdopted(live, starts.get(firstListed) ?? 0, installed);
    const recordedAt = await this.recordedAt(records, revisions);
    const listed = new Map([...versions, { revision: current.revision, object }].map((it) => [it.revision, it.object]));
    const isTimed = await this.timesEveryWrite();
    const writes = spansOfOperations(dated).flatMap(({ revision, from, to }) => {
      const object = listed.get(revision);
      return object ? { revision, object, from, to: isTimed ? to : to + UNTIMED_WRITES_MS } : [];
    });
    return {
      writes,
      recordedAt,
      lastOperation: await this.lastOperation(revisions, recordedAt, versions.findLast(({ object }) => object)?.object),
      starts: isTimed ? starts : undefined,
      others: versions,
      sequel,
      complete: hasEveryRecord && !isAdopted,
      mayBeAdopted: isAdopted,
      recordWriters: { originals: writersOf(false), copies: writersOf(true) },
    };
  }
}
