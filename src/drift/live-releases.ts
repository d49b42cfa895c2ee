// Live against live: the releases of two clusters, two namespaces or two names. It only reads.
import pLimit from 'p-limit';
import { withinNestingLimit } from '../cluster/live-objects.ts';
import { findValueChanges } from '../compare/changes.ts';
import { compareLiveSides, type LiveSide } from '../compare/live-sides.ts';
import type { ObjectDiff, Policy } from '../compare/policy.ts';
import { compareValues, toObjectResult } from '../compare/policy.ts';
import { Renaming } from '../compare/renaming.ts';
import { type DiffResult, diffResult, outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { compareText, unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import { dig } from '../core/json.ts';
import { releaseLabel } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Release, ReleaseQuery, Revision } from '../release/model.ts';
import { currentRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { autoscalersIn } from './object-drift.ts';
import { selectReleases } from './releases.ts';
import { readRevision } from './written-sides.ts';

export interface Place {
  snapshot: Snapshot;
  query: ReleaseQuery;
}

type Pair = [from: Release | undefined, to: Release | undefined];

interface Compared {
  pair: Pair;
  revisions: (Pick<Revision, 'chart' | 'values'> | undefined)[];
  examined: ObjectDiff[];
  error?: string;
}

const RELEASES_AT_ONCE = 16;

export async function compareLiveReleases(first: Place, second: Place, policy: Policy): Promise<DiffResult> {
  for (const { snapshot } of [first, second]) snapshot.cluster.discovery.prefetch();
  const [from, to] = await Promise.all([
    selectReleases(first.snapshot.cluster, first.query),
    selectReleases(second.snapshot.cluster, { ...second.query, namespaceFlag: '--to-namespace' }),
  ]);
  const single = first.query.name !== undefined && first.query.namespace !== undefined;
  const pairs: Pair[] = single ? [[from.releases[0], to.releases[0]]] : pairReleases(from.releases, to.releases);
  const gaps = [...from.gaps, ...to.gaps];
  const limit = pLimit(RELEASES_AT_ONCE);
  const compared = await limit.map(pairs, async (pair, index): Promise<Compared> => {
    first.snapshot.log.progress(`comparing ${index + 1} of ${pairs.length}`);
    try {
      // Where a place could not be searched, a release that was not found may still be there.
      if ((!pair[0] && from.gaps.length > 0) || (!pair[1] && to.gaps.length > 0))
        throw new UserError('the other side could not be searched in full');
      return await comparePair(first.snapshot, second.snapshot, pair, policy);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return { pair, revisions: [], examined: [], error: error.message };
    }
  });
  // Masking comes last, when the secrets of both sides are known.
  const sides = sideNames(first, second);
  return diffResult(
    compared.map((entry) => ({ ...concludePair(entry, policy), sides })),
    gaps,
  );
}

/** By namespace and name. What is left pairs by name alone, where each side has just one of that name. */
function pairReleases(first: Release[], second: Release[]): Pair[] {
  const byLabel = new Map(second.map((release) => [releaseLabel(release), release]));
  const pairs = first.map((release): [Release, Release | undefined] => [release, byLabel.get(releaseLabel(release))]);
  const waiting = new Set(second);
  for (const [, to] of pairs) if (to) waiting.delete(to);
  const unpaired = pairs.filter(([, to]) => !to);
  for (const pair of unpaired) {
    const [namesake, ...others] = [...waiting].filter(({ name }) => name === pair[0].name);
    if (!namesake || others.length > 0 || unpaired.filter(([{ name }]) => name === namesake.name).length > 1) continue;
    pair[1] = namesake;
    waiting.delete(namesake);
  }
  const place = ([from, to]: Pair) => `${(from ?? to)?.namespace} ${(from ?? to)?.name}`;
  return [...pairs, ...[...waiting].map((to): Pair => [undefined, to])].sort((a, b) => compareText(place(a), place(b)));
}

async function comparePair(first: Snapshot, second: Snapshot, pair: Pair, policy: Policy): Promise<Compared> {
  const read = async (snapshot: Snapshot, release: Release | undefined) => {
    const { revision, objects = [] } = (release && (await readRevision(snapshot, release))) ?? {};
    const side = await readLiveSide(snapshot, objects, release?.namespace ?? '');
    return { side, revision: revision && { chart: revision.chart, values: revision.values } };
  };

  const [from, to] = await Promise.all([read(first, pair[0]), read(second, pair[1])]);
  const chosen = findValueChanges(from.revision?.values ?? {}, to.revision?.values ?? {});
  const written = [...from.side.objects, ...to.side.objects].map(({ object }) => object);
  policy.masker.learnUsesOf(chosen, written);
  const renaming = new Renaming((pair[0] ?? pair[1]) as Release, (pair[1] ?? pair[0]) as Release, chosen);
  const examined = compareLiveSides(from.side, to.side, { renaming, trustedManagers: policy.trustedManagers });
  return { pair, revisions: [from.revision, to.revision], examined };
}

/** What became of `written` in one cluster. */
export async function readLiveSide(snapshot: Snapshot, written: KubeObject[], namespace: string): Promise<LiveSide> {
  const objects = withinNestingLimit(await snapshot.observeWritten(written, namespace));

  const scalable = objects.filter(({ live }) => dig(live, 'spec', 'replicas') !== undefined);
  const namespaces = unique(scalable.map(({ object }) => object.metadata.namespace ?? ''));
  const lists = await Promise.all(namespaces.map((name) => autoscalersIn(snapshot, name)));
  return { objects, autoscalers: lists.flatMap((list) => list ?? []) };
}

function concludePair({ pair, revisions: [from, to], examined, error }: Compared, policy: Policy): ReleaseResult {
  const release = (pair[0] ?? pair[1]) as Release;
  const { name, namespace, storage } = release;
  const objects = examined.map((entry) => toObjectResult(entry, name, policy));
  const outcome = outcomeOf(objects);
  const verdict = outcome === 'same' && !(from && to) ? 'different' : outcome;
  const result = error ? 'incomplete' : verdict;
  const notes = [];
  if (!pair[0] || !pair[1]) notes.push(`the ${pair[0] ? 'second' : 'first'} side has no such release`);
  else if (pair[1].namespace !== namespace || pair[1].name !== name)
    notes.push(`compared with ${releaseLabel(pair[1])}`);
  if (from && to && from.chart !== to.chart) notes.push(`the charts are ${from.chart} and ${to.chart}`);
  return {
    name,
    namespace,
    revision: currentRecord(release).revision,
    chart: (from ?? to)?.chart,
    storage,
    result,
    charts: { from: from?.chart, to: to?.chart },
    objects,
    // Values decide nothing here, but they often say why objects differ.
    values: result === 'different' && from && to ? compareValues(from.values, to.values, name, policy) : undefined,
    notes,
    error: error && policy.masker.knownSecrets(error),
  };
}

/** Each side is named by what sets it apart. */
function sideNames(first: Place, second: Place): { from: string; to: string } {
  const parts = ({ snapshot, query }: Place) => [snapshot.cluster.connection.context, query.namespace, query.name];
  const [from, to] = [parts(first), parts(second)];
  const distinctive = (own: typeof from) => own.filter((_, index) => from[index] !== to[index]).join('/');
  return { from: distinctive(from), to: distinctive(to) };
}
