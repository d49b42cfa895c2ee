import { diffResult } from '../compare/result.ts';
import { reversed } from '../compare/sides.ts';
import { unique } from '../core/collections.ts';
import { plural } from '../core/text.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { displayName, identityOfRef } from '../manifest/object.ts';
import type { RevertedRelease, RevertResult } from '../revert/model.ts';
import { riskLine } from '../risk/risk.ts';
import { asData, type DataFormat } from './data.ts';
import type { Line, ReportOptions } from './lines.ts';
import { line, nested } from './lines.ts';
import { objectLines } from './object-lines.ts';
import { unreadyLines } from './readiness.ts';
import { printErrors, type Streams } from './streams.ts';
import { diffAsText, renderLines } from './text.ts';

const WORDING = { missing: 'will be made anew', extra: 'will be deleted' };

/** Prints the plan before the run, and the outcome after it. A run that showed no plan gets it with the outcome. */
export function revertReporter(streams: Streams, format: DataFormat, options: ReportOptions & { dryRun?: boolean }) {
  let isPlanShown = false;
  return {
    printPlan(planned: RevertResult, isAsking: boolean): void {
      if (format === 'text') streams.print(revertPlanText(planned, options));
      else if (isAsking) streams.info(revertPlanText(planned, {}).trimEnd());
      isPlanShown = true;
    },
    async printOutcome(result: RevertResult): Promise<void> {
      if (format !== 'text') streams.print(await asData<'revert'>(result, format));
      else streams.print((isPlanShown ? '' : revertPlanText(result, options)) + revertOutcomeText(result, options));
      printErrors(streams, [...unique(result.errors), ...result.releases.flatMap(refusalsOf)]);
    },
  };
}

function refusalsOf(release: RevertedRelease): string[] {
  const problems = release.problems.map((problem) => riskLine(problem, release.namespace));
  return [...problems, ...(release.error ? [release.error] : [])].map(
    (text) => `cannot revert ${releaseLabel(release)}: ${text}`,
  );
}

/** Each difference reads from the cluster to what the revert writes. */
function revertPlanText({ releases }: RevertResult, options: ReportOptions): string {
  const lines = releases.flatMap((release) => {
    const { objects, namespace } = release;
    const writes = objects.flatMap((object) => {
      const { action, restartsPods, caveat } = object;
      const note = [
        restartsPods && 'its pods restart',
        caveat,
        action === 'hand-over' && "only its fields' ownership is put right",
      ]
        .filter(Boolean)
        .join('; ');
      const differences = object.differences.map((difference) => ({ ...difference, ...reversed(difference) }));
      return objectLines({ ...object, differences, note, schema: undefined }, namespace, WORDING, options);
    });
    const body = [...writes, ...stayLines(release)];
    return body.length > 0
      ? [line(release.name ? releaseLabel(release) : 'Of no release', 'heading'), ...nested(body)]
      : [];
  });
  return renderLines(lines, options.colour);
}

function stayLines({ stays, objects, namespace }: RevertedRelease): Line[] {
  const written = new Set(objects.map(identityOfRef));
  return stays.map(({ object, message }) => {
    const fate = written.has(identityOfRef(object)) ? 'keeps some drift' : 'stays as it is';
    return line(`${displayName(object, namespace)} ${fate}: ${message}`, 'warning');
  });
}

function revertOutcomeText({ releases }: RevertResult, options: ReportOptions & { dryRun?: boolean }): string {
  const count = (...outcomes: string[]) =>
    releases.filter(({ result }) => outcomes.includes(result)).flatMap(({ objects }) => objects).length;
  const checked = releases.flatMap(({ drift }) => drift ?? []);
  const afterwards = releases
    .filter(({ drift }) => drift)
    .flatMap((release) => [...unreadyLines(release.readiness ?? [], release.namespace), ...stayLines(release)]);
  const [planned, done] = [count('planned'), count('reverted', 'remains', 'not-ready')];
  const isIdle = releases.every(({ result }) => result === 'unchanged');
  const verdict =
    options.dryRun && planned > 0
      ? `Would revert ${plural(planned, 'object')}`
      : done > 0
        ? `Reverted ${plural(done, 'object')}`
        : isIdle
          ? 'Nothing to revert'
          : undefined;
  return (
    renderLines([...(verdict ? [line(verdict, 'heading')] : []), ...afterwards], options.colour) +
    (checked.length > 0 ? diffAsText(diffResult(checked), options) : '')
  );
}
