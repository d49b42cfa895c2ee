// Parts a text that differs between two renders into what the chart generates and what stays.
import { diffArrays } from 'diff';

const PEM_BLOCK = /-----BEGIN [A-Z ]+-----[^-]*-----END [A-Z ]+-----/g;
const GENERATED = '\0';
// A time and a long run of base64 are one word each, since two of them are alike in part.
const WORD = /(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d[\d.]*|[A-Za-z\d+/]{100,}=*|[A-Za-z\d]+|./gs;
const MOST_EDITS = 400;

/** Whether two generated texts would hardly share this by chance. */
const isTelling = (part: string) => part.length >= 3 && /[A-Za-z\d]/.test(part);

/** What `one` shares with `other`. Something generated stands between each part and the next. */
export function stableParts(one: string, other: string): string[] {
  // Two certificates share some lines by chance, and need not have as many.
  const linesOf = (text: string, twin: string) =>
    text.replace(PEM_BLOCK, (block) => (twin.includes(block) ? block : GENERATED)).split('\n');
  const [lines, others] = [linesOf(one, other), linesOf(other, one)];
  const marked =
    lines.length === others.length
      ? lines.map((line, index) => markGenerated(line, others[index] ?? '')).join('\n')
      : markGenerated(lines.join('\n'), others.join('\n'));
  return marked.split(GENERATED);
}

function markGenerated(one: string, other: string): string {
  if (one === other) return one;
  const [words, others]: [string[], string[]] = [one.match(WORD) ?? [], other.match(WORD) ?? []];
  const shorter = Math.min(words.length, others.length);
  let [start, end] = [0, 0];
  while (start < shorter && words[start] === others[start]) start++;
  while (start + end < shorter && words.at(-1 - end) === others.at(-1 - end)) end++;
  const middleOf = (list: string[]) => list.slice(start, list.length - end);
  const shared = (diffArrays(middleOf(words), middleOf(others), { maxEditLength: MOST_EDITS }) ?? [])
    .flatMap(({ added, removed, value }) => (added || removed ? [] : value.join('')))
    .filter(isTelling);
  return [words.slice(0, start).join(''), ...shared, words.slice(words.length - end).join('')].join(GENERATED);
}

/** Whether `text` has the stable parts of two renders, in their places. Punctuation may be the generator's. */
export function hasParts(text: string, parts: string[]): boolean {
  let position = 0;
  return parts.every((whole, index) => {
    const [isFirst, isLast] = [index === 0, index === parts.length - 1];
    if (!isTelling(whole)) return true;
    const from = isFirst ? 0 : whole.search(/[A-Za-z\d]/);
    const to = isLast ? whole.length : whole.search(/[A-Za-z\d][^A-Za-z\d]*$/) + 1;
    const part = whole.slice(from, to);
    const found = isLast ? text.length - part.length : text.indexOf(part, position);
    if (found < position || (isFirst && found > 0) || !text.startsWith(part, found)) return false;
    position = found + part.length;
    // The last word must end there too.
    return to === whole.length || !/[A-Za-z\d]/.test(text[position] ?? '');
  });
}
