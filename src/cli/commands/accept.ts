import { existsSync } from 'node:fs';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { durationOf } from '../../core/duration.ts';
import { UserError } from '../../core/errors.ts';
import { editTextFile } from '../../core/file-edit.ts';
import { plural } from '../../core/text.ts';
import { asData, DATA_FORMATS, serialized } from '../../report/data.ts';
import { fetchFlags } from '../flags/chart.ts';
import { outputOption } from '../flags/common.ts';
import { addIgnoreFlags, policyOf } from '../flags/comparison.ts';
import { addSelectionFlags, releasesChosen, selectionOf } from '../flags/selection.ts';
import type { Invocation } from '../invocation.ts';
import type { AcceptFlags } from './accept-flags.ts';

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
    .action(async (name: string | undefined, flags: AcceptFlags) => {
      refuseIdleFlags(command, flags);
      if (flags.intoValues === undefined) return acceptIntoRules(invocation, name, flags);
      return (await import('./accept-into-values.ts')).acceptIntoValues(invocation, name, flags);
    });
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

function refuseIdleFlags(command: Command, { intoValues, chart }: AcceptFlags): void {
  if (chart !== undefined && intoValues === undefined) throw new UserError('--chart needs --into-values');
  const given = fetchFlags().find((option) => command.getOptionValueSource(option.attributeName()) === 'cli');
  if (given && chart === undefined) throw new UserError(`${given.long} needs --chart`);
}

function period(text: string): number {
  const ms = durationOf(text);
  if (!ms || ms > 1e13) throw new InvalidArgumentError('Write it like 12h or 7d.');
  return ms;
}

async function acceptIntoRules(invocation: Invocation, name: string | undefined, flags: AcceptFlags): Promise<void> {
  const { terminal, masker } = invocation;
  const [file, ...more] = flags.ignoreFile ?? [];
  if (!file || file === '-' || more.length > 0) throw new UserError('name the one file to write with --ignore-file');
  // The file is meant for a repository.
  masker.showSecrets = false;
  const [{ findAcceptable }, { withAcceptedRules }] = await Promise.all([
    import('../../revert/accept.ts'),
    import('../../revert/ignore-file-edit.ts'),
  ]);
  const snapshot = invocation.snapshot();
  const policy = await policyOf(invocation, { ...flags, ignoreFile: existsSync(file) ? [file] : [] });
  const options = { selection: selectionOf(flags), reason: flags.reason || undefined, forMs: flags.for };
  const { rules, errors } = await findAcceptable(
    snapshot,
    releasesChosen(invocation, snapshot.cluster, name, flags),
    policy,
    options,
  );

  if (!flags.dryRun && (rules.length > 0 || !existsSync(file)))
    await editTextFile(file, (text) => withAcceptedRules(text, file, rules));
  const result = errors.length > 0 ? 'incomplete' : flags.dryRun ? 'planned' : 'accepted';
  if (flags.output !== 'text') terminal.print(await asData<'accept'>({ result, file, rules, errors }, flags.output));
  else if (rules.length === 0) terminal.say('No drift to accept');
  else
    terminal.say(
      `${await serialized(rules, 'yaml')}${flags.dryRun ? 'Would write' : 'Wrote'} ${plural(rules.length, 'rule')} to ${file}`,
    );
  for (const error of errors) terminal.info(`error: ${error}`);
  invocation.finish(errors.length > 0 ? 2 : 0);
}
