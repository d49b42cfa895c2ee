import { type Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import { DATA_FORMATS, type DataFormat } from '../../report/data.ts';
import type { RevertOptions, RevertResult } from '../../revert/model.ts';
import { outputOption } from '../flags/common.ts';
import { addIgnoreFlags, type PolicyFlags, policyOf, reportOptionsOf } from '../flags/comparison.ts';
import { addRunFlags, backupOption, type RunFlags, runOptionsOf, userOf } from '../flags/run.ts';
import { addSelectionFlags, releasesChosen, type SelectionFlags, selectionOf } from '../flags/selection.ts';
import { showFirst } from '../help.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

interface RevertFlags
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

export function addRevertCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('revert')
    .summary('undo drift: put the live objects back to the record')
    .description(
      'Put the live objects back to what Helm recorded. Needs no chart and no helm, writes no revision and runs no hook. It saves what it overwrites first.',
    );
  addRunFlags(addSelectionFlags(command), 'readiness, and for the lock')
    .addOption(backupOption())
    .addOption(
      new Option('--restore <file>', 'put back what an earlier command saved').conflicts([
        'allNamespaces',
        'all',
        'by',
      ]),
    )
    .option('--allow-data-loss', 'let it destroy data that no record can bring back, such as a claim')
    .option('--take-ownership', "also write to an object that is not shown to be the release's")
    .option('--wait', 'wait for all that it touches, not only for workloads that were ready')
    .option('--no-wait', 'do not wait for readiness')
    .addOption(outputOption(DATA_FORMATS))
    .optionsGroup('What is no drift:');
  addIgnoreFlags(command)
    .addHelpText(
      'after',
      invocation.examples(
        ['revert web -n shop', 'Show what would be put back, ask, and do it'],
        ['revert web --only Deployment/web:spec.replicas', 'One field'],
        ['revert -A --by kubectl-edit --yes', "Everyone's kubectl edit, from a pipeline"],
      ),
    )
    .action((name: string | undefined, flags: RevertFlags) => runRevert(invocation, name, flags));
  showFirst(command, '--dry-run', '--yes', '--only', '--by', '--all', '--all-namespaces', '--output');
}

async function runRevert(invocation: Invocation, name: string | undefined, flags: RevertFlags): Promise<void> {
  const { terminal } = invocation;
  if (flags.restore !== undefined && name !== undefined)
    throw new UserError('--restore takes no release: the file says what to put back');
  const { restoreBackup, revertReleases } = await import('../../revert/revert.ts');
  const { revertReporter } = await import('../../report/revert.ts');
  const { untrustedRuleNotes } = await import('../../report/rules.ts');
  const [snapshot, policy] = [invocation.snapshot(), await policyOf(invocation, flags)];
  for (const note of untrustedRuleNotes(policy)) terminal.warn(note);
  const report = revertReporter(terminal, flags.output, {
    ...reportOptionsOf(invocation, flags),
    dryRun: flags.dryRun,
  });
  const user = userOf(invocation, snapshot.cluster.connection, flags);
  const context = { snapshot, policy, user, show: report.printPlan };
  const options = { ...flags, ...runOptionsOf(flags), selection: selectionOf(flags) };
  const result = await (flags.restore === undefined
    ? revertReleases(context, releasesChosen(invocation, snapshot.cluster, name, flags), options)
    : restoreBackup(context, flags.restore, options, invocation.chosenNamespace));
  await report.printOutcome(result);
  invocation.finish(exitCodeOf(result));
}

function exitCodeOf({ result, releases }: RevertResult): ExitCode {
  const wouldLeaveDrift = result === 'planned' && releases.some(({ stays }) => stays.length > 0);
  return wouldLeaveDrift ? 1 : EXIT_CODES[result];
}
