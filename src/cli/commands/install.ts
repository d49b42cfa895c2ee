import { type Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { InstallContext, InstallRequest, InstallResult } from '../../install/model.ts';
import { addChartFlags, type ChartFlags, chartOf, methodOptionsOf } from '../flags/chart.ts';
import { collect } from '../flags/common.ts';
import { addPolicyFlags, policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { DeployFlags } from '../flags/deploy.ts';
import { addDeployFlags } from '../flags/deploy.ts';
import { runOptionsOf, userOf } from '../flags/run.ts';
import { asInHelm, showFirst } from '../help.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

const LONGEST_RELEASE_NAME = 53;
// `install` always does what these flags ask for. It accepts them, so that a line copied from `helm upgrade` works.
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
    .addOption(asInHelm(new Option('--disable-openapi-validation', "skip Helm's own validation of the manifest")))
    .addOption(asInHelm(new Option('--description <text>', "the revision's description")))
    .option('-l, --labels <key=value>', "labels for the release's record (repeatable)", collect)
    .addOption(asInHelm(new Option('--hide-notes', "do not print the chart's notes")));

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
      runInstall(invocation, name, reference, flags),
    );
  showFirst(
    command,
    '--values',
    '--set',
    '--version',
    '--dry-run',
    '--atomic',
    '--timeout',
    '--no-wait',
    '--yes',
    '--output',
  );
}

async function runInstall(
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
  await runDeploy(invocation, { name, chart, upgradeCrds: flags.upgradeCrds }, flags);
}

/** Also runs `rollback`, which is a deploy of a stored revision. */
export async function runDeploy(
  invocation: Invocation,
  target: Pick<InstallRequest, 'name' | 'chart' | 'rollback' | 'upgradeCrds'>,
  flags: DeployFlags,
): Promise<void> {
  const { terminal } = invocation;
  const options = optionsOf(flags);
  const report = { ...reportOptionsOf(invocation, flags), output: flags.output, hideNotes: flags.hideNotes };
  const policy = await policyOf(invocation, flags);
  const { Installation } = await import('../../install/install.ts');
  const { printInstall, printInstallPlan } = await import('../../report/install.ts');
  const snapshot = invocation.snapshot();
  const { connection } = snapshot.cluster;
  const context: InstallContext = {
    snapshot,
    helm: await invocation.helm(snapshot.cluster),
    policy,
    user: userOf(invocation, connection, flags),
    show: (planned, isAsking) => printInstallPlan(terminal, planned, isAsking, report),
    // Most installs never meet Helm 2, so its code is loaded only when one does.
    planMigration: async (release, upgrade) =>
      (await import('../../tiller/migration/before-upgrade.ts')).planMigrationBeforeUpgrade(snapshot, release, upgrade),
  };
  const result = await new Installation(context, { ...options, ...target, namespace: connection.namespace }).run();
  await printInstall(terminal, result, report);
  invocation.finish(exitCodeOf(result, flags));
}

function optionsOf(flags: DeployFlags): Omit<InstallRequest, 'name' | 'namespace' | 'chart'> {
  const { timeoutMs, ...run } = runOptionsOf(flags);
  const { skipChecks, allowDataLoss, recover, tillerNamespace, recreate, failOn, stableFor: stableForMs } = flags;
  const { cleanupOnFail, disableOpenapiValidation, description, historyMax, labels } = flags;
  const atomic = flags.atomic || flags.rollbackOnFailure;
  const awaitReadiness = flags.wait !== false;
  if (!awaitReadiness && stableForMs)
    throw new UserError('--stable-for does not go with --no-wait; leave out one of them');
  const apply = {
    ...methodOptionsOf(flags),
    timeoutMs,
    wait: flags.wait === undefined || flags.wait === 'hookOnly' ? atomic : flags.wait !== false,
    waitsByPolling: flags.wait === 'legacy',
    waitForJobs: flags.waitForJobs,
    cleanupOnFail,
    disableOpenapiValidation,
    description,
    historyMax,
    labels,
  };
  return {
    ...run,
    apply,
    skipChecks,
    allowDataLoss,
    recover,
    awaitReadiness,
    stableForMs,
    atomic,
    tillerNamespace,
    recreate,
    failOn,
  };
}

function exitCodeOf({ result, drift }: InstallResult, { allowDrift }: DeployFlags): ExitCode {
  if (result === 'refused' || result === 'failed' || drift?.result === 'incomplete') return 2;
  return result === 'not-ready' || (drift?.result === 'different' && !allowDrift) ? 1 : 0;
}
