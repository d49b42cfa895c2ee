import type { Cluster } from '../cluster/cluster.ts';
import type { TemplateOptions } from '../helm/helm.ts';

/** The flags that describe another cluster than this one. */
export async function foreignCapabilities(cluster: Cluster, { kubeVersion, apiVersions = [] }: TemplateOptions) {
  const [version, served] = await Promise.all([
    kubeVersion && cluster.version(),
    apiVersions.length > 0 ? cluster.discovery.everyVersion() : [],
  ]);
  const numbersOf = (text: string) => `${/\d+(\.\d+)*/.exec(text)?.[0]}.`;
  const known = new Set(served.flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]));
  return [
    ...(kubeVersion && version && !numbersOf(version).startsWith(numbersOf(kubeVersion)) ? ['--kube-version'] : []),
    ...(apiVersions.flatMap((list) => list.split(',')).every((name) => known.has(name)) ? [] : ['--api-versions']),
  ];
}
