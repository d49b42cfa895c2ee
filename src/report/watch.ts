import type { Policy } from '../compare/policy.ts';
import { stringifyJson } from '../core/json.ts';
import { printable } from '../core/text.ts';
import type { WatchEvent } from '../fleet/watch.ts';
import { displayName } from '../manifest/object.ts';
import { withSchemaSummed } from './folding.ts';
import type { Line, ReportOptions } from './lines.ts';
import { line, nested } from './lines.ts';
import { objectLines } from './object-lines.ts';
import { DRIFT_WORDING } from './outline.ts';
import type { Outputs } from './outputs.ts';
import { untrustedRuleNotes } from './rules.ts';
import type { Streams } from './streams.ts';
import { renderLines } from './text.ts';

const WHY_IT_WENT = {
  reverted: 'it no longer differs from the record',
  accepted: 'an ignore rule now covers it',
  upgraded: 'the release was upgraded',
  'rolled-back': 'the release was rolled back',
  uninstalled: 'the release that had it is no longer found',
};

function eventAsJson({ time, event, context, namespace, release, ...details }: Outputs['diff-watch']): string {
  return `${printable(stringifyJson({ time, event, context, namespace, release, ...details }))}\n`;
}

function eventAsText(event: WatchEvent, options: ReportOptions): string {
  const what = 'object' in event ? `drift ${event.event}` : event.event.replace('-', ' ');
  const heading = `${event.time}  ${what}  ${event.release} (${event.namespace}) in ${event.context}`;
  return renderLines(
    [line(heading, event.event === 'went' ? 'added' : 'heading'), ...nested(detailsOf(event, options))],
    options.colour,
  );
}

function detailsOf(event: WatchEvent, options: ReportOptions): Line[] {
  if (event.event === 'gone') return [];
  if (!('object' in event))
    return [
      line([event.from, event.to].map(({ revision, chart }) => `revision ${revision}, chart ${chart}`).join(' -> ')),
    ];
  const { object, namespace, cause } = event;
  if (cause) return [line(displayName(object, namespace), 'plain', WHY_IT_WENT[cause])];
  return objectLines(options.full ? object : withSchemaSummed(object), namespace, DRIFT_WORDING, options);
}

/** What a watch prints as it goes. */
export function watchReporter(streams: Streams, format: 'text' | 'json', options: ReportOptions) {
  const onNotice = (message: string) => streams.info(`${new Date().toISOString()}  ${message}`);
  let told: string[] = [];
  return {
    onNotice,
    onEvent: (event: WatchEvent) => streams.print(format === 'json' ? eventAsJson(event) : eventAsText(event, options)),
    /** Names a rule that is not obeyed once, though the ignore files are read every round. */
    onPolicy(policy: Policy): void {
      const notes = untrustedRuleNotes(policy);
      for (const note of notes.filter((each) => !told.includes(each))) onNotice(note);
      told = notes;
    },
  };
}
