// `--recreate`: an object whose immutable field changes is deleted, and Helm then creates it. A killed run leaves it
// absent or terminating, and the next one goes on from there.
import { readLive } from '../cluster/absence.ts';
import { ApiError } from '../cluster/api-error.ts';
import type { Resource } from '../cluster/resource.ts';
import { orUserError } from '../core/errors.ts';
import type { Rendered } from '../helm/helm.ts';
import { dataHeldBy, isJobOrPod } from '../manifest/kinds.ts';
import { type KubeObject, nameOf } from '../manifest/object.ts';
import { withTargets } from '../preview/drift-outcomes.ts';
import { orphansItsPods } from '../preview/effects.ts';
import type { Upgrade } from '../preview/model.ts';
import { namesObject } from '../preview/prediction/predict-upgrade.ts';
import { asRecreated } from '../preview/prediction/recreated.ts';
import { hooksOfEvent } from '../release/hooks.ts';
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

export function recreationSteps({ targets, request }: Upgrade): Step[] {
  return targets.flatMap(({ resource, live, isRecreated, interim }): Step[] => {
    if (!isRecreated || !resource || !live) return [];
    const name = nameOf(live, request.namespace);
    const description = `delete ${name}, ${interim ? 'to' : 'for Helm to'} make it anew: ${costOfRecreating(live)}`;
    const propagation = orphansItsPods(live) ? 'Orphan' : 'Foreground';
    return [
      { action: 'delete', deletions: [deletionOf({ resource, live })], propagation, description },
      ...(interim ? creationSteps(resource, interim, `create ${name} with the replicas that it had`) : []),
    ];
  });
}

/**
 * After a failure, restores each object that was deleted and not recreated. Jobs, Pods and storage are left out: they
 * would run again, or come back empty.
 */
export async function putBackSteps({ cluster }: Snapshot, { targets, request }: Upgrade): Promise<Step[]> {
  const steps = targets.map(async ({ resource, live, isRecreated }): Promise<Step[]> => {
    if (!isRecreated || !resource || !live || isJobOrPod(live) || (dataHeldBy(live) && !orphansItsPods(live)))
      return [];
    if (await readLive(cluster, { resource, object: live })) return [];
    return creationSteps(resource, live, `put ${nameOf(live, request.namespace)} back as it was`);
  });
  return (await Promise.all(steps)).flat();
}

/** Creates a copy of an object that was read, with the same field managers. */
function creationSteps(resource: Resource, copy: KubeObject, description: string): Step[] {
  const { status: _status, ...content } = copy;
  const { name, namespace, labels, annotations, managedFields } = copy.metadata;
  const object = { ...content, metadata: { name, namespace, labels, annotations } };
  return [
    { action: 'create', resource, object, manager: 'helm', ifAbsent: true, description },
    { action: 'patch', resource, object, patch: { metadata: { managedFields } } },
  ];
}
