// Which switches may turn on a subchart that a record lacks. Without Chart.lock, the record of a chart with a disabled
// subchart is the same as that of a chart with none (pkg/chartutil/dependencies.go). So this looks for signs of one.
import { dig, type JsonObject, stringifyJson } from '../core/json.ts';
import type { ChartFiles } from '../helm/chart-files.ts';
import { podSpecOf } from '../manifest/pod-spec.ts';
import { assigned, leavesIn, mergedValues, type ValuePath } from './assignments.ts';
import { wordsIn } from './embedded.ts';
import { chartTree, defaultsOf, lockedSubcharts } from './reads/chart-tree.ts';
import { objectsOfRender, type Render } from './renders.ts';
import { knownChart, unreadValues } from './unused.ts';

/** The user's values, and the stored chart's render with them. */
export type RenderedValues = { values: JsonObject; render: Render };

const VERB = /^(enabled?|create|install|deploy|use|with|on)$/;
const GROUP = /^(components|dependencies|subcharts)$/;
/** Servers that an application uses, and that a chart seldom runs by its own templates. */
const BACKING_SERVICE =
  /^(db|database|cache|queue|broker|\w*sql|postgres|mariadb|mongo(db)?|cassandra|clickhouse|redis|valkey|memcached|rabbitmq|kafka|zookeeper|nats|etcd|minio|\w+search|keycloak|grafana)$/;

/** The switches that come on between the two sides, and that no lock explains. A dependency's condition may have any name. */
export function conditionsTurnedOn(files: ChartFiles, before: JsonObject, after: JsonObject): ValuePath[] {
  const tree = chartTree(files);
  const defaults = defaultsOf(tree);
  const [was, is] = [mergedValues(defaults, before), mergedValues(defaults, after)];
  const isLocked = lockedSubcharts(tree).length > 0;
  return leavesIn(mergedValues(was, is)).flatMap(({ path }) => {
    const [from, to] = [dig(was, ...path), dig(is, ...path)];
    // Helm takes a condition that is no boolean for true. `storedChart` judges a plain `true` by the lock.
    const comesOn = to === true ? !isLocked && !from : from === false && to !== false;
    return comesOn ? [path] : [];
  });
}

/** The first switch that comes on between the two sides with a sign of a subchart. */
export function switchOfSubchart(
  release: string,
  files: ChartFiles,
  before: RenderedValues,
  after: RenderedValues,
): ValuePath | undefined {
  return conditionsTurnedOn(files, before.values, after.values).find((path) => {
    const keys = path[0] === 'global' ? path.slice(1) : path;
    // Conditions are mostly spelled `redis.enabled`, and else like `installRedis` or `components.redis`.
    const isUsual = keys.length === 2 && VERB.test(keys[1] ?? '');
    const words = wordsIn(keys.join(' '));
    const names = words.filter((word) => !VERB.test(word));
    const namesOneThing = isUsual || (names.length === 1 && words.length > 1) || GROUP.test(keys[0] ?? '');
    const lacksItsServer =
      namesOneThing && names.some((name) => BACKING_SERVICE.test(name)) && workloadsIn(after) <= workloadsIn(before);
    const objectNames = [...keys, ...names].map((name) => `${release}-${name.toLowerCase()}`);
    return (
      path[0] === 'tags' ||
      lacksItsServer ||
      (isUsual && hasUnreadDefaults(files, path.slice(0, -1))) ||
      namesWhatNothingMakes(objectNames, before, after)
    );
  });
}

const workloadsIn = ({ render }: RenderedValues) => objectsOfRender(render).filter(podSpecOf).length;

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
