// When the operation that made a record began and ended. Only the installer's own writes say that: people edit records too.
import { isInteractiveClient, isKnownInstaller, managersOf } from '../compare/managed-fields.ts';
import { createdAt, type KubeObject, labelOf, type ManagedFieldsEntry } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import { isPending, type Revision } from '../release/model.ts';
import { CLOCK_SLACK_MS } from '../release/ownership.ts';

/** What a record's payload says, whatever its labels do. */
type Payload = Pick<Revision, 'status' | 'updated'> & Partial<Pick<Revision, 'storage' | 'hooks'>>;

/** Helm notes when it last wrote a record, by its own clock. A record that was made after that is a copy. */
export function isCopy(record: KubeObject, { updated }: Payload): boolean {
  const writtenAt = Math.max(
    Number(labelOf(record, 'modifiedAt') ?? labelOf(record, 'createdAt') ?? 0) * 1000,
    Date.parse(updated ?? '') || 0,
  );
  return createdAt(record) > writtenAt + CLOCK_SLACK_MS;
}

/** The server's times are in whole seconds. */
const inSeconds = (time = '') => Math.floor(Date.parse(time) / 1000) * 1000;

/** Helm stores a record before it writes any object. */
export function startOfOperation(record: KubeObject, payload: Payload): number {
  return (isCopy(record, payload) && inSeconds(payload.updated)) || createdAt(record);
}

// Helm's default timeout, which the hooks before an install's objects have.
export const INSTALL_MS = 300_000;

/**
 * Whether the release may have found the object there: kept by an uninstall, or left by a revision that is gone.
 * `listedAt` is the start of the first stored revision that lists it. `installed` is given where records are missing.
 */
export function mayBeAdopted(live: KubeObject, listedAt: number, installed?: string): boolean {
  const sinceInstall = createdAt(live) - inSeconds(installed);
  return createdAt(live) < listedAt && !(sinceInstall >= 0 && sinceInstall <= INSTALL_MS);
}

const isHandEdit = ({ manager = '' }: ManagedFieldsEntry) => isInteractiveClient(manager) && !isKnownInstaller(manager);
const lastOf = (entries: ManagedFieldsEntry[]) => Math.max(...entries.map(({ time }) => Date.parse(time ?? '') || 0));

/** Gives the operation's start where its end is no longer known, and `undefined` where the server kept no times. */
export function endOfOperation(record: KubeObject, payload: Payload): number | undefined {
  const entries = record.metadata.managedFields ?? [];
  if (lastOf(entries) <= 0) return undefined;
  // An interrupted operation wrote no end. It was over when someone cleared up after it.
  if (isPending(payload.status)) return lastOf(entries);

  const ownersOf = (...path: string[]) => managersOf(record, path).map(({ entry }) => entry);
  const makers = ['owner', 'OWNER'].flatMap((label) => ownersOf('metadata', 'labels', label));
  const rewriters = ownersOf('data', 'release').filter((entry) => !makers.includes(entry));
  const isCopied = isCopy(record, payload);
  // The last write of a superseded record is the next revision's. A hand edit of the payload may hide that status.
  const isOverwritten = payload.status === 'superseded' || rewriters.some(isHandEdit);
  if (isOverwritten || makers.length === 0 || (isCopied && makers.some(isHandEdit)))
    return (isCopied && Date.parse(payload.updated ?? '')) || createdAt(record);
  // Another installer may end an interrupted operation, but only mends the record of a deployed one.
  if (payload.status !== 'deployed') return lastOf([...makers, ...rewriters]);
  // A later upgrade that fails may write the deployed record again. The objects were written soon after the first hooks.
  const writtenBy = endOfHooks(record, payload, /^pre-/) + INSTALL_MS;
  return isCopied || payload.storage !== 'helm3' ? lastOf(makers) : Math.min(lastOf(makers), writtenBy);
}

/**
 * When the deployed revision's objects were all written. Helm's next step is to mark the revision before as superseded,
 * and no later upgrade writes that record again. `pruned` where that record is gone, `undefined` after an install.
 */
export function endOfUpgrade(revisions: Pick<StoredRevision, 'record' | 'revision'>[]): number | 'pruned' | undefined {
  const last = revisions.at(-1);
  if (last?.record.storage !== 'helm3' || last.revision.status !== 'deployed') return undefined;
  const { installed, updated, revision: number } = last.revision;
  if (number === 1 || installed === updated || isCopy(last.record.object, last.revision)) return undefined;
  const at = revisions.findLastIndex(({ revision }) => revision.status === 'superseded');
  const before = revisions[at]?.record;
  if (!before) return revisions.length < number ? 'pruned' : undefined;
  const end = lastOf(before.object.metadata.managedFields ?? []);
  const hasGap = number - before.revision !== revisions.length - 1 - at;
  return !hasGap && end >= createdAt(last.record.object) ? end : undefined;
}

/** From when to when each revision may have written its objects. */
export function spansOfOperations(revisions: Pick<StoredRevision, 'record' | 'revision'>[]) {
  const starts = revisions.map(({ record, revision }) => startOfOperation(record.object, revision));
  return revisions.map(({ record, revision }, index) => {
    const from = starts[index] ?? 0;
    const before = revisions[index - 1];
    // An upgrade ends by superseding the record before. Its own shows the end until it is superseded in turn.
    const ends = [record, ...(before?.revision.status === 'superseded' ? [before.record] : [])]
      .map(({ object }) => lastOf(object.metadata.managedFields ?? []))
      .filter((end) => end >= from && !isPending(revision.status));
    const timeout = endOfHooks(record.object, revision, /^pre-/) + INSTALL_MS;
    return { revision: record.revision, from, to: Math.min(...ends, timeout, starts[index + 1] ?? Infinity) };
  });
}

/** Whether the record was written long after its operation began, as by a later upgrade that failed. */
export const wasWrittenLate = (record: KubeObject, payload: Payload) =>
  Number(labelOf(record, 'modifiedAt')) * 1000 > endOfHooks(record, payload, /^(pre|post)-/) + INSTALL_MS;

/** When the hooks of those events were over, by the server's clock. With none, the operation's start. */
function endOfHooks(record: KubeObject, { updated = '', hooks = [] }: Payload, event: RegExp): number {
  const ends = hooks.flatMap(({ events, ran }) => (ran && events.some((name) => event.test(name)) ? ran.to : []));
  return createdAt(record) + Math.max(0, ...ends.map((end) => end - inSeconds(updated) || 0));
}

/**
 * The `resourceVersion` with which a deployed record's operation ended, unless Helm may have written the record since.
 * A server that does not time every write still times the first update, which brings the label `modifiedAt`.
 */
export function versionAtEnd(record: KubeObject, payload: Payload): number | undefined {
  const end = Math.max(lastOf(record.metadata.managedFields ?? []), endOfHooks(record, payload, /^(pre|post)-/));
  const isLastWrite =
    Number(labelOf(record, 'modifiedAt')) * 1000 <= end && record.metadata.managedFields?.length === 1;
  return isLastWrite ? Number(record.metadata.resourceVersion) : undefined;
}
