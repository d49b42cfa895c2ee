// The drift of a hook object that lasts, from the run that last made it.
import type { Observed } from '../cluster/live-objects.ts';
import { managersOf } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { isCrd } from '../manifest/kinds.ts';
import { identityOf, placeObject } from '../manifest/object.ts';
import { type History, hasFailed, type StoredRevision } from '../release/history.ts';
import type { LocatedHook } from '../release/hooks.ts';
import type { Revision } from '../release/model.ts';
import type { HookObject } from '../release/revision.ts';
import { type LastingHook, lasts } from './lasting-hooks.ts';

/** `object` is the hook as Helm last sent it. */
export interface SentHook extends Observed {
  /** No stored revision ran the hook, so `object` is a render that the cluster never got. */
  isUnsent?: boolean;
}

export interface HookEvidence {
  current: StoredRevision;
  history(): Promise<History>;
  driftOf(entry: Observed): Promise<ObjectDiff>;
}

export const isRollback = ({ description }: Revision) => description.startsWith('Rollback to');

/** Gives an `entry` where the hook's difference counts as the release's. */
export async function driftOfLastingHook(
  hook: Observed & LocatedHook,
  { user, isNeeded }: LastingHook,
  { current, history, driftOf }: HookEvidence,
): Promise<{ entry?: SentHook; diff: ObjectDiff }> {
  const { live } = hook;
  const diff = await driftOf(hook);
  // Helm never makes a CRD anew, so people upgrade it by hand.
  if (isCrd(hook.object) ? diff.state !== 'missing' : !diff.state && !diff.findings?.length) return { diff };

  const { revisions } = await history();
  // What a failed upgrade gave the pods to read is drift.
  const counted = revisions.filter(
    (stored) => !user || stored.record.revision === current.record.revision || !hasFailed(stored),
  );
  const runs = runsOf(hook, counted);
  const made = runs.findLast((run) => run.hook.phase === 'Succeeded');
  const entry: SentHook = made ? { ...hook, object: made.object } : { ...hook, isUnsent: true };
  if (diff.state || !live) {
    const shouldExist = made && made === runs.at(-1) && lasts(made);
    const mayExist = diff.state === 'unchecked' && revisions.length < current.record.revision;
    return isNeeded || shouldExist || mayExist ? { entry, diff } : { diff };
  }
  const judged = made ? await driftOf(entry) : { ...diff, findings: editsByOthers(diff, live, user) };
  return { entry: judged.state || judged.findings?.length ? entry : undefined, diff: judged };
}

/** Oldest first. */
function runsOf({ object, resource }: Observed, revisions: StoredRevision[]): HookObject[] {
  const isNamespaced = resource?.namespaced ?? Boolean(object.metadata.namespace);
  // A rollback copies the runs of an earlier record, and Tiller's runs have no time to tell them by.
  return revisions
    .toSorted((a, b) => Number(isRollback(b.revision)) - Number(isRollback(a.revision)))
    .flatMap(({ hooks, release }) =>
      hooks
        .filter((run) => run.hook.phase && run.object.metadata.name === object.metadata.name)
        .map((run) => ({ ...run, object: placeObject(run.object, isNamespaced, release.namespace) })),
    )
    .filter((run) => identityOf(run.object) === identityOf(object))
    .sort((a, b) => (a.hook.ran?.from || 0) - (b.hook.ran?.from || 0));
}

/** Where what was sent is unknown, only another writer's fields show an edit. */
function editsByOthers({ findings = [] }: ObjectDiff, live: NonNullable<Observed['live']>, user?: string) {
  const makers = managersOf(live, ['metadata', 'annotations', 'helm.sh/hook']).map(({ manager }) => manager);
  // An object that no hook made, and that no pod reads, only shares the hook's name.
  if (makers.length === 0 && !user) return [];
  return findings.filter(
    ({ change, writers = [] }) => change !== 'removed' && writers.some((writer) => !makers.includes(writer)),
  );
}
