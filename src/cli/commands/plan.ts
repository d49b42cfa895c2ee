import { type Command, InvalidArgumentError } from 'commander';
import type { FolderMapping } from '../../declared/flux/sources.ts';
import { failOnOption } from '../flags/chart.ts';
import { addComparisonFlags } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import { PLAN_FORMATS, type PlanFlags } from './plan-flags.ts';

export function addPlanCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('plan')
    .summary('show what merging a Flux checkout, or applying a helmfile, will do')
    .description(
      'Show what the releases in a checkout will do to the cluster. Only reads. Use it on trusted branches alone: a template can print any Secret that you may read, and a helmfile can run programs.',
    )
    .argument('<folder>', 'a Flux checkout, a folder with a helmfile, or the helmfile itself')
    .addOption(failOnOption());
  addComparisonFlags(command, PLAN_FORMATS)
    .option('--summary', 'print the releases and their risks, and not the changes')
    .optionsGroup('Flux:')
    .option('--source <name=folder>', 'the files of the source [[KIND/]NAMESPACE/]NAME (repeatable)', mapping)
    .option(
      '--chart <name=folder>',
      'the files of the chart of this name, in place of its repository (repeatable)',
      mapping,
    )
    .option('--allow-remote-bases', 'let kustomize fetch what a kustomization names by URL')
    .option('--flux', 'take the folder as a Flux checkout, though it has a helmfile')
    .optionsGroup('helmfile:')
    .option('-e, --environment <name>', "helmfile's environment")
    .addHelpText(
      'after',
      invocation.examples(
        ['plan .', 'What will merging this checkout do?'],
        ['plan . -o markdown --fail-on data-loss,failure', 'The same, for a pull request'],
        ['plan . --source flux-system/charts=../charts', 'With a second repository'],
        ['plan deploy/ -e production', 'What will "helmfile apply" do?'],
      ),
    )
    .action(async (folder: string, flags: PlanFlags) =>
      (await import('./plan-action.ts')).runPlan(invocation, folder, flags),
    );
}

function mapping(text: string, earlier: FolderMapping[] = []): FolderMapping[] {
  const [, name, folder] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (!name || !folder) throw new InvalidArgumentError('Write NAME=FOLDER.');
  return [...earlier, { name, folder }];
}
