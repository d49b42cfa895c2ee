// Collects the files that kustomize needs for a Flux Kustomization: the kustomization file, and all that it refers to.
import { posix } from 'node:path';
import { once, unique } from '../../core/collections.ts';
import { ifPossible, UserError } from '../../core/errors.ts';
import { isObject, type Json, type JsonObject, listAt, own, stringAt, stringifyJson } from '../../core/json.ts';
import { printable } from '../../core/text.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { parseDocuments, parseYaml, withSourceName } from '../../manifest/yaml/documents.ts';
import { type Artifact, NOT_IN_ARTIFACT, pathFrom, rootedPath } from './artifact.ts';
import type { BuildInput } from './kustomize.ts';

export interface KustomizationFiles extends BuildInput {
  /** Every file of the artifact that the build depends on. */
  read: string[];
  /** The files that hold whole objects, and not patches. */
  resources: string[];
  /** Folders that are read as a whole, so that deleting any file in them changes the build. */
  scanned: string[];
  /** Addresses that the build would fetch. */
  remote: string[];
  /** Whether the build may give an object fields that its own file lacks. */
  isPatched: boolean;
}

const FILE_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const REMOTE = /^(git::|gh:|(ssh|https?):\/\/|git@|github\.com[:/])/i;
const OF_OBJECTS = ['resources', 'bases', 'components'];
const OF_PLUGINS = ['generators', 'transformers', 'validators'];
const ADDS_FIELDS = /^(patches|replacements|transformers|configurations)/;
// kustomize accepts these field names in upper or lower case.
const FIELDS = new Map(
  [
    ...OF_OBJECTS,
    ...OF_PLUGINS,
    ...`apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels commonAnnotations
      patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars sortOptions crds
      configMapGenerator secretGenerator helmGlobals helmCharts helmChartInflationGenerator generatorOptions
      configurations buildMetadata`.split(/\s+/),
  ].map((name) => [name.toLowerCase(), name]),
);

export function filesOfKustomization(artifact: Artifact, spec: JsonObject): KustomizationFiles {
  const folder = rootedPath(stringAt(spec, 'path') ?? '');
  if (!artifact.isFolder(folder)) throw new UserError(`its path ${folder} ${NOT_IN_ARTIFACT}`);
  const gatherer = new Gatherer(artifact, folder);
  gatherer.add(folder, withSpec(gatherer.rootKustomization(), spec, gatherer.componentsOf(spec)), []);
  return { ...gatherer.found, read: unique(gatherer.found.read) };
}

/** Flux writes its spec into the kustomization file, and not into an overlay. */
function withSpec(kustomization: JsonObject, spec: JsonObject, components: string[]): JsonObject {
  const images = [...listAt(kustomization, 'images')].filter(isObject);
  for (const image of listAt(spec, 'images').filter(isObject)) {
    const at = images.findIndex(({ name }) => name === image.name);
    const version = (image.newTag || image.digest) && { newTag: image.newTag, digest: image.digest };
    if (at < 0) images.push(image);
    else images[at] = { ...images[at], ...(image.newName ? { newName: image.newName } : {}), ...(version || {}) };
  }
  return {
    ...kustomization,
    namespace: spec.targetNamespace ?? kustomization.namespace,
    namePrefix: spec.namePrefix ?? kustomization.namePrefix,
    nameSuffix: spec.nameSuffix ?? kustomization.nameSuffix,
    // With no field at all, kustomize would refuse the file as empty.
    resources: listAt(kustomization, 'resources'),
    patches: [...listAt(kustomization, 'patches'), ...listAt(spec, 'patches')],
    components: [...listAt(kustomization, 'components'), ...components],
    images,
  };
}

/** Follows every path in a kustomization, and rewrites it so that kustomize needs no right to leave a folder. */
class Gatherer {
  readonly found: KustomizationFiles;
  private readonly artifact: Artifact;

  constructor(artifact: Artifact, folder: string) {
    this.artifact = artifact;
    this.found = { files: new Map(), folder, read: [], resources: [], scanned: [], remote: [], isPatched: false };
  }

