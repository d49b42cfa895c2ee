// Renders the chart, before anything is installed.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Cluster } from '../cluster/cluster.ts';
import { KnownKinds } from '../compare/known-kinds.ts';
import { unique } from '../core/collections.ts';
import { listAt, stringAt } from '../core/json.ts';
import { type Chart, pinnedTo } from '../helm/chart.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import { RandomValues } from '../helm/random-values.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { KubeObject } from '../manifest/object.ts';
import { findReleases } from '../release/find.ts';
import type { HookObject } from '../release/revision.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { LegEvidence } from './receipt/schema.ts';
import type { ProofRequest } from './request.ts';

/** A rendered chart. Its objects have their namespaces filled in. */
export interface Rendering {
  /** The chart, pinned to the version that was rendered. */
  chart: Chart;
  rendered: Rendered;
  manifest: KubeObject[];
  crds: KubeObject[];
  hooks: KubeObject[];
  /** The hooks as rendered, including those without a name. */
  hookObjects: HookObject[];
  randomValues: RandomValues;
  kinds: KnownKinds;
  settle(objects: KubeObject[]): KubeObject[];
}

/** The parts of a leg that rendering needs. */
interface Renderer {
  helm: Helm;
  cluster: Cluster;
  snapshot: Snapshot;
  evidence: LegEvidence;
}

/** Two renders this far apart differ wherever a template prints the time. */
const CLOCK_TICK_MS = 1000;

/** `others` may hold the CRDs of the chart's custom resources. */
export async function renderChart(
  { helm, cluster, snapshot }: Renderer,
  given: Chart,
  { release }: ProofRequest,
  others: KubeObject[],
): Promise<Rendering> {
  const [installed] = (await findReleases(cluster, release)).releases;
  const rendered = await helm.render(release, given, installed);
  const contents = snapshot.contentsOf(rendered);
  const written = contents.objects;
  const hookObjects = given.noHooks ? [] : contents.hooks;

  // The dependencies are there now, and two runs of Helm must not fetch them at once.
  const args = given.args.filter((arg) => arg !== '--dependency-update');
  const chart = pinnedTo({ ...given, args }, stringAt(rendered.json, 'chart', 'metadata', 'version') ?? '');
  const [again, ofSubcharts] = await Promise.all([
    sleep(CLOCK_TICK_MS, undefined, { signal: cluster.signal }).then(() => helm.render(release, chart, installed)),
    chart.skipCrds ? [] : helm.subchartCrds(release, chart, rendered),
  ]);
  const crds = chart.skipCrds ? [] : [...contents.crds(), ...ofSubcharts];
  const kinds = new KnownKinds([...others, ...crds, ...written]);
  const settle = (objects: KubeObject[]) => kinds.settle(objects, release.namespace);
  const manifest = settle(written);
  const randomValues = new RandomValues(manifest, settle(snapshot.contentsOf(again).objects));
  return {
    chart,
    rendered,
    manifest,
    crds: settle(crds),
    hooks: settle(hookObjects.map(({ object }) => object).filter(({ metadata }) => metadata.name)),
    hookObjects,
    randomValues,
    kinds,
    settle,
  };
}

/** Renders as a GitOps tool does: with the cluster's version and APIs, but with no hooks and no `lookup`. */
export async function plainRender(
  { helm, cluster, snapshot, evidence }: Renderer,
  { chart, crds, rendered }: Rendering,
  release: ReleaseName,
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
  const manifest = await helm.template(release, { ...chart, noHooks: true }, options);
  return snapshot.contentsOf({ ...rendered, manifest, hooks: [] }).objects;
}
