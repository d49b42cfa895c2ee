// Two objects as one list of lines, each kept, removed or added.
import { diffArrays } from 'diff';
import type { Json } from '../core/json.ts';
import * as onDemand from '../core/on-demand.cjs';

export interface SignedLine {
  sign: ' ' | '-' | '+';
  text: string;
}

// The search takes time with the square of this. Beyond it, a text is shown as replaced whole.
const MOST_EDITS = 6000;

/** Keys are sorted, so that their order in a template is never a difference. */
export function yamlText(value: Json): string {
  const options = { lineWidth: 0, aliasDuplicateObjects: false, indentSeq: false, sortMapEntries: true };
  // Helm reads YAML 1.1, in which `on` and `no` need quotes to stay text.
  return onDemand.yaml().stringify(value, { ...options, compat: 'yaml-1.1', doubleQuotedAsJSON: true });
}

export function yamlLines(value: Json | undefined): string[] {
  return value === undefined || value === '' ? [] : yamlText(value).split('\n').slice(0, -1);
}

export function unifiedLines(before: string[], after: string[]): SignedLine[] {
  const lines: SignedLine[] = [];
  let [left, right] = [0, 0];
  for (const [from, to] of [...matchingLines(before, after), [before.length, after.length] as const]) {
    while (left < from) lines.push({ sign: '-', text: before[left++] as string });
    while (right < to) lines.push({ sign: '+', text: after[right++] as string });
    if (from < before.length) lines.push({ sign: ' ', text: before[from] as string });
    [left, right] = [from + 1, to + 1];
  }
  return lines;
}

/** Positions on both sides. A line that one side lacks cannot match, and leaving it out spares most of the search. */
function matchingLines(before: string[], after: string[]): [number, number][] {
  const shared = (side: string[], other: Set<string>) => [...side.entries()].filter(([, text]) => other.has(text));
  const [left, right] = [shared(before, new Set(after)), shared(after, new Set(before))];
  const texts = (side: typeof left) => side.map(([, text]) => text);
  const matches: [number, number][] = [];
  let [from, to] = [0, 0];
  for (const { added, removed, count } of diffArrays(texts(left), texts(right), { maxEditLength: MOST_EDITS }) ?? []) {
    for (let step = 0; !added && !removed && step < count; step++)
      matches.push([left[from + step]?.[0] as number, right[to + step]?.[0] as number]);
    if (!added) from += count;
    if (!removed) to += count;
  }
  return matches;
}

export const isEdit = ({ sign }: SignedLine) => sign !== ' ';

/** Leaves `undefined` in place of each run of lines that is further than `context` from every edit. */
export function aroundEdits(lines: SignedLine[], context: number): (SignedLine | undefined)[] {
  const isNear = new Uint8Array(lines.length);
  for (const [index, line] of lines.entries())
    if (isEdit(line)) isNear.fill(1, Math.max(0, index - context), index + context + 1);
  return lines.flatMap((line, index) => (isNear[index] ? [line] : index === 0 || isNear[index - 1] ? [undefined] : []));
}
