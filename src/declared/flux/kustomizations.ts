// Goes through the Kustomizations from their roots, as kustomize-controller will after the merge.
import { unless } from '../../cluster/api-error.ts';
import { cached, indexBy, once } from '../../core/collections.ts';
import { isUserError, orUserError, UserError } from '../../core/errors.ts';
import { canonicalJson, listAt, stringAt } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { secretsRequestedBy } from '../../risk/needs/missing.ts';
import { CIPHERTEXT_START } from '../../secrets/ciphertext.ts';
import type { Masker } from '../../secrets/masker.ts';
import { applyOf } from './apply.ts';
import type { Artifact } from './artifact.ts';
import { type Builder, type Substitution, variablesOf } from './build.ts';
import { ciphertextsIn, decryptedLike, whyMayBeRefilled, withAppliedNames } from './encrypted.ts';
import { isReachedByInclude } from './includes.ts';
import { fileFinder, type KustomizationFiles } from './kustomization-files.ts';
import { type Counterpart, commitIn, inventoryOf, isFluxInput, isReconciled, type LiveFlux } from './live.ts';
import { type BuildOutcome, type Declaration, firstCause, Merge } from './merge.ts';
import { areUnchangedByMerge } from './merge-base.ts';
import {
  contentOf,
  FLUX_KINDS,
  type FluxReference,
  fluxName,
  hasSwitch,
  isAmong,
  isNotApplied,
  isSameSpec,
  keyOfObject,
  type ObjectLookup,
  referenceIn,
  referenceTo,
  specOf,
} from './objects.ts';
import { howToMap, refOfSource, type Sources } from './sources.ts';
import { type Inventories, isWrittenSince } from './touched.ts';

export interface WalkContext {
  live: LiveFlux;
  inventories: Inventories;
  sources: Sources;
  builder: Builder;
  masker: Masker;
}

const MOST_PASSES = 10;

/**
 * One Kustomization may give the variables, the source or the very spec of another that comes before it. So each pass
 * reads those from the pass before, until one has read nothing that it goes on to change.
 */
export async function mergeOf(context: WalkContext): Promise<Merge> {
  let earlier = new Merge(context.live);
  for (let pass = 0; pass < MOST_PASSES; pass++) {
    const walk = new Walk(context, earlier);
    const merge = await walk.run();
    if (await walk.isSettled()) return merge;
    earlier = merge;
  }
  throw new UserError('the Kustomizations keep changing the variables or specs of one another, in a cycle');
}

class Walk {
  private readonly context: WalkContext;
  private readonly earlier: Merge;
  private readonly merge: Merge;
  private readonly started = new Set<string>();
  private readonly asked = new Map<string, FluxReference>();

  constructor(context: WalkContext, earlier: Merge) {
    this.context = context;
    this.earlier = earlier;
    this.merge = new Merge(context.live, earlier);
  }

  private readonly lookup: ObjectLookup = (reference) => {
    this.asked.set(fluxName(reference), reference);
    return this.earlier.lookup(reference);
  };

  async run(): Promise<Merge> {
    for (;;) {
      const waiting = this.context.live.ofKind('Kustomization').filter((live) => !this.started.has(keyOfObject(live)));
      const inState = (...states: string[]) => waiting.filter((live) => states.includes(this.merge.fateOf(live).state));
      const staying = inState('stays', 'dropped');
      // Of Kustomizations that apply each other, any can come first.
      const roots = staying.length > 0 ? staying : inState('undecided').slice(0, 1);
      if (roots.length === 0) return this.merge;
      await Promise.all(
        roots.map((live) => {
          this.asked.set(keyOfObject(live), referenceTo(live));
          return this.visit(this.earlier.applied(keyOfObject(live))?.object ?? live);
        }),
      );
    }
  }

  async isSettled(): Promise<boolean> {
    const contentIn = async ({ lookup }: Merge, reference: FluxReference) => {
      const found = await orUserError(lookup(reference));
      return isUserError(found) ? 'unknown' : found && contentOf(found);
    };
    const alike = [...this.asked.values()].map(async (reference) =>
      isSameSpec(await contentIn(this.earlier, reference), await contentIn(this.merge, reference)),
    );
    const generatorsIn = (merge: Merge) => merge.generators().map(specOf).map(canonicalJson).sort().join();
    return (await Promise.all(alike)).every(Boolean) && generatorsIn(this.earlier) === generatorsIn(this.merge);
  }

