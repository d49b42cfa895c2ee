// `compare`, and the modes of `diff` that take files or stored revisions: each reads its two sides and compares them.
import type { Allowances } from '../compare/allowances.ts';
import type { Policy } from '../compare/policy.ts';
import type { ReleaseResult } from '../compare/result.ts';
import { interruptibly } from '../core/interruptible.ts';
import { requireRelease } from '../release/find.ts';
import type { ReleaseQuery } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { readManifests } from './manifest-files.ts';
import { compareManifests, compareRecordWithManifests, compareRevisions, readRevision } from './written-sides.ts';

export type OneReleaseQuery = ReleaseQuery & { name: string; namespace: string };

/** `namespace` is for the objects that name none. */
export async function filesAgainstFiles(
  { paths, namespace, allowances }: { paths: [string, string]; namespace: string; allowances: Allowances },
  policy: Policy,
): Promise<ReleaseResult> {
  const [first, second] = [await readManifests(paths[0], policy.masker), await readManifests(paths[1], policy.masker)];
  return interruptibly(() => compareManifests(first, second, namespace, allowances, policy));
}

export async function filesAgainstLive(snapshot: Snapshot, path: string, policy: Policy): Promise<ReleaseResult> {
  const { compareManifestsWithLive } = await import('./manifests-live.ts');
  const manifests = await readManifests(path, policy.masker);
  return compareManifestsWithLive(snapshot, manifests, snapshot.cluster.connection.namespace, policy);
}

/** Without `revision`, the current one. */
export async function recordAgainstFiles(
  snapshot: Snapshot,
  {
    query,
    revision,
    path,
    allowances,
  }: { query: OneReleaseQuery; revision?: number; path: string; allowances: Allowances },
  policy: Policy,
): Promise<ReleaseResult> {
  const manifests = await readManifests(path, policy.masker);
  const stored = await readRevision(snapshot, (await requireRelease(snapshot.cluster, query)).release, revision);
  return interruptibly(() => compareRecordWithManifests(stored, manifests, allowances, policy));
}

/** Without `to`, against the current revision. */
export async function revisionAgainstRevision(
  snapshot: Snapshot,
  { query, from, to }: { query: OneReleaseQuery; from: number; to?: number },
  policy: Policy,
): Promise<ReleaseResult> {
  const { release } = await requireRelease(snapshot.cluster, query);
  const [first, second] = await Promise.all([
    readRevision(snapshot, release, from),
    readRevision(snapshot, release, to),
  ]);
  return interruptibly(() => compareRevisions(first, second, policy));
}
