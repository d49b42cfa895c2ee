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
import { FORCED_APPLY } from '../../preview/effects.ts';
import type { DueHook } from '../../preview/extras.ts';
import type { Method, Prediction, Upgrade, UpgradeTarget } from '../../preview/model.ts';
import { patched, sendsPatch } from '../../preview/prediction/client-side-patch.ts';
import { asHookFailure, blocksHook, HOOK_APPLY, isLeftover } from '../../preview/prediction/predict-extras.ts';
import { fieldsNeedingNewerCrd, shippedCrdOf } from '../../preview/prediction/predict-upgrade.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Blame } from '../../risk/failures.ts';
import { blameOf, NO_PATCH, REJECTED } from '../../risk/failures.ts';
import { nodePortsOf } from '../../risk/needs/clashes.ts';
import type { Obstacle } from '../../risk/risk.ts';
import { caveat, obstacle } from '../../risk/risk.ts';
import { conflictsIn, isDeniedByRole, isPlainlyInvalid, isUnfitForApply, obstacleFrom } from '../../run/rejections.ts';
import type { Write } from '../../run/steps.ts';
import { dryRun } from '../../run/writes.ts';
import type { InstallFacts } from '../model.ts';
import { underNewCrd } from './changing-crds.ts';

// Objects of a namespace that does not exist yet are tried here. An invalid object is invalid in any namespace.
const STAND_IN_NAMESPACE = 'default';

/** Whether Helm sends no request for the object, because its patch is empty. */
export function isSkippedByHelm({ object, recorded, live }: UpgradeTarget, method: Method): boolean {
  return method.kind === 'patch' && live !== undefined && !sendsPatch({ next: object, recorded, live }, method);
}

interface Tried {
  target: UpgradeTarget;
  obstacle?: Obstacle;
}

