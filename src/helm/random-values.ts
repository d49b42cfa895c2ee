// Finds what a chart generates, by comparing two renders: passwords, certificates and names that differ each time.
import { type Change, findChanges } from '../compare/changes.ts';
import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import { groupBy } from '../core/collections.ts';
import { type Json, type JsonObject, jsonEqual, stringifyJson } from '../core/json.ts';
import { pathsOverlap } from '../manifest/field-path.ts';
import { groupKind, type KubeObject, type ObjectRef, refOf } from '../manifest/object.ts';
import type { Revision } from '../release/model.ts';
import type { ChartFiles } from './chart-files.ts';
import { hasParts, stableParts } from './stable-text.ts';

const keyOf = (ref: ObjectRef) => `${groupKind(ref)}/${ref.name}`;
const keyOfRendered = (object: KubeObject) => keyOf(refOf(object));

export const renderedText = ({ manifest, hooks }: Revision) =>
  [manifest, ...hooks.map((hook) => hook.manifest)].join('\n');

export class RandomValues {
  private readonly twins = new Map<KubeObject, KubeObject>();
  private readonly changes = new Map<string, Change[]>();
  /** For each object with a random name, the part of the name that stays the same. */
  private readonly stems = new Map<string, string>();
  private readonly stableNames = new Set<string>();

  /** The objects of two renders of one chart with the same values. */
  constructor(first: KubeObject[], second: KubeObject[]) {
    const byName = groupBy(second, keyOfRendered);
    for (const object of first) {
      const key = keyOfRendered(object);
      const twin = byName.get(key)?.shift();
      if (!twin) continue;
      this.twins.set(object, twin);
      this.stableNames.add(key);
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

  /** Whether an object from any render of the chart has one of the random names. */
  fitsRandomName(object: KubeObject): boolean {
    const key = keyOfRendered(object);
    return !this.stableNames.has(key) && [...this.stems.values()].some((stem) => key.startsWith(stem));
  }

  /** The changes between two renders of an object, without those that random values explain. */
  changesBetween(from: KubeObject, to: KubeObject): Change[] {
    return from === to ? [] : findChanges(from, to, 'neither').filter((change) => !this.explains(refOf(from), change));
  }

  /** Whether a random value alone explains this difference between a render of the object and something else. */
  explains(ref: ObjectRef, finding: Finding): boolean {
    return this.changes.get(keyOf(ref))?.some((change) => accountsFor(change, finding, ref.kind)) ?? false;
  }

  /** Marks the findings that random values explain, and gives those that hold one, even beside an intended change. */
  markRotated({ ref, findings = [], ...rest }: ObjectDiff): ObjectDiff {
    for (const finding of findings) if (this.explains(ref, finding)) finding.reason = 'unstable';
    const random = this.changes.get(keyOf(ref)) ?? [];
    const holdsRandom = ({ path }: Finding) => random.some((change) => pathsOverlap(change.path, path));
    return { ...rest, ref, findings: findings.filter(holdsRandom) };
  }

  /** Gives the differences that random values or names explain the reason `unstable`, so that they do not count. */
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

/**
 * Whether a random change explains the finding. It explains neither a missing value, nor a change to the stable parts
 * of the text or list around it.
 */
function accountsFor(unstable: Change, finding: Finding, kind: string): boolean {
  if (!pathsOverlap(unstable.path, finding.path)) return false;
  if (unstable.change !== 'modified') return true;
  if (finding.change !== 'modified') return false;
  const isEncoded = kind === 'Secret' && finding.path[0] === 'data';
  const values = [unstable.from, unstable.to, finding.from, finding.to];
  if (values.every((value) => typeof value === 'string') && changesStableText(values, isEncoded)) return false;
  const [one = [], other = [], from = [], to = []] = values.map((value) => linesOf(value, isEncoded));
  if (one.length !== other.length) return true;
  const stable = one.filter((line) => other.includes(line));
  return from.length === to.length && stable.every((line) => from.includes(line) === to.includes(line));
}

function changesStableText(values: string[], isEncoded: boolean): boolean {
  const [one = '', other = '', from = '', to = ''] = values.map((value) =>
    isEncoded ? Buffer.from(value, 'base64').toString() : value,
  );
  // Two renders of a time share its day, and binary data has no words.
  if (/\d\d:\d\d:\d\d|\d{4}[./-]\d\d[./-]\d\d|\ufffd/.test(one)) return false;
  // Words that come in any order, as from `keys`, share a place only by chance.
  const sorted = (text: string) => text.split(/\W+/).sort().join();
  if (sorted(one) === sorted(other)) return false;
  const parts = stableParts(one, other);
  return hasParts(from, parts) !== hasParts(to, parts);
}

/**
 * The lines of a value, without those of bare base64: their number varies in a certificate, and some are equal by
 * chance.
 */
function linesOf(value: Json | undefined, isEncoded: boolean): string[] {
  const text = isEncoded ? Buffer.from(String(value), 'base64').toString() : [value].flat().join('\n');
  // Random bytes can hold line breaks by chance, so binary data has no lines to compare.
  if (text.includes('\ufffd') || (!Array.isArray(value) && !text.trim().includes('\n'))) return [];
  return text.split('\n').filter((line) => Array.isArray(value) || !/^\s*[A-Za-z\d+/]*=*$/.test(line));
}

/** The common prefix, cut back to a separator, since two random suffixes may start with the same letter. */
function stemOf(first: string, second: string): string {
  let length = 0;
  while (length < first.length && first[length] === second[length]) length++;
  return first.slice(0, length).replace(/[^/.-]*$/, '');
}

// The functions of Sprig and Helm whose results are not the same each time. `keys` and `values` have no order.
const NONDETERMINISTIC_FUNCTION =
  /(?<![\w.$"-])(rand[A-Z]\w*|uuidv4|gen[A-Z]\w*|now|ago|date\w*|htmlDate\w*|htpasswd|bcrypt|encryptAES|shuffle|keys|values|getHostByName)(?![\w"])/;
const isDeterministic = new WeakMap<ChartFiles, boolean>();

export const actionsIn = (text: string) => text.match(/\{\{(?!-? ?\/\*).*?\}\}/gs) ?? [];
export const callsNondeterministicFunction = (text: string) =>
  actionsIn(text).some((action) => NONDETERMINISTIC_FUNCTION.test(action));

/** Whether a template calls `now`. Two renders within one second would not reveal that. */
export function mayPrintTime(files: ChartFiles): boolean {
  return [...files].some(
    ([name, content]) =>
      name.includes('templates/') && actionsIn(content.toString()).some((action) => /\bnow\b/.test(action)),
  );
}

/** False only where no template action, in the chart or in the values, can give another result next time. */
export function mayRenderRandomly(files: ChartFiles, values: JsonObject): boolean {
  if (!isDeterministic.has(files)) {
    const isNondeterministic = ([name, content]: [string, Buffer]) =>
      name.endsWith('.tgz') || (!/(NOTES\.txt|\.md)$/.test(name) && callsNondeterministicFunction(content.toString()));
    isDeterministic.set(files, ![...files].some(isNondeterministic));
  }
  return !isDeterministic.get(files) || callsNondeterministicFunction(stringifyJson(values));
}
