// `upgrade`: a render against the newest record or, under --three-way-merge, against the cluster.

import { setImmediate } from 'node:timers/promises';
import { once } from '../../core/collections.ts';
import { isUserError, orUserError, startEarly, UserError } from '../../core/errors.ts';
import { withEarlierValues } from '../../helm/chart.ts';
import type { Rendered } from '../../helm/helm.ts';
import type { Upgrade, UpgradeContext } from '../../preview/model.ts';
import { gatherUpgrade, storedRelease } from '../../preview/upgrade.ts';
import type { Revision } from '../../release/model.ts';
import { currentRecord, isInstalled, newestRecord } from '../../release/model.ts';
import { decodeRecord } from '../../release/revision.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { helmFor, methodOptionsOf } from '../flags/chart.ts';
import { policyOf } from '../flags/comparison.ts';
import type { Invocation } from '../invocation.ts';
import { foreignCapabilities } from './capabilities.ts';
import type { FoundChanges } from './comparison.ts';
import type { HookChoice, SourcedObject } from './documents.ts';
import { crdDocuments, documentsOf, hookDocuments } from './documents.ts';
import type { UpgradeFlags } from './flags.ts';
import { chartToRender } from './flags.ts';
import type { ObjectPair } from './pairs.ts';
import { changedPairs } from './pairs.ts';
import { withoutRandomValues } from './random-values.ts';
import { noSuchRelease } from './records.ts';
import { livePairs, statusPair } from './three-way.ts';
import { lastingDrift, statusWarnings, upgradeWarnings } from './warnings.ts';

export async function compareUpgrade(
  invocation: Invocation,
  name: string,
  reference: string,
  flags: UpgradeFlags,
): Promise<FoundChanges> {
  const { masker } = invocation;
  const snapshot = invocation.snapshot();
  const { cluster } = snapshot;
  const { namespace } = cluster.connection;
  const isThreeWay = flags.threeWayMerge || flags.takeOwnership;
  if (isThreeWay) cluster.discovery.prefetch();
  const [stored, foreign, chart, helm] = await Promise.all([
    storedRelease(cluster, { name, namespace }),
    foreignCapabilities(cluster, flags),
    chartToRender(invocation, reference, flags),
    helmFor(invocation, cluster),
  ]);
  const release = isInstalled(stored) ? stored : undefined;
  if (!release && !flags.allowUnreleased && !flags.install)
    throw new UserError(`${noSuchRelease({ name, namespace })}; pass --allow-unreleased to see it as a new one`);

  const target = { name, namespace };
  const usesFlags =
    foreign.length > 0 &&
    flags.disableValidation &&
    flags.dryRun !== 'server' &&
    process.env.HELM_DIFF_USE_UPGRADE_DRY_RUN !== 'true';
  async function render(): Promise<Rendered> {
    if (!usesFlags) return helm.render(target, chart, release);
    const withValues = release ? withEarlierValues(chart, await decodeRecord(currentRecord(release))) : chart;
    return helm.renderOffline(target, withValues, { ...flags, isUpgrade: release !== undefined });
  }
  const rendering = startEarly(render());
  const recorded = release && (await decodeRecord(newestRecord(release)));
  // Helm works while we parse.
  await setImmediate();
  const before = recorded ? documentsOf(recorded, flags, masker) : [];
  const rendered = await rendering;
  const isSameText = recorded && textOfRevision(recorded) === textOfRevision(rendered);
  const after = isSameText ? before : documentsOf(rendered, flags, masker);

  const context = { snapshot, helm, policy: await policyOf(invocation, {}) };
  const apply = { ...methodOptionsOf(flags), takeOwnership: flags.takeOwnership };
  // helm-diff passes over --server-side under Helm 3.
  if (apply.serverSide && (await helm.major()) < 4) apply.serverSide = undefined;
  const gather = once(() => gatherUpgrade(context, { ...target, chart, apply, render: () => rendering }, release));
  const crds = flags.includeCrds ? await crdPairs(snapshot, await gather(), recorded) : [];
  let pairs = isThreeWay
    ? threeWayPairs(await gather(), recorded, after, flags)
    : changedPairs(before, after, { namespace });

  const warnings = [
    ...(usesFlags ? [] : foreign).map(
      (flag) =>
        `${flag} does not describe this cluster, which the upgrade will ask; it counts only with --disable-validation`,
    ),
    ...(release ? statusWarnings(release) : []),
    ...(isThreeWay ? lastingDrift(await gather(), masker) : []),
  ];
  // The usual answer is "no change", and that costs neither a read of the objects nor a second render.
  if (pairs.length > 0) {
    const again = isSameText ? undefined : startEarly(render());
    if (!flags.disableValidation) warnings.push(...(await warningsIfPossible(context, gather())));
    const second = await again;
    if (second && textOfRevision(second) !== textOfRevision(rendered))
      pairs = withoutRandomValues(pairs, after, documentsOf(second, flags, masker));
  }
  return { namespace, pairs: [...pairs, ...crds], warnings };
}

const textOfRevision = ({ manifest, hooks }: Revision) => [manifest, ...hooks.map((hook) => hook.manifest)].join('\n');

/** A hook's object comes and goes, so it is still compared with the record. */
function threeWayPairs(upgrade: Upgrade, recorded: Revision | undefined, after: SourcedObject[], flags: HookChoice) {
  const { request, release } = upgrade;
  const hooks = changedPairs(
    recorded ? hookDocuments(recorded, flags) : [],
    after.filter(({ isHook }) => isHook),
    request,
  );
  const pairs = [
    ...livePairs(
      upgrade,
      after.filter(({ isHook }) => !isHook),
    ),
    ...hooks,
  ];
  const status = release && newestRecord(release).status;
  const isDue = release ? status !== 'deployed' : pairs.length === 0;
  return isDue ? [statusPair(request, status), ...pairs] : pairs;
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

/** The comparison itself may need no more than the right to read the record. */
async function warningsIfPossible(context: UpgradeContext, gathering: Promise<Upgrade>): Promise<string[]> {
  const found = await orUserError(gathering.then((upgrade) => upgradeWarnings(context, upgrade)));
  return isUserError(found) ? [`cannot tell whether the upgrade will fail: ${found.message}`] : found;
}
