// Reads all that an install is planned from.
import type { Cluster } from '../cluster/cluster.ts';
import type { Located } from '../cluster/live-objects.ts';
import { isServed, namespaceExists } from '../cluster/live-objects.ts';
import { unique } from '../core/collections.ts';
import { startEarly } from '../core/errors.ts';
import { hasValues } from '../helm/chart.ts';
import { withValuesBelow } from '../helm/data-file.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { createdAt, splitApiVersion } from '../manifest/object.ts';
import { crdUpdates } from '../preview/crds.ts';
import type { RecordRewrite, Upgrade } from '../preview/model.ts';
import { gatherUpgrade } from '../preview/upgrade.ts';
import type { Listing, StoredRevision } from '../release/history.ts';
import type { LocatedHook } from '../release/hooks.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import type { Release, Revision } from '../release/model.ts';
import { isInstalled, newestRecord } from '../release/model.ts';
import { ownershipOf } from '../release/ownership.ts';
import { decodeRecord, manifestName } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { findCrdUpgrades } from './crd-upgrades.ts';
import type { DueHook, Extra, InstallContext, InstallFacts, InstallRequest } from './model.ts';
import { askWhatToRecreate } from './recreation.ts';
import { isOurRevision } from './state.ts';

const FIRST_MINOR_THAT_VALIDATES_FIELDS = 27;

export async function gatherInstall(
  context: InstallContext,
  request: InstallRequest,
  release: Release | undefined,
): Promise<InstallFacts> {
  const { snapshot } = context;
  const validating = startEarly(snapshot.cluster.isAtLeast(FIRST_MINOR_THAT_VALIDATES_FIELDS));
  const unfinished = request.rollback ? undefined : await unfinishedInstall(snapshot, release);
  const upgrade = await (request.rollback
    ? (await import('../preview/rollback.ts')).gatherRollback(context, request, release)
    : unfinished
      ? gatherUpgrade(context, startingOver(request, unfinished), undefined)
      : gatherUpgrade(context, request, release));
  const { operation } = upgrade;
  await askWhatToRecreate(snapshot, upgrade);
  const migrates = release?.storage === 'helm2' && isInstalled(release);
  const [hooks, crds, crdUpgrades, rewrites, migration] = await Promise.all([
    dueHooks(snapshot, upgrade.request, upgrade.hooks, operation, upgrade.inspection?.current),
    crdsToSend(snapshot, upgrade),
    findCrdUpgrades(snapshot, upgrade),
    upgrade.rewrites ?? (migrates ? [] : mapOutdatedApis(snapshot.cluster, upgrade)),
    migrates ? context.planMigration(release, upgrade) : undefined,
  ]);
  const written = [...upgrade.targets, ...hooks, ...crds];
  const [shippedCrds, absentNamespaces] = await Promise.all([
    written.every((entry) => isServed(entry) || entry.error) ? [] : upgrade.allCrds(),
    findAbsentNamespaces(snapshot.cluster, upgrade, written),
  ]);
  const interrupted = release && wasInterrupted(release, request) && hooks.some(({ live }) => live);
  const interruptedHooks = interrupted
    ? (await decodeRecord(newestRecord(release))).hooks.filter(({ phase }) => phase)
    : [];
  const serverValidates = await validating;
  return {
    release,
    upgrade,
    operation,
    hooks,
    interruptedHooks,
    crds,
    crdUpgrades,
    shippedCrds,
    absentNamespaces,
    rewrites,
    migration,
    serverValidates,
  };
}

/** The hooks that run around an operation, with whatever has their names now. `current` is the deployed revision. */
export async function dueHooks(
  snapshot: Snapshot,
  release: ReleaseName,
  hooks: LocatedHook[],
  operation: string,
  current?: StoredRevision,
): Promise<DueHook[]> {
  const due = [...hooksOfEvent(hooks, `pre-${operation}`), ...hooksOfEvent(hooks, `post-${operation}`)];
  const named = await snapshot.observe(unique(due).filter(({ object }) => object.metadata.name));
  const owned = named.map(async (entry): Promise<DueHook> => {
    const { hook, object, live } = entry;
    if (!live) return entry;
    const earlier = current?.hooks.find(
      (other) => other.hook.kind === hook.kind && other.hook.name === hook.name,
    )?.hook;
    const listings: Listing[] = [{ object, hook, origin: 'hook', source: earlier && current }];
    // The server's times are in whole seconds. An object from the hook's last run needs no search of other releases.
    const isFromLastRun =
      earlier?.ran && createdAt(live) > earlier.ran.from - 1000 && createdAt(live) <= earlier.ran.to;
    return {
      ...entry,
      ownership: isFromLastRun
        ? ownershipOf(live, release, { listings })
        : await snapshot.ownership(live, release, listings),
    };
  });
  return [...(await Promise.all(owned)), ...unique(due).filter(({ object }) => !object.metadata.name)];
}

/** At a first install Helm 3 passes over a CRD that exists, and a server-side Helm 4 applies over it. */
async function crdsToSend(snapshot: Snapshot, { inspection, request, crds, method }: Upgrade): Promise<Extra[]> {
  if (inspection || request.chart.skipCrds || request.upgradeCrds) return [];
  const sent = (await snapshot.observeWritten(crds, request.namespace)).map(async (entry): Promise<Extra[]> => {
    const { object, live, error } = entry;
    if (!isServed(entry) || !(live || error)) return [entry];
    if (!live || method.kind !== 'apply' || crdUpdates(object, live).length === 0) return [];
    return [{ ...entry, ownership: await snapshot.ownership(live, request, [{ object, origin: 'crds' }]) }];
  });
  return (await Promise.all(sent)).flat();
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

/** A first install that stopped short of its hooks. Helm would go on with an upgrade, and so never run them. */
async function unfinishedInstall(snapshot: Snapshot, release: Release | undefined): Promise<Revision | undefined> {
  const isUnfinished = ({ status }: { status: string }) => status === 'failed' || status === 'pending-install';
  if (release?.storage !== 'helm3' || !release.records.every(isUnfinished)) return undefined;
  const records = await snapshot.records(release);
  if (records[0]?.revision !== 1 || !records.every(isUnfinished)) return undefined;
  const revision = await decodeRecord(newestRecord(release));
  const isOwed = revision.hooks.some(
    ({ events, phase }) => phase !== 'Succeeded' && events.some((event) => event.endsWith('-install')),
  );
  return isOwed ? revision : undefined;
}

/** Helm's rule for an upgrade's values, for the install that takes the place of one. */
function startingOver(request: InstallRequest, { values }: Revision): InstallRequest {
  const { earlierValues, ...chart } = request.chart;
  const keepsValues = earlierValues ? earlierValues !== 'reset' : !hasValues(chart);
  return { ...request, chart: keepsValues ? withValuesBelow(chart, values) : chart };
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
  return [
    {
      record,
      ...(await mapRemovedApis(cluster, revision.manifest, request.namespace, manifestName(revision), {
        customKinds: true,
        regrouped,
      })),
    },
  ];
}
