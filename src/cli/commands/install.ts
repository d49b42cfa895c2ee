import { type Command, Option } from 'commander';
import { UserError } from '../../core/errors.ts';
import type { ApplyOptions } from '../../helm/chart.ts';
import type { InstallContext, InstallRequest, InstallResult } from '../../install/model.ts';
import type { DataFormat } from '../../report/data.ts';
import { DATA_FORMATS } from '../../report/data.ts';
import {
  addChartFlags,
  addMethodFlags,
  type ChartFlags,
  chartOf,
  helmFor,
  type MethodFlags,
  methodOptionsOf,
} from '../flags/chart.ts';
import { collect, duration, outputOption, tillerNamespaceOption, wholeNumber } from '../flags/common.ts';
import { addPolicyFlags, type PolicyFlags, policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

const DEFAULT_TIMEOUT_MS = 300_000;
const NO_TIMEOUT_MS = 2 ** 31 - 1;
const LONGEST_RELEASE_NAME = 53;
// We always do what these ask for, so a line copied from `helm upgrade` may keep them.
const IMPLIED_FLAGS = ['-i, --install', '--create-namespace', '--hide-secret'];

type PassedOn = Omit<ApplyOptions, keyof MethodFlags | 'timeoutMs' | 'wait'>;

interface InstallFlags extends ChartFlags, MethodFlags, PolicyFlags, PassedOn {
  output: DataFormat;
  dryRun?: boolean;
  skipChecks?: boolean;
  allowDataLoss?: boolean;
  recover?: boolean;
  wait?: boolean;
  stableFor?: number;
  timeout?: number;
  atomic?: boolean;
  rollbackOnFailure?: boolean;
  hideNotes?: boolean;
  tillerNamespace?: string;
}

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
    .addOption(outputOption(DATA_FORMATS))
    .option('--dry-run', 'run the checks and show the plan; change nothing')
    .option('--skip-checks', 'go ahead without the checks (the one for data loss stays)')
    .option('--allow-data-loss', 'let the upgrade delete a CRD, Namespace, claim or volume')
    .option('--recover', 'mark a revision that another tool left pending as failed, and go on')
    .option(
      '--wait',
      'have Helm wait too: post-install hooks run after readiness, and a revision that is not ready is failed',
    )
    .option('--wait-for-jobs', 'under --wait, have Helm wait for Jobs too')
    .option('--no-wait', 'do not wait for readiness')
    .option('--stable-for <duration>', 'demand that it then stays ready, with no restarts, for this long', duration)
    .option('--timeout <duration>', 'the limit for hooks and readiness; 0 for none (default: 5m)', duration)
    .option('--atomic', 'on failure, roll back, or uninstall a first install; implies --wait')
    .option('--rollback-on-failure', "Helm 4's name for --atomic")
    .addOption(tillerNamespaceOption())
    .optionsGroup('How Helm writes:');
  addMethodFlags(command)
    .option('--take-ownership', 'adopt objects that exist and belong to something else')
    .option('--cleanup-on-fail', 'if Helm fails, delete the objects that this upgrade created')
    .option('--disable-openapi-validation', "skip Helm's own validation of the manifest")
    .option('--description <text>', "the revision's description")
    .option('--history-max <number>', 'how many revisions to keep; 0 for all (default: 10)', wholeNumber)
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
    .action((name: string, reference: string, flags: InstallFlags) => install(invocation, name, reference, flags));
}

async function install(invocation: Invocation, name: string, reference: string, flags: InstallFlags): Promise<void> {
  const { terminal } = invocation;
  const options = optionsOf(flags);
  if (/[\\/]|^\.|\.tgz$/.test(name))
    throw new UserError(`"${name}" looks like a chart; write the release's name first, then the chart`);
  if (name.length > LONGEST_RELEASE_NAME || /[A-Z_]/.test(name)) {
    throw new UserError(
      `"${name}" is not a release name; use at most ${LONGEST_RELEASE_NAME} lower-case letters, digits, "-" and "."`,
    );
  }
  const policy = await policyOf(invocation, flags);
  const chart = await chartOf(invocation, reference, flags);
  const snapshot = invocation.snapshot();
  const { connection } = snapshot.cluster;
  const { Installation } = await import('../../install/install.ts');
  const { installAsText, refusalText } = await import('../../report/install.ts');
  const context: InstallContext = {
    snapshot,
    helm: await helmFor(invocation, snapshot.cluster),
    policy,
    // Most installs never meet Helm 2, so its code is loaded only when one does.
    planMigration: async (release, upgrade) =>
      (await import('../../tiller/migration/before-upgrade.ts')).planMigrationBeforeUpgrade(snapshot, release, upgrade),
  };

  const result = await new Installation(context, {
    name,
    namespace: connection.namespace,
    chart,
    ...options,
  }).run();

  if (flags.hideNotes) result.notes = undefined;
  if (flags.output === 'text') terminal.print(installAsText(result, reportOptionsOf(invocation, flags)));
  else terminal.print(await (await import('../../report/data.ts')).asData(result, flags.output));
  if (result.result === 'refused') terminal.info(refusalText(result));
  // A pipeline that stores the report still needs to see why the command failed.
  else if (result.error && (flags.output !== 'text' || result.result === 'failed'))
    terminal.info(`error: ${result.error}`);
  invocation.finish(exitCodeOf(result));
}

function optionsOf(flags: InstallFlags): Omit<InstallRequest, 'name' | 'namespace' | 'chart'> {
  const {
    dryRun,
    skipChecks,
    allowDataLoss,
    recover,
    tillerNamespace,
    upgradeCrds,
    recreate,
    failOn,
    stableFor: stableForMs,
  } = flags;
  const { takeOwnership, cleanupOnFail, disableOpenapiValidation, description, historyMax, labels } = flags;
  const atomic = flags.atomic || flags.rollbackOnFailure;
  const awaitReadiness = flags.wait !== false;
  if (!awaitReadiness && stableForMs)
    throw new UserError('--stable-for does not go with --no-wait; leave out one of them');
  const apply = {
    ...methodOptionsOf(flags),
    timeoutMs: (flags.timeout ?? DEFAULT_TIMEOUT_MS) || NO_TIMEOUT_MS,
    wait: flags.wait ?? atomic,
    waitForJobs: flags.waitForJobs,
    takeOwnership,
    cleanupOnFail,
    disableOpenapiValidation,
    description,
    historyMax,
    labels,
  };
  return {
    apply,
    dryRun,
    skipChecks,
    allowDataLoss,
    recover,
    awaitReadiness,
    stableForMs,
    atomic,
    tillerNamespace,
    upgradeCrds,
    recreate,
    failOn,
  };
}

function exitCodeOf({ result, drift }: InstallResult): ExitCode {
  if (result === 'refused' || result === 'failed' || drift?.result === 'incomplete') return 2;
  return result === 'not-ready' || drift?.result === 'different' ? 1 : 0;
}
