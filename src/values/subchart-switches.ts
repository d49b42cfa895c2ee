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

const VERB = /^(enabled?|create|install|deploy)$/;
/** Servers that an application uses, and that a chart seldom runs by its own templates. */
const BACKING_SERVICE =
  /^(db|database|cache|queue|broker|\w*sql|postgres|mariadb|mongo(db)?|cassandra|clickhouse|redis|valkey|memcached|rabbitmq|kafka|zookeeper|nats|etcd|minio|\w+search|keycloak|grafana)$/;

/** The switches that come on between the two sides, are spelled as a dependency's condition, and that no lock explains. */
export function conditionsTurnedOn(files: ChartFiles, before: JsonObject, after: JsonObject): ValuePath[] {
  const tree = chartTree(files);
  const defaults = defaultsOf(tree);
  const [was, is] = [mergedValues(defaults, before), mergedValues(defaults, after)];
  const isLocked = lockedSubcharts(tree).length > 0;
  return leavesIn(mergedValues(was, is)).flatMap(({ path }) => {
    const [from, to] = [dig(was, ...path), dig(is, ...path)];
    // Helm takes a condition that is no boolean for true. `storedChart` judges a plain `true` by the lock.
    const comesOn = to === true ? !isLocked && !from : from === false && to !== false;
    const isCondition = path[0] === 'tags' || (isVerb(path.at(-1)) && path.length === (path[0] === 'global' ? 3 : 2));
    return comesOn && isCondition ? [path] : [];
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
    const section = isVerb(path.at(-1)) ? path.slice(0, -1) : path;
    const name = section.at(-1) ?? '';
    const lacksItsServer =
      wordsIn(name).some((word) => BACKING_SERVICE.test(word)) && workloadsIn(after) <= workloadsIn(before);
    return (
      path[0] === 'tags' ||
      lacksItsServer ||
      hasUnreadDefaults(files, section) ||
      namesWhatNothingMakes(`${release}-${name.toLowerCase()}`, before, after)
    );
  });
}

const isVerb = (key = '') => VERB.test(key);

const workloadsIn = ({ render }: RenderedValues) => objectsOfRender(render).filter(podSpecOf).length;

function hasUnreadDefaults(files: ChartFiles, path: ValuePath): boolean {
  const tree = chartTree(files);
  const section = assigned({}, [{ path, value: dig(defaultsOf(tree), ...path) }]);
  return unreadValues(knownChart(tree), section).paths.length > 0;
}

/** By convention a subchart's objects are named RELEASE-SUBCHART, and the parent points its pods at those. */
function namesWhatNothingMakes(prefix: string, before: RenderedValues, after: RenderedValues): boolean {
  const namesIn = ({ render }: RenderedValues) =>
    stringifyJson(objectsOfRender(render)).match(/[a-z\d][a-z\d-]*/g) ?? [];
  const known = new Set([...namesIn(before), ...objectsOfRender(after.render).map(({ metadata }) => metadata.name)]);
  return namesIn(after).some((name) => name.startsWith(prefix) && !known.has(name));
}
