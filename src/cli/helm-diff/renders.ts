import type { Cluster } from '../../cluster/cluster.ts';
import type { JsonObject } from '../../core/json.ts';
import type { Chart } from '../../helm/chart.ts';
import { hasValues } from '../../helm/chart.ts';
import { withValuesBelow } from '../../helm/data-file.ts';
import type { Helm, Rendered, TemplateOptions } from '../../helm/helm.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { annotationOf } from '../../manifest/object.ts';
import { revisionFromHelm3Json } from '../../release/helm3-codec.ts';
import type { Revision } from '../../release/model.ts';
import { sourcedObjects, splitBySource } from './documents.ts';

// The two ways to render a chart: with the cluster's capabilities, or with those that the flags give.

const CRD_FILE = /^[^/]+(\/charts\/[^/]+)*\/crds\//;
const HOOK_ANNOTATION = 'helm.sh/hook';

/** `helm template`'s text, in the shape of a record. */
export async function renderOffline(
  helm: Helm,
  target: ReleaseName,
  chart: Chart,
  options: TemplateOptions,
): Promise<Rendered> {
  const parts = splitBySource(await helm.template(target, chart, options));
  const [crds, hooks, manifest]: [string[], JsonObject[], string[]] = [[], [], []];
  for (const { source = '', text } of parts) {
    if (CRD_FILE.test(source)) {
      crds.push(text);
      continue;
    }
    const [first] = text.includes(HOOK_ANNOTATION) ? sourcedObjects(text, 'the chart', source) : [];
    const events = first && annotationOf(first.object, HOOK_ANNOTATION)?.split(/\s*,\s*/);
    if (!first || !events) manifest.push(text);
    else
      hooks.push({ name: first.object.metadata.name, kind: first.object.kind, path: source, manifest: text, events });
  }
  const json = { name: target.name, namespace: target.namespace, version: 1, manifest: manifest.join(''), hooks };
  return { ...revisionFromHelm3Json(json), chart: 'the chart', crds: () => crds, json };
}

/** `helm template` knows no earlier revision, so this applies an upgrade's rules for its values. */
export function withEarlierValues(chart: Chart, { values, defaultValues = {} }: Revision): Chart {
  if (chart.earlierValues === 'reset' || (!chart.earlierValues && hasValues(chart))) return chart;
  const reusing = withValuesBelow(chart, values);
  return chart.earlierValues === 'reuse' ? withValuesBelow(reusing, defaultValues) : reusing;
}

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
