// What a report says about the rules of ignore files.
import type { DiffResult } from '../compare/result.ts';
import { groupBy } from '../core/collections.ts';
import { plural } from '../core/text.ts';
import { sectionsOf } from './outline.ts';

export function ruleNotes({ releases, idleRules = [] }: DiffResult): string[] {
  const covered = releases
    .flatMap(sectionsOf)
    .flatMap(({ objects }) =>
      objects.flatMap(({ expected }) => expected.flatMap(({ ignoredBy }) => (ignoredBy?.reason ? ignoredBy : []))),
    );
  const reasons = groupBy(covered, ({ reason, expires }) => `${reason}${expires ? ` (until ${expires})` : ''}`);
  return [
    ...[...reasons].map(([reason, { length }]) => `${plural(length, 'difference')} accepted: ${reason}`),
    ...idleRules.map(
      ({ file, number, text, reason, expires, state }) =>
        `rule ${number} of ${file} ${state === 'expired' ? `expired on ${expires}` : 'matches nothing'}: ${text}${reason ? ` (${reason})` : ''}`,
    ),
  ];
}
