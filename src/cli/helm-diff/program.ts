// helm-diff's subcommands. This is a program of its own, so that no argument can reach a command that writes.

import { Argument, Command, CommanderError, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { FoundChanges } from '../../helm-diff/pairs.ts';
import { AFTER_INSTALL, HELM_DIFF, HELM_DIFF_VERSION, STAND_IN } from '../../helm-diff/plugin.ts';
import { betweenRecords, betweenReleases } from '../../helm-diff/records.ts';
import { printChanges } from '../../report/helm-diff/changes.ts';
import { DIFF_PLUGIN_HOST } from '../commands/helm-diff.ts';
import { failOnOption } from '../flags/chart.ts';
import { positiveInteger } from '../flags/common.ts';
import { configureHelp, showFirst } from '../help.ts';
import type { Host } from '../host.ts';
import { Invocation } from '../invocation.ts';
import { readHelmDiffLine } from './command-line.ts';
import type { RenderFlags, UpgradeFlags, ViewFlags } from './flags.ts';
import { helmsOwnOptions, renderOptions, upgradeOptions, viewOptions } from './flags.ts';
import { compareOffline, compareWithChart, contextOf } from './subcommands.ts';

const COMMON_FLAGS = [
  '--values',
  '--set',
  '--version',
  '--install',
  '--three-way-merge',
  '--detailed-exitcode',
  '--output',
  '--context',
  '--fail-on',
];

type GuardedChanges = FoundChanges & { stops?: string[] };
type Compare<Flags> = (operands: [string, string], flags: Flags, command: Command) => Promise<GuardedChanges>;

export function buildHelmDiffProgram(invocation: Invocation, isPlugin: boolean): Command {
  const { host, terminal, masker } = invocation;
  const program: Command = new Command(host.name)
    .description("Show what an upgrade would change, with helm-diff's commands, flags and exit codes. Only reads.")
    .exitOverride()
    .helpCommand(false)
    .configureOutput({ outputError: (message) => terminal.info(masker.text(message.trimEnd())) })
    .hook('preAction', () => invocation.begin(program))
    .addHelpText('after', '\nExit codes: 0 done; 1 any error; 2 changes, only with --detailed-exitcode.');
  configureHelp(program, host);
  for (const option of helmsOwnOptions()) program.addOption(option);

  function addComparison<Flags extends ViewFlags>(command: Command, options: Option[], compare: Compare<Flags>): void {
    for (const option of [...options, ...viewOptions()]) command.addOption(option);
    showFirst(command, ...COMMON_FLAGS);
    command.action(async () => {
      const flags = command.opts<Flags>();
      if (flags.output === 'template' && process.env.HELM_DIFF_TPL)
        throw new UserError('HELM_DIFF_TPL names a Go template, which this program cannot run; use --output json');
      masker.showSecrets = Boolean(flags.showSecrets || flags.showSecretsDecoded);
      finish(invocation, await compare(command.args as [string, string], flags, command), flags, command);
    });
  }
  const revision = (name: string) => new Argument(name).argParser(positiveInteger);

  addComparison<UpgradeFlags>(
    program
      .command('upgrade', { isDefault: true })
      .description('a release against a chart')
      .arguments('<release> <chart>'),
    [...upgradeOptions(), ...renderOptions()],
    (operands, flags) => compareWithChart(invocation, operands, flags),
  );
  addComparison(
    program
      .command('revision')
      .description('two revisions, or one against the newest')
      .argument('<release>')
      .addArgument(revision('<revision>'))
      .addArgument(revision('[other]')),
    [],
    ([name], _flags, { processedArgs: [, one, other] }) =>
      betweenRecords(invocation.snapshot(), name, other < one ? [other, one] : [one, other]),
  );
  addComparison<ViewFlags & Pick<UpgradeFlags, 'failOn'>>(
    program
      .command('rollback')
      .description('the newest revision against the one that a rollback would go to')
      .argument('<release>')
      .addArgument(revision('<revision>')),
    [failOnOption()],
    async ([name, number], { failOn }) => {
      const { compareRollback } = await import('../../helm-diff/rollback.ts');
      return compareRollback(await contextOf(invocation, {}), name, Number(number), failOn);
    },
  );
  addComparison(
    program
      .command('release')
      .description('two releases of one chart, each as [NAMESPACE/]RELEASE')
      .arguments('<first> <second>'),
    [],
    ([first, second]) => betweenReleases(invocation.snapshot(), first, second),
  );
  addComparison<RenderFlags & { release: string }>(
    program.command('local').description('two charts, with no cluster').arguments('<first> <second>'),
    [new Option('--release <name>', 'the name to render them under').default('release'), ...renderOptions()],
    (charts, flags) => compareOffline(invocation, flags.release, charts, flags),
  );
  program
    .command('version')
    .description("print the version of helm-diff's interface, and this program's own")
    .action(() => terminal.say(`${HELM_DIFF_VERSION} (${STAND_IN})`));
  if (!isPlugin) {
    program
      .command('setup')
      .description('install this program as the Helm plugin "diff"')
      .option('--replace', 'remove another plugin of that name first')
      .action(async ({ replace }: { replace?: boolean }) =>
        terminal.say(await (await import('../../helm-diff/setup.ts')).setUpPlugin(replace === true)),
      );
  }
  return program;
}

function finish(
  invocation: Invocation,
  { stops = [], ...found }: GuardedChanges,
  flags: ViewFlags,
  command: Command,
): void {
  const hasChanges = printChanges(invocation.terminal, found, {
    output: flags.output,
    masker: invocation.masker,
    decodesSecrets: flags.showSecretsDecoded,
    renameShare: flags.findRenames ?? 0,
    colour: flags.color ?? invocation.colour,
    context: flags.context ?? -1,
    hiddenKinds: [...(flags.suppress ?? []), ...(flags.suppressSecrets ? ['Secret'] : [])],
    hiddenLines: flags.suppressOutputLineRegex ?? [],
  });
  // Only an error stops `helmfile apply`.
  if (stops.length > 0) throw new UserError(`--fail-on stops this ${command.name()}: ${stops.join('; ')}`);
  invocation.exitCode = hasChanges && flags.detailedExitcode ? 2 : 0;
}

/** Runs one command line, and returns helm-diff's exit code. */
export async function runHelmDiff(args: string[], caller: Host, signal: AbortSignal): Promise<number> {
  const isPlugin = caller.name === DIFF_PLUGIN_HOST;
  // Helm's variables count however it was started, as they do for helm-diff and for Helm itself.
  const invocation = new Invocation(
    { kind: 'helm', name: isPlugin ? caller.name : `${caller.name} ${HELM_DIFF}` },
    signal,
  );
  try {
    if (isPlugin && args[0] === AFTER_INSTALL) {
      (await import('../../helm-diff/setup.ts')).withdrawIfSecond(process.env.HELM_PLUGIN_DIR ?? '');
      return 0;
    }
    const typed = args[0] === HELM_DIFF ? args.slice(1) : args;
    const program = buildHelmDiffProgram(invocation, isPlugin);
    const { words, ignored } = readHelmDiffLine(typed, program, caller, process.env);
    if (ignored.length > 0)
      invocation.terminal.warn(`HELM_DIFF_IGNORE_UNKNOWN_FLAGS: passing over ${ignored.join(', ')}`);
    if (words.length === 0) program.help({ error: true });
    await program.parseAsync(words, { from: 'user' });
    return invocation.exitCode;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 1;
    if (!signal.aborted) invocation.terminal.failure(error);
    return 1;
  } finally {
    invocation.terminal.clearProgress();
  }
}
