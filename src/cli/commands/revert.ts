import { type Command, Option } from 'commander';
import { DATA_FORMATS } from '../../report/data.ts';
import { outputOption } from '../flags/common.ts';
import { addIgnoreFlags } from '../flags/comparison.ts';
import { addRunFlags, backupOption } from '../flags/run.ts';
import { addSelectionFlags } from '../flags/selection.ts';
import type { Invocation } from '../invocation.ts';
import type { RevertFlags } from './revert-action.ts';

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
    .action(async (name: string | undefined, flags: RevertFlags) =>
      (await import('./revert-action.ts')).revert(invocation, name, flags),
    );
}
