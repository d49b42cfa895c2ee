// A release that a watch no longer finds was uninstalled only if its objects went too.
import { RECORDS_LOST } from '../drift/lost-releases.ts';
import { isCrd, isNamespace, isStorage } from '../manifest/kinds.ts';
import { belongsTo, claimedBy } from '../manifest/marks.ts';
import { uninstallPolicyOf } from '../manifest/resource-policy.ts';
import { listRecords } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { ReleaseState } from './release-state.ts';

/** The release as one that cannot be checked, or nothing where it is really gone or no longer selected. */
export async function withoutRecords(snapshot: Snapshot, release: ReleaseState): Promise<ReleaseState[]> {
  const { name, namespace, store, present } = release;
  // A delete may spare these.
  const written = present
    .map(({ apiVersion, kind, name, namespace }) => ({ apiVersion, kind, metadata: { name, namespace } }))
    .filter((object) => !isCrd(object) && !isNamespace(object) && !isStorage(object));
  const observed = await snapshot.observeWritten(written, namespace);
  const remains = observed.some(
    ({ live }) =>
      live &&
      !live.metadata.deletionTimestamp &&
      uninstallPolicyOf(live, true) === undefined &&
      // Tiller sets no marks.
      (claimedBy(live) ? belongsTo(live, release) : release.storage === 'helm2'),
  );
  const error = remains ? RECORDS_LOST : observed.find((entry) => entry.error)?.error;
  if (!error || (await listRecords(snapshot.cluster, { ...store, name, metadataOnly: true })).length > 0) return [];
  return [{ ...release, error, isBeingWritten: false }];
}
