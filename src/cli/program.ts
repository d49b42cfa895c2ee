import { Command, CommanderError, Option } from 'commander';
import { BORROW_CREDENTIAL } from '../cluster/auth/credentials.ts';
import { declareReadOnly } from '../core/cleanup.ts';
import { VERSION } from '../core/version.ts';
import { HELM_DIFF } from '../helm-diff/plugin.ts';
import { effectiveCommand, normalizeArguments } from './arguments.ts';
import { addAcceptCommand } from './commands/accept.ts';
import { addCompareCommand } from './commands/compare.ts';
import { addCompletionCommand, COMPLETE } from './commands/completion.ts';
import { addDeleteCommand } from './commands/delete.ts';
import { addDiffCommand } from './commands/diff.ts';
import { addHealthCommand } from './commands/health.ts';
import { addHelmDiffCommand, DIFF_PLUGIN_HOST, speaksHelmDiff } from './commands/helm-diff.ts';
import { addInstallCommand } from './commands/install.ts';
import { addListCommand } from './commands/list.ts';
import { addMigrateCommand } from './commands/migrate.ts';
import { addPlanCommand } from './commands/plan.ts';
import { addProveCommand } from './commands/prove.ts';
import { addReceiptCommand } from './commands/receipt.ts';
import { addRevertCommand } from './commands/revert.ts';
import { addRollbackCommand } from './commands/rollback.ts';
import { addRunCommand } from './commands/run.ts';
import { addConnectionFlags } from './flags/connection.ts';
import { refuseContextFlags } from './flags/contexts.ts';
import { configureHelp } from './help.ts';
import type { Host } from './host.ts';
import { Invocation } from './invocation.ts';

const COMMANDS = [
  addDiffCommand,
  addPlanCommand,
  addCompareCommand,
  addListCommand,
  addRevertCommand,
  addAcceptCommand,
  addInstallCommand,
  addRollbackCommand,
  addDeleteCommand,
  addHealthCommand,
  addMigrateCommand,
  addRunCommand,
  addProveCommand,
  addReceiptCommand,
  addHelmDiffCommand,
  addCompletionCommand,
  addVersionCommand,
];

const READ_ONLY_COMMANDS = ['diff', 'compare', 'list', 'accept', 'health', 'plan'];

function addVersionCommand(program: Command, invocation: Invocation): void {
  program
    .command('version')
    .description('print the version')
    .addHelpText('after', invocation.examples(['version', 'Which version is this?']))
    .action(() => invocation.terminal.say(VERSION));
}

/** To shorten start-up, the commands that are listed after `wanted` are not declared. */
export function buildProgram(invocation: Invocation, wanted?: string): Command {
  const { host, terminal, masker } = invocation;
  const program: Command = new Command(host.name)
    .description('Find and undo drift in Helm releases, install and delete them safely, and leave Tiller behind.')
    .exitOverride()
    // A usage error quotes the user's words, which may hold a password.
    .configureOutput({ outputError: (message) => terminal.info(masker.text(message.trimEnd())) })
    .showHelpAfterError(`See "${host.name} --help".`)
    .option('--no-exit-code', 'exit with 0 where the answer is no (exit 2 stays)')
    .option('--show-secrets', 'do not mask secrets')
    .addOption(new Option('--color <when>', 'colour the output').choices(['auto', 'always', 'never']))
    .option('--debug', 'log each request, and show stack traces')
    .hook('preAction', (_, command) => {
      invocation.begin(program);
      if (READ_ONLY_COMMANDS.includes(command.name()) && !command.opts().fix) declareReadOnly();
    })
    .addHelpText(
      'after',
      `${invocation.examples(['web -n shop', 'Check one release for drift'], ['-A', 'Check every release'])}

Exit codes: 0 same, healthy or done; 1 the answer is no; 2 could not run or check everything.`,
    );
  configureHelp(program, host);
  addConnectionFlags(program, host);
  for (const addCommand of COMMANDS) {
    addCommand(program, invocation);
    if (program.commands.at(-1)?.name() === wanted) break;
  }
  // The default command points to the program's help, because a mistyped command ends up there.
  for (const command of program.commands.filter((command) => command !== effectiveCommand(program))) {
    command.showHelpAfterError(`See "${host.name} ${command.name()} --help".`);
    if (!command.options.some(({ long }) => long === '--contexts')) refuseContextFlags(command);
  }
  return program;
}

/** Runs one command line, and returns its exit code. */
export async function run(args: string[], host: Host, signal: AbortSignal): Promise<number> {
  const asHelmDiff = async () => {
    declareReadOnly();
    return (await import('./helm-diff/program.ts')).runHelmDiff(args, host, signal);
  };
  if (host.name === DIFF_PLUGIN_HOST && args[0] !== BORROW_CREDENTIAL) return asHelmDiff();
  const invocation = new Invocation(host, signal);
  const program = buildProgram(invocation, host.completing ? undefined : args[0]);
  try {
    if (host.completing || args[0] === COMPLETE) {
      const { complete } = await import('./completion/complete.ts');
      await complete(host.completing ? args : args.slice(1), program, invocation);
      return 0;
    }
    if (args[0] === BORROW_CREDENTIAL) {
      process.stdout.write(await (await import('../cluster/auth/lending.ts')).borrowCredential());
      return 0;
    }
    // --version is not declared on the program, where it would take the place of `install --version`.
    const words = args.length === 1 && args[0] === '--version' ? ['version'] : args;
    if (words[0] === HELM_DIFF) return await asHelmDiff();
    await program.parseAsync(normalizeArguments(words, program, host), { from: 'user' });
    return invocation.exitCode;
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return 0;
    if (signal.aborted) return 2;
    if (!(error instanceof CommanderError)) invocation.terminal.failure(error);
    const meant = (await import('./mistyped.ts')).commandMeant(args, program);
    if (meant) invocation.terminal.info(`Did you mean the command "${meant}"?`);
    for (const hint of (await import('./helm-diff/spellings.ts')).ourSpellings(args, program))
      invocation.terminal.info(hint);
    return speaksHelmDiff(args, host) ? 1 : 2;
  } finally {
    invocation.terminal.clearProgress();
  }
}
