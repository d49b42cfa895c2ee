// The objects that one Kustomization of Flux gives.
import { cached } from '../../core/collections.ts';
import { isUserError, UserError } from '../../core/errors.ts';
import { canonicalJson, type JsonObject, listAt, mapStrings, objectAt, own, stringAt } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { type KubeObject, nameOf } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { parseDocuments } from '../../manifest/yaml/documents.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { Artifact } from './artifact.ts';
import { filesOfKustomization, type KustomizationFiles } from './kustomization-files.ts';
import { kustomize } from './kustomize.ts';
import { steersFlux } from './live.ts';
import { entriesOf, fluxName, hasSwitch, type ObjectLookup, referenceIn, specOf } from './objects.ts';
import { substitute, type Variables } from './substitute.ts';

const BUILD_FIELDS = 'path targetNamespace namePrefix nameSuffix patches images components ignoreMissingComponents';
const VARIABLE_NAME = /^[_a-zA-Z]\w*$/;

export interface Substitution {
  variables: Variables;
  /** The ConfigMaps and Secrets that they come from. */
  from: KubeObject[];
}

export async function variablesOf(kustomization: KubeObject, lookup: ObjectLookup): Promise<Substitution> {
  const postBuild = objectAt(kustomization, 'spec', 'postBuild');
  const found = await Promise.all(
    listAt(postBuild, 'substituteFrom').map(async (entry) => {
      const reference = referenceIn(kustomization, entry);
      const source = await lookup(reference);
      if (source || own(entry, 'optional') === true) return source ?? [];
      throw new UserError(`substituteFrom: ${fluxName(reference)} does not exist`);
    }),
  );
  const from = found.flat();
  const entries = [
    ...from.flatMap((source) => [...entriesOf(source)]),
    ...Object.entries(objectAt(postBuild, 'substitute')),
  ];
  const [bad] = entries.find(([name]) => !VARIABLE_NAME.test(name)) ?? [];
  if (bad !== undefined) throw new UserError(`"${bad}" cannot be the name of a variable; use letters, digits and _`);
  return { variables: new Map(entries.map(([name, value]) => [name, String(value).replaceAll('\n', '')])), from };
}

/** Runs kustomize once for each distinct build. */
export class Builder {
  private readonly masker: Masker;
  private readonly options: { allowRemoteBases?: boolean; substitutesStrictly: boolean };
  private readonly gathered = new Map<Artifact, Map<string, KustomizationFiles>>();
  private readonly outputs = new Map<KustomizationFiles, Promise<string>>();

  constructor(masker: Masker, options: Builder['options']) {
    this.masker = masker;
    this.options = options;
  }

  filesOf(artifact: Artifact, kustomization: KubeObject): KustomizationFiles {
    const spec = specOf(kustomization);
    const key = canonicalJson(BUILD_FIELDS.split(' ').map((field) => spec[field]));
    return cached(
      cached(this.gathered, artifact, () => new Map()),
      key,
      () => filesOfKustomization(artifact, spec),
    );
  }

  /** Encrypted objects stay as they are. */
  async build(artifact: Artifact, kustomization: KubeObject, variables: Variables): Promise<KubeObject[]> {
    const files = this.filesOf(artifact, kustomization);
    const output = await cached(this.outputs, files, () => this.kustomize(artifact, files));
    const substitutes =
      variables.size > 0 || stringAt(kustomization, 'spec', 'postBuild', 'substituteStrategy') === 'Always';
    const common = objectAt(kustomization, 'spec', 'commonMetadata');
    return parseDocuments(output)
      .map(({ value, text }) => {
        const object = value as KubeObject;
        const isExempt = hasSwitch(object, 'substitute', 'disabled') || ciphertextIn(object);
        return substitutes && !isExempt && text.includes('$') ? this.substituted(object, text, variables) : object;
      })
      .map((object) => {
        if (object.metadata.namespace || object.kind === 'Namespace' || !steersFlux(object))
          return withMetadata(object, common);
        throw new UserError(`${nameOf(object)} has no namespace; give it one, or set targetNamespace`);
      });
  }

  private substituted(object: KubeObject, text: string, variables: Variables): KubeObject {
    try {
      const substituted = substitute(text, variables, this.options.substitutesStrictly);
      return parseManifest(substituted, 'with its variables filled in')[0] ?? object;
    } catch (error) {
      throw isUserError(error) ? new UserError(`${nameOf(object)}: ${error.message}`, { cause: error }) : error;
    }
  }

  private async kustomize(artifact: Artifact, files: KustomizationFiles): Promise<string> {
    const { remote, resources } = files;
    if (remote.length > 0 && !this.options.allowRemoteBases)
      throw new UserError(`it needs ${someOf(remote)}, from outside the checkout; --allow-remote-bases fetches that`);
    try {
      return await kustomize({ ...files, fetches: remote.length > 0 }, this.masker);
    } catch (error) {
      // Our own reader names the file and the line, and quotes nothing.
      for (const file of resources) parseManifest(artifact.text(file), file);
      throw error;
    }
  }
}

/** With these labels and annotations over its own. */
export function withMetadata(object: KubeObject, added: JsonObject): KubeObject {
  const sections = ['labels', 'annotations'].flatMap((section) => {
    const merged = { ...objectAt(object.metadata, section), ...objectAt(added, section) };
    return Object.keys(merged).length > 0 ? [[section, merged]] : [];
  });
  return { ...object, metadata: { ...object.metadata, ...Object.fromEntries(sections) } };
}

const CIPHERTEXT = /ENC\[AES256_GCM,data:[^\]]*\]/;

/** A value that SOPS has encrypted, by which the object's file can be found. */
export function ciphertextIn(object: KubeObject): string | undefined {
  const texts = [
    stringAt(object, 'sops', 'mac') ?? '',
    ...(object.kind === 'Secret' ? entriesOf(object).values() : []),
  ];
  return CIPHERTEXT.exec(texts.join('\n'))?.[0];
}

/** Flux decrypts a generator's files first, so the hash in its Secret's name is one that only the cluster knows. */
export function withAppliedNames(objects: KubeObject[], inventory: string[]): KubeObject[] {
  const stemOf = (name: string) => name.replace(/-[\da-z]{10}$/, '-');
  const names = new Map<string, string>();
  for (const { metadata } of objects.filter((object) => object.kind === 'Secret' && ciphertextIn(object))) {
    const key = `Secret/${metadata.namespace}/${metadata.name}`;
    const applied = inventory.includes(key) ? undefined : inventory.find((other) => stemOf(other) === stemOf(key));
    if (applied) names.set(metadata.name, applied.replace(/.*\//, ''));
  }
  return names.size > 0 ? mapStrings(objects, (text) => names.get(text) ?? text) : objects;
}
