// Compares a release's Helm 2 history with what Helm 3 holds under the same name.
import type { Cluster } from '../../cluster/cluster.ts';
import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import type { JsonObject } from '../../core/json.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { findStoredIn } from '../../release/find-helm3.ts';
import { readHelm3Json } from '../../release/helm3-codec.ts';
import { currentRecord, newestRecord, type Release, type StoredRecord } from '../../release/model.ts';
import { CorruptRecordError } from '../../release/payload.ts';
import { readRecords } from '../../release/records.ts';
import { convertRecord, isSameRevision, timeOf } from './convert.ts';

export interface Converted {
  source: StoredRecord;
  json: JsonObject;
}

export interface Histories {
  /** Every Helm 2 record, readable or not. */
  sources: StoredRecord[];
  /** One for each readable revision, oldest first. */
  converted: Converted[];
  /** The error for each revision that could not be read. */
  unreadable: string[];
  helm3: StoredRecord[];
  /**
   * Helm 3 has upgraded or uninstalled the release since the migration, so no more revisions are added to its history.
   */
  movedOn: boolean;
  /** Helm 2 deleted the release, and Helm 3 then installed another under its name. `movedOn` is then true too. */
  replaced: boolean;
}

/**
 * `stores` are the Helm 2 entries of one release: there are two where Tiller's storage was switched.
 * Fails where Helm 3's records are not a migration of these.
 */
export async function readHistories(cluster: Cluster, release: ReleaseName, stores: Release[]): Promise<Histories> {
  const [lists, helm3] = await Promise.all([
    Promise.all(stores.map((store) => readRecords(cluster, store))),
    readHelm3Records(cluster, release),
  ]);
  // For a revision that both storages hold, the one with the newer history wins.
  const sources = lists.sort((a, b) => (a.at(-1)?.revision ?? 0) - (b.at(-1)?.revision ?? 0)).flat();
  if (sources.length === 0) throw new UserError('its Helm 2 records were removed meanwhile; run again');
  const places = unique(sources.map(({ object }) => object.metadata.namespace));
  if (places.length > 1)
    throw new UserError(`Tillers in ${places.join(' and ')} both hold it; choose one with --tiller-namespace`);
  const { converted, unreadable } = convertAll(sources, release);
  const lineage = checkLineage(converted, helm3, sources);
  const [ours, theirs] = [newestRecord({ records: sources }), helm3.at(-1)];
  const wasUninstalled = theirs?.status.startsWith('uninstall') === true && theirs.status !== ours.status;
  const movedOn = lineage !== 'shared' || wasUninstalled || (theirs?.revision ?? 0) > ours.revision;
  return { sources, converted, unreadable, helm3, movedOn, replaced: lineage === 'replaced' };
}

/** Reads both Secrets and ConfigMaps, since migrating into one kind would hide a history in the other. */
export async function readHelm3Records(cluster: Cluster, { name, namespace }: ReleaseName): Promise<StoredRecord[]> {
  const stored = await findStoredIn(cluster, { name, namespace, wholeHistory: true }, []);
  return stored.flatMap(({ records }) => records).sort((a, b) => a.revision - b.revision);
}

/** The revisions that Helm 3 still lacks. */
export function missingRevisions({ converted, helm3, movedOn }: Histories): Converted[] {
  return movedOn ? [] : converted.filter(({ source }) => !helm3.some(({ revision }) => revision === source.revision));
}

function convertAll(sources: StoredRecord[], { namespace }: ReleaseName) {
  const needed = [newestRecord({ records: sources }), currentRecord({ records: sources })];
  const byRevision = new Map<number, Converted>();
  const unreadable: string[] = [];
  for (const source of sources) {
    try {
      // `helm install --replace` can have moved the release, and Helm 3 keeps a history in one namespace.
      const json = { ...convertRecord(source.object), namespace };
      const namesake = byRevision.get(source.revision);
      if (namesake && !isSameRevision(namesake.json, json)) {
        throw new UserError(
          `a ConfigMap and a Secret ${source.object.metadata.name} hold different revisions; remove the records of the storage that Tiller no longer uses`,
        );
      }
      byRevision.set(source.revision, { source, json });
    } catch (error) {
      if (!(error instanceof CorruptRecordError)) throw error;
      if (needed.includes(source))
        throw new UserError(
          `${error.message}; restore it from a backup, or delete it to fall back on the revision before`,
        );
      unreadable.push(error.message);
    }
  }
  return { converted: [...byRevision.values()].sort((a, b) => a.source.revision - b.source.revision), unreadable };
}

/** `overtaken`: Helm 3 has reused the number of a revision that Helm 2 only attempted. */
function checkLineage(
  converted: Converted[],
  helm3: StoredRecord[],
  records: StoredRecord[],
): 'shared' | 'overtaken' | 'replaced' {
  const pairs = helm3.map((record) => {
    const stored = readHelm3Json(record.object);
    const original = converted.find(({ source }) => source.revision === record.revision)?.json;
    return { record, stored, isSame: original && isSameRevision(original, stored) };
  });
  const conflict = pairs.find(({ isSame }) => isSame === false)?.record;
  // Every revision inherits the time of the first install, so that identifies the release even in a pruned history.
  const installTimes = converted.map(({ json }) => timeOf(json, 'first_deployed')).filter(Boolean);
  const inherits = !conflict && pairs.every(({ stored }) => installTimes.includes(timeOf(stored, 'first_deployed')));
  if (!inherits && !pairs.some(({ isSame }) => isSame)) {
    if (newestRecord({ records }).status === 'uninstalled') return 'replaced';
    const { kind, metadata } = (conflict ?? newestRecord({ records: helm3 })).object;
    throw new UserError(
      `Helm 3 already holds a different release of that name (${kind}/${metadata.name}), which is never overwritten; remove one of the two first, but not with the delete command, which takes both`,
    );
  }
  if (conflict && conflict.revision <= currentRecord({ records }).revision) {
    throw new UserError(
      `Helm 2 and Helm 3 have each made a revision ${conflict.revision} of their own since it was migrated; decide which history is right, and delete the other's records from that revision on`,
    );
  }
  return conflict ? 'overtaken' : 'shared';
}
