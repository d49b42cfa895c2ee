// The one detector of what a chart makes up: passwords, certificates and names that differ between two renders.
import { type Change, findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { groupBy } from '../core/collections.ts';
import { type Json, type JsonObject, jsonEqual, stringifyJson } from '../core/json.ts';
import { pathsOverlap } from '../manifest/field-path.ts';
import { groupKind, type KubeObject, type ObjectRef, refOf } from '../manifest/object.ts';
import type { Revision } from '../release/model.ts';
import type { ChartFiles } from './chart-files.ts';

const keyOf = (ref: ObjectRef) => `${groupKind(ref)}/${ref.name}`;
const keyOfRendered = (object: KubeObject) => keyOf(refOf(object));

export const renderedText = ({ manifest, hooks }: Revision) =>
  [manifest, ...hooks.map((hook) => hook.manifest)].join('\n');

export class RandomValues {
  private readonly twins = new Map<KubeObject, KubeObject>();
  private readonly changes = new Map<string, Change[]>();
  /** Of the objects whose very name changes: what their names begin with. */
  private readonly stems = new Map<string, string>();
  private readonly steadyNames = new Set<string>();

  /** The objects of two renders of one chart with the same values. */
  constructor(first: KubeObject[], second: KubeObject[]) {
    const byName = groupBy(second, keyOfRendered);
    for (const object of first) {
      const key = keyOfRendered(object);
      const twin = byName.get(key)?.shift();
      if (!twin) continue;
      this.twins.set(object, twin);
      this.steadyNames.add(key);
      if (!jsonEqual(object, twin))
        this.changes.set(key, [...(this.changes.get(key) ?? []), ...findChanges(object, twin, 'neither')]);
    }
    const renamed = groupBy([...byName.values()].flat(), groupKind);
    for (const object of first.filter((each) => !this.twins.has(each))) {
      const key = keyOfRendered(object);
      const stemWith = (other: KubeObject) => stemOf(key, keyOfRendered(other));
      const twin = renamed
        .get(groupKind(object))
        ?.sort((a, b) => stemWith(b).length - stemWith(a).length)
        .shift();
      if (!twin) continue;
      this.twins.set(object, twin);
      this.stems.set(key, stemWith(twin));
    }
  }

  /** What an object of the first render became in the second. */
  twinOf(object: KubeObject): KubeObject | undefined {
    return this.twins.get(object);
  }

  hasRandomName(object: KubeObject): boolean {
    return this.stems.has(keyOfRendered(object));
  }

  /** For an object of any render of the chart, which has another random name each time. */
  fitsRandomName(object: KubeObject): boolean {
    const key = keyOfRendered(object);
    return !this.steadyNames.has(key) && [...this.stems.values()].some((stem) => key.startsWith(stem));
  }

  /** The changes from one render of an object to another that are no matter of chance. */
  changesBetween(from: KubeObject, to: KubeObject): Change[] {
    return from === to ? [] : findChanges(from, to, 'neither').filter((change) => !this.explains(refOf(from), change));
  }

  /** Whether chance alone explains this difference between a render of the object and something else. */
  explains(ref: ObjectRef, finding: Finding): boolean {
    return this.changes.get(keyOf(ref))?.some((change) => accountsFor(change, finding, ref.kind)) ?? false;
  }

  /** Whether the upgrade gives this field another value each time, perhaps beside a change that is meant. */
  touches(ref: ObjectRef, { path }: Finding): boolean {
    return this.changes.get(keyOf(ref))?.some((change) => pathsOverlap(change.path, path)) ?? false;
  }

  excuse(examined: ObjectDiff[]): ObjectDiff[] {
    const renamed = new Set<ObjectDiff>();
    for (const stem of this.stems.values()) {
      const fits = (state: string) => (entry: ObjectDiff) =>
        !renamed.has(entry) && entry.state === state && keyOf(entry.ref).startsWith(stem);
      const [first, second] = [examined.find(fits('missing')), examined.find(fits('extra'))];
      if (first && second) renamed.add(first).add(second);
    }
    return examined.map((entry) => {
      if (renamed.has(entry))
        return {
          ...entry,
          reason: 'unstable',
          note: 'its name differs on each render, so its fields are not compared',
        };
      const findings = entry.findings?.map((finding) =>
        this.explains(entry.ref, finding) ? { ...finding, reason: 'unstable' as const } : finding,
      );
      return { ...entry, findings };
    });
  }
}

/** A random value does not excuse its absence, nor a change to the steady lines of the file or list that holds it. */
function accountsFor(unstable: Change, finding: Finding, kind: string): boolean {
  if (!pathsOverlap(unstable.path, finding.path)) return false;
  if (unstable.change !== 'modified') return true;
  if (finding.change !== 'modified') return false;
  const isEncoded = kind === 'Secret' && finding.path[0] === 'data';
  const [one = [], other = [], from = [], to = []] = [unstable.from, unstable.to, finding.from, finding.to].map(
    (value) => linesOf(value, isEncoded),
  );
  if (one.length !== other.length) return true;
  const steady = one.filter((line) => other.includes(line));
  return from.length === to.length && steady.every((line) => from.includes(line) === to.includes(line));
}

/** Without lines of bare base64: a certificate's vary in number, and some are equal by chance. */
function linesOf(value: Json | undefined, isEncoded: boolean): string[] {
  const text = isEncoded ? Buffer.from(String(value), 'base64').toString() : [value].flat().join('\n');
  // Random bytes hold line breaks by chance.
  if (text.includes('\ufffd') || (!Array.isArray(value) && !text.trim().includes('\n'))) return [];
  return text.split('\n').filter((line) => Array.isArray(value) || !/^\s*[A-Za-z\d+/]*=*$/.test(line));
}

/** The common beginning, cut back to a separator: two random endings may share a letter by chance. */
function stemOf(first: string, second: string): string {
  let length = 0;
  while (length < first.length && first[length] === second[length]) length++;
  return first.slice(0, length).replace(/[^/.-]*$/, '');
}

// The functions of Sprig and Helm whose results are not the same each time. `keys` and `values` have no order.
const UNSTEADY_FUNCTION =
  /(?<![\w.$"-])(rand[A-Z]\w*|uuidv4|gen[A-Z]\w*|now|ago|date\w*|htmlDate\w*|htpasswd|bcrypt|encryptAES|shuffle|keys|values|getHostByName)(?![\w"])/;
const steadiness = new WeakMap<ChartFiles, boolean>();

const actionsIn = (text: string) => text.match(/\{\{(?!-? ?\/\*).*?\}\}/gs) ?? [];
const callsUnsteadyFunction = (text: string) => actionsIn(text).some((action) => UNSTEADY_FUNCTION.test(action));

/** A time looks steady to two renders within one second. */
export function mayPrintTime(files: ChartFiles): boolean {
  return [...files].some(
    ([name, content]) =>
      name.includes('templates/') && actionsIn(content.toString()).some((action) => /\bnow\b/.test(action)),
  );
}

/** False only where no template action, in the chart or in the values, can give another result next time. */
export function mayRenderRandomly(files: ChartFiles, values: JsonObject): boolean {
  if (!steadiness.has(files)) {
    const isUnsteady = ([name, content]: [string, Buffer]) =>
      name.endsWith('.tgz') || (!/(NOTES\.txt|\.md)$/.test(name) && callsUnsteadyFunction(content.toString()));
    steadiness.set(files, ![...files].some(isUnsteady));
  }
  return !steadiness.get(files) || callsUnsteadyFunction(stringifyJson(values));
}
