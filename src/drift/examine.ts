// Judges one release, once its record and its live objects have been read.
import type { Observed } from '../cluster/live-objects.ts';
import type { HookDiff, ObjectDiff, Policy } from '../compare/policy.ts';
import { UserError } from '../core/errors.ts';
import { inSlices } from '../core/interruptible.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOfRef } from '../manifest/object.ts';
import type { LocatedHook } from '../release/hooks.ts';
import type { Hook } from '../release/model.ts';
import { isPending } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { findDeletedCrds } from './chart-crds.ts';
import { findEditedCrds } from './edited-crds.ts';
import { withFluxIgnores } from './flux-ignore.ts';
import { learnFluxSecrets } from './flux-secrets.ts';
import { forgottenAmong, type Marked, objectsIn, requireSearched } from './forgotten-objects.ts';
import type { HookEvidence } from './hook-drift.ts';
import { driftOfLastingHook, type SentHook } from './hook-drift.ts';
import { liveReaderOf } from './hook-readers.ts';
import { comparedIn, type Inspection } from './inspection.ts';
import { type LastingHook, lasts } from './lasting-hooks.ts';
import { diffOfLeftover, findLeftoverHooks, findLeftovers, noteOnKept } from './leftovers.ts';
import { hasUnrecordedValue, wroteAfterNewestRecord } from './lost-revisions.ts';
import { hasMovedOn, MOVED_ON } from './moved-on.ts';
import { driftOfObject } from './object-drift.ts';
import { OtherRevisions } from './other-revisions.ts';
import { withOutdatedCrds } from './pruned-fields.ts';
import { wasWrittenLate } from './record-time.ts';

/** What a release has beyond its current record. */
export interface Unlisted {
  /** The objects with the release's marks, in the kinds that are always searched. */
  marked: Marked[];
  /** The same search in every kind, which takes a request for each. */
  searchEveryKind(): Promise<Marked[]>;
  earlierHooks: (Observed & CheckedHook)[];
  /** A record is missing between two others. */
  hasGap?: boolean;
}

export interface CheckedHook extends LocatedHook {
  lasting?: LastingHook;
  /** Only an earlier revision lists the hook. */
  isEarlier?: boolean;
  /** No stored revision lists the hook, so `object` holds only a part of it. */
  isOutline?: boolean;
}

