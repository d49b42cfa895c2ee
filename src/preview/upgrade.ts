// The three sides of an upgrade: the record, the chart's render, and the live objects. It only reads.

import { setTimeout as sleep } from 'node:timers/promises';
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { type Located, locate, type Observed } from '../cluster/live-objects.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import { once, unique } from '../core/collections.ts';
import { startEarly, UserError } from '../core/errors.ts';
import { type JsonObject, listAt } from '../core/json.ts';
import { inspectRelease } from '../drift/check.ts';
import { learnFluxSecrets } from '../drift/flux-secrets.ts';
import { mayHoldSubchartCrds } from '../helm/chart.ts';
import { renderingLater } from '../helm/clock.ts';
import type { Helm } from '../helm/helm.ts';
import { type ReleaseName, withMarks } from '../manifest/marks.ts';
import { byObject, identityOf, type KubeObject } from '../manifest/object.ts';
import { withSecretsJoined } from '../manifest/repeated-secrets.ts';
import { findReleases } from '../release/find.ts';
import { toRelease } from '../release/find-helm3.ts';
import { locateHooks } from '../release/hooks.ts';
import { currentRecord, isInstalled, newestRecord, type Release } from '../release/model.ts';
import { driverResource, listRecords } from '../release/records.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { findCollected } from './collected.ts';
import { withTargets } from './drift-outcomes.ts';
import { findHelmDefects } from './helm-defects.ts';
import { methodOf } from './method.ts';
import type { Upgrade, UpgradeContext, UpgradeRequest, UpgradeTarget } from './model.ts';
import { namesObject, predictTargets } from './prediction/predict-upgrade.ts';
import { prefetchChartValues } from './unused-values.ts';

/** Time for the second render's process to start, before parsing blocks the event loop. */
const HEAD_START_MS = 2;

/** The release as Helm itself would find it. */
export async function storedRelease(cluster: Cluster, { name, namespace }: ReleaseName): Promise<Release | undefined> {
  const query = { storage: 'helm3', resource: driverResource(), name, namespace, skipSuperseded: true } as const;
  const records = await listRecords(cluster, query);
  if (records.length === 0) return undefined;
  // The label that says whose rollback this is sits on the previous revision, which is superseded already.
  const isRollingBack = newestRecord({ records }).status === 'pending-rollback';
  return toRelease(cluster, isRollingBack ? await listRecords(cluster, { ...query, skipSuperseded: false }) : records);
}

/** The values of the records that a preview may show: the deployed one, and a newer one that has failed. */
export function recordedValues(release: Release): Promise<JsonObject[]> {
  const records = unique([currentRecord(release), newestRecord(release)]);
  return Promise.all(records.map(async (record) => (await decodeRecord(record)).values));
}

/** Other places are searched, across the cluster, only where Helm 3 has no record beside the release. */
export async function findUpgraded(cluster: Cluster, request: UpgradeRequest): Promise<Release | undefined> {
  const { name, namespace, tillerNamespace } = request;
  cluster.discovery.prefetch();
  const stored = await unless(isForbidden, storedRelease(cluster, request));
  if (isInstalled(stored)) return stored;
  const { releases } = await findReleases(cluster, { name, namespace, tillerNamespace });
  return releases.find((release) => release.storage === 'helm3' && isInstalled(release)) ?? stored ?? releases[0];
}

export async function gatherUpgrade(
  context: UpgradeContext,
  asked: UpgradeRequest,
  release: Release | undefined,
  isForPreview = false,
): Promise<Upgrade> {
  const { snapshot, helm } = context;
  const request = isInstalled(release) ? { ...asked, namespace: release.namespace } : asked;
  const inspecting = startEarly(isInstalled(release) ? inspectUpgraded(context, release) : Promise.resolve(undefined));
  const render = request.render ?? (() => helm.render(request, request.chart, release));
  if (isForPreview) startEarly(inspecting.then((inspection) => prefetchChartValues(helm, request, inspection)));
  const rendered = await render();
  const renderLater = renderingLater(rendered, render);
  const inspection = await inspecting;
  const isUnchanged = inspection?.current.revision.manifest === rendered.manifest;
  const renderAgain = once(() => startEarly(renderLater()));
  // A preview needs a second render to find random values. Start it now, so that Helm works while we parse.
  if (isForPreview && inspection && !isUnchanged) await Promise.race([renderAgain(), sleep(HEAD_START_MS)]);
  snapshot.contentsOf(rendered, isUnchanged ? inspection.current.objects : undefined);
  // Helm 4 keeps the method of the newest revision, and starts a new release server-side.
  const appliedServerSide = !inspection || (await decodeRecord(newestRecord(inspection.release))).serverSideApply;
  const method =
    request.deployer?.method ??
    (await methodOf(helm, request.apply, {
      appliedServerSide,
      takesOver: inspection?.current.revision.serverSideApply !== true,
      isInstall: !inspection,
    }));
  const operation = inspection ? 'upgrade' : 'install';
  return assembleUpgrade(
    context,
    { request, release, inspection, rendered, method, operation, renderAgain },
    inspection?.observed ?? [],
  );
}

