// What we note on a release's records. Helm copies a record's labels to later revisions, so each names the one revision
// that it speaks of.
import { jsonEqual } from '../core/json.ts';
import { labelOf } from '../manifest/object.ts';
import type { StoredRevision } from './history.ts';
import { wasDeployed } from './history.ts';
import type { Release, StoredRecord } from './model.ts';
import { newestRecord } from './model.ts';

/** On a revision that we wrote while holding the lock. */
export const WRITTEN_LABEL = 'tillerless/revision';
/** On a revision that we waited for in vain. */
const NOT_READY_LABEL = 'tillerless/not-ready';
/** On the revision before our rollback, since `helm rollback` takes no labels: the number that the rollback gets. */
const ROLLBACK_LABEL = 'tillerless/rollback';
/** Beside it: where that rollback goes, if we chose that. */
const ROLLBACK_TARGET_LABEL = 'tillerless/rollback-to';

/** Whether the newest revision is one that we wrote under the lock. Then, once we hold the lock, its writer is dead. */
export function isOurRevision(release: Release): boolean {
  const { object, revision, status } = newestRecord(release);
  if (status !== 'pending-rollback') return labelOf(object, WRITTEN_LABEL) === String(revision);
  return release.records.some((record) => labelOf(record.object, ROLLBACK_LABEL) === String(revision));
}

export function rollbackLabels(from: StoredRecord, holdsLock: boolean, chosenTarget?: number): Record<string, string> {
  return {
    [ROLLBACK_LABEL]: `${from.revision + 1}${holdsLock ? '' : '-unlocked'}`,
    [ROLLBACK_TARGET_LABEL]: String(chosenTarget ?? ''),
  };
}

export const readinessLabels = ({ revision }: StoredRecord, isReady: boolean) => ({
  [NOT_READY_LABEL]: isReady ? '' : String(revision),
});

export const wasNotReady = ({ object, revision }: StoredRecord) =>
  labelOf(object, NOT_READY_LABEL) === String(revision);

/** Where a rollback with no revision named goes. `revisions` are oldest first. */
export function lastGoodRevision(revisions: StoredRevision[], newest: number): StoredRevision | undefined {
  const numbered = new Map(revisions.map((stored) => [stored.record.revision, stored]));
  /** The target of our own choosing to which the revision after this one rolled back. A killed run's label leads to none. */
  const leftFor = (from: StoredRevision | undefined) => {
    const result = from && numbered.get(Number.parseInt(labelOf(from.record.object, ROLLBACK_LABEL) ?? '', 10));
    const chosen = Number(from && labelOf(from.record.object, ROLLBACK_TARGET_LABEL));
    if (!from || !result || !chosen || result.record.revision !== from.record.revision + 1) return undefined;
    // The target may have been pruned from the history since, and then the rollback itself stands for it.
    const target = numbered.get(chosen) ?? result;
    return isRollbackTo(result, target) ? target : undefined;
  };
  const isGood = (stored: StoredRevision) =>
    stored.record.revision < newest &&
    wasDeployed({ ...stored.revision, status: stored.record.status }) &&
    !wasNotReady(stored.record) &&
    !leftFor(stored);
  // A retry cannot tell a finished run from one that was killed at its very end, and must not go a step further.
  return leftFor(numbered.get(newest - 1)) ?? revisions.findLast(isGood);
}

function isRollbackTo({ revision: result }: StoredRevision, { revision: target }: StoredRevision): boolean {
  return (
    /^Rollback |^Interrupted while pending-rollback/.test(result.description) &&
    result.manifest === target.manifest &&
    jsonEqual(result.values, target.values)
  );
}
