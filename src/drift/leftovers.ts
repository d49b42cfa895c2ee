import type { Located, Observed } from '../cluster/live-objects.ts';
import { lastHandEditOf } from '../compare/pins.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { UserError } from '../core/errors.ts';
import { byObject, identityOf, refOf } from '../manifest/object.ts';
import type { History, ListedObject } from '../release/history.ts';
import { listedObjects, listingsOf } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';

type Leftover = Observed & ListedObject;

/** Objects that only another revision lists, and that are still there as this release's. A failed upgrade leaves them. */
export async function findLeftovers(
  snapshot: Snapshot,
  release: Release,
  current: Located[],
  history: History,
): Promise<Leftover[]> {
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
  const isLeft = await Promise.all(
    observed.map(async ({ live, error, listings }) =>
      live
        ? !live.metadata.deletionTimestamp && (await snapshot.ownership(live, release, listings)).verdict === 'ours'
        : error,
    ),
  );
  return observed.filter((_, index) => isLeft[index]);
}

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
