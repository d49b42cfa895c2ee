// Goes through the Kustomizations from their roots, as kustomize-controller will after the merge.
import { managersOf } from '../../compare/managed-fields.ts';
import { once } from '../../core/collections.ts';
import { ifPossible, isUserError, orUserError, UserError } from '../../core/errors.ts';
import { canonicalJson, own, stringAt } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import { identityOf, type KubeObject } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { secretsOrderedBy } from '../../risk/needs/missing.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { Artifact } from './artifact.ts';
import { type Builder, ciphertextIn, type Substitution, variablesOf, withAppliedNames } from './build.ts';
import type { KustomizationFiles } from './kustomization-files.ts';
import { commitIn, inventoryOf, isReconciled, type LiveFlux, steersFlux } from './live.ts';
import { type BuildOutcome, type Declaration, Merge } from './merge.ts';
import {
  entriesOf,
  FLUX_KINDS,
  type FluxReference,
  fluxName,
  hasSwitch,
  isSameSpec,
  keyOfObject,
  type ObjectLookup,
  referenceIn,
  referenceTo,
  specOf,
} from './objects.ts';
import { howToMap, refOfSource, type Sources } from './sources.ts';

export interface WalkContext {
  live: LiveFlux;
  sources: Sources;
  builder: Builder;
  masker: Masker;
}

