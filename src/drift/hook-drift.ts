// The drift of a hook object that lasts, from the run that last made it.
import type { Observed } from '../cluster/live-objects.ts';
import type { Finding } from '../compare/findings.ts';
import { isInteractiveClient, isKnownInstaller, managersOf, REVERT_MANAGER } from '../compare/managed-fields.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { objectAt } from '../core/json.ts';
import { valueAt } from '../manifest/field-path.ts';
import { isCrd } from '../manifest/kinds.ts';
import { identityOf, type KubeObject, placeObject } from '../manifest/object.ts';
import { type History, neverSucceeded, type StoredRevision } from '../release/history.ts';
import type { LocatedHook } from '../release/hooks.ts';
import type { Revision } from '../release/model.ts';
import type { HookObject } from '../release/revision.ts';
import { templateFilesOf } from '../release/templates.ts';
import { type LastingHook, lasts } from './lasting-hooks.ts';

/** `object` is the hook as Helm last sent it. */
export interface SentHook extends Observed {
  /** No stored revision ran the hook, so `object` is a render that the cluster never got. */
  isUnsent?: boolean;
  /** No stored revision lists the hook either, so `object` holds only a part of it, and must not be written. */
  isOutline?: boolean;
}

export interface HookEvidence {
  current: StoredRevision;
  history(): Promise<History>;
  driftOf(entry: Observed): Promise<ObjectDiff>;
}

const PRUNED_RUN = 'a hook of the install, whose record is gone';

export const isRollback = ({ description }: Revision) => description.startsWith('Rollback to');

/** Gives an `entry` where the hook's difference counts as the release's. */
export async function driftOfLastingHook(
  hook: SentHook & LocatedHook,
  { user, isNeeded }: LastingHook,
  { current, history, driftOf }: HookEvidence,
): Promise<{ entry?: SentHook; diff: ObjectDiff }> {
  const { live } = hook;
  const diff = await driftOf(hook);
  // Helm never makes a CRD anew, so people upgrade it by hand.
  if (isCrd(hook.object) ? diff.state !== 'missing' : !diff.state && !diff.findings?.length) return { diff };

  const { revisions } = await history();
  // What a failed upgrade put into a hook is drift. A failed install counts, since no upgrade runs its hooks again.
  const counted = revisions.filter(
    (stored) => [1, current.record.revision].includes(stored.record.revision) || !neverSucceeded(stored),
  );
  const runs = runsOf(hook, counted);
  const isOfFailedUpgrade = runs.length === 0 && !hook.isOutline && isLeftStanding(runsOf(hook, revisions).at(-1));
  const made = runs.findLast((run) => run.hook.phase === 'Succeeded');
  const entry: SentHook = made ? { ...hook, object: made.object, isOutline: false } : { ...hook, isUnsent: true };
  const mayHaveRun = runs.length === 0 && mayHaveRunInPrunedInstall(hook, revisions);
  if (diff.state || !live) {
    const shouldExist = isOfFailedUpgrade || isLeftStanding(runs.at(-1));
    const mayExist = diff.state === 'unchecked' && revisions.length < current.record.revision;
    if (mayHaveRun && !isNeeded) return { entry, diff: { ...diff, note: diff.note ?? PRUNED_RUN } };
    return isNeeded || shouldExist || mayExist ? { entry, diff } : { diff };
  }
  if (isOfFailedUpgrade) return { entry, diff };
  const renders = hook.isOutline ? [hook] : listingsOf(hook, revisions);
  const judged = made
    ? await driftOf(entry)
    : { ...diff, findings: editsByOthers(diff, live, user, mayHaveRun ? renders : []) };
  return { entry: judged.state || judged.findings?.length ? entry : undefined, diff: judged };
}

const isLeftStanding = (run: HookObject | undefined) => run?.hook.phase === 'Succeeded' && lasts(run);

/** The install's record is gone, and no stored revision shows that the chart gained the hook later. */
function mayHaveRunInPrunedInstall(entry: SentHook & LocatedHook, [oldest]: StoredRevision[]): boolean {
  const { events, path } = entry.hook;
  if (!oldest || oldest.record.revision === 1 || !events.some((event) => event.endsWith('-install'))) return false;
  if (!entry.isOutline) return listingsOf(entry, [oldest]).length > 0;
  return oldest.record.storage === 'helm3' && templateFilesOf(oldest).has(path.replace(/^[^/]+\//, ''));
}

/** Oldest first. */
function runsOf(entry: Observed, revisions: StoredRevision[]): HookObject[] {
  // A rollback copies the runs of an earlier record, and Tiller's runs have no time to tell them by.
  const sorted = revisions.toSorted((a, b) => Number(isRollback(b.revision)) - Number(isRollback(a.revision)));
  return listingsOf(entry, sorted)
    .filter(({ hook }) => hook.phase)
    .sort((a, b) => (a.hook.ran?.from || 0) - (b.hook.ran?.from || 0));
}

function listingsOf({ object, resource }: Observed, revisions: StoredRevision[]): HookObject[] {
  const isNamespaced = resource?.namespaced ?? Boolean(object.metadata.namespace);
  return revisions
    .flatMap(({ hooks, release }) =>
      hooks
        .filter((run) => run.object.metadata.name === object.metadata.name)
        .map((run) => ({ ...run, object: placeObject(run.object, isNamespaced, release.namespace) })),
    )
    .filter((run) => identityOf(run.object) === identityOf(object));
}

/** Where what was sent is unknown, an edit shows in another writer's fields, or in the loss of one that all `renders` have. */
function editsByOthers(
  { findings = [] }: ObjectDiff,
  live: KubeObject,
  user: string | undefined,
  renders: HookObject[],
) {
  const markers = managersOf(live, ['metadata', 'annotations', 'helm.sh/hook']).map(({ manager }) => manager);
  // An object that no hook made, and that no pod reads, only shares the hook's name.
  if (markers.length === 0 && !user) return [];
  const makers = markers.filter(
    (name) => !isInteractiveClient(name) || isKnownInstaller(name) || name === REVERT_MANAGER,
  );
  const isByOther = ({ writers = [] }: Finding) => writers.some((writer) => !makers.includes(writer));
  // Another version of the chart, which its labels give away, may have had other fields.
  const isOfOtherChart = findings.some(
    (finding) => finding.path[1] === 'labels' && finding.change === 'modified' && !isByOther(finding),
  );
  const isAlwaysRendered = ({ path }: Finding) =>
    renders.length > 0 &&
    renders.every(
      ({ object }) =>
        valueAt({ ...object, data: { ...objectAt(object.data), ...objectAt(object.stringData) } }, path) !== undefined,
    );
  return findings.filter((finding) =>
    finding.change === 'removed'
      ? finding.path[0] !== 'metadata' && !isOfOtherChart && isAlwaysRendered(finding)
      : isByOther(finding),
  );
}
