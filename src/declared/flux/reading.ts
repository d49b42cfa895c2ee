// A HelmRelease with its values and its chart's spec, at one moment, and what Flux decides on that.
import { learnSecretValues, leavesFromSecrets } from '../../compare/secret-paths.ts';
import { type JsonObject, jsonEqual, objectAt, stringAt } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { KubeObject } from '../../manifest/object.ts';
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
export interface Standing {
  live?: KubeObject;
  /** Absent where the live HelmRelease cannot be read. */
  today?: Reading;
  record?: JsonObject;
  deployed?: DeployedRelease;
}

export interface Reading {
  helmRelease: KubeObject;
  values: MergedValues;
  chart: ChartSpec;
}

export async function readingOf(helmRelease: KubeObject, lookup: ObjectLookup): Promise<Reading> {
  const [values, chart] = await Promise.all([
    valuesOfHelmRelease(helmRelease, lookup),
    chartSpecOf(helmRelease, lookup),
  ]);
  return { helmRelease, values, chart };
}

export function leadsToSameChart(wanted: Reading, chart: ResolvedChart, { live, today, deployed }: Standing): boolean {
  const versionsKnown = [deployed?.chart.version, stringAt(live, 'status', 'lastAttemptedRevision'), chart.built];
  return (
    today !== undefined &&
    isSameChartSpec(today.chart, wanted.chart) &&
    (!chart.isLocal || (versionsKnown.includes(chart.version) && chart.name === (deployed?.chart.name ?? chart.name)))
  );
}

export function decideFor(wanted: Reading, chart: ResolvedChart, standing: Standing): Decision {
  const { live, today, deployed } = standing;
  const hasSameChart = leadsToSameChart(wanted, chart, standing);
  return decide({
    helmRelease: wanted.helmRelease,
    chart,
    values: wanted.values.values,
    today: live && { helmRelease: live, values: today?.values.values, hasSameChart },
    deployed,
  });
}

export function isSameReading(one: Reading, other: Reading): boolean {
  return (
    isSameSpec(specOf(one.helmRelease), specOf(other.helmRelease)) &&
    jsonEqual(one.values.values, other.values.values) &&
    isSameChartSpec(one.chart, other.chart)
  );
}

/** Gives the paths of the values that Secrets gave, today or in `wanted`. */
export function learnSecretsOf(
  masker: Masker,
  wanted: Reading,
  { today, record }: Pick<Standing, 'today' | 'record'>,
  variables: string[],
): FieldPath[] {
  const leaves = [wanted, ...(today ? [today] : [])].flatMap(({ values }) => leavesFromSecrets(values, variables));
  return learnSecretValues(masker, leaves, [objectAt(record, 'config')]);
}
