// Decides which release owns a live object, for every command. In doubt, an object is not the release's.
import { installersOf, isKnownInstaller, RESTORE_MANAGER, REVERT_MANAGER } from '../compare/managed-fields.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { belongsTo, claimedBy, MANAGED_BY_LABEL, releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { annotationOf, createdAt, labelOf } from '../manifest/object.ts';
import { uninstallPolicyOf } from '../manifest/resource-policy.ts';
import type { Listing, StoredRevision } from './history.ts';
import { hasFailed } from './history.ts';

export interface Ownership {
  /**
   * `kept`: the release's, but a policy keeps it. `hook`: one of the release's hooks made it.
   * `unknown`: a record lists its name, but nothing shows that the release made this very object.
   */
  verdict: 'ours' | 'kept' | 'hook' | 'other-release' | 'nobody' | 'unknown';
  /** Completes a sentence that starts with "it", such as "belongs to release db (shop)". */
  reason: string;
  /** The resource policy that keeps the object, whoever owns it. */
  policy?: string;
  /** The object has no marks, and another release's records list it too. */
  isShared?: boolean;
}

export interface OwnershipEvidence {
  /** The release's own listings of the object. The last is the authoritative one. */
  listings: Listing[];
  /** The listings of the object in other installed releases. */
  others: Listing[];
}

export const OURS: Ownership = { verdict: 'ours', reason: "is the release's own" };

// A revision's timestamp comes from the clock of Helm or Tiller, which may differ from the API server's.
export const CLOCK_SLACK_MS = 5000;

/** Helm's marks decide who owns an object. Without marks, as under Helm 2 or on a hook, the records decide. */
export function ownershipOf(
  live: KubeObject,
  release: ReleaseName,
  { listings, others }: OwnershipEvidence,
): Ownership {
  const marked = claimedBy(live);
  if (marked && !belongsTo(live, release))
    return { verdict: 'other-release', reason: `belongs to release ${releaseLabel(marked)}` };
  const other = marked ? undefined : others.find((listing) => countsAsOwner(listing, live, listings))?.source;
  if (other)
    return {
      verdict: 'other-release',
      isShared: true,
      reason: `is shared: release ${releaseLabel(other.release)} lists it too`,
    };

  const latest = listings.at(-1);
  const isHelm2 = latest?.source?.record.storage === 'helm2';
  // A policy on the live object alone counts too, which Helm overlooks.
  const policy = (latest && uninstallPolicyOf(latest.object, isHelm2)) ?? uninstallPolicyOf(live, isHelm2);
  // Marks stay on an object that the release has let go, whoever takes it over.
  const sign = latest?.origin === 'manifest' && latest.source?.endedBy ? signOfAnotherOwner(live) : undefined;
  const doubt: Ownership | undefined =
    (marked ? undefined : reasonNotOwned(live, listings)) ??
    (sign ? { verdict: 'unknown', reason: `has left the release, and ${sign}` } : undefined);
  if (doubt) return { ...doubt, policy };
  if (policy) return { verdict: 'kept', reason: `is kept by ${policy}`, policy };
  return latest?.origin === 'hook' && !marked ? { verdict: 'hook', reason: "is one of the release's hooks" } : OURS;
}

/**
 * Ownership by the marks alone. Use it where the records were checked already, or the object is known to have marks.
 */
export function ownershipByMarks(live: KubeObject, release: ReleaseName): Ownership {
  return ownershipOf(live, release, { listings: [], others: [] });
}

/**
 * Whether another release's listing counts. A failed revision may never have created the object, so it yields to a
 * successful revision of ours.
 */
function countsAsOwner({ source, origin }: Listing, live: KubeObject, own: Listing[]): boolean {
  if (!source || existedBeforeFailure(live, source)) return false;
  const stands = (listing: Listing) =>
    listing.origin === 'manifest' && listing.source && !hasFailed(listing.source) && !listing.source.endedBy;
  return !(origin === 'manifest' && hasFailed(source) && own.some(stands));
}

/** Whether the object was created during the hook's last run. The server's timestamps are in whole seconds. */
export function isFromLastRunOfHook(live: KubeObject, listing: Listing | undefined): boolean {
  const ran = listing?.hook?.ran;
  if (!ran || !(createdAt(live) > ran.from - 1000 && createdAt(live) <= ran.to)) return false;
  // Another release may have made it anew within that second. Helm writes the record after its hooks, so an object
  // that is newer than the record, and not through a later edit, is from another run.
  const { resourceVersion, managedFields = [] } = live.metadata;
  const isNewer = Number(resourceVersion) > Number(listing.source?.record.object.metadata.resourceVersion);
  return !isNewer || managedFields.some(({ time = '' }) => Date.parse(time) > createdAt(live));
}

