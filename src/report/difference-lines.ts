// A difference as lines.
import type { Difference, Expected } from '../compare/result.ts';
import { unique } from '../core/collections.ts';
import { formatAge } from '../core/duration.ts';
import { stringifyJson } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import { changedFieldsOf } from './json-fields.ts';
import type { Line, ReportOptions } from './lines.ts';
import { line, nested, oneLine } from './lines.ts';
import { cutShort, valueDiff, valueLines } from './value-diff.ts';

const LONGEST_INLINE = 160;
const CHARACTERS_FOR_ONE_DOCUMENT = 700;
const ON_UPGRADE = {
  revert: 'reverts it',
  keep: 'keeps it',
  conflict: 'conflicts with it',
  fail: 'fails on it',
  adopt: 'adopts it',
};

export function differenceLines(
  differences: (Difference | Expected)[],
  { full = false, operation }: ReportOptions,
): Line[] {
  return differences.flatMap((difference) => linesOf(difference, full, operation));
}

function linesOf(difference: Difference | Expected, full: boolean, operation?: string): Line[] {
  const { change = 'modified', from, to } = difference;
  const sign = { modified: '~', added: '+', removed: '-' }[change];
  const heading: Line = line(`${sign} ${oneLine(difference.path)}`, change, remarksOn(difference, operation));
  if (from === undefined && to === undefined) return [heading];
  if (change === 'modified') {
    const fields = full ? undefined : changedFieldsOf(difference);
    return [heading, ...nested(fields ? fieldLines(fields) : valueDiff(from, to, full), 2)];
  }
  const shown = (text: string) => (full ? text : cutShort(text));
  const value = (change === 'added' ? to : from) ?? null;
  const inline = stringifyJson(value);
  const spread = valueLines(value);
  if (spread.length === 1 || (typeof value !== 'string' && inline.length <= LONGEST_INLINE)) {
    return [{ ...heading, text: `${heading.text}: ${shown(inline)}` }];
  }
  return [heading, ...spread.map((text): Line => ({ depth: 2, tone: change, text: `${sign} ${shown(text)}` }))];
}

/** The first changed fields of a JSON document with their values, and the others by their paths. */
function fieldLines(fields: Difference[]): Line[] {
  const lines: Line[] = [];
  for (const [index, field] of fields.entries()) {
    const rest = fields.length - index;
    if (rest > 1 && lines.reduce((sum, { text }) => sum + text.length, 0) > CHARACTERS_FOR_ONE_DOCUMENT) {
      const paths = someOf(unique(fields.slice(index).map(({ path }) => oneLine(path))));
      return [...lines, line(`~ ${rest} more fields: ${paths}`, 'modified', '--full shows both values whole')];
    }
    lines.push(...linesOf(field, false));
  }
  return lines;
}

export function remarksOn(difference: Difference | Expected, operation = 'upgrade'): string {
  const { by, controller, revision, onUpgrade, note } = difference;
  const remarks = [
    'reason' in difference && `expected: ${difference.reason}${controller ? ` (${controller})` : ''}`,
    by && (by.time ? `${by.manager}, last wrote ${formatAge(by.time)}` : by.manager),
    revision !== undefined && `as revision ${revision} set it`,
    onUpgrade && `the ${operation} ${ON_UPGRADE[onUpgrade]}`,
    note,
  ];
  return oneLine(remarks.filter(Boolean).join('; '));
}
