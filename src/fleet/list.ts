// `list`: the releases of one cluster, or of several contexts.
import type { Cluster } from '../cluster/cluster.ts';
import type { ContextResult } from '../compare/result.ts';
import { findReleases } from '../release/find.ts';
import { findEveryHelm3 } from '../release/find-helm3.ts';
import type { ReleaseQuery } from '../release/model.ts';
import { type ReleaseSummary, summarize } from '../release/summary.ts';
import type { Masker } from '../secrets/masker.ts';
import { completedVisit, contextResults, type Fleet, gapsOf, visitContexts } from './contexts.ts';

export type ListedRelease = ReleaseSummary & { context: string };

export interface ReleaseList {
  contexts: ContextResult[];
  releases: ListedRelease[];
  /** What could not be read. */
  problems: string[];
}

/** A single cluster that cannot be read is an error. In a fleet it is one of the `problems`. */
export async function listReleases(
  where: Cluster | Fleet,
  queryFor: (cluster: Cluster) => ReleaseQuery,
  masker: Masker,
): Promise<ReleaseList> {
  async function listIn(cluster: Cluster) {
    const { releases, gaps } = await findReleases(cluster, queryFor(cluster), findEveryHelm3);
    return { releases: await summarize(releases), gaps };
  }
  const visits =
    'contexts' in where
      ? await visitContexts(where, listIn)
      : [completedVisit(where.connection.context, await listIn(where))];
  const releases = visits.flatMap(
    ({ name, found }) => found?.releases.map((release) => ({ context: name, ...release })) ?? [],
  );
  const problems = [...gapsOf(visits, masker), ...releases.flatMap(({ error }) => error ?? [])];
  return { contexts: contextResults(visits, masker), releases, problems };
}
