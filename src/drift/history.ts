import type { Cluster } from '../cluster/cluster.ts';
import { type Located, locate } from '../cluster/live-objects.ts';
import type { InstallHistory } from '../compare/expected.ts';
import type { Masker } from '../compare/masker.ts';
import { once } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { identityOf, type KubeObject } from '../manifest/object.ts';
import { currentRecord, newestRecord, type Release, type StoredRecord } from '../release/model.ts';
import { readRecords } from '../release/records.ts';
import { decodeRecord, objectsOf } from '../release/revision.ts';

export interface OtherRevision {
  revision: number;
  objects: Map<string, Located>;
}

/** The other revisions of a release. They are read and decoded only when something asks for them. */
export class History {
  private readonly cluster: Cluster;
  private readonly release: Release;
  private readonly masker: Masker;
  /** Why a revision is left out. */
  readonly problems: string[] = [];

  constructor(cluster: Cluster, release: Release, masker: Masker) {
    this.cluster = cluster;
    this.release = release;
    this.masker = masker;
  }

  private readonly records = once(() => readRecords(this.cluster, this.release));

  readonly others = once(async (): Promise<OtherRevision[]> => {
    const current = currentRecord(this.release).revision;
    const records = (await this.records()).filter(({ revision }) => revision !== current);
    return (await Promise.all(records.map((record) => this.decode(record)))).flat();
  });

  async of(object: KubeObject): Promise<InstallHistory> {
    const [records, others] = await Promise.all([this.records(), this.others()]);
    const times = records.flatMap(
      ({ object: { metadata } }) => metadata.managedFields?.map(({ time }) => time ?? '') ?? [],
    );
    return {
      recordedAt: times.sort().at(-1),
      others: others.map(({ revision, objects }) => ({ revision, object: objects.get(identityOf(object))?.object })),
      complete: others.length + 1 === records.at(-1)?.revision,
    };
  }

  /** Whether Helm wrote to the release since it was first read. Ask only after the live objects were read. */
  async movedOn(): Promise<boolean> {
    const [before, after] = [
      newestRecord(this.release),
      (await this.records()).findLast(({ status }) => status !== 'superseded'),
    ];
    const state = (record?: StoredRecord) => `${record?.object.metadata.uid} ${record?.status}`;
    return before.status !== 'superseded' && state(before) !== state(after);
  }

  private async decode(record: StoredRecord): Promise<OtherRevision[]> {
    try {
      const revision = await decodeRecord(record);
      const objects = objectsOf(revision);
      this.masker.learnObjects(objects);
      this.masker.learnValues(revision.values);
      const located = await locate(this.cluster, objects, this.release.namespace);
      return [
        { revision: record.revision, objects: new Map(located.map((entry) => [identityOf(entry.object), entry])) },
      ];
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      this.problems.push(error.message);
      return [];
    }
  }
}
