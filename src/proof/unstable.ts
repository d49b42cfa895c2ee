import type { Examined } from '../compare/conclude.ts';
import { overlaps } from '../compare/path.ts';
import { groupKind, type ObjectRef } from '../manifest/object.ts';

const keyOf = (ref: ObjectRef) => `${groupKind(ref)}/${ref.name}`;

/** What differs between two renders of one chart, such as a random password, says nothing about two installers. */
export class Instability {
  private readonly paths = new Map<string, string[]>();
  /** Of the objects whose very name changes: what their names begin with. */
  private readonly stems: string[] = [];

  constructor(betweenRenders: Examined[]) {
    const only = (wanted: string) => betweenRenders.filter(({ state }) => state === wanted).map(({ ref }) => ref);
    for (const { ref, findings = [] } of betweenRenders) {
      this.paths.set(keyOf(ref), [...(this.paths.get(keyOf(ref)) ?? []), ...findings.map(({ path }) => path)]);
    }
    for (const first of only('missing')) {
      const stems = only('extra')
        .filter(({ kind }) => kind === first.kind)
        .map((second) => stemOf(keyOf(first), keyOf(second)));
      this.stems.push(...stems.sort((a, b) => b.length - a.length).slice(0, 1));
    }
  }

  excuse(examined: Examined[]): Examined[] {
    const renamed = new Set<Examined>();
    for (const stem of this.stems) {
      const fits = (state: string) => (entry: Examined) =>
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
      const unstable = this.paths.get(keyOf(entry.ref)) ?? [];
      const findings = entry.findings?.map((finding) =>
        unstable.some((path) => overlaps(path, finding.path)) ? { ...finding, reason: 'unstable' as const } : finding,
      );
      return { ...entry, findings };
    });
  }
}

/** The common beginning, cut back to a separator: two random endings may share a letter by chance. */
function stemOf(first: string, second: string): string {
  let length = 0;
  while (length < first.length && first[length] === second[length]) length++;
  return first.slice(0, length).replace(/[^/.-]*$/, '');
}
