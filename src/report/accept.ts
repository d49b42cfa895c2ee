import { plural } from '../core/text.ts';
import type { AcceptResult } from '../revert/accept.ts';
import type { AcceptedValues } from '../values/accept.ts';
import { asData, type DataFormat, serialized } from './data.ts';
import { printErrors, type Streams } from './streams.ts';

interface AcceptReportOptions {
  output: DataFormat;
  dryRun?: boolean;
}

export async function printAcceptedRules(
  streams: Streams,
  accepted: AcceptResult,
  { output, dryRun }: AcceptReportOptions,
): Promise<void> {
  const { rules, file, errors } = accepted;
  if (output !== 'text') streams.print(await asData<'accept'>(accepted, output));
  else if (rules.length === 0) streams.say('No drift to accept');
  else
    streams.say(
      `${await serialized(rules, 'yaml')}${dryRun ? 'Would write' : 'Wrote'} ${plural(rules.length, 'rule')} to ${file}`,
    );
  printErrors(streams, errors);
}

export async function printAcceptedValues(
  streams: Streams,
  accepted: AcceptedValues,
  { output, dryRun, colour }: AcceptReportOptions & { colour: boolean },
): Promise<void> {
  const { keptDriftText } = await import('./kept-drift.ts');
  const { file, errors } = accepted;
  streams.print(
    output === 'text'
      ? keptDriftText(accepted, { file, dryRun, colour })
      : await asData<'accept-into-values'>(accepted, output),
  );
  printErrors(streams, errors);
}
