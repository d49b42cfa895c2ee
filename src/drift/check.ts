// The drift check: release records against live objects. It only reads.

import { type Located, locate, type Observed, withinNestingLimit } from '../cluster/live-objects.ts';
import type { HookDiff, ObjectDiff, Policy } from '../compare/policy.ts';
import { forDrift, toHookResult, toObjectResult } from '../compare/policy.ts';
import { outcomeOf, type ReleaseResult } from '../compare/result.ts';
import { asUserError, UserError } from '../core/errors.ts';
import { inSlices } from '../core/interruptible.ts';
import { releaseLabel, withMarks } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, identityOfRef, nameOf } from '../manifest/object.ts';
import { isShared } from '../manifest/resource-policy.ts';
import type { StoredRevision } from '../release/history.ts';
import type { LocatedHook } from '../release/hooks.ts';
import { locateHooks } from '../release/hooks.ts';
import type { Hook, Release, StoredRecord } from '../release/model.ts';
import { currentRecord, isPending, newestRecord } from '../release/model.ts';
import { listRecords, storeOf } from '../release/records.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { findDeletedCrds } from './chart-crds.ts';
import { readCrdsEarly, readSchemaEarly } from './crd-prefetch.ts';
import { earlierHookSearch } from './earlier-hooks.ts';
import { findEditedCrds } from './edited-crds.ts';
import { withFluxIgnores } from './flux-ignore.ts';
import { learnFluxSecrets } from './flux-secrets.ts';
import { forgottenAmong, type Marked, markSearch, requireSearched } from './forgotten-objects.ts';
import { driftOfLastingHook, isRollback, type SentHook } from './hook-drift.ts';
import { type LastingHook, lastingHooks } from './lasting-hooks.ts';
import { diffOfLeftover, findLeftovers } from './leftovers.ts';
import { driftOfObject } from './object-drift.ts';
import { OtherRevisions } from './other-revisions.ts';
import { withOutdatedCrds } from './pruned-fields.ts';
import { wasWrittenLate } from './record-time.ts';

/** Everything that was found about one release, not yet masked. */
export interface Inspection {
  release: Release;
  /** The revision that the cluster should match. Absent where it cannot be read. */
  current?: StoredRevision;
  chart?: string;
  /** Whether a rollback made that revision. */
  isRollback?: boolean;
  /** The objects as Helm sent them, and what became of them. */
  observed: Observed[];
  /** The hook objects that last, and that differ. Their diffs are among `objects`, and not among `hooks`. */
  driftedHooks?: SentHook[];
  /** The hooks that ran or that last, with their live objects. */
  observedHooks?: Observed[];
  objects: ObjectDiff[];
  hooks: HookDiff[];
  notes: string[];
  error?: string;
}

interface Prepared {
  inspection: Inspection;
  objects: Located[];
  hooks: CheckedHook[];
}

/** What a release has beyond its current record. */
interface Unlisted {
  marked: Marked[];
  /** The same search in every kind, which takes a request for each. */
  searchEveryKind(): Promise<Marked[]>;
  earlierHooks: (Observed & CheckedHook)[];
}

type UnlistedSearch = (prepared: Prepared) => Promise<Unlisted>;

interface CheckedHook extends LocatedHook {
  lasting?: LastingHook;
  /** Only an earlier revision lists the hook. */
  isEarlier?: boolean;
}

// Releases are read together so that one list serves many; this bounds how much is held at once.
const BATCH_MANIFEST_CHARACTERS = 8_000_000;

/** Yields the inspections batch by batch, so that a caller can let go of their objects. */
export async function* inspectReleases(
  snapshot: Snapshot,
  releases: Release[],
  policy: Policy,
): AsyncGenerator<Inspection> {
  let batch: Prepared[] = [];
  let size = 0;
  const search = unlistedSearch(snapshot, releases);
  for (const [index, release] of releases.entries()) {
    snapshot.log.progress(`checking ${index + 1} of ${releases.length}: ${releaseLabel(release)}`);
    const prepared = await prepare(snapshot, release);
    batch.push(prepared);
    size += prepared.inspection.current?.revision.manifest.length ?? 0;
    if (size < BATCH_MANIFEST_CHARACTERS && index < releases.length - 1) continue;
    yield* await inspectBatch(snapshot, batch, search, policy);
    batch = [];
    size = 0;
  }
}

export async function inspectRelease(snapshot: Snapshot, release: Release, policy: Policy): Promise<Inspection> {
  return (await inspectReleases(snapshot, [release], policy).next()).value;
}

export function toReleaseResult({ release, chart, notes, error, ...found }: Inspection, policy: Policy): ReleaseResult {
  const { name, namespace, storage } = release;
  const { revision, status } = newestRecord(release);
  const objects = found.objects.map((object) => toObjectResult(object, name, forDrift(policy)));
  const hooks = found.hooks.map((hook) => toHookResult(hook, name, policy));
  return {
    name,
    namespace,
    revision: currentRecord(release).revision,
    chart,
    storage,
    newest: status === 'deployed' ? undefined : { revision, status },
    result: error ? 'incomplete' : outcomeOf(policy.strict ? [...objects, ...hooks] : objects),
    objects,
    hooks,
    notes: notes.map((note) => policy.masker.knownSecrets(note)),
    error: error && policy.masker.knownSecrets(error),
  };
}