  private async visit(kustomization: KubeObject): Promise<void> {
    const key = keyOfObject(kustomization);
    if (this.started.has(key)) return;
    this.started.add(key);
    const result = await orUserError(this.reconcile(kustomization));
    const { outcome, declarations = [] } = isUserError(result)
      ? { outcome: { kustomization, state: 'failed', why: firstCause(key, result.message) } as const }
      : result;
    this.merge.outcomes.set(key, outcome);
    for (const declaration of declarations) this.declare(declaration);
    const children = declarations.filter(({ object, heldBack }) => object.kind === 'Kustomization' && !heldBack);
    await Promise.all(
      children.map(({ object, unknown }) => {
        if (!unknown) return this.visit(object);
        this.started.add(keyOfObject(object));
        return this.merge.outcomes.set(keyOfObject(object), { kustomization: object, state: 'failed', why: unknown });
      }),
    );
  }

  private declare(declaration: Declaration): void {
    const key = keyOfObject(declaration.object);
    const other = this.merge.applied(key);
    if (other && declaration.heldBack) return;
    const clashes = other && !isSameSpec(contentOf(other.object), contentOf(declaration.object));
    const both = [other?.by, declaration.by].sort().join(' and ');
    const unknown = clashes ? `${both} both have ${key}, and will overwrite each other` : declaration.unknown;
    this.merge.declarations.set(key, { ...declaration, unknown });
  }

