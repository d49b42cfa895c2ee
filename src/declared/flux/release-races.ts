// What helm-controller may deploy while only some of a release's inputs have arrived.
import { ApiError, UnreachableError, unless } from '../../cluster/api-error.ts';
import { isUserError } from '../../core/errors.ts';
import { canonicalJson } from '../../core/json.ts';
import type { FieldPath } from '../../manifest/field-path.ts';
import type { Masker } from '../../secrets/masker.ts';
import type { Action } from '../model.ts';
import { recordedChart } from './chart-folder.ts';
import { isSameChartSpec } from './chart-spec.ts';
import type { Charts, ResolvedChart } from './charts.ts';
import type { Merge } from './merge.ts';
import { referenceTo, specOf } from './objects.ts';
import { intermediateStates } from './races.ts';
import {
  decideFor,
  type LiveRelease,
  learnSecretsOf,
  type ReleaseConfig,
  type ReleaseInputs,
  releaseConfigOf,
} from './release-config.ts';
import { isUndeployable } from './undeployable.ts';

export interface Race {
  action: Action;
  /** What has not arrived. */
  race: string;
  /** Replaces the usual advice for a race. */
  remedy?: string;
  inputs: ReleaseInputs;
  secretPaths: FieldPath[];
}

/** Whether an input is missing or malformed for Flux too, and not just out of our reach. */
const isIncomplete = (error: unknown) =>
  isUserError(error) && !(error instanceof ApiError || error instanceof UnreachableError);

/** The intermediate states in which Flux deploys something that is neither today's release nor the final one. */
export async function racesBefore(
  { merge, charts, masker }: { merge: Merge; charts: Charts; masker: Masker },
  final: { wanted: ReleaseConfig; chart: ResolvedChart; action: Action },
  inCluster: LiveRelease,
  variables: string[],
): Promise<Race[]> {
  const { today, record } = inCluster;
  const essenceOf = ({ helmRelease, values }: ReleaseConfig, { name, version }: ResolvedChart, action: Action) => {
    const { postRenderers, commonMetadata, upgrade } = specOf(helmRelease);
    return canonicalJson([action, name, version, values.values, postRenderers, commonMetadata, upgrade]);
  };
  const seen = new Set([essenceOf(final.wanted, final.chart, final.action)]);
  const races: Race[] = [];
  const addWithOtherChart = (race: Race, { unbumped }: ResolvedChart) => {
    if (!unbumped) return;
    const chart = unbumped.isRebuilt
      ? 'the chart from before its edit'
      : 'the edited chart, which it rebuilds after a restart';
    races.push({
      ...race,
      race: [race.race, chart].filter(Boolean).join(' and '),
      remedy: 'give the edited chart a new version, and plan again',
      inputs: { ...race.inputs, chart: { folder: unbumped.other } },
    });
  };
  if (final.action === 'upgrade') {
    const secretPaths = learnSecretsOf(masker, final.wanted, inCluster, variables);
    addWithOtherChart(
      { action: 'upgrade', race: '', inputs: { ...final.wanted, chart: final.chart }, secretPaths },
      final.chart,
    );
  }
  for (const { object, lookup, lags, secrets } of await intermediateStates(
    merge,
    referenceTo(final.wanted.helmRelease),
  )) {
    // Flux waits where it cannot put the values or the chart together.
    const config = lags.length === 0 ? final.wanted : await unless(isIncomplete, releaseConfigOf(object, lookup));
    if (!config) continue;
    const chart = isSameChartSpec(config.chart, final.wanted.chart)
      ? final.chart
      : await unless(
          config.chart.source?.kind === 'GitRepository' ? isIncomplete : isUndeployable,
          charts.resolve(config.chart, { spec: today?.chart, record }),
        );
    for (const { chart: arrived, lag } of chart ? stagesOfChart(chart, config, inCluster, final.chart) : []) {
      const { action, causes } = decideFor(config, arrived, inCluster);
      const essence = essenceOf(config, arrived, action);
      if (
        action === 'none' ||
        causes.every(({ isPending }) => isPending) ||
        seen.has(essence) ||
        lags.length + lag.length === 0
      )
        continue;
      seen.add(essence);
      const race = {
        action,
        race: [...lags, ...lag].join(' and '),
        inputs: { helmRelease: object, chart: arrived, values: config.values },
        secretPaths: learnSecretsOf(masker, config, inCluster, [...variables, ...secrets]),
      };
      races.push(race);
      addWithOtherChart(race, arrived);
    }
  }
  return races;
}

/** A chart in Git arrives by itself, before or after the HelmRelease. The record has the old one. */
function stagesOfChart(
  chart: ResolvedChart,
  config: ReleaseConfig,
  { today, record, deployed }: LiveRelease,
  final: ResolvedChart,
) {
  if (!today || !record || !deployed || !isSameChartSpec(today.chart, config.chart)) return [{ chart, lag: [] }];
  const recorded = recordedChart(record, final);
  if (chart.name === deployed.chart.name && chart.version === deployed.chart.version)
    return [
      { chart: { ...chart, folder: async () => (await unless(isUserError, chart.folder())) ?? recorded() }, lag: [] },
    ];
  const old = { chart: { ...chart, ...deployed.chart, folder: recorded, unbumped: undefined }, lag: ['the old chart'] };
  return [{ chart, lag: [] }, ...(chart.isLocal ? [old] : [])];
}
