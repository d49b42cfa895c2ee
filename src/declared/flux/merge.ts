// What kustomize-controller will have made of Flux's objects, once the checkout is merged.
import { once } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { identityOf, identityOfRef, type KubeObject, nameOf, type ObjectRef, refOf } from '../../manifest/object.ts';
import { changesByApply, isFluxInput, type LiveFlux } from './live.ts';
import { applierOf, fluxName, hasSwitch, isNotApplied, keyOfObject, type ObjectLookup, specOf } from './objects.ts';

/** An object that a Kustomization builds. */
export interface Declaration {
  /** The object as it will be stored. */
  object: KubeObject;
  /** The Kustomization's key. */
  by: string;
  file(): string | undefined;
  /** Why its content cannot be known. */
  unknown?: string;
  /** Why Flux will not apply it. `object` is then as it was written. */
  heldBack?: string;
}

/**
 * The result for one Kustomization. `unchanged`: the merge does not affect it. `elsewhere`: unaffected too, and its
 * source or cluster is another one.
 */
export type BuildOutcome = {
  kustomization: KubeObject;
  /** The values that the build takes from Secrets, or decrypts. */
  secrets?: string[];
  /** All that was built, of any kind, by identity. */
  objects?: Map<string, KubeObject>;
  /** Whether Flux would build the same without the merge, and so only undoes edits or follows the cluster's variables. */
  isPending?(): Promise<boolean | undefined>;
} & ({ state: 'built' | 'unchanged' | 'elsewhere' } | { state: 'suspended' | 'failed'; why: string });

/** What a Kustomization may apply before all its inputs have arrived. */
export interface EarlyBuild {
  kustomization: KubeObject;
  objects: Map<string, KubeObject>;
  secrets: string[];
  /** For messages, such as "the new files of Kustomization/flux-system/apps with its old spec". */
  race: string;
}

/** What becomes of a live object that nothing applies. `dropped`: the merge takes it out of Git, and yet it stays. */
export type ObjectFate = { state: 'stays' | 'undecided' } | { state: 'deleted' | 'dropped' | 'unknown'; why: string };

/** Where several Kustomizations hold an object, the first of these fates is its last. */
const PREVAILING: ObjectFate['state'][] = ['stays', 'unknown', 'undecided', 'deleted', 'dropped'];
const PRUNE_MARK = 'kustomize.toolkit.fluxcd.io/prune';

export class Merge {
  readonly live: LiveFlux;
  readonly outcomes = new Map<string, BuildOutcome>();
  readonly declarations = new Map<string, Declaration>();
  /** By the Kustomization's key. */
  readonly earlyBuilds = new Map<string, EarlyBuild[]>();
  /** Which Kustomizations bring an object of any kind, or a Secret that an operator makes from one, by its identity. */
  readonly coming = new Map<string, string[]>();

  /** By a live object's identity: its values that Flux has decrypted. */
  readonly decrypted = new Map<string, string[]>();

  /** By the key of a Secret: the built object from which an operator makes it, such as a SealedSecret. */
  readonly secretProducers: Map<string, KubeObject>;

  constructor(live: LiveFlux, earlier?: Merge) {
    this.live = live;
    // Producers are kept from pass to pass, since a producer may make the Kustomization that holds it fail.
    this.secretProducers = new Map(earlier?.secretProducers);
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
    const producer = this.secretProducers.get(fluxName(reference));
    if (producer && (await this.alters(producer)))
      throw new UserError(`the merge adds or changes ${nameOf(producer)}, from which ${fluxName(reference)} is made`);
    const live = await this.live.lookup(reference);
    const fate = live && this.fateOf(live);
    if (fate?.state === 'unknown') throw new UserError(`${fluxName(reference)} may change, since ${fate.why}`);
    return fate?.state === 'deleted' ? undefined : live;
  };

  /** An object as Flux would have it after its next run, if there were no merge. */
  readonly lookupWithoutMerge: ObjectLookup = async (reference) => {
    const declared = this.applied(fluxName(reference));
    const isPending = declared && (await this.outcomes.get(declared.by)?.isPending?.());
    return isPending ? declared.object : this.live.lookup(reference);
  };

  /** Whether a built object of any kind is new, or has another spec than today. */
  private async alters(written: KubeObject): Promise<boolean> {
    const live = await this.live.counterpartOf(written);
    return !live || changesByApply(written, live).length > 0;
  }

  /** The objects of a kind after the merge: the declared ones, and the live ones that stay. */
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

  fateOf(live: KubeObject, trail: KubeObject[] = []): ObjectFate {
    if (this.applied(keyOfObject(live))) return { state: 'stays' };
    const fates = this.live.holdersOf(live).map((holder) => this.fateUnder(holder, live, trail));
    return PREVAILING.flatMap((state) => fates.filter((fate) => fate.state === state))[0] ?? { state: 'stays' };
  }

  /**
   * Why a live object of any kind may be deleted, if only for a moment: a Kustomization that loses it, or loses one
   * above it, can prune before the one that gains or keeps it has applied.
   */
  whyAtRisk(live: KubeObject, trail: KubeObject[] = []): string | undefined {
    return this.live
      .holdersOf(live)
      .map((holder) => this.whyAtRiskUnder(holder, live, trail))
      .find(Boolean);
  }

