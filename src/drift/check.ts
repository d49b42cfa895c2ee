// The drift check: reads release records and their live objects in batches, and has each release examined.

import { type Located, locate, withinNestingLimit } from '../cluster/live-objects.ts';
import type { Policy } from '../compare/policy.ts';
import { asUserError } from '../core/errors.ts';
import { releaseLabel, withMarks } from '../manifest/marks.ts';
import { identityOf, nameOf } from '../manifest/object.ts';
import { withSecretsJoined } from '../manifest/repeated-secrets.ts';
import { isShared } from '../manifest/resource-policy.ts';
import { locateHooks } from '../release/hooks.ts';
import type { Release } from '../release/model.ts';
import { currentRecord, isPending, newestRecord } from '../release/model.ts';
import { decodeRecord } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { readCrdsEarly, readSchemaEarly } from './crd-prefetch.ts';
import { earlierHookSearch } from './earlier-hooks.ts';
import { type CheckedHook, examine, type Unlisted } from './examine.ts';
import { markSearch, objectsIn } from './forgotten-objects.ts';
import { isRollback } from './hook-drift.ts';
import type { Inspection } from './inspection.ts';
import { lastingHooks } from './lasting-hooks.ts';
import { gapSearch } from './lost-revisions.ts';

/** A release whose record has been read, with the objects to fetch for it. */
interface Prepared {
  inspection: Inspection;
  objects: Located[];
  hooks: CheckedHook[];
}

type UnlistedSearch = (prepared: Prepared) => Promise<Unlisted>;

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
    const sent = withSecretsJoined(current.objects, release.namespace).map((object) =>
      release.storage === 'helm2' || isShared(object) ? object : withMarks(object, release),
    );
    const located = await locate(cluster, sent, release.namespace);
    prepared.objects = withoutRepeats(located, inspection.notes).map(withEarlyRead);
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
  const findGap = gapSearch(snapshot, releases);
  return async ({ inspection, objects }) => {
    const { release, current } = inspection;
    const unlisted: Unlisted = {
      marked: [],
      earlierHooks: [],
      searchEveryKind: () => findMarked(release, objects),
    };
    if (!current) return unlisted;
    await recordingFailure(snapshot, inspection, async () => {
      const isHelm3 = release.storage === 'helm3';
      const marked = isHelm3 ? findMarked(release, objects, current.revision) : Promise.resolve([]);
      [unlisted.marked, unlisted.earlierHooks, unlisted.hasGap] = await Promise.all([
        marked,
        findEarlierHooks(release, current, () => marked.then(objectsIn)),
        isHelm3 && findGap(release),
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
      inspection.observedHooks = observedHooks.filter(({ isOutline }) => !isOutline);
      await recordingFailure(snapshot, inspection, () => examine(snapshot, inspection, observedHooks, beyond, policy));
      return inspection;
    }),
  );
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
  const compared = newest === current ? '' : `; compared with the deployed revision ${current.revision}`;
  return [`revision ${newest.revision} ${state}${compared}`];
}
