// What `.Capabilities` answers on this cluster, or would on a coming Kubernetes.
import { isForbidden, unless } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import { unique } from '../core/collections.ts';
import type { ChartFiles } from '../helm/chart-files.ts';
import { isRemovedBy, removalOf } from '../manifest/removed-apis.ts';

export interface Capabilities {
  kubeVersion?: string;
  apiVersions: string[];
}

const QUESTION = /(\bAPIVersions\.Has\s+")([^"]+)"/g;

/** Without a vendor's suffix, such as `-eks-1a2b`. */
export async function runningVersion(cluster: Cluster): Promise<string | undefined> {
  return /\d+\.\d+\.\d+/.exec((await unless(isForbidden, cluster.version())) ?? '')?.[0];
}

/** A minor version stands for its newest patch. */
export const withPatch = (version: string) => (version.split('.').length < 3 ? `${version}.9999` : version);

/** This cluster's APIs, with its successor in place of each that `kubeVersion` removes. */
export async function capabilitiesOn(cluster: Cluster, kubeVersion: string | undefined): Promise<Capabilities> {
  const apiVersions = (await cluster.discovery.everyVersion()).flatMap((resource) => {
    const served = isRemovedBy(kubeVersion, resource) ? removalOf(resource)?.successor : resource.apiVersion;
    return served ? [served, `${served}/${resource.kind}`] : [];
  });
  return { kubeVersion: kubeVersion && withPatch(kubeVersion), apiVersions: unique(apiVersions) };
}

/**
 * `helm template` claims every API version that Helm was built with. So where a template asks `APIVersions.Has` for one
 * that is not served, the name is changed to one that Helm does not know.
 */
export function withOnlyServed(files: ChartFiles, { apiVersions }: Capabilities): ChartFiles {
  const misspell = (question: string, start: string, asked: string) =>
    apiVersions.includes(asked) ? question : `${start}unserved.${asked}"`;
  return new Map(
    [...files].map(([path, content]) => [
      path,
      path.startsWith('templates/') ? Buffer.from(content.toString().replace(QUESTION, misspell)) : content,
    ]),
  );
}