/** Whether the object is one of the Secrets or ConfigMaps in which Helm 2, 3 or 4 stores the release. */
export function isRecordOf(live: KubeObject, { name }: ReleaseName): boolean {
  return (
    (labelOf(live, 'owner') === 'helm' && labelOf(live, 'name') === name) ||
    (labelOf(live, 'OWNER') === 'TILLER' && labelOf(live, 'NAME') === name)
  );
}

const APPLIES_CLIENT_SIDE = /^(kubectl-client-side-apply|argocd-.*controller|kapp)$/;

/** What shows that something other than Helm looks after the object. A hand edit does not. */
export function signOfAnotherOwner(live: KubeObject): string | undefined {
  const { managedFields = [], ownerReferences: [owner] = [] } = live.metadata;
  const label = labelOf(live, MANAGED_BY_LABEL);
  if (claimedBy(live) && label !== 'Helm') return `its label ${MANAGED_BY_LABEL} is no longer Helm`;
  if (owner) return `${owner.kind}/${owner.name} owns it`;
  const applier = managedFields.find(
    ({ manager = '', operation, subresource }) =>
      !subresource &&
      !isKnownInstaller(manager) &&
      ![REVERT_MANAGER, RESTORE_MANAGER].includes(manager) &&
      (operation === 'Apply' || APPLIES_CLIENT_SIDE.test(manager)),
  );
  return applier && `${applier.manager} applies it`;
}

/** Whether the release created the object, even if a policy keeps it. */
export function isOwnedByRelease({ verdict }: Ownership): boolean {
  return verdict === 'ours' || verdict === 'kept' || verdict === 'hook';
}

/** For an object without marks: why it may not be the release's, or `undefined` if it is. */
function reasonNotOwned(live: KubeObject, listings: Listing[]): Ownership | undefined {
  const latest = listings.at(-1);
  const isByInstaller = installersOf(live, 'helm2').size > 0;
  const unowned: Ownership = { verdict: 'nobody', reason: 'belongs to no Helm release' };
  if (!latest) return unowned;
  if (latest.origin === 'hook' && annotationOf(live, 'helm.sh/hook') === undefined) {
    return { verdict: 'nobody', reason: 'has the name of a hook, but is no hook' };
  }
  // An uninstall leaves hooks and crds/ behind, for the next install to take up.
  if (latest.origin !== 'manifest') return isByInstaller || listings.some(({ source }) => source) ? undefined : unowned;
  const sources = listings.flatMap(({ origin, source }) => (origin === 'manifest' && source) || []);
  if (sources.length === 0) return unowned;
  if (sources.every(hasFailed) && sources.some((source) => existedBeforeFailure(live, source))) {
    return {
      verdict: 'unknown',
      reason: 'has no Helm marks, and was there before the revision that failed to make it',
    };
  }
  if (sources.some((source) => couldHaveMade(source, live, isByInstaller))) return undefined;
  return { verdict: 'unknown', reason: 'has no Helm marks, and nothing shows that this release made it' };
}

/**
 * Whether the object existed before a revision that failed. Someone else's object of that name is a common cause of the
 * failure.
 */
function existedBeforeFailure(live: KubeObject, source: StoredRevision): boolean {
  const isOlder = createdAt(live) < Date.parse(source.revision.updated ?? '') - CLOCK_SLACK_MS;
  return (
    hasFailed(source) && (isOlder || source.progress.description.includes(`"${live.metadata.name}" already exists`))
  );
}

function couldHaveMade({ record, endedBy }: StoredRevision, live: KubeObject, isByInstaller: boolean): boolean {
  // An object that is older than its record came from Helm 2, through a migration that set no marks.
  if (record.storage === 'helm3') return !endedBy && (isByInstaller || createdAt(live) < createdAt(record.object));
  if (!endedBy) return true;
  // An uninstall leaves only what a policy kept.
  if (endedBy.status === 'uninstalled') return uninstallPolicyOf(live, true) !== undefined;
  // Timestamps are in whole seconds. Within the same second, the object counts only if Helm or Tiller wrote it.
  return createdAt(live) < createdAt(endedBy.object) + (isByInstaller ? 1 : 0);
}

/** Stands in for the release when checking an object that no release should own, such as a part of Tiller. */
export const NO_RELEASE: ReleaseName = { name: '', namespace: '' };
