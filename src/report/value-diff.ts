// Two values as a line diff, in which a long line shows only the parts that changed.
import { diffArrays } from 'diff';
import { isObject, type Json, stringifyJson } from '../core/json.ts';
import { truncated } from '../core/text.ts';
import type { Line, Tone } from './lines.ts';

const CONTEXT_LINES = 3;
const CONTEXT_CHARACTERS = 40;
export const LONG_LINE = 200;
const LONGEST_LINE = 1000;
// Past this many edits a diff is slow and tells nobody anything.
const LONGEST_EDIT = { lines: 2000, words: 200 };

export function valueLines(value: Json | undefined): string[] {
  if (typeof value === 'string') return value.split('\n');
  if (Array.isArray(value) && value.length > 0) return value.map((item) => stringifyJson(item));
  return stringifyJson(value ?? null, isObject(value) ? 2 : undefined).split('\n');
}

export function valueDiff(from: Json | undefined, to: Json | undefined, full: boolean): Line[] {
  // Bare text would hide the difference between "1" and 1, or a space at the end.
  const needsQuotes = (value: Json | undefined) =>
    typeof value === 'string' && /^$|^\s|\s$/.test(value) && !value.includes('\n');
  const quoted = typeof from !== typeof to || needsQuotes(from) || needsQuotes(to);
  const linesOf = (value: Json | undefined) => (quoted ? [stringifyJson(value ?? null)] : valueLines(value));
  const [before, after] = [linesOf(from), linesOf(to)];
  const parts = diffArrays(before, after, { maxEditLength: LONGEST_EDIT.lines }) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
  if (!full) cutLongLines(parts);
  const as =
    (tone: Tone, sign: string) =>
    (text: string): Line => ({ depth: 0, tone, text: `${sign} ${text}` });
  return parts.flatMap(({ value, added, removed }, index) => {
    if (added || removed) return value.map(added ? as('added', '+') : as('removed', '-'));
    const head = index === 0 ? 0 : CONTEXT_LINES;
    const tail = index === parts.length - 1 ? 0 : CONTEXT_LINES;
    const shown =
      value.length > head + tail + 1 ? [...value.slice(0, head), '...', ...value.slice(value.length - tail)] : value;
    return shown.map(as('quiet', ' '));
  });
}

/** A removed line is taken to have become the added line in its place. */
function cutLongLines(parts: { value: string[]; added: boolean; removed: boolean }[]): void {
  for (const [index, part] of parts.entries()) {
    const successors = part.removed && parts[index + 1]?.added ? (parts[index + 1]?.value ?? []) : [];
    part.value = part.value.map((text, row) => {
      const successor = successors[row];
      if (!part.added && !part.removed) return truncated(text, LONG_LINE);
      if (successor === undefined || Math.max(text.length, successor.length) <= LONG_LINE) return cutShort(text);
      const [before, after] = changedParts(text, successor);
      successors[row] = after;
      return cutShort(before);
    });
  }
}

export function cutShort(text: string): string {
  const left = text.length - LONGEST_LINE;
  return left > LONG_LINE ? `${text.slice(0, LONGEST_LINE)}... ${left} more characters; --full shows them` : text;
}

/** Both lines, with `...` for the long stretches that they share. */
function changedParts(from: string, to: string): [string, string] {
  const wordsOf = (text: string): string[] => text.match(/[\p{L}\p{N}]{1,20}|./gsu) ?? [];
  const [before, after] = [wordsOf(from), wordsOf(to)];
  const parts = diffArrays(before, after, { maxEditLength: LONGEST_EDIT.words }) ?? asOneChange(before, after);
  const side = (left: 'added' | 'removed') =>
    parts.map((part, index) => {
      const text = part.value.join('');
      if (part.added || part.removed) return part[left] ? '' : text;
      const head = index === 0 ? 0 : CONTEXT_CHARACTERS;
      const tail = index === parts.length - 1 ? 0 : CONTEXT_CHARACTERS;
      return text.length > head + tail + CONTEXT_CHARACTERS
        ? `${text.slice(0, head)}...${text.slice(text.length - tail)}`
        : text;
    });
  return [side('added').join(''), side('removed').join('')];
}

/** The fallback for lines too different to diff: one change, from the first differing word to the end. */
function asOneChange(before: string[], after: string[]) {
  const first = before.findIndex((word, index) => word !== after[index]);
  const shared = first < 0 ? before.length : first;
  return [
    { value: before.slice(0, shared), removed: false, added: false },
    { value: before.slice(shared), removed: true, added: false },
    { value: after.slice(shared), removed: false, added: true },
  ];
}
