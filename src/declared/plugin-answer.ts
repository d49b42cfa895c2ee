// What the plugin `diff` answers when helmfile calls it on behalf of `plan`.
import { namespaceExists } from '../cluster/live-objects.ts';
import { withPathsMasked } from '../compare/secret-paths.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import type { ClusterReads } from '../helm/cluster-reads.ts';
import type { Helm } from '../helm/helm.ts';
import { compareUpgrade, refuseUnfollowed, type UpgradeComparison } from '../helm-diff/upgrade.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { clusterReadsIn } from '../preview/coming-apis.ts';
import type { UpgradeContext, UpgradeRequest } from '../preview/model.ts';
import { describeUpgrade } from '../preview/preview.ts';
import { newestRecord } from '../release/model.ts';
import type { Effect } from '../risk/effect.ts';
import { Checkout } from './checkout.ts';
import { originsInGit, secretValueTest } from './helmfile-secrets.ts';
import { changesRead, whyRenderMayDiffer } from './later-render.ts';
import { inDoubt, type PlannedRelease, plannedRelease, UNTOUCHED } from './model.ts';
import type { HelmfileRelease, PluginAnswer } from './plugin-calls.ts';

/** `request` is called in here, so that a bad chart or values file makes this one release `unchecked`. */
export async function answerToPlan(
  context: UpgradeContext,
  name: string,
  releases: HelmfileRelease[],
  request: () => Promise<UpgradeComparison>,
): Promise<PluginAnswer> {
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
  async function answer(): Promise<PluginAnswer> {
    const asked = await request();
    const preview = (helm: Helm) => planApply({ ...context, helm }, target, asked, declared, leaving);
    const { planned, deploy = [], reads } = await preview(context.helm);
    const changes = reads && declared?.changedBefore && changesRead(reads, declared.changedBefore);
    const doubt =
      changes &&
      (await whyRenderMayDiffer(context, changes, async (helm) => (await preview(helm)).planned, [
        'another release',
        'apply that first',
      ]));
    return {
      planned: doubt ? inDoubt(planned, masker.knownSecrets(doubt)) : planned,
      deploy: deploy.map(portable),
      reads: reads?.listsApis || reads?.looksUp() ? { kinds: reads.kinds, listsApis: reads.listsApis } : undefined,
    };
  }
  const found = await orUserError(answer());
  const known = isUserError(found)
    ? { planned: plannedRelease(target, 'unchecked', masker.text(found.message)), deploy: [] }
    : found;
  return { ...known, planned: { ...known.planned, context: kubeContext } };
}

/** An effect as JSON can carry it, without the data that only this process knows how to mask. */
function portable({ shape: _shape, drift: _drift, generatedKeys: _keys, ...effect }: Effect): Effect {
  const { object, before, after, hook } = effect;
  const bare = { ...effect, hook: hook && { ...hook, manifest: '' } };
  if (!['Secret', 'ConfigMap'].includes(object.kind)) return bare;
  const { name, namespace } = object.metadata;
  const named = { apiVersion: object.apiVersion, kind: object.kind, metadata: { name, namespace } };
  return { ...bare, object: named, before: before && named, after: after && named, changes: [] };
}

/** `helmfile apply` upgrades a release only if this comparison finds changes. */
async function planApply(
  context: UpgradeContext,
  target: ReleaseName,
  request: UpgradeComparison,
  declared: HelmfileRelease | undefined,
  leaving: UpgradeRequest['leaving'],
): Promise<{ planned: PlannedRelease; deploy?: Effect[]; reads?: ClusterReads }> {
  let deploy: Effect[] = [];
  const onEffects = (effects: Effect[]) => {
    deploy = effects;
  };
  const { sync } = declared ?? {};
  const asSynced = sync && {
    apply: sync.apply,
    undo: sync.undo,
    undoIfImmutable: sync.undoIfImmutable,
    chart: { ...request.chart, noHooks: sync.noHooks, skipCrds: sync.skipCrds },
  };
  const found = await compareUpgrade(context, {
    ...request,
    upgraded: { ...asSynced, leaving, isOfHelmfile: true, onEffects },
    readsValues: true,
    // helmfile calls the plugin in or above the folder of the state file.
    origins: originsInGit(Checkout.at('.')),
    isSecret: declared && secretValueTest(declared, context.snapshot.masker),
  });
  if (found.pairs.length === 0)
    return { planned: plannedRelease(target, 'none', UNTOUCHED.reason, { ...UNTOUCHED, notes: found.warnings }) };
  refuseUnfollowed(sync?.unfollowed);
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
  const preview = await describeUpgrade(context, await found.upgrade(), [...obstacles, ...(await found.risks())]);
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
  const planned =
    upgrade?.operation === 'install'
      ? plannedRelease(target, 'install', 'it is not installed', details)
      : plannedRelease(target, 'upgrade', reason, details);
  return { planned, deploy, reads: await clusterReadsIn(context.helm, await found.upgrade()) };
}
