// What a report says about the rules of ignore files.
import type { Policy } from '../compare/policy.ts';
import type { DiffResult, IdleRule } from '../compare/result.ts';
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
    ...idleRules.map(idleRuleText),
  ];
}

const ENDED_PINS = {
  write:
    'no longer holds, since the object was written again and the value may have changed; check it, and accept it again',
  value: 'no longer holds, since the field or one accepted with it has changed again',
};

function idleRuleText({ file, number, text, reason, expires, state, endedPin }: IdleRule): string {
  const verdict = {
    expired: `expired on ${expires}`,
    untrusted: 'is not obeyed, since it knows a removal only by its position; accept the removal again',
    unused: endedPin ? ENDED_PINS[endedPin] : 'matches nothing',
  }[state];
  return `rule ${number} of ${file} ${verdict}: ${text}${reason ? ` (${reason})` : ''}`;
}

/** For the commands whose reports do not list idle rules. */
export function untrustedRuleNotes({ accepted = [] }: Policy): string[] {
  return accepted.flatMap(({ entry, isUntrusted }) =>
    entry && isUntrusted ? idleRuleText({ ...entry, state: 'untrusted' }) : [],
  );
}
