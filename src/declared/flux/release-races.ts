// What helm-controller may deploy while only some of a release's inputs have arrived.
import { unless } from '../../cluster/api-error.ts';
import { isUserError } from '../../core/errors.ts';
import { canonicalJson } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { Action } from '../model.ts';
import { isSameChartSpec } from './chart-spec.ts';
import { type Charts, type ResolvedChart, recordedChart } from './charts.ts';
import type { Merge } from './merge.ts';
import { referenceTo, specOf } from './objects.ts';
import { passingStates } from './races.ts';
import { decideFor, learnSecretsOf, type Reading, type ReleaseInputs, readingOf, type Standing } from './reading.ts';

export interface Race {
  action: Action;
  /** What has not arrived. */
  race: string;
  inputs: ReleaseInputs;
  secretPaths: FieldPath[];
}

/** The states in between in which Flux deploys something else than it has, and than it will in the end. */
export async function racesBefore(
  { merge, charts, masker }: { merge: Merge; charts: Charts; masker: Masker },
  final: { wanted: Reading; chart: ResolvedChart; action: Action },
  standing: Standing,
  variables: string[],
): Promise<Race[]> {
  const { today, record } = standing;
  const essenceOf = ({ helmRelease, values }: Reading, { name, version }: ResolvedChart, action: Action) => {
    const { postRenderers, commonMetadata, upgrade } = specOf(helmRelease);
    return canonicalJson([action, name, version, values.values, postRenderers, commonMetadata, upgrade]);
  };
  const seen = new Set([essenceOf(final.wanted, final.chart, final.action)]);
  const races: Race[] = [];
  for (const { object, lookup, lags, secrets } of await passingStates(merge, referenceTo(final.wanted.helmRelease))) {
    // Flux waits where it cannot put the values or the chart together.
    const reading = lags.length === 0 ? final.wanted : await unless(isUserError, readingOf(object, lookup));
    if (!reading) continue;
    const chart = isSameChartSpec(reading.chart, final.wanted.chart)
      ? final.chart
      : await unless(isUserError, charts.resolve(reading.chart, { spec: today?.chart, record }));
    for (const { chart: arrived, lag } of chart ? stagesOfChart(chart, reading, standing, final.chart) : []) {
      const { action, causes } = decideFor(reading, arrived, standing);
      const essence = essenceOf(reading, arrived, action);
      if (
        action === 'none' ||
        causes.every(({ isPending }) => isPending) ||
        seen.has(essence) ||
        lags.length + lag.length === 0
      )
        continue;
      seen.add(essence);
      races.push({
        action,
        race: [...lags, ...lag].join(' and '),
        inputs: { helmRelease: object, chart: arrived, values: reading.values },
        secretPaths: learnSecretsOf(masker, reading, standing, [...variables, ...secrets]),
      });
    }
  }
  return races;
}

/** A chart in Git arrives by itself, before or after the HelmRelease. The record has the old one. */
function stagesOfChart(
  chart: ResolvedChart,
  reading: Reading,
  { today, record, deployed }: Standing,
  final: ResolvedChart,
) {
  if (!today || !record || !deployed || !isSameChartSpec(today.chart, reading.chart)) return [{ chart, lag: [] }];
  const recorded = recordedChart(record, final);
  if (chart.name === deployed.chart.name && chart.version === deployed.chart.version)
    return [
      { chart: { ...chart, folder: async () => (await unless(isUserError, chart.folder())) ?? recorded() }, lag: [] },
    ];
  const old = { chart: { ...chart, ...deployed.chart, folder: recorded }, lag: ['the old chart'] };
  return [{ chart, lag: [] }, ...(chart.isLocal ? [old] : [])];
}
