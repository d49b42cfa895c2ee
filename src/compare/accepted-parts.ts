// Pinned rules within one part (a list element or an added map) hold or end together. Each pins one field, but a field
// means something else without its neighbours: a Role's accepted rule grants far more once its `resourceNames` are gone.
import { groupBy, indexBy } from '../core/collections.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { formatPath } from '../manifest/field-path.ts';
import type { ObjectRef } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import { pathToNewElement } from './controllers/controller-write.ts';
import type { Finding } from './findings.ts';
import type { IgnoreRule } from './ignore.ts';
import { appliesTo, covers, pinsFieldIn, ruleFor } from './ignore.ts';
import { isPosition } from './pins.ts';

/** The rules of one part that no longer hold, because one of them does not. */
export interface EndedAcceptance {
  rules: IgnoreRule[];
  note: string;
}

export interface RuleVerdict {
  /** The rule that covers the finding. */
  rule?: IgnoreRule;
  /** The acceptances that have ended in the finding's part. */
  ended: EndedAcceptance[];
  /** Why a rule that fits the finding does not cover it. */
  note?: string;
}

/** A label, an annotation or a key of data means the same whatever stands beside it. */
const isIndependentEntry = pathPattern('**.metadata.labels|annotations', 'data|binaryData|stringData');

/** The outermost part around a finding that was added whole, or that only its position names. */
function partOf(finding: Finding): FieldPath | undefined {
  const { path, change, wholeAt } = finding;
  const isInAddedMap =
    change === 'added' && wholeAt !== undefined && typeof path[wholeAt] !== 'object' && !isIndependentEntry(path);
  const added = isInAddedMap ? path.slice(0, wholeAt) : pathToNewElement(finding);
  const position = (added ?? path.slice(0, -1)).findIndex(isPosition);
  return position < 0 ? added : path.slice(0, position + 1);
}

/** Rules that `accept` wrote together share their file, and spell their object alike. */
const originOf = ({ entry, pinned }: IgnoreRule) =>
  JSON.stringify([entry?.file, pinned?.release, pinned?.namespace, pinned?.kind, pinned?.name]);

/** Gives the verdict of the rules on each of `findings`, which must be all those of one object. */
export function ruleVerdicts(
  allRules: IgnoreRule[],
  release: string,
  ref: ObjectRef,
  findings: Finding[],
): (finding: Finding) => RuleVerdict {
  const rules = findings.length > 0 ? allRules.filter((rule) => appliesTo(rule, release, ref)) : [];
  const fits = (rule: IgnoreRule, finding: Finding) => ruleFor([rule], release, ref, finding) !== undefined;

  function endedIn(part: string, members: Finding[]): EndedAcceptance[] {
    const within = rules.filter((rule) => pinsFieldIn(rule, part));
    return [...groupBy(within, originOf).values()].flatMap((together) => {
      // An accepted removal follows its element, so it may hold outside this part.
      const holding = together.filter((rule) => (rule.pin?.state ? findings : members).some((one) => fits(rule, one)));
      const held = indexBy(holding, ({ pinned }) => pinned?.path ?? '');
      const outdated = together.find(({ pinned }) => !held.has(pinned?.path ?? ''));
      if (!outdated) return [];
      const differs = members.some(({ path }) => covers(outdated, release, ref, formatPath(path)));
      const undone = outdated.pin?.state ? 'is back' : 'has lost its accepted value';
      const fate = differs ? 'may have changed' : undone;
      return { rules: together, note: `accepted only together with ${outdated.pinned?.path}, which ${fate}` };
    });
  }

  const hasPins = rules.some(({ pin }) => pin);
  const parts = groupBy(hasPins ? findings : [], (finding) => formatPath(partOf(finding) ?? []));
  const endings = new Map<Finding, EndedAcceptance[]>();
  for (const [part, members] of parts) {
    const ended = part ? endedIn(part, members) : [];
    for (const finding of members) endings.set(finding, ended);
  }
  return (finding) => {
    const ended = endings.get(finding) ?? [];
    const lapsed = new Set(ended.flatMap(({ rules }) => rules));
    const inForce = lapsed.size > 0 ? rules.filter((rule) => !lapsed.has(rule)) : rules;
    const rule = ruleFor(inForce, release, ref, finding);
    const note = rule ? undefined : ended.find(({ rules }) => ruleFor(rules, release, ref, finding))?.note;
    return { rule, ended, note };
  };
}
