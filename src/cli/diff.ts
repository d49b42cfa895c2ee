import type { Command } from 'commander';
import { checkReleases } from '../drift/releases.ts';
import { addComparisonFlags, type ComparisonFlags, policyOf, reportComparison } from './comparison-flags.ts';
import type { Invocation } from './invocation.ts';
import { allNamespacesOption, tillerNamespaceOption } from './option-values.ts';

interface DiffFlags extends ComparisonFlags {
  allNamespaces?: boolean;
  tillerNamespace?: string;
}

export function addDiffCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('diff', { isDefault: true })
    .summary('compare releases with the cluster (the default command)')
    .description('Compare what Helm recorded with what is in the cluster, and say who changed it. Only reads.')
    .argument('[release]', 'one release; without it, every release of the namespace')
    .addOption(allNamespacesOption())
    .addOption(tillerNamespaceOption());
  addComparisonFlags(command)
    .addHelpText(
      'after',
      invocation.examples(
        ['diff web -n shop', 'Has anyone changed the release "web"?'],
        ['diff -A -o markdown', 'Check every release, for a pull request'],
        ["diff web --ignore 'Deployment/web:spec.replicas'", 'Accept one difference'],
      ),
    )
    .action(async (name: string | undefined, flags: DiffFlags) => {
      const policy = policyOf(invocation, flags);
      const cluster = invocation.connect();
      const namespace = flags.allNamespaces ? undefined : cluster.connection.namespace;
      const query = { name, namespace, tillerNamespace: flags.tillerNamespace };
      await reportComparison(invocation, await checkReleases(cluster, query, policy, invocation.terminal), flags);
    });
}
