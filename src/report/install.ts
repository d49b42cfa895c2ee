import { diffResult, type ReleaseResult, type RiskResult } from '../compare/result.ts';
import { capitalized, plural } from '../core/text.ts';
import type { InstallResult } from '../install/model.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { displayName } from '../manifest/object.ts';
import { CHECKED_IDS } from '../risk/consent.ts';
import { asData, type DataFormat } from './data.ts';
import type { ReportOptions } from './lines.ts';
import { type Line, line, nested } from './lines.ts';
import { unreadyLines } from './readiness.ts';
import { printErrors, type Streams } from './streams.ts';
import { diffAsText, renderLines } from './text.ts';

const DONE = { install: 'Installed', upgrade: 'Upgraded', rollback: 'Rolled back' };
// --skip-checks is not suggested for a conflict, since Helm would certainly hit it too.
const isOverridable = ({ id }: RiskResult) => CHECKED_IDS.includes(id) && id !== 'conflict';

type InstallReportOptions = ReportOptions & { output: DataFormat; hideNotes?: boolean };

/** Shows the plan before the run. Beside JSON and YAML it goes to stderr, and only if the user will be asked. */
export function printInstallPlan(
  streams: Streams,
  planned: InstallResult,
  isAsking: boolean,
  options: InstallReportOptions,
): void {
  if (options.output === 'text') streams.print(installAsText(planned, { ...options, willAsk: true }));
  else if (isAsking) streams.info(installAsText(planned, { willAsk: true }).trimEnd());
}

export async function printInstall(
  streams: Streams,
  outcome: InstallResult,
  options: InstallReportOptions,
): Promise<void> {
  const { output, hideNotes } = options;
  const result = hideNotes ? { ...outcome, notes: undefined } : outcome;
  streams.print(output === 'text' ? installAsText(result, options) : await asData<'install'>(result, output));
  if (result.problems.length > 0) streams.info(refusalText(result));
  // A pipeline that stores the report still needs to see why the command failed.
  else if (result.error && (output !== 'text' || result.result === 'failed')) printErrors(streams, [result.error]);
}

/** One message with every problem, for stderr. */
function refusalText(result: InstallResult): string {
  const { problems, namespace, steps, preview } = result;
  const changed = steps.length > 0 && !preview ? 'Helm was not run' : 'nothing was changed';
  const lines = problems.flatMap(({ object, message, remedy }) => [
    `  ${object ? `${displayName(object, namespace)}: ` : ''}${message}`,
    ...(remedy ? [`    ${remedy}`] : []),
  ]);
  return [
    `error: cannot ${result.operation.replace('rollback', 'roll back')} ${releaseLabel(result)}: ${plural(problems.length, 'problem')}; ${changed}`,
    ...lines,
    ...(problems.every(isOverridable)
      ? ['To go ahead all the same, and risk that Helm fails halfway, pass --skip-checks.']
      : []),
  ].join('\n');
}

function installAsText(result: InstallResult, options: ReportOptions & { willAsk?: boolean }): string {
  const comparison = (release: ReleaseResult | undefined) =>
    release ? diffAsText(diffResult([release]), options) : '';
  const render = (lines: Line[]) => renderLines(lines, options.colour);
  const subject = `${releaseLabel(result)}: ${result.chart}, ${result.target ? `to revision ${result.target} as ` : ''}revision ${result.revision}`;
  switch (result.result) {
    case 'refused':
      return comparison(result.preview);
    case 'planned': {
      const steps = result.steps.map((step) => line(step));
      return (
        comparison(result.preview) +
        render([
          line(options.willAsk ? 'This will:' : 'Dry run; nothing was changed. A real run would:', 'heading'),
          ...nested(steps),
        ])
      );
    }

    case 'deployed': {
      const notes = result.notes
        ? [
            line('Notes:'),
            ...result.notes
              .trimEnd()
              .split('\n')
              .flatMap((text) => nested([line(text)], text ? 1 : 0)),
          ]
        : [];

      const done = `${DONE[result.operation]} ${subject}${result.readiness ? ', ready' : ''}`;
      return render([...notes, line(done, 'heading')]) + comparison(result.drift);
    }
    default:
      return render(failureLines(result));
  }
}

function failureLines(result: InstallResult): Line[] {
  // Any other failure is an error, and goes to stderr.
  const verdict =
    result.result === 'not-ready'
      ? [line(`${releaseLabel(result)} revision ${result.revision} is not ready: ${result.error}`, 'heading')]
      : [];
  return [
    ...unreadyLines(result.readiness ?? [], result.namespace),
    ...verdict,
    ...(result.undo ? [line(capitalized(result.undo.message))] : []),
  ];
}
