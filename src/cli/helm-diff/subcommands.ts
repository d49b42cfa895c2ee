// From the flags of `upgrade` and `local` to their comparisons.

import { resolveConnection } from '../../cluster/connection.ts';
import { withPathsMasked } from '../../compare/secret-paths.ts';
import { ifPossible, isUserError, orUserError, UserError } from '../../core/errors.ts';
import { type PlannedRelease, plannedRelease, UNCHANGED } from '../../declared/model.ts';
import type { HelmfileRelease } from '../../declared/plugin-calls.ts';
import { Helm, helmProgram } from '../../helm/helm.ts';
import { betweenCharts } from '../../helm-diff/offline.ts';
import type { FoundChanges } from '../../helm-diff/pairs.ts';
import { type ComparedUpgrade, compareUpgrade, type UpgradeComparison } from '../../helm-diff/upgrade.ts';
import { stoppingWarnings } from '../../helm-diff/warnings.ts';
import { refusalOfForce } from '../../preview/method.ts';
import type { UpgradeContext } from '../../preview/model.ts';
import { describeUpgrade } from '../../preview/preview.ts';
import { helmFor, methodOptionsOf } from '../flags/chart.ts';
import { type PolicyFlags, policyOf } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import { chartToRender, type RenderFlags, type UpgradeFlags } from './flags.ts';

export async function compareOffline(
  invocation: Invocation,
  name: string,
  [first, second]: [string | undefined, string],
  flags: RenderFlags,
): Promise<FoundChanges> {
  const { masker, terminal, connectionOptions } = invocation;
  const namespace =
    connectionOptions.namespace ?? ifPossible(() => resolveConnection(connectionOptions).namespace) ?? 'default';
  const helm = new Helm(helmProgram(), undefined, masker, terminal);
  return betweenCharts(
    { helm, masker },
    { name, namespace },
    [first, await chartToRender(invocation, second, flags)],
    flags,
  );
}

export async function compareWithChart(
  invocation: Invocation,
  [name, reference]: [string, string],
  flags: UpgradeFlags,
): Promise<FoundChanges & { stops?: string[] }> {
  const { dryRun, takeOwnership, threeWayMerge, failOn } = flags;
  if (dryRun === 'client' || dryRun === 'true') {
    if (takeOwnership || failOn || (threeWayMerge && process.env.HELM_DIFF_THREE_WAY_MERGE !== 'true'))
      throw new UserError('--three-way-merge, --take-ownership and --fail-on need the cluster; write --dry-run=server');
    return compareOffline(invocation, name, [undefined, reference], flags);
  }
  const found = await comparedIn(await contextOf(invocation, {}), invocation, [name, reference], flags, {
    readsValues: failOn?.includes('unused-value'),
  });
  if (!failOn || found.pairs.length === 0) return found;
  return { ...found, stops: stoppingWarnings(await found.upgrade(), await found.risks(), failOn) };
}

/** The answer to a call that helmfile makes on behalf of `plan`. `helmfile apply` upgrades only what has changes here. */
export async function planOfUpgrade(
  invocation: Invocation,
  [name, reference]: [string, string],
  flags: UpgradeFlags,
  { settings, releases }: { settings: PolicyFlags; releases: HelmfileRelease[] },
): Promise<PlannedRelease> {
  const context = await contextOf(invocation, settings);
  const { namespace, context: kubeContext } = context.snapshot.cluster.connection;
  const target = { name, namespace };
  const namesakes = releases.filter((release) => release.name === name && release.namespace === namespace);
  const declared = namesakes.find((release) => release.kubeContext === kubeContext) ?? namesakes[0];
  async function plan(): Promise<PlannedRelease> {
    const forcing = {
      forceConflicts: flags.forceConflicts || declared?.forceConflicts,
      forceReplace: declared?.forceReplace,
    };
    const plainText = declared?.plainText;
    const isSecret = (value: string) => value.split('\n').some((line) => !plainText?.includes(line.trim()));
    const found = await comparedIn(
      context,
      invocation,
      [name, reference],
      { ...flags, ...forcing },
      { readsValues: true, isSecret: plainText === undefined ? undefined : isSecret },
    );
    if (found.pairs.length === 0) return plannedRelease(target, 'none', UNCHANGED, { notes: found.warnings });
    const refusals = declared?.isClientSide ? [] : await refusalOfForce(context.helm, await found.upgrade());
    const preview = await describeUpgrade(context, await found.upgrade(), [...refusals, ...(await found.risks())]);
    const { upgrade, chart, values = [], result } = preview;
    const causes = [
      chart !== upgrade?.chart && `the chart goes from ${chart} to ${upgrade?.chart}`,
      values.length > 0 && 'the values change',
    ];
    const reason = causes.filter(Boolean).join('; ') || 'its objects change';
    const details = {
      ...preview,
      values: withPathsMasked(values, found.secretPaths, invocation.masker),
      result: result === 'same' ? 'different' : result,
    } as const;
    return upgrade?.operation === 'install'
      ? plannedRelease(target, 'install', 'it is not installed', details)
      : plannedRelease(target, 'upgrade', reason, details);
  }
  const planned = await orUserError(plan());
  const failed = (error: UserError) => plannedRelease(target, 'unchecked', invocation.masker.text(error.message));
  return { ...(isUserError(planned) ? failed(planned) : planned), context: kubeContext };
}

async function contextOf(invocation: Invocation, flags: PolicyFlags): Promise<UpgradeContext> {
  const snapshot = invocation.snapshot();
  return { snapshot, helm: await helmFor(invocation, snapshot.cluster), policy: await policyOf(invocation, flags) };
}

async function comparedIn(
  context: UpgradeContext,
  invocation: Invocation,
  [name, reference]: [string, string],
  flags: UpgradeFlags,
  more: Pick<UpgradeComparison, 'readsValues' | 'isSecret'>,
): Promise<ComparedUpgrade> {
  return compareUpgrade(context, {
    ...flags,
    name,
    ...more,
    chart: await chartToRender(invocation, reference, flags),
    apply: methodOptionsOf(flags),
    allowsUnreleased: flags.allowUnreleased || flags.install,
    mayRenderOffline:
      flags.disableValidation && flags.dryRun !== 'server' && process.env.HELM_DIFF_USE_UPGRADE_DRY_RUN !== 'true',
  });
}
