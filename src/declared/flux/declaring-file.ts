// Which file declares a HelmRelease that was built.
import { once } from '../../core/collections.ts';
import { ifPossible } from '../../core/errors.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { parseManifest } from '../../manifest/parse.ts';
import type { Artifact } from './artifact.ts';
import type { KustomizationFiles } from './kustomization-files.ts';

export function fileFinder(artifact: Artifact, files: KustomizationFiles): (built: KubeObject) => string | undefined {
  const candidates = once(() => writtenHelmReleases(artifact, files));
  return (built) => fileOf(built, candidates());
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
