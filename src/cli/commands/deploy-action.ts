// What `install` and `rollback` do once their arguments are read.
import { UserError } from '../../core/errors.ts';
import { Installation } from '../../install/install.ts';
import type { InstallContext, InstallRequest, InstallResult } from '../../install/model.ts';
import { asData } from '../../report/data.ts';
import { installAsText, refusalText } from '../../report/install.ts';
import { helmFor, methodOptionsOf } from '../flags/chart.ts';
import { policyOf, reportOptionsOf } from '../flags/comparison.ts';
import type { DeployFlags } from '../flags/deploy.ts';
import { runOptionsOf, userOf } from '../flags/run.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

export async function deploy(
  invocation: Invocation,
  what: Pick<InstallRequest, 'name' | 'chart' | 'rollback' | 'upgradeCrds'>,
  flags: DeployFlags,
): Promise<void> {
  const { terminal } = invocation;
  const [options, report] = [optionsOf(flags), reportOptionsOf(invocation, flags)];
  const policy = await policyOf(invocation, flags);
  const snapshot = invocation.snapshot();
  const { connection } = snapshot.cluster;
  function show(planned: InstallResult, isAsking: boolean): void {
    if (flags.output === 'text') terminal.print(installAsText(planned, { ...report, willAsk: true }));
    else if (isAsking) terminal.info(installAsText(planned, { willAsk: true }).trimEnd());
  }
  const context: InstallContext = {
    snapshot,
    helm: await helmFor(invocation, snapshot.cluster),
    policy,
    user: userOf(invocation, connection, flags),
    show,
    // Most installs never meet Helm 2, so its code is loaded only when one does.
    planMigration: async (release, upgrade) =>
      (await import('../../tiller/migration/before-upgrade.ts')).planMigrationBeforeUpgrade(snapshot, release, upgrade),
  };
  const result = await new Installation(context, { ...options, ...what, namespace: connection.namespace }).run();
  if (flags.hideNotes) result.notes = undefined;

  terminal.print(
    flags.output === 'text' ? installAsText(result, report) : await asData<'install'>(result, flags.output),
  );
  if (result.problems.length > 0) terminal.info(refusalText(result));
  // A pipeline that stores the report still needs to see why the command failed.
  else if (result.error && (flags.output !== 'text' || result.result === 'failed'))
    terminal.info(`error: ${result.error}`);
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
