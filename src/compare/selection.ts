// The drift that `--only` and `--by` pick.
import { globPattern } from '../core/text.ts';
import { ruleVerdicts } from './accepted-parts.ts';
import type { IgnoreRule } from './ignore.ts';
import { ruleFor, ruleForObject } from './ignore.ts';
import type { ObjectDiff, Policy } from './policy.ts';
import { forDrift } from './policy.ts';

export interface Selection {
  /** None means all. */
  only: IgnoreRule[];
  /** Field managers, with `*`. */
  by: string[];
}

/** The object with only the drift that is picked, and neither expected nor ignored; `undefined` where none is. */
export function selectDrift(
  diff: ObjectDiff,
  release: string,
  { only, by }: Selection,
  policy: Policy,
): ObjectDiff | undefined {
  const { ref, state, reason, findings = [] } = diff;
  const { ignore } = forDrift(policy);
  if (state) {
    // `--by` never picks a whole object, because a deletion leaves no field manager.
    const isPicked = by.length === 0 && (only.length === 0 || ruleForObject(only, release, ref, state));
    return isPicked && !reason && !ruleForObject(ignore, release, ref, state, diff.write) ? diff : undefined;
  }
  const verdictOn = ruleVerdicts(ignore, release, ref, findings);
  const picked = findings.filter(
    (finding) =>
      !finding.reason &&
      !verdictOn(finding).rule &&
      (only.length === 0 || ruleFor(only, release, ref, finding)) &&
      (by.length === 0 || by.some((manager) => finding.by && globPattern(manager).test(finding.by.manager))),
  );
  return picked.length > 0 ? { ...diff, findings: picked } : undefined;
}
