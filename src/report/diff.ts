import type { DiffResult } from '../compare/result.ts';
import { interruptibly } from '../core/interruptible.ts';
import { asData } from './data.ts';
import type { ReportOptions } from './lines.ts';
import { withErrorsSaidOnce } from './repeated-errors.ts';
import type { Streams } from './streams.ts';

export const DIFF_FORMATS = ['text', 'json', 'yaml', 'markdown', 'junit', 'html'] as const;
export type DiffFormat = (typeof DIFF_FORMATS)[number];

const RENDERERS = {
  text: async () => (await import('./text.ts')).diffAsText,
  markdown: async () => (await import('./markdown.ts')).diffAsMarkdown,
  junit: async () => (await import('./junit.ts')).diffAsJunit,
  html: async () => (await import('./html/comparison.ts')).diffAsHtml,
};

export async function renderDiff(diff: DiffResult, format: DiffFormat, options: ReportOptions): Promise<string> {
  // One context is named once, at the top.
  const releases = diff.releases.map((release) => ({ ...release, context: undefined }));
  const result = diff.contexts?.length === 1 ? { ...diff, releases } : diff;
  if (format === 'json' || format === 'yaml') return asData<'diff'>(diff, format);
  const render = await RENDERERS[format]();
  return interruptibly(() =>
    render(format === 'text' || format === 'markdown' ? withErrorsSaidOnce(result) : result, options),
  );
}

/** Says on stderr why a check is incomplete, since a pipeline that stores the report must see that too. */
export function printIncomplete(streams: Streams, result: DiffResult, format: string): void {
  if (result.result !== 'incomplete' || (format === 'text' && streams.isTerminal)) return;
  const isToldAlready = format === 'text' && streams.hasOneDestination;
  streams.info(`error: not everything could be checked${isToldAlready ? '' : `: ${firstGap(result)}`}`);
}

function firstGap({ errors = [], releases }: DiffResult): string | undefined {
  const unchecked = releases.flatMap(({ objects, hooks = [], upgrade }) => [
    ...objects,
    ...hooks,
    ...(upgrade?.crds ?? []),
  ]);
  return (
    errors[0] ??
    releases.find(({ error }) => error)?.error ??
    unchecked.find(({ status }) => status === 'unchecked')?.note
  );
}
