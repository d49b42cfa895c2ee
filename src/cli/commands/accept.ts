import { existsSync } from 'node:fs';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { durationOf } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { DATA_FORMATS, type DataFormat } from '../../report/data.ts';
import { type ChartFlags, chartOf, fetchFlags } from '../flags/chart.ts';
import { outputOption } from '../flags/common.ts';
import { addIgnoreFlags, type PolicyFlags, policyOf } from '../flags/comparison.ts';
import { addSelectionFlags, releasesChosen, type SelectionFlags, selectionOf } from '../flags/selection.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';

const EXIT_CODES = { accepted: 0, planned: 0, partial: 1, incomplete: 2 } as const;

interface AcceptFlags extends SelectionFlags, PolicyFlags, ChartFlags {
  output: DataFormat;
  reason?: string;
  for?: number;
  dryRun?: boolean;
  intoValues?: string;
  chart?: string;
}

export function addAcceptCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('accept')
    .summary("write today's drift into an ignore file, or into the values that keep it")
    .description(
      "Write today's drift into --ignore-file, so that the check starts from green. Each rule is pinned to its value: the next edit is drift again. Or, with --into-values, find the chart's values that produce the drift, so that upgrades keep it. It only reads the cluster.",
    );
  addIgnoreFlags(addSelectionFlags(command))
    .option('--reason <text>', 'why it is accepted; reports show this')
    .option('--for <duration>', 'let the rules expire after this long, such as 7d', period)
    .option('--dry-run', 'show what it would write, and leave the file as it is')
    .addOption(outputOption(DATA_FORMATS));
  addValuesFlags(command)
    .addHelpText(
      'after',
      invocation.examples(
        ['accept -A --ignore-file accepted.yaml', 'Start from green'],
        [
          'accept web --ignore-file accepted.yaml --only Deployment/web --reason hotfix --for 7d',
          'Excuse a hotfix for a week',
        ],
        ['accept web --into-values values-prod.yaml', 'Keep a hotfix: write the values that produce it'],
      ),
    )
    .action((name: string | undefined, flags: AcceptFlags) => {
      checkFlags(command, flags);
      // Either file is meant for a repository.
      invocation.masker.showSecrets = false;
      return (flags.intoValues === undefined ? runIntoIgnoreFile : runIntoValues)(invocation, name, flags);
    });
  showFirst(command, '--ignore-file', '--into-values', '--only', '--by', '--all', '--all-namespaces', '--dry-run');
}

function addValuesFlags(command: Command): Command {
  const intoValues = new Option(
    '--into-values <file>',
    'write the values that produce the drift into this values file',
  );
  command
    .optionsGroup('Keeping the drift as values:')
    .addOption(intoValues.conflicts(['ignoreFile', 'reason', 'for', 'all', 'allNamespaces']))
    .option('--chart <chart>', "the release's chart, where the one in the record will not do");
  for (const option of fetchFlags('the deployed one')) command.addOption(option.helpGroup('Fetching that chart:'));
  return command;
}

function checkFlags(command: Command, { intoValues, chart }: AcceptFlags): void {
  if (chart !== undefined && intoValues === undefined) throw new UserError('--chart needs --into-values');
  const given = fetchFlags().find((option) => command.getOptionValueSource(option.attributeName()) === 'cli');
  if (given && chart === undefined) throw new UserError(`${given.long} needs --chart`);
}

function period(text: string): number {
  const ms = durationOf(text);
  if (!ms || ms > 1e13) throw new InvalidArgumentError('Write it like 12h or 7d.');
  return ms;
}

async function runIntoIgnoreFile(invocation: Invocation, name: string | undefined, flags: AcceptFlags): Promise<void> {
  const [file, ...more] = flags.ignoreFile ?? [];
  if (!file || file === '-' || more.length > 0) throw new UserError('name the one file to write with --ignore-file');
  const snapshot = invocation.snapshot();
  const policy = await policyOf(invocation, { ...flags, ignoreFile: existsSync(file) ? [file] : [] });
  const request = {
    selection: selectionOf(flags),
    query: releasesChosen(invocation, snapshot.cluster, name, flags),
    reason: flags.reason || undefined,
    forMs: flags.for,
    file,
    dryRun: flags.dryRun,
  };
  const { acceptIntoIgnoreFile } = await import('../../revert/accept.ts');
  const { printAcceptedRules } = await import('../../report/accept.ts');
  const accepted = await acceptIntoIgnoreFile(snapshot, request, policy, (message) =>
    invocation.terminal.warn(message),
  );
  await printAcceptedRules(invocation.terminal, accepted, flags);
  invocation.finish(EXIT_CODES[accepted.result]);
}

async function runIntoValues(invocation: Invocation, name: string | undefined, flags: AcceptFlags): Promise<void> {
  const { intoValues: file, dryRun } = flags;
  if (!file || file === '-') throw new UserError('name the values file to write with --into-values');
  if (name === undefined) throw new UserError('--into-values needs the name of a release');
  const snapshot = invocation.snapshot();
  const context = {
    snapshot,
    helm: await invocation.helm(snapshot.cluster),
    policy: await policyOf(invocation, flags),
  };
  const request = {
    query: releasesChosen(invocation, snapshot.cluster, name, flags),
    selection: selectionOf(flags),
    chart: flags.chart === undefined ? undefined : await chartOf(invocation, flags.chart, flags),
    file,
    dryRun,
  };
  const { acceptIntoValuesFile } = await import('../../values/accept.ts');
  const { printAcceptedValues } = await import('../../report/accept.ts');
  const accepted = await acceptIntoValuesFile(context, request);
  await printAcceptedValues(invocation.terminal, accepted, { ...flags, colour: invocation.colour });
  invocation.finish(EXIT_CODES[accepted.result]);
}
