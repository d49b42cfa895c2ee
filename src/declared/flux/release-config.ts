// A HelmRelease with its values and its chart's spec, at one moment, and what Flux decides on that.
import { learnSecretValues, leavesFromSecrets } from '../../compare/secret-paths.ts';
import { type JsonObject, jsonEqual, listAt, objectAt, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { isDeployedByFlux } from '../../release/deployers.ts';
import { newestRecord, type Release, storageNamespaceOf } from '../../release/model.ts';
import type { Masker } from '../../secrets/masker.ts';
import { type ChartSpec, chartSpecOf, isSameChartSpec } from './chart-spec.ts';
import type { ResolvedChart } from './charts.ts';
import { type Decision, type DeployedRelease, decide } from './decide.ts';
import { isSameSpec, type ObjectLookup, specOf } from './objects.ts';
import { type MergedValues, valuesOfHelmRelease } from './values.ts';

/** All that Flux gives to Helm. */
export interface ReleaseInputs {
  helmRelease: KubeObject;
  chart: Pick<ResolvedChart, 'folder'>;
  values: MergedValues;
}

/** What the cluster has of a release today. */
export interface LiveRelease {
  live?: KubeObject;
  /** Absent where the live HelmRelease cannot be read. */
  today?: ReleaseConfig;
  record?: JsonObject;
  deployed?: DeployedRelease;
}

export interface ReleaseConfig {
  helmRelease: KubeObject;
  values: MergedValues;
  chart: ChartSpec;
}

export async function releaseConfigOf(helmRelease: KubeObject, lookup: ObjectLookup): Promise<ReleaseConfig> {
  const [values, chart] = await Promise.all([
    valuesOfHelmRelease(helmRelease, lookup),
    chartSpecOf(helmRelease, lookup),
  ]);
  return { helmRelease, values, chart };
}

export function leadsToSameChart(
  wanted: ReleaseConfig,
  chart: ResolvedChart,
  { live, today, deployed }: LiveRelease,
): boolean {
  const versionsKnown = [deployed?.chart.version, stringAt(live, 'status', 'lastAttemptedRevision'), chart.built];
  return (
    today !== undefined &&
    isSameChartSpec(today.chart, wanted.chart) &&
    (!chart.isLocal || (versionsKnown.includes(chart.version) && chart.name === (deployed?.chart.name ?? chart.name)))
  );
}

export function decideFor(wanted: ReleaseConfig, chart: ResolvedChart, inCluster: LiveRelease): Decision {
  const { live, today, deployed } = inCluster;
  const hasSameChart = leadsToSameChart(wanted, chart, inCluster);
  return decide({
    helmRelease: wanted.helmRelease,
    chart,
    values: wanted.values.values,
    today: live && { helmRelease: live, values: today?.values.values, hasSameChart },
    deployed,
  });
}

export function isSameReleaseConfig(one: ReleaseConfig, other: ReleaseConfig): boolean {
  return (
    isSameSpec(specOf(one.helmRelease), specOf(other.helmRelease)) &&
    jsonEqual(one.values.values, other.values.values) &&
    isSameChartSpec(one.chart, other.chart)
  );
}

/** Teaches the masker the values that come from Secrets, today or in `wanted`, and returns their paths. */
export function learnSecretsOf(
  masker: Masker,
  wanted: ReleaseConfig,
  { today, record }: Pick<LiveRelease, 'today' | 'record'>,
  variables: string[],
): FieldPath[] {
  const leaves = [wanted, ...(today ? [today] : [])].flatMap(({ values }) => leavesFromSecrets(values, variables));
  return learnSecretValues(masker, leaves, [objectAt(record, 'config')]);
}

export function deployedOf(release: Release, record: JsonObject, live?: KubeObject): DeployedRelease {
  const { revision, status } = newestRecord(release);
  const [name = '', version = ''] = ['name', 'version'].map((key) => stringAt(record, 'chart', 'metadata', key));
  const manifest = stringAt(record, 'manifest') ?? '';
  return {
    name: release.name,
    namespace: release.namespace,
    storageNamespace: storageNamespaceOf(release),
    revision,
    status,
    chart: { name, version },
    values: objectAt(record, 'config'),
    // A manifest with no object has no label to tell by.
    isOwn:
      !/^[^#\s-]/m.test(manifest) || isDeployedByFlux({ manifest }) || listAt(live, 'status', 'history').length > 0,
  };
}
