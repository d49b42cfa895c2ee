// The values that a user sets and no template reads, under any setting of the chart's switches.
import { groupBy } from '../core/collections.ts';
import { dig, isObject, isZero, type JsonObject } from '../core/json.ts';
import {
  type Assignment,
  assigned,
  isAtOrBelow,
  leavesIn,
  mergedValues,
  pathKey,
  type ValuePath,
} from './assignments.ts';
import { ChartReads, type Template } from './reads/chart-reads.ts';
import { type ChartNode, defaultsOf, lockedSubcharts } from './reads/chart-tree.ts';
import { ReadSet } from './reads/read-set.ts';
import type { Read } from './reads/walk.ts';
import { successorFinder } from './successors.ts';

export interface UnusedValue {
  path: ValuePath;
  /** Whether the earlier chart read the value. */
  wasRead: boolean;
  /** The key that has most likely taken its place, or that was meant. */
  successor?: ValuePath;
}

export interface KnownChart {
  tree: ChartNode;
  reads: ChartReads;
  /** True for a chart from a record, which holds no subcharts. */
  lacksSubcharts?: boolean;
}

export function knownChart(tree: ChartNode, lacksSubcharts?: boolean): KnownChart {
  return { tree, reads: new ChartReads(tree), lacksSubcharts };
}

const MOST_SUCCESSORS_SOUGHT = 100;

/** The unused values, first those that the `earlier` chart read. That chart is loaded only if a value is unused. */
export function findUnusedValues(
  chart: KnownChart,
  values: JsonObject,
  earlier?: () => KnownChart | undefined,
  /** Values that a render has shown to be unused. */
  idle: ValuePath[] = [],
): UnusedValue[] {
  const unread = unreadValues(chart, values);
  const now = idle.length > 0 ? { paths: [...unread.paths, ...idle], reads: allReadsOf(chart, values) } : unread;
  if (now.paths.length === 0) return [];
  const earlierChart = earlier?.();
  const before = earlierChart && { defaults: defaultsOf(earlierChart.tree), reads: allReadsOf(earlierChart, values) };
  const readBefore = new ReadSet(before?.reads);
  const isInSubchart = earlierChart ? subchartTest(earlierChart, values) : () => false;
  const wasRead = (path: ValuePath) =>
    (readBefore.has(path) && !idle.includes(path)) ||
    ((isInSubchart(path) || idle.includes(path)) && dig(before?.defaults, ...path) !== undefined);
  const successorOf = successorFinder({ defaults: defaultsOf(chart.tree), reads: now.reads }, before, values);
  const unused = now.paths
    .map((path) => ({ path, wasRead: wasRead(path) }))
    .sort((a, b) => Number(b.wasRead) - Number(a.wasRead))
    .map(
      (one, rank): UnusedValue => ({
        ...one,
        successor: rank < MOST_SUCCESSORS_SOUGHT ? successorOf(one.path) : undefined,
      }),
    );
  return collapsedToMaps(unused, new ReadSet(now.reads));
}

const allReadsOf = ({ tree, reads }: KnownChart, values: JsonObject) =>
  reads.all(mergedValues(defaultsOf(tree), values));

/**
 * The values that no template reads. `reads` is complete only if there are any, since the walk stops once all are
 * found.
 */
