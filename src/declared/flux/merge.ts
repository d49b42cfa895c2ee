// What kustomize-controller will have made of Flux's objects, once the checkout is merged.
import { once } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { stringAt } from '../../core/json.ts';
import { identityOf, identityOfRef, type KubeObject, nameOf, type ObjectRef, refOf } from '../../manifest/object.ts';
import { changesByApply, inventoryOf, type LiveFlux, steersFlux } from './live.ts';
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
  /** What it fills in from Secrets, or decrypts. */
  secrets?: string[];
  /** All that was built, of any kind, by identity. */
  objects?: Map<string, KubeObject>;
} & ({ state: 'built' | 'unchanged' | 'elsewhere' } | { state: 'suspended' | 'failed'; why: string });

/** What a Kustomization may apply before all its inputs have arrived. */
export interface EarlyBuild {
  kustomization: KubeObject;
  objects: Map<string, KubeObject>;
  secrets: string[];
  /** The Kustomization, and what it still lacks. */
  race: string;
}

/** What becomes of a live object that nothing applies. `dropped`: the merge takes it out of Git, and yet it stays. */
export type MergeOutcome = { state: 'stays' | 'undecided' } | { state: 'deleted' | 'dropped' | 'unknown'; why: string };

export class Merge {
  readonly live: LiveFlux;
  readonly outcomes = new Map<string, BuildOutcome>();
  readonly declarations = new Map<string, Declaration>();
  /** By the Kustomization's key. */
  readonly earlyBuilds = new Map<string, EarlyBuild[]>();
  /** The identities of all that was built, of any kind, and of the Secrets that operators make from that. */
  readonly coming = new Set<string>();

  /** By the key of a Secret: the built object from which an operator makes it, such as a SealedSecret. */
  readonly secretOrders: Map<string, KubeObject>;

  constructor(live: LiveFlux, earlier?: Merge) {
    this.live = live;
    // An order outlasts the pass that found it, since it may make the very Kustomization that holds it fail.
    this.secretOrders = new Map(earlier?.secretOrders);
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
    const order = this.secretOrders.get(fluxName(reference));
    if (order && (await this.alters(order)))
      throw new UserError(`the merge adds or changes ${nameOf(order)}, from which ${fluxName(reference)} is made`);
    const live = await this.live.lookup(reference);
    const fate = live && this.fateOf(live);
    if (fate?.state === 'unknown') throw new UserError(`${fluxName(reference)} may change, since ${fate.why}`);
    return fate?.state === 'deleted' ? undefined : live;
  };

  /** Whether a built object of any kind is new, or has another spec than today. */
  private async alters(written: KubeObject): Promise<boolean> {
    const live = await this.live.counterpartOf(written);
    return !live || changesByApply(written, live).length > 0;
  }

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

  /**
   * Why a live object of any kind may be deleted, if only for a moment: the Kustomization that loses it, or loses one
   * above it, can prune before the one that gains it has applied.
   */
  whyAtRisk(live: KubeObject, trail: KubeObject[] = []): string | undefined {
    const fate = this.fateUnderApplier(live);
    if (fate.state === 'deleted') {
      const taker = this.takerOf(live);
      if (!taker) return fate.why;
      return `${fate.why}, and may prune ${keyOfObject(live)} before ${taker} takes it over; turn off prune there first`;
    }
    const applier = this.live.objects.get(applierOf(live) ?? '');
    if (!applier || trail.includes(live) || !isListedBy(applier, live) || isSpared(live)) return undefined;
    const early = this.earlyBuilds
      .get(keyOfObject(applier))
      ?.find((build) => specOf(build.kustomization).prune && !gives(build, refOf(live)));
    if (early) return `in a race, Flux may first apply ${early.race}, which prunes ${keyOfObject(live)}`;
    return deletesItsObjects(applier) ? this.whyAtRisk(applier, [...trail, live]) : undefined;
  }

  private takerOf(live: KubeObject): string | undefined {
    if (steersFlux(live)) return this.applied(keyOfObject(live))?.by;
    if (!this.coming.has(identityOf(live))) return undefined;
    return [...this.outcomes].find(([, outcome]) => gives(outcome, refOf(live)))?.[0];
  }

  /** As if no other Kustomization gave it. */
  private fateUnderApplier(live: KubeObject, trail: KubeObject[] = []): MergeOutcome {
    const name = applierOf(live) ?? '';
    const applier = this.live.objects.get(name);
    if (!applier || trail.includes(live)) return { state: 'stays' };
    const outcome = this.outcomes.get(name);
    if (outcome?.state === 'failed') return { state: 'unknown', why: `${name} could not be built: ${outcome.why}` };
    if (!isListedBy(applier, live) || gives(outcome, refOf(live))) return { state: 'stays' };
    const pruned = (why: string): MergeOutcome =>
      isSpared(live)
        ? { state: 'dropped', why: `${why}, but it is marked as not to be pruned` }
        : { state: 'deleted', why };
    switch (outcome?.state) {
      case 'unchanged':
      case 'elsewhere':
        return { state: 'stays' };
      case 'suspended':
        return { state: 'dropped', why: `${name} no longer has it, but ${outcome.why}` };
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

const isSpared = (live: KubeObject) => OPT_OUTS.some(([name, value]) => hasSwitch(live, name, value));
const isListedBy = (applier: KubeObject, live: KubeObject) => inventoryOf(applier)?.has(identityOf(live)) !== false;

/** kustomize gives a namespace to cluster-scoped objects of kinds that it does not know. */
export function gives(outcome: Pick<BuildOutcome, 'objects'> | undefined, ref: ObjectRef): boolean {
  const { objects = new Map<string, KubeObject>() } = outcome ?? {};
  if (objects.has(identityOfRef(ref))) return true;
  return (
    !ref.namespace &&
    [...objects.values()].some((object) => identityOfRef({ ...refOf(object), namespace: '' }) === identityOfRef(ref))
  );
}

export function deletesItsObjects(kustomization: KubeObject): boolean {
  const { suspend, prune } = specOf(kustomization);
  const policy = stringAt(kustomization, 'spec', 'deletionPolicy') ?? 'MirrorPrune';
  return !suspend && (policy === 'MirrorPrune' ? prune === true : policy !== 'Orphan');
}
