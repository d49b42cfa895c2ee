// Reads Flux's HelmReleases.
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { HELM_RELEASE } from './flux.ts';
import type { Snapshot } from './snapshot.ts';

/** One list serves all the releases of a namespace. */
export async function helmReleasesIn(snapshot: Snapshot, namespace: string): Promise<KubeObject[]> {
  const resource = await snapshot.cluster.discovery.find(HELM_RELEASE);
  return resource ? snapshot.list(resource, namespace) : [];
}

export async function findHelmRelease(snapshot: Snapshot, { name, namespace }: ReleaseName) {
  return (await helmReleasesIn(snapshot, namespace)).find(({ metadata }) => metadata.name === name);
}
