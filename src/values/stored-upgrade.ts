// `diff RELEASE --set`: an upgrade to the chart in the record, with further values on top of the release's own.
import { UserError } from '../core/errors.ts';
import { dig } from '../core/json.ts';
import { requireOneRelease } from '../drift/releases.ts';
import type { Chart } from '../helm/chart.ts';
import type { Rendered } from '../helm/helm.ts';
import { currentRecord, type ReleaseQuery } from '../release/model.ts';
import { assigned, assignmentsBetween, valueName } from './assignments.ts';
import { chartTree } from './reads/chart-tree.ts';
import { type StoredChartContext, storedChart } from './stored-chart.ts';
import { knownChart, unreadValues } from './unused.ts';

/** `given` has the user's flags, and no reference. */
export async function upgradeToStoredChart(
  { snapshot, helm }: Pick<StoredChartContext, 'snapshot' | 'helm'>,
  query: ReleaseQuery,
  given: Chart,
): Promise<{ chart: Chart; render(): Promise<Rendered> }> {
  const release = await requireOneRelease(snapshot.cluster, query);
  const current = await snapshot.read(release, currentRecord(release));
  const remedy = 'name the chart after the release';
  const stored = await storedChart({ snapshot, helm, release, current }, remedy);
  const chart: Chart = { ...given, ...stored.chart, earlierValues: given.earlierValues ?? 'reset-then-reuse' };

  const render = () => helm.render(release, chart, release);
  const rendered = await render();
  const changed = assignmentsBetween(current.revision.values, rendered.values);
  // One of the chart's switches that none of its templates reads can only be the condition of a subchart.
  const switches = changed.filter(
    ({ path, value }) => value === true && dig(current.revision.defaultValues, ...path) === false,
  );
  const [condition] = unreadValues(knownChart(chartTree(stored.files)), assigned({}, switches)).paths;
  const path = changed.find((assignment) => stored.subchartReachedBy(assignment))?.path ?? condition;
  if (path) {
    const key = snapshot.masker.knownSecrets(valueName(path));
    throw new UserError(
      `the chart in the record of ${release.name} will not do: ${key} may act on a subchart, and a record holds none; ${remedy}`,
    );
  }
  // The preview takes this render as its first.
  const ready = [rendered];
  return { chart, render: async () => ready.pop() ?? render() };
}
