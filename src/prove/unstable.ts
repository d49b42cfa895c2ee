import type { Finding } from '../compare/findings.ts';
import type { ObjectDiff } from '../compare/policy.ts';
import type { Json } from '../core/json.ts';
import { pathsOverlap } from '../manifest/field-path.ts';
import { groupKind, type ObjectRef } from '../manifest/object.ts';

const keyOf = (ref: ObjectRef) => `${groupKind(ref)}/${ref.name}`;

/** What differs between two renders of one chart, such as a random password, says nothing about two installers. */
export class Instability {
  private readonly changes = new Map<string, Finding[]>();
  /** Of the objects whose very name changes: what their names begin with. */
  private readonly stems: string[] = [];

  constructor(betweenRenders: ObjectDiff[]) {
    const only = (wanted: string) => betweenRenders.filter(({ state }) => state === wanted).map(({ ref }) => ref);
    for (const { ref, findings = [] } of betweenRenders) {
      this.changes.set(keyOf(ref), [...(this.changes.get(keyOf(ref)) ?? []), ...findings]);
    }
    for (const first of only('missing')) {
      const stems = only('extra')
        .filter(({ kind }) => kind === first.kind)
        .map((second) => stemOf(keyOf(first), keyOf(second)));
      this.stems.push(...stems.sort((a, b) => b.length - a.length).slice(0, 1));
    }
  }

  excuse(examined: ObjectDiff[]): ObjectDiff[] {
    const renamed = new Set<ObjectDiff>();
    for (const stem of this.stems) {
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
      const unstable = this.changes.get(keyOf(entry.ref)) ?? [];
      const findings = entry.findings?.map((finding) =>
        unstable.some((change) => accountsFor(change, finding, entry.ref.kind))
          ? { ...finding, reason: 'unstable' as const }
          : finding,
      );
      return { ...entry, findings };
    });
  }
}

/** A random value does not excuse its absence, nor a change to the steady lines of the file or list that holds it. */
function accountsFor(unstable: Finding, finding: Finding, kind: string): boolean {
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
