// The labels that we put on a release's records. Helm copies a record's labels to later revisions, so the value of each
// is the number of the revision that it is about.
import { jsonEqual } from '../core/json.ts';
import { labelOf } from '../manifest/object.ts';
import type { StoredRevision } from './history.ts';
import { wasDeployed } from './history.ts';
import type { Release, StoredRecord } from './model.ts';
import { newestRecord } from './model.ts';

/** Marks a revision that we wrote while holding the lock. */
export const WRITTEN_LABEL = 'tillerless/revision';
/** Marks a revision that did not become ready while we waited. */
const NOT_READY_LABEL = 'tillerless/not-ready';
/**
 * The revision number that our rollback will get. It goes on the revision before, since `helm rollback` takes no
 * labels.
 */
const ROLLBACK_LABEL = 'tillerless/rollback';
/** The revision that this rollback restores, if we chose it and the user did not. */
const ROLLBACK_TARGET_LABEL = 'tillerless/rollback-to';

/**
 * Whether we wrote the newest revision under the lock. If so, and we hold the lock now, the run that wrote it has
 * ended.
 */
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

/** The target of a rollback for which the user named no revision. `revisions` are oldest first. */
export function lastGoodRevision(revisions: StoredRevision[], newest: number): StoredRevision | undefined {
  const numbered = new Map(revisions.map((stored) => [stored.record.revision, stored]));
  /**
   * If we rolled back from this revision to a target that we chose: that target. A killed run can leave the labels with
   * no rollback, and then there is none.
   */
  const rolledBackTo = (from: StoredRevision | undefined) => {
    const result = from && numbered.get(Number.parseInt(labelOf(from.record.object, ROLLBACK_LABEL) ?? '', 10));
    const chosen = Number(from && labelOf(from.record.object, ROLLBACK_TARGET_LABEL));
    if (!from || !result || !chosen || result.record.revision !== from.record.revision + 1) return undefined;
    // The target may have been pruned from the history since, and then the rollback itself stands for it.
    const target = numbered.get(chosen) ?? result;
    return isRollbackTo(result, target) ? target : undefined;
  };
  const abandoned = abandonedRevisions(revisions);
  const isGood = (stored: StoredRevision) =>
    stored.record.revision < newest &&
    wasDeployed({ ...stored.revision, status: stored.record.status }) &&
    !wasNotReady(stored.record) &&
    !abandoned.has(stored) &&
    !rolledBackTo(stored);
  // A retry cannot tell a finished rollback from one that was killed at its very end. So it picks the same target
  // again, and does not go one revision further back.
  return rolledBackTo(numbered.get(newest - 1)) ?? revisions.findLast(isGood);
}

/** The revisions that anyone's rollback left or passed over, unless it restored the same content. */
function abandonedRevisions(revisions: StoredRevision[]): Set<StoredRevision> {
  const left = revisions.filter(isRollbackAttempt).flatMap((result) => {
    const { revision: own } = result.record;
    // A rollback that failed no longer names its target.
    const target = Number(/^Rollback to (\d+)/.exec(result.revision.description)?.[1] ?? own - 2);
    return revisions.filter(
      (stored) => stored.record.revision > target && stored.record.revision < own && !isRollbackTo(result, stored),
    );
  });
  return new Set(left);
}

const isRollbackAttempt = ({ revision }: StoredRevision) =>
  /^Rollback |^Interrupted while pending-rollback/.test(revision.description);

function isRollbackTo(result: StoredRevision, { revision: target }: StoredRevision): boolean {
  const { manifest, values } = result.revision;
  return isRollbackAttempt(result) && manifest === target.manifest && jsonEqual(values, target.values);
}
