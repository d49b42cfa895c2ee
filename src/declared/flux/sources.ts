// Which of Flux's sources are on this machine: the checkout itself, and the folders that flags name.
import { posix } from 'node:path';
import { cached, unique } from '../../core/collections.ts';
import { UserError } from '../../core/errors.ts';
import { canonicalJson, type Json, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { Checkout, isWithin, repositoryName } from '../checkout.ts';
import { Artifact, type CheckoutFile, packedFiles, rootedPath } from './artifact.ts';
import {
  type FluxReference,
  fluxName,
  keyOfObject,
  type ObjectLookup,
  referenceIn,
  referenceTo,
  specOf,
} from './objects.ts';

/** `name` is `NAME`, `NAMESPACE/NAME` or `KIND/NAMESPACE/NAME`. */
export interface FolderMapping {
  name: string;
  folder: string;
}

export const mapsTo = ({ name }: FolderMapping, reference: FluxReference) =>
  `/${fluxName(reference)}`.toLowerCase().endsWith(`/${name}`.toLowerCase());

export const howToMap = ({ namespace, name }: FluxReference) =>
  `check out what that source will give, at its own ref, and name its folder with --source ${namespace}/${name}=FOLDER`;

export class Sources {
  private readonly checkout: Checkout;
  private readonly mappings: (FolderMapping & { checkout: Checkout })[];
  /** The repositories that the checkout's remotes name, each with the ref that a merge moves. */
  private readonly followed: Map<string, string>;
  private readonly artifacts = new Map<string, Artifact>();
  private readonly earlier = new Map<string, Promise<Sources>>();
  private readonly asked: FluxReference[] = [];

  private constructor(checkout: Checkout, mappings: Sources['mappings'], followed: Map<string, string>) {
    this.checkout = checkout;
    this.followed = followed;
    this.mappings = mappings;
  }

  static async of(checkout: Checkout, mappings: FolderMapping[], repositories: KubeObject[]): Promise<Sources> {
    const matching = await followersOf(checkout, repositories);
    const isNamed = mappings.some(({ folder }) => Checkout.at(folder).root === checkout.root);
    if (matching.length === 0 && mappings.length === 0) {
      const known = repositories.map((each) => `${each.metadata.namespace}/${each.metadata.name} (${urlOf(each)})`);
      throw new UserError(
        `no GitRepository in the cluster has a remote of ${checkout.root} as its URL; say which source it is with --source NAMESPACE/NAME=.${known.length > 0 ? ` The cluster has ${known.join(', ')}` : ''}`,
      );
    }
    const ref = matching.length > 0 && !isNamed && (await refThatMoves(checkout, matching));
    const mapped = mappings.map((mapping) => {
      const folder = Checkout.at(mapping.folder);
      return { ...mapping, checkout: folder.root === checkout.root ? checkout : folder };
    });
    return new Sources(checkout, mapped, new Map(ref ? matching.map((each) => [urlOf(each), ref]) : []));
  }

  /** These sources with the files of `commit`, in each repository that has it. */
  asOf(commit: string): Promise<Sources> {
    const earlier = async (checkout: Checkout) => (await (await checkout.committable()).asOf(commit)) ?? checkout;
    return cached(this.earlier, commit, async () => {
      const mappings = this.mappings.map(async (each) => ({ ...each, checkout: await earlier(each.checkout) }));
      return new Sources(await earlier(this.checkout), await Promise.all(mappings), this.followed);
    });
  }

  /** The `--source` flags that match no source. A mistyped name would leave its source looking unchanged. */
  idleMappings(existing: KubeObject[]): FolderMapping[] {
    const known = [...this.asked, ...existing.map(referenceTo)];
    return this.mappings.filter((mapping) => !known.some((reference) => mapsTo(mapping, reference)));
  }

  checkoutOf(source: KubeObject): Checkout | undefined {
    const isFollowed = source.kind === 'GitRepository' && this.followed.get(urlOf(source)) === refOfSource(source);
    const mapped = this.mappings.find((mapping) => mapsTo(mapping, referenceTo(source)));
    return mapped?.checkout ?? (isFollowed ? this.checkout : undefined);
  }

  /** `undefined` for a source that is not on this machine. */
  async artifactOf(
    reference: FluxReference,
    lookup: ObjectLookup,
    generators: KubeObject[],
    trail: string[] = [],
  ): Promise<Artifact | undefined> {
    const name = fluxName(reference);
    this.asked.push(reference);
    if (trail.includes(name)) throw new UserError(`these sources include each other: ${[...trail, name].join(' > ')}`);
    const nested = (inner: FluxReference) => this.artifactOf(inner, lookup, generators, [...trail, name]);
    const mapped = this.mappings.find((mapping) => mapsTo(mapping, reference))?.checkout;
    if (!mapped && reference.kind === 'ExternalArtifact') return this.generated(reference, generators, nested);
    const source = await lookup(reference);
    if (!source && !mapped) throw new UserError(`its source ${name} does not exist`);
    const onDisk = mapped ?? (source && this.checkoutOf(source));
    if (!onDisk) return undefined;
    const checkout = reference.kind === 'GitRepository' ? await onDisk.committable() : onDisk;

    const { ignore, include, recurseSubmodules, sparseCheckout } = specOf(source);
    const stale = recurseSubmodules && (await checkout.staleSubmodule());
    if (stale)
      throw new UserError(
        `the submodule ${stale} is not at the commit that Git records; run "git submodule update --init --recursive", or "git add" it if you have moved it`,
      );
    const included = await Promise.all(
      listAt(include).map(async (entry) => {
        const inner = { ...reference, name: stringAt(entry, 'repository', 'name') ?? '' };
        const artifact = await nested(inner);
        if (!artifact) throw new UserError(`${name} includes ${fluxName(inner)}; ${howToMap(inner)}`);
        return { artifact, from: stringAt(entry, 'fromPath') ?? '', to: stringAt(entry, 'toPath') ?? inner.name };
      }),
    );
    return cached(
      this.artifacts,
      canonicalJson([checkout.root, checkout === onDisk, ignore, include, recurseSubmodules, sparseCheckout]),
      () => {
        const files = packedFiles(checkout, stringAt(ignore));
        const [folders, submodules] = [listAt(sparseCheckout).map(String).map(rootedPath), checkout.submodules()];
        for (const path of files.keys()) {
          const isSparse = folders.length > 0 && !folders.some((folder) => isWithin(folder, path));
          if (isSparse || (!recurseSubmodules && submodules.some((folder) => isWithin(folder, path))))
            files.delete(path);
        }
        for (const { artifact, from, to } of included) copyInto(files, artifact, rootedPath(from), rootedPath(to));
        return new Artifact(files, included.length === 0 ? checkout : undefined);
      },
    );
  }

  /** What an ArtifactGenerator of source-watcher puts together. */
  private async generated(
    reference: FluxReference,
    generators: KubeObject[],
    artifactOf: (reference: FluxReference) => Promise<Artifact | undefined>,
  ): Promise<Artifact | undefined> {
    const { generator, steps } = recipeOf(reference, generators);
    if (!generator) return undefined;
    const files = new Map<string, CheckoutFile>();
    const inputs = await Promise.all(steps.map((step) => artifactOf(sourceOfStep(generator, step))));
    if (inputs.every((input) => !input)) return undefined;
    for (const [index, step] of steps.entries()) {
      const [from = '', to = ''] = ['from', 'to'].map((end) => stringAt(step, end)?.replace(/^@[^/]*\/?/, ''));
      const [input, path] = [inputs[index], rootedPath(from.replace(/(^|\/)\*\*$/, ''))];
      const isPlain =
        !/[*?[{]/.test(path) && !own(step, 'exclude') && (own(step, 'strategy') ?? 'Overwrite') === 'Overwrite';
      if (!input || !isPlain)
        throw new UserError(
          `${keyOfObject(generator)} does more than copy this checkout's folders; ${howToMap(reference)}`,
        );
      // As with cp: a folder or file goes into a target that ends in a slash, unless only its content is asked for.
      const goesInto = !from.endsWith('**') && (/(^|\/)$/.test(to) || input.isFolder(path));
      copyInto(files, input, path, rootedPath(goesInto ? posix.join(to, posix.basename(path)) : to));
    }
    return new Artifact(files);
  }
}

function recipeOf({ namespace, name }: FluxReference, generators: KubeObject[]) {
  const recipeIn = (generator: KubeObject | undefined) =>
    listAt(generator, 'spec', 'artifacts').find((recipe) => own(recipe, 'name') === name);
  const generator = generators.find((each) => referenceTo(each).namespace === namespace && recipeIn(each));
  return { generator, steps: listAt(recipeIn(generator), 'copy') };
}

export function inputsOfGenerated(reference: FluxReference, generators: KubeObject[]): FluxReference[] {
  const { generator, steps } = recipeOf(reference, generators);
  return generator ? steps.map((step) => sourceOfStep(generator, step)) : [];
}

function sourceOfStep(generator: KubeObject, step: Json): FluxReference {
  const alias = /^@([^/]*)/.exec(stringAt(step, 'from') ?? '')?.[1];
  return referenceIn(
    generator,
    listAt(generator, 'spec', 'sources').find((source) => own(source, 'alias') === alias),
  );
}

function copyInto(files: Map<string, CheckoutFile>, artifact: Artifact, from: string, to: string): void {
  const paths = artifact.files.has(from) ? [from] : artifact.filesBelow(from);
  if (paths.length === 0) throw new UserError(`${from} is to be copied from one source to another, and does not exist`);
  for (const path of paths)
    files.set(posix.join(to, posix.relative(from, path)), artifact.files.get(path) as CheckoutFile);
}

/** The GitRepositories whose URL is a remote of the checkout. */
export async function followersOf(checkout: Checkout, repositories: KubeObject[]): Promise<KubeObject[]> {
  const remotes = new Set((await checkout.remotes()).map(({ url }) => repositoryName(url)));
  return repositories.filter((repository) => remotes.has(urlOf(repository)));
}

const urlOf = (repository: KubeObject) => repositoryName(stringAt(repository, 'spec', 'url') ?? '');

/** `branch main`, `tag v1.2.0` and so on, by Flux's order of precedence. */
export function refOfSource(repository: KubeObject | undefined): string {
  const ref = objectAt(repository, 'spec', 'ref');
  const field = ['commit', 'name', 'semver', 'tag', 'branch'].find((name) => ref[name]);
  if (!field) return 'branch master';
  const branch = field === 'name' && /^refs\/heads\/(.*)/.exec(String(ref.name))?.[1];
  return branch ? `branch ${branch}` : `${field} ${ref[field]}`;
}

/** Several sources may follow one repository, and a merge moves only one branch of it. */
async function refThatMoves(checkout: Checkout, repositories: KubeObject[]): Promise<string> {
  const refs = unique(repositories.map(refOfSource));
  const branches = refs.filter((ref) => ref.startsWith('branch '));
  const [only, second] = branches.length > 0 ? branches : refs;
  if (only && !second) return only;
  const target = await checkout.targetAmong(branches.map((ref) => ref.slice('branch '.length)));
  if (target) return `branch ${target}`;
  const choices = repositories.map((each) => `${each.metadata.namespace}/${each.metadata.name} (${refOfSource(each)})`);
  throw new UserError(
    `several sources follow this repository: ${choices.join(', ')}; say which one the merge moves with --source NAMESPACE/NAME=.`,
  );
}
