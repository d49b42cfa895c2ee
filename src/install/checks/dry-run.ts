// Sends each of Helm's writes to the API server as a dry run. Its answers take the place of the predictions.
import { readLive } from '../../cluster/absence.ts';
import { ApiError, hasStatus, isAlreadyExists, isForbidden, unless } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { isServed } from '../../cluster/live-objects.ts';
import type { Present } from '../../cluster/resource.ts';
import { CRDS } from '../../cluster/resource.ts';
import { builtinShape } from '../../compare/builtin-shapes.ts';
import { findChanges } from '../../compare/changes.ts';
import { cached, indexBy, unique } from '../../core/collections.ts';
import { jsonEqual } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { formatPath } from '../../manifest/field-path.ts';
import { isCrd, kindDefinedBy } from '../../manifest/kinds.ts';
import { mergePatch } from '../../manifest/merge-patch.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, nameOf } from '../../manifest/object.ts';
import { crdUpdates } from '../../preview/crds.ts';
import type { Method, Prediction, Upgrade, UpgradeTarget } from '../../preview/model.ts';
import { patched } from '../../preview/prediction/predict.ts';
import { fieldsNeedingNewerCrd, shippedCrdOf } from '../../preview/prediction/predict-upgrade.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { REJECTED } from '../../risk/failures.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { obstacle } from '../../risk/risk.ts';
import { conflictsIn, isDeniedByRole, isPlainlyInvalid, obstacleFrom } from '../../run/rejections.ts';
import type { Plan, Write } from '../../run/steps.ts';
import { dryRun } from '../../run/writes.ts';
import type { InstallFacts } from '../model.ts';

// It always exists, and what is invalid in one namespace is invalid in any.
const STAND_IN_NAMESPACE = 'default';

/** Whether Helm sends nothing for it. */
export function isSkippedByHelm({ object, recorded, live }: UpgradeTarget, method: Method): boolean {
  return method.kind === 'patch' && live !== undefined && jsonEqual(live, patched(recorded ?? object, object, live));
}

interface Tried {
  target: UpgradeTarget;
  obstacle?: Obstacle;
}

export async function tryWrites(
  { cluster, masker }: Snapshot,
  facts: InstallFacts,
): Promise<Omit<Plan, 'steps'> & { targets: UpgradeTarget[] }> {
  const { upgrade, hooks, crds, crdUpgrades, absentNamespaces } = facts;
  const { targets, method, request } = upgrade;
  const extras = [...hooks, ...crds];
  const coming = [...targets, ...extras].filter(({ live }) => !live).map(({ object }) => object.metadata.name);
  const awaitsSibling = ({ message }: ApiError) =>
    /not found|no \w+ with name/.test(message) &&
    coming.some((name) => name && (message.includes(`"${name}"`) || message.includes(`name ${name} `)));
  // The server cannot judge these kinds yet: their CRD is new, or changes with them.
  const changingCrds = targets.filter(
    ({ object, recorded }) => isCrd(object) && !jsonEqual(object.spec, recorded?.spec),
  );
  const unsettled = new Set([...changingCrds, ...crdUpgrades].map(({ object }) => kindDefinedBy(object)));
  const warned = new Map<string, string[]>();

  async function tryOne(entry: UpgradeTarget, write: 'create' | 'update' | 'force'): Promise<Tried> {
    const { object, resource, live, error, prediction } = entry;
    if (error) {
      const id = /forbidden/.test(error) ? 'forbidden' : 'unchecked';
      return {
        target: entry,
        obstacle: obstacle(id, masker.text(error), 'Helm has to read it too; mend that first', object),
      };
    }
    const isStale = fieldsNeedingNewerCrd(entry).length > 0;
    // An unchanged CRD would cost the server seconds.
    const isTooCostly = isCrd(object) && write === 'update' && !prediction;
    if (!resource || !isServed(entry) || unsettled.has(groupKind(object)) || isStale || isTooCostly)
      return { target: entry };
    const lacksNamespace = absentNamespaces.includes(object.metadata.namespace ?? '');
    const placed = lacksNamespace
      ? { ...object, metadata: { ...object.metadata, namespace: STAND_IN_NAMESPACE } }
      : object;
    const onWarning = (warning: string) =>
      cached(warned, masker.text(warning), () => []).push(nameOf(object, request.namespace));
    const asHelm = { resource, object: placed, manager: 'helm' };
    try {
      // An apply to a namesake would be judged as an update, so only the strictness of an apply is borrowed.
      const stored = await (write === 'update' && live
        ? tryUpdate(cluster, { resource, live }, entry, method, onWarning)
        : dryRun(
            cluster,
            write === 'force'
              ? { ...asHelm, action: 'apply', force: true }
              : { ...asHelm, action: 'create', strict: method.kind === 'apply' },
            onWarning,
          ));
      const isAnswered = stored && prediction && !lacksNamespace;
      return { target: isAnswered ? { ...entry, prediction: asAnswered(prediction, stored, live) } : entry };
    } catch (refusal) {
      if (!(refusal instanceof ApiError)) throw refusal;
      // The check of permissions names what a role lacks, once for all objects.
      const saysNothing = isAlreadyExists(refusal) || awaitsSibling(refusal) || isDeniedByRole(refusal);
      // A stand-in namespace has other policies. The object that is made anew first gives up its quota and addresses.
      const isBesideThePoint = lacksNamespace
        ? !isPlainlyInvalid(refusal)
        : entry.isRecreated
          ? /exceeded quota|already allocated/.test(refusal.message)
          : write === 'update' && isSkippedByHelm(entry, method);
      if (saysNothing || isBesideThePoint) return { target: entry };
      return {
        target: entry,
        obstacle: await blamingStaleCrd(obstacleFrom(refusal, entry, masker), entry, upgrade, cluster),
      };
    }
  }

  const tried = await Promise.all([
    ...targets.map((target) => tryOne(target, target.live && !target.isRecreated ? 'update' : 'create')),
    ...extras.map((extra) => tryOne(extra, 'create')),
    ...crdUpgrades.map((crd) => tryOne(crd, 'force')),
  ]);
  const warnings = [...warned].map(
    ([warning, names]) => `the API server warns of ${someOf(unique(names).sort())}: ${warning}`,
  );
  return {
    targets: tried.slice(0, targets.length).map(({ target }) => target),
    obstacles: tried.flatMap((entry) => entry.obstacle ?? []),
    warnings: warnings.sort(),
  };
}

