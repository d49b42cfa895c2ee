import type { Command } from 'commander';
import { wholeNumber } from '../flags/common.ts';
import { addPolicyFlags } from '../flags/comparison.ts';
import type { DeployFlags } from '../flags/deploy.ts';
import { addDeployFlags } from '../flags/deploy.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';
import { runDeploy } from './install.ts';

interface RollbackFlags extends DeployFlags {
  hooks?: boolean;
}

export function addRollbackCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('rollback')
    .summary('go back to the last revision that is known to be good')
    .description(
      'Roll back with Helm 3 or 4, after the preview and the checks that install has. Then wait until it is ready, and check for drift.',
    )
    .argument('<release>', "the release's name")
    .argument('[revision]', 'the revision to go to; by default the last one that is known to be good', wholeNumber)
    .option('--no-hooks', 'run no hooks');
  addPolicyFlags(addDeployFlags(command).optionsGroup('The final drift check:'))
    .addHelpText(
      'after',
      invocation.examples(
        ['rollback web -n shop', 'Show what would change, ask, and go back'],
        ['rollback web 6 --dry-run', 'Would a rollback to revision 6 work?'],
      ),
    )
    .action((name: string, revision: number | undefined, flags: RollbackFlags) => {
      const chart = { reference: '', args: [], noHooks: flags.hooks === false };
      return runDeploy(invocation, { name, chart, rollback: { revision: revision || undefined } }, flags);
    });
  showFirst(command, '--dry-run', '--yes', '--timeout', '--no-wait', '--output');
}
