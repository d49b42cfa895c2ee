import { unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { releaseLabel } from '../../manifest/marks.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData } from '../../report/data.ts';
import { revertOutcomeText, revertPlanText } from '../../report/revert.ts';
import { untrustedRuleNotes } from '../../report/rules.ts';
import type { RevertOptions, RevertResult } from '../../revert/model.ts';
import type { RevertContext } from '../../revert/revert.ts';
import { restoreBackup, revertReleases } from '../../revert/revert.ts';
import { riskLine } from '../../risk/risk.ts';
import type { PolicyFlags } from '../flags/comparison.ts';
import { policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { RunFlags } from '../flags/run.ts';
import { runOptionsOf, userOf } from '../flags/run.ts';
import type { SelectionFlags } from '../flags/selection.ts';
import { releasesChosen, selectionOf } from '../flags/selection.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

export interface RevertFlags
  extends SelectionFlags,
    PolicyFlags,
    RunFlags,
    Pick<RevertOptions, 'allowDataLoss' | 'takeOwnership' | 'wait'> {
  output: DataFormat;
  restore?: string;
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
  for (const note of untrustedRuleNotes(policy)) terminal.warn(note);
  const report = { ...reportOptionsOf(invocation, flags), dryRun: flags.dryRun };
  const isText = flags.output === 'text';
  let isPlanShown = false;
  const context: RevertContext = {
    snapshot,
    policy,
    user: userOf(invocation, snapshot.cluster.connection, flags),
    show(planned, isAsking) {
      if (isText) terminal.print(revertPlanText(planned, report));
      else if (isAsking) terminal.info(revertPlanText(planned, {}).trimEnd());
      isPlanShown = true;
    },
  };
  const options = { ...flags, ...runOptionsOf(flags), selection: selectionOf(flags) };
  const result = await (flags.restore === undefined
    ? revertReleases(context, releasesChosen(invocation, snapshot.cluster, name, flags), options)
    : restoreBackup(context, flags.restore, options));

  terminal.print(
    isText
      ? (isPlanShown ? '' : revertPlanText(result, report)) + revertOutcomeText(result, report)
      : await asData<'revert'>(result, flags.output as 'json'),
  );
  for (const error of unique(result.errors)) terminal.info(`error: ${error}`);
  for (const release of result.releases) {
    const problems = release.problems.map((problem) => riskLine(problem, release.namespace));
    for (const text of [...problems, ...(release.error ? [release.error] : [])])
      terminal.info(`error: cannot revert ${releaseLabel(release)}: ${text}`);
  }
  const stays = result.result === 'planned' && result.releases.some((release) => release.stays.length > 0);
  invocation.finish(stays ? 1 : EXIT_CODES[result.result]);
}