const MOST_PASSES = 10;
const APPLIER = 'kustomize-controller';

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
    this.merge = new Merge(context.live);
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
      return isUserError(found)
        ? 'unknown'
        : found && { values: Object.fromEntries(entriesOf(found)), ...specOf(found) };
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
      ? { outcome: { kustomization, state: 'failed', why: result.message } as const }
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
    const contentOf = ({ object }: Declaration) => ({
      values: Object.fromEntries(entriesOf(object)),
      ...specOf(object),
    });
    const clashes = other && !isSameSpec(contentOf(other), contentOf(declaration));
    const both = [other?.by, declaration.by].sort().join(' and ');
    const unknown = clashes ? `${both} both have ${key}, and will overwrite each other` : declaration.unknown;
    this.merge.declarations.set(key, { ...declaration, unknown });
  }

  private async reconcile(kustomization: KubeObject): Promise<{ outcome: BuildOutcome; declarations?: Declaration[] }> {
    const { live, sources, builder, masker } = this.context;
    const [by, spec] = [keyOfObject(kustomization), specOf(kustomization)];
    const reference = referenceIn(kustomization, spec.sourceRef);
    // It writes to another cluster.
    if (spec.kubeConfig) return { outcome: { kustomization, state: 'elsewhere' } };
    const [artifact, source, substitution] = await Promise.all([
      sources.artifactOf(reference, this.lookup, this.earlier.generators()),
      this.lookup(reference),
      variablesOf(kustomization, this.lookup),
    ]);
    masker.learnValues(Object.fromEntries(substitution.variables));
    masker.learnObjects(substitution.from);
    const secrets = substitution.from.flatMap((from) => (from.kind === 'Secret' ? [...entriesOf(from).values()] : []));
    for (const secret of secrets) masker.learnWhole(secret);
    const isAsApplied = await this.isAsApplied(kustomization, source, substitution);
    if (!artifact) {
      if (isAsApplied) return { outcome: { kustomization, state: 'elsewhere' } };
      throw new UserError(
        `the merge reaches it, but ${fluxName(reference)} is not this checkout; ${howToMap(reference)}`,
      );
    }

    const files = builder.filesOf(artifact, kustomization);
    const declared = (object: KubeObject): Declaration => ({ object, by, file: () => fileOf(object, index()) });
    const index = once(() => writtenHelmReleases(artifact, files));
    // What the merge itself suspends may apply the merge first.
    const suspended = [kustomization, source].find(
      (object) => object && specOf(object).suspend && specOf(live.objects.get(keyOfObject(object)) ?? object).suspend,
    );
    if (isAsApplied && !suspended && (await this.hasAppliedThese(by, artifact, files, substitution)))
      return {
        outcome: { kustomization, secrets, state: 'unchanged' },
        declarations: live.appliedBy(by).map(declared),
      };

    const applier = live.objects.get(by);
    const built = await builder.build(artifact, kustomization, substitution.variables);
    const objects = withAppliedNames(built.filter(steersFlux), (applier && inventoryOf(applier)) ?? []);
    masker.learnObjects(objects);
    for (const key of built.flatMap((object) => [identityOf(object), ...secretsOrderedBy(object)]))
      this.merge.coming.add(key);
    const why = suspended && `${keyOfObject(suspended)} is suspended`;
    const declarations = await Promise.all(
      objects.map(async (written) => ({
        ...declared(written),
        ...(why ? { heldBack: why } : this.whenApplied(written)),
        ...(await this.decrypted(written, artifact, files, { applier, source })),
      })),
    );
    if (applier && spec.prune && !why && inventoryOf(applier)?.includes(by) && !objects.map(keyOfObject).includes(by))
      throw new UserError('the merge takes it out of its own files, so Flux would delete it and all that it applied');
    return {
      outcome: why ? { kustomization, state: 'suspended', why } : { kustomization, secrets, state: 'built' },
      declarations,
    };
  }

  /** Whether all but its files is as the cluster has it. */
  private async isAsApplied(kustomization: KubeObject, source: KubeObject | undefined, { variables }: Substitution) {
    const { objects, lookup } = this.context.live;
    const applier = objects.get(keyOfObject(kustomization));
    const today = applier && (await orUserError(variablesOf(applier, lookup)));
    if (!today || isUserError(today)) return false;
    const essence = (object: KubeObject | undefined) => ({ ...specOf(object), interval: undefined });
    return (
      isSameSpec(essence(applier), essence(kustomization)) &&
      isSameSpec(essence(source && objects.get(keyOfObject(source))), essence(source)) &&
      canonicalJson(Object.fromEntries(today.variables)) === canonicalJson(Object.fromEntries(variables))
    );
  }

  /** Whether the live objects are this build already, which spares running kustomize. */
  private async hasAppliedThese(
    key: string,
    { checkout }: Artifact,
    files: KustomizationFiles,
    { from }: Substitution,
  ) {
    const { live } = this.context;
    const applier = live.objects.get(key);
    const commit = commitIn(stringAt(applier, 'status', 'lastAppliedRevision'));
    if (!applier || !checkout || !commit || !isReconciled(applier)) return false;
    const appliedAt = Date.parse(conditionOf(applier, 'Ready')?.since ?? '');
    const variables = await Promise.all(from.map((source) => live.lookup(referenceTo(source))));
    const isOlder = (object?: KubeObject) =>
      object?.metadata.managedFields?.every(({ time = '' }) => Date.parse(time) < appliedAt);
    const isUntouched = (object: KubeObject) =>
      object.metadata.managedFields?.every(
        ({ manager, fieldsV1 }) => manager === APPLIER || !own(fieldsV1, 'f:spec'),
      ) && !isLeftAlone(object);
    const applied = live.appliedBy(key);
    const listed = inventoryOf(applier)?.filter((entry) => FLUX_KINDS.some(({ kind }) => entry.startsWith(`${kind}/`)));
    return (
      variables.every(isOlder) &&
      applied.every(isUntouched) &&
      listed?.sort().join() === applied.map(keyOfObject).sort().join() &&
      checkout.isAsIn(commit, [...files.read, ...checkout.ignoreFiles()], files.scanned)
    );
  }

  /** What Flux's apply makes of an object that exists. */
  private whenApplied(written: KubeObject): Partial<Declaration> {
    const live = this.context.live.objects.get(keyOfObject(written));
    if (isLeftAlone(written, Boolean(live)) || isLeftAlone(live))
      return { heldBack: 'it is marked so that kustomize-controller leaves it alone' };
    // `flux suspend` outlasts an apply that does not name the field. What kubectl wrote does not.
    const staysSuspended =
      live &&
      specOf(live).suspend &&
      specOf(written).suspend === undefined &&
      managersOf(live, ['spec', 'suspend']).some(
        ({ manager }) => manager !== APPLIER && (!manager.startsWith('kubectl') || hasSwitch(live, 'ssa', 'merge')),
      );
    return staysSuspended ? { object: { ...written, spec: { ...specOf(written), suspend: true } } } : {};
  }

  /** We hold no key, so an encrypted object is known only where the cluster has it from the very same file. */
  private async decrypted(
    written: KubeObject,
    artifact: Artifact,
    files: KustomizationFiles,
    { applier, source }: { applier?: KubeObject; source?: KubeObject },
  ): Promise<Partial<Declaration>> {
    const ciphertext = ciphertextIn(written);
    if (!ciphertext) return {};
    const holder = files.read.find((file) => artifact.read(file).includes(ciphertext));
    const { checkout, path = keyOfObject(written) } = artifact.files.get(holder ?? '') ?? {};
    const base = await checkout?.firstOf(await baseRevisions(checkout.remotes(), applier, source));
    if (!base)
      return { unknown: `${path} is encrypted, and Git cannot tell whether the merge changes it; fetch the history` };
    if (!(await checkout?.isAsIn(base, [path]))) return { unknown: `the merge changes ${path}, which is encrypted` };
    const object = await orUserError(this.context.live.lookup(referenceTo(written)));
    if (object && !isUserError(object)) return { object };
    return { unknown: `${path} is encrypted, and ${object?.message ?? `the cluster lacks ${keyOfObject(written)}`}` };
  }
}

