// `revert --restore`: a backup as the desired state, for the fields that were overwritten and no others.
import type { Observed } from '../cluster/live-objects.ts';
import type { Change } from '../compare/changes.ts';
import { findChanges } from '../compare/changes.ts';
import type { Policy } from '../compare/policy.ts';
import { selectDrift } from '../compare/selection.ts';
import { groupBy } from '../core/collections.ts';
import { inspectRelease } from '../drift/check.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { PathSet } from '../manifest/field-path.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { claimedBy, releaseLabel, withMarks } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, refOf } from '../manifest/object.ts';
import { findReleases } from '../release/find.ts';
import type { Listing } from '../release/history.ts';
import { indexListings, listingsOf } from '../release/history.ts';
import { isInstalled } from '../release/model.ts';
import { NO_RELEASE } from '../release/ownership.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Cause, Obstacle } from '../risk/risk.ts';
import { obstacle, riskOf } from '../risk/risk.ts';
import { howToName } from '../risk/rules/credentials.ts';
import type { Backup, SavedObject } from '../run/backup.ts';
import type { DriftedEntry, RevertFacts } from './facts.ts';
import type { RevertOptions } from './model.ts';
import { consentTo } from './settle.ts';

type Saved = Observed & Pick<SavedObject, 'write'>;

/** What to write to one object, and why any of it is left as it is. */
interface Restoration {
  entry?: DriftedEntry;
  stays?: Obstacle;
}

const IN_DOUBT: Cause<{ why: string; paths?: FieldPath[] }, 'unchecked'> = {
  id: 'unchecked',
  message: ({ why, paths }, wording) => (paths ? `${why}: ${wording.fields(paths)}` : why),
  remedy: (_, wording) => howToName(wording),
};

export async function gatherRestores(
  snapshot: Snapshot,
  backup: Backup,
  policy: Policy,
  options: RevertOptions,
): Promise<RevertFacts[]> {
  const observed = await snapshot.observeWritten(
    backup.objects.map(({ object }) => object),
    '',
  );
  const saved = await Promise.all(
    observed.map(async (entry, index) => {
      const write = backup.objects[index]?.write;
      return { ...entry, write, release: write?.release ?? (await releaseOf(snapshot, entry.object)) };
    }),
  );
  const isSameServer = backup.server === snapshot.cluster.connection.url.href;
  return Promise.all(
    [...groupBy(saved, ({ release }) => releaseLabel(release)).values()].map((group) =>
      gatherRestore(snapshot, group[0]?.release ?? NO_RELEASE, group, { isSameServer, policy, options }),
    ),
  );
}

async function releaseOf(snapshot: Snapshot, object: KubeObject): Promise<ReleaseName> {
  return claimedBy(object) ?? (await snapshot.listingsAnywhere(object)).at(-1)?.source?.release ?? NO_RELEASE;
}

async function gatherRestore(
  snapshot: Snapshot,
  name: ReleaseName,
  saved: Saved[],
  { isSameServer, policy, options }: { isSameServer: boolean; policy: Policy; options: RevertOptions },
): Promise<RevertFacts> {
  const stored = name.name ? (await findReleases(snapshot.cluster, name)).releases.find(isInstalled) : undefined;
  // The check also teaches the masker the release's secrets, which the plan may quote.
  const [inspection, history] = stored
    ? await Promise.all([inspectRelease(snapshot, stored, policy), snapshot.history(stored)])
    : [];
  const revisions = history?.revisions ?? [];
  const listings = indexListings(revisions.flatMap((revision) => listingsOf(revision, false)));
  const { picks } = consentTo({ release: name, backup: true }, options);
  const restorations = saved.map((entry) => {
    const known = {
      isSameServer,
      isNamed: picks?.(refOf(entry.object)) === true,
      listings: listings.get(identityOf(entry.object)) ?? [],
    };
    const { entry: planned, stays } = restorationOf(entry, known);
    const chosen = planned?.chosen && selectDrift(planned.chosen, name.name, options.selection, policy);
    const isWanted = selectDrift({ ref: refOf(entry.object), state: 'missing' }, name.name, options.selection, policy);
    return { entry: chosen && { ...planned, chosen }, stays: isWanted && stays };
  });
  return {
    release: { name: name.name, namespace: name.namespace },
    stored,
    current: inspection?.current,
    revisions,
    backup: true,
    entries: restorations.flatMap(({ entry }) => entry ?? []),
    stays: restorations.flatMap(({ stays }) => stays ?? []),
  };
}

