// Puts back what a killed run had deleted and not yet made anew. It comes before the render, for `lookup` to find.
import type { Observed } from '../cluster/live-objects.ts';
import { identityOf, nameOf, placeObject } from '../manifest/object.ts';
import { namesObject } from '../preview/prediction/predict-upgrade.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { SavedCopy } from '../run/saved-copy.ts';
import type { ReleasePlan, Step } from '../run/steps.ts';
import type { InstallRequest } from './model.ts';
import { creationSteps, deletionStep, recordInForce } from './recreation.ts';

type Asked = Pick<InstallRequest, 'name' | 'namespace' | 'recreate'>;

export async function planPuttingBack(
  snapshot: Snapshot,
  request: Asked,
  release: Release | undefined,
  copies: SavedCopy[],
): Promise<ReleasePlan> {
  const { name, namespace } = request;
  const originals = copies.map(({ original }) => original);
  snapshot.masker.learnObjects(originals);
  const record = recordInForce(release);
  const [current, observed] = await Promise.all([
    record && snapshot.read(request, record),
    snapshot.withoutLists().observeWritten(originals, namespace),
  ]);
  const steps = copies.flatMap((copy, index) => stepsForCopy(copy, observed[index] as Observed, current, request));
  return { release: { name, namespace }, revisions: current ? [current] : [], steps, obstacles: [] };
}

/** A copy counts only until another revision is deployed, and only for an object that the release or the user names. */
export function stepsForCopy(
  { original, recordUid }: SavedCopy,
  { resource, live, error }: Observed,
  current: StoredRevision | undefined,
  { namespace, recreate = [] }: Asked,
): Step[] {
  if (error) return [];
  const drop: Step = { action: 'drop-copy', original };
  const listed = current ? [...current.objects, ...current.hooks.map(({ object }) => object)] : [];
  const isWanted =
    recreate.some((name) => namesObject(name, original)) ||
    listed.some(
      (object) => identityOf(placeObject(object, resource?.namespaced ?? true, namespace)) === identityOf(original),
    );
  const isThere = live && !live.metadata.deletionTimestamp;
  if (!resource || isThere || !isWanted || recordUid !== current?.record.object.metadata.uid) return [drop];
  const description = `put ${nameOf(original, namespace)} back, which an interrupted run had deleted`;
  return [...(live ? [deletionStep(resource, live)] : []), ...creationSteps(resource, original, description), drop];
}
