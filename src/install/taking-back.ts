// Takes a failed run's writes off an object that Helm's rollback does not restore.
import type { Resource } from '../cluster/resource.ts';
import { type Change, findChanges } from '../compare/changes.ts';
import { managersOf } from '../compare/managed-fields.ts';
import { undoChanges } from '../compare/undo-changes.ts';
import { objectAt } from '../core/json.ts';
import { mergePatch } from '../manifest/merge-patch.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Step } from '../run/steps.ts';

/** An object as it was before the run, and as it is. */
export interface Overwritten {
  resource: Resource;
  before: KubeObject;
  now?: KubeObject;
}

/** Takes back what `writers` wrote, Helm's marks included, and leaves what others wrote meanwhile. */
export function takingBackSteps({ resource, before, now }: Overwritten, writers: string[]): Step[] {
  if (!now) return [];
  const changes = findChanges(before, now, 'both');
  const isOfTheRun = ({ path, change }: Change) =>
    change === 'removed' || managersOf(now, path).every(({ manager }) => writers.includes(manager));
  const patch = mergePatch(
    now,
    undoChanges(
      now,
      changes.filter(isOfTheRun),
      changes.filter((change) => !isOfTheRun(change)),
    ),
  );
  if (Object.keys(patch).length === 0) return [];
  const [{ uid }, { managedFields }] = [now.metadata, before.metadata];
  return [
    { action: 'patch', resource, object: now, patch: { ...patch, metadata: { ...objectAt(patch, 'metadata'), uid } } },
    { action: 'patch', resource, object: now, patch: { metadata: { uid, managedFields } } },
  ];
}
