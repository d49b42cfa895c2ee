// Whether a Kustomization's objects may differ from what it applied, told from their metadata and without a build.
import { unless } from '../../cluster/api-error.ts';
import { writesForPeople } from '../../compare/managed-fields.ts';
import { cached, groupBy, indexBy, once } from '../../core/collections.ts';
import { isUserError } from '../../core/errors.ts';
import { isObject, type Json, listAt, objectAt, own } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import {
  groupKind,
  identityOf,
  type KindRef,
  type KubeObject,
  type ManagedFieldsEntry,
} from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';
import type { Snapshot } from '../../release/snapshot.ts';
import type { Artifact } from './artifact.ts';
import { type KustomizationFiles, writtenObjects } from './kustomization-files.ts';
import { inventoryOf, type LiveFlux } from './live.ts';
import { applierOf, FLUX_KINDS, fluxName, isAmong, isNotApplied, keyOfObject, specOf } from './objects.ts';

const APPLIED_BY_FLUX = { labelSelector: 'kustomize.toolkit.fluxcd.io/name', metadataOnly: true };
/** What controllers and `flux reconcile` write into the metadata of any object. */
const BOOKKEEPING = /^(\.|f:finalizers|f:ownerReferences|f:reconcile\.fluxcd\.io\/.*)$/;

const appliedAt = (kustomization: KubeObject) => Date.parse(conditionOf(kustomization, 'Ready')?.since ?? '');

/** Reads each kind with one list for all Kustomizations. */
export class Inventories {
  private readonly snapshot: Snapshot;
  private readonly live: LiveFlux;
  private readonly lists = new Map<string, Promise<Map<string, KubeObject>>>();

  constructor(snapshot: Snapshot, live: LiveFlux) {
    this.snapshot = snapshot;
    this.live = live;
  }

  /** An object that cannot be listed counts as missing. */
  async isIntact(kustomization: KubeObject, artifact: Artifact, files: KustomizationFiles): Promise<boolean> {
    this.startLists();
    const inventory = inventoryOf(kustomization);
    const [key, since] = [keyOfObject(kustomization), appliedAt(kustomization)];
    const written = new Map<string, Map<string, { written: KubeObject }[]>>();
    // Flux's own objects get a new status at every interval, so a write alone would have most Kustomizations built.
    function hasWholeSpec(live: KubeObject): boolean {
      const { kind, metadata } = live;
      if (metadata.generation === 1) return true;
      if (files.isPatched) return false;
      const byName = cached(written, kind, () =>
        groupBy(writtenObjects(artifact, files, kind), (each) => each.written.metadata.name),
      );
      return byName.get(metadata.name)?.every((each) => hasFieldsOf(each.written.spec, live.spec)) === true;
    }
    for (const [identity, ref] of inventory ?? []) {
      const live = isAmong(FLUX_KINDS, ref)
        ? this.live.objects.get(fluxName(ref))
        : (await this.listOf(ref)).get(identity);
      if (!live || applierOf(live) !== key || isTouched(live, since)) return false;
      if (isWrittenSince(live, kustomization) && !(isAmong(FLUX_KINDS, ref) && hasWholeSpec(live))) return false;
    }
    return inventory !== undefined;
  }

  /** Children are visited after their parents, and would else wait for one round of lists at each level. */
  private readonly startLists = once(() => {
    const here = this.live.ofKind('Kustomization').filter((each) => !specOf(each).kubeConfig);
    for (const ref of here.flatMap((each) => [...(inventoryOf(each)?.values() ?? [])]))
      if (!isAmong(FLUX_KINDS, ref)) this.listOf(ref).catch(() => {});
  });

  private listOf(kind: KindRef): Promise<Map<string, KubeObject>> {
    return cached(this.lists, groupKind(kind), async () => {
      const resource = await unless(isUserError, this.snapshot.cluster.discovery.find(kind));
      const items = resource && (await unless(isUserError, this.snapshot.list(resource, '', APPLIED_BY_FLUX)));
      return indexBy(items ?? [], identityOf);
    });
  }
}

/** Whether the next apply may change a live object, whose Kustomization was last ready at `since`. */
export function isTouched(live: KubeObject, since: number): boolean {
  const { managedFields = [], deletionTimestamp } = live.metadata;
  if (deletionTimestamp || managedFields.length === 0 || isNotApplied(live, false)) return true;
  // What a controller wrote before the last apply has outlasted it. A write through `scale` has no time.
  const mayBeUndone = ({ manager = '', time = '' }: ManagedFieldsEntry) =>
    writesForPeople(manager) || !(Date.parse(time) < since);
  return managedFields.some((entry) => isEdit(entry) && mayBeUndone(entry));
}

function isEdit({ manager, subresource, fieldsV1 = {} }: ManagedFieldsEntry): boolean {
  if (manager === APPLIER || subresource === 'status') return false;
  const { 'f:metadata': metadata, 'f:status': _status, ...content } = fieldsV1;
  const { 'f:annotations': annotations, ...others } = objectAt(metadata);
  return Object.keys({ ...content, ...others, ...objectAt(annotations) }).some((key) => !BOOKKEEPING.test(key));
}

/**
 * An edit that only removes a field leaves no manager and no time. Its one trace is a resourceVersion above that of the
 * Kustomization, whose status is written after each apply. True where the two cannot be compared.
 */
export function isWrittenSince(live: KubeObject, kustomization: KubeObject): boolean {
  return !(Number(live.metadata.resourceVersion) < Number(kustomization.metadata.resourceVersion));
}

/** Whether `live` has every field of `written`. A variable may stand for a whole map or list. */
export function hasFieldsOf(written: Json | undefined, live: Json | undefined): boolean {
  if (live === undefined) return false;
  if (Array.isArray(written)) return written.every((item, index) => hasFieldsOf(item, listAt(live)[index]));
  if (isObject(written)) return Object.entries(written).every(([key, item]) => hasFieldsOf(item, own(live, key)));
  return written === null || typeof live !== 'object';
}
