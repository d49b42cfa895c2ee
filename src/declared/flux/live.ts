// Flux's objects as the cluster holds them today.
import { isForbidden } from '../../cluster/api-error.ts';
import type { Observed } from '../../cluster/live-objects.ts';
import { CONFIG_MAPS, NAMESPACES, type Resource, SECRETS } from '../../cluster/resource.ts';
import { type Change, findChanges } from '../../compare/changes.ts';
import { managersOf } from '../../compare/managed-fields.ts';
import { cached, groupBy, indexBy, once, unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { dig, listAt, stringAt } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import {
  identityOf,
  identityOfRef,
  type KindRef,
  type KubeObject,
  nameOf,
  type ObjectRef,
} from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { FluxBehaviour } from './controllers.ts';
import { HandEdits } from './hand-edits.ts';
import {
  applierLabels,
  applierOf,
  FLUX_KINDS,
  type FluxReference,
  fluxName,
  isAmong,
  isSkipped,
  keyOfObject,
  type ObjectLookup,
  specOf,
  withoutSuspension,
} from './objects.ts';

/** A cluster has many objects of these kinds, so they are read by name and not listed. */
const READ_BY_NAME: Record<string, Resource> = { ConfigMap: CONFIG_MAPS, Secret: SECRETS, Namespace: NAMESPACES };

/** Whether Flux reads this kind to deploy a release: its own kinds, ConfigMaps, Secrets and Namespaces. */
export function isFluxInput(kind: KindRef): boolean {
  return isAmong([...FLUX_KINDS, ...Object.values(READ_BY_NAME)], kind);
}

export type Counterpart = Pick<Observed, 'live' | 'error'>;

export class LiveFlux {
  readonly objects: Map<string, KubeObject>;
  readonly edits: HandEdits;
  /** This is the cluster as it would be if nothing held Flux back. */
  isResumed = false;
  private readonly snapshot: Snapshot;
  private readonly byApplier: Map<string, KubeObject[]>;
  private readonly byName = new Map<string, Promise<KubeObject | undefined>>();
  private readonly counterparts = new Map<string, Promise<Counterpart>>();

  constructor(snapshot: Snapshot, objects: KubeObject[], overriddenManagers: string[] = []) {
    this.snapshot = snapshot;
    this.objects = indexBy(objects, keyOfObject);
    this.edits = new HandEdits(this.objects, overriddenManagers);
    this.byApplier = groupBy(objects, (object) => applierOf(object) ?? '');
  }

  static async read(snapshot: Snapshot, behaviour: Promise<FluxBehaviour>): Promise<LiveFlux> {
    const lists = FLUX_KINDS.map(async (kind) => {
      const resource = await snapshot.cluster.discovery.find(kind);
      return resource ? snapshot.list(resource, '') : [];
    });
    const [objects, { overriddenManagers }] = await Promise.all([Promise.all(lists), behaviour]);
    return new LiveFlux(snapshot, objects.flat(), overriddenManagers);
  }

  /** `gone` are the objects that are deleted while they are suspended, so that nobody can resume them. */
  resumed(gone: Set<KubeObject>, overriddenManagers: string[]): LiveFlux {
    const objects = [...this.objects.values()].map((object) => (gone.has(object) ? object : withoutSuspension(object)));
    return Object.assign(new LiveFlux(this.snapshot, objects, overriddenManagers), { isResumed: true });
  }

  /** A suspension in Git will be lifted some day too. */
  readonly asBuilt = (object: KubeObject) => (this.isResumed ? withoutSuspension(object) : object);

  ofKind(wanted: string): KubeObject[] {
    return [...this.objects.values()].filter(({ kind }) => kind === wanted);
  }

  appliedBy(kustomization: string): KubeObject[] {
    return this.byApplier.get(kustomization) ?? [];
  }

  /**
   * The Kustomizations that may prune a live object. Each prunes only what has its labels, but every run of one that
   * lists the object writes its own, so today's labels rule none of them out.
   */
  holdersOf(live: KubeObject): KubeObject[] {
    const labelled = this.objects.get(applierOf(live) ?? '');
    const others = (this.byListed().get(identityOf(live)) ?? []).map(({ holder }) => holder);
    const isListed = labelled && inventoryOf(labelled)?.has(identityOf(live)) !== false;
    return unique([...(isListed ? [labelled] : []), ...others]);
  }

  private readonly byListed = once(() => {
    const running = this.ofKind('Kustomization').filter(
      (each) => !specOf(each).kubeConfig && !this.edits.staysSuspended(each),
    );
    const entries = running.flatMap((holder) =>
      [...(inventoryOf(holder)?.keys() ?? [])].map((identity) => ({ identity, holder })),
    );
    return groupBy(entries, ({ identity }) => identity);
  });

  readonly lookup: ObjectLookup = async (reference) => {
    const { kind, namespace, name } = reference;
    const resource = Object.hasOwn(READ_BY_NAME, kind) ? READ_BY_NAME[kind] : undefined;
    if (!resource) return this.objects.get(fluxName(reference));
    return cached(this.byName, fluxName(reference), () =>
      this.snapshot.get(resource, namespace, name).catch((error) => {
        if (resource === NAMESPACES && isForbidden(error)) return this.listedNamespace(name);
        throw error;
      }),
    );
  };

  /** Whether the plan has read this object, as for values, variables or a login. */
  wasLookedUp(reference: FluxReference): boolean {
    return this.byName.has(fluxName(reference));
  }

  /** The live object for a written one of any kind. */
  async counterpartOf(written: KubeObject): Promise<KubeObject | undefined> {
    const [{ live, error } = {}] = await this.counterpartsOf([written]);
    if (error) throw new UserError(`cannot read ${nameOf(written)}: ${error}`);
    return live;
  }

  /** Reads each object once. The labels of the Kustomization that applies them let one list serve for many. */
  counterpartsOf(written: KubeObject[], applier?: KubeObject): Promise<Counterpart[]> {
    const unread = written.filter((each) => !isAmong(FLUX_KINDS, each) && !this.counterparts.has(identityOf(each)));
    const labelled = unread.map((each) =>
      applier ? { ...each, metadata: { ...each.metadata, labels: applierLabels(applier) } } : each,
    );
    const reading = once(() => this.snapshot.observeWritten(labelled, ''));
    for (const [index, each] of unread.entries())
      this.counterparts.set(
        identityOf(each),
        reading().then((observed) => observed[index] ?? {}),
      );
    return Promise.all(
      written.map((each) => this.counterparts.get(identityOf(each)) ?? { live: this.objects.get(keyOfObject(each)) }),
    );
  }

  /** For a user who may not read Namespaces. An inventory still tells whether the merge prunes one. */
  private listedNamespace(name: string): KubeObject | undefined {
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    const applier = this.ofKind('Kustomization').find((each) => inventoryOf(each)?.has(identityOf(namespace)));
    return applier && { ...namespace, metadata: { name, labels: applierLabels(applier) } };
  }
}

const inventories = new WeakMap<KubeObject, Map<string, ObjectRef>>();

/** What a Kustomization has applied, and so may prune, by identity. Absent where it keeps no inventory. */
export function inventoryOf(kustomization: KubeObject | undefined): Map<string, ObjectRef> | undefined {
  if (!kustomization || !dig(kustomization, 'status', 'inventory')) return undefined;
  if (!inventories.has(kustomization)) {
    const refs = listAt(kustomization, 'status', 'inventory', 'entries').map((entry) => {
      const [, namespace = '', name = '', group, kind = ''] =
        /^([^_]*)_(.*)_([^_]*)_([^_]*)$/.exec(stringAt(entry, 'id') ?? '') ?? [];
      const apiVersion = `${group ? `${group}/` : ''}${stringAt(entry, 'v') ?? 'v1'}`;
      // An inventory writes the colon in an RBAC name as `__`.
      return { apiVersion, kind, namespace, name: name.replaceAll('__', ':') };
    });
    inventories.set(kustomization, indexBy(refs, identityOfRef));
  }
  return inventories.get(kustomization);
}

/** What kustomize-controller's apply of `written` changes in the spec. A field that only `live` has may be a default. */
export function changesByApply(written: KubeObject, live: KubeObject): Change[] {
  if (isSkipped(written, live)) return [];
  const isTakenAway = ({ path, wholeAt = path.length }: Change) =>
    typeof path[wholeAt - 1] !== 'string' ||
    (path.every((step) => typeof step === 'string') &&
      managersOf(live, path).some(({ manager }) => manager === APPLIER));
  return findChanges(written, live, 'second').filter(
    (change) => change.path[0] === 'spec' && (change.change !== 'added' || isTakenAway(change)),
  );
}

/** Whether the object's controller has reconciled the current spec, and reports Ready. */
export function isReconciled(live: KubeObject): boolean {
  return (
    dig(live, 'status', 'observedGeneration') === live.metadata.generation && conditionOf(live, 'Ready')?.holds === true
  );
}

/** The commit in a revision such as `main@sha1:COMMIT`. */
export function commitIn(revision: string | undefined): string | undefined {
  return /(?:^|[:/])([\da-f]{40,64})$/.exec(revision ?? '')?.[1];
}