async function prepare(snapshot: Snapshot, release: Release): Promise<Prepared> {
  const { cluster } = snapshot;
  const inspection: Inspection = { release, observed: [], objects: [], hooks: [], notes: statusNotes(release) };
  const prepared: Prepared = { inspection, objects: [], hooks: [] };
  await recordingFailure(snapshot, inspection, async () => {
    const revision = await decodeRecord(currentRecord(release));
    inspection.chart = revision.chart;
    inspection.isRollback = isRollback(revision);
    const withEarlyRead = await readCrdsEarly(cluster, revision.manifest);
    const current = await snapshot.read(release, currentRecord(release));
    inspection.notes.push(...current.warnings);
    const sent = current.objects.map((object) =>
      release.storage === 'helm2' || isShared(object) ? object : withMarks(object, release),
    );
    prepared.objects = withoutRepeats(await locate(cluster, sent, release.namespace), inspection.notes).map(
      withEarlyRead,
    );
    const lasting = lastingHooks(current, release.namespace);
    const checked = current.hooks
      .filter(({ hook, object }) => (hook.phase || lasting.has(object)) && object.metadata.name)
      .map((entry) => ({ ...entry, lasting: lasting.get(entry.object) }));
    prepared.hooks = await locateHooks(cluster, checked, release.namespace);
    inspection.current = current;
  });
  return prepared;
}

function unlistedSearch(snapshot: Snapshot, releases: Release[]): UnlistedSearch {
  const [findMarked, findEarlierHooks] = [markSearch(snapshot), earlierHookSearch(snapshot, releases)];
  return async ({ inspection, objects }) => {
    const { release, current } = inspection;
    const unlisted: Unlisted = {
      marked: [],
      earlierHooks: [],
      searchEveryKind: () => findMarked(release, objects, true),
    };
    if (!current) return unlisted;
    await recordingFailure(snapshot, inspection, async () => {
      [unlisted.marked, unlisted.earlierHooks] = await Promise.all([
        release.storage === 'helm3' ? findMarked(release, objects) : [],
        findEarlierHooks(release, current),
      ]);
    });
    return unlisted;
  };
}

async function inspectBatch(
  snapshot: Snapshot,
  batch: Prepared[],
  search: UnlistedSearch,
  policy: Policy,
): Promise<Inspection[]> {
  const [objects, hooks, unlisted] = await Promise.all([
    snapshot
      .observe(
        batch.flatMap((prepared) => prepared.objects),
        (kind) => readSchemaEarly(snapshot, kind),
      )
      .then(withinNestingLimit),
    snapshot.observe(batch.flatMap((prepared) => prepared.hooks)).then(withinNestingLimit),
    Promise.all(batch.map(search)),
  ]);
  // Records that are listed from now on are newer than the live objects, and so show an upgrade in between.
  snapshot.forgetRecords();
  return Promise.all(
    batch.map(async ({ inspection, ...wanted }, index) => {
      const beyond = unlisted[index] as Unlisted;
      inspection.observed = objects.splice(0, wanted.objects.length);
      const observedHooks = [...hooks.splice(0, wanted.hooks.length), ...beyond.earlierHooks];
      inspection.observedHooks = observedHooks;
      await recordingFailure(snapshot, inspection, () => examine(snapshot, inspection, observedHooks, beyond, policy));
      return inspection;
    }),
  );
}

