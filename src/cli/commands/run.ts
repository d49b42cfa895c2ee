import { type Command, Option } from 'commander';
import { tillerNamespaceOption } from '../flags/common.ts';
import type { Invocation } from '../invocation.ts';

interface Helm2Flags {
  tillerNamespace?: string;
  storage?: string;
  dryRun?: boolean;
}

export function addRunCommand(program: Command, invocation: Invocation): void {
  program
    .command('run')
    .summary('run a Helm 2 command against a private local Tiller')
    .description(
      "Run the Helm 2 client (HELM2_BIN) against a Tiller (TILLER_BIN) that lives on this machine for one command, with your own credentials. The exit code is the client's.",
    )
    .usage('[options] -- <args...>')
    .argument('<args...>', "the Helm 2 client's arguments")
    .addOption(tillerNamespaceOption('where the records are kept (default: where the existing ones are)'))
    .addOption(
      new Option('--storage <driver>', 'how they are kept (default: as the existing ones are)').choices([
        'configmap',
        'secret',
      ]),
    )
    .option('--dry-run', 'make every check and say which records would be used, but start nothing')
    .addHelpText(
      'after',
      invocation.examples(
        ['run -- list', 'List the Helm 2 releases'],
        ['run -n shop -- upgrade web ./chart --install --reset-values', 'Install or upgrade one'],
        ['run -- delete --purge web', 'Delete it'],
      ),
    )
    .action((args: string[], flags: Helm2Flags) => runClient(invocation, args, flags));
}

async function runClient(invocation: Invocation, args: string[], flags: Helm2Flags): Promise<void> {
  const { terminal, masker } = invocation;
  const { runHelm2 } = await import('../../tiller/local/run.ts');
  const code = await runHelm2(() => invocation.connect(), args, { ...flags, log: terminal, masker });
  if (code === 1) invocation.finish(code);
  else invocation.exitCode = code;
}
