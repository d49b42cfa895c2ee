// `upgrade`: a render against the newest record or, under --three-way-merge, against the cluster.

import { setImmediate } from 'node:timers/promises';
import type { Cluster } from '../cluster/cluster.ts';
import type { RiskResult, SummaryId } from '../compare/result.ts';
import { once } from '../core/collections.ts';
import { isUserError, orUserError, startEarly, UserError } from '../core/errors.ts';
import { someOf } from '../core/text.ts';
import { learnFluxSecrets } from '../drift/flux-secrets.ts';
import { type Chart, withEarlierValues } from '../helm/chart.ts';
import { renderingLater } from '../helm/clock.ts';
import type { Rendered, TemplateOptions } from '../helm/helm.ts';
import { renderedText } from '../helm/random-values.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { refusalOfForce } from '../preview/method.ts';
import type { MethodOptions, Undo, Upgrade, UpgradeContext, UpgradeRequest } from '../preview/model.ts';
import { summarizeUpgrade } from '../preview/risks.ts';
import { gatherUpgrade, recordedValues, storedRelease } from '../preview/upgrade.ts';
import { currentRecord, isInstalled, newestRecord, type Revision } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { crdDocuments, documentsOf, type HookChoice, hookDocuments, type SourcedObject } from './documents.ts';
import { changedPairs, type FoundChanges, type ObjectPair, withRecorded } from './pairs.ts';
import { nextSecond, showsTime, withoutRandomValues } from './placeholders.ts';
import { noSuchRelease } from './records.ts';
import { learnSecretsOfUpgrade, type SecretValueTests } from './secret-values.ts';
import { driftedHookPairs, livePairs, statusPair } from './three-way.ts';
import { lastingDrift, statusWarnings, stoppingWarnings, upgradeWarnings } from './warnings.ts';

export interface UpgradeComparison extends HookChoice, TemplateOptions, SecretValueTests {
  name: string;
  chart: Chart;
  apply: MethodOptions;
  allowsUnreleased?: boolean;
  threeWayMerge?: boolean;
  /** Skips the warnings about what will fail. */
  disableValidation?: boolean;
  /** Renders without the cluster if `kubeVersion` or `apiVersions` describe another one. */
  mayRenderOffline?: boolean;
  /** Also looks for the risk `unused-value`, which the plugin does not warn of by default. */
  readsValues?: boolean;
  /** The ids of --fail-on, which advice on helmfile's flags must keep. */
  failOn?: SummaryId[];
  /** Where the upgrade will be run otherwise than the diff was called. */
  upgraded?: Partial<UpgradeRequest>;
  /** What a helmfile gives to the upgrade alone, as far as that is known. */
  sync?: {
    apply: MethodOptions;
    undoIfImmutable?: Undo;
    /** The flags that may change the render. */
    unfollowed: string[];
    /** The release's own settings were read too. */
    isCertain?: boolean;
  };
}

export interface ComparedUpgrade extends FoundChanges {
  /** Both read the live objects on first use. */
  upgrade(): Promise<Upgrade>;
  risks(): Promise<RiskResult<SummaryId>[]>;
  /** The paths of the values that `isSecret` picks. */
  secretPaths: FieldPath[];
}

