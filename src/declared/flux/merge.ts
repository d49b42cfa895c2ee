// What kustomize-controller will have made of Flux's objects, once the checkout is merged.
import { once } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { inventoryOf, type LiveFlux } from './live.ts';
import { applierOf, fluxName, hasSwitch, keyOfObject, type ObjectLookup, specOf } from './objects.ts';

/** An object that a Kustomization gives. */
export interface Declaration {
  /** As it will be stored. */
  object: KubeObject;
  /** The Kustomization's key. */
  by: string;
  file(): string | undefined;
  /** Why its content cannot be known. */
  unknown?: string;
  /** Why Flux will not apply it. `object` is then as it was written. */
  heldBack?: string;
}

/** How one Kustomization came out. `unchanged`: the merge reaches nothing of it. `elsewhere`: nor are its files here. */
export type BuildOutcome = {
  kustomization: KubeObject;
  /** The values of its variables that came from Secrets. */
  secrets?: string[];
} & ({ state: 'built' | 'unchanged' | 'elsewhere' } | { state: 'suspended' | 'failed'; why: string });

/** What becomes of a live object that nothing applies. `dropped`: the merge takes it out of Git, and yet it stays. */
export type MergeOutcome = { state: 'stays' | 'undecided' } | { state: 'deleted' | 'dropped' | 'unknown'; why: string };

export class Merge {
  readonly live: LiveFlux;
  readonly outcomes = new Map<string, BuildOutcome>();
  readonly declarations = new Map<string, Declaration>();
  /** The identities of all that was built, of any kind, and of the Secrets that operators make from that. */
  readonly coming = new Set<string>();

  constructor(live: LiveFlux) {
    this.live = live;
  }

  /** The declaration that Flux will carry out. */
  applied(key: string): Declaration | undefined {
    const declaration = this.declarations.get(key);
    return declaration?.heldBack ? undefined : declaration;
  }

  readonly lookup: ObjectLookup = async (reference) => {
    const declared = this.applied(fluxName(reference));
    if (declared?.unknown) throw new UserError(declared.unknown);
    if (declared) return declared.object;
    const live = await this.live.lookup(reference);
    const fate = live && this.fateOf(live);
    if (fate?.state === 'unknown') throw new UserError(`${fluxName(reference)} may change, since ${fate.why}`);
    return fate?.state === 'deleted' ? undefined : live;
  };

  /** Those that are declared, and those that stay. */
  ofKind(kind: string): KubeObject[] {
    const declared = [...this.declarations.values()].filter(
      ({ object, heldBack }) => object.kind === kind && !heldBack,
    );
    const staying = this.live
      .ofKind(kind)
      .filter((live) => !this.applied(keyOfObject(live)) && this.fateOf(live).state !== 'deleted');
    return [...declared.map(({ object }) => object), ...staying];
  }

  readonly generators = once(() => this.ofKind('ArtifactGenerator'));

  fateOf(live: KubeObject, trail: KubeObject[] = []): MergeOutcome {
    const key = keyOfObject(live);
    return this.applied(key) ? { state: 'stays' } : this.fateUnderApplier(live, trail);
  }

  /** As if no other Kustomization gave it. */
  fateUnderApplier(live: KubeObject, trail: KubeObject[] = []): MergeOutcome {
    const name = applierOf(live) ?? '';
    const applier = this.live.objects.get(name);
    if (!applier || trail.includes(live)) return { state: 'stays' };
    const outcome = this.outcomes.get(name);
    if (outcome?.state === 'failed') return { state: 'unknown', why: `${name} could not be built: ${outcome.why}` };
    if (inventoryOf(applier)?.includes(keyOfObject(live)) === false) return { state: 'stays' };
    const pruned = (why: string): MergeOutcome =>
      OPT_OUTS.some(([name, value]) => hasSwitch(live, name, value))
        ? { state: 'dropped', why: `${why}, but it is marked as not to be pruned` }
        : { state: 'deleted', why };
    switch (outcome?.state) {
      case 'unchanged':
      case 'elsewhere':
        return { state: 'stays' };
      case 'suspended':
        return this.declarations.has(keyOfObject(live))
          ? { state: 'stays' }
          : { state: 'dropped', why: `${name} no longer has it, but ${outcome.why}` };
      case 'built':
        // It may get the new files before it gets its new spec.
        return specOf(outcome.kustomization).prune || specOf(applier).prune
          ? pruned(`${name} no longer has it`)
          : { state: 'dropped', why: `${name} no longer has it, but does not prune` };
    }
    const above = applier === live ? ({ state: 'stays' } as const) : this.fateOf(applier, [...trail, live]);
    if (above.state === 'unknown') return above;
    // A Kustomization that stays is still to be built. One that applied itself is a root.
    if (above.state !== 'deleted') return { state: applier === live ? 'stays' : 'undecided' };
    return deletesItsObjects(applier)
      ? pruned(`${name} is deleted`)
      : { state: 'dropped', why: `${name} is deleted, but leaves what it applied` };
  }
}

const OPT_OUTS = [
  ['prune', 'disabled'],
  ['reconcile', 'disabled'],
  ['ssa', 'ignore'],
] as const;

function deletesItsObjects(kustomization: KubeObject): boolean {
  const { suspend, prune } = specOf(kustomization);
  const policy = stringAt(kustomization, 'spec', 'deletionPolicy') ?? 'MirrorPrune';
  return !suspend && (policy === 'MirrorPrune' ? prune === true : policy !== 'Orphan');
}
