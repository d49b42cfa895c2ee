// `diff RELEASE --set`: an upgrade to the chart in the record, with further values on top of the release's own.
import { UserError } from '../core/errors.ts';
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
  // A subchart that printed nothing may leave no trace in a record. It is given the keys of a map, or comes on by a switch.
  const suspects = changed.filter(({ path, value }) => path.length > 1 || value === true);
  const [unread] = unreadValues(knownChart(chartTree(stored.files)), assigned({}, suspects)).paths;
  const path = changed.find((assignment) => stored.subchartReachedBy(assignment))?.path ?? unread;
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
