// The drift of hook objects that the release's pods read.
import type { Observed } from '../cluster/live-objects.ts';
import { managersOf } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { identityOf, placeObject } from '../manifest/object.ts';
import { type History, hasFailed, type StoredRevision } from '../release/history.ts';
import type { LocatedHook } from '../release/hooks.ts';

/** `object` is the hook as Helm last sent it. */
export interface UsedHook extends Observed {
  /** No stored revision ran the hook, so `object` is a render that the cluster never got. */
  isUnsent?: boolean;
}

export interface HookEvidence {
  current: StoredRevision;
  /** A rollback copies the hooks of an earlier record, with their runs. */
  isRollback?: boolean;
  history(): Promise<History>;
  driftOf(entry: Observed): Promise<ObjectDiff>;
}

export async function driftOfUsedHook(
  hook: Observed & LocatedHook,
  { current, isRollback, history, driftOf }: HookEvidence,
): Promise<{ entry: UsedHook; diff: ObjectDiff }> {
  const { live, resource } = hook;
  const diff = await driftOf(hook);
  if (!live || !resource || !diff.findings?.length || (hook.hook.phase && !isRollback)) return { entry: hook, diff };

  const place = ({ object }: Pick<Observed, 'object'>) =>
    placeObject(object, resource.namespaced, current.release.namespace);
  const lastRun = (await history()).revisions
    .filter((stored) => stored.record.revision === current.record.revision || !hasFailed(stored))
    .flatMap(({ hooks }) => hooks)
    .filter((other) => other.hook.phase && identityOf(place(other)) === identityOf(hook.object))
    .sort((a, b) => (a.hook.ran?.to ?? 0) - (b.hook.ran?.to ?? 0))
    .at(-1);
  if (lastRun) {
    const entry = { ...hook, object: place(lastRun) };
    return { entry, diff: await driftOf(entry) };
  }
  // What was sent is unknown, so only another writer's fields show an edit.
  const makers = managersOf(live, ['metadata', 'annotations', 'helm.sh/hook']).map(({ manager }) => manager);
  const findings = diff.findings.filter(
    ({ change, writers = [] }) => change !== 'removed' && writers.some((writer) => !makers.includes(writer)),
  );
  return { entry: { ...hook, isUnsent: true }, diff: { ...diff, findings } };
}
