// Which values may turn on a subchart that a record lacks. With neither a lock nor requirements.yaml, the record of a
// chart with a disabled subchart is that of a chart with none. A switch then has to show that it is the chart's own.
import { once } from '../core/collections.ts';
import { dig, type JsonObject, objectAt, stringifyJson } from '../core/json.ts';
import type { ChartFiles } from '../helm/chart-files.ts';
import type { RandomValues } from '../helm/random-values.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { type Assignment, assigned, isAtOrBelow, leavesIn, mergedValues, type ValuePath } from './assignments.ts';
import { droppedDependencies, enabledSubcharts } from './dropped-dependencies.ts';
import { wordsIn } from './embedded.ts';
import { chartTree, defaultsOf } from './reads/chart-tree.ts';
import { isChecksum, objectsOfRender, type Render } from './renders.ts';
import { knownChart, unreadValues } from './unused.ts';

/** The user's values, and the stored chart's render with them. */
export type RenderedValues = { values: JsonObject; render: Render };

const VERB = /^(enabled?|create|install|deploy|use|with|on)$/;
const GROUP = /^(components|dependencies|subcharts)$/;
/** Servers that an application uses, and that a chart seldom runs by its own templates. */
const BACKING_SERVICE =
  /^(db|database|cache|queue|broker|\w*sql|postgres|mariadb|mongo(db)?|cassandra|clickhouse|redis|valkey|memcached|rabbitmq|kafka|zookeeper|nats|etcd|minio|\w+search|keycloak|grafana)$/;

/** Where a chart tells its program of a server or a feature, whoever runs that. */
const PROGRAM_INPUT = /^(env|envFrom|args|command|initContainers)$/;

/** The subcharts that a record names or implies. */
export function subchartsOfRecord(record: JsonObject) {
  const enabled = enabledSubcharts(record);
  const dropped = once(() => droppedDependencies(record));
  const before = mergedValues(objectAt(record, 'chart', 'values'), objectAt(record, 'config'));
  return {
    enabled,
    /** Whether the record lists the subcharts that are switched off too. */
    areAllNamed: () => dropped() !== undefined,
    mayActOnOne({ path, value }: Assignment): boolean {
      const [first = ''] = path;
      if (enabled.includes(first) || (enabled.length > 0 && /^(global|tags)$/.test(first))) return true;
      const { names = [], switches } = dropped() ?? {};
      if (names.includes(first)) return true;
      // Helm leaves a subchart on if its condition is absent or no boolean.
      const endsFalse = value !== false && leavesIn(dig(before, ...path), path).some((leaf) => leaf.value === false);
      const comesOn = endsFalse || leavesIn(value, path).some((leaf) => leaf.value === true);
      return comesOn && (switches ? switches.some((key) => isAtOrBelow(key, path)) : names.length > 0);
    },
  };
}

/** The switches that come on between the two sides. A dependency's condition may have any name. */
export function conditionsTurnedOn(files: ChartFiles, before: JsonObject, after: JsonObject): ValuePath[] {
  const defaults = defaultsOf(chartTree(files));
  const [was, is] = [mergedValues(defaults, before), mergedValues(defaults, after)];
  return leavesIn(mergedValues(was, is)).flatMap(({ path }) => {
    const [from, to] = [dig(was, ...path), dig(is, ...path)];
    // Helm takes a condition that is no boolean for true.
    const comesOn = to === true ? from !== true : from === false && to !== false;
    return comesOn ? [path] : [];
  });
}

export interface StoredRenders {
  release: string;
  files: ChartFiles;
  random: RandomValues;
  /** Absent where the chart refuses the values. */
  render(values: JsonObject): Promise<Render | undefined>;
}

/** The first switch that comes on between the two sides, and is not shown to be the chart's own. */
export async function switchOfSubchart(
  { release, files, random, render }: StoredRenders,
  before: RenderedValues,
  after: RenderedValues,
): Promise<ValuePath | undefined> {
  for (const path of conditionsTurnedOn(files, before.values, after.values)) {
    const keys = path[0] === 'global' ? path.slice(1) : path;
    const words = wordsIn(keys.join(' '));
    const names = words.filter((word) => !VERB.test(word));
    const objectNames = [...keys, ...names].map((name) => `${release}-${name.toLowerCase()}`);
    if (path[0] === 'tags' || namesWhatNothingMakes(objectNames, before, after)) return path;
    // Conditions are mostly spelled `redis.enabled`, and else like `installRedis`, `components.redis` or `redis`.
    const last = wordsIn(keys.at(-1) ?? '');
    const isSection = keys.length > 1 && VERB.test(keys.at(-1) ?? '');
    const namesAPart = last.some((word) => VERB.test(word)) || GROUP.test(keys[0] ?? '');
    if (!namesAPart && !BACKING_SERVICE.test(keys.join('.'))) continue;
    if (isSection && keys.length === 2 && hasUnreadDefaults(files, path.slice(0, -1))) return path;
    // Other values of the same change must not speak for this switch.
    const values = assigned(after.values, [{ path, value: false }]);
    const off = await render(values);
    const isServer = wordsIn(keys.at(isSection ? -2 : -1) ?? '').some((word) => BACKING_SERVICE.test(word));
    const isOwn =
      off && (isServer ? workloadsIn(after.render) > workloadsIn(off) : buildsMore(off, after.render, random));
    if (!isOwn) return path;
  }
  return undefined;
}

/** Whether `on` has an object, container, port, volume or the like that `off` lacks, and not just other configuration. */
function buildsMore(off: Render, on: Render, random: RandomValues): boolean {
  return [...on].some(([identity, { object }]) => {
    if (object.kind === 'ConfigMap' || object.kind === 'Secret') return false;
    const earlier = off.get(identity)?.object;
    if (!earlier) return !random.fitsRandomName(object);
    return random
      .changesBetween(earlier, object)
      .some(
        (change) =>
          change.to !== undefined && !isChecksum(change) && !change.path.some((step) => PROGRAM_INPUT.test(`${step}`)),
      );
  });
}

const workloadsIn = (render: Render) => objectsOfRender(render).filter(podSpecOf).length;

function hasUnreadDefaults(files: ChartFiles, path: ValuePath): boolean {
  const tree = chartTree(files);
  const section = assigned({}, [{ path, value: dig(defaultsOf(tree), ...path) }]);
  return unreadValues(knownChart(tree), section).paths.length > 0;
}

/** By convention a subchart's objects are named RELEASE-SUBCHART, and the parent points its pods at those. */
function namesWhatNothingMakes(prefixes: string[], before: RenderedValues, after: RenderedValues): boolean {
  const namesIn = ({ render }: RenderedValues) =>
    stringifyJson(objectsOfRender(render)).match(/[a-z\d][a-z\d-]*/g) ?? [];
  const known = new Set([...namesIn(before), ...objectsOfRender(after.render).map(({ metadata }) => metadata.name)]);
  return namesIn(after).some((name) => !known.has(name) && prefixes.some((prefix) => name.startsWith(prefix)));
}
