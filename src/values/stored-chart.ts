// The chart in a release's record, where it can stand in for the chart itself.

import { findChanges } from '../compare/changes.ts';
import { unique } from '../core/collections.ts';
import { ifPossible, isUserError, orUserError, UserError } from '../core/errors.ts';
import { type Json, type JsonObject, jsonEqual, objectAt, stringifyJson } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { type Chart, withValues } from '../helm/chart.ts';
import { type ChartFiles, chartFilesOfRecord, writeChartFiles } from '../helm/chart-files.ts';
import { HelmError } from '../helm/failure.ts';
import type { Helm } from '../helm/helm.ts';
import type { RandomValues } from '../helm/random-values.ts';
import { PathSet } from '../manifest/field-path.ts';
import { type KubeObject, nameOf } from '../manifest/object.ts';
import { withPostRenderMarks } from '../release/deployers.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Release } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import { asGoFloat } from '../secrets/known-secrets.ts';
import {
  type Assignment,
  assigned,
  assignmentsBetween,
  leavesIn,
  mergedValues,
  pathKey,
  type ValuePath,
  valueName,
} from './assignments.ts';
import { type OwnDefaults, ownDefaults, unknownDefaultInUse } from './own-defaults.ts';
import { chartTree } from './reads/chart-tree.ts';
import { findRandomValues, isChecksum, type Render, RenderReader } from './renders.ts';
import { conditionsTurnedOn, type RenderedValues, subchartsOfRecord, switchOfSubchart } from './subchart-switches.ts';
import { findUnusedValues, knownChart, unreadOutsideOwnSections } from './unused.ts';

export interface StoredChartContext {
  snapshot: Snapshot;
  helm: Helm;
  release: Release;
  current: StoredRevision;
  /** The upgrade has `--reuse-values`, and so takes the record's defaults whoever's they are. */
  reusesValues?: boolean;
}

export interface StoredChart {
  chart: Chart;
  files: ChartFiles;
  /** The chart's render as the next upgrade, with the release's values. */
  next: Render;
  random: RandomValues;
  /** Whether this value may act on a subchart that the record names. */
  reachesSubchart(assignment: Assignment): boolean;
  /**
   * Throws if the change from the release's values to these may act on a subchart, or needs a default that no record
   * holds. Gives a note for each doubt that shows no sign of either. With `mustBeSure`, such a doubt is refused too.
   */
  vouchFor(after: RenderedValues, mustBeSure?: boolean): Promise<string[]>;
}

const HELD_BACK = "the stored defaults equal an earlier chart's, so --reuse-values may have held back new ones";