  private async reconcile(kustomization: KubeObject): Promise<{ outcome: BuildOutcome; declarations?: Declaration[] }> {
    const { live, sources, builder, masker } = this.context;
    const [by, spec] = [keyOfObject(kustomization), specOf(kustomization)];
    const reference = referenceIn(kustomization, spec.sourceRef);
    const [artifact, source, substitution] = await Promise.all([
      sources.artifactOf(reference, this.lookup, this.earlier.generators()),
      this.lookup(reference),
      variablesOf(kustomization, this.lookup),
    ]);
    masker.learnValues(Object.fromEntries(substitution.variables));
    masker.learnObjects(substitution.from);
    const { secrets } = substitution;
    for (const secret of secrets) masker.learnWhole(secret);
    const isAsApplied = await this.isAsIn(live.lookup, kustomization, source, substitution);
    if (!artifact) {
      const around = { sources, lookup: this.lookup, today: live.lookup, generators: this.earlier.generators() };
      if (isAsApplied && !(await isReachedByInclude(around, reference)))
        return { outcome: { kustomization, state: 'elsewhere' } };
      const [name, ref] = [fluxName(reference), refOfSource(source)];
      const today = live.objects.get(name);
      const how =
        today?.kind === 'GitRepository' && refOfSource(today) !== ref
          ? `points ${name} at ${ref}, which`
          : `reaches it, but ${name}`;
      throw new UserError(`the merge ${how} is not this checkout; ${howToMap(reference)}`);
    }

    const files = builder.filesOf(artifact, kustomization);
    const applier = live.objects.get(by);
    const keepsFiles = (paths: string[], folders: string[] = []) =>
      areUnchangedByMerge(artifact, paths, folders, { applier, source });
    if (spec.kubeConfig) {
      if (isAsApplied && (await keepsFiles(files.read, files.scanned)))
        return { outcome: { kustomization, state: 'elsewhere' } };
      throw new UserError('the merge may change what it applies, and its kubeConfig leads to another cluster');
    }
    const fileOf = fileFinder(artifact, files);
    const declared = (object: KubeObject): Declaration => ({ object, by, file: () => fileOf(object) });
    // A suspension counts only if it is live already. One that the merge adds may come after Flux has applied the
    // merge.
    const suspended = [kustomization, source].find(
      (object) =>
        object && specOf(object).suspend && live.edits.staysSuspended(live.objects.get(keyOfObject(object)) ?? object),
    );
    if (isAsApplied && !suspended && (await this.isBuildAlreadyApplied(by, artifact, files, substitution)))
      return {
        outcome: { kustomization, secrets, state: 'unchanged' },
        declarations: live.appliedBy(by).map(declared),
      };

    const built = await builder.build(artifact, kustomization, substitution);
    const objects = indexBy(
      withAppliedNames(built.objects.map(live.asBuilt), [...(inventoryOf(applier)?.keys() ?? [])]),
      identityOf,
    );
    const why = suspended && `${keyOfObject(suspended)} is suspended`;
    if (
      applier &&
      spec.prune &&
      !why &&
      inventoryOf(applier)?.has(identityOf(applier)) &&
      !objects.has(identityOf(applier))
    )
      throw new UserError('the merge takes it out of its own files, so Flux would delete it and all that it applied');
    masker.learnObjects(objects.values());
    for (const [identity, object] of why ? [] : objects) {
      if (isNotApplied(object, false)) continue;
      for (const key of [identity, ...secretsRequestedBy(object)]) cached(this.merge.coming, key, () => []).push(by);
      for (const key of secretsRequestedBy(object)) this.merge.secretProducers.set(key, object);
    }
    const encryptedFiles = once(() => files.read.filter((file) => artifact.read(file).includes(CIPHERTEXT_START)));
    const outgoing = once(async () => {
      const today = applier && (await unless(isUserError, variablesOf(applier, live.lookup)));
      return new Map(
        [...(today?.variables ?? [])].filter(([name, value]) => substitution.variables.get(name) !== value),
      );
    });
    const inputs = [...objects.values()].filter(isFluxInput);
    const counterparts = why ? [] : await live.counterpartsOf(inputs, kustomization);
    const declarations = await Promise.all(
      inputs.map(async (written, index) => {
        const {
          object: plain = written,
          unknown,
          secrets = [],
        } = await this.decrypted(written, artifact, files, encryptedFiles, keepsFiles);
        built.secrets.push(...secrets);
        if (!why && !spec.decryption) await this.refuseUndecrypted(written);
        const doubt = unknown ?? (plain === written ? undefined : whyMayBeRefilled(plain, secrets, await outgoing()));
        const applied = why ? { heldBack: why } : this.whenApplied(kustomization, plain, counterparts[index] ?? {});
        return { ...declared(plain), ...applied, unknown: doubt ?? applied.unknown };
      }),
    );
    for (const secret of built.secrets) masker.learnWhole(secret);
    const isPending = once(
      async () =>
        (await this.isAsIn(this.earlier.lookupWithoutMerge, kustomization, source, substitution)) &&
        areUnchangedByMerge(artifact, files.read, files.scanned, { applier, source, withIgnoreRules: true }),
    );
    const known = { kustomization, objects, secrets: built.secrets, isPending };
    return { outcome: why ? { ...known, state: 'suspended', why } : { ...known, state: 'built' }, declarations };
  }

  /** Whether the Kustomization's spec, source and variables are the same as `lookup` has them. */
  private async isAsIn(
    lookup: ObjectLookup,
    kustomization: KubeObject,
    source: KubeObject | undefined,
    { variables }: Substitution,
  ) {
    const applier = await lookup(referenceTo(kustomization));
    const today = applier && (await orUserError(variablesOf(applier, lookup)));
    if (!today || isUserError(today)) return false;
    // The live objects hold these, also where the merge drops their source.
    for (const secret of today.secrets) this.context.masker.learnWhole(secret);
    const essence = (object: KubeObject | undefined) => ({ ...specOf(object), interval: undefined });
    return (
      isSameSpec(essence(applier), essence(kustomization)) &&
      isSameSpec(essence(source && (await lookup(referenceTo(source)))), essence(source)) &&
      canonicalJson(Object.fromEntries(today.variables)) === canonicalJson(Object.fromEntries(variables))
    );
  }