  rootKustomization(): JsonObject {
    const { folder } = this.found;
    if (this.fileIn(folder)) return this.kustomizationIn(folder);
    this.found.scanned.push(folder);
    const listed = this.artifact.filesBelow(folder).flatMap((file) => {
      const steps = posix.relative(folder, file).split('/');
      const above = steps.slice(1).map((_, depth) => steps.slice(0, depth + 1).join('/'));
      const built = above.find((parent) => this.fileIn(posix.join(folder, parent)));
      return built ?? (/\.ya?ml$/.test(file) ? steps.join('/') : []);
    });
    return { resources: unique(listed).map((path) => `./${path}`) };
  }

  componentsOf(spec: JsonObject): string[] {
    return listAt(spec, 'components')
      .map(String)
      .filter((named) => {
        if (REMOTE.test(named)) throw new UserError(`the component ${named} must be local`);
        const path = pathFrom(this.found.folder, named);
        this.found.scanned.push(path);
        return this.artifact.isFolder(path) || spec.ignoreMissingComponents !== true;
      });
  }

  add(folder: string, kustomization: JsonObject, trail: string[]): void {
    const rewritten = Object.entries(kustomization).map(([field, value]) => [
      field,
      this.rewriteField(field, value, folder, [...trail, folder]),
    ]);
    this.found.isPatched ||= Object.keys(kustomization).some(
      (field) => ADDS_FIELDS.test(field) && listAt(kustomization, field).length > 0,
    );
    const text = stringifyJson(Object.fromEntries(rewritten));
    this.found.files.set(posix.join(folder, 'kustomization.yaml'), printable(text));
  }

  private fileIn(folder: string): string | undefined {
    return FILE_NAMES.map((name) => posix.join(folder, name)).find((file) => this.artifact.files.has(file));
  }

  private kustomizationIn(folder: string): JsonObject {
    const file = this.fileIn(folder);
    if (!file) throw new UserError(`${folder || '.'} has no kustomization.yaml`);
    this.found.read.push(file);
    const parsed = parseYaml(this.artifact.text(file), file) ?? {};
    if (!isObject(parsed)) throw new UserError(`${file} is no kustomization`);
    const fields = Object.entries(parsed).flatMap(([key, value]) => {
      const field = FIELDS.get(key.toLowerCase());
      // Flux drops what it does not know from the file that it rewrites.
      if (!field && folder !== this.found.folder) throw new UserError(`${file}: kustomize has no field "${key}"`);
      return field ? [[field, value]] : [];
    });
    return Object.fromEntries(fields);
  }

  private rewriteField(field: string, value: Json | undefined, folder: string, trail: string[]): Json | undefined {
    const each = (rewrite: (item: Json) => Json) => (Array.isArray(value) ? value.map(rewrite) : value);
    const isInline = (item: Json) => typeof item !== 'string' || (/\n|: /.test(item) && !REMOTE.test(item));
    if (OF_OBJECTS.includes(field)) return each((item) => this.fileOrFolder(folder, String(item), trail, true));
    if (OF_PLUGINS.includes(field) && Array.isArray(value)) {
      return value.flatMap((item) =>
        isInline(item) ? this.plugins(folder, String(item), field) : this.pluginFiles(folder, String(item), trail),
      );
    }
    if (['crds', 'configurations', 'patchesStrategicMerge'].includes(field))
      return each((item) => (isInline(item) ? item : this.file(folder, String(item))));
    if (field === 'openapi') return this.withFiles(folder, value ?? null);
    return /^(patches.*|replacements|.*Generator)$/.test(field) ? each((item) => this.withFiles(folder, item)) : value;
  }

  /** Rewrites the paths in a patch, a generator or the configuration of a built-in plugin. */
  private withFiles(folder: string, entry: Json): Json {
    if (!isObject(entry)) return entry;
    const rewrite = (key: string, item: Json): Json => {
      if (key === 'replacements') return this.withFiles(folder, item);
      if (typeof item !== 'string') return item;
      if (key !== 'files') return /^(paths?|envs?|targetfilepath)$/.test(key) ? this.file(folder, item) : item;
      const [, name, path = ''] = /^(?:([^=]*)=)?(.*)$/s.exec(item) ?? [];
      return `${name ?? posix.basename(path)}=${this.file(folder, path, true)}`;
    };
    const members = Object.entries(entry).map(([key, value = null]) => [
      key,
      Array.isArray(value) ? value.map((item) => rewrite(key.toLowerCase(), item)) : rewrite(key.toLowerCase(), value),
    ]);
    return Object.fromEntries(members);
  }

