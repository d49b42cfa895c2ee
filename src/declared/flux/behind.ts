// Finds a checkout that lacks what Flux has applied. Its files are taken as they are, so newer work looks removed.
import { cached, unique } from '../../core/collections.ts';
import { stringAt } from '../../core/json.ts';
import type { Checkout } from '../checkout.ts';
import { commitIn } from './live.ts';
import type { Merge } from './merge.ts';
import { fluxName, keyOfObject, referenceIn, specOf } from './objects.ts';
import { refOfSource, type Sources } from './sources.ts';

/** A line for each such checkout. `own` is the one that is planned. */
export async function checkoutsBehind(merge: Merge, sources: Sources, own: Checkout): Promise<string[]> {
  const lines = new Map<Checkout, string>();
  const asked = new Map<string, Promise<boolean>>();
  for (const applier of merge.live.ofKind('Kustomization')) {
    const source = merge.live.objects.get(fluxName(referenceIn(applier, specOf(applier).sourceRef)));
    const applied = commitIn(stringAt(applier, 'status', 'lastAppliedRevision'));
    if (source?.kind !== 'GitRepository' || !applied) continue;
    const [checkout, ref] = [sources.checkoutOf(source), refOfSource(source)];
    const keepsRef = refOfSource(merge.applied(keyOfObject(source))?.object ?? source) === ref;
    if (!checkout || lines.has(checkout) || !ref.startsWith('branch ') || !keepsRef) continue;
    // After a forced push, a stalled Kustomization names a commit that no rebase would bring.
    const commits = unique([applied, commitIn(stringAt(source, 'status', 'artifact', 'revision')) ?? applied]);
    const lacks = (commit: string) => cached(asked, `${checkout.root} ${commit}`, () => checkout.lacks(commit));
    if ((await Promise.all(commits.map(lacks))).every(Boolean))
      lines.set(
        checkout,
        `${checkout === own ? 'this checkout' : `the checkout in ${checkout.root}`} lacks commit ${applied.slice(0, 7)} of ${ref}, which Flux has applied; fetch and rebase it, or the branch's newer changes show here as undone`,
      );
  }
  return [...lines.values()];
}
