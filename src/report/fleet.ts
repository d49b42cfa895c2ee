import type { ContextResult, DiffResult } from '../compare/result.ts';
import { wasSearched } from '../compare/result.ts';
import { compareText, groupBy } from '../core/collections.ts';
import { releaseLabel } from '../manifest/marks.ts';

interface Placed {
  context?: string;
  name: string;
  namespace: string;
}

/** A table with a row for each release and a column for each context, header first. Empty for one context. */
export function fleetRows<T extends Placed>(
  contexts: ContextResult[],
  releases: T[],
  cell: (release: T) => string,
): string[][] {
  if (contexts.length < 2) return [];
  const sorted = releases.toSorted((a, b) => compareText(a.namespace, b.namespace) || compareText(a.name, b.name));
  const rows = [...groupBy(sorted, releaseLabel).values()].map((namesakes) => {
    const byContext = groupBy(namesakes, ({ context = '' }) => context);
    const cells = contexts.map((context) => byContext.get(context.name)?.map(cell).join(', ') ?? emptyCell(context));
    return [namesakes[0]?.name ?? '', namesakes[0]?.namespace ?? '', ...cells];
  });
  return [
    ['RELEASE', 'NAMESPACE', ...contexts.map(({ name }) => name)],
    ...(rows.length > 0 ? rows : [['-', '-', ...contexts.map(emptyCell)]]),
  ];
}

/** A dash says that the release is not there, which only a cluster that was read can say. */
function emptyCell(context: ContextResult): string {
  if (wasSearched(context)) return '-';
  return context.status === 'partial' ? '(unknown)' : `(${context.status})`;
}

const VERDICTS = { same: 'same', different: 'drifted', incomplete: 'incomplete' };

export function driftByContextRows({ contexts = [], releases }: DiffResult): string[][] {
  return fleetRows(contexts, releases, ({ chart = '?', result }) => `${chart} ${VERDICTS[result]}`);
}