export function unreadValues(chart: KnownChart, values: JsonObject): { paths: ValuePath[]; reads: Read[] } {
  const given = leavesIn(values).flatMap(({ path, value }) => (value === null || isObject(value) ? [] : [path]));
  const chartReads = chart.reads;
  const reads: Read[] = [];
  let paths = given;
  const waiting = new Set(chartReads.templates.values());
  for (let sought = paths[0]; sought && waiting.size > 0; sought = paths[0]) {
    for (const template of likeliestReadersFirst(sought, waiting)) {
      const own = chartReads.of(template);
      const readSet = new ReadSet(own);
      waiting.delete(template);
      reads.push(...own);
      paths = paths.filter((path) => !readSet.has(path));
      if (paths[0] !== sought) break;
    }
  }
  if (paths.length === 0) return { paths, reads };
  const defaults = defaultsOf(chart.tree);
  const all = reads.concat(chartReads.elsewhere(mergedValues(defaults, values)));
  const readSet = new ReadSet(all);
  const read = given.filter((path) => readSet.has(path));
  // `if .Values.tls` is true for any key in that map, where nothing else fills it.
  const fillsTestedMap = (path: ValuePath) =>
    ancestorsOf(path).some(
      (map) =>
        readSet.readsOf(map).some(({ isTested }) => isTested) &&
        isZero(dig(defaults, ...map)) &&
        !read.some((other) => isAtOrBelow(other, map)),
    );
  const isInSubchart = subchartTest(chart, values);
  return {
    paths: paths.filter((path) => !readSet.has(path) && !fillsTestedMap(path) && !isInSubchart(path)),
    reads: all,
  };
}

/**
 * The `changed` values that no template reads, and that a subchart may. In a section that the chart's own templates
 * read, and that shows no sign of a subchart, only a switch that comes on may be a subchart's.
 */
export function unreadOutsideOwnSections(chart: KnownChart, values: JsonObject, changed: Assignment[]): ValuePath[] {
  const { paths, reads } = unreadValues(chart, assigned({}, changed));
  if (paths.length === 0) return [];
  const readSet = new ReadSet(reads);
  const isInSubchart = subchartTest({ ...chart, lacksSubcharts: true }, values);
  const isOwn = ([section = '']: ValuePath) => section !== 'global' && readSet.has([section]);
  return paths.filter((path) => dig(values, ...path) === true || !isOwn(path) || isInSubchart(path));
}

/**
 * Sorts first the templates that spell out most of the path, then the shortest. The order only makes the walk end
 * sooner.
 */
function likeliestReadersFirst(path: ValuePath, templates: Set<Template>): Template[] {
  const spelledIn = ({ text, chart: { scope } }: Template) => {
    const keys = isAtOrBelow(path, scope) ? path.slice(scope.length) : [];
    return keys.findLastIndex((_, depth) => text.includes(`.Values.${keys.slice(0, depth + 1).join('.')}`));
  };
  return [...templates]
    .map((template) => ({ template, depth: spelledIn(template) }))
    .sort((a, b) => b.depth - a.depth || a.template.text.length - b.template.text.length)
    .map(({ template }) => template);
}

/** Outermost first. */
const ancestorsOf = (path: ValuePath) => path.slice(1).map((_, depth) => path.slice(0, depth + 1));

/** Whether a subchart that is not there may read a value. One that is switched off leaves little trace in a record. */
function subchartTest({ tree, lacksSubcharts }: KnownChart, values: JsonObject): (path: ValuePath) => boolean {
  if (!lacksSubcharts) return () => false;
  const all = Object.entries(mergedValues(defaultsOf(tree), values));
  // Helm gives each subchart that is switched on a `global` of its own.
  const likely = all.filter(([, section]) => dig(section, 'enabled') === false || dig(section, 'global') !== undefined);
  const names = [...lockedSubcharts(tree), ...likely.map(([name]) => name)];
  return ([first = '']) => names.includes(first) || (names.length > 0 && (first === 'global' || first === 'tags'));
}

/** A map that is unread as a whole is named once, unless its keys have different things to tell. */
function collapsedToMaps(unused: UnusedValue[], readSet: ReadSet): UnusedValue[] {
  const outermostUnread = ({ path }: UnusedValue) => ancestorsOf(path).find((map) => !readSet.has(map)) ?? path;
  return [...groupBy(unused, (one) => pathKey(outermostUnread(one))).values()].flatMap((group) => {
    const [first] = group as [UnusedValue];
    return group.length > 1 && group.every(({ successor }) => !successor)
      ? [{ ...first, path: outermostUnread(first) }]
      : group;
  });
}