export async function compareUpgrade(context: UpgradeContext, asked: UpgradeComparison): Promise<ComparedUpgrade> {
  const { snapshot, helm } = context;
  const { cluster, masker } = snapshot;
  const { namespace } = cluster.connection;
  const { name } = asked;
  // --no-hooks narrows the comparison, and the render must have the hooks for whoever judges them.
  const chart = { ...asked.chart, noHooks: false };
  const isThreeWay = asked.threeWayMerge || asked.apply.takeOwnership;
  if (isThreeWay) cluster.discovery.prefetch();
  const [stored, foreign] = await Promise.all([
    storedRelease(cluster, { name, namespace }),
    foreignCapabilities(cluster, asked),
  ]);
  const release = isInstalled(stored) ? stored : undefined;
  if (!release && !asked.allowsUnreleased)
    throw new UserError(`${noSuchRelease({ name, namespace })}; pass --allow-unreleased to see it as a new one`);

  const target = { name, namespace };
  const usesFlags = foreign.length > 0 && asked.mayRenderOffline;
  async function render(): Promise<Rendered> {
    if (!usesFlags) return helm.render(target, chart, release);
    const withValues = release ? withEarlierValues(chart, await decodeRecord(currentRecord(release))) : chart;
    return helm.renderOffline(target, withValues, { ...asked, isUpgrade: release !== undefined });
  }
  const rendering = startEarly(render());
  const recorded = release && (await decodeRecord(newestRecord(release)));
  // Yield once, so that Helm starts its render before parsing the record blocks the event loop.
  await setImmediate();
  const before = recorded ? documentsOf(recorded, asked, masker) : [];
  const rendered = await rendering;
  const renderLater = renderingLater(rendered, render);
  const earlier = release && (asked.isSecret || asked.origins) ? await recordedValues(release) : [];
  const secretPaths = await learnSecretsOfUpgrade(masker, asked, rendered.values, earlier);
  const isSameText = recorded && renderedText(recorded) === renderedText(rendered);
  const after = isSameText ? before : documentsOf(rendered, asked, masker);

  const again = once(() => (isSameText ? rendering : startEarly(renderLater())));
  const gather = once(async () => {
    const request = { ...target, chart: asked.chart, apply: asked.apply, isAmongOthers: true, ...asked.upgraded };
    // helm-diff passes over --server-side under Helm 3.
    if (request.apply.serverSide && (await helm.major()) < 4)
      request.apply = { ...request.apply, serverSide: undefined };
    // The upgrade itself asks the cluster, whatever the flags of the diff describe.
    if (usesFlags && asked.upgraded?.chart) return gatherUpgrade(context, request, release);
    return { ...(await gatherUpgrade(context, { ...request, render: () => rendering }, release)), renderAgain: again };
  });
  const risks = once(async () => [
    ...(await refusalOfForce(helm, await gather())),
    ...(await summarizeUpgrade(context, await gather(), { readsValues: asked.readsValues === true })),
  ]);
  const crds = asked.includeCrds ? await crdPairs(snapshot, await gather(), recorded) : [];
  let pairs = isThreeWay
    ? withRecorded(threeWayPairs(await gather(), recorded, after, asked), before, namespace)
    : changedPairs(before, after, { namespace });
  // The newest record of a failed upgrade equals the render of its retry, though the cluster holds neither.
  const status = stored && newestRecord(stored).status;
  if (status ? status !== 'deployed' : isThreeWay && pairs.length === 0) pairs.unshift(statusPair(target, status));

  const warnings = [
    ...(usesFlags ? [] : foreign).map(
      (flag) =>
        `${flag} does not describe this cluster, which the upgrade will ask; it counts only with --disable-validation`,
    ),
    ...(stored ? statusWarnings(stored) : []),
    ...(isThreeWay ? lastingDrift(await gather(), masker) : []),
  ];
  // The usual answer is "no change", and that costs neither a read of the objects nor a second render.
  if (pairs.length > 0) {
    const rendering = again();
    await learnFluxSecrets(snapshot, [recorded]);
    if (!asked.disableValidation) warnings.push(...(await warningsIfPossible(gather(), risks(), asked.failOn)));
    let second = await rendering;
    if (!isSameText && showsTime(renderedText(rendered))) second = await nextSecond().then(render);
    if (renderedText(second) !== renderedText(rendered))
      pairs = withoutRandomValues(pairs, after, documentsOf(second, asked, masker), masker);
  }
  return { namespace, pairs: [...pairs, ...crds], warnings, upgrade: gather, risks, secretPaths };
}

/** A hook's object comes and goes, so it is compared with the record, unless the check counts its drift. */
function threeWayPairs(upgrade: Upgrade, recorded: Revision | undefined, after: SourcedObject[], choice: HookChoice) {
  const { request } = upgrade;
  const hooks = changedPairs(
    recorded ? hookDocuments(recorded, choice) : [],
    after.filter(({ isHook }) => isHook),
    request,
  );
  return [
    ...livePairs(
      upgrade,
      after.filter(({ isHook }) => !isHook),
    ),
    ...hooks,
    ...driftedHookPairs(
      upgrade,
      after.filter((document) => document.isHook && !hooks.some((pair) => pair.after === document)),
    ),
  ];
}

