import { type DiffResult, gapLine, type ObjectResult } from '../compare/result.ts';
import { groupBy, unique } from '../core/collections.ts';
import { interruptibly } from '../core/interruptible.ts';
import { asData } from './data.ts';
import type { ReportOptions } from './lines.ts';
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
  if (format === 'json' || format === 'yaml') return asData<'diff'>({ ...diff, gaps: undefined }, format);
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

/** Lists a repeated error once in `errors` as "cause 1: ...", and puts "cause 1" wherever it occurred. */
function withErrorsSaidOnce(result: DiffResult): DiffResult {
  const causes = result.releases.flatMap(({ error, objects, hooks = [] }) => [
    error,
    ...[...objects, ...hooks].map(causeOf),
  ]);
  const repeated = [
    ...groupBy(
      causes.flatMap((cause) => cause ?? []),
      String,
    ),
  ].filter(([, { length }]) => length > 1);
  const numbers = new Map<string | undefined, string>(repeated.map(([cause], index) => [cause, `cause ${index + 1}`]));
  const referring = <T extends ObjectResult>(object: T): T => ({
    ...object,
    note: numbers.get(causeOf(object)) ?? object.note,
  });
  return {
    ...result,
    releases: result.releases.map((release) => ({
      ...release,
      error: numbers.get(release.error) ?? release.error,
      objects: release.objects.map(referring),
      hooks: release.hooks?.map(referring),
    })),
    errors: [...byContexts(result), ...[...numbers].map(([cause, number]) => `${number}: ${cause}`)],
  };
}

/** An unchecked object's error without the object's name, so that the server's refusals compare equal. */
function causeOf({ status, note, name }: ObjectResult): string | undefined {
  return status === 'unchecked' ? note?.replace(` "${name}" is forbidden`, ' is forbidden') : undefined;
}

/** The errors, with one line for all contexts that failed alike. */
function byContexts({ errors = [], gaps = [] }: DiffResult): string[] {
  const ofContexts = new Set(gaps.map((gap) => gapLine([gap])));
  return [
    ...[...groupBy(gaps, ({ status, cause }) => `${status} ${cause}`).values()].map(gapLine),
    ...unique(errors).filter((error) => !ofContexts.has(error)),
  ];
}
