import { resolveConnection } from '../../cluster/connection.ts';
import { ifPossible } from '../../core/errors.ts';
import { Helm, helmProgram } from '../../helm/helm.ts';
import type { Invocation } from '../invocation.ts';
import type { FoundChanges } from './comparison.ts';
import type { SourcedObject } from './documents.ts';
import { crdDocuments, documentsOf } from './documents.ts';
import type { RenderFlags } from './flags.ts';
import { chartToRender } from './flags.ts';
import { changedPairs } from './pairs.ts';
import { withoutRandomValues } from './random-values.ts';

// The comparisons that ask no cluster: `local`, and `upgrade --dry-run`.

/** Without a first chart, everything is new. */
export async function betweenCharts(
  invocation: Invocation,
  name: string,
  [first, second]: [string | undefined, string],
  flags: RenderFlags,
): Promise<FoundChanges> {
  const { masker, terminal, connectionOptions } = invocation;
  const namespace =
    connectionOptions.namespace ?? ifPossible(() => resolveConnection(connectionOptions).namespace) ?? 'default';
  const helm = new Helm(helmProgram(), undefined, masker, terminal);
  const chart = await chartToRender(invocation, second, flags);
  async function documentsFrom(reference: string): Promise<SourcedObject[]> {
    const rendered = await helm.renderOffline({ name, namespace }, { ...chart, reference }, flags);
    return [...documentsOf(rendered, flags, masker), ...crdDocuments(rendered)];
  }
  const [before, after] = await Promise.all([first === undefined ? [] : documentsFrom(first), documentsFrom(second)]);
  let pairs = changedPairs(before, after, { namespace });
  if (pairs.length === 0) return { namespace, pairs };
  const [beforeAgain, afterAgain] = await Promise.all([first ? documentsFrom(first) : [], documentsFrom(second)]);
  // Here the old side is a render too.
  pairs = withoutRandomValues(pairs, after, afterAgain);
  pairs = withoutRandomValues(pairs, before, beforeAgain, 'before');
  return { namespace, pairs };
}
