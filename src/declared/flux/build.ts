// Builds one Flux Kustomization: runs kustomize, then substitutes the `postBuild` variables.
import { cached } from '../../core/collections.ts';
import { isUserError, UserError } from '../../core/errors.ts';
import { canonicalJson, type JsonObject, listAt, objectAt, own, stringAt } from '../../core/json.ts';
import { someOf } from '../../core/text.ts';
import { type KubeObject, nameOf } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import { parseDocuments } from '../../manifest/yaml/documents.ts';
import { entriesOf } from '../../release/flux.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { Artifact } from './artifact.ts';
import { filesOfKustomization, type KustomizationFiles } from './kustomization-files.ts';
import { kustomize } from './kustomize.ts';
import { isFluxInput } from './live.ts';
import { fluxName, hasSwitch, holdsSecrets, type ObjectLookup, referenceIn, specOf } from './objects.ts';
import { type OnExpansion, substitute, type Variables } from './substitute.ts';

const BUILD_FIELDS = 'path targetNamespace namePrefix nameSuffix patches images components ignoreMissingComponents';
const VARIABLE_NAME = /^[_a-zA-Z]\w*$/;

export interface Substitution {
  variables: Variables;
  /** The ConfigMaps and Secrets of `substituteFrom`. */
  from: KubeObject[];
  /** The values that Secrets give. */
  secrets: string[];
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
  const onOneLine = (value: unknown) => String(value).replaceAll('\n', '');
  return {
    variables: new Map(entries.map(([name, value]) => [name, onOneLine(value)])),
    from,
    secrets: from.filter(holdsSecrets).flatMap((source) => [...entriesOf(source).values()].map(onOneLine)),
  };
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

  /** Encrypted values stay as they are. `secrets` includes what forms such as `${PASSWORD^^}` make of a secret. */
  async build(artifact: Artifact, kustomization: KubeObject, substitution: Substitution) {
    const { variables } = substitution;
    const secrets = new Set(substitution.secrets);
    const onExpansion = (value: string, result: string) => value && secrets.has(value) && secrets.add(result);
    const files = this.filesOf(artifact, kustomization);
    const output = await cached(this.outputs, files, () => this.kustomize(artifact, files));
    const substitutes =
      variables.size > 0 || stringAt(kustomization, 'spec', 'postBuild', 'substituteStrategy') === 'Always';
    const common = objectAt(kustomization, 'spec', 'commonMetadata');
    const objects = parseDocuments(output)
      .map(({ value, text }) => {
        const object = value as KubeObject;
        const isExempt = !substitutes || !text.includes('$') || hasSwitch(object, 'substitute', 'disabled');
        return isExempt ? object : this.substituted(object, text, variables, onExpansion);
      })
      .map((object) => {
        if (object.metadata.namespace || object.kind === 'Namespace' || !isFluxInput(object))
          return withMetadata(object, common);
        throw new UserError(`${nameOf(object)} has no namespace; give it one, or set targetNamespace`);
      });
    return { objects, secrets: [...secrets] };
  }

  private substituted(object: KubeObject, text: string, variables: Variables, onExpansion: OnExpansion): KubeObject {
    try {
      const substituted = substitute(text, variables, this.options.substitutesStrictly, onExpansion);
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

/** `object` with the labels and annotations of `added`, which win over its own. */
export function withMetadata(object: KubeObject, added: JsonObject): KubeObject {
  const sections = ['labels', 'annotations'].flatMap((section) => {
    const merged = { ...objectAt(object.metadata, section), ...objectAt(added, section) };
    return Object.keys(merged).length > 0 ? [[section, merged]] : [];
  });
  return { ...object, metadata: { ...object.metadata, ...Object.fromEntries(sections) } };
}
