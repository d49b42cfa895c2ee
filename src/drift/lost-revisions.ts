// The signs that a revision's record was deleted. Helm leaves no trace of a failed upgrade in the record before it.
import type { Observed } from '../cluster/live-objects.ts';
import { isHelmManager } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { labelOf } from '../manifest/object.ts';
import { isPending, newestRecord, type Release } from '../release/model.ts';
import { nameSelector, storeOf, toRecord } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { SharedLists } from './shared-lists.ts';

/** Helm prunes the oldest records, so a gap between two was made by hand, or lies among failed revisions. */
export const hasGap = (revisions: number[]) =>
  Math.max(...revisions) - Math.min(...revisions) >= new Set(revisions).size;

/** Gives the test for a gap in the revisions of one of `releases`. It reads no record's content. */
export function gapSearch(snapshot: Snapshot, releases: Release[]): (release: Release) => Promise<boolean> {
  const labelSelector = ['owner=helm', ...nameSelector(releases.map(({ name }) => name))].join();
  const options = { labelSelector, metadataOnly: true, mayBeStale: true };
  const lists = new SharedLists(snapshot, options, (record) => labelOf(record, 'name') ?? '');
  return async (release) => {
    if (newestRecord(release).revision < 3) return false;
    if (release.storedRevisions) return hasGap(release.storedRevisions);
    const { resource, namespace } = storeOf(release);
    const listed = (await lists.find(resource, namespace, release.name)).map((object) => toRecord('helm3', object));
    return hasGap([...listed, ...release.records].map(({ revision }) => revision));
  };
}

// Flux also writes between revisions, to correct drift.
const writesOnlyInRevisions = (manager = '') => isHelmManager(manager) && manager !== 'helm-controller';

/** Helm ends every operation by writing its record. */
export function wroteAfterNewestRecord(release: Release, objects: Observed['live'][]): boolean {
  const { status, object } = newestRecord(release);
  const timeOf = ({ time = '' }) => Date.parse(time);
  const end = Math.max(...(object.metadata.managedFields ?? []).map(timeOf));
  if (isPending(status) || !Number.isFinite(end)) return false;
  return objects.some((live) =>
    live?.metadata.managedFields?.some((entry) => writesOnlyInRevisions(entry.manager) && timeOf(entry) > end),
  );
}

/** Helm wrote a value that no stored revision has. */
export const hasUnrecordedValue = ({ findings = [] }: ObjectDiff) =>
  findings.some(({ reason, revision, by }) => !reason && revision === undefined && isHelmManager(by?.manager ?? ''));
