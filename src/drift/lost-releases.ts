// Releases that have lost all their records, but not their objects. Nothing is left to compare those with.
import { hasStatus, unless } from '../cluster/api-error.ts';
import type { ListOptions } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import { type Policy, toObjectResult } from '../compare/policy.ts';
import { outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { compareText, groupBy, unique } from '../core/collections.ts';
import { isUserError } from '../core/errors.ts';
import { isNamespace, isStorage } from '../manifest/kinds.ts';
import { claimedBy, type ReleaseName, releaseLabel } from '../manifest/marks.ts';
import { groupKind, type ObjectRef, refOf } from '../manifest/object.ts';
import { findReleases } from '../release/find.ts';
import { isExcluded, type Release, type ReleaseQuery } from '../release/model.ts';
import { isReleaseName } from '../release/records.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { activeKindsOf, everyKindOf, isLeftBy, MARKED, MARKED_IN_CACHE } from './forgotten-objects.ts';

export interface LostRelease extends ReleaseName {
  objects: ObjectRef[];
}

export const RECORDS_LOST = 'no record of it can be found, but its objects are still there; see health';

/**
 * The first look takes the lists that the search for leftovers makes anyway. Every kind is searched with `inEveryKind`,
 * and after a find.
 */
export async function findLostReleases(
  snapshot: Snapshot,
  query: ReleaseQuery,
  known: Release[],
  inEveryKind: boolean,
): Promise<LostRelease[]> {
  // A selector matches the labels of records, and a release that is asked for by name must have one.
  if (query.name !== undefined || query.selector) return [];
  const { cluster } = snapshot;
  const recorded = new Set(known.map(releaseLabel));
  const isWanted = (release: ReleaseName) =>
    !recorded.has(releaseLabel(release)) &&
    isReleaseName(release.name) &&
    release.namespace === (query.namespace || release.namespace) &&
    !isExcluded(query, release.namespace);

  // A release's own check reports a list that fails. Any other kind may be that of a broken API, which concerns no release.
  const activeKinds = await activeKindsOf(cluster);
  const active = new Set(activeKinds.map(groupKind));
  const isPassedOver = (kind: Resource) => (error: unknown) =>
    known.length === 0 && active.has(groupKind(kind)) ? hasStatus(error, 403, 404, 405) : isUserError(error);

  async function search(kinds: Resource[], options: ListOptions): Promise<LostRelease[]> {
    // A delete spares these.
    const lists = kinds
      .filter((kind) => !isStorage(kind) && !isNamespace(kind))
      .map((kind) =>
        unless(isPassedOver(kind), snapshot.list(kind, (kind.namespaced && query.namespace) || '', options)),
      );
    const marked = (await Promise.all(lists)).flat().flatMap((live) => {
      const release = live && claimedBy(live);
      return release && isWanted(release) && isLeftBy(live, release) ? { release, ref: refOf(live) } : [];
    });
    return [...groupBy(marked, ({ release }) => releaseLabel(release)).values()].map((group) => ({
      ...(group[0]?.release as ReleaseName),
      objects: group.map(({ ref }) => ref),
    }));
  }

  const suspects = await search(inEveryKind ? await everyKindOf(cluster) : activeKinds, MARKED_IN_CACHE);
  if (suspects.length === 0) return [];
  // The release may have been installed meanwhile, or uninstalled with its history kept.
  const name = unique(suspects.map((suspect) => suspect.name));
  const found = await findReleases(cluster, { ...query, name, wholeHistory: true });
  if (found.gaps.length > 0) return [];
  for (const release of found.releases) recorded.add(releaseLabel(release));
  const labels = new Set(suspects.filter(isWanted).map(releaseLabel));
  if (labels.size === 0) return [];
  return (await search(await everyKindOf(cluster), MARKED))
    .filter((release) => labels.has(releaseLabel(release)))
    .sort((a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name));
}

export function toLostResult({ name, namespace, objects: refs }: LostRelease, policy: Policy): ReleaseResult {
  const objects = refs.map((ref) => toObjectResult({ ref, state: 'unchecked' }, name, policy));
  const result = outcomeOf(objects);
  return { name, namespace, revision: 0, result, objects, error: result === 'same' ? undefined : RECORDS_LOST };
}