/** Fills in the differences and notes of `inspection`. */
export async function examine(
  snapshot: Snapshot,
  inspection: Inspection,
  hooks: (Observed & CheckedHook)[],
  { marked, searchEveryKind, hasGap }: Unlisted,
  policy: Policy,
): Promise<void> {
  const { release, current, observed } = inspection;
  if (!current) return;
  const revisions = new OtherRevisions(snapshot, release);
  const evidence = {
    current,
    trustedManagers: policy.trustedManagers,
    historyOf: (object: KubeObject, live: KubeObject) => revisions.of(object, live),
  };
  const driftOf = (entry: Observed) => inSlices(() => driftOfObject(snapshot, entry, evidence));
  const [objects, ofHooks] = await Promise.all([
    Promise.all(observed.map(driftOf)),
    judgeHooks(snapshot, hooks, { current, history: revisions.history, driftOf }),
  ]);
  objects.push(...ofHooks.drift);
  inspection.driftedHooks = ofHooks.drifted;

  const excused = await withFluxIgnores(snapshot, comparedIn(inspection), withOutdatedCrds(objects, current));
  inspection.objects = excused.objects;
  inspection.notes.push(...excused.notes);

  const crds = await findDeletedCrds(snapshot, current, revisions.history);
  const editedCrds = await findEditedCrds(snapshot, current, revisions.history);
  inspection.objects.push(...crds.missing, ...editedCrds);
  const edited = new Set(editedCrds.map(({ ref }) => identityOfRef(ref)));
  inspection.hooks.push(...ofHooks.others.filter(({ ref }) => !edited.has(identityOfRef(ref))));
  inspection.notes.push(...crds.notes);

  const differs = inspection.objects.some(mayComeFromUpgrade);
  const hadFailure = release.records.some(
    (record) => record !== current.record && (record.status === 'failed' || isPending(record.status)),
  );
  if (hadFailure || current.record.status !== 'deployed') {
    const history = await revisions.history();
    const leftovers = await Promise.all([
      findLeftovers(snapshot, release, observed, history),
      findLeftoverHooks(snapshot, current, hooks, history),
    ]);
    for (const { extra, kept } of leftovers) {
      inspection.objects.push(...extra.map(diffOfLeftover));
      inspection.notes.push(...kept.map((entry) => noteOnKept(entry, release.namespace)));
    }
  }

  const reported = new Set(inspection.objects.map(({ ref }) => identityOfRef(ref)));
  const unreported = (found: Marked[]) =>
    forgottenAmong(found, release, observed).filter(({ ref }) => !reported.has(identityOfRef(ref)));
  let forgotten = unreported(marked);
  // The search in every kind is slow, so it needs --strict or a sign that a failed upgrade's record is gone.
  const isSuspect =
    forgotten.length > 0 ||
    hasGap ||
    objects.some(hasUnrecordedValue) ||
    wasWrittenLate(current.record.object, current.revision) ||
    wroteAfterNewestRecord(release, [...[...observed, ...hooks].map(({ live }) => live), ...objectsIn(marked)]);
  const everywhere = (policy.strict || isSuspect) && release.storage === 'helm3' ? await searchEveryKind() : undefined;
  if (everywhere) forgotten = unreported(everywhere);
  inspection.objects.push(...forgotten);
  inspection.notes.push(...revisions.problems);

  if ([...inspection.objects, ...inspection.hooks].some(hasSomethingToShow))
    await learnFluxSecrets(snapshot, [current.revision]);
  if ((differs || hadFailure || forgotten.length > 0) && hasMovedOn(release, await snapshot.records(release))) {
    inspection.objects = [];
    inspection.hasMovedOn = true;
    throw new UserError(MOVED_ON);
  }
  requireSearched(marked, observed);
  // A kind that cannot be listed may hold the only thing that the lost revision left.
  if (everywhere && isSuspect && !differs && forgotten.length === 0) requireSearched(everywhere, observed);
}

/** A difference in a hook that lasts is the release's `drift`. The other hooks that ran are only listed. */
async function judgeHooks(snapshot: Snapshot, hooks: (Observed & CheckedHook)[], evidence: HookEvidence) {
  const judged = await Promise.all(
    hooks.map(async (hook) => {
      if (hook.lasting) return { hook, ...(await driftOfLastingHook(hook, hook.lasting, evidence)) };
      const diff = await evidence.driftOf(hook);
      const lasting = lasts(hook) && hasSomethingToShow(diff) && (await liveReaderOf(snapshot, hook.object));
      if (!lasting) return { hook, entry: undefined, diff };
      return { hook: { ...hook, lasting }, ...(await driftOfLastingHook(hook, lasting, evidence)) };
    }),
  );
  const drift: ObjectDiff[] = [];
  const drifted: SentHook[] = [];
  const others: HookDiff[] = [];
  for (const { hook, entry, diff } of judged) {
    if (entry) {
      drift.push({ ...diff, note: diff.note ?? roleOfHook(diff, hook.lasting) });
      drifted.push(entry);
    } else if (hook.hook.phase && !hook.isEarlier) others.push(asHookDiff(diff, hook.hook));
  }
  return { drift, drifted, others };
}

function roleOfHook({ state }: ObjectDiff, { user, isNeeded }: LastingHook = {}): string {
  if (!user) return 'a hook that stays';
  return `a hook that ${user} ${state && isNeeded ? 'needs' : 'uses'}`;
}

/** Whether an upgrade that ran during the check could have made this difference. */
const mayComeFromUpgrade = ({ state, findings = [] }: ObjectDiff) =>
  state === 'missing' || findings.some(({ reason }) => !reason || reason === 'admission');

const hasSomethingToShow = ({ state, reason, findings = [] }: ObjectDiff) => findings.length > 0 || (state && !reason);

function asHookDiff(diff: ObjectDiff, { events, deletePolicies, phase }: Hook): HookDiff {
  const isDeletedByPolicy = deletePolicies.includes(phase === 'Failed' ? 'hook-failed' : 'hook-succeeded');
  return diff.state === 'missing' && isDeletedByPolicy ? { ...diff, events, reason: 'finished' } : { ...diff, events };
}
