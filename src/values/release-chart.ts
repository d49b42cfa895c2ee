import { type JsonObject, jsonEqual } from '../core/json.ts';
import { type Chart, isLocal, renderingArgs, withValues } from '../helm/chart.ts';
import { type ChartFiles, writeChartFiles } from '../helm/chart-files.ts';
import type { Assignment } from './assignments.ts';
import type { RenderChart } from './probe-chart.ts';
import { RandomFields, type Render, RenderReader } from './renders.ts';
import { type StoredChartContext, storedChart } from './stored-chart.ts';

export interface ReleaseChart {
  files: ChartFiles;
  /** The user's values, from which a search starts. */
  values: JsonObject;
  /** The next upgrade's render with those values. */
  baseline: Render;
  random: RandomFields;
  reader: RenderReader;
  render(values: JsonObject): Promise<Render>;
  /** Whether the value may act on a subchart that is not there to be rendered. */
  reachesSubchart(assignment: Assignment): boolean;
  /** For another chart, as an upgrade of this release. */
  renderChart: RenderChart;
}

/** Without `named`, it is the chart in the record. `remedy` says how to name one. */
export async function openChart(
  context: StoredChartContext,
  values: JsonObject,
  named: Chart | undefined,
  remedy: string,
): Promise<ReleaseChart> {
  const { snapshot, helm, release, current } = context;
  const reader = new RenderReader(release);
  const renderChart: RenderChart = (chart, values) => helm.render(release, withValues(chart, values), release);
  const renderWith = async (chart: Chart, values: JsonObject) => {
    const render = reader.read(await renderChart(chart, values));
    snapshot.masker.learnObjects([...render.values()].map(({ object }) => object));
    return render;
  };
  if (!named) {
    const { chart, files, next, random, subchartReachedBy } = await storedChart(context, remedy, reader);
    const render = (values: JsonObject) => renderWith(chart, values);
    const baseline = jsonEqual(values, current.revision.values) ? next : await render(values);
    return {
      files,
      values,
      baseline,
      random,
      reader,
      render,
      renderChart,
      reachesSubchart: (one) => subchartReachedBy(one) !== undefined,
    };
  }
  // One download serves every render.
  const fetched = isLocal(named) ? undefined : await helm.filesOf(named);
  const chart = fetched
    ? { ...named, reference: writeChartFiles(fetched).reference, version: undefined, args: renderingArgs(named) }
    : named;
  const render = (values: JsonObject) => renderWith(chart, values);
  const [baseline, again] = await Promise.all([render(values), render(values)]);
  const files = fetched ?? (await helm.filesOf(named));
  return {
    files,
    values,
    baseline,
    random: new RandomFields(baseline, again),
    reader,
    render,
    renderChart,
    reachesSubchart: () => false,
  };
}
