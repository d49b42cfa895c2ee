// The writes to a release's records: first that a delete is under way, and last of all their removal.
import { hasStatus, mayHaveLanded } from '../../cluster/api-error.ts';
import { interrupted } from '../../core/cleanup.ts';
import { messageOf, UserError } from '../../core/errors.ts';
import { findReleases } from '../../release/find.ts';
import { newestRecord, type Release, type StoredRecord } from '../../release/model.ts';
import { resourceOfRecord, toRecord, writeStatus } from '../../release/records.ts';
import { decodeRecord } from '../../release/revision.ts';
import type { History } from './history.ts';
import { type Context, UnfinishedError } from './model.ts';
import { describeProgress, type HookEvent } from './progress.ts';
import { removeAll } from './removal.ts';

const MOST_ATTEMPTS = 4;

export async function findRecords({ cluster, release, options }: Context): Promise<Release[]> {
  return (await findReleases(cluster, { ...release, tillerNamespace: options.tillerNamespace, wholeHistory: true }))
    .releases;
}

/** Without this note a delete still converges, but a resumed one runs its hooks again. */
export async function recordProgress(context: Context, { leading }: History, passed: HookEvent): Promise<void> {
  if (!leading || leading.progress.passed === passed || leading.progress.passed === 'post-delete') return;
  try {
    await setStatus(context, leading.record, 'uninstalling', describeProgress(leading.progress, passed));
  } catch (error) {
    if (!hasStatus(error, 403, 413, 422)) throw error;
    context.log.warn(`cannot mark the release as uninstalling: ${context.masker.text(messageOf(error))}`);
  }
}

/** A revision that Helm wrote meanwhile has objects that this plan does not know. */
export async function assertNoNewRevision(context: Context, { releases }: History): Promise<void> {
  const uidsOf = (sets: Release[]) => sets.flatMap(({ records }) => records.map(({ object }) => object.metadata.uid));
  const known = uidsOf(releases);
  if (uidsOf(await findRecords(context)).some((uid) => !known.includes(uid))) {
    throw new UnfinishedError('another program wrote a new revision during the delete');
  }
}

export async function closeRecords(context: Context, { releases, unreadable }: History): Promise<void> {
  // The record that keeps the progress is Helm 3's newest, and it must be the last to go.
  for (const release of releases.toReversed()) {
    const newest = newestRecord(release);
    if (!context.options.keepHistory) {
      const present = release.records.map((record) => ({ resource: resourceOfRecord(record), live: record.object }));
      await removeAll(context, present.slice(0, -1));
      await removeAll(context, present.slice(-1));
    } else if (newest.status !== 'uninstalled' && !unreadable.some(({ record }) => record === newest)) {
      await setStatus(
        context,
        newest,
        'uninstalled',
        release.storage === 'helm2' ? 'Deletion complete' : 'Uninstallation complete',
      );
    }
  }
}

/** Reads before each try, since a write that got no answer may have got through. */
async function setStatus(
  { cluster }: Context,
  known: StoredRecord,
  status: string,
  description: string,
): Promise<void> {
  const { name, namespace = '', uid } = known.object.metadata;
  for (let attempt = 1; ; attempt++) {
    const object = await cluster.get(resourceOfRecord(known), namespace, name);
    if (!object) return;
    if (object.metadata.uid !== uid)
      throw new UserError(`another program replaced the record ${name} during the delete`);
    const record = toRecord(known.storage, object);
    if (record.status === status && (await decodeRecord(record)).description === description) return;
    interrupted.throwIfAborted();
    try {
      await writeStatus(cluster, record, status, description);
      return;
    } catch (error) {
      if (attempt >= MOST_ATTEMPTS || !(hasStatus(error, 409) || mayHaveLanded(error))) throw error;
    }
  }
}
