// A result as lines with a tone, which the terminal colours and the other formats print as they need.
import { diffArrays } from 'diff';
import type { Difference, Expected } from '../compare/result.ts';
import { formatAge } from '../core/duration.ts';
import { isObject, type Json, stringifyJson } from '../core/json.ts';

export type Tone = 'heading' | 'added' | 'removed' | 'modified' | 'plain' | 'quiet' | 'hint' | 'warning';

export interface Line {
  depth: number;
  tone: Tone;
  text: string;
  /** Set apart at the end of the line: who wrote it, and so on. */
  aside?: string;
}

/** The words for an object that is only on the first side, or only on the second. */
export interface Phrasing {
  missing: string;
  extra: string;
}

export interface ReportOptions {
  showExpected?: boolean;
  /** Nothing is folded or summed up. */
  full?: boolean;
  maxBytes?: number;
  /** One line for each release, in place of its differences. */
  summary?: boolean;
  colour?: boolean;
}

export const line = (text: string, tone: Tone = 'plain', aside?: string): Line => ({ depth: 0, tone, text, aside });

const CONTEXT_LINES = 3;
const LONGEST_INLINE = 160;
// Past this many edits a line diff is slow and tells nobody anything.
const LONGEST_EDIT = 2000;
const ON_UPGRADE = {
  revert: 'the upgrade reverts it',
  keep: 'the upgrade keeps it',
  conflict: 'the upgrade conflicts with it',
  fail: 'the upgrade fails on it',
  adopt: 'the upgrade adopts it',
};

export const oneLine = (text: string) => text.replaceAll('\n', '\\n');

export function nested(lines: Line[], levels = 1): Line[] {
  return lines.map((line) => ({ ...line, depth: line.depth + levels }));
}

export function differenceLines(difference: Difference | Expected): Line[] {
  const { change = 'modified', from, to } = difference;
  const sign = { modified: '~', added: '+', removed: '-' }[change];
  const heading: Line = line(`${sign} ${oneLine(difference.path)}`, change, remarksOn(difference));
  if (from === undefined && to === undefined) return [heading];
  if (change === 'modified') return [heading, ...nested(valueDiff(from, to), 2)];
  const value = (change === 'added' ? to : from) ?? null;
  const inline = stringifyJson(value);
  const spread = valueLines(value);
  if (spread.length === 1 || (typeof value !== 'string' && inline.length <= LONGEST_INLINE)) {
    return [{ ...heading, text: `${heading.text}: ${inline}` }];
  }
  return [heading, ...spread.map((text): Line => ({ depth: 2, tone: change, text: `${sign} ${text}` }))];
}

export function remarksOn(difference: Difference | Expected): string {
  const { by, controller, revision, onUpgrade, note } = difference;
  const remarks = [
    'reason' in difference && `expected: ${difference.reason}${controller ? ` (${controller})` : ''}`,
    by && (by.time ? `${by.manager}, last wrote ${formatAge(by.time)}` : by.manager),
    revision !== undefined && `as revision ${revision} set it`,
    onUpgrade && ON_UPGRADE[onUpgrade],
    note,
  ];
  return oneLine(remarks.filter(Boolean).join('; '));
}

export function valueLines(value: Json | undefined): string[] {
  if (typeof value === 'string') return value.split('\n');
  if (Array.isArray(value) && value.length > 0) return value.map((item) => stringifyJson(item));
  return stringifyJson(value ?? null, isObject(value) ? 2 : undefined).split('\n');
}

export function valueDiff(from: Json | undefined, to: Json | undefined): Line[] {
  // Bare text would hide the difference between "1" and 1, or a space at the end.
  const needsQuotes = (value: Json | undefined) =>
    typeof value === 'string' && /^$|^\s|\s$/.test(value) && !value.includes('\n');
  const quoted = typeof from !== typeof to || needsQuotes(from) || needsQuotes(to);
  const linesOf = (value: Json | undefined) => (quoted ? [stringifyJson(value ?? null)] : valueLines(value));
  const [before, after] = [linesOf(from), linesOf(to)];
  const parts = diffArrays(before, after, { maxEditLength: LONGEST_EDIT }) ?? [
    { value: before, removed: true, added: false },
    { value: after, removed: false, added: true },
  ];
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
