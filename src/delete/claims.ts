// The claims that no manifest lists: those of StatefulSets, and those that an operator made.
import { isCustom, readLive } from '../cluster/absence.ts';
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { CLAIMS } from '../cluster/resource.ts';
import { unique } from '../core/collections.ts';
import { claimPrefixesOf } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { identityOf, nameOf, placeObject } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Consider } from './candidates.ts';
import type { DeleteOptions, Inventory } from './model.ts';
import type { OwnerGraph } from './owner-graph.ts';
import { ownerGraphOf } from './owner-graph.ts';
import { goingIn } from './staying.ts';

export async function addClaims(
  snapshot: Snapshot,
  inventory: Inventory,
  consider: Consider,
  options: DeleteOptions,
): Promise<void> {
  const { release, candidates } = inventory;
  const graph = ownerGraphOf(snapshot.cluster, [inventory], options);
  const sets = await departingStatefulSets(snapshot.cluster, inventory, graph);
  const makers = [
    ...sets,
    ...goingIn(inventory, options)
      .map(({ object }) => object)
      .filter(isCustom),
  ];
  for (const namespace of unique(makers.map(({ metadata }) => metadata.namespace ?? release.namespace))) {
    const claims = await unless(isForbidden, snapshot.list(CLAIMS, namespace, { metadataOnly: true }));
    if (!claims) inventory.unlistedClaims.push(namespace);
    const setsHere = sets.filter(({ metadata }) => metadata.namespace === namespace);
    const setsByPrefix = new Map(setsHere.flatMap((set) => claimPrefixesOf(set).map((prefix) => [prefix, set])));
    for (const claim of claims?.filter((claim) => !candidates.has(identityOf(claim))) ?? []) {
      const set = setsByPrefix.get(/^(.*-)\d+$/.exec(claim.metadata.name)?.[1] ?? '');
      const note = set && `claim of ${nameOf(set, release.namespace)}`;
      if (await graph.goesWithOwners(claim, false)) inventory.ownedClaims.push(claim);
      else if (set) await consider({ object: claim, resource: CLAIMS, live: claim, origin: 'claim', note });
    }
  }
}

/** Those of every revision, but for any that lives on, since its claims are still in use. */
async function departingStatefulSets(
  cluster: Cluster,
  { history }: Inventory,
  graph: OwnerGraph,
): Promise<KubeObject[]> {
  const written = history.revisions.flatMap(({ objects, release }) =>
    objects
      .filter((object) => claimPrefixesOf(object).length > 0 && object.metadata.name)
      .map((object) => placeObject(object, true, release.namespace)),
  );
  const isDeparting = async (object: KubeObject) =>
    graph.isDeleted(object) || !(await readLive(cluster, { object, resource: await cluster.discovery.find(object) }));
  const departing = await Promise.all(written.map((object) => unless(isForbidden, isDeparting(object))));
  return written.filter((_, index) => departing[index]);
}
