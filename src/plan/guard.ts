// The one rule on destroying: only what is shown to be the release's own, and no data, unless a flag says otherwise.
import { displayName, nameOf, refOf } from '../manifest/object.ts';
import type { Loss } from '../release/loss.ts';
import { isReleases } from '../release/ownership.ts';
import type { Plan, Problem, Step } from './steps.ts';

export const ALLOW_DATA_LOSS = '--allow-data-loss';

/** `permitted` are the flags that the user gave. Data that they let go is named in a warning. */
export function guard(steps: Step[], permitted: string[], home?: string): Omit<Plan, 'steps'> {
  const verdict: Omit<Plan, 'steps'> = { problems: [], warnings: [] };
  for (const { object, message, ownership, avoid, flag = ownership ? undefined : ALLOW_DATA_LOSS } of steps.flatMap(
    lossesOf,
  )) {
    if (flag && permitted.includes(flag)) {
      if (!ownership)
        verdict.warnings.push(
          message.includes(displayName(object, home)) ? message : `${displayName(object, home)}: ${message}`,
        );
      continue;
    }
    verdict.problems.push({
      id: ownership ? 'not-owned' : 'data-loss',
      object,
      message: ownership ? `${message} ${ownership.reason}` : message,
      remedy: flag ? `${avoid}; or, to go ahead all the same, pass ${flag}` : avoid,
    });
  }
  return verdict;
}

function lossesOf(step: Step): Loss[] {
  const declared = (step.losses ?? []).filter(({ ownership }) => !ownership || !isReleases(ownership));
  if (step.action !== 'delete') return declared;
  const deleted = step.deletions
    .filter(({ live, ownership: { verdict } }) => live && verdict !== 'ours' && verdict !== 'hook')
    .map(({ object, ownership, flag }) => ({
      object: refOf(object),
      message: `${nameOf(object)} would be deleted, but it`,
      ownership,
      flag,
      avoid: 'delete it by hand if it is to go',
    }));
  return [...declared, ...deleted];
}

export const problemText = ({ message, remedy }: Problem) => `${message}; ${remedy}`;
