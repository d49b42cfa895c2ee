// Whether the defaults in a record are the chart's own. Under `--reuse-values`, Helm stores the previous revision's
// merged values in their place and leaves no mark (pkg/action/upgrade.go). A rollback copies such a record.
import { dig, isObject, type JsonObject, jsonEqual, listAt, objectAt, stringAt } from '../core/json.ts';
import { wasDeployed } from '../release/history.ts';
import { assigned, leavesIn, mergedValues, type ValuePath } from './assignments.ts';

export interface OwnDefaults {
  /** Absent where the record holds those of an earlier chart, and no record holds this one's. */
  values?: JsonObject;
  /** The keys whose default may be an old value of the user's. `values` has none there. */
  unknown: ValuePath[];
  /** The chart changed and its defaults did not, which `--reuse-values` would explain too. */
  mayBeHeldBack?: boolean;
}

/** Gives a revision's record, unless that is pruned or unreadable. */
type Records = (revision: number) => JsonObject | undefined;

const defaultsIn = (record: JsonObject) => objectAt(record, 'chart', 'values');
const descriptionOf = (record: JsonObject) => stringAt(record, 'info', 'description') ?? '';

/** Follows the defaults back to a record that `--reuse-values` cannot have written. */
export function ownDefaults(current: JsonObject, records: Records): OwnDefaults {
  let [record, mayBeHeldBack] = [current, false];
  for (let source = sourceOf(record, records); source !== 'chart'; source = sourceOf(record, records)) {
    if (!source) return { ...withoutUserKeys(record), mayBeHeldBack };
    mayBeHeldBack ||= !isSameChart(record, source);
    // The user's values went into the defaults, so the flag was used, and all of them are an earlier chart's.
    if (mayBeHeldBack && !jsonEqual(defaultsIn(record), defaultsIn(source))) return { unknown: [] };
    record = source;
  }
  return { values: defaultsIn(record), unknown: [], mayBeHeldBack };
}

/** The first key with an unknown default that `after` no longer overrides as `before` did. */
export function unknownDefaultInUse({ unknown }: OwnDefaults, before: JsonObject, after: JsonObject) {
  return unknown.find((path) => dig(after, ...path) == null && dig(after, ...path) !== dig(before, ...path));
}

/** The earlier record that may have given this one its defaults. Absent if that record is gone. */
function sourceOf(record: JsonObject, records: Records): JsonObject | 'chart' | undefined {
  const revision = Number(record.version);
  if (!(revision > 1) || descriptionOf(record) === 'Install complete') return 'chart';
  const target = Number(/^Rollback to (\d+)$/.exec(descriptionOf(record))?.[1]);
  if (target < revision) return records(target);
  // Helm reuses the deployed revision's values, or the last one's if none is deployed.
  for (let at = revision - 1; at > 0; at--) {
    const earlier = records(at);
    if (!earlier || mayReuse(record, earlier)) return earlier;
    if (wasDeployed({ status: stringAt(earlier, 'info', 'status') ?? '', description: descriptionOf(earlier) })) break;
  }
  return 'chart';
}

/** Whether the record's defaults are the earlier one's merged values, apart from what Helm adds for subcharts. */
function mayReuse(record: JsonObject, earlier: JsonObject): boolean {
  const [stored, merged] = [defaultsIn(record), mergedValues(defaultsIn(earlier), objectAt(earlier, 'config'))];
  const settings = (values: JsonObject) =>
    leavesIn(values).filter(({ path, value }) => value !== null && !isObject(value) && path.lastIndexOf('global') < 1);
  const imports = listAt(record, 'chart', 'metadata', 'dependencies').some((one) => dig(one, 'import-values'));
  const isOfSubchart = ([first = '']: ValuePath) => imports || dig(stored, first, 'global') !== undefined;
  return (
    settings(merged).every(({ path, value }) => jsonEqual(dig(stored, ...path), value)) &&
    settings(stored).every(({ path }) => dig(merged, ...path) !== undefined || isOfSubchart(path))
  );
}

/** The record's dependencies are left out, because they follow the user's switches. */
function isSameChart(a: JsonObject, b: JsonObject): boolean {
  const [first, second] = [a, b].map((record) => [
    { ...objectAt(record, 'chart', 'metadata'), dependencies: null },
    ...['templates', 'files'].map((part) =>
      listAt(record, 'chart', part).map((file) => [stringAt(file, 'name') ?? '', stringAt(file, 'data') ?? '']),
    ),
  ]);
  return jsonEqual(first, second);
}

/** `--reuse-values` also carries the user's values on, so their keys show which defaults it may have replaced. */
function withoutUserKeys(record: JsonObject): OwnDefaults {
  const stored = defaultsIn(record);
  const given = leavesIn(objectAt(record, 'config')).filter(
    ({ path, value }) => value === null || (!isObject(value) && dig(stored, ...path) !== undefined),
  );
  const removals = given.filter(({ value }) => value !== null).map(({ path }) => ({ path }));
  return { values: assigned(stored, removals), unknown: given.map(({ path }) => path) };
}
