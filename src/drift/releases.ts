import type { Cluster } from '../cluster/cluster.ts';
import { namespaceExists } from '../cluster/live-objects.ts';
import type { Policy } from '../compare/policy.ts';
import { type DiffResult, diffResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { startEarly } from '../core/errors.ts';
import { interruptibly } from '../core/interruptible.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { Found } from '../release/find.ts';
import { findReleases, NothingNamedError, requireRelease } from '../release/find.ts';
import { findEveryHelm3 } from '../release/find-helm3.ts';
import type { Release, ReleaseQuery } from '../release/model.ts';
import { filterReleases, isInstalled } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { inspectReleases } from './check.ts';
import type { Inspection } from './inspection.ts';
import { toReleaseResult } from './inspection.ts';
import { findLostReleases, toLostResult } from './lost-releases.ts';

export interface Selected extends Pick<Found, 'gaps'> {
  /** One entry for each release: Helm 3's, where both generations hold it. */
  releases: Release[];
  heldTwice: Set<Release>;
}

/** The installed releases that a query means. One that is asked for by name must exist. */
export async function selectReleases(cluster: Cluster, query: ReleaseQuery): Promise<Selected> {
  const { name, namespace, tillerNamespace, wholeHistory, namespaceFlag } = query;
  const found: Found =
    name !== undefined && namespace
      ? await requireRelease(cluster, { name, namespace, tillerNamespace, wholeHistory, namespaceFlag }).then(
          ({ release, twins }) => ({
            releases: filterReleases([release, ...twins], query),
            gaps: [],
          }),
        )
      : await findReleases(cluster, query, findEveryHelm3);
  const groups = [...groupBy(found.releases.filter(isInstalled), releaseLabel).values()];
  if (name !== undefined && groups.length === 0 && found.gaps.length === 0) {
    const [uninstalled] = found.releases;
    const where =
      query.selector || query.excludedNamespaces ? 'is left by -l and --exclude-namespace' : 'in any namespace';
    throw new NothingNamedError(
      uninstalled
        ? `release ${releaseLabel(uninstalled)} is uninstalled; only its history is kept`
        : `no release "${name}" ${where}`,
    );
  }
  const first = (group: Release[]) => group[0] as Release;
  const spansGenerations = (group: Release[]) => group.some(({ storage }) => storage !== first(group).storage);
  return {
    releases: groups.map(first),
    heldTwice: new Set(groups.filter(spansGenerations).map(first)),
    gaps: found.gaps,
  };
}

const HELD_TWICE =
  'both Helm 2 and Helm 3 hold this release, and a Helm 2 delete would remove its objects; see migrate --cleanup';

/** A mistyped namespace has no releases, and must not pass for one without drift. */
export async function requireReleases(cluster: Cluster, query: ReleaseQuery): Promise<Selected> {
  cluster.discovery.prefetch();
  const selected = await selectReleases(cluster, query);
  if (selected.releases.length === 0 && query.namespace) await requireNamespace(cluster, query.namespace);
  return selected;
}

export async function requireNamespace(cluster: Cluster, name: string): Promise<void> {
  if ((await namespaceExists(cluster, name)) === false)
    throw new NothingNamedError(
      `namespace ${name} does not exist in context "${cluster.connection.context}"; check -n`,
    );
}

/** For a query that names a release and its namespace. */
export async function requireOneRelease(cluster: Cluster, query: ReleaseQuery): Promise<Release> {
  const [release] = (await requireReleases(cluster, query)).releases;
  if (!release) throw new NothingNamedError(`release "${query.name}" could not be found`);
  return release;
}

/** Inspects the releases that a query selects, and drops their objects, which would take too much memory. */
export async function inspectSelected(snapshot: Snapshot, query: ReleaseQuery, policy: Policy) {
  const { releases, heldTwice, gaps } = await requireReleases(snapshot.cluster, query);
  const losing = startEarly(findLostReleases(snapshot, query, releases, policy.strict || releases.length === 0));
  const inspections: Inspection[] = [];
  for await (const inspection of inspectReleases(snapshot, releases, policy)) {
    if (heldTwice.has(inspection.release)) inspection.notes.push(HELD_TWICE);
    inspections.push({ ...inspection, current: undefined, observed: [] });
  }
  return { inspections, lost: await losing, gaps };
}

export async function checkReleases(snapshot: Snapshot, query: ReleaseQuery, policy: Policy): Promise<DiffResult> {
  const { inspections, lost, gaps } = await inspectSelected(snapshot, query, policy);
  // Masking comes last, when the secrets of every release are known.
  return diffResult(
    await interruptibly(() => [
      ...inspections.map((inspection) => toReleaseResult(inspection, policy)),
      ...lost.map((release) => toLostResult(release, policy)),
    ]),
    gaps,
  );
}
