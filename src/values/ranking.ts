// The order in which probes are tried. It decides only how soon a value is found.
import { unique } from '../core/collections.ts';
import type { JsonObject } from '../core/json.ts';
import { elementLabel } from '../manifest/field-path.ts';
import { plainSides, type Shortfall, wordsOfValue, wordsThatDiffer } from './edits.ts';
import { wordsIn } from './embedded.ts';
import type { ValueProbe } from './probes.ts';

/** The probes that could close these gaps, the most promising first. */
export function rankProbes(probes: ValueProbe[], shortfalls: Shortfall[]): ValueProbe[] {
  const wanted = new Map<string, number>();
  const want = (words: string[], weight: number) => {
    for (const word of words) wanted.set(word, Math.max(wanted.get(word) ?? 0, weight));
  };
  const gone = new Set<string>();
  for (const { open, gaps } of shortfalls) {
    const ref = open[0]?.ref ?? { kind: '' };
    if (open.some(({ change }) => !change)) want(wordsIn(`${ref.kind} enabled create`), 1);
    for (const gap of gaps) {
      const steps = gap.path.map((step) => wordsIn(typeof step === 'string' ? step : elementLabel(step)));
      for (const [at, words] of steps.entries()) want(words, 3 / (steps.length - at));
      const sides = plainSides(ref, gap);
      want(wordsOfValue(sides.from), 0.3);
      want(wordsOnChangedLines(sides), 1.5);
      want(wordsThatDiffer(sides), 2);
      if (String(sides.to).includes('@sha256:')) want(['digest', 'sha'], 2);
      const before = new Set(wordsOfValue(sides.from));
      for (const word of wordsThatDiffer(sides)) if (before.has(word)) gone.add(word);
    }
  }
  const deletes = shortfalls.some(({ open }) => open.some(({ change }) => !change));
  const fits = ({ removes, words }: ValueProbe) =>
    !removes || deletes || words.own.some((word) => gone.has(word)) || words.nearby.some((word) => gone.has(word));
  return mostPromisingFirst(probes.filter(fits), wanted);
}

/** In a file or a list of flags, the name of a setting stands beside its new value. */
function wordsOnChangedLines({ from, to }: JsonObject): string[] {
  const [before = [], after = []] = [from, to].map((side) =>
    [side ?? []].flat().flatMap((item) => String(item).split('\n')),
  );
  const [inBefore, inAfter] = [new Set(before), new Set(after)];
  const changed = unique([...before, ...after]).filter((line) => inBefore.has(line) !== inAfter.has(line));
  return changed.flatMap(wordsIn);
}

/** Sorts probes by the words that they share with the edits. A word that few probes have counts more. */
function mostPromisingFirst(probes: ValueProbe[], wanted: Map<string, number>): ValueProbe[] {
  const shared = probes.map(({ words }) => {
    const [named, nearby] = [words.own, words.nearby].map((some) => unique(some).filter((word) => wanted.has(word)));
    return [...(named ?? []), ...(nearby ?? [])];
  });
  const frequency = new Map<string, number>();
  for (const word of shared.flatMap(unique)) frequency.set(word, (frequency.get(word) ?? 0) + 1);
  const weightOf = (word: string) => (wanted.get(word) ?? 0) * Math.log(1 + probes.length / (frequency.get(word) ?? 1));
  const scored = probes.map((probe, at) => ({
    probe,
    score: (shared[at] ?? []).reduce((sum, word) => sum + weightOf(word), 0) / (probe.removes ? 2 : 1),
  }));
  return scored.sort((a, b) => b.score - a.score).map(({ probe }) => probe);
}