  /** Whether the live objects are this build already, which spares running kustomize. */
  private async isBuildAlreadyApplied(
    key: string,
    artifact: Artifact,
    files: KustomizationFiles,
    { from }: Substitution,
  ) {
    const [{ live }, { checkout }] = [this.context, artifact];
    const applier = live.objects.get(key);
    const commit = commitIn(stringAt(applier, 'status', 'lastAppliedRevision'));
    if (!applier || !checkout || !commit || !isReconciled(applier)) return false;
    const variables = await Promise.all(from.map((source) => live.lookup(referenceTo(source))));
    // An optional source of variables that is absent may have been deleted since.
    const mayLackVariables =
      from.length < listAt(applier, 'spec', 'postBuild', 'substituteFrom').length &&
      [...files.files.values()].some((content) => content.includes('${'));
    const applied = live.appliedBy(key);
    const listed = [...(inventoryOf(applier) ?? [])].flatMap(([identity, ref]) =>
      isAmong(FLUX_KINDS, ref) ? identity : [],
    );
    // An encrypted HelmRelease or ConfigMap must be built, to learn which of its values to mask.
    const encryptsSettings = (file: string) =>
      artifact.read(file).includes(CIPHERTEXT_START) && /\b(HelmRelease|ConfigMap)\b/.test(artifact.text(file));
    return (
      !mayLackVariables &&
      variables.every((source) => source && !isWrittenSince(source, applier)) &&
      listed.sort().join() === applied.map(identityOf).sort().join() &&
      !(specOf(applier).decryption && files.resources.some(encryptsSettings)) &&
      (await checkout.ignoresAsIn(commit)) &&
      (await checkout.isAsIn(commit, files.read, files.scanned)) &&
      this.context.inventories.isIntact(applier, artifact, files)
    );
  }

  /** What Flux's apply makes of an object, given its live counterpart or the reason why that cannot be read. */
  private whenApplied(kustomization: KubeObject, written: KubeObject, found: Counterpart): Partial<Declaration> {
    const apply = applyOf(this.context.live.edits, kustomization, written, found.live);
    if (!apply) return { heldBack: 'it is marked so that kustomize-controller leaves it alone' };
    if (found.error && written.kind !== 'Namespace')
      return { unknown: `cannot read ${keyOfObject(written)}: ${found.error}` };
    return { object: apply.stored() };
  }

  /** Without `decryption`, Flux fails on an encrypted object, and writes a generator's ciphertexts over the values. */
  private async refuseUndecrypted(written: KubeObject): Promise<void> {
    if (ciphertextsIn(written).length === 0 || hasSwitch(written, 'decrypt', 'disabled')) return;
    const live = written.sops ? undefined : await this.context.live.lookup(referenceTo(written));
    if (written.sops || (live && ciphertextsIn(live).length === 0))
      throw new UserError(`${keyOfObject(written)} is encrypted, and the Kustomization has no spec.decryption`);
  }

  /** The cluster has an encrypted object's values, as long as the merge leaves its files alone. */
  private async decrypted(
    written: KubeObject,
    artifact: Artifact,
    files: KustomizationFiles,
    encryptedFiles: () => string[],
    keepsFiles: (paths: string[]) => Promise<boolean | undefined>,
  ): Promise<{ object?: KubeObject; secrets?: string[]; unknown?: string }> {
    const ciphertexts = ciphertextsIn(written);
    if (ciphertexts.length === 0) return {};
    const holders = encryptedFiles().filter((file) => ciphertexts.some((text) => artifact.text(file).includes(text)));
    const paths = someOf(holders.map((file) => artifact.files.get(file)?.path ?? file)) || keyOfObject(written);
    // Under base64, a ciphertext cannot be found in its file.
    const isKept = await keepsFiles(holders.length > 0 ? holders : files.read);
    if (isKept === undefined)
      return { unknown: `${paths} is encrypted, and Git cannot tell whether the merge changes it; fetch the history` };
    if (!isKept) return { unknown: `the merge changes ${paths}, which is encrypted` };
    const live = await orUserError(this.context.live.lookup(referenceTo(written)));
    if (isUserError(live)) return { unknown: `${paths} is encrypted, and ${live.message}` };
    const lacking = `${live ? 'some values of ' : ''}${keyOfObject(written)}`;
    return (
      (live && decryptedLike(written, live)) ?? { unknown: `${paths} is encrypted, and the cluster lacks ${lacking}` }
    );
  }
}