/** `base` are the objects of the revision that Helm goes from. */
export async function assembleUpgrade(
  { snapshot, helm }: UpgradeContext,
  known: Omit<Upgrade, 'targets' | 'dropped' | 'hooks' | 'crds' | 'allCrds'>,
  base: Observed[],
): Promise<Upgrade> {
  const { request, rendered } = known;
  const [recorded, contents] = [byObject(base), snapshot.contentsOf(rendered)];
  const crds = request.rollback ? [] : contents.crds();
  const [located, hooks] = await Promise.all([
    locate(
      snapshot.cluster,
      withSecretsJoined(contents.objects, request.namespace).map((object) => withMarks(object, request)),
      request.namespace,
    ),
    locateHooks(snapshot.cluster, request.chart.noHooks ? [] : contents.hooks, request.namespace),
    // For a deployer, the code that built the request has already given the masker these secrets.
    request.deployer ?? learnFluxSecrets(snapshot, [request.rollback && rendered, known.inspection?.current.revision]),
  ]);
  const kinds = new KnownKinds([...crds, ...contents.objects]);
  // A kind that is not served yet has the scope that the chart's CRD gives it.
  for (const entry of [...located, ...hooks]) {
    if (!entry.resource && entry.object.metadata.name)
      entry.object = kinds.settle([entry.object], request.namespace)[0] as KubeObject;
  }
  const gone = new Set(request.leaving?.objects.map(identityOf));
  const targets = (await observeTargets(snapshot, located, recorded)).map((target) =>
    gone.has(identityOf(target.object)) ? { ...target, live: undefined } : target,
  );
  const kept = byObject(targets);
  const dropped = [...recorded]
    .filter(([identity]) => !kept.has(identity))
    .map(([, entry]) =>
      entry.live && request.beforePruning ? { ...entry, live: request.beforePruning(entry.live) } : entry,
    );
  const upgrade: Upgrade = {
    ...known,
    targets,
    dropped,
    // A deployer has a Helm of its own.
    ...(!request.deployer && (await findHelmDefects(helm, { targets, dropped, method: known.method }, recorded))),
    hooks,
    crds,
    allCrds: once(() => allCrdsOf(helm, { ...known, crds })),
  };

  const unknown = request.recreate?.find((name) => !targets.some(({ object }) => namesObject(name, object)));
  if (unknown !== undefined)
    throw new UserError(`--recreate ${unknown}: the chart has no such object; write KIND/NAME, as in StatefulSet/db`);
  const predicted = withTargets(upgrade, await predictTargets(snapshot, upgrade));
  return { ...predicted, collected: await findCollected(snapshot, predicted) };
}

export async function inspectUpgraded(
  { snapshot, policy }: UpgradeContext,
  release: Release,
): Promise<NonNullable<Upgrade['inspection']>> {
  const inspection = await inspectRelease(snapshot, release, policy);
  const { current, error } = inspection;
  // Without the recorded objects there is no telling what an upgrade would delete.
  if (!current) throw new UserError(error);
  return { ...inspection, current };
}

/** What the drift check has read is not read again. */
async function observeTargets(
  snapshot: Snapshot,
  located: Located[],
  recorded: Map<string, Observed>,
): Promise<UpgradeTarget[]> {
  const readAlready = ({ object, resource }: Located) => {
    const known = recorded.get(identityOf(object));
    return known?.resource?.apiVersion === resource?.apiVersion ? known : undefined;
  };
  const unread = located.filter((entry) => entry.object.metadata.name && !readAlready(entry));
  const read = new Map((await snapshot.observe(unread)).map((observed, index) => [unread[index], observed]));
  return located.map((entry) => {
    const { live, error }: Observed = readAlready(entry) ?? read.get(entry) ?? entry;
    return { ...entry, live, error, recorded: recorded.get(identityOf(entry.object))?.object };
  });
}

/** The `crds/` of the chart and its enabled subcharts. */
async function allCrdsOf(
  helm: Helm,
  { request, rendered, crds }: Pick<Upgrade, 'request' | 'rendered' | 'crds'>,
): Promise<KubeObject[]> {
  const declaresSubcharts = listAt(rendered.json, 'chart', 'metadata', 'dependencies').length > 0;
  if (request.chart.skipCrds || request.rollback) return [];
  return mayHoldSubchartCrds(request.chart, declaresSubcharts)
    ? [...crds, ...(await helm.subchartCrds(request, request.chart, rendered))]
    : crds;
}
