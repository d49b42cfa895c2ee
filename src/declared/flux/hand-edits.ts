// Which hand edits and keep annotations survive on a live object. kustomize-controller undoes most of them each time it
// applies, so one that is there now may be gone by the merge.
import { managersOf } from '../../compare/managed-fields.ts';
import { stringAt } from '../../core/json.ts';
import type { KubeObject, ManagedFieldsEntry } from '../../manifest/object.ts';
import { APPLIER } from '../../release/flux.ts';
import { applierOf, hasSwitch, isNotApplied, specOf } from './objects.ts';

/** kustomize-controller takes over the fields of managers whose names start so, and removes those that Git lacks. */
const UNDONE_MANAGERS = ['kubectl', 'before-first-apply'];
const PRUNE_SWITCH = 'kustomize.toolkit.fluxcd.io/prune';
const REMOVED_ANNOTATIONS = [
  'kubectl.kubernetes.io/last-applied-configuration',
  'kustomize.toolkit.fluxcd.io/checksum',
  'fluxcd.io/sync-checksum',
];
const REMOVED_LABELS = ['fluxcd.io/sync-gc-mark'];

export function withoutMetadata(object: KubeObject, part: 'labels' | 'annotations', keys: string[]): KubeObject {
  const { [part]: all = {}, ...metadata } = object.metadata;
  const left = Object.entries(all ?? {}).filter(([key]) => !keys.includes(key));
  return { ...object, metadata: { ...metadata, ...(left.length > 0 && { [part]: Object.fromEntries(left) }) } };
}

/** Whether either side tells kustomize-controller to leave other managers their fields. */
export const isMerged = (live: KubeObject, written?: KubeObject) =>
  [live, written].some((side) => hasSwitch(side, 'ssa', 'merge'));

export class HandEdits {
  private readonly objects: Map<string, KubeObject>;
  private readonly undoneManagers: string[];

  /** `objects` are Flux's own, by key. `overriddenManagers` are those of the controller's `--override-manager`. */
  constructor(objects: Map<string, KubeObject>, overriddenManagers: string[]) {
    this.objects = objects;
    this.undoneManagers = [...UNDONE_MANAGERS, APPLIER, ...overriddenManagers];
  }

  optsOutOfPruning(live: KubeObject): boolean {
    const isMarkedIn = (part: 'labels' | 'annotations') =>
      stringAt(live.metadata[part], PRUNE_SWITCH)?.toLowerCase() === 'disabled' &&
      this.lasts(live, ['metadata', part, PRUNE_SWITCH]);
    // A mark that stops the apply also stops the undoing.
    return isNotApplied(live, false) || isMarkedIn('labels') || isMarkedIn('annotations');
  }

  /** Git must give `prune` a value, so any edit of it is undone. */
  prunes(kustomization: KubeObject): boolean {
    return specOf(kustomization).prune === true || !this.isAsInGit(kustomization, ['spec', 'prune']);
  }

  /** Whether a Kustomization takes its objects along when it is deleted. */
  deletesItsObjects(kustomization: KubeObject): boolean {
    if (this.hasLastingSuspension(kustomization)) return false;
    const policy = stringAt(kustomization, 'spec', 'deletionPolicy') ?? 'MirrorPrune';
    if (policy === 'Orphan' && this.isAsInGit(kustomization, ['spec', 'deletionPolicy'])) return false;
    return policy === 'Orphan' || policy === 'MirrorPrune' ? this.prunes(kustomization) : true;
  }

  /** Whether the object is suspended, and stays so when its Kustomization applies it. */
  hasLastingSuspension(live: KubeObject): boolean {
    return Boolean(specOf(live).suspend) && this.lasts(live, ['spec', 'suspend']);
  }

  /** Also counts a suspension that nothing undoes for now, because the Kustomization above is suspended too. */
  staysSuspended(live: KubeObject, trail: KubeObject[] = []): boolean {
    if (!specOf(live).suspend) return false;
    const applier = this.objects.get(applierOf(live) ?? '');
    if (!applier || trail.includes(live) || this.hasLastingSuspension(live)) return true;
    return this.staysSuspended(applier, [...trail, live]);
  }

  /** Whether a field outlasts an apply that does not name it, as the suspension of `flux suspend` does. */
  survivesApply(live: KubeObject, path: string[], written?: KubeObject): boolean {
    return managersOf(this.cleanedUp(live, written), path).some(({ manager }) => manager !== APPLIER);
  }

  /** `live` as kustomize-controller patches it between its dry run and its apply of `written`. */
  cleanedUp(live: KubeObject, written?: KubeObject): KubeObject {
    if (isMerged(live, written)) return live;
    const isTakenOver = ({ manager = '', subresource }: ManagedFieldsEntry) =>
      !subresource && this.undoneManagers.some((prefix) => manager.startsWith(prefix));
    const managedFields = live.metadata.managedFields?.map(
      (entry): ManagedFieldsEntry => (isTakenOver(entry) ? { ...entry, manager: APPLIER, operation: 'Apply' } : entry),
    );
    const bare = withoutMetadata(withoutMetadata(live, 'annotations', REMOVED_ANNOTATIONS), 'labels', REMOVED_LABELS);
    return { ...bare, metadata: { ...bare.metadata, managedFields } };
  }

  /** Whether a field outlasts the applies of the Kustomization that has the object today. */
  lasts(live: KubeObject, path: string[]): boolean {
    return this.isAsInGit(live, path) || this.survivesApply(live, path);
  }

  /** Also true where no Kustomization writes to the object, so that Git has no other value to put back. */
  private isAsInGit(live: KubeObject, path: string[]): boolean {
    if (!this.objects.has(applierOf(live) ?? '') || isNotApplied(live, false)) return true;
    const managers = managersOf(live, path);
    return managers.length === 0 || managers.some(({ manager }) => manager === APPLIER);
  }
}