/** A record lacks its subcharts' CRDs, so one that it does not list is new only where the cluster lacks it too. */
async function crdPairs(
  { cluster }: Snapshot,
  upgrade: Upgrade,
  recorded: Revision | undefined,
): Promise<ObjectPair[]> {
  const shipped = (await upgrade.allCrds()).map((object) => ({ object }));
  const pairs = changedPairs(recorded ? crdDocuments(recorded) : [], shipped, upgrade.request);
  const isKnown = await Promise.all(
    pairs.map(
      ({ before, after }) => recorded && !before && after && cluster.discovery.servesCrd(after.object.metadata.name),
    ),
  );
  return pairs.filter((_, index) => !isKnown[index]);
}

/** A failure to read is only a warning, because the diff must work for a user who may read just the record. */
async function warningsIfPossible(
  upgrade: Promise<Upgrade>,
  risks: Promise<RiskResult<SummaryId>[]>,
  failOn?: SummaryId[],
): Promise<string[]> {
  const found = await orUserError(Promise.all([upgrade, risks]).then((known) => upgradeWarnings(...known, failOn)));
  return isUserError(found) ? [`cannot tell whether the upgrade will fail: ${found.message}`] : found;
}

/** `stops` are the warnings that `--fail-on` names. An upgrade with no changes has none, since it will not be run. */
export async function compareGuardedUpgrade(
  context: UpgradeContext,
  request: UpgradeComparison,
  failOn?: SummaryId[],
): Promise<ComparedUpgrade & { stops?: string[] }> {
  const { apply, sync } = request;
  const synced = Object.entries(sync?.apply ?? {}).filter(([, value]) => value);
  const known = sync && {
    apply: { ...apply, serverSide: sync.apply.serverSide ?? apply.serverSide, ...Object.fromEntries(synced) },
    undoIfImmutable: sync.undoIfImmutable,
  };
  // helmfile gives the --no-hooks of `apply` to the diff alone, and `atomic` and `updateStrategy` to the upgrade alone.
  // A guard assumes the worse. --sync-args can give --atomic whatever the state says.
  const assumed = failOn && {
    chart: { ...request.chart, noHooks: false },
    undo: { action: 'rollback', setting: 'atomic', isAssumed: true } as const,
    ...(!sync?.isCertain && {
      undoIfImmutable: { action: 'uninstall', setting: 'updateStrategy', isAssumed: true } as const,
    }),
  };
  const upgraded = (known || assumed) && { ...known, ...assumed };
  const readsValues = failOn?.includes('unused-value');
  const found = await compareUpgrade(context, { ...request, failOn, upgraded, readsValues });
  if (!failOn || found.pairs.length === 0) return found;
  refuseUnfollowed(sync?.unfollowed);
  return { ...found, stops: stoppingWarnings(await found.upgrade(), await found.risks(), failOn) };
}

export function refuseUnfollowed(flags: string[] = []): void {
  if (flags.length > 0)
    throw new UserError(
      `helmfile will upgrade it, but syncArgs and diffArgs do not give ${someOf(flags)} to the upgrade as to the diff; set that in the release instead`,
    );
}

/** The flags that describe another cluster than this one. */
async function foreignCapabilities(cluster: Cluster, { kubeVersion, apiVersions = [] }: TemplateOptions) {
  const [version, served] = await Promise.all([
    kubeVersion && cluster.version(),
    apiVersions.length > 0 ? cluster.discovery.everyVersion() : [],
  ]);
  const numbersOf = (text: string) => `${/\d+(\.\d+)*/.exec(text)?.[0]}.`;
  const known = new Set(served.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]));
  return [
    ...(kubeVersion && version && !numbersOf(version).startsWith(numbersOf(kubeVersion)) ? ['--kube-version'] : []),
    ...(apiVersions.flatMap((list) => list.split(',')).every((name) => known.has(name)) ? [] : ['--api-versions']),
  ];
}
