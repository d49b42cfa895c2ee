// What an upgrade does not do with the values: those that the chart does not read, and the defaults that it never sees.
import { once } from '../core/collections.ts';
import { dig, isObject, isZero, type JsonObject, jsonEqual } from '../core/json.ts';
import { type Chart, isLocal } from '../helm/chart.ts';
import { chartFilesOfRecord } from '../helm/chart-files.ts';
import type { Helm, Rendered } from '../helm/helm.ts';
import { readHelm3Json } from '../release/helm3-codec.ts';
import type { StoredRecord } from '../release/model.ts';
import { leavesIn, type ValuePath } from './assignments.ts';
import { chartTree, defaultsOf } from './reads/chart-tree.ts';
import { findUnusedValues, type KnownChart, type UnusedValue, unreadValues } from './unused.ts';

export interface IdleValues {
  unused: UnusedValue[];
  /** The new chart's defaults in whose place `--reuse-values` puts the old chart's. */
  heldBack: ValuePath[];
}

export async function findIdleValues(
  helm: Helm,
  chart: Chart,
  rendered: Rendered,
  current?: StoredRecord,
): Promise<IdleValues> {
  const { values, defaultValues = {} } = rendered;
  const reuses = chart.earlierValues === 'reuse' && current !== undefined;
  // The render has the chart's own templates, and most often they read all. That spares a second download.
  const isAllRead = () =>
    unreadValues({ tree: chartTree(chartFilesOfRecord(rendered.json)) }, values).paths.length === 0;
  if (!reuses && (isZero(values) || (!isLocal(chart) && isAllRead()))) return { unused: [], heldBack: [] };
  const tree = chartTree(await helm.filesOf(chart));
  const earlier = once((): KnownChart | undefined =>
    current?.storage === 'helm3'
      ? { tree: chartTree(chartFilesOfRecord(readHelm3Json(current.object))), lacksSubcharts: true }
      : undefined,
  );
  return {
    unused: findUnusedValues({ tree, lacksSubcharts: chart.isFromRecord }, values, earlier),
    heldBack: reuses ? heldBackDefaults(defaultsOf(tree), defaultValues, values) : [],
  };
}

export function heldBackDefaults(defaults: JsonObject, inForce: JsonObject, values: JsonObject): ValuePath[] {
  const isUsers = (path: ValuePath) =>
    path.some((_, depth) => {
      const given = dig(values, ...path.slice(0, depth + 1));
      return given !== undefined && (depth === path.length - 1 || !isObject(given));
    });
  return leavesIn(defaults).flatMap(({ path, value }) => {
    const held = dig(inForce, ...path);
    const differs = !jsonEqual(held, value) && !(isZero(held) && isZero(value));
    // A subchart's `global` is only a copy.
    return differs && !isUsers(path) && path.lastIndexOf('global') < 1 ? [path] : [];
  });
}
