import { type Command, Option } from 'commander';
import { DATA_FORMATS } from '../../report/data.ts';
import { duration, outputOption } from '../flags/common.ts';
import { addIgnoreFlags } from '../flags/comparison.ts';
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
  addSelectionFlags(command)
    .option('--dry-run', 'try each write, show the plan, and change nothing')
    .option('-y, --yes', 'do not ask; required without a terminal')
    .option('--backup <file>', 'where to save what is overwritten (default: in your state folder)')
    .addOption(
      new Option('--restore <file>', 'put back what an earlier revert saved').conflicts([
        'allNamespaces',
        'only',
        'by',
      ]),
    )
    .option('--allow-data-loss', 'let it delete an extra claim, volume, Namespace or CRD, or scale claims away')
    .option('--take-ownership', "also write to an object that is not shown to be the release's")
    .option('--wait', 'wait for all that it touches, not only for workloads that were ready')
    .option('--no-wait', 'do not wait for readiness')
    .option('--timeout <duration>', 'the limit for readiness, and for the lock (default: 5m)', duration)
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
