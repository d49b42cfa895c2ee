import { readLive } from '../cluster/absence.ts';
import { isForbidden } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { cached } from '../core/collections.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import { identityOf, type KubeObject, type ObjectMeta, placeObject } from '../manifest/object.ts';
import { ownershipOf } from '../release/ownership.ts';
import type { DeleteOptions, Inventory } from './model.ts';
import { goingIn } from './staying.ts';

type OwnerReference = NonNullable<ObjectMeta['ownerReferences']>[number];

const LONGEST_OWNER_CHAIN = 10;

/** The objects that are deleted, and those that the garbage collector will then take with them. */
export class OwnerGraph {
  private readonly cluster: Cluster;
  private readonly releases: ReleaseName[];
  private readonly identities: Set<string>;
  private readonly owners = new Map<string, Promise<KubeObject | 'gone' | 'unknown'>>();

  constructor(cluster: Cluster, releases: ReleaseName[], objects: KubeObject[]) {
    this.cluster = cluster;
    this.releases = releases;
    this.identities = new Set(objects.map(identityOf));
  }

  isDeleted(object: KubeObject): boolean {
    return this.identities.has(identityOf(object));
  }

  /** Whether it has owners, and every one of them goes. With `orGone`, an owner that went earlier counts too. */
  async goesWithOwners(object: KubeObject, orGone: boolean, depth = 0): Promise<boolean> {
    const { ownerReferences = [], namespace = '' } = object.metadata;
    const isAnothers = this.releases.every((release) => ownershipOf(object, release).verdict === 'other-release');
    if (ownerReferences.length === 0 || isAnothers || depth > LONGEST_OWNER_CHAIN) return false;
    for (const reference of ownerReferences) {
      const owner = await cached(this.owners, `${namespace}/${reference.uid}`, () => this.find(reference, namespace));
      if (owner === 'gone' && orGone) continue;
      // Being owned by the very CRD or Namespace that holds it does not make an object the release's.
      if (typeof owner === 'string' || isCrd(owner) || isNamespace(owner)) return false;
      if (!this.isDeleted(owner) && !(await this.goesWithOwners(owner, orGone, depth + 1))) return false;
    }
    return true;
  }

  private async find({ apiVersion, kind, name, uid }: OwnerReference, namespace: string) {
    const resource = await this.cluster.discovery.find({ apiVersion, kind });
    const object = placeObject({ apiVersion, kind, metadata: { name } }, resource?.namespaced ?? true, namespace);
    // The release's own need no reading, and may have gone already.
    if (this.isDeleted(object)) return object;
    if (!resource || (resource.namespaced && !namespace)) return 'unknown';
    try {
      const live = await readLive(this.cluster, { resource, object });
      return live?.metadata.uid === uid ? live : 'gone';
    } catch (error) {
      if (isForbidden(error)) return 'unknown';
      throw error;
    }
  }
}

export function ownerGraphOf(cluster: Cluster, inventories: Inventory[], options: DeleteOptions): OwnerGraph {
  const objects = inventories.flatMap((inventory) => [
    ...goingIn(inventory, options),
    ...(options.keepHistory ? [] : inventory.stores.flatMap(({ records }) => records)),
  ]);
  return new OwnerGraph(
    cluster,
    inventories.map(({ release }) => release),
    objects.map(({ object }) => object),
  );
}
