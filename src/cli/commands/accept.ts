import { existsSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import { durationOf } from '../../core/duration.ts';
import { fileFailure, isUserError, UserError } from '../../core/errors.ts';
import { withFileLock } from '../../core/file-lock.ts';
import { plural } from '../../core/text.ts';
import { readTextFile, replaceFile } from '../../core/text-file.ts';
import { asData, DATA_FORMATS } from '../../report/data.ts';
import { outputOption } from '../flags/common.ts';
import { addIgnoreFlags, policyOf } from '../flags/comparison.ts';
import { addSelectionFlags, releasesChosen, selectionOf } from '../flags/selection.ts';
import type { Invocation } from '../invocation.ts';
import type { AcceptFlags } from './accept-flags.ts';

export function addAcceptCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('accept')
    .summary("write today's drift into an ignore file")
    .description(
      "Write today's drift into --ignore-file, so that the check starts from green. Each rule is pinned to its value: the next edit is drift again. It only reads the cluster.",
    );
  addIgnoreFlags(addSelectionFlags(command))
    .option('--reason <text>', 'why it is accepted; reports show this')
    .option('--for <duration>', 'let the rules expire after this long, such as 7d', period)
    .option('--dry-run', 'show the rules, and leave the file as it is')
    .option('--into-values <file>', 'write the values that produce the drift into this values file, in place of rules')
    .option('--chart <chart>', 'with --into-values: the chart, where the one in the record will not do')
    .addOption(outputOption(DATA_FORMATS))
    .addHelpText(
      'after',
      invocation.examples(
        ['accept -A --ignore-file accepted.yaml', 'Start from green'],
        [
          'accept web --ignore-file accepted.yaml --only Deployment/web --reason hotfix --for 7d',
          'Excuse a hotfix for a week',
        ],
      ),
    )
    .action((name: string | undefined, flags: AcceptFlags) => accept(invocation, name, flags));
}

function period(text: string): number {
  const ms = durationOf(text);
  if (!ms || ms > 1e13) throw new InvalidArgumentError('Write it like 12h or 7d.');
  return ms;
}

async function accept(invocation: Invocation, name: string | undefined, flags: AcceptFlags): Promise<void> {
  if (flags.intoValues !== undefined)
    return (await import('./accept-into-values.ts')).acceptIntoValues(invocation, name, flags);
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

  if (!flags.dryRun && (rules.length > 0 || !existsSync(file))) {
    try {
      // Parallel jobs may write one file.
      await withFileLock(file, async () =>
        replaceFile(file, withAcceptedRules(existsSync(file) ? readTextFile(file) : '', file, rules)),
      );
    } catch (error) {
      throw isUserError(error) ? error : new UserError(`cannot write ${file}: ${fileFailure(error)}`, { cause: error });
    }
  }
  const result = errors.length > 0 ? 'incomplete' : flags.dryRun ? 'planned' : 'accepted';
  if (flags.output !== 'text') terminal.print(await asData({ result, file, rules, errors }, flags.output));
  else if (rules.length === 0) terminal.say('No drift to accept');
  else
    terminal.say(
      `${await asData(rules, 'yaml')}${flags.dryRun ? 'Would write' : 'Wrote'} ${plural(rules.length, 'rule')} to ${file}`,
    );
  for (const error of errors) terminal.info(`error: ${error}`);
  invocation.finish(errors.length > 0 ? 2 : 0);
}
