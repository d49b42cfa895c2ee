import { type Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import { addChartFlags, type ChartFlags, chartOf } from '../flags/chart.ts';
import { collect } from '../flags/common.ts';
import { addPolicyFlags } from '../flags/comparison.ts';
import type { DeployFlags } from '../flags/deploy.ts';
import { addDeployFlags } from '../flags/deploy.ts';
import type { Invocation } from '../invocation.ts';

const LONGEST_RELEASE_NAME = 53;
// We always do what these ask for, so a line copied from `helm upgrade` may keep them.
const IMPLIED_FLAGS = ['-i, --install', '--create-namespace', '--hide-secret'];

export function addInstallCommand(program: Command, invocation: Invocation): void {
  const command = program
    .command('install')
    .alias('upgrade')
    .summary('check, install or upgrade, wait, and verify')
    .description(
      'Install or upgrade a release with Helm 3 or 4. Lists all that would make it fail before it writes, waits until it is ready or says why it cannot be, and ends with the drift check.',
    )
    .argument('<release>', "the release's name")
    .argument('<chart>', 'a folder, an archive, REPOSITORY/NAME, a URL or oci://')
    .option('--atomic', 'on failure, roll back, or uninstall a first install; implies --wait')
    .option('--rollback-on-failure', "Helm 4's name for --atomic");
  addDeployFlags(command)
    .option('--disable-openapi-validation', "skip Helm's own validation of the manifest")
    .option('--description <text>', "the revision's description")
    .option('-l, --labels <key=value>', "labels for the release's record (repeatable)", collect)
    .option('--hide-notes', "do not print the chart's notes");

  for (const flag of IMPLIED_FLAGS) command.addOption(new Option(flag).hideHelp());
  addPolicyFlags(addChartFlags(command).optionsGroup('The final drift check:'))
    .addHelpText(
      'after',
      invocation.examples(
        ['install web ./chart -n shop -f production.yaml', 'Install or upgrade, and wait until it is ready'],
        ['install web ./chart --dry-run', 'What would it do, and would it work?'],
        [
          'install web oci://registry.example.com/charts/web --version 1.4.2 --atomic --stable-for 1m',
          'Roll back unless it runs for a minute without a restart',
        ],
      ),
    )
    .action((name: string, reference: string, flags: DeployFlags & ChartFlags) =>
      install(invocation, name, reference, flags),
    );
}

async function install(
  invocation: Invocation,
  name: string,
  reference: string,
  flags: DeployFlags & ChartFlags,
): Promise<void> {
  if (/[\\/]|^\.|\.tgz$/.test(name))
    throw new UserError(`"${name}" looks like a chart; write the release's name first, then the chart`);
  if (name.length > LONGEST_RELEASE_NAME || /[A-Z_]/.test(name)) {
    throw new UserError(
      `"${name}" is not a release name; use at most ${LONGEST_RELEASE_NAME} lower-case letters, digits, "-" and "."`,
    );
  }
  const chart = await chartOf(invocation, reference, flags);
  await (await import('./deploy-action.ts')).deploy(invocation, { name, chart, upgradeCrds: flags.upgradeCrds }, flags);
}
