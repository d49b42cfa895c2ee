import { resolve } from 'node:path';
import type { Connection } from '../../cluster/connection.ts';
import { UserError } from '../../core/errors.ts';
import { shellWord } from '../../core/text.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import { displayName } from '../../manifest/object.ts';
import { problemText } from '../../plan/guard.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData } from '../../report/data.ts';
import { revertOutcomeText, revertPlanText } from '../../report/revert.ts';
import type { RevertOptions, RevertResult } from '../../revert/model.ts';
import type { RevertContext } from '../../revert/revert.ts';
import { restoreBackup, revertReleases } from '../../revert/revert.ts';
import { timeLimitOf } from '../flags/common.ts';
import type { PolicyFlags } from '../flags/comparison.ts';
import { policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { SelectionFlags } from '../flags/selection.ts';
import { releasesChosen, selectionOf } from '../flags/selection.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

export interface RevertFlags extends SelectionFlags, PolicyFlags, Omit<RevertOptions, 'selection' | 'timeoutMs'> {
  output: DataFormat;
  yes?: boolean;
  restore?: string;
  timeout?: number;
}

const EXIT_CODES: Record<RevertResult['result'], ExitCode> = {
  unchanged: 0,
  planned: 0,
  reverted: 0,
  remains: 1,
  'not-ready': 1,
  refused: 2,
  failed: 2,
};

export async function revert(invocation: Invocation, name: string | undefined, flags: RevertFlags): Promise<void> {
  const { terminal } = invocation;
  if (flags.restore !== undefined && name !== undefined)
    throw new UserError('--restore takes no release: the file says what to put back');
  const [snapshot, policy] = [invocation.snapshot(), await policyOf(invocation, flags)];
  const report = { ...reportOptionsOf(invocation, flags), dryRun: flags.dryRun };
  const isText = flags.output === 'text';
  let isPlanShown = false;
  const context: RevertContext = {
    snapshot,
    policy,
    confirm(planned) {
      if (isText) terminal.print(revertPlanText(planned, report));
      else if (!flags.yes) terminal.info(revertPlanText(planned, {}).trimEnd());
      isPlanShown = true;
      return terminal.agrees(`Write this to context "${snapshot.cluster.connection.context}"?`, flags.yes);
    },
    onBackup: (path) =>
      terminal.info(
        `Saved what it overwrites. To put that back:\n  ${restoreCommand(invocation, snapshot.cluster.connection, path, flags)}`,
      ),
  };
  const options = { ...flags, selection: selectionOf(flags), timeoutMs: timeLimitOf(flags.timeout) };
  const result = await (flags.restore === undefined
    ? revertReleases(context, releasesChosen(snapshot.cluster, name, flags), options)
    : restoreBackup(context, flags.restore, options));

  terminal.print(
    isText
      ? (isPlanShown ? '' : revertPlanText(result, report)) + revertOutcomeText(result, report)
      : await asData(result, flags.output as 'json'),
  );
  for (const error of result.errors) terminal.info(`error: ${error}`);
  for (const release of result.releases) {
    const problems = release.problems.map(
      (problem) =>
        `${problem.object ? `${displayName(problem.object, release.namespace)}: ` : ''}${problemText(problem)}`,
    );
    for (const text of [...problems, ...(release.error ? [release.error] : [])])
      terminal.info(`error: cannot revert ${releaseLabel(release)}: ${text}`);
  }
  const stays = result.result === 'planned' && result.releases.some((release) => release.stays.length > 0);
  invocation.finish(stays ? 1 : EXIT_CODES[result.result]);
}

function restoreCommand(
  { host, connectionOptions: { kubeconfig } }: Invocation,
  { context }: Connection,
  path: string,
  { yes }: RevertFlags,
): string {
  const words = [
    ...['revert', '--restore', path],
    ...(context === 'in-cluster' ? [] : [host.kind === 'helm' ? '--kube-context' : '--context', context]),
    ...(kubeconfig ? ['--kubeconfig', resolve(kubeconfig)] : []),
    ...(yes ? ['--yes'] : []),
  ];
  return `${host.name} ${words.map(shellWord).join(' ')}`;
}
