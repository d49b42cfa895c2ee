// What an upgrade does not do with the values: those that the chart does not read, and the defaults that it never sees.

import { once } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { interruptibly } from '../core/interruptible.ts';
import { dig, isObject, isZero, type JsonObject, jsonEqual, stringAt } from '../core/json.ts';
import { type Chart, isLocal, pinnedTo, renderingArgs, updatesDependencies, withValues } from '../helm/chart.ts';
import { type ChartFiles, chartFilesOfRecord, writeChartFiles } from '../helm/chart-files.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { StoredRecord } from '../release/model.ts';
import { leavesIn, type ValuePath } from './assignments.ts';
import { idleInRender, suspectsIn } from './idle-in-render.ts';
import { type ChartNode, chartTree, defaultsOf, isLibrary } from './reads/chart-tree.ts';
import { RenderReader } from './renders.ts';
import { findUnusedValues, type KnownChart, knownChart, type UnusedValue, unreadValues } from './unused.ts';

export interface IdleValues {
  unused: UnusedValue[];
  /** The new chart's defaults in whose place `--reuse-values` puts the old chart's. */
  heldBack: ValuePath[];
}

type ChartWithFiles = KnownChart & { files: ChartFiles };

const knownCharts = new WeakMap<Chart, Promise<ChartWithFiles>>();

/** Each template is walked once for all the questions about one chart. */
function readChart(helm: Helm, chart: Chart, version?: string): Promise<ChartWithFiles> {
  const read = async () => {
    const files = await helm.filesOf(version ? pinnedTo(chart, version) : chart);
    return { ...knownChart(chartTree(files), chart.isFromRecord), files };
  };
  const known = knownCharts.get(chart) ?? read();
  knownCharts.set(chart, known);
  return known;
}

/** Walks the templates that read these values, so that `findIdleValues` has less left to do. */
export async function readAhead(helm: Helm, chart: Chart, values: JsonObject): Promise<void> {
  if (isLocal(chart) && !updatesDependencies(chart)) unreadValues(await readChart(helm, chart), values);
}

export async function findIdleValues(
  helm: Helm,
  chart: Chart,
  { name, namespace, values, defaultValues = {}, json }: Rendered,
  current?: StoredRecord,
): Promise<IdleValues> {
  const reuses = chart.earlierValues === 'reuse' && current?.storage === 'helm3';
  // The render includes the top chart's templates, which usually read every value. Checking those first spares a
  // download.
  const isAllRead = () => {
    const top = knownChart(chartTree(chartFilesOfRecord(json)));
    return unreadValues(top, values).paths.length === 0 && suspectsIn(top, values).suspects.length === 0;
  };
  if (!reuses && !isLocal(chart) && isAllRead()) return { unused: [], heldBack: [] };
  const known = await readChart(helm, chart, stringAt(json, 'chart', 'metadata', 'version'));
  const reader = new RenderReader({ name, namespace });
  // One download serves every render.
  const copy = once(() => ({
    reference: writeChartFiles(known.files).reference,
    args: renderingArgs(chart).filter((arg) => arg !== '--dependency-update'),
  }));
  const idle = await idleInRender(known, values, async (tried) => {
    const rendered = await orUserError(helm.render({ name, namespace }, withValues(copy(), tried)));
    return isUserError(rendered) ? undefined : reader.read(rendered);
  });
  return interruptibly(() => ({
    unused: findUnusedValues(known, values, () => earlierChart(current, json, known.tree), idle),
    heldBack: reuses ? heldBackDefaults(known.tree, defaultValues, values) : [],
  }));
}

/**
 * The deployed chart, unless its templates are unchanged. A record holds no library charts, so the new chart's are
 * used.
 */
function earlierChart(current: StoredRecord | undefined, next: JsonObject, { subcharts }: ChartNode) {
  const record = current?.storage === 'helm3' ? readHelm3Json(current.object) : undefined;
  const isSame = (part: string) => jsonEqual(dig(record, 'chart', part), dig(next, 'chart', part));
  if (!record || (isSame('metadata') && isSame('templates'))) return undefined;
  return knownChart({ ...chartTree(chartFilesOfRecord(record)), subcharts: subcharts.filter(isLibrary) }, true);
}

export function heldBackDefaults(tree: ChartNode, inForce: JsonObject, values: JsonObject): ValuePath[] {
  const isSetByUser = (path: ValuePath) =>
    path.some((_, depth) => {
      const given = dig(values, ...path.slice(0, depth + 1));
      return given !== undefined && (depth === path.length - 1 || !isObject(given));
    });
  const own = defaultsOf({ ...tree, subcharts: [] });
  return leavesIn(defaultsOf(tree)).flatMap(({ path, value }) => {
    const held = dig(inForce, ...path);
    // Helm still fills in a subchart's own default where the old values have none.
    if (held === undefined && dig(own, ...path) === undefined) return [];
    const differs = !jsonEqual(held, value) && !(isZero(held) && isZero(value));
    // A subchart's `global` is only a copy.
    return differs && !isSetByUser(path) && path.lastIndexOf('global') < 1 ? [path] : [];
  });
}
