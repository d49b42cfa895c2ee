// Compares files on disk with the commit that the merge starts from.
import { unique } from '../../core/collections.ts';
import { stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import type { Checkout } from '../checkout.ts';
import type { Artifact } from './artifact.ts';
import { commitIn } from './live.ts';
import { refOfSource } from './sources.ts';

interface Base {
  applier?: KubeObject;
  source?: KubeObject;
  /** The live source, where no Kustomization tells which of its commits is in use. */
  fetcher?: KubeObject;
  withIgnoreRules?: boolean;
}

/** Whether the merge leaves these files of an artifact alone. `undefined` where Git cannot tell. */
export async function areUnchangedByMerge(
  artifact: Artifact,
  paths: string[],
  folders: string[],
  { withIgnoreRules, ...objects }: Base,
): Promise<boolean | undefined> {
  const files = paths.flatMap((path) => artifact.files.get(path) ?? []);
  for (const checkout of unique([artifact.checkout ?? [], ...files.map((file) => file.checkout)].flat())) {
    const base = await baseOfMerge(checkout, objects);
    if (!base) return undefined;
    if (withIgnoreRules && !(await checkout.ignoresAsIn(base))) return false;
    const own = files.flatMap((file) => (file.checkout === checkout ? file.path : []));
    if (!(await checkout.isAsIn(base, own, checkout === artifact.checkout ? folders : []))) return false;
  }
  return true;
}

export async function baseOfMerge(checkout: Checkout, objects: Base): Promise<string | undefined> {
  return checkout.firstOf(await baseRevisions(checkout.remotes(), objects));
}

/** What the merge starts from, the best first: the commit that Flux applied, or else the branch that it follows. */
async function baseRevisions(remotes: Promise<{ name: string }[]>, { applier, source, fetcher }: Base) {
  const applied = [
    ...['lastAppliedOriginRevision', 'lastAppliedRevision'].map((field) => stringAt(applier, 'status', field)),
    stringAt(fetcher, 'status', 'artifact', 'revision'),
  ].flatMap((revision) => commitIn(revision) ?? []);
  const branch = /^branch (.*)/.exec(refOfSource(source))?.[1];
  if (!branch) return applied;
  const remote = (await remotes).map(({ name }) => `refs/remotes/${name}/${branch}`);
  return [...applied, ...remote, ...(applied.length > 0 ? [] : [`refs/heads/${branch}`])];
}
