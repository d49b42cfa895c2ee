// Reads all that an install is planned from.
import type { Cluster } from '../cluster/cluster.ts';
import type { Located } from '../cluster/live-objects.ts';
import { isServed, namespaceExists } from '../cluster/live-objects.ts';
import { unique } from '../core/collections.ts';
import { startEarly } from '../core/errors.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind, splitApiVersion } from '../manifest/object.ts';
import { findAskedCrds } from '../preview/coming-apis.ts';
import type { DueHook } from '../preview/extras.ts';
import { readExtras, sendsCrds } from '../preview/extras.ts';
import type { RecordRewrite, Upgrade } from '../preview/model.ts';
import { subjectOf } from '../preview/risks.ts';
import { findUnserved } from '../preview/unserved.ts';
import { gatherUpgrade } from '../preview/upgrade.ts';
import { deletesPredecessor } from '../release/hooks.ts';
import type { Release } from '../release/model.ts';
import { isInstalled, newestRecord } from '../release/model.ts';
import { isOwnedByRelease } from '../release/ownership.ts';
import { decodeRecord, manifestName } from '../release/revision.ts';
import { isOurRevision } from '../release/revision-labels.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { survey } from '../survey/survey.ts';
import { gatherSecondAttempt, unfinishedInstall } from './first-install.ts';
import { withHandOvers } from './hand-overs.ts';
import type { InstallContext, InstallFacts, InstallRequest } from './model.ts';
import { runsHooksItself, withRecreations, withStandIns } from './recreation.ts';

const FIRST_MINOR_THAT_VALIDATES_FIELDS = 27;

export async function gatherInstall(
  context: InstallContext,
  request: InstallRequest,
  release: Release | undefined,
): Promise<InstallFacts> {
  const { snapshot } = context;
  const validating = startEarly(validatesFields(snapshot));
  const unfinished = request.rollback ? undefined : await unfinishedInstall(snapshot, release);
  const secondAttempt = unfinished && (await gatherSecondAttempt(context, request, unfinished));
  const predicted = request.rollback
    ? await (await import('../preview/rollback.ts')).gatherRollback(context, request, release)
    : (secondAttempt ?? (await gatherUpgrade(context, request, release)));
  const facts = await factsAbout(context, request, release, await withRecreations(snapshot, predicted), validating);
  return { ...facts, unfinished };
}

const validatesFields = ({ cluster }: Snapshot) => cluster.isAtLeast(FIRST_MINOR_THAT_VALIDATES_FIELDS);

export async function factsAbout(
  context: InstallContext,
  request: InstallRequest,
  release: Release | undefined,
  predicted: Upgrade,
  validating = startEarly(validatesFields(context.snapshot)),
): Promise<InstallFacts> {
  const { snapshot, helm } = context;
  const upgrade = withHandOvers(await withStandIns(helm, predicted));
  const migrates = release?.storage === 'helm2' && isInstalled(release);
  const [extras, runsHooks, rewrites, migration] = await Promise.all([
    readExtras(snapshot, upgrade),
    runsHooksItself(upgrade),
    upgrade.rewrites ?? (migrates ? [] : mapOutdatedApis(snapshot.cluster, upgrade)),
    migrates ? context.planMigration(release, upgrade) : undefined,
  ]);
  const { hooks, crds } = extras;
  const written = [...upgrade.targets, ...hooks, ...crds];
  const [unserved, askedCrds, absentNamespaces, helmAwaitsCrds] = await Promise.all([
    findUnserved(upgrade, extras),
    findAskedCrds(helm, upgrade, extras),
    findAbsentNamespaces(snapshot.cluster, upgrade, written),
    sendsCrds(upgrade).then(
      async (sends) => sends && (request.apply.wait || !(await helm.behaves('skipsWaitForCrds'))),
    ),
  ]);
  const interrupted = release && wasInterrupted(release, request) && hooks.some(({ live }) => live);
  const interruptedHooks = interrupted
    ? (await decodeRecord(newestRecord(release))).hooks.filter(({ phase }) => phase)
    : [];
  const leftoverHooks = runsHooks ? [] : await findLeftoverHooks(snapshot, upgrade, hooks);
  const serverValidates = await validating;
  return {
    ...extras,
    release,
    upgrade,
    runsHooks,
    leftoverHooks,
    interruptedHooks,
    unserved,
    askedCrds,
    helmAwaitsCrds,
    absentNamespaces,
    rewrites,
    migration,
    serverValidates,
  };
}

function findLeftoverHooks(snapshot: Snapshot, upgrade: Upgrade, hooks: DueHook[]): Promise<DueHook[]> {
  return survey(snapshot, subjectOf(upgrade), (surroundings) =>
    hooks.filter(
      ({ hook, object, live }) =>
        live &&
        !deletesPredecessor(hook) &&
        (upgrade.request.apply.takeOwnership ||
          isOwnedByRelease(surroundings.ownershipOf(live, { object, hook, origin: 'hook' }))),
    ),
  );
}

async function findAbsentNamespaces(
  cluster: Cluster,
  { request, release }: Upgrade,
  written: Located[],
): Promise<string[]> {
  const names = unique([request.namespace, ...written.flatMap(({ object }) => object.metadata.namespace ?? [])]);
  // Someone who may not read namespaces works in one that was made for them.
  const exists = await Promise.all(
    names.map((name) => (name === request.namespace && release?.storage === 'helm3') || namespaceExists(cluster, name)),
  );
  return names.filter((_, index) => exists[index] === false);
}

function wasInterrupted(release: Release, { recover }: InstallRequest): boolean {
  const { status, storage } = newestRecord(release);
  return storage === 'helm3' && status !== 'deployed' && (recover === true || isOurRevision(release));
}

/** Helm cannot upgrade from a manifest with a kind that it cannot resolve, whatever the new chart holds. */
async function mapOutdatedApis(cluster: Cluster, { inspection, request, targets }: Upgrade): Promise<RecordRewrite[]> {
  const group = ({ apiVersion }: KubeObject) => splitApiVersion(apiVersion).group;
  const regrouped = targets.flatMap(({ object, recorded }) =>
    recorded && group(recorded) !== group(object) ? object : [],
  );
  const allServed = inspection?.observed.every((entry) => isServed(entry) || entry.error);
  if (!inspection || (allServed && regrouped.length === 0)) return [];
  const { mapRemovedApis } = await import('../release/map-apis.ts');
  const { record, revision } = inspection.current;
  const mapped = await mapRemovedApis(cluster, revision.manifest, request.namespace, manifestName(revision), {
    customKinds: true,
    // The chart still has these, so their CRD is created ahead of Helm.
    comingKinds: targets.map(({ object }) => groupKind(object)),
    regrouped,
  });
  return mapped.mappings.length > 0 ? [{ record, ...mapped }] : [];
}