function asAnswered(
  { shape, changes: predicted }: Prediction,
  stored: KubeObject,
  live: KubeObject | undefined,
): Prediction {
  // The answer does not say which of its values are defaults.
  const defaulted = indexBy(
    predicted.filter(({ fallback }) => fallback !== undefined),
    ({ path }) => formatPath(path),
  );
  const changes = (live ? findChanges(live, stored, 'both', shape) : []).map((change) => {
    const foreseen = defaulted.get(formatPath(change.path));
    return foreseen && jsonEqual(foreseen.fallback, change.to) ? foreseen : change;
  });
  return { stored, changes, failures: [], shape, isServers: true };
}

/** The server may refuse a resource for what only the chart's newer CRD allows. */
async function blamingStaleCrd(
  failure: Obstacle,
  { object }: UpgradeTarget,
  upgrade: Upgrade,
  cluster: Cluster,
): Promise<Obstacle> {
  const shipped = failure.cause === REJECTED && !builtinShape(object) && (await shippedCrdOf(upgrade, object));
  const live = shipped && (await unless(isForbidden, cluster.get(CRDS, '', shipped.metadata.name)));
  return live && crdUpdates(shipped, live).length > 0
    ? { ...failure, facts: Object.assign({}, failure.facts, { blame: 'stale-crd' }) }
    : failure;
}

export async function tryUpdate(
  cluster: Cluster,
  { resource, live }: Present,
  { object, recorded, prediction }: UpgradeTarget,
  method: Method,
  onWarning?: (warning: string) => void,
) {
  const asHelm = { resource, object, manager: 'helm' };
  const send = (write: Write) => dryRun(cluster, write, onWarning);
  if (method.kind === 'patch')
    return send({ ...asHelm, action: 'patch', patch: mergePatch(live, patched(recorded ?? object, object, live)) });
  if (method.kind === 'replace') {
    const { resourceVersion } = (await readLive(cluster, asHelm))?.metadata ?? {};
    return send({
      ...asHelm,
      action: 'replace',
      object: { ...object, metadata: { ...object.metadata, resourceVersion } },
    });
  }
  // A dry run cannot take over Helm's client-side fields first, so it sends what that would lead to.
  if (
    method.takesOver &&
    live.metadata.managedFields?.some(({ manager, operation }) => manager === 'helm' && operation === 'Update')
  ) {
    const isHelmsOwn = (error: unknown) =>
      hasStatus(error, 409) && conflictsIn(error).every(({ manager }) => manager === 'helm');
    await unless(
      (error) => isHelmsOwn(error) || hasStatus(error, 422),
      send({ ...asHelm, action: 'apply', force: method.forceConflicts }),
    );
    return send({ ...asHelm, action: 'patch', patch: mergePatch(live, prediction?.stored ?? live) });
  }
  return send({ ...asHelm, action: 'apply', force: method.forceConflicts });
}
