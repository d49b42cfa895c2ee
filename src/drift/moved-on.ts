import { UserError } from '../core/errors.ts';
import type { Release, StoredRecord } from '../release/model.ts';
import { newestRecord } from '../release/model.ts';
import { listRecords, storeOf } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';

export const MOVED_ON = 'the release was upgraded, rolled back or deleted during the check; run it again';

export function hasMovedOn(release: Release, recordsNow: StoredRecord[]): boolean {
  const [before, after] = [newestRecord(release), recordsNow.findLast(({ status }) => status !== 'superseded')];
  return (
    before.status !== 'superseded' &&
    (before.object.metadata.uid !== after?.object.metadata.uid || before.status !== after?.status)
  );
}

/** Throws if the release has changed since `plan` was made, which was before the lock was taken. */
export async function requireSameRevision<P extends { stored?: Release }>({ cluster }: Snapshot, plan: P): Promise<P> {
  const { stored } = plan;
  const records = stored && (await listRecords(cluster, { ...storeOf(stored), name: stored.name, metadataOnly: true }));
  if (stored && records && hasMovedOn(stored, records)) throw new UserError(MOVED_ON);
  return plan;
}
