import type { Command } from 'commander';
import { findReleases } from '../../release/find.ts';
import { summarize } from '../../release/summary.ts';
import { asData } from '../../report/data.ts';
import { releaseRows } from '../../report/list.ts';
import { markdownTable, textTable } from '../../report/table.ts';
import { allNamespacesOption, outputOption, tillerNamespaceOption } from '../flags/common.ts';
import type { Invocation } from '../invocation.ts';

const FORMATS = ['text', 'json', 'yaml', 'markdown'] as const;

interface ListFlags {
  allNamespaces?: boolean;
  tillerNamespace?: string;
  output: (typeof FORMATS)[number];
}

export function addListCommand(program: Command, invocation: Invocation): void {
  program
    .command('list')
    .alias('ls')
    .description('list the releases of Helm 2, 3 and 4, in every status')
    .addOption(allNamespacesOption())
    .addOption(tillerNamespaceOption())
    .addOption(outputOption(FORMATS))
    .addHelpText(
      'after',
      invocation.examples(
        ['list -A', 'Every release in the cluster'],
        ['list -n shop -o json', 'One namespace, for a script'],
      ),
    )
    .action(async ({ allNamespaces, tillerNamespace, output }: ListFlags) => {
      const { terminal } = invocation;
      const cluster = invocation.connect();
      const namespace = allNamespaces ? undefined : cluster.connection.namespace;
      const found = await findReleases(cluster, { namespace, tillerNamespace });
      const releases = await summarize(found.releases);
      if (output === 'json' || output === 'yaml') terminal.print(await asData({ releases }, output));
      else terminal.print((output === 'text' ? textTable : markdownTable)(releaseRows(releases)));
      const problems = [...found.gaps, ...releases.flatMap(({ error }) => error ?? [])];
      for (const problem of problems) terminal.warn(problem);
      invocation.finish(problems.length > 0 ? 2 : 0);
    });
}
