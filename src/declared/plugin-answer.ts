// What the plugin `diff` answers when helmfile calls it on behalf of `plan`.
import { namespaceExists } from '../cluster/live-objects.ts';
import { withPathsMasked } from '../compare/secret-paths.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { compareUpgrade, type UpgradeComparison } from '../helm-diff/upgrade.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { refusalOfForce } from '../preview/method.ts';
import type { UpgradeContext } from '../preview/model.ts';
import { describeUpgrade } from '../preview/preview.ts';
import { type PlannedRelease, plannedRelease, UNCHANGED } from './model.ts';
import type { HelmfileRelease } from './plugin-calls.ts';

/** `request` is called in here, so that a bad chart or values file makes this one release `unchecked`. */
export async function answerToPlan(
  context: UpgradeContext,
  name: string,
  releases: HelmfileRelease[],
  request: () => Promise<UpgradeComparison>,
): Promise<PlannedRelease> {
  const { cluster, masker } = context.snapshot;
  const { namespace, context: kubeContext } = cluster.connection;
  const target = { name, namespace };
  const namesakes = releases.filter((release) => release.name === name && release.namespace === namespace);
  const declared = namesakes.find((release) => release.kubeContext === kubeContext) ?? namesakes[0];
  const planned = await orUserError(request().then((asked) => planApply(context, target, asked, declared)));
  const answer = isUserError(planned) ? plannedRelease(target, 'unchecked', masker.text(planned.message)) : planned;
  return { ...answer, context: kubeContext };
}

/** `helmfile apply` upgrades a release only if this comparison finds changes. */
async function planApply(
  context: UpgradeContext,
  target: ReleaseName,
  request: UpgradeComparison,
  declared: HelmfileRelease | undefined,
): Promise<PlannedRelease> {
  const { plainText, forceConflicts, forceReplace } = declared ?? {};
  const isSecret = (value: string) => value.split('\n').some((line) => !plainText?.includes(line.trim()));
  const found = await compareUpgrade(context, {
    ...request,
    apply: { ...request.apply, forceConflicts: request.apply?.forceConflicts || forceConflicts, forceReplace },
    readsValues: true,
    isSecret: plainText === undefined ? undefined : isSecret,
  });
  if (found.pairs.length === 0) return plannedRelease(target, 'none', UNCHANGED, { notes: found.warnings });
  const refusals = declared?.isClientSide ? [] : await refusalOfForce(context.helm, await found.upgrade());
  const lacksNamespace =
    declared?.mayGetNamespace === false &&
    (await namespaceExists(context.snapshot.cluster, target.namespace)) === false;
  const obstacles = lacksNamespace
    ? [
        {
          id: 'failure',
          message: `the namespace ${target.namespace} does not exist`,
          remedy: 'create it first, or turn on createNamespace',
        } as const,
      ]
    : [];
  const preview = await describeUpgrade(context, await found.upgrade(), [
    ...obstacles,
    ...refusals,
    ...(await found.risks()),
  ]);
  const { upgrade, chart, values = [], result } = preview;
  const causes = [
    chart !== upgrade?.chart && `the chart goes from ${chart} to ${upgrade?.chart}`,
    values.length > 0 && 'the values change',
  ];
  const reason = causes.filter(Boolean).join('; ') || 'its objects change';
  const details = {
    ...preview,
    values: withPathsMasked(values, found.secretPaths, context.snapshot.masker),
    result: result === 'same' ? 'different' : result,
  } as const;
  return upgrade?.operation === 'install'
    ? plannedRelease(target, 'install', 'it is not installed', details)
    : plannedRelease(target, 'upgrade', reason, details);
}
