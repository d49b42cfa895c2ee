import { UserError } from '../core/errors.ts';
import { stringAt } from '../core/json.ts';
import { readRevision, readToShow } from '../drift/written-sides.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { storedRelease } from '../preview/upgrade.ts';
import { notFoundAdvice } from '../release/find.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { StoredRevision } from '../release/history.ts';
import { newestRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { manifestDocuments } from './documents.ts';
import { changedPairs, type FoundChanges } from './pairs.ts';

// The subcommands that compare two stored revisions: `revision`, `rollback` and `release`.

/** Without a number, the newest: callers expect what `helm get manifest` gives, even of a failed upgrade. */
async function revisionOf(snapshot: Snapshot, name: ReleaseName, number?: number): Promise<StoredRevision> {
  const release = await storedRelease(snapshot.cluster, name);
  if (!release) throw new UserError(`${noSuchRelease(name)}; ${await notFoundAdvice(snapshot.cluster, name)}`);
  return number === undefined
    ? readToShow(snapshot, release, newestRecord(release))
    : readRevision(snapshot, release, number);
}

/** The message starts with Helm's own words, which scripts look for. */
export const noSuchRelease = ({ name, namespace }: ReleaseName) =>
  `release: not found: there is no "${name}" in namespace ${namespace}`;

export async function betweenRecords(
  snapshot: Snapshot,
  name: string,
  numbers: [from: number | undefined, to: number | undefined],
): Promise<FoundChanges> {
  const { namespace } = snapshot.cluster.connection;
  const [before = [], after = []] = await Promise.all(
    numbers.map(async (number) =>
      manifestDocuments((await revisionOf(snapshot, { name, namespace }, number)).revision),
    ),
  );
  return { namespace, pairs: changedPairs(before, after, { namespace }) };
}

/** `first` and `second` are `RELEASE` or `NAMESPACE/RELEASE`. */
export async function betweenReleases(snapshot: Snapshot, first: string, second: string): Promise<FoundChanges> {
  const read = (given: string) => {
    const [, namespace = snapshot.cluster.connection.namespace, name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(given) ?? [];
    if (!name) throw new UserError(`"${given}" names no release; write RELEASE or NAMESPACE/RELEASE`);
    return revisionOf(snapshot, { name, namespace });
  };
  const [from, to] = (await Promise.all([first, second].map(async (given) => read(given)))) as [
    StoredRevision,
    StoredRevision,
  ];
  const [one, other] = [from, to].map(({ record }) =>
    stringAt(readHelm3Json(record.object), 'chart', 'metadata', 'name'),
  );
  if (one !== other)
    throw new UserError(`${first} is of the chart ${one} and ${second} of ${other}; name two releases of one chart`);
  const { namespace } = from.release;
  const [before, after] = [manifestDocuments(from.revision), manifestDocuments(to.revision)];
  return { namespace, pairs: changedPairs(before, after, { namespace, byTemplate: true }) };
}