  private plugins(folder: string, text: string, name: string): string {
    const documents = withSourceName(name, () => parseDocuments(text)).map(({ value }) => {
      if (own(value, 'apiVersion') === 'builtin') return stringifyJson(this.withFiles(folder, value), 1);
      throw new UserError(`${name}: ${stringAt(value, 'kind')} is a kustomize plugin, and Flux runs none`);
    });
    return `---\n${documents.join('\n---\n')}\n`;
  }

  /**
   * A folder of configurations that only lists files is read as those files. What any other makes of them, and so which
   * addresses they name, shows only while kustomize runs.
   */
  private pluginFiles(folder: string, named: string, trail: string[]): string[] {
    const path = REMOTE.test(named) ? undefined : pathFrom(folder, named);
    if (path === undefined || !this.artifact.isFolder(path) || trail.includes(path))
      return [this.fileOrFolder(folder, named, trail)];
    const {
      apiVersion: _version,
      kind: _kind,
      metadata: _metadata,
      resources,
      bases,
      ...changes
    } = this.kustomizationIn(path);
    if (Object.keys(changes).length > 0) {
      this.found.remote.push(`whatever the plugin configurations of ${path} name`);
      return [this.fileOrFolder(folder, named, trail)];
    }
    return [...listAt(resources), ...listAt(bases)]
      .map(String)
      .map((inner) => (REMOTE.test(inner) ? inner : `./${posix.relative(folder, pathFrom(path, inner))}`))
      .flatMap((inner) => this.pluginFiles(folder, inner, [...trail, path]));
  }

  private fileOrFolder(folder: string, named: string, trail: string[], holdsObjects = false): string {
    if (REMOTE.test(named)) return this.file(folder, named);
    const path = pathFrom(folder, named);
    if (this.artifact.isFolder(path)) {
      if (trail.includes(path))
        throw new UserError(`these folders include each other in a cycle: ${[...trail, path].join(' > ')}`);
      if (!this.found.files.has(posix.join(path, 'kustomization.yaml')))
        this.add(path, this.kustomizationIn(path), trail);
      return `./${posix.relative(folder, path)}`;
    }
    const copy = this.file(folder, named);
    if (holdsObjects) this.found.resources.push(path);
    else this.found.files.set(posix.join(folder, copy), this.plugins(folder, this.artifact.text(path), path));
    return copy;
  }

  /** Copies the file into `folder`, if it lies elsewhere, and gives its path from there. */
  private file(folder: string, named: string, isData = false): string {
    if (REMOTE.test(named)) {
      if (/file:\/\//i.test(named)) throw new UserError(`${named} lies outside the checkout`);
      this.found.remote.push(named);
      return named;
    }
    const path = pathFrom(folder, named);
    const copy = `./${posix.relative(folder, path).replace(/(?<=^|\/)\.\.(?=\/)/g, '.up')}${isData ? '.data' : ''}`;
    this.found.read.push(path);
    this.found.files.set(posix.join(folder, copy), isData ? this.artifact.read(path) : this.artifact.text(path));
    return copy;
  }
}

/** Finds the file that declares a HelmRelease of this build. */
export function fileFinder(artifact: Artifact, files: KustomizationFiles): (built: KubeObject) => string | undefined {
  const candidates = once(() => writtenObjects(artifact, files, 'HelmRelease'));
  return (built) => fileOf(built, candidates());
}

type WrittenIn = { file: string; written: KubeObject }[];

/** The objects of a kind as their files have them, before kustomize. */
export function writtenObjects(artifact: Artifact, { resources }: KustomizationFiles, wanted: string): WrittenIn {
  return resources
    .filter((path) => artifact.text(path).includes(wanted))
    .flatMap((path) =>
      (ifPossible(() => parseManifest(artifact.text(path), path)) ?? [])
        .filter(({ kind }) => kind === wanted)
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
