import { resolve } from 'node:path';
import { type Command, InvalidArgumentError } from 'commander';
import type { Cluster } from '../../cluster/cluster.ts';
import type { FolderMapping } from '../../declared/flux/sources.ts';
import { failOnOption } from '../flags/chart.ts';
import {
  addComparisonFlags,
  type ComparisonFlags,
  finishComparison,
  policyOf,
  reportOptionsOf,
} from '../flags/comparison.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';

const PLAN_FORMATS = ['text', 'json', 'yaml', 'markdown'] as const;

interface PlanFlags extends ComparisonFlags {
  output: (typeof PLAN_FORMATS)[number];
  source?: FolderMapping[];
  chart?: FolderMapping[];
  allowRemoteBases?: boolean;
  flux?: boolean;
  environment?: string;
}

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
    .action((folder: string, flags: PlanFlags) => runPlan(invocation, folder, flags));
  showFirst(command, '--output', '--fail-on', '--summary');
}

async function runPlan(invocation: Invocation, folder: string, flags: PlanFlags): Promise<void> {
  const { source: sources = [], chart: charts = [], allowRemoteBases, flux, environment } = flags;
  const { ignore, trustManager, strict } = flags;
  const policy = await policyOf(invocation, flags);
  const contextIn = async (cluster: Cluster) => ({
    snapshot: invocation.snapshot(cluster),
    helm: await invocation.helm(cluster),
    policy,
  });
  // helmfile calls the plugin in another folder.
  const ignoreFile = flags.ignoreFile?.map((file) => resolve(file));
  const { planFolder } = await import('../../declared/plan.ts');
  const { renderPlan } = await import('../../report/plan/formats.ts');
  const plan = await planFolder(await contextIn(invocation.connect()), {
    folder,
    flux,
    sources,
    charts,
    allowRemoteBases,
    environment,
    connection: invocation.connectionOptions,
    chosenNamespace: invocation.chosenNamespace,
    pluginSettings: { ignore, ignoreFile, trustManager, strict, showSecrets: invocation.masker.showSecrets },
    contextFor: (name) => contextIn(invocation.connectTo(name)),
  });
  invocation.terminal.print(await renderPlan(plan, flags.output, reportOptionsOf(invocation, flags)));
  finishComparison(invocation, plan, flags);
}

function mapping(text: string, earlier: FolderMapping[] = []): FolderMapping[] {
  const [, name, folder] = /^([^=]+)=(.+)$/s.exec(text) ?? [];
  if (!name || !folder) throw new InvalidArgumentError('Write NAME=FOLDER.');
  return [...earlier, { name, folder }];
}
