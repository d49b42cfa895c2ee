// What the plugin `diff` answers when helmfile calls it on behalf of `plan`.
import { namespaceExists } from '../cluster/live-objects.ts';
import { withPathsMasked } from '../compare/secret-paths.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { compareUpgrade, refuseUnfollowed, type UpgradeComparison } from '../helm-diff/upgrade.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { refusalOfForce } from '../preview/method.ts';
import type { UpgradeContext, UpgradeRequest } from '../preview/model.ts';
import { describeUpgrade } from '../preview/preview.ts';
import { newestRecord } from '../release/model.ts';
import { Checkout } from './checkout.ts';
import { secretValueTest } from './helmfile-secrets.ts';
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
  // helmfile uninstalls before it upgrades, but only within one state file.
  const going = releases.filter(
    (release) => release.deleted && release.file === declared?.file && release.kubeContext === declared?.kubeContext,
  );
  const leaving = {
    releases: going,
    objects: [...going.flatMap(({ deleted = [] }) => deleted), ...(declared?.freed ?? [])],
  };
  const planned = await orUserError(request().then((asked) => planApply(context, target, asked, declared, leaving)));
  const answer = isUserError(planned) ? plannedRelease(target, 'unchecked', masker.text(planned.message)) : planned;
  return { ...answer, context: kubeContext };
}

/** `helmfile apply` upgrades a release only if this comparison finds changes. */
async function planApply(
  context: UpgradeContext,
  target: ReleaseName,
  request: UpgradeComparison,
  declared: HelmfileRelease | undefined,
  leaving: UpgradeRequest['leaving'],
): Promise<PlannedRelease> {
  const { sync } = declared ?? {};
  const asSynced = sync && {
    apply: sync.apply,
    undo: sync.undo,
    undoIfImmutable: sync.undoIfImmutable,
    chart: { ...request.chart, noHooks: sync.noHooks, skipCrds: sync.skipCrds },
  };
  const found = await compareUpgrade(context, {
    ...request,
    upgraded: { ...asSynced, leaving, isOfHelmfile: true },
    readsValues: true,
    // helmfile calls the plugin in the folder of the state file.
    plainAmong: (texts) => Checkout.at('.').committedAmong(texts),
    isSecret: declared && secretValueTest(declared, context.snapshot.masker),
  });
  if (found.pairs.length === 0) return plannedRelease(target, 'none', UNCHANGED, { notes: found.warnings });
  refuseUnfollowed(sync?.unfollowed);
  const refusals = await refusalOfForce(context.helm, await found.upgrade());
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
  const { release } = await found.upgrade();
  const newest = release && newestRecord(release);
  const causes = [
    newest && newest.status !== 'deployed' && `revision ${newest.revision} is ${newest.status}`,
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
