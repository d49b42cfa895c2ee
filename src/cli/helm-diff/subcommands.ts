// From the flags of `upgrade` and `local` to their comparisons.
import { resolveConnection } from '../../cluster/connection.ts';
import { ifPossible, UserError } from '../../core/errors.ts';
import { fromNearbyHelmfile } from '../../declared/helmfile-nearby.ts';
import { callFromPlan } from '../../declared/plugin-calls.ts';
import { betweenCharts } from '../../helm-diff/offline.ts';
import type { FoundChanges } from '../../helm-diff/pairs.ts';
import { learnSecretsOfUpgrade, valuesOfFlags } from '../../helm-diff/secret-values.ts';
import { compareGuardedUpgrade, type UpgradeComparison } from '../../helm-diff/upgrade.ts';
import type { UpgradeContext } from '../../preview/model.ts';
import { methodOptionsOf } from '../flags/chart.ts';
import { type PolicyFlags, policyOf } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import { chartToRender, type RenderFlags, type UpgradeFlags } from './flags.ts';

export async function compareOffline(
  invocation: Invocation,
  name: string,
  [first, second]: [string | undefined, string],
  flags: RenderFlags,
): Promise<FoundChanges> {
  const { masker, connectionOptions } = invocation;
  const namespace =
    connectionOptions.namespace ?? ifPossible(() => resolveConnection(connectionOptions).namespace) ?? 'default';
  const context = { helm: await invocation.helm(undefined), masker };
  const target = { name, namespace };
  const { isSecret } = first === undefined ? fromNearbyHelmfile(target, flags, masker) : {};
  for (const values of isSecret ? valuesOfFlags(flags) : [])
    await learnSecretsOfUpgrade(masker, { isSecret }, values, []);
  return betweenCharts(context, target, [first, await chartToRender(invocation, second, flags)], flags);
}

export async function compareWithChart(
  invocation: Invocation,
  [name, reference]: [string, string],
  flags: UpgradeFlags,
): Promise<FoundChanges & { stops?: string[] }> {
  const request = () => requestOf(invocation, name, reference, flags);
  const call = callFromPlan<PolicyFlags & { showSecrets: boolean }>();
  if (call) {
    invocation.masker.showSecrets = call.settings.showSecrets;
    const { answerToPlan } = await import('../../declared/plugin-answer.ts');
    call.answer(await answerToPlan(await contextOf(invocation, call.settings), name, call.releases, request));
    return { namespace: '', pairs: [] };
  }
  const { dryRun, takeOwnership, threeWayMerge, failOn } = flags;
  if (dryRun === 'client' || dryRun === 'true') {
    if (takeOwnership || failOn || (threeWayMerge && process.env.HELM_DIFF_THREE_WAY_MERGE !== 'true'))
      throw new UserError('--three-way-merge, --take-ownership and --fail-on need the cluster; write --dry-run=server');
    return compareOffline(invocation, name, [undefined, reference], flags);
  }
  const context = await contextOf(invocation, {});
  const declared = fromNearbyHelmfile(
    { name, namespace: context.snapshot.cluster.connection.namespace },
    flags,
    invocation.masker,
  );
  return compareGuardedUpgrade(context, { ...(await request()), ...declared }, failOn);
}

export async function contextOf(invocation: Invocation, flags: PolicyFlags): Promise<UpgradeContext> {
  const snapshot = invocation.snapshot();
  return { snapshot, helm: await invocation.helm(snapshot.cluster), policy: await policyOf(invocation, flags) };
}

async function requestOf(
  invocation: Invocation,
  name: string,
  reference: string,
  flags: UpgradeFlags,
): Promise<UpgradeComparison> {
  return {
    ...flags,
    name,
    chart: await chartToRender(invocation, reference, flags),
    apply: methodOptionsOf(flags),
    allowsUnreleased: flags.allowUnreleased || flags.install,
    mayRenderOffline:
      flags.disableValidation && flags.dryRun !== 'server' && process.env.HELM_DIFF_USE_UPGRADE_DRY_RUN !== 'true',
  };
}
