// `revert` alone once checked the release of that name, and where there is one it still does.
import type { Command } from 'commander';
import { findReleases } from '../release/find.ts';
import { isInstalled } from '../release/model.ts';
import { normalizeArguments, readCommandLine } from './arguments.ts';
import type { Invocation } from './invocation.ts';

const LATER_COMMANDS = ['revert', 'accept', 'rollback', 'helm-diff'];

/** The arguments, with `diff` in front where they meant a release.  */
export async function withReleaseMeant(
  args: string[],
  makeProgram: () => Command,
  invocation: Invocation,
): Promise<string[]> {
  if (!args.some((word) => LATER_COMMANDS.includes(word))) return args;
  const program = makeProgram();
  const { operands, flags } = readCommandLine(['diff', ...args], program);
  const [name = '', chart, ...more] = operands;
  const takesChart =
    chart === undefined || /[\\/]|^\.|\.tgz$/.test(chart) || flags.some((flag) => flag.name === '--repo');
  if (!LATER_COMMANDS.includes(name) || !takesChart || more.length > 0 || flags.some(({ option }) => !option))
    return args;

  program.parseOptions(normalizeArguments(['diff', ...args], program, invocation.host));
  invocation.begin(program);
  const cluster = invocation.connect();
  const namespace = flags.some(({ option }) => option?.long === '--all-namespaces')
    ? undefined
    : cluster.connection.namespace;
  const { releases } = await findReleases(cluster, { name, namespace }).finally(() => cluster.close());
  return releases.some(isInstalled) ? ['diff', ...args] : args;
}
