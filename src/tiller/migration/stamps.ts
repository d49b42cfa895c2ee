// Puts Helm 3's ownership marks on a release's live objects. Only their own metadata changes, so no pod restarts.
import { hasStatus } from '../../cluster/api-error.ts';
import type { Cluster, WriteOptions } from '../../cluster/cluster.ts';
import { locateAndObserve } from '../../cluster/live-objects.ts';
import type { Resource } from '../../cluster/resource.ts';
import { UserError } from '../../core/errors.ts';
import { belongsTo, claimedBy, MANAGED_BY_LABEL, marksOf, type ReleaseName } from '../../manifest/marks.ts';
import { displayName, identityOf, type KubeObject, labelOf, refOf } from '../../manifest/object.ts';
import { type Revision, releaseLabel } from '../../release/model.ts';
import { objectsOf } from '../../release/revision.ts';

export interface Stamp {
  resource: Resource;
  live: KubeObject;
}

export interface Stamping {
  /** The release's objects as they are in the cluster. */
  live: KubeObject[];
  stamps: Stamp[];
  warnings: string[];
}

const CLOCK_SLACK_MS = 5000;
const MOST_CONFLICTS = 8;

/** `revisions` are the one that the cluster should match, and the failed or pending ones after it. */
export async function planStamps(cluster: Cluster, release: ReleaseName, revisions: Revision[]): Promise<Stamping> {
  const stamping: Stamping = { live: [], stamps: [], warnings: [] };
  const seen = new Set<string>();
  const absent: string[] = [];
  for (const revision of revisions.filter(({ status }) => status !== 'uninstalled')) {
    const succeeded = revision.status !== 'failed' && !revision.status.startsWith('pending');
    const named = objectsOf(revision).filter(({ metadata }) => metadata.name);
    for (const { object, resource, live, error } of await locateAndObserve(cluster, named, release.namespace)) {
      const name = displayName(refOf(object), release.namespace);
      if (error) throw new UserError(`cannot read ${name}: ${error}`);
      if (seen.has(identityOf(object))) continue;
      seen.add(identityOf(object));
      if (!resource || !live) {
        if (resource && succeeded) absent.push(name);
        continue;
      }
      const objection = otherOwner(live, release) ?? (succeeded ? undefined : predates(live, revision, release));
      if (objection) {
        stamping.warnings.push(`${name} is left as it is: ${objection}`);
        continue;
      }
      stamping.live.push(live);
      if (!isStamped(live, release)) stamping.stamps.push({ resource, live });
    }
  }
  if (absent.length > 0)
    stamping.warnings.push(`not in the cluster, so the next upgrade creates them again: ${absent.join(', ')}`);
  return stamping;
}

function isStamped(live: KubeObject, release: ReleaseName): boolean {
  return belongsTo(live, release) && labelOf(live, MANAGED_BY_LABEL) === 'Helm';
}

function otherOwner(live: KubeObject, release: ReleaseName): string | undefined {
  const owner = claimedBy(live);
  if (!owner || belongsTo(live, release)) return undefined;
  return `it belongs to release ${releaseLabel(owner)}. Helm does not check that on upgrade or uninstall, so settle first which of the two keeps it`;
}

// "Already exists" is a common way to fail, and then the object is someone else's.
function predates(live: KubeObject, { revision, status, updated }: Revision, release: ReleaseName): string | undefined {
  const isOlder = Date.parse(live.metadata.creationTimestamp ?? '') < Date.parse(updated ?? '') - CLOCK_SLACK_MS;
  return isOlder && !belongsTo(live, release)
    ? `only the ${status} revision ${revision} lists it, and it is older than that`
    : undefined;
}

/** Resolves to an objection if another release has claimed the object since it was read. */
export async function stamp(cluster: Cluster, release: ReleaseName, { resource, live }: Stamp, options?: WriteOptions) {
  const name = displayName(refOf(live), release.namespace);
  let current: KubeObject | undefined = live;
  for (let conflicts = 0; current && !isStamped(current, release); conflicts++) {
    const objection = otherOwner(current, release);
    if (objection) return `${name} is left as it is: ${objection}`;
    const metadata = { ...marksOf(release), resourceVersion: current.metadata.resourceVersion };
    try {
      current = await cluster.patch(resource, current, { metadata }, options);
    } catch (error) {
      if (!hasStatus(error, 404, 409) || conflicts >= MOST_CONFLICTS) throw error;
      current = await cluster.get(resource, live.metadata.namespace ?? '', live.metadata.name);
      continue;
    }
    if (!isStamped(current, release))
      throw new UserError(`the cluster dropped the ownership marks of ${name}; check its admission webhooks`);
  }
  return undefined;
}