export async function tryWrites(
  { cluster, masker }: Snapshot,
  facts: InstallFacts,
): Promise<{ targets: UpgradeTarget[]; obstacles: Obstacle[] }> {
  const { upgrade, hooks, crds, crdUpgrades, absentNamespaces } = facts;
  const { targets, method, request } = upgrade;
  const extras = [...hooks, ...crds];
  const coming = [...targets, ...extras].filter(({ live }) => !live).map(({ object }) => object.metadata.name);
  const awaitsSibling = ({ message }: ApiError) =>
    /not found|no \w+ with name/.test(message) &&
    coming.some((name) => name && (message.includes(`"${name}"`) || message.includes(`name ${name} `)));
  // The server checks against the old quota. If the chart changes that, `findExceededQuotas` decides instead.
  const awaitsQuota = ({ message }: ApiError) =>
    targets.some(
      ({ object, prediction }) =>
        groupKind(object) === 'ResourceQuota' &&
        prediction?.changes.length &&
        message.includes(`exceeded quota: ${object.metadata.name},`),
    );
  // The server cannot judge these kinds in full yet: their CRD is new, or changes with them.
  const changingCrds = targets.filter(
    ({ object, recorded }) => isCrd(object) && !jsonEqual(object.spec, recorded?.spec),
  );
  const unsettled = indexBy([...crds.filter(({ live }) => !live), ...changingCrds, ...crdUpgrades], ({ object }) =>
    kindDefinedBy(object),
  );
  const untried: string[] = [];
  const warned = new Map<string, string[]>();

  async function tryOne(entry: UpgradeTarget, write: 'create' | 'update', how = method): Promise<Tried> {
    const { object, resource, live, error, prediction } = entry;
    if (error) {
      const id = /forbidden/.test(error) ? 'forbidden' : 'unchecked';
      return {
        target: entry,
        obstacle: obstacle(id, masker.text(error), 'Helm has to read it too; mend that first', object),
      };
    }
    // Helm fails to compute this patch, so there is nothing to send.
    const unpatchable = prediction?.failures.find(({ cause }) => cause === NO_PATCH);
    if (unpatchable) return { target: entry, obstacle: unpatchable };
    // The interim object does not exist yet, so its conflicts cannot be tried.
    if (entry.interim && prediction?.failures[0]) return { target: entry, obstacle: prediction.failures[0] };
    const isStale = fieldsNeedingNewerCrd(entry).length > 0;
    // A dry run of an unchanged CRD would cost the server seconds.
    const isTooCostly = isCrd(object) && write === 'update' && entry.recorded && !prediction;
    const lacksNamespace = absentNamespaces.includes(object.metadata.namespace ?? '');
    const placed = lacksNamespace
      ? { ...object, metadata: { ...object.metadata, namespace: STAND_IN_NAMESPACE } }
      : object;
    const crd = unsettled.get(groupKind(object));
    if (crd) {
      const answer = await answerOfLiveCrd(cluster, entry, placed, write);
      const { refusal, hasUntriedRules } = underNewCrd(object, crd, answer);
      if (refusal && !(write === 'update' && isSkippedByHelm(entry, how)))
        return { target: entry, obstacle: obstacleFrom(refusal, entry, masker) };
      if (hasUntriedRules) untried.push(nameOf(object, request.namespace));
      return { target: entry };
    }
    if (!resource || !isServed(entry) || isStale || isTooCostly) return { target: entry };
    const onWarning = (warning: string) =>
      cached(warned, masker.failure(warning), () => []).push(nameOf(object, request.namespace));
    try {
      const stored = await (write === 'update' && live
        ? tryUpdate(cluster, { resource, live }, entry, how, onWarning)
        : tryCreation(cluster, { resource, object: placed }, how, !live && !lacksNamespace, onWarning));
      const isAnswered = stored && prediction && !lacksNamespace && !entry.interim;
      return { target: isAnswered ? { ...entry, prediction: asAnswered(prediction, stored, live) } : entry };
    } catch (refusal) {
      if (!(refusal instanceof ApiError)) throw refusal;
      // These refusals are no fault of the object. `findMissingPermissions` reports a missing permission once for all
      // objects.
      const saysNothing =
        isAlreadyExists(refusal) || awaitsSibling(refusal) || awaitsQuota(refusal) || isDeniedByRole(refusal);
      // Ignore what the real write will not meet: the stand-in namespace's policies, or the quota and addresses that a
      // recreated object frees first.
      const isDryRunArtifact = lacksNamespace
        ? !isPlainlyInvalid(refusal)
        : entry.isRecreated
          ? /exceeded quota|already allocated/.test(refusal.message)
          : write === 'update' && isSkippedByHelm(entry, how);
      // `findTakenPorts` knows whether another Service of the release gives up its node port in time.
      const isJudgedInOrder = /already allocated/.test(refusal.message) && takesPortOfSibling(entry, targets);
      if (saysNothing || isDryRunArtifact || isJudgedInOrder) return { target: entry };
      return {
        target: entry,
        obstacle: await withBlame(obstacleFrom(refusal, entry, masker), entry, upgrade, cluster),
      };
    }
  }

  async function tryHook(entry: DueHook): Promise<Tried> {
    // The plan deletes a leftover of an interrupted run, and refuses one that no apply gets past.
    const isAppliedOver = !facts.runsHooks && isLeftover(entry) && !blocksHook(entry, method);
    const wasStarted = facts.interruptedHooks.some(
      ({ kind, name }) => kind === entry.hook.kind && name === entry.hook.name,
    );
    if (!isAppliedOver || wasStarted) return tryOne(entry, 'create');
    const { target, obstacle } = await tryOne(entry, 'update', HOOK_APPLY);
    return { target, obstacle: obstacle && asHookFailure(obstacle, entry) };
  }

  const tried = await Promise.all([
    ...targets.map((target) => tryOne(target, target.live && !target.isRecreated ? 'update' : 'create')),
    ...hooks.map(tryHook),
    ...crds.map((crd) => tryOne(crd, crd.live ? 'update' : 'create', { ...method, takesOver: false })),
    ...crdUpgrades.map((crd) => tryOne(crd, crd.live ? 'update' : 'create', FORCED_APPLY)),
  ]);
  const warnings = [...warned].map(
    ([warning, names]) => `the API server warns of ${someOf(unique(names).sort())}: ${warning}`,
  );
  if (untried.length > 0)
    warnings.push(
      `the CEL rules that a new or changed CRD has for ${someOf(unique(untried).sort())} cannot be tried before it is written`,
    );
  return {
    targets: tried.slice(0, targets.length).map(({ target }) => target),
    obstacles: [...warnings.sort().map(caveat), ...tried.flatMap((entry) => entry.obstacle ?? [])],
  };
}

