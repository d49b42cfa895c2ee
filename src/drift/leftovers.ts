import type { Cluster } from '../cluster/cluster.ts';
import { type Located, observe } from '../cluster/live-objects.ts';
import type { Examined } from '../compare/conclude.ts';
import { UserError } from '../core/errors.ts';
import { belongsTo, claimedBy, hasKeepPolicy } from '../manifest/marks.ts';
import { identityOf, type KubeObject, refOf } from '../manifest/object.ts';
import type { Release } from '../release/model.ts';
import type { History } from './history.ts';

/** Objects that only another revision lists, and that are still there as this release's. A failed upgrade leaves them. */
export async function findLeftovers(cluster: Cluster, release: Release, current: Located[], history: History) {
  const listed = new Set(current.map(({ object }) => identityOf(object)));
  const candidates = new Map<string, Located & { revision: number }>();
  for (const { revision, objects } of await history.others()) {
    for (const [identity, located] of objects) {
      if (!listed.has(identity) && located.object.metadata.name) candidates.set(identity, { ...located, revision });
    }
  }
  if (history.problems.length > 0) {
    throw new UserError(
      `objects that a failed revision left behind cannot be looked for: ${history.problems.join('; ')}`,
    );
  }
  // Tiller sets no marks, so under Helm 2 it is enough that nobody else claims the object.
  const isOurs = (live: KubeObject) => belongsTo(live, release) || (release.storage === 'helm2' && !claimedBy(live));
  return (await observe(cluster, [...candidates.values()])).flatMap(({ object, live, error, revision }): Examined[] => {
    if (error) return [{ ref: refOf(object), state: 'unchecked', note: error }];
    if (!live || live.metadata.deletionTimestamp || !isOurs(live) || hasKeepPolicy(live)) return [];
    return [{ ref: refOf(object), state: 'extra', note: `left by revision ${revision}` }];
  });
}
