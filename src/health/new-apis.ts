// The API groups that a chart may have been told were absent, and that are served now.
import { isCustom } from '../cluster/absence.ts';
import { CRDS } from '../cluster/resource.ts';
import { unique } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { groupOf, type KubeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Snapshot } from '../release/snapshot.ts';

/** Helm renders before it stores the record. */
const RENDER_MS = 60_000;

/** A new version of a CRD shows only as a later write. */
function changedAt({ metadata }: KubeObject): number {
  const writes = (metadata.managedFields ?? []).filter(({ subresource }) => !subresource).map(({ time }) => time);
  return Math.max(...[metadata.creationTimestamp, ...writes].map((time) => Date.parse(time ?? '') || 0));
}

export async function groupsNewerThan(snapshot: Snapshot, { record, revision }: StoredRevision): Promise<string[]> {
  const crds = await orUserError(snapshot.list(CRDS, '', { metadataOnly: true }));
  if (isUserError(crds))
    return unique((await snapshot.cluster.discovery.all()).resources.filter(isCustom).map(groupOf));
  // A rollback stores an earlier render again.
  const storedAt = revision.description.startsWith('Rollback') ? '' : record.object.metadata.creationTimestamp;
  const renderedAt = (Date.parse(storedAt ?? '') || 0) - RENDER_MS;
  const newer = crds.filter((crd) => changedAt(crd) >= renderedAt);
  return unique(newer.map(({ metadata }) => metadata.name.replace(/^[^.]*\./, '')));
}