/** The write is client-side, since an apply would stop at the first field that only the new CRD has. */
async function answerOfLiveCrd(cluster: Cluster, entry: UpgradeTarget, placed: KubeObject, write: 'create' | 'update') {
  const { resource, live } = entry;
  if (!resource || !isServed(entry)) return 'untried';
  try {
    await (write === 'update' && live
      ? tryUpdate(cluster, { resource, live }, entry, { kind: 'patch', forceConflicts: false, takesOver: false })
      : dryRun(cluster, { resource, object: placed, manager: 'helm', action: 'create' }));
    return 'accepted';
  } catch (refusal) {
    if (!(refusal instanceof ApiError)) throw refusal;
    // The server validates an object before it finds that the name is taken.
    return isAlreadyExists(refusal) ? 'accepted' : refusal;
  }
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
  return { stored, changes, failures: [], shape, isFromDryRun: true };
}

/** Corrects a rejection's remedy, where the fault is in the merge or the chart's newer CRD would allow the resource. */
async function withBlame(
  failure: Obstacle,
  { object, prediction }: UpgradeTarget,
  upgrade: Upgrade,
  cluster: Cluster,
): Promise<Obstacle> {
  if (failure.cause !== REJECTED) return failure;
  const blaming = (blame: Blame) => ({ ...failure, facts: Object.assign({}, failure.facts, { blame }) });
  const foretold = prediction?.failures.map(blameOf).find((blame) => blame && blame !== 'chart' && blame !== 'apply');
  if (foretold) return blaming(foretold);
  const shipped = !builtinShape(object) && (await shippedCrdOf(upgrade, object));
  const live = shipped && (await unless(isForbidden, cluster.get(CRDS, '', shipped.metadata.name)));
  return live && crdUpdates(shipped, live).length > 0 ? blaming('stale-crd') : failure;
}

/** `isFree`: nothing has the object's name in the place where it is tried. */
async function tryCreation(
  cluster: Cluster,
  written: Pick<Write, 'resource' | 'object'>,
  { kind }: Method,
  isFree: boolean,
  onWarning: (warning: string) => void,
) {
  const send = (action: 'create' | 'apply') => dryRun(cluster, { ...written, manager: 'helm', action }, onWarning);
  if (kind !== 'apply' || !written.object.metadata.name) return send('create');
  if (isFree) return send('apply');
  // An apply over an existing object counts as an update, so it only shows whether the object fits the schema.
  await unless((error) => error instanceof ApiError && !isUnfitForApply(error), send('apply'));
  return send('create');
}

export async function tryUpdate(
  cluster: Cluster,
  { resource, live }: Present,
  { object, recorded, prediction, isHandedOver }: UpgradeTarget,
  method: Method,
  onWarning?: (warning: string) => void,
) {
  const asHelm = { resource, object, manager: 'helm' };
  const send = (write: Write) => dryRun(cluster, write, onWarning);
  if (method.kind === 'patch')
    return send({
      ...asHelm,
      action: 'patch',
      patch: mergePatch(live, patched({ next: object, recorded, live }, method)),
    });
  if (method.kind === 'replace') {
    const { resourceVersion } = (await readLive(cluster, asHelm))?.metadata ?? {};
    return send({
      ...asHelm,
      action: 'replace',
      strict: method.replacesStrictly,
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
      send({ ...asHelm, action: 'apply', force: method.forceConflicts || isHandedOver }),
    );
    return send({ ...asHelm, action: 'patch', patch: mergePatch(live, prediction?.stored ?? live) });
  }
  return send({ ...asHelm, action: 'apply', force: method.forceConflicts || isHandedOver });
}

function takesPortOfSibling({ object, live }: UpgradeTarget, targets: UpgradeTarget[]): boolean {
  const wanted = nodePortsOf(object).filter((port) => !nodePortsOf(live).includes(port));
  return targets.some((target) => nodePortsOf(target.live).some((port) => wanted.includes(port)));
}
