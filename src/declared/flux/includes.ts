// Whether the merge reaches a source that is not on this machine, through a source that it includes.
import { posix } from 'node:path';
import { listAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { isWithin } from '../checkout.ts';
import { rootedPath } from './artifact.ts';
import { areUnchangedByMerge } from './merge-base.ts';
import { type FluxReference, fluxName, isSameSpec, type ObjectLookup, specOf } from './objects.ts';
import { inputsOfGenerated, type Sources } from './sources.ts';

interface IncludeContext {
  sources: Sources;
  /** The objects after the merge. */
  lookup: ObjectLookup;
  today: ObjectLookup;
  generators: KubeObject[];
}

const essenceOf = (source: KubeObject | undefined) => ({ ...specOf(source), interval: undefined });

/** True also where Git cannot tell. `path` is the part of the source that matters. */
export async function isReachedByInclude(
  context: IncludeContext,
  reference: FluxReference,
  path = '',
  trail: string[] = [],
): Promise<boolean> {
  const { sources, lookup, today, generators } = context;
  if (trail.includes(fluxName(reference))) return false;
  const parts =
    reference.kind === 'ExternalArtifact'
      ? inputsOfGenerated(reference, generators).map((inner) => ({ inner, from: '' }))
      : includedBelow(reference, await lookup(reference), path);
  for (const { inner, from } of parts) {
    const [source, live] = await Promise.all([lookup(inner), today(inner)]);
    if (!isSameSpec(essenceOf(source), essenceOf(live))) return true;
    if (!source) continue;
    const artifact = await sources.artifactOf(inner, lookup, generators);
    if (!artifact) {
      if (await isReachedByInclude(context, inner, from, [...trail, fluxName(reference)])) return true;
      continue;
    }
    // In an artifact of several checkouts, a deleted file cannot be seen.
    if (!artifact.checkout) return true;
    const files = [from, ...artifact.filesBelow(from)];
    if (!(await areUnchangedByMerge(artifact, files, [from], { source, fetcher: live, withIgnoreRules: true })))
      return true;
  }
  return false;
}

/** The parts of other sources that end up at or below `path`. */
function includedBelow(reference: FluxReference, source: KubeObject | undefined, path: string) {
  return listAt(source, 'spec', 'include').flatMap((entry) => {
    const inner = { ...reference, name: stringAt(entry, 'repository', 'name') ?? '' };
    const from = rootedPath(stringAt(entry, 'fromPath') ?? '');
    const to = rootedPath(stringAt(entry, 'toPath') || inner.name);
    if (isWithin(path, to)) return { inner, from };
    return isWithin(to, path) ? { inner, from: rootedPath(posix.join(from, path.slice(to.length))) } : [];
  });
}
