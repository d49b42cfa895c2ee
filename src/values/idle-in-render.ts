// Unused values in a chart that takes `.Values` as a whole, or by a computed key. There a render has to decide.
import { cached } from '../core/collections.ts';
import { interruptibly } from '../core/interruptible.ts';
import { dig, isObject, isZero, type Json, type JsonObject } from '../core/json.ts';
import { RandomValues } from '../helm/random-values.ts';
import { assigned, isAtOrBelow, leavesIn, mergedValues, type ValuePath } from './assignments.ts';
import { chartsIn, defaultsOf } from './reads/chart-tree.ts';
import { ANY_KEY } from './reads/flow.ts';
import { ReadSet } from './reads/read-set.ts';
import type { Read } from './reads/walk.ts';
import { isChecksum, objectsOfRender, type Render } from './renders.ts';
import { type KnownChart, unreadValues } from './unused.ts';

const MOST_RENDERS = 12;

/**
 * The values that the chart names nowhere, and whose change moves nothing but checksums. `render` gives nothing where
 * Helm refuses the values.
 */
export async function idleInRender(
  chart: KnownChart,
  values: JsonObject,
  render: (values: JsonObject) => Promise<Render | undefined>,
): Promise<ValuePath[]> {
  const { suspects, isPrinted } = await interruptibly(() => suspectsIn(chart, values));
  if (suspects.length === 0) return [];
  const [first, second] = await Promise.all([render(values), render(values)]);
  if (!first || !second) return [];
  const random = new RandomValues(objectsOfRender(first), objectsOfRender(second));
  const baseline = first;
  let renders = 0;

  async function idleAmong(paths: ValuePath[]): Promise<ValuePath[]> {
    if (renders++ >= MOST_RENDERS) return [];
    const changed = paths.map((path) => ({ path, value: another(dig(values, ...path)) }));
    // A loop over the keys shows only when they are gone.
    const tries = [assigned(values, changed), paths.reduce(without, values)];
    const moves = (await Promise.all(tries.map(render))).map((other) => other && movesBetween(baseline, other, random));
    if (moves.every((move) => move === 'checksums' || move === 'nothing'))
      // Values that are printed whole or looped over, and yet move nothing, are under a switch that is off.
      return moves[0] === 'nothing' ? paths.filter((path) => !isPrinted(path)) : paths;
    if (paths.length === 1) return [];
    const half = paths.length >> 1;
    return [...(await idleAmong(paths.slice(0, half))), ...(await idleAmong(paths.slice(half)))];
  }
  return idleAmong(suspects);
}

/** The values that count as read only because all values do, and whose key is in no default and no template. */
export function suspectsIn(chart: KnownChart, values: JsonObject) {
  const { tree, reads, lacksSubcharts } = chart;
  const [defaults, charts] = [defaultsOf(tree), chartsIn(tree)];
  const templates = charts.flatMap(({ files }) => [...files].filter(([name]) => name.startsWith('templates/')));
  const strangers = leavesIn(values).flatMap(({ path, value }) => {
    const at = path.findIndex((_, depth) => dig(defaults, ...path.slice(0, depth + 1)) === undefined);
    // An empty map among the defaults invites keys of the user's own.
    const isInvited = at > 0 && isZero(dig(defaults, ...path.slice(0, at)));
    if (at < 0 || value === null || isObject(value) || isInvited || (lacksSubcharts && path.length > 1)) return [];
    return templates.some(([, text]) => text.includes(path[at] as string)) ? [] : [path];
  });
  const isSweeping = ({ path }: Read, depth: number) =>
    charts.some(
      ({ scope }) => isAtOrBelow(path, scope) && path.slice(scope.length, depth).every((key) => key === ANY_KEY),
    );
  function suspectsBy(some: Read[]): ValuePath[] {
    const [any, byDepth] = [new ReadSet(some), new Map<number, ReadSet>()];
    const byName = (depth: number) =>
      cached(byDepth, depth, () => new ReadSet(some.filter((read) => !isSweeping(read, depth))));
    return strangers.filter((path) => any.has(path) && !byName(path.length).has(path));
  }
  // Most charts have no suspect, and the first few templates show that.
  const first = unreadValues(
    chart,
    assigned(
      {},
      strangers.map((path) => ({ path, value: true })),
    ),
  ).reads;
  const all = suspectsBy(first).length > 0 ? reads.all(mergedValues(defaults, values)) : [];
  const printed = new ReadSet(
    all.flatMap((read) => (read.isSerialized || read.isRanged ? { ...read, isWhole: true } : [])),
  );
  return { suspects: suspectsBy(all), isPrinted: (path: ValuePath) => printed.readsOf(path).length > 0 };
}

function movesBetween(from: Render, to: Render, random: RandomValues): 'nothing' | 'checksums' | 'fields' {
  const changes = [...from].map(([identity, { object }]) => {
    const other = to.get(identity)?.object;
    if (other) return random.changesBetween(object, other);
    return random.fitsRandomName(object) ? [] : undefined;
  });
  if (from.size !== to.size || !changes.every((some) => some?.every(isChecksum))) return 'fields';
  return changes.flat().length > 0 ? 'checksums' : 'nothing';
}

function another(value: Json | undefined): Json {
  if (typeof value === 'boolean') return !value;
  if (typeof value === 'number') return value + 1;
  return Array.isArray(value) ? [...value, value[0] ?? 'x'] : `${value}x`;
}

/** Takes out the value, and the maps that it leaves empty. */
function without(values: JsonObject, path: ValuePath): JsonObject {
  const [rest, parent] = [assigned(values, [{ path }]), path.slice(0, -1)];
  return parent.length > 0 && leavesIn(dig(rest, ...parent)).length === 0 ? without(rest, parent) : rest;
}
