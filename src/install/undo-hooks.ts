// A rollback does not put hooks back. So the undo of `--atomic` restores the hook objects that stay, such as a Secret.
import type { Observed } from '../cluster/live-objects.ts';
import { type Change, findChanges } from '../compare/changes.ts';
import { managersOf } from '../compare/managed-fields.ts';
import { foldStringData } from '../compare/server-rewrites.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { lastingHooks } from '../drift/lasting-hooks.ts';
import { valueAt } from '../manifest/field-path.ts';
import { dataHeldBy } from '../manifest/kinds.ts';
import { byObject, groupKind, identityOf, type KubeObject, placeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { StoredRecord } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { findImmutable } from '../risk/immutable.ts';
import type { Step } from '../run/steps.ts';
import { creationSteps, deletionStep, hasSameContent } from './recreation.ts';
import { type Overwritten, takingBackSteps } from './taking-back.ts';

/** Helm writes the hooks, or we do under `--recreate`. */
const HOOK_WRITERS = ['helm', 'tillerless'];

/** The hooks that a failed run got to. Helm records the start of each, but not of those that we run. */
export function startedHooks({ hooks }: StoredRevision, weRanThem: boolean): KubeObject[] {
  return hooks.flatMap(({ hook, object }) => (weRanThem || hook.phase ? object : []));
}

/** The lasting hook objects of the `earlier` revision that the run has changed. `started` are as the run sent them. */
export async function changedHooks(
  snapshot: Snapshot,
  before: Observed[],
  earlier: StoredRevision,
  started: KubeObject[],
): Promise<Overwritten[]> {
  const { namespace } = earlier.release;
  const lasting = [...lastingHooks(earlier, namespace).keys()];
  const now = await orUserError(snapshot.withoutLists().observeWritten(lasting, namespace));
  return isUserError(now) ? [] : changedSince(before, now, started, namespace);
}

export function changedSince(
  before: Observed[],
  now: Observed[],
  started: KubeObject[],
  namespace: string,
): Overwritten[] {
  const was = byObject(before);
  const sentAs = indexBy(
    [true, false].flatMap((namespaced) => started.map((object) => placeObject(object, namespaced, namespace))),
    identityOf,
  );
  return now.flatMap(({ object, resource, live, error }) => {
    const [earlier, sent] = [was.get(identityOf(object))?.live, sentAs.get(identityOf(object))];
    if (!resource || !earlier || !sent || error) return [];
    const wanted = live ? withChangesOfOthers(earlier, live, sent) : earlier;
    return live && hasSameContent(wanted, live) ? [] : { resource, before: wanted, now: live };
  });
}

/** Others have written the fields that they manage, and removed those that the run sent and that are gone. */
function withChangesOfOthers(before: KubeObject, now: KubeObject, sent: KubeObject): KubeObject {
  const stored = groupKind(sent) === 'Secret' ? foldStringData(sent) : sent;
  const isOfOthers = ({ path, change }: Change) =>
    change === 'added'
      ? valueAt(stored, path) !== undefined
      : managersOf(now, path).some(({ manager }) => !HOOK_WRITERS.includes(manager));
  const byWriter = groupBy(findChanges(now, before, 'both'), (change) => (isOfOthers(change) ? 'others' : 'run'));
  return undoChanges(before, byWriter.get('others') ?? [], byWriter.get('run'));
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
