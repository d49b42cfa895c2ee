// What a record tells of the subcharts that were switched off. Helm drops those from the stored metadata and merges none
// of their values (pkg/chart/v2/util/dependencies.go). Only a lock, or the requirements.yaml of a v1 chart, outlives that.
import { createHash } from 'node:crypto';
import { ifPossible } from '../core/errors.ts';
import { dig, isObject, type Json, type JsonObject, listAt, objectAt, stringAt } from '../core/json.ts';
import { parseYaml } from '../manifest/yaml/documents.ts';
import { leavesIn, mergedValues, type ValuePath } from './assignments.ts';
import { fromBase64, wordsIn } from './embedded.ts';

export interface DroppedDependencies {
  names: string[];
  /** Their conditions and tags. Absent where any switch may be one. */
  switches?: ValuePath[];
}

const MOST_DIGESTS = 10_000;

const nameOf = (dependency: Json) => stringAt(dependency, 'name') ?? '';
const keyOf = (dependency: Json) => stringAt(dependency, 'alias') || nameOf(dependency);
const dependenciesIn = (record: JsonObject, part: string) =>
  listAt(record, 'chart', part, 'dependencies').filter(isObject);

/** The subcharts that were switched on, by their aliases where they have one. */
export const enabledSubcharts = (record: JsonObject) => dependenciesIn(record, 'metadata').map(nameOf);

/** Absent where the record is the same with and without a subchart that is switched off. */
export function droppedDependencies(record: JsonObject): DroppedDependencies | undefined {
  const [enabled, locked] = [dependenciesIn(record, 'metadata'), dependenciesIn(record, 'lock')];
  const required = requirementsIn(record);
  if (!required && locked.length === 0) return undefined;
  const isAllOn = locked.length === enabled.length && enabled.every((one) => locked.some((entry) => fits(one, entry)));
  const declared = required ?? (isAllOn ? [] : declaredByDigest(record));
  if (!declared) return { names: locked.map(nameOf) };
  const dropped = declared.filter((one) => !enabled.some((other) => keyOf(other) === keyOf(one)));
  return { names: dropped.map(keyOf), switches: dropped.flatMap(switchesOf) };
}

function requirementsIn(record: JsonObject): Json[] | undefined {
  const file = listAt(record, 'chart', 'files').find((one) => nameOf(one) === 'requirements.yaml');
  const requirements = file && ifPossible(() => parseYaml(fromBase64(dig(file, 'data')), 'requirements.yaml'));
  const dependencies = dig(requirements, 'dependencies');
  return Array.isArray(dependencies) ? dependencies : undefined;
}

function switchesOf(dependency: Json): ValuePath[] {
  const conditions = stringAt(dependency, 'condition')?.match(/[^\s,]+/g) ?? [];
  return [...conditions.map((key) => key.split('.')), ...listAt(dependency, 'tags').map((tag) => ['tags', `${tag}`])];
}

/** The record has an alias in place of the chart's name. */
const fits = (enabled: JsonObject, locked: JsonObject) =>
  enabled.alias ? enabled.repository === locked.repository : enabled.name === locked.name;

/**
 * A lock has no conditions, but its digest covers those of Chart.yaml (internal/resolver/resolver.go). So a list of
 * dependencies that gives the same digest is the declared one.
 */
function declaredByDigest(record: JsonObject): JsonObject[] | undefined {
  const [enabled, locked] = [dependenciesIn(record, 'metadata'), dependenciesIn(record, 'lock')];
  const values = mergedValues(objectAt(record, 'chart', 'values'), objectAt(record, 'config'));
  const off = leavesIn(values).flatMap(({ path, value }) => (value === false ? path.join('.') : []));
  const known = locked.map((entry) =>
    enabled.filter((one) => fits(one, entry)).map((one) => ({ ...one, name: nameOf(entry), enabled: false })),
  );
  const guessesEach = Math.floor(MOST_DIGESTS ** (1 / Math.max(1, locked.length - enabled.length)));
  const choices = locked.map((entry, at): JsonObject[] => {
    const own = known[at] ?? [];
    const isOn =
      own.some((one) => !dig(one, 'alias')) && !locked.some((one) => one !== entry && one.name === entry.name);
    return isOn ? own : [...own, ...likelyDeclarations(entry, off).slice(0, guessesEach)];
  });
  const [digest, lock] = [stringAt(record, 'chart', 'lock', 'digest'), locked.map(asGoJson)];
  let tried = 0;
  for (const declared of combinationsOf(choices)) {
    const text = `[[${declared.map(asGoJson)}],[${lock}]]`;
    if (digest === `sha256:${createHash('sha256').update(text).digest('hex')}`) return declared;
    if (++tried >= MOST_DIGESTS) break;
  }
  return undefined;
}

/** The likeliest first. `off` has the keys that are false. */
function likelyDeclarations(locked: JsonObject, off: string[]): JsonObject[] {
  const [name, exact] = [nameOf(locked), stringAt(locked, 'version') ?? ''];
  const [major, minor] = exact.split('.');
  const ranges = ['x', '*'].flatMap((any) => [`${major}.${any}.${any}`, `${major}.${minor}.${any}`, `${major}.${any}`]);
  const versions = [exact, ...ranges, `~${exact}`, `^${exact}`, `>=${exact}`, '*'];
  const words = wordsIn(name);
  const likeness = (key: string) => wordsIn(key).filter((word) => words.includes(word)).length;
  const conditions = new Set([`${name}.enabled`, ...off.toSorted((a, b) => likeness(b) - likeness(a))]);
  return [...conditions].flatMap((condition) => {
    const [section = ''] = condition.split('.');
    const aliases = section === name ? [''] : ['', section];
    return aliases.flatMap((alias) => versions.map((version) => ({ ...locked, version, condition, alias })));
  });
}

function* combinationsOf<T>([first, ...rest]: T[][]): Generator<T[]> {
  if (!first) yield [];
  else for (const others of combinationsOf(rest)) for (const one of first) yield [one, ...others];
}

/** As Go marshals a `chart.Dependency`: in the order of its fields, without the empty ones, and safe for HTML. */
function asGoJson(dependency: JsonObject): string {
  const fields = ['name', 'version', 'repository', 'condition', 'tags', 'enabled', 'import-values', 'alias'];
  const entries = fields.map((field) => [field, dependency[field] || (field === 'repository' ? '' : undefined)]);
  return JSON.stringify(Object.fromEntries(entries)).replace(
    /[<>&]/g,
    (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`,
  );
}
