// The chart of a release, named or from its record, ready to be rendered with many values.

import { type JsonObject, jsonEqual, stringAt } from '../core/json.ts';
import { type Chart, isLocal, pinnedTo, renderingArgs, updatesDependencies, withValues } from '../helm/chart.ts';
import { type ChartFiles, writeChartFiles } from '../helm/chart-files.ts';
import type { RandomValues } from '../helm/random-values.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Assignment } from './assignments.ts';
import type { RenderChart } from './probe-chart.ts';
import { findRandomValues, objectsOfRender, type Render, RenderReader } from './renders.ts';
import { type StoredChartContext, storedChart } from './stored-chart.ts';
import type { RenderedValues } from './subchart-switches.ts';

export interface ReleaseChart {
  files: ChartFiles;
  /** The user's values, from which a search starts. */
  values: JsonObject;
  /** The next upgrade's render with those values. */
  baseline: Render;
  random: RandomValues;
  reader: RenderReader;
  render(values: JsonObject): Promise<Render>;
  /** Whether the value may act on a subchart that is not there to be rendered. */
  reachesSubchart(assignment: Assignment): boolean;
  /** Throws if these values may act on such a subchart, and gives notes where that cannot be told. */
  vouchFor(after: RenderedValues): Promise<string[]>;
  /** Renders another chart as an upgrade of this release. */
  renderChart: RenderChart;
}

/** Opens the chart `named`, or else the one in the record. `remedy` tells the user how to name one. */
export async function openChart(
  context: StoredChartContext,
  values: JsonObject,
  named: Chart | undefined,
  remedy: string,
): Promise<ReleaseChart> {
  const { snapshot, helm, release, current } = context;
  const reader = new RenderReader(release);
  const renderChart: RenderChart = (chart, values, cancel) =>
    helm.render(release, withValues(chart, values), release, cancel);
  const renderWith = async (chart: Chart, values: JsonObject) => {
    const render = reader.read(await renderChart(chart, values));
    snapshot.masker.learnObjects(objectsOfRender(render));
    return render;
  };
  if (!named) {
    const { chart, files, next, random, reachesSubchart, vouchFor } = await storedChart(context, remedy, reader);
    const render = (values: JsonObject) => renderWith(chart, values);
    const baseline = jsonEqual(values, current.revision.values) ? next : await render(values);
    // The file may hold values that are not deployed yet.
    await vouchFor({ values, render: baseline });
    return {
      files,
      values,
      baseline,
      random,
      reader,
      render,
      renderChart,
      reachesSubchart,
      vouchFor,
    };
  }
  // One download serves every render.
  const fetched = isLocal(named) ? undefined : await helm.filesOf(inDeployedVersion(named, current));
  const chart = fetched
    ? { ...named, reference: writeChartFiles(fetched).reference, version: undefined, args: renderingArgs(named) }
    : named;
  const render = (values: JsonObject) => renderWith(chart, values);
  // The first render runs alone, because two at once would fetch dependencies into the same folder.
  if (updatesDependencies(chart)) await render(values);
  const [first, second, files] = await Promise.all([render(values), render(values), fetched ?? helm.filesOf(named)]);
  const recorded = reader.read(current.revision);
  const unpatched = { ...chart, args: chart.args.filter((arg) => !arg.startsWith('--post-renderer')) };
  return {
    files,
    values,
    baseline:
      unpatched.args.length < chart.args.length ? withTemplatesOf(await renderWith(unpatched, values), first) : first,
    random: await findRandomValues(files, { recorded, first, second }, () => render(values)),
    reader,
    render,
    renderChart,
    reachesSubchart: () => false,
    vouchFor: async () => [],
  };
}

/** Pins the deployed version. Helm would take the latest, which may have other values. */
function inDeployedVersion(chart: Chart, { record }: StoredRevision): Chart {
  const deployed = record.storage === 'helm3' && stringAt(readHelm3Json(record.object), 'chart', 'metadata', 'version');
  return deployed && !chart.version ? pinnedTo(chart, deployed) : chart;
}

/** A post-renderer may drop the comments that say which template made an object. */
function withTemplatesOf(plain: Render, postRendered: Render): Render {
  return new Map(
    [...postRendered].map(([identity, entry]) => [
      identity,
      { ...entry, template: plain.get(identity)?.template ?? entry.template },
    ]),
  );
}
