import type { Command } from 'commander';
import { diffResult } from '../../compare/result.ts';
import { UserError } from '../../core/errors.ts';
import { renderDiff } from '../../report/diff.ts';
import {
  type AllowanceFlags,
  addAllowanceFlags,
  addComparisonFlags,
  allowancesOf,
  type ComparisonFlags,
  finishComparison,
  policyOf,
  reportOptionsOf,
} from '../flags/comparison.ts';
import { showFirst } from '../help.ts';
import type { Invocation } from '../invocation.ts';

type CompareFlags = ComparisonFlags & AllowanceFlags;

export function addCompareCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('compare')
    .summary('compare two sets of manifests, with no cluster')
    .description(
      'Compare two sets of manifests as an API server would see them. Needs no cluster; -n is the namespace of objects that name none.',
    )
    .argument('<first>', 'a YAML or JSON file, a folder of them, or - for standard input')
    .argument('<second>', 'the same, for the other side');
  addComparisonFlags(addAllowanceFlags(command))
    .addHelpText(
      'after',
      invocation.examples(
        ['compare helm.yaml manifests/ -n shop', 'Do the manifests say what Helm rendered?'],
        ["compare helm.yaml - --allow-extra 'ConfigMap/flux-*'", 'Read one side from a pipe, and let it hold more'],
        ['compare old/ new/ -o html > report.html', 'A page to attach to a pull request'],
      ),
    )
    .action((first: string, second: string, flags: CompareFlags) => runCompare(invocation, [first, second], flags));
  showFirst(command, '--output', '--ignore', '--allow-extra', '--allow-missing');
}

async function runCompare(invocation: Invocation, paths: [string, string], flags: CompareFlags): Promise<void> {
  if (paths.every((path) => path === '-')) throw new UserError('only one side can come from standard input');
  const [policy, allowances] = [await policyOf(invocation, flags), await allowancesOf(flags)];
  const namespace = invocation.connectionOptions.namespace || 'default';
  const { filesAgainstFiles } = await import('../../drift/comparisons.ts');
  const result = diffResult([await filesAgainstFiles({ paths, namespace, allowances }, policy)]);
  invocation.terminal.print(await renderDiff(result, flags.output, reportOptionsOf(invocation, flags)));
  finishComparison(invocation, result, flags);
}
