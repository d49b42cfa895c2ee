// `--recreate`: an object whose immutable field changes is deleted, and Helm then creates it. A killed run leaves it
// absent or terminating, and the next one goes on from there, or from the copy that we saved.
import { readLive } from '../cluster/absence.ts';
import { ApiError } from '../cluster/api-error.ts';
import type { Resource } from '../cluster/resource.ts';
import { orUserError } from '../core/errors.ts';
import { dig, jsonEqual, objectAt } from '../core/json.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import { claimPrefixesOf, dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import { byObject, identityOf, type KubeObject, nameOf } from '../manifest/object.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { clusterReadsIn } from '../preview/coming-apis.ts';
import { withTargets } from '../preview/drift-outcomes.ts';
import { orphansItsPods } from '../preview/effects.ts';
import type { Method, Upgrade, UpgradeTarget } from '../preview/model.ts';
import { namesObject } from '../preview/prediction/predict-upgrade.ts';
import { asRecreated } from '../preview/prediction/recreated.ts';
import { hooksOfEvent } from '../release/hooks.ts';
import { currentRecord, isInstalled, type Release, type StoredRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { costOfRecreating } from '../risk/failures.ts';
import { obstacleFrom } from '../run/rejections.ts';
import type { Step } from '../run/steps.ts';
import { deletionOf } from '../run/steps.ts';
import { tryUpdate } from './checks/dry-run.ts';

/** Dry-runs the objects that `--recreate` names, since our prediction knows only the common kinds' immutable fields. */
export async function withRecreations({ cluster, masker }: Snapshot, upgrade: Upgrade): Promise<Upgrade> {
  const { recreate = [] } = upgrade.request;
  if (recreate.length === 0) return upgrade;
  const targets = upgrade.targets.map(async (target) => {
    const { object, resource, live, isRecreated } = target;
    if (isRecreated || !resource || !live || !recreate.some((name) => namesObject(name, object))) return target;
    const refusal = await orUserError(tryUpdate(cluster, { resource, live }, target, upgrade.method));
    return refusal instanceof ApiError && obstacleFrom(refusal, target, masker).id === 'immutable'
      ? asRecreated(target, upgrade.method)
      : target;
  });
  return withTargets(upgrade, await Promise.all(targets));
}

/** Marks the objects of a later render that the `earlier` upgrade recreates. They may be gone, and cannot be tried. */
export function withRecreationsOf(earlier: Upgrade, upgrade: Upgrade): Upgrade {
  const known = byObject(earlier.targets);
  const targets = upgrade.targets.map((target) =>
    known.get(identityOf(target.object))?.isRecreated && !target.isRecreated
      ? asRecreated(target, upgrade.method)
      : target,
  );
  return withTargets(upgrade, targets);
}

/**
 * A template that keeps a password or the replicas with `lookup` would find nothing after the deletion. So we create
 * the checked render of the object, for Helm to find. A Job would start before the rest is written.
 */
export async function withStandIns(helm: Helm, upgrade: Upgrade): Promise<Upgrade> {
  const { targets, method, operation } = upgrade;
  if (operation === 'rollback' || !targets.some(({ isRecreated }) => isRecreated)) return upgrade;
  const { looksUp } = await clusterReadsIn(helm, upgrade);
  const writesOthers = targets.some(
    ({ live, prediction, isRecreated }) => !isRecreated && (!live || prediction?.changes.length),
  );
  return withTargets(
    upgrade,
    targets.map((target) => {
      const { object, live, isRecreated, interim } = target;
      if (!isRecreated || !live || interim || !looksUp(object.kind) || isJobOrPod(object)) return target;
      // A replacement fails on a claim that has been bound meanwhile.
      if (method.kind === 'replace' && losesData(live)) return target;
      return { ...target, interim: writesOthers ? withPodsOf(live, object) : object };
    }),
  );
}

const losesData = (live: KubeObject) => dataHeldBy(live) && !orphansItsPods(live);

/** New pods must not start before Helm has written their configuration, so a workload keeps its pod template till then. */
function withPodsOf(live: KubeObject, next: KubeObject): KubeObject {
  const running = objectAt(live, 'spec', 'template');
  if (!podSpecOf(live) || !running.spec || !jsonEqual(claimPrefixesOf(live), claimPrefixesOf(next))) return next;
  const keepsSelector = jsonEqual(objectAt(live, 'spec', 'selector'), objectAt(next, 'spec', 'selector'));
  const labels = objectAt(keepsSelector ? live : next, 'spec', 'template', 'metadata', 'labels');
  const template = { ...running, metadata: { ...objectAt(running, 'metadata'), labels } };
  return { ...next, spec: { ...objectAt(next, 'spec'), template } };
}

/**
 * Helm has no pause between its hooks and the manifest, so the object would be absent for as long as they take. We run
 * them instead, from our own render, unless a hook's Secret may share a random value with the manifest of Helm's.
 */
export async function runsHooksItself({
  targets,
  hooks,
  operation,
  inspection,
  rendered,
  renderAgain,
}: Upgrade): Promise<boolean> {
  if (!inspection || !targets.some(({ isRecreated }) => isRecreated)) return false;
  if (!hooksOfEvent(hooks, `pre-${operation}`).some(({ object }) => isJobOrPod(object))) return false;
  const secretsOf = ({ hooks }: Rendered) =>
    hooks.flatMap(({ kind, manifest }) => (kind === 'Secret' ? manifest : [])).join();
  const again = secretsOf(rendered) ? await renderAgain() : rendered;
  return secretsOf(again) === secretsOf(rendered) || again.manifest === rendered.manifest;
}

const contentOf = ({ metadata: _metadata, status: _status, ...content }: KubeObject) => content;

export const hasSameContent = (a: KubeObject, b: KubeObject) => jsonEqual(contentOf(a), contentOf(b));

export const recordInForce = (release: Release | undefined) =>
  isInstalled(release) ? currentRecord(release) : undefined;

/** We create the object ourselves where a render needs its values or replicas. A kill in between would lose those. */
const needsCopy = ({ isRecreated, interim, live }: UpgradeTarget) => isRecreated && interim && live && !losesData(live);

const savingSteps = (target: UpgradeTarget, record: StoredRecord | undefined): Step[] =>
  target.live && needsCopy(target) ? [{ action: 'save-copy', original: target.live, record }] : [];

/** Drops the saved copy, once the object exists again. */
export const droppingSteps = (target: UpgradeTarget): Step[] =>
  target.live && needsCopy(target) ? [{ action: 'drop-copy', original: target.live }] : [];

export function recreationSteps({ targets, request, method }: Upgrade, release: Release | undefined): Step[] {
  return targets.flatMap((target): Step[] => {
    const { resource, live, isRecreated, interim } = target;
    if (!isRecreated || !resource || !live) return [];
    const name = nameOf(live, request.namespace);
    const description = `delete ${name}, ${interim ? 'to' : 'for Helm to'} make it anew: ${costOfRecreating(live)}`;
    const deletion = deletionStep(resource, live, description);
    if (!interim) return [deletion];
    // Only a copy of the live object has a uid, and field managers to keep.
    const creation = interim.metadata.uid
      ? creationSteps(resource, interim, `create ${name} with the replicas that it had`)
      : [creationAsHelm(resource, interim, method, `create ${name}, for the chart's lookup to find`)];
    return [...savingSteps(target, recordInForce(release)), deletion, ...creation];
  });
}

export function deletionStep(resource: Resource, live: KubeObject, description?: string): Step {
  const propagation = orphansItsPods(live) ? 'Orphan' : 'Foreground';
  return { action: 'delete', deletions: [deletionOf({ resource, live })], propagation, description };
}

function creationAsHelm(resource: Resource, object: KubeObject, method: Method, description: string): Step {
  const write = { resource, object, manager: 'helm', description };
  return method.kind === 'apply' ? { ...write, action: 'apply', live: undefined } : { ...write, action: 'create' };
}

/**
 * After a failure, restores each object that was deleted and not recreated. Jobs, Pods and storage are left out: they
 * would run again, or come back empty. If Helm never ran, what we created in an object's place gives way to it.
 */
export async function putBackSteps(
  { cluster }: Snapshot,
  { targets, request }: Upgrade,
  hasHelmRun: boolean,
): Promise<Step[]> {
  const steps = targets.map(async (target): Promise<Step[]> => {
    const { resource, live, isRecreated, interim } = target;
    if (!isRecreated || !resource || !live || isJobOrPod(live) || losesData(live)) return [];
    const present = await readLive(cluster, { resource, object: live });
    if (present && (hasHelmRun || !interim || present.metadata.uid === live.metadata.uid))
      return present.metadata.deletionTimestamp ? [] : droppingSteps(target);
    return [
      ...(present ? [deletionStep(resource, present)] : []),
      ...creationSteps(resource, live, `put ${nameOf(live, request.namespace)} back as it was`),
      ...droppingSteps(target),
    ];
  });
  return (await Promise.all(steps)).flat();
}

/** Whether the undo of `--atomic` makes the object anew once more. Storage would come back empty. */
export const isRecreatedByUndo = ({ isRecreated, recorded, live }: UpgradeTarget) =>
  Boolean(isRecreated && recorded && live && !losesData(live));

/**
 * A rollback would fail on the same immutable field, so the object as it is `now` goes. Helm then creates the old one,
 * after its configuration. We do that first where a hook may need it, or where Helm would not keep a StatefulSet's replicas.
 */
export function undoingSteps(
  target: UpgradeTarget,
  now: KubeObject | undefined,
  hasHookJobs: boolean,
  record: StoredRecord,
): Step[] {
  const { resource, live, recorded } = target;
  if (!isRecreatedByUndo(target) || !resource || !live || !now) return [];
  // It was never deleted, or has been put back already.
  if (now.metadata.uid === live.metadata.uid || hasSameContent(now, live)) return [];
  const losesReplicas = orphansItsPods(live) && dig(recorded, 'spec', 'replicas') === undefined;
  const isNeededFirst = losesReplicas || (hasHookJobs && !isJobOrPod(live));
  return [
    ...savingSteps(target, record),
    deletionStep(resource, now),
    ...(isNeededFirst ? creationSteps(resource, live) : []),
  ];
}

/** Creates a copy of an object that was read, with the same field managers. */
export function creationSteps(resource: Resource, copy: KubeObject, description?: string): Step[] {
  const { status: _status, ...content } = copy;
  const { name, namespace, labels, annotations, managedFields } = copy.metadata;
  const object = { ...content, metadata: { name, namespace, labels, annotations } };
  return [
    { action: 'create', resource, object, manager: 'helm', ifAbsent: true, description },
    { action: 'patch', resource, object, patch: { metadata: { managedFields } } },
  ];
}
