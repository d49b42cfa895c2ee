// Which switches may turn on a subchart that a record lacks. Without Chart.lock, the record of a chart with a disabled
// subchart is the very same as that of a chart with none (pkg/chartutil/dependencies.go). So a switch counts as the
// chart's own only where the stored templates make the thing that it is named after.
import { builtinShape } from '../compare/builtin-shapes.ts';
import { findChanges } from '../compare/changes.ts';
import { dig, type JsonObject } from '../core/json.ts';
import type { ChartFiles } from '../helm/chart-files.ts';
import { refOf } from '../manifest/object.ts';
import { assigned, leavesIn, mergedValues, type ValuePath } from './assignments.ts';
import { wordsIn } from './embedded.ts';
import { chartTree, defaultsOf, lockedSubcharts } from './reads/chart-tree.ts';
import type { Render } from './renders.ts';
import { knownChart, unreadValues } from './unused.ts';

/** The user's values, and the stored chart's render with them. */
type Side = { values: JsonObject; render: Render };

const VERB = /^(enabled?|create|install|deploy|use)$/;
const SERVER = /^(Deployment|StatefulSet|DaemonSet|CronJob)$/;
/** The chart chooses the keys under these fields, and may well name one after its subchart. */
const FREE_KEYS = /(labels|annotations|selector|^data|^stringData)$/i;

/** The first switch that comes on between the two sides, and is not shown to be the chart's own. */
export function switchOfUnknownReach(files: ChartFiles, before: Side, after: Side): ValuePath | undefined {
  const tree = chartTree(files);
  const defaults = defaultsOf(tree);
  const [was, is] = [mergedValues(defaults, before.values), mergedValues(defaults, after.values)];
  const isLocked = lockedSubcharts(tree).length > 0;
  const switches = leavesIn(mergedValues(was, is)).filter(({ path }) => {
    const [from, to] = [dig(was, ...path), dig(is, ...path)];
    // Helm takes a condition that is no boolean for true. `storedChart` judges a plain `true` by the lock.
    if (from === false) return to !== false && !(isLocked && to === true);
    // The `false` may stand in the subchart's own defaults, or under a later path of the same condition.
    const mayBeCondition = path[0] === 'tags' || (isVerb(path.at(-1)) && (path.length === 2 || path[0] === 'global'));
    return !isLocked && from === undefined && to === true && mayBeCondition;
  });
  if (switches.length === 0) return undefined;

  const [chart, made] = [knownChart(tree), namesOfChanges(before.render, after.render)];
  return switches.find(({ path }) => {
    const section = isVerb(path.at(-1)) ? path.slice(0, -1) : path;
    const name = stemsOf(section.at(-1) ?? '');
    // Defaults that no stored template reads are likely a subchart's.
    const unread = unreadValues(chart, assigned({}, [{ path: section, value: dig(defaults, ...section) }])).paths;
    return name.length === 0 || unread.length > 0 || !made.some((fits) => fits(name));
  })?.path;
}

const isVerb = (key = '') => VERB.test(key.toLowerCase());

/** `persistence` and `PersistentVolumeClaim` share a stem, and `HTTPRoute` is two words. */
const stemsOf = (name: string) =>
  wordsIn(name.replace(/(?<=[A-Z])(?=[A-Z][a-z])/g, ' ')).flatMap((word) => (isVerb(word) ? [] : word.slice(0, 7)));

/** For each new object and changed field, a test for whether a switch is named after it. */
function namesOfChanges(before: Render, after: Render): ((name: string[]) => boolean)[] {
  const within = (text: string) => (name: string[]) => name.every((stem) => stemsOf(text).includes(stem));
  const endOf = (text: string) => (name: string[]) => stemsOf(text).slice(-name.length).join() === name.join();
  return [...after].flatMap(([identity, { object }]) => {
    const { kind, apiVersion, metadata } = object;
    const [earlier, isBuiltin] = [before.get(identity)?.object, builtinShape(refOf(object))];
    if (!earlier) {
      // A PrometheusRule is no Prometheus.
      if (!isBuiltin) return endOf(kind);
      const initials = kind.replace(/[a-z]/g, '').toLowerCase();
      const kinds = [kind, initials, apiVersion.split(/[./]/)[0] ?? ''].map(within);
      return SERVER.test(kind) ? [...kinds, endOf(metadata.name ?? '')] : kinds;
    }
    return (isBuiltin ? findChanges(earlier, object, 'neither') : []).flatMap(({ path }) => {
      const fields = path.filter((step) => typeof step === 'string');
      const free = fields.findIndex((field) => FREE_KEYS.test(field));
      return (free < 0 ? fields : fields.slice(0, free)).map(within);
    });
  });
}
