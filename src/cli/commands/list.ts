import type { Command } from 'commander';
import { allNamespacesOption, outputOption, tillerNamespaceOption } from '../flags/common.ts';
import type { ContextFlags } from '../flags/contexts.ts';
import { addContextFlags, fleetOf, isFleet, warnOfDoubtfulNamespace } from '../flags/contexts.ts';
import type { NarrowingFlags } from '../flags/narrowing.ts';
import { addNarrowingFlags, releaseQueryOf } from '../flags/narrowing.ts';
import type { Invocation } from '../invocation.ts';

const FORMATS = ['text', 'json', 'yaml', 'markdown'] as const;

interface ListFlags extends NarrowingFlags, ContextFlags {
  output: (typeof FORMATS)[number];
}

export function addListCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('list')
    .alias('ls')
    .description('list the releases of Helm 2, 3 and 4, in every status')
    .addOption(allNamespacesOption())
    .addOption(tillerNamespaceOption())
    .addOption(outputOption(FORMATS));
  addContextFlags(addNarrowingFlags(command))
    .addHelpText(
      'after',
      invocation.examples(
        ['list -A', 'Every release in the cluster'],
        ['list -A --all-contexts', 'Which version runs where?'],
        ['list -n shop -o json', 'One namespace, for a script'],
      ),
    )
    .action((flags: ListFlags) => runList(invocation, flags));
}

async function runList(invocation: Invocation, flags: ListFlags): Promise<void> {
  const queryFor = releaseQueryOf(flags);
  const fleet = isFleet(flags) ? fleetOf(invocation, flags) : undefined;
  if (fleet) warnOfDoubtfulNamespace(invocation, flags, fleet);
  const { listReleases } = await import('../../fleet/list.ts');
  const { printList } = await import('../../report/list.ts');
  const list = await listReleases(fleet ?? invocation.connect(), queryFor, invocation.masker);
  await printList(invocation.terminal, list, flags.output);
  invocation.finish(list.problems.length > 0 ? 2 : 0);
}
