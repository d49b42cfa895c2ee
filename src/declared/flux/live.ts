// Flux's objects as the cluster holds them today.
import { isForbidden } from '../../cluster/api-error.ts';
import { CONFIG_MAPS, NAMESPACES, type Resource, SECRETS } from '../../cluster/resource.ts';
import { cached, groupBy, indexBy } from '../../core/collections.ts';
import { dig, listAt, stringAt } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import { groupOf, type KubeObject } from '../../manifest/object.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import { applierOf, FLUX_KINDS, fluxName, keyOfObject, type ObjectLookup } from './objects.ts';

/** These are many, and so are read one by one. */
const READ_BY_NAME: Record<string, Resource> = { ConfigMap: CONFIG_MAPS, Secret: SECRETS, Namespace: NAMESPACES };

/** Whether a kind can have a bearing on a release. */
export function steersFlux(object: KubeObject): boolean {
  return [...FLUX_KINDS, ...Object.values(READ_BY_NAME)].some(
    (known) => known.kind === object.kind && groupOf(known) === groupOf(object),
  );
}

export class LiveFlux {
  readonly objects: Map<string, KubeObject>;
  private readonly snapshot: Snapshot;
  private readonly byApplier: Map<string, KubeObject[]>;
  private readonly byName = new Map<string, Promise<KubeObject | undefined>>();

  constructor(snapshot: Snapshot, objects: KubeObject[]) {
    this.snapshot = snapshot;
    this.objects = indexBy(objects, keyOfObject);
    this.byApplier = groupBy(objects, (object) => applierOf(object) ?? '');
  }

  static async read(snapshot: Snapshot): Promise<LiveFlux> {
    const lists = FLUX_KINDS.map(async (kind) => {
      const resource = await snapshot.cluster.discovery.find(kind);
      return resource ? snapshot.list(resource, '') : [];
    });
    return new LiveFlux(snapshot, (await Promise.all(lists)).flat());
  }

  ofKind(wanted: string): KubeObject[] {
    return [...this.objects.values()].filter(({ kind }) => kind === wanted);
  }

  appliedBy(kustomization: string): KubeObject[] {
    return this.byApplier.get(kustomization) ?? [];
  }

  readonly lookup: ObjectLookup = async (reference) => {
    const { kind, namespace, name } = reference;
    const resource = Object.hasOwn(READ_BY_NAME, kind) ? READ_BY_NAME[kind] : undefined;
    if (!resource) return this.objects.get(fluxName(reference));
    return cached(this.byName, fluxName(reference), () =>
      this.snapshot.get(resource, namespace, name).catch((error) => {
        // A Namespace only says whether the merge deletes it.
        if (resource === NAMESPACES && isForbidden(error)) return undefined;
        throw error;
      }),
    );
  };
}

/** The keys of what a Kustomization has applied, and so may prune. Absent where it keeps no inventory. */
export function inventoryOf(kustomization: KubeObject): string[] | undefined {
  if (!dig(kustomization, 'status', 'inventory')) return undefined;
  return listAt(kustomization, 'status', 'inventory', 'entries').map((entry) => {
    const [namespace = '', name = '', group = '', kind = ''] = (stringAt(entry, 'id') ?? '').split('_');
    return fluxName({ kind: /(^|\.fluxcd\.io)$/.test(group) ? kind : `${kind}.${group}`, namespace, name });
  });
}

/** Whether its controller has carried out the spec that it has now. */
export function isReconciled(live: KubeObject): boolean {
  return (
    dig(live, 'status', 'observedGeneration') === live.metadata.generation && conditionOf(live, 'Ready')?.holds === true
  );
}

/** The commit in a revision such as `main@sha1:COMMIT`. */
export function commitIn(revision: string | undefined): string | undefined {
  return /(?:^|[:/])([\da-f]{40,64})$/.exec(revision ?? '')?.[1];
}