/** The chart in the record, if it renders the stored manifest again. A record holds no subchart and no post-renderer. */
export async function storedChart(
  { snapshot, helm, release, current, reusesValues }: StoredChartContext,
  remedy: string,
  reader = new RenderReader(release),
): Promise<StoredChart> {
  const refusal = (cause: string) =>
    new UserError(`the chart in the record of ${release.name} will not do: ${cause}; ${remedy}`);
  if (release.storage === 'helm2') throw refusal('Helm 2 stored it');
  const stored = readHelm3Json(current.record.object);
  const defaults: OwnDefaults = reusesValues
    ? { values: objectAt(stored, 'chart', 'values'), unknown: [] }
    : ownDefaults(stored, await earlierRecords(snapshot, release, current));
  if (!defaults.values) throw refusal("--reuse-values has put an earlier chart's values in place of its defaults");
  const record = { ...stored, chart: { ...objectAt(stored, 'chart'), values: defaults.values } };
  const files = chartFilesOfRecord(record);
  const chart: Chart = { reference: writeChartFiles(files).reference, args: [], isFromRecord: true };
  const subcharts = subchartsOfRecord(record);
  const { enabled, mayActOnOne: reachesSubchart } = subcharts;
  const lacking = enabled.length > 0 ? `a record holds no subcharts (${someOf(enabled)}), and without them ` : '';

  const { revision, values } = current.revision;
  const before = revision > 1 ? { ...release, records: [{ ...current.record, revision: revision - 1 }] } : undefined;
  const render = async (after: Release | undefined, given = values) =>
    reader.read(await helm.render(release, withValues(chart, given), after));
  const renders = await orUserError(Promise.all([render(before), render(release)]));
  if (isUserError(renders)) {
    if (!(renders instanceof HelmError)) throw renders;
    const cause = lacking ? '' : `: ${renders.reason}`;
    throw refusal(`${lacking}it does not render${cause}`);
  }
  const [again, next] = renders;
  const recorded = reader.read(current.revision);
  const random = await findRandomValues(files, { recorded, first: again, second: next }, () => render(release));
  const differing = await objectsThatDiffer(snapshot, recorded, again, random);
  if (differing.length > 0) {
    const names = someOf(differing.map((object) => nameOf(object, release.namespace)));
    const text = stringifyJson(differing);
    const float = leavesIn(values).find(({ value }) => isPrintedAsFloat(value, text));
    const cause = float
      ? `, since Helm reads the stored ${snapshot.masker.knownSecrets(valueName(float.path))} back as a float (give it with --set each time, or quote it in a file)`
      : '';
    throw refusal(`${lacking}it does not render ${names} as recorded${cause}`);
  }
  const defaultValues = defaults.values;
  async function renderIfPossible(given: JsonObject): Promise<Render | undefined> {
    if (jsonEqual(mergedValues(defaultValues, given), mergedValues(defaultValues, values))) return next;
    const rendered = await orUserError(render(release, given));
    return isUserError(rendered) ? undefined : rendered;
  }
  const own = { release: release.name, files, random, render: renderIfPossible };
  async function vouchFor(after: RenderedValues, mustBeSure = false): Promise<string[]> {
    const keyOf = (path: ValuePath) => snapshot.masker.knownSecrets(valueName(path));
    const needed = unknownDefaultInUse(defaults, values, after.values);
    if (needed) throw refusal(`its default for ${keyOf(needed)} may be a value that --reuse-values left there`);
    const heldBack = defaults.mayBeHeldBack ? [HELD_BACK] : [];
    if (mustBeSure && defaults.mayBeHeldBack) throw refusal(HELD_BACK);
    const changed = assignmentsBetween(values, after.values);
    // A subchart that printed nothing may leave no trace in a record. It is given the keys of a map, or comes on by a switch.
    const suspects = changed.filter(({ path, value }) => path.length > 1 || value === true);
    // Every subchart reads `global`, even one in charts/ that Chart.yaml does not declare.
    const globals = changed.map(({ path }) => path).filter(([first]) => first === 'global');
    const unproved = subcharts.areAllNamed() ? [] : conditionsTurnedOn(files, values, after.values);
    const switches = [...unproved, ...globals];
    const known = knownChart(chartTree(files));
    const [unread] = unreadOutsideOwnSections(known, after.values, suspects);
    const doubtful =
      changed.find(reachesSubchart)?.path ??
      unread ??
      (mustBeSure ? switches[0] : undefined) ??
      (unproved.length > 0 ? await switchOfSubchart(own, { values, render: next }, after) : undefined);
    if (doubtful) {
      const unused = doubtful === unread ? findUnusedValues(known, assigned({}, suspects)) : [];
      const meant = unused.find(({ path }) => pathKey(path) === pathKey(doubtful))?.successor;
      const typo = meant ? ` (if it is mistyped, the likely key is ${keyOf(meant)})` : '';
      throw refusal(`${keyOf(doubtful)} may act on a subchart, and a record holds none${typo}`);
    }
    if (switches.length === 0) return heldBack;
    const keys = someOf(unique(switches.map(keyOf)));
    return [
      ...heldBack,
      `this covers the chart's own templates, since a record holds no subchart; if one reads ${keys}, ${remedy}`,
    ];
  }
  return { chart, files, next, random, reachesSubchart, vouchFor };
}

/** `--set` gives the templates an integer. From a record or a file, 10485760 prints as 1.048576e+07. */
function isPrintedAsFloat(value: Json | undefined, render: string): boolean {
  const float = asGoFloat(String(value));
  return typeof value === 'number' && float !== String(value) && render.includes(float);
}

async function earlierRecords(snapshot: Snapshot, release: Release, { record }: StoredRevision) {
  const records = record.revision > 1 ? await snapshot.records(release) : [];
  const objects = new Map(records.map(({ revision, object }) => [revision, object]));
  return (revision: number) => {
    const object = objects.get(revision);
    return object && ifPossible(() => readHelm3Json(object));
  };
}

async function objectsThatDiffer(
  snapshot: Snapshot,
  stored: Render,
  again: Render,
  random: RandomValues,
): Promise<KubeObject[]> {
  const oneSided = [...stored, ...again].filter(
    ([identity, entry]) => stored.has(identity) !== again.has(identity) && !random.fitsRandomName(entry.object),
  );
  if (oneSided.length > 0) return oneSided.map(([, { object }]) => object);
  const suspects = [...again].flatMap(([identity, { object: rendered }]) => {
    const recorded = stored.get(identity)?.object;
    if (!recorded || recorded === rendered) return [];
    const object = withPostRenderMarks(rendered, recorded);
    const changes = random.changesBetween(recorded, object).filter((change) => !isChecksum(change));
    return changes.length > 0 ? [{ object, changes: new PathSet(changes) }] : [];
  });
  // What a template takes from the cluster with `lookup` follows the cluster, and not the record.
  const observed = await snapshot.observeWritten(
    suspects.map(({ object }) => object),
    '',
  );
  return suspects
    .filter(({ object, changes }, at) => {
      const live = observed[at]?.live;
      return !live || findChanges(object, live, 'second').some(({ path }) => changes.overlaps(path));
    })
    .map(({ object }) => object);
}
