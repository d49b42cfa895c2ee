// A rollback does not put hooks back. So the undo of `--atomic` restores the hook objects that stay, such as a Secret.
import type { Observed } from '../cluster/live-objects.ts';
import { findChanges } from '../compare/changes.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { lastingHooks } from '../drift/lasting-hooks.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import { byObject, groupKind, identityOf } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { StoredRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { findImmutable } from '../risk/immutable.ts';
import type { Step } from '../run/steps.ts';
import { creationSteps, deletionStep, hasSameContent } from './recreation.ts';
import { type Overwritten, takingBackSteps } from './taking-back.ts';

/** Helm writes the hooks, or we do under `--recreate`. */
const HOOK_WRITERS = ['helm', 'tillerless'];

/** The lasting hook objects of the `earlier` revision that are no longer as they were `before` the run. */
export async function changedHooks(
  snapshot: Snapshot,
  before: Observed[],
  earlier: StoredRevision,
): Promise<Overwritten[]> {
  const { namespace } = earlier.release;
  const lasting = [...lastingHooks(earlier, namespace).keys()];
  const now = await orUserError(snapshot.withoutLists().observeWritten(lasting, namespace));
  return isUserError(now) ? [] : changedSince(before, now);
}

export function changedSince(before: Observed[], now: Observed[]): Overwritten[] {
  const was = byObject(before);
  return now.flatMap(({ object, resource, live, error }) => {
    const earlier = was.get(identityOf(object))?.live;
    const isChanged = earlier && !error && !(live && hasSameContent(earlier, live));
    return resource && isChanged ? { resource, before: earlier, now: live } : [];
  });
}

/** Storage would come back empty, and a Service's old address may have been given away, so those are not made anew. */
export function hookRestoringSteps(hook: Overwritten, record: StoredRecord): Step[] {
  const { resource, before, now } = hook;
  if (dataHeldBy(before)) return [];
  if (!now) return creationSteps(resource, before);
  if (findImmutable(findChanges(now, before, 'both'), now).length === 0) return takingBackSteps(hook, HOOK_WRITERS);
  if (groupKind(before) === 'Service') return [];
  return [
    { action: 'save-copy', original: before, record },
    deletionStep(resource, now),
    ...creationSteps(resource, before),
    { action: 'drop-copy', original: before },
  ];
}
