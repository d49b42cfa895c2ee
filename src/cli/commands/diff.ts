import type { Command } from 'commander';
import { withIdleRules } from '../../compare/policy.ts';
import { DIFF_FORMATS } from '../../report/diff.ts';
import { addChartFlags, addMethodFlags } from '../flags/chart.ts';
import { allNamespacesOption, duration, positiveInteger, tillerNamespaceOption } from '../flags/common.ts';
import { addAllowanceFlags, addComparisonFlags, policyOf, reportComparison } from '../flags/comparison.ts';
import { addContextFlags } from '../flags/contexts.ts';
import { addNarrowingFlags } from '../flags/narrowing.ts';
import type { Invocation } from '../invocation.ts';
import { chooseMode, type DiffFlags } from './diff-modes.ts';

export function addDiffCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('diff', { isDefault: true })
    .summary('compare releases with the cluster (the default command)')
    .description('Compare what Helm recorded with what is in the cluster, and say who changed it. Only reads.')
    .argument('[release]', 'one release; without it, every release of the namespace')
    .argument('[chart]', 'also preview an upgrade to this chart: a folder, an archive, REPOSITORY/NAME or oci://')
    .addOption(allNamespacesOption())
    .addOption(tillerNamespaceOption());
  addComparisonFlags(addNarrowingFlags(command), [...DIFF_FORMATS, 'prometheus']).option(
    '--summary',
    'print one line for each release',
  );
  addContextFlags(command)
    .optionsGroup('Watching:')
    .option('--watch', 'repeat the check, and print what appeared, changed or went')
    .option('--every <duration>', 'how often to check (default: 1m)', duration)
    .option('--listen <address>', 'serve /metrics and /healthz on PORT (loopback), HOST:PORT or *:PORT')
    .optionsGroup('Compare with something else:')
    .option('--manifests <path>', 'the record with plain manifests: a file, a folder, or -')
    .option('--live', 'with --manifests and no release: those manifests with the live objects')
    .option('--revision <number>', 'this stored revision with the current one, or with --manifests', positiveInteger)
    .option('--to-revision <number>', 'the second revision, in place of the current one', positiveInteger)
    .option('--to-context <name>', 'the live objects with those in another cluster')
    .option('--to-namespace <name>', 'the live objects with those in another namespace')
    .option('--to-release <name>', 'the live objects with those of another release');
  addAllowanceFlags(command).optionsGroup('With a chart:');
  addMethodFlags(addChartFlags(command))
    .addHelpText(
      'after',
      invocation.examples(
        ['diff web -n shop', 'Has anyone changed the release "web"?'],
        ['diff -A -o markdown', 'Check every release, for a pull request'],
        ["diff web --ignore 'Deployment/web:spec.replicas'", 'Accept one difference'],
        ['diff web ./chart -f production.yaml', 'What would this upgrade change, and do to the drift?'],
        ['diff web --set image.tag=1.5.0', 'What would this value change? Needs no chart'],
        ['diff web --revision 6', 'What has changed since revision 6?'],
        ['diff web --manifests deploy/', 'Would these manifests give the same objects?'],
        ['diff --manifests deploy/ --live', 'Has anyone changed what kubectl or Argo CD applied?'],
        ['diff -A --contexts "prod-*" --summary', 'Check several clusters'],
        ['diff -A --watch --listen 9464', 'Keep checking, and serve metrics'],
        ['diff -A --to-context production', 'What differs between this cluster and another?'],
      ),
    )
    .action(async (release: string | undefined, chart: string | undefined, flags: DiffFlags) => {
      const mode = chooseMode(command);
      if (flags.watch) return (await import('./diff-monitoring.ts')).watchDrift({ invocation, release, flags });
      const policy = await policyOf(invocation, flags);
      const request = { invocation, release, chart, flags, policy };
      if (flags.output === 'prometheus') return (await import('./diff-monitoring.ts')).printMetrics(request);
      const result = await mode.run(request);
      await reportComparison(invocation, withIdleRules(result, policy), { ...flags, output: flags.output });
    });
}