  private whyAtRiskUnder(holder: KubeObject, live: KubeObject, trail: KubeObject[]): string | undefined {
    const fate = this.fateUnder(holder, live);
    if (fate.state === 'deleted') {
      const [keeper, taker] = [this.keeperOf(live), this.nextApplierOf(live)];
      if (!keeper && !taker) return fate.why;
      const race = keeper
        ? `though ${keeper} has it too, since it belongs to whichever ran last`
        : `before ${taker} takes it over`;
      return `${fate.why}, and may prune ${keyOfObject(live)} ${race}; turn off prune there in Git, and merge that first`;
    }
    if (trail.includes(live) || this.isSparedBy(holder, live)) return undefined;
    const early = this.earlyBuilds
      .get(keyOfObject(holder))
      ?.find((build) => this.live.edits.prunes(build.kustomization) && !buildContains(build, refOf(live)));
    if (early) return `in a race, Flux may first apply ${early.race}, which prunes ${keyOfObject(live)}`;
    return this.live.edits.deletesItsObjects(holder) ? this.whyAtRisk(holder, [...trail, live]) : undefined;
  }

  /** Whether a Kustomization applies the object again, should another one prune it. */
  comesBack(live: KubeObject): boolean {
    return this.coming.has(identityOf(live)) || (this.live.holdersOf(live).length > 1 && Boolean(this.keeperOf(live)));
  }

  /** A Kustomization that has the object both today and after the merge. */
  private keeperOf(live: KubeObject): string | undefined {
    const keeper = this.live.holdersOf(live).find((holder) => this.fateUnder(holder, live).state === 'stays');
    return keeper && keyOfObject(keeper);
  }

  private nextApplierOf(live: KubeObject): string | undefined {
    if (isFluxInput(live)) return this.applied(keyOfObject(live))?.by;
    if (!this.coming.has(identityOf(live))) return undefined;
    return [...this.outcomes].find(([, outcome]) => buildContains(outcome, refOf(live)))?.[0];
  }

  /** All Kustomizations write as one manager, so the run of one removes a prune mark that only another has in Git. */
  private isSparedBy(holder: KubeObject, live: KubeObject): boolean {
    const { edits } = this.live;
    const outlastsRun = () =>
      isNotApplied(live, false) ||
      ['labels', 'annotations'].some((part) => edits.survivesApply(live, ['metadata', part, PRUNE_MARK]));
    return edits.optsOutOfPruning(live) && (applierOf(live) === keyOfObject(holder) || outlastsRun());
  }

  /** What a Kustomization that holds `live` does with it, whether or not another one applies it too. */
  private fateUnder(applier: KubeObject, live: KubeObject, trail: KubeObject[] = []): ObjectFate {
    const name = keyOfObject(applier);
    if (trail.includes(live)) return { state: 'stays' };
    const outcome = this.outcomes.get(name);
    if (outcome?.state === 'failed') return { state: 'unknown', why: notBuilt(name) + outcome.why };
    if (buildContains(outcome, refOf(live))) return { state: 'stays' };
    const undoing = this.live.edits.optsOutOfPruning(live)
      ? ', and its next run may remove the prune mark that another one wrote'
      : ', and Flux removes a prune mark that was set by hand';
    const inVain = hasSwitch(live, 'prune', 'disabled') ? undoing : '';
    const pruned = (why: string): ObjectFate =>
      this.isSparedBy(applier, live)
        ? { state: 'dropped', why: `${why}, but it is marked as not to be pruned` }
        : { state: 'deleted', why: why + inVain };
    switch (outcome?.state) {
      case 'unchanged':
      case 'elsewhere':
        return { state: 'stays' };
      case 'suspended':
        return { state: 'dropped', why: `${name} no longer has it, but ${outcome.why}` };
      case 'built':
        // The old `prune` counts too, because a Kustomization may get the new files before its new spec.
        return specOf(outcome.kustomization).prune || this.live.edits.prunes(applier)
          ? pruned(`${name} no longer has it`)
          : { state: 'dropped', why: `${name} no longer has it, but does not prune` };
    }
    const above = applier === live ? ({ state: 'stays' } as const) : this.fateOf(applier, [...trail, live]);
    if (above.state === 'unknown') return above;
    // A Kustomization that stays is still to be built. One that applied itself is a root.
    if (above.state !== 'deleted') return { state: applier === live ? 'stays' : 'undecided' };
    return this.live.edits.deletesItsObjects(applier)
      ? pruned(`${name} is deleted`)
      : { state: 'dropped', why: `${name} is deleted, but leaves what it applied` };
  }
}

const notBuilt = (kustomization: string) => `${kustomization} could not be built: `;

/** A Kustomization that holds its own source or variables fails again on their being unknown. The first cause counts. */
export const firstCause = (kustomization: string, why: string) => why.split(notBuilt(kustomization)).at(-1) ?? why;

/** The object as a build has it. kustomize gives a namespace even to cluster-scoped kinds that it does not know. */
export function builtAs(outcome: Pick<BuildOutcome, 'objects'> | undefined, ref: ObjectRef): KubeObject | undefined {
  const { objects = new Map<string, KubeObject>() } = outcome ?? {};
  const identity = identityOfRef(ref);
  if (objects.has(identity) || ref.namespace) return objects.get(identity);
  return [...objects.values()].find((object) => identityOfRef({ ...refOf(object), namespace: '' }) === identity);
}

export const buildContains = (outcome: Pick<BuildOutcome, 'objects'> | undefined, ref: ObjectRef) =>
  builtAs(outcome, ref) !== undefined;
