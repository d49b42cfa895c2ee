// Everything that an install would do, and everything that stands against it. It writes nothing.
import { isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { locateAndObserve, type Observed } from '../../cluster/live-objects.ts';
import { startEarly } from '../../core/errors.ts';
import { gatherUpgrade, type Upgrade } from '../../drift/upgrade/gather.ts';
import { hasValues, withValuesBelow } from '../../helm/chart.ts';
import { displayName, type KubeObject, splitApiVersion } from '../../manifest/object.ts';
import { currentRecord, isInstalled, newestRecord, type Release, type Revision } from '../../release/model.ts';
import { findDataLoss } from './checks/data-loss.ts';
import { findForeignObjects } from './checks/ownership.ts';
import { findMissingPermissions } from './checks/permissions.ts';
import { checkRecordSize } from './checks/record-size.ts';
import { rehearse } from './checks/rehearsal.ts';
import { findWarnings } from './checks/warnings.ts';
import { clearLeftoverHooks, deletesPredecessor, hooksThatWillRun } from './hooks.ts';
import type { InstallContext, InstallPlan, InstallRequest, Step } from './model.ts';
import { findProvisions, isServed } from './provisions.ts';
import { isOurRevision, judgeState, unfinishedInstall } from './state.ts';

const FIRST_MINOR_THAT_VALIDATES_FIELDS = 27;

export async function planInstall(
  context: InstallContext,
  request: InstallRequest,
  release: Release | undefined,
): Promise<InstallPlan> {
  const { cluster, migrator } = context;
  const validating = startEarly(validatesFields(cluster));
  const unfinished = await unfinishedInstall(cluster, release);
  const upgrade = await (unfinished
    ? gatherUpgrade(context, startingOver(request, unfinished), undefined)
    : gatherUpgrade(context, request, release));
  const operation = upgrade.inspection ? 'upgrade' : 'install';
  const [hooks, crds] = await Promise.all([
    hooksThatWillRun(cluster, upgrade, operation),
    crdsToCreate(cluster, upgrade),
  ]);
  const warning = startEarly(findWarnings(context, upgrade, hooks));
  const state = judgeState(context, request, release);
  const migrates = state.steps.some(({ action }) => action === 'migrate');
  const [provisions, mapping, leftovers, obstacles] = await Promise.all([
    findProvisions(context, upgrade, [...hooks, ...crds]),
    migrates ? [] : planApiMapping(context, upgrade),
    clearLeftoverHooks(hooks, upgrade, release && wasInterrupted(release, request) ? newestRecord(release) : undefined),
    migrates && release && migrator ? migrator.check(release, upgrade) : [],
  ]);
  const steps = [...state.steps, ...mapping, ...provisions.steps, ...leftovers.steps];
  const replacedHooks = hooks.filter(({ hook }) => deletesPredecessor(hook));
  const losses = findDataLoss(upgrade, replacedHooks);
  const problems = [...state.problems, ...obstacles, ...(request.allowDataLoss ? [] : losses)];
  const warnings = request.allowDataLoss
    ? losses.map(({ object, message }) => `${object && displayName(object, request.namespace)}: ${message}`)
    : [];

  if (!request.skipChecks) {
    const asking = startEarly(
      Promise.all([
        rehearse(context, upgrade, [...hooks, ...crds], provisions),
        findMissingPermissions(cluster, { upgrade, steps }, hooks),
      ]),
    );
    const size = checkRecordSize(upgrade.rendered.json);
    const foreign = findForeignObjects(upgrade, request.apply.takeOwnership);
    problems.push(
      ...provisions.problems,
      ...foreign,
      ...leftovers.problems,
      ...(await asking).flat(),
      ...size.problems,
    );
    warnings.push(...size.warnings);
  }
  const continues = release && (isInstalled(release) || newestRecord(release).storage === 'helm3');
  const revision = continues ? newestRecord(release).revision + 1 : 1;
  warnings.push(...(await warning));
  return { release, upgrade, operation, hooks, revision, serverValidates: await validating, steps, problems, warnings };
}

async function crdsToCreate(cluster: Cluster, { inspection, request, crds }: Upgrade): Promise<Observed[]> {
  if (inspection || request.chart.skipCrds) return [];
  const observed = await locateAndObserve(cluster, crds, request.namespace);
  return observed.filter((entry) => !isServed(entry) || !(entry.live || entry.error));
}

async function validatesFields(cluster: Cluster): Promise<boolean> {
  const version = await unless(isForbidden, cluster.version());
  return Number(/^v1\.(\d+)/.exec(version ?? '')?.[1]) >= FIRST_MINOR_THAT_VALIDATES_FIELDS;
}

function wasInterrupted(release: Release, { recover }: InstallRequest): boolean {
  const { status, storage } = newestRecord(release);
  return storage === 'helm3' && status !== 'deployed' && (recover === true || isOurRevision(release));
}

/** Helm's rule for an upgrade's values, for the install that takes the place of one. */
function startingOver(request: InstallRequest, { values }: Revision): InstallRequest {
  const { earlierValues, ...chart } = request.chart;
  const keepsValues = earlierValues ? earlierValues !== 'reset' : !hasValues(chart);
  return { ...request, chart: keepsValues ? withValuesBelow(chart, values) : chart };
}

/** Helm cannot upgrade from a manifest with a kind that it cannot resolve, whatever the new chart holds. */
async function planApiMapping({ cluster }: InstallContext, { inspection, request, targets }: Upgrade): Promise<Step[]> {
  const group = ({ apiVersion }: KubeObject) => splitApiVersion(apiVersion).group;
  const regrouped = targets.flatMap(({ object, recorded }) =>
    recorded && group(recorded) !== group(object) ? object : [],
  );
  const allServed = inspection?.observed.every((entry) => isServed(entry) || entry.error);
  if (!inspection || (allServed && regrouped.length === 0)) return [];
  const { mapRemovedApis } = await import('../../release/map-apis.ts');
  const { revision, release } = inspection;
  const source = `the manifest of ${revision.name} revision ${revision.revision}`;
  const { manifest, mappings } = await mapRemovedApis(cluster, revision.manifest, request.namespace, source, {
    customKinds: true,
    regrouped,
  });
  const described = mappings.map(
    ({ object, to }) =>
      `${displayName(object, request.namespace)} ${to ? `from ${object.apiVersion} to ${to}` : `dropped, as ${object.apiVersion} is gone`}`,
  );
  return [{ action: 'map-apis', record: currentRecord(release), manifest, mappings: described }];
}