function restorationOf(
  saved: Saved,
  { isSameServer, isNamed, listings }: { isSameServer: boolean; isNamed: boolean; listings: Listing[] },
): Restoration {
  const { object, resource, live, error, write } = saved;
  const ref = refOf(object);
  const isSameObject = live?.metadata.uid === object.metadata.uid;
  if (error) return { stays: obstacle('unchecked', error, undefined, object) };
  if (!isSameObject && !isSameServer)
    return {
      stays: obstacle('unchecked', 'this is not the object that was saved: this is another cluster', undefined, object),
    };
  if (!live) {
    // The first backup format does not record deletions. A revert deletes only leftovers of failed revisions, so infer
    // it from that.
    const wasDeleted = write
      ? write.action !== 'patch'
      : listings.length > 0 && !listings.some(({ source }) => source?.record.status === 'deployed');
    if (!wasDeleted && !isNamed)
      return { stays: riskOf(IN_DOUBT, object, { why: 'something else has deleted it since' }) };
    // Drop the owner references: the owners may be gone, and the garbage collector would delete the object again.
    const { name, namespace, labels, annotations } = object.metadata;
    return {
      entry: {
        object: { ...object, metadata: { name, namespace, labels, annotations } },
        resource,
        findings: [],
        chosen: { ref, state: 'missing' },
      },
    };
  }
  const isMeant = isSameObject || write?.action === 'recreate' || isNamed;
  if (!isMeant)
    return { stays: riskOf(IN_DOUBT, object, { why: 'this is not the object that was saved: it has been made anew' }) };

  // A field that is known to be overwritten counts even where a cluster could have assigned it, as it does a node port.
  const findings = findChanges(object, live, write?.paths.length ? 'second' : 'both');
  const overwritten = new PathSet(write?.paths.map((path) => ({ path })));
  const [undone, doubted] = !write
    ? byLikelihood(findings, saved, live, listings, isNamed)
    : [
        findings.filter(({ path }) => (write.paths.length > 0 ? overwritten.overlaps(path) : path[0] !== 'metadata')),
        [],
      ];
  return {
    entry: { object, resource, live, findings, chosen: { ref, findings: undone } },
    stays:
      doubted.length > 0
        ? riskOf(IN_DOUBT, object, {
            why: 'an upgrade, and not the revert, may have changed',
            paths: doubted.map(({ path }) => path),
          })
        : undefined,
  };
}

/**
 * For a backup that lists no fields, guesses which ones the revert changed: those that match the record now, and whose
 * saved value is in no revision. Returns the certain ones, and the doubtful.
 */
function byLikelihood(
  findings: Change[],
  { object }: Saved,
  live: KubeObject,
  listings: Listing[],
  isNamed: boolean,
): [Change[], Change[]] {
  const differing = ({ object: recorded, source }: Listing, side: KubeObject) =>
    new PathSet(
      findChanges(source && claimedBy(live) ? withMarks(recorded, source.release) : recorded, side, 'second'),
    );
  const current = listings.findLast(({ source }) => source?.record.status === 'deployed') ?? listings.at(-1);
  const driftNow = current ? differing(current, live) : new PathSet();
  const driftThen = listings.map((listing) => differing(listing, object));
  const asRecorded = findings.filter(({ path }) => !driftNow.overlaps(path));
  const isCertain = ({ path }: Change) => isNamed || driftThen.every((drift) => drift.overlaps(path));
  return [asRecorded.filter(isCertain), asRecorded.filter((finding) => !isCertain(finding))];
}
