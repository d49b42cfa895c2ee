// Whose a live object is. Every command asks here; in doubt, it is not the release's.
import { installersOf } from '../compare/managed-fields.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { belongsTo, claimedBy, releaseLabel } from '../manifest/marks.ts';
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
  /** Follows "it", as in "belongs to release db (shop)". */
  reason: string;
  /** The annotation that keeps it, whoever it belongs to. */
  policy?: string;
  /** It has no marks, and it is the other release's records that claim it. */
  isShared?: boolean;
}

export interface OwnershipEvidence {
  /** Where the release mentions the object; the one that speaks for it is the last. */
  listings: Listing[];
  /** Where other installed releases do. */
  others: Listing[];
}

export const OURS: Ownership = { verdict: 'ours', reason: "is the release's own" };

// A revision's own time is by the clock of Helm or Tiller, not the API server's.
export const CLOCK_SLACK_MS = 5000;

/** Marks decide. Where there are none, as under Helm 2 or on a hook, the records do. */
export function ownershipOf(
  live: KubeObject,
  release: ReleaseName,
  { listings, others }: OwnershipEvidence,
): Ownership {
  const marked = claimedBy(live);
  if (marked && !belongsTo(live, release))
    return { verdict: 'other-release', reason: `belongs to release ${releaseLabel(marked)}` };
  const other = marked ? undefined : others.find((listing) => hasAClaim(listing, live, listings))?.source;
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
  const doubt = marked ? undefined : doubtAbout(live, listings);
  if (doubt) return { ...doubt, policy };
  if (policy) return { verdict: 'kept', reason: `is kept by ${policy}`, policy };
  return latest?.origin === 'hook' && !marked ? { verdict: 'hook', reason: "is one of the release's hooks" } : OURS;
}

/** What the object itself says, for one whose records were weighed already or that is known to have marks. */
export function ownershipByMarks(live: KubeObject, release: ReleaseName): Ownership {
  return ownershipOf(live, release, { listings: [], others: [] });
}

/** A revision that failed may never have made the object, and so gives way to one that succeeded with it. */
function hasAClaim({ source, origin }: Listing, live: KubeObject, own: Listing[]): boolean {
  if (!source || wasInTheWay(live, source)) return false;
  const stands = (listing: Listing) =>
    listing.origin === 'manifest' && listing.source && !hasFailed(listing.source) && !listing.source.endedBy;
  return !(origin === 'manifest' && hasFailed(source) && own.some(stands));
}

/** The server's times are in whole seconds. */
export function isFromLastRunOfHook(live: KubeObject, listing: Listing | undefined): boolean {
  const ran = listing?.hook?.ran;
  return ran !== undefined && createdAt(live) > ran.from - 1000 && createdAt(live) <= ran.to;
}

/** Whether it is one of the Secrets or ConfigMaps in which Helm 2, 3 or 4 keeps the release. */
export function isRecordOf(live: KubeObject, { name }: ReleaseName): boolean {
  return (
    (labelOf(live, 'owner') === 'helm' && labelOf(live, 'name') === name) ||
    (labelOf(live, 'OWNER') === 'TILLER' && labelOf(live, 'NAME') === name)
  );
}

/** Whether the release made it, kept or not. */
export function isReleases({ verdict }: Ownership): boolean {
  return verdict === 'ours' || verdict === 'kept' || verdict === 'hook';
}

function doubtAbout(live: KubeObject, listings: Listing[]): Ownership | undefined {
  const latest = listings.at(-1);
  const isByInstaller = installersOf(live, 'helm2').size > 0;
  const nobodys: Ownership = { verdict: 'nobody', reason: 'belongs to no Helm release' };
  if (!latest) return nobodys;
  if (latest.origin === 'hook' && annotationOf(live, 'helm.sh/hook') === undefined) {
    return { verdict: 'nobody', reason: 'has the name of a hook, but is no hook' };
  }
  // An uninstall leaves hooks and crds/ behind, for the next install to take up.
  if (latest.origin !== 'manifest') return isByInstaller || listings.some(({ source }) => source) ? undefined : nobodys;
  const sources = listings.flatMap(({ origin, source }) => (origin === 'manifest' && source) || []);
  if (sources.length === 0) return nobodys;
  if (sources.every(hasFailed) && sources.some((source) => wasInTheWay(live, source))) {
    return {
      verdict: 'unknown',
      reason: 'has no Helm marks, and was there before the revision that failed to make it',
    };
  }
  if (sources.some((source) => couldHaveMade(source, live, isByInstaller))) return undefined;
  return { verdict: 'unknown', reason: 'has no Helm marks, and nothing shows that this release made it' };
}

/** An install often fails for the very reason that someone else's object has the name. */
function wasInTheWay(live: KubeObject, source: StoredRevision): boolean {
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
  // Times are in whole seconds, so within the same one the writer decides.
  return createdAt(live) < createdAt(endedBy.object) + (isByInstaller ? 1 : 0);
}

/** For asking about an object that should be no release's, such as a part of Tiller. */
export const NO_RELEASE: ReleaseName = { name: '', namespace: '' };
