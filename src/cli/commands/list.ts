import type { Command } from 'commander';
import { contextResults, gapsOf } from '../../fleet/contexts.ts';
import { findReleases } from '../../release/find.ts';
import { summarize } from '../../release/summary.ts';
import { asData } from '../../report/data.ts';
import { releaseRows, releasesByContextRows } from '../../report/list.ts';
import { markdownTable, textTable } from '../../report/table.ts';
import { allNamespacesOption, outputOption, tillerNamespaceOption } from '../flags/common.ts';
import type { ContextFlags } from '../flags/contexts.ts';
import { addContextFlags, visitChosen } from '../flags/contexts.ts';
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
    .action((flags: ListFlags) => listReleases(invocation, flags));
}

async function listReleases(invocation: Invocation, flags: ListFlags): Promise<void> {
  const { terminal, masker } = invocation;
  const { output } = flags;
  const queryFor = releaseQueryOf(flags);
  const visits = await visitChosen(invocation, flags, async (cluster) => {
    const { releases, gaps } = await findReleases(cluster, queryFor(cluster));
    return { releases: await summarize(releases), gaps };
  });
  const contexts = contextResults(visits, masker);
  const releases = visits.flatMap(
    ({ name, found }) => found?.releases.map((release) => ({ context: name, ...release })) ?? [],
  );
  if (output === 'json' || output === 'yaml') terminal.print(await asData<'list'>({ contexts, releases }, output));
  else {
    const tables = [releaseRows(releases), releasesByContextRows(contexts, releases)].filter(
      ({ length }) => length > 0,
    );
    terminal.print(tables.map(output === 'text' ? textTable : markdownTable).join('\n'));
  }
  const problems = [...gapsOf(visits, masker), ...releases.flatMap(({ error }) => error ?? [])];
  for (const problem of problems) terminal.warn(problem);
  invocation.finish(problems.length > 0 ? 2 : 0);
}
