import type { DriftEvent } from '../fleet/watch.ts';
import { displayName } from '../manifest/object.ts';
import { withSchemaSummed } from './folding.ts';
import type { ReportOptions } from './lines.ts';
import { line, nested } from './lines.ts';
import { objectLines } from './object-lines.ts';
import { DRIFT_WORDING } from './outline.ts';
import { renderLines } from './text.ts';

export function eventAsJson({ time, event, context, namespace, release, object }: DriftEvent): string {
  return `${JSON.stringify({ time, event, context, namespace, release, object })}\n`;
}

export function eventAsText(
  { time, event, context, namespace, release, object }: DriftEvent,
  options: ReportOptions,
): string {
  const heading = `${time}  drift ${event}  ${release} (${namespace}) in ${context}`;
  const body =
    event === 'went'
      ? [line(displayName(object, namespace))]
      : objectLines(options.full ? object : withSchemaSummed(object), namespace, DRIFT_WORDING, options);
  return renderLines([line(heading, event === 'went' ? 'added' : 'heading'), ...nested(body)], options.colour);
}
