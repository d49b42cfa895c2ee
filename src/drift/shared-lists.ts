// Lists that the releases of one check share.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { ListOptions } from '../cluster/cluster.ts';
import type { Resource } from '../cluster/resource.ts';
import { cached, groupBy } from '../core/collections.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';

const MOST_NAMESPACES_LISTED_APART = 3;

/** The objects that one selector finds, by a key such as their release. */
export class SharedLists {
  private readonly snapshot: Snapshot;
  private readonly options: ListOptions;
  private readonly keyOf: (object: KubeObject) => string;
  private readonly namespaces = new Map<Resource, Set<string>>();
  private readonly groups = new WeakMap<KubeObject[], Map<string, KubeObject[]>>();

  constructor(snapshot: Snapshot, options: ListOptions, keyOf: (object: KubeObject) => string) {
    this.snapshot = snapshot;
    this.options = options;
    this.keyOf = keyOf;
  }

  /** `namespace` is empty for a cluster-scoped kind. A kind that is wanted in many namespaces is listed once. */
  async find(resource: Resource, namespace: string, key: string): Promise<KubeObject[]> {
    const asked = cached(this.namespaces, resource, () => new Set<string>()).add(namespace);
    // The other releases of the batch ask in the same turn, and are counted first.
    await Promise.resolve();
    const listIn = (where: string) => unless(isForbidden, this.snapshot.list(resource, where, this.options));
    const isShared = asked.size > MOST_NAMESPACES_LISTED_APART || this.snapshot.hasListed(resource, '', this.options);
    const found = (isShared && (await listIn(''))) || (await listIn(namespace)) || [];
    const group = cached(this.groups, found, () => groupBy(found, this.keyOf)).get(key) ?? [];
    return group.filter(({ metadata }) => (metadata.namespace ?? '') === namespace);
  }
}
