// A result as lines with a tone, which the terminal colours and the other formats print as they need.
import { diffArrays } from 'diff';
import type { Difference, Expected, HookResult, ObjectResult } from '../compare/result.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { formatAge } from '../core/duration.ts';
import { isObject, type Json, stringifyJson } from '../core/json.ts';
import { displayName } from '../manifest/object.ts';

export type Tone = 'heading' | 'added' | 'removed' | 'modified' | 'plain' | 'quiet' | 'hint' | 'warning';

export interface Line {
  depth: number;
  tone: Tone;
  text: string;
  /** Set apart at the end of the line: who wrote it, and so on. */
  aside?: string;
}

/** The words for an object that is only on the first side, or only on the second. */
export interface Wording {
  missing: string;
  extra: string;
}

export const line = (text: string, tone: Tone = 'plain', aside?: string): Line => ({ depth: 0, tone, text, aside });

const CONTEXT_LINES = 3;
// Past this many edits a line diff is slow and tells nobody anything.
const LONGEST_EDIT = 2000;
const ON_UPGRADE = {
  revert: 'the upgrade reverts it',
  keep: 'the upgrade keeps it',
  conflict: 'the upgrade conflicts with it',
  adopt: 'the upgrade adopts it',
};

const oneLine = (text: string) => text.replaceAll('\n', '\\n');

export function objectLines(object: ObjectResult, home: string, wording: Wording, showExpected: boolean): Line[] {
  const expected = object.expected.filter(
    ({ reason }) => showExpected || reason === 'admission' || reason === 'allowed' || reason === 'unstable',
  );
  if (object.status === 'same' && expected.length === 0 && !object.note) return [];
  const whole = object.expected.find(({ path }) => path === '');
  if (whole && !expected.includes(whole)) return [];
  const state = whole?.note ?? object.status;
  const words: Record<string, string> = { ...wording, unchecked: 'unchecked' };
  const label = object.terminating ? 'terminating' : words[state];
  const events = (object as HookResult).events?.join(', ');
  const heading: Line = line(
    oneLine(displayName(object, home)) + (label ? `  ${label}` : ''),
    state === 'unchecked' ? 'warning' : 'heading',
    [events, whole && `expected: ${whole.reason}`, object.note].filter(Boolean).join('; '),
  );
  const changes = [...object.differences, ...expected.filter((entry) => entry !== whole)];
  return [heading, ...nested([...changes.flatMap(differenceLines), ...ruleLines(object)])];
}

const MOST_RULES = 3;

export function ruleLines({ differences }: ObjectResult): Line[] {
  const byManager = groupBy(
    differences.flatMap(({ rule }) => rule ?? []),
    ({ manager = '' }) => manager,
  );
  return [...byManager].flatMap(([manager, rules]) => {
    const distinct = [...indexBy(rules, ({ path = '' }) => path).values()];
    const shown = distinct.length > MOST_RULES ? [{ ...distinct[0], path: undefined }] : distinct;
    return [
      line(oneLine(`if that is the job of ${manager}, pass --trust-manager, or add to an ignore file:`), 'hint'),
      ...nested(
        shown.map((rule) =>
          line(
            `- ${stringifyJson(rule)
              .replace(/(?<=[{,])"(\w+)":/g, ' $1: ')
              .replace('{ ', '{')}`,
            'hint',
          ),
        ),
      ),
    ];
  });
}

export function nested(lines: Line[], levels = 1): Line[] {
  return lines.map((line) => ({ ...line, depth: line.depth + levels }));
}

export function differenceLines(difference: Difference | Expected): Line[] {
  const { change = 'modified', from, to } = difference;
  const sign = { modified: '~', added: '+', removed: '-' }[change];
  const heading: Line = line(`${sign} ${oneLine(difference.path)}`, change, remarksOn(difference));
  if (change === 'modified') return [heading, ...nested(valueDiff(from, to), 2)];
  const value = (change === 'added' ? to : from) ?? null;
  const inline = stringifyJson(value);
  const spread = valueLines(value);
  if (spread.length === 1 || (typeof value !== 'string' && inline.length <= 80)) {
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
