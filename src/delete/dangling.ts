// What stays after a delete, and then leads to a Service that is gone.
import { groupBy, unique } from '../core/collections.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import { groupKind, identityOf, identityOfRef } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { holds } from './contents.ts';
import type { DeleteOptions, Inventory } from './model.ts';
import { ownerGraphOf } from './owner-graph.ts';
import { findServiceUses } from './service-uses.ts';
import { goingIn } from './staying.ts';

export async function addDangling(snapshot: Snapshot, inventories: Inventory[], options: DeleteOptions): Promise<void> {
  const going = inventories.map((inventory) => goingIn(inventory, options).map(({ object }) => object));
  const services = going.flat().filter((object) => groupKind(object) === 'Service');
  if (services.length === 0) return;
  const graph = ownerGraphOf(snapshot.cluster, inventories, options);
  const holders = going.flat().filter((object) => isCrd(object) || isNamespace(object));
  const uses = groupBy(
    await findServiceUses(snapshot, unique(services.map(({ metadata }) => metadata.namespace ?? ''))),
    ({ service }) => identityOfRef(service),
  );
  for (const [index, inventory] of inventories.entries()) {
    for (const use of going[index]?.flatMap((object) => uses.get(identityOf(object)) ?? []) ?? []) {
      const goes =
        graph.isDeleted(use.user) ||
        holders.some((holder) => holds(holder, use.user)) ||
        (await graph.goesWithOwners(use.user, false));
      if (!goes) inventory.dangling.push(use);
    }
  }
}