async function examine(
  snapshot: Snapshot,
  inspection: Inspection,
  hooks: (Observed & CheckedHook)[],
  { marked, searchEveryKind }: Unlisted,
  policy: Policy,
) {
  const { release, current, observed } = inspection;
  if (!current) return;
  const revisions = new OtherRevisions(snapshot, release);
  const evidence = {
    current,
    trustedManagers: policy.trustedManagers,
    historyOf: (object: KubeObject, live: KubeObject) => revisions.of(object, live),
  };
  const driftOf = (entry: Observed) => inSlices(() => driftOfObject(snapshot, entry, evidence));
  const hookEvidence = { current, history: revisions.history, driftOf };
  const [objects, judgedHooks] = await Promise.all([
    Promise.all(observed.map(driftOf)),
    Promise.all(
      hooks.map(async (hook) => ({
        hook,
        ...(hook.lasting
          ? await driftOfLastingHook(hook, hook.lasting, hookEvidence)
          : { entry: undefined, diff: await driftOf(hook) }),
      })),
    ),
  ]);
  inspection.driftedHooks = [];
  for (const { hook, entry, diff } of judgedHooks) {
    const { user, isNeeded } = hook.lasting ?? {};
    if (entry) {
      const role = user ? `a hook that ${user} ${diff.state && isNeeded ? 'needs' : 'uses'}` : 'a hook that stays';
      objects.push({ ...diff, note: diff.note ?? role });
      inspection.driftedHooks.push(entry);
    } else if (hook.hook.phase && !hook.isEarlier) inspection.hooks.push(asHookDiff(diff, hook.hook));
  }

  const excused = await withFluxIgnores(snapshot, comparedIn(inspection), withOutdatedCrds(objects, current));
  inspection.objects = excused.objects;
  inspection.notes.push(...excused.notes);

  const crds = await findDeletedCrds(snapshot, current, revisions.history);
  inspection.objects.push(...crds.missing, ...(await findEditedCrds(snapshot, current, revisions.history)));
  inspection.notes.push(...crds.notes);

  const differs = inspection.objects.some(
    ({ state, findings = [] }) =>
      state === 'missing' || findings.some(({ reason }) => !reason || reason === 'admission'),
  );
  const hadFailure = release.records.some(
    (record) => record !== current.record && (record.status === 'failed' || isPending(record.status)),
  );
  if (hadFailure || current.record.status !== 'deployed') {
    const leftovers = await findLeftovers(snapshot, release, observed, await revisions.history());
    inspection.objects.push(...leftovers.map(diffOfLeftover));
  }
  const reported = new Set(inspection.objects.map(({ ref }) => identityOfRef(ref)));
  const unreported = (found: Marked[]) =>
    forgottenAmong(found, release, observed).filter(({ ref }) => !reported.has(identityOfRef(ref)));
  let forgotten = unreported(marked);
  const isSuspect = policy.strict || forgotten.length > 0 || wasWrittenLate(current.record.object, current.revision);
  if (isSuspect && release.storage === 'helm3') forgotten = unreported(await searchEveryKind());
  inspection.objects.push(...forgotten);
  inspection.notes.push(...revisions.problems);
  if ([...inspection.objects, ...inspection.hooks].some(hasSomethingToShow))
    await learnFluxSecrets(snapshot, [current.revision]);
  if ((differs || hadFailure || forgotten.length > 0) && hasMovedOn(release, await snapshot.records(release))) {
    inspection.objects = [];
    throw new UserError(MOVED_ON);
  }
  requireSearched(marked, observed);
}

/** The recorded and the live side of the objects that may have drifted fields. */
export const comparedIn = ({ observed, driftedHooks = [] }: Inspection): SentHook[] => [...observed, ...driftedHooks];

const hasSomethingToShow = ({ state, reason, findings = [] }: ObjectDiff) => findings.length > 0 || (state && !reason);

export const MOVED_ON = 'the release was upgraded, rolled back or deleted during the check; run it again';

function hasMovedOn(release: Release, recordsNow: StoredRecord[]): boolean {
  const [before, after] = [newestRecord(release), recordsNow.findLast(({ status }) => status !== 'superseded')];
  return (
    before.status !== 'superseded' &&
    (before.object.metadata.uid !== after?.object.metadata.uid || before.status !== after?.status)
  );
}

/** Throws if the release has changed since `plan` was made, which was before the lock was taken. */
export async function requireSameRevision<P extends { stored?: Release }>({ cluster }: Snapshot, plan: P): Promise<P> {
  const { stored } = plan;
  const records = stored && (await listRecords(cluster, { ...storeOf(stored), name: stored.name, metadataOnly: true }));
  if (stored && records && hasMovedOn(stored, records)) throw new UserError(MOVED_ON);
  return plan;
}

function asHookDiff(diff: ObjectDiff, { events, deletePolicies, phase }: Hook): HookDiff {
  const isDeletedByPolicy = deletePolicies.includes(phase === 'Failed' ? 'hook-failed' : 'hook-succeeded');
  return diff.state === 'missing' && isDeletedByPolicy ? { ...diff, events, reason: 'finished' } : { ...diff, events };
}

/** A failure concerns one release, and does not stop the others. */
function recordingFailure({ cluster }: Snapshot, inspection: Inspection, work: () => Promise<void>): Promise<void> {
  return work().catch((error) => {
    inspection.error = asUserError(error, cluster.signal).message;
  });
}

function withoutRepeats(objects: Located[], notes: string[]): Located[] {
  const distinct = new Map<string, Located>();
  for (const [index, located] of objects.entries()) {
    const identity = located.object.metadata.name ? identityOf(located.object) : String(index);
    if (distinct.has(identity)) notes.push(`${nameOf(located.object)} is in the manifest twice; the last one counts`);
    distinct.set(identity, located);
  }
  return [...distinct.values()];
}

function statusNotes(release: Release): string[] {
  const [newest, current] = [newestRecord(release), currentRecord(release)];
  if (newest.status === 'deployed') return [];
  const state = isPending(newest.status)
    ? `is ${newest.status}: an operation is running, or was interrupted`
    : `is ${newest.status}`;
  return [
    `revision ${newest.revision} ${state}${newest === current ? '' : `; compared with the deployed revision ${current.revision}`}`,
  ];
}