/** What the merge starts from, the best first: the commit that Flux applied, or else the branch that it follows. */
async function baseRevisions(remotes: Promise<{ name: string }[]>, applier?: KubeObject, source?: KubeObject) {
  const applied = ['lastAppliedOriginRevision', 'lastAppliedRevision'].flatMap(
    (field) => commitIn(stringAt(applier, 'status', field)) ?? [],
  );
  const branch = /^branch (.*)/.exec(refOfSource(source))?.[1];
  if (!branch) return applied;
  const remote = (await remotes).map(({ name }) => `refs/remotes/${name}/${branch}`);
  return [...applied, ...remote, ...(applied.length > 0 ? [] : [`refs/heads/${branch}`])];
}

function isLeftAlone(object: KubeObject | undefined, exists = true): boolean {
  return (
    hasSwitch(object, 'reconcile', 'disabled') ||
    hasSwitch(object, 'ssa', 'ignore') ||
    (exists && hasSwitch(object, 'ssa', 'ifnotpresent'))
  );
}

type WrittenIn = { file: string; written: KubeObject }[];

function writtenHelmReleases(artifact: Artifact, { resources }: KustomizationFiles): WrittenIn {
  return resources
    .filter((path) => artifact.text(path).includes('HelmRelease'))
    .flatMap((path) =>
      (ifPossible(() => parseManifest(artifact.text(path), path)) ?? [])
        .filter(({ kind }) => kind === 'HelmRelease')
        .map((written) => ({ file: artifact.files.get(path)?.path ?? path, written })),
    );
}

/** kustomize and variables may have changed the name and the namespace, so the closest counts. */
function fileOf({ metadata }: KubeObject, candidates: WrittenIn): string | undefined {
  const named = candidates.filter(({ written }) => written.metadata.name === metadata.name);
  const closest =
    named.find(({ written }) => written.metadata.namespace === metadata.namespace) ??
    named.find(({ file }) => file.split('/').includes(metadata.namespace ?? '')) ??
    named[0] ??
    candidates.find(({ written }) => metadata.name.includes(written.metadata.name)) ??
    candidates.find(({ written }) => written.metadata.name.includes('$'));
  return closest?.file;
}
