// What the chart gives, before anything is installed.
import { setTimeout as sleep } from 'node:timers/promises';
import { Kinds } from '../compare/written.ts';
import { interrupted } from '../core/cleanup.ts';
import { unique } from '../core/collections.ts';
import { listAt, stringAt } from '../core/json.ts';
import { type Chart, pinnedTo } from '../helm/chart.ts';
import type { Rendered } from '../helm/helm.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import { findReleases } from '../release/find.ts';
import { crdsOf, objectsOf, objectsOfHook } from '../release/revision.ts';
import type { Leg } from './leg.ts';
import type { ProofRequest } from './request.ts';
import { Instability } from './unstable.ts';

/** The objects have their namespaces settled. */
export interface Rendering {
  /** The chart, held to the version that was rendered. */
  chart: Chart;
  rendered: Rendered;
  manifest: KubeObject[];
  crds: KubeObject[];
  hooks: KubeObject[];
  instability: Instability;
  kinds: Kinds;
  settle(objects: KubeObject[]): KubeObject[];
}

/** Two renders this far apart differ wherever a template prints the time. */
const CLOCK_TICK_MS = 1000;

/** `others` may hold the CRDs of the chart's custom resources. */
export async function renderChart(
  { helm, cluster }: Leg,
  given: Chart,
  { release, policy }: ProofRequest,
  others: KubeObject[],
): Promise<Rendering> {
  const [installed] = (await findReleases(cluster, release)).releases;
  const rendered = await helm.render(release.name, given, installed);
  const written = objectsOf(rendered);
  const hooks = given.noHooks ? [] : rendered.hooks.flatMap(objectsOfHook);
  policy.masker.learnObjects([...written, ...hooks]);
  // The dependencies are there now, and two runs of Helm must not fetch them at once.
  const args = given.args.filter((arg) => arg !== '--dependency-update');
  const chart = pinnedTo({ ...given, args }, stringAt(rendered.json, 'chart', 'metadata', 'version') ?? '');
  const [again, subchartFiles] = await Promise.all([
    sleep(CLOCK_TICK_MS, undefined, { signal: interrupted }).then(() => helm.render(release.name, chart, installed)),
    chart.skipCrds ? [] : helm.subchartCrds(release.name, chart, rendered),
  ]);
  const ofSubcharts = subchartFiles.flatMap((text) =>
    parseManifest(text, `crds/ of a subchart of ${rendered.chart}`, { storedByHelm: true }),
  );
  const crds = chart.skipCrds ? [] : [...crdsOf(rendered), ...ofSubcharts];
  const kinds = new Kinds([...others, ...crds, ...written]);
  const settle = (objects: KubeObject[]) => kinds.settle(objects, release.namespace);
  const manifest = settle(written);
  const instability = new Instability(kinds.compare(manifest, settle(objectsOf(again))));
  return {
    chart,
    rendered,
    manifest,
    crds: settle(crds),
    hooks: settle(hooks.filter(({ metadata }) => metadata.name)),
    instability,
    kinds,
    settle,
  };
}

/** As a GitOps tool renders it: told of the cluster's version and APIs, with no hooks and no `lookup`. */
export async function plainRender(
  { helm, cluster, evidence }: Leg,
  { chart, crds }: Rendering,
  name: string,
): Promise<KubeObject[]> {
  cluster.discovery.refresh();
  const served = await cluster.discovery.everyVersion();
  const coming = crds.flatMap((crd) =>
    listAt(crd, 'spec', 'versions').map((version) => ({
      apiVersion: `${stringAt(crd, 'spec', 'group')}/${stringAt(version, 'name')}`,
      kind: stringAt(crd, 'spec', 'names', 'kind'),
    })),
  );
  const apiVersions = unique(
    [...served, ...coming].flatMap(({ apiVersion, kind }) => [apiVersion, `${apiVersion}/${kind}`]),
  );
  const options = { includeCrds: !chart.skipCrds, kubeVersion: evidence.cluster.version, apiVersions };
  return parseManifest(await helm.template(name, { ...chart, noHooks: true }, options), 'the output of helm template', {
    storedByHelm: true,
  });
}
