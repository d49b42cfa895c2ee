// `diff RELEASE --set`: an upgrade to the chart in the record, with further values on top of the release's own.
import { UserError } from '../core/errors.ts';
import { isObject, isZero, type JsonObject, own } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { requireOneRelease } from '../drift/releases.ts';
import type { Chart } from '../helm/chart.ts';
import { writeChartFiles } from '../helm/chart-files.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import { currentRecord, type Release, type ReleaseQuery } from '../release/model.ts';
import { type ValuePath, valueName } from './assignments.ts';
import { RenderReader } from './renders.ts';
import { type StoredChartContext, storedChart } from './stored-chart.ts';

/** `given` has the user's flags, and no reference. `mustBeSure` is for a run whose exit code vouches for the upgrade. */
export async function upgradeToStoredChart(
  { snapshot, helm }: Pick<StoredChartContext, 'snapshot' | 'helm'>,
  query: ReleaseQuery,
  given: Chart,
  mustBeSure: boolean,
): Promise<{ chart: Chart; render(): Promise<Rendered>; notes: string[] }> {
  const release = await requireOneRelease(snapshot.cluster, query);
  const current = await snapshot.read(release, currentRecord(release));
  const remedy = 'name the chart after the release';
  const reusesValues = given.earlierValues === 'reuse';
  const stored = await storedChart({ snapshot, helm, release, current, reusesValues }, remedy);
  const chart: Chart = { ...given, ...stored.chart, earlierValues: given.earlierValues ?? 'reset-then-reuse' };

  const render = () => helm.render(release, chart, release);
  const isOnTop = !given.earlierValues && !isZero(current.revision.values);
  const hasFiles = given.valueArgs?.some((arg) => arg.startsWith('--values'));
  const [rendered, alone] = await Promise.all([
    render(),
    isOnTop && hasFiles ? valuesAlone(helm, release, given) : undefined,
  ]);
  // The preview takes this render as its first.
  const ready = [rendered];
  const lacking = alone ? keysLacking(current.revision.values, alone).map(valueName) : [];
  if (mustBeSure && lacking.length > 0)
    throw new UserError(
      snapshot.masker.knownSecrets(
        `the release has values that the files lack (${someOf(lacking)}), so --fail-on cannot tell which upgrade to judge; pass --reset-values to drop them as helm upgrade -f does, --reuse-values to keep them, or ${remedy}`,
      ),
    );
  const doubts = await stored.vouchFor(
    { values: rendered.values, render: new RenderReader(release).read(rendered) },
    mustBeSure,
  );
  const dropped =
    lacking.length > 0
      ? `; they lack ${lacking.join(', ')}, which an install with them alone would drop (--reset-values previews that)`
      : '';
  const onTop = `with no chart named, the record's templates are rendered, and the given values go on top of the release's own, as under --reset-then-reuse-values${dropped}`;
  const notes = (isOnTop ? [onTop, ...doubts] : doubts).map((note) => snapshot.masker.knownSecrets(note));
  return { chart, render: async () => ready.pop() ?? render(), notes };
}

/** The user's files and flags as Helm merges them. The chart is empty, since the real one may need the release's values. */
async function valuesAlone(helm: Helm, release: Release, given: Chart): Promise<JsonObject> {
  const { reference } = writeChartFiles(
    new Map([['Chart.yaml', Buffer.from('apiVersion: v2\nname: values\nversion: 1.0.0\n')]]),
  );
  return (
    await helm.render(release, { ...given, reference, version: undefined, args: [], earlierValues: 'reset' }, release)
  ).values;
}

/** A map that is lacking as a whole is named once. */
function keysLacking(deployed: JsonObject, given: JsonObject): ValuePath[] {
  return Object.entries(deployed).flatMap(([key, value]) => {
    const other = own(given, key);
    if (other === undefined) return [[key]];
    return isObject(value) && isObject(other) ? keysLacking(value, other).map((path) => [key, ...path]) : [];
  });
}
