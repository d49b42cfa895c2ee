// Helm renders after `crds/` is written, and we render before. It takes no `--api-versions` while it asks a cluster, so
// a template that asks `.Capabilities` for a coming version cannot be shown its answer.
import type { Observed } from '../cluster/live-objects.ts';
import { cached } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { listAt, own, stringAt } from '../core/json.ts';
import { isLocal, pinnedTo } from '../helm/chart.ts';
import { type ChartFiles, chartFilesOfRecord } from '../helm/chart-files.ts';
import { type ClusterReads, clusterReadsOf } from '../helm/cluster-reads.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import { isCrd } from '../manifest/kinds.ts';
import type { KubeObject } from '../manifest/object.ts';
import { type Cause, type Obstacle, riskOf } from '../risk/risk.ts';
import type { HelmExtras } from './extras.ts';
import type { Upgrade } from './model.ts';

const filesByRender = new WeakMap<Rendered, Promise<ChartFiles>>();

/** A record holds no subcharts, so a chart that may have some is read from where it lies. */
export function chartFilesOf(helm: Helm, { request: { chart }, rendered }: Upgrade): Promise<ChartFiles> {
  async function read(): Promise<ChartFiles> {
    const { json, manifest } = rendered;
    const hasSubcharts =
      listAt(json, 'chart', 'metadata', 'dependencies').length > 0 || /^# Source: [^/]+\/charts\//m.test(manifest);
    if (!hasSubcharts) return chartFilesOfRecord(json);
    const version = stringAt(json, 'chart', 'metadata', 'version') ?? '';
    const files = await orUserError(helm.filesOf(isLocal(chart) ? chart : pinnedTo(chart, version)));
    return isUserError(files) ? chartFilesOfRecord(json) : files;
  }
  return cached(filesByRender, rendered, read);
}

export const clusterReadsIn = async (helm: Helm, upgrade: Upgrade): Promise<ClusterReads> =>
  clusterReadsOf(await chartFilesOf(helm, upgrade), upgrade.rendered.values);

export const apiVersionsServedBy = (crd: KubeObject | undefined): string[] =>
  listAt(crd, 'spec', 'versions')
    .filter((version) => own(version, 'served') === true)
    .map((version) => `${stringAt(crd, 'spec', 'group')}/${stringAt(version, 'name')}`);

/** A CRD that adds or takes away API versions for which the chart asks. */
export type AskedCrd = Observed & { apiVersions: string[] };

export async function findAskedCrds(helm: Helm, upgrade: Upgrade, extras: HelmExtras): Promise<AskedCrd[]> {
  const changing = [...extras.crds, ...extras.crdUpgrades].flatMap((entry) => {
    if (!isCrd(entry.object) || entry.error) return [];
    const [before, after] = [apiVersionsServedBy(entry.live), apiVersionsServedBy(entry.object)];
    const apiVersions = [...before, ...after].filter((version) => before.includes(version) !== after.includes(version));
    return apiVersions.length > 0 ? { ...entry, apiVersions } : [];
  });
  if (changing.length === 0) return [];
  const { asksFor } = await clusterReadsIn(helm, upgrade);
  return changing
    .map((entry) => ({ ...entry, apiVersions: entry.apiVersions.filter(asksFor) }))
    .filter(({ apiVersions }) => apiVersions.length > 0);
}

const RENDER_MAY_DIFFER: Cause<{ apiVersions: string[] }, 'unexpected'> = {
  id: 'unexpected',
  message: ({ apiVersions }, wording) =>
    `the chart asks .Capabilities for ${wording.some(apiVersions)}, so once this CRD is written it may render other objects than these`,
  remedy: (_, { command }) =>
    command === 'plan' ? undefined : 'install checks that render before Helm runs; to see it now, apply the CRD first',
};

export const rendersThatMayDiffer = (asked: AskedCrd[]): Obstacle[] =>
  asked.map(({ object, apiVersions }) => riskOf(RENDER_MAY_DIFFER, object, { apiVersions }));
