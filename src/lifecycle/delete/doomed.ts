import { isForbidden } from '../../cluster/api-error.ts';
import type { Cluster } from '../../cluster/cluster.ts';
import { cached } from '../../core/collections.ts';
import { belongsTo, claimedBy, type ReleaseName } from '../../manifest/marks.ts';
import { identityOf, type KubeObject, type ObjectMeta, placeObject } from '../../manifest/object.ts';
import { isCrd, isNamespace } from './model.ts';
import { readLive } from './presence.ts';

type OwnerReference = NonNullable<ObjectMeta['ownerReferences']>[number];

const LONGEST_OWNER_CHAIN = 10;

/** The objects that are deleted, and those that the garbage collector will then take with them. */
export class Doomed {
  private readonly cluster: Cluster;
  private readonly releases: ReleaseName[];
  private readonly identities: Set<string>;
  private readonly owners = new Map<string, Promise<KubeObject | 'gone' | 'unknown'>>();

  constructor(cluster: Cluster, releases: ReleaseName[], objects: KubeObject[]) {
    this.cluster = cluster;
    this.releases = releases;
    this.identities = new Set(objects.map(identityOf));
  }

  has(object: KubeObject): boolean {
    return this.identities.has(identityOf(object));
  }

  /** Whether it has owners, and every one of them goes. With `orGone`, an owner that went earlier counts too. */
  async takesAlong(object: KubeObject, orGone: boolean, depth = 0): Promise<boolean> {
    const { ownerReferences = [], namespace = '' } = object.metadata;
    const isAnothers = claimedBy(object) && !this.releases.some((release) => belongsTo(object, release));
    if (ownerReferences.length === 0 || isAnothers || depth > LONGEST_OWNER_CHAIN) return false;
    for (const reference of ownerReferences) {
      const owner = await cached(this.owners, `${namespace}/${reference.uid}`, () => this.find(reference, namespace));
      if (owner === 'gone' && orGone) continue;
      // Being owned by the very CRD or Namespace that holds it does not make an object the release's.
      if (typeof owner === 'string' || isCrd(owner) || isNamespace(owner)) return false;
      if (!this.has(owner) && !(await this.takesAlong(owner, orGone, depth + 1))) return false;
    }
    return true;
  }

  private async find({ apiVersion, kind, name, uid }: OwnerReference, namespace: string) {
    const resource = await this.cluster.discovery.find({ apiVersion, kind });
    const object = placeObject({ apiVersion, kind, metadata: { name } }, resource?.namespaced ?? true, namespace);
    // The release's own need no reading, and may have gone already.
    if (this.has(object)) return object;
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
