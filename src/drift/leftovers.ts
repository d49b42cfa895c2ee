import type { Located, Observed } from '../cluster/live-objects.ts';
import { lastHandEditOf } from '../compare/pins.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { UserError } from '../core/errors.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { byObject, identityOf, nameOf, refOf } from '../manifest/object.ts';
import type { History, ListedObject, StoredRevision } from '../release/history.ts';
import { listedObjects, listingsOf, neverSucceeded } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { isOnlyOfFailures, lastingHooksOfFailures } from './failed-only.ts';
import { isStandingHook } from './lasting-hooks.ts';

type Leftover = Observed & ListedObject;

export interface Leftovers {
  extra: Leftover[];
  /** What a resource policy keeps, though no revision that succeeded had it. */
  kept: Leftover[];
}

/** Objects that only another revision lists, and that are still there as this release's. A failed upgrade leaves them. */
export async function findLeftovers(
  snapshot: Snapshot,
  release: Release,
  current: Located[],
  history: History,
): Promise<Leftovers> {
  if (history.unreadable.length > 0) {
    const problems = history.unreadable.map(({ problem }) => problem).join('; ');
    throw new UserError(`objects that a failed revision left behind cannot be looked for: ${problems}`);
  }
  const recorded = byObject(current);
  const listings = history.revisions
    .flatMap((revision) => listingsOf(revision, false))
    .filter(({ origin }) => origin === 'manifest');
  const listed = await listedObjects(snapshot.cluster, listings, release.namespace);
  const observed = await snapshot.observe(listed.filter(({ object }) => !recorded.has(identityOf(object))));
  return byOwnership(snapshot, release, observed, history);
}

/** The hooks that stay, and that only failed upgrades list. `checked` are the hooks that are compared already. */
export async function findLeftoverHooks(
  snapshot: Snapshot,
  current: StoredRevision,
  checked: Located[],
  history: History,
): Promise<Leftovers> {
  const { release } = current;
  const lasting = lastingHooksOfFailures(history, current);
  const names = new Set([...lasting].map(({ metadata }) => metadata.name));
  const listings = history.revisions
    .flatMap((revision) => listingsOf(revision, false))
    .filter(({ object }) => names.has(object.metadata.name));
  const known = byObject(checked);
  const listed = (await listedObjects(snapshot.cluster, listings, release.namespace)).filter(
    ({ object, listings }) =>
      !known.has(identityOf(object)) &&
      listings.some(({ object }) => lasting.has(object)) &&
      listings.every(
        ({ origin, source }) =>
          origin === 'hook' && source && neverSucceeded(source) && source.record.revision !== current.record.revision,
      ),
  );
  const standing = (await snapshot.observe(listed)).filter(
    ({ live, listings }) => !live || (isStandingHook(live) && isOnlyOfFailures(live, listings, history)),
  );
  return byOwnership(snapshot, release, standing, history);
}

async function byOwnership(snapshot: Snapshot, release: ReleaseName, observed: Leftover[], history: History) {
  const groups = await Promise.all(
    observed.map(async ({ live, error, listings }): Promise<keyof Leftovers | undefined> => {
      if (!live) return error ? 'extra' : undefined;
      if (live.metadata.deletionTimestamp) return undefined;
      const { verdict } = await snapshot.ownership(live, release, listings);
      if (verdict === 'ours' || verdict === 'hook') return 'extra';
      return verdict === 'kept' && isOnlyOfFailures(live, listings, history) ? 'kept' : undefined;
    }),
  );
  const among = (group: keyof Leftovers) => observed.filter((_, index) => groups[index] === group);
  return { extra: among('extra'), kept: among('kept') };
}

export const noteOnKept = ({ object, listings }: Leftover, namespace: string) =>
  `${nameOf(object, namespace)} is left by the failed revision ${listings.at(-1)?.source?.record.revision}, and its resource policy keeps it; if it is not wanted, delete it by hand`;

export function diffOfLeftover({ object, live, error, listings }: Leftover): ObjectDiff {
  return error
    ? { ref: refOf(object), state: 'unchecked', note: error }
    : {
        ref: refOf(object),
        state: 'extra',
        write: live && lastHandEditOf(live),
        note: `left by revision ${listings.at(-1)?.source?.record.revision}`,
      };
}
