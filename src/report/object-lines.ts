import type { Expected, HookResult, ObjectResult } from '../compare/result.ts';
import { groupBy, indexBy } from '../core/collections.ts';
import { stringifyJson } from '../core/json.ts';
import { displayName } from '../manifest/object.ts';
import { contentLines, schemaLines } from './content.ts';
import { differenceLines } from './difference-lines.ts';
import type { Line, Phrasing, ReportOptions } from './lines.ts';
import { line, nested, oneLine } from './lines.ts';

export function objectLines(
  object: ObjectResult,
  home: string,
  wording: Phrasing,
  { showExpected, full, operation }: ReportOptions,
): Line[] {
  const expected = object.expected.filter((entry) => showExpected || isAlwaysListed(entry));
  // A note beside differences only explains them, so it is left out when they are.
  const hasOwnNote = object.note && object.expected.length === 0;
  if (object.status === 'same' && expected.length === 0 && !hasOwnNote) return [];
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
  return [
    heading,
    ...nested([
      ...differenceLines(changes, { full, operation }),
      ...(full ? [] : schemaLines(object)),
      ...contentLines(object, full),
      ...ruleLines(object),
    ]),
  ];
}

function isAlwaysListed({ reason, change, onUpgrade }: Expected): boolean {
  // `managedFields` does not say who removed a field, so a person may have done it.
  if (reason === 'controller' && change === 'removed') return true;
  // No rule hides that an upgrade fails on a field, or overwrites what the rule accepts.
  if (onUpgrade === 'conflict' || onUpgrade === 'fail' || (onUpgrade === 'revert' && reason === 'ignored')) return true;
  return ['admission', 'defaulted', 'pruned', 'allowed', 'unstable'].includes(reason);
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
