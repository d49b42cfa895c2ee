// Decides whether a live object is the release's to delete. When in doubt, it stays.
import { installersOf } from '../../compare/ownership.ts';
import { belongsTo, claimedBy, RESOURCE_POLICY_ANNOTATION, type ReleaseName } from '../../manifest/marks.ts';
import { annotationOf, type KubeObject } from '../../manifest/object.ts';
import { releaseLabel, type Storage } from '../../release/model.ts';
import { createdAt, type ReadRevision, type Written, wasInTheWay } from './history.ts';
import type { Context, Reason } from './model.ts';

/** One revision's mention of an object. */
export interface Listing extends Written {
  source: ReadRevision;
}

export function markedByAnother(live: KubeObject, release: ReleaseName): Reason | undefined {
  const owner = claimedBy(live);
  return owner && !belongsTo(live, release) ? { reason: `belongs to release ${releaseLabel(owner)}` } : undefined;
}

/** Marks decide. Where there are none, as under Helm 2 or on a hook, other releases' records do. */
export async function heldByAnother({ release, rivals }: Context, live: KubeObject): Promise<Reason | undefined> {
  if (claimedBy(live)) return markedByAnother(live, release);
  const rival = await rivals.holding(live);
  return rival && { reason: `release ${releaseLabel(rival)} lists it too` };
}

/** Helm 3 keeps an object for any value of the annotation, and Helm 2 for any but "delete". */
export function keptByPolicy(storage: Storage, ...forms: (KubeObject | undefined)[]): Reason | undefined {
  const policy = forms
    .map((form) => form && annotationOf(form, RESOURCE_POLICY_ANNOTATION))
    .find((value) => value !== undefined && (storage === 'helm3' || value !== 'delete'));
  return policy === undefined ? undefined : { reason: `${RESOURCE_POLICY_ANNOTATION}: ${policy}`, optIn: 'kept' };
}

export function isHookObject(live: KubeObject): boolean {
  return annotationOf(live, 'helm.sh/hook') !== undefined;
}

/** Why an object with no marks may be a mere namesake of the one in these manifests, oldest first. */
export function doubtAbout(live: KubeObject, listings: Listing[]): Reason | undefined {
  const doubt = (reason: string): Reason => ({ reason: `has no Helm marks, and ${reason}`, optIn: 'unmarked' });
  const sources = listings.map(({ source }) => source);
  if (sources.every(({ failure }) => failure) && sources.some(({ failure }) => wasInTheWay(live, failure))) {
    return doubt('was there before the revision that failed to make it');
  }
  return sources.some((source) => couldHaveMade(source, live))
    ? undefined
    : doubt('nothing shows that this release made it');
}

function couldHaveMade({ record, endedBy }: ReadRevision, live: KubeObject): boolean {
  const byInstaller = installersOf(live, 'helm2').size > 0;
  if (record.storage === 'helm3') {
    // An object that is older than its record came from Helm 2, through a migration that set no marks.
    return !endedBy && (byInstaller || createdAt(live) < createdAt(record.object));
  }
  if (!endedBy) return true;
  // An uninstall leaves only what a policy kept.
  if (endedBy.status === 'uninstalled') return keptByPolicy('helm2', live) !== undefined;
  // Times are in whole seconds, so within the same one the writer decides.
  return createdAt(live) < createdAt(endedBy.object) + (byInstaller ? 1 : 0);
}
