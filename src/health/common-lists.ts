// Lists that all releases of a check share, so that the number of requests does not grow with theirs.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { ListOptions } from '../cluster/cluster.ts';
import { cached, groupBy } from '../core/collections.ts';
import type { KindRef, KubeObject } from '../manifest/object.ts';
import type { Snapshot } from '../release/snapshot.ts';

export class CommonLists {
  private readonly snapshot: Snapshot;
  private readonly onlyNamespace?: string;
  private readonly lists = new Map<string, Promise<Map<string, KubeObject[]> | undefined>>();

  constructor(snapshot: Snapshot, onlyNamespace?: string) {
    this.snapshot = snapshot;
    this.onlyNamespace = onlyNamespace;
  }

  /** One list serves all namespaces, where the user may make it. `undefined` where the user may not list the kind. */
  async in(kind: KindRef, namespace: string, options: ListOptions = {}): Promise<KubeObject[] | undefined> {
    const read = (at: string) =>
      cached(this.lists, JSON.stringify([kind.apiVersion, kind.kind, at, options]), async () => {
        const resource = await this.snapshot.cluster.discovery.find(kind);
        const all = resource ? await unless(isForbidden, this.snapshot.list(resource, at, options)) : [];
        return all && groupBy(all, ({ metadata }) => metadata.namespace ?? '');
      });
    const byNamespace = (await read(this.onlyNamespace ? namespace : '')) ?? (await read(namespace));
    return byNamespace && (byNamespace.get(namespace) ?? []);
  }
}
