// Turns findings into a finished result: applies the user's rules, then masks.
import { unique } from '../core/collections.ts';
import type { JsonObject } from '../core/json.ts';
import { objectAt } from '../core/json.ts';
import { globPattern } from '../core/text.ts';
import { formatPath, PathSet } from '../manifest/field-path.ts';
import { isCrd } from '../manifest/kinds.ts';
import { withoutMarks } from '../manifest/marks.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import { MASK } from '../secrets/masker.ts';
import { ruleVerdicts } from './accepted-parts.ts';
import { comparablePart, findNullChanges, findValueChanges } from './changes.ts';
import { pathToNewElement } from './controllers/controller-write.ts';
import { asFinding, type Finding } from './findings.ts';
import type { RuleEntry, RuleFields } from './ignore.ts';
import { covers, hasExpired, type IgnoreRule, isIgnored, ruleForObject } from './ignore.ts';
import type { DiffResult, HookResult, IdleRule } from './result.ts';
import { type Difference, type Expected, type ObjectResult, objectResult, type Reason } from './result.ts';
import { summarizeSchema } from './schema-summary.ts';

/** What the user asked of a comparison. */
export interface Policy {
  masker: Masker;
  ignore: IgnoreRule[];
  /** Pinned rules, which cover drift alone: see `forDrift`. */
  accepted?: IgnoreRule[];
  trustedManagers: string[];
  /** Expected differences count as differences. */
  strict: boolean;
}

export function forDrift(policy: Policy): Policy {
  return policy.accepted?.length ? { ...policy, ignore: [...policy.ignore, ...policy.accepted] } : policy;
}

/** What was found about one object, not yet masked. */
export interface ObjectDiff {
  /** An extra object that no record lists, and that only Helm's ownership metadata ties to the release. */
  isKnownByMarks?: boolean;
  ref: ObjectRef;
  /** Absent where both sides have the object. */
  state?: 'missing' | 'extra' | 'unchecked';
  /** For an extra object: see `lastHandEditOf`. */
  write?: string;
  /** Why that state is expected. */
  reason?: Reason;
  findings?: Finding[];
  /** The object counts as changed even without a finding, and `note` says why. */
  isChanged?: boolean;
  /** Some values could not be compared, so the object is unchecked unless others differ. `note` says which. */
  isPartial?: boolean;
  note?: string;
  terminating?: boolean;
  /** The content of an object that only one side has, where it is to be shown. */
  content?: KubeObject;
}

export function toObjectResult(examined: ObjectDiff, release: string, policy: Policy): ObjectResult {
  const { ref, state, findings = [], terminating } = examined;
  const note = examined.note && policy.masker.knownSecrets(examined.note);
  if (state) {
    const rule = ruleForObject(policy.ignore, release, ref, state, examined.write);
    const reason = rule ? 'ignored' : examined.reason;
    const expected = reason ? [{ path: '', reason, note: state, ignoredBy: rule?.entry }] : [];
    const content =
      examined.content && objectAt(policy.masker.value(ref.kind, [], comparablePart(withoutMarks(examined.content))));
    return objectResult(ref, reason && !policy.strict ? 'same' : state, { expected, note, terminating, content });
  }

  const differences: Difference[] = [];
  const expected: Expected[] = [];
  const verdictOn = ruleVerdicts(policy.ignore, release, ref, findings);
  for (const finding of findings) {
    const { rule, note: ending } = finding.reason ? {} : verdictOn(finding);
    const reason = rule ? 'ignored' : finding.reason;
    const difference = toDifference(ref.kind, finding, policy.masker);
    if (ending) difference.note = [difference.note, policy.masker.knownSecrets(ending)].filter(Boolean).join('; ');
    if (reason) expected.push({ ...difference, reason, ignoredBy: rule?.entry });
    else differences.push({ ...difference, rule: acceptingRule(ref, finding, policy.masker) });
  }
  const changed = examined.isChanged || differences.length > 0 || (policy.strict && expected.length > 0);
  return objectResult(ref, changed ? 'changed' : examined.isPartial ? 'unchecked' : 'same', {
    differences,
    expected,
    note,
    schema: isCrd(ref) && findings.length > 0 ? summarizeSchema(findings) : undefined,
  });
}

function toDifference(kind: string, finding: Finding, masker: Masker): Difference {
  const { change, by, controller, revision, onUpgrade, note } = finding;
  return {
    path: masker.path(finding.path),
    change,
    ...masker.change(kind, finding),
    by,
    controller,
    revision,
    onUpgrade,
    note,
  };
}

function acceptingRule({ kind, name }: ObjectRef, finding: Finding, masker: Masker): RuleFields | undefined {
  if (!finding.isUnknownControllers || unique(finding.writers ?? []).length > 1) return undefined;
  // One rule for a new element of a list, however many fields it has.
  const path = masker.path(pathToNewElement(finding) ?? finding.path).replaceAll(MASK, '*');
  return { kind, name, path, manager: finding.by?.manager };
}

/** How an ignore rule names a release's values. */
const VALUES = { apiVersion: '', kind: 'Values', namespace: '', name: '' };

/** `objects` were rendered from the values, and tell which of them are secret. */
export function compareValues(
  from: JsonObject,
  to: JsonObject,
  release: string,
  { masker, ignore }: Policy,
  objects: KubeObject[] = [],
): Difference[] {
  const changes = findValueChanges(from, to);
  masker.learnUsesOf(changes, objects);
  const changed = new PathSet(changes);
  return [...changes, ...findNullChanges(from, to).filter(({ path }) => !changed.overlaps(path))]
    .filter(({ path }) => !isIgnored(ignore, release, VALUES, formatPath(path)))
    .map((change) => toDifference('', asFinding(change), masker));
}

export interface HookDiff extends ObjectDiff {
  events: string[];
}

export function toHookResult(hook: HookDiff, release: string, policy: Policy): HookResult {
  return { ...toObjectResult(hook, release, policy), events: hook.events };
}

/** Names the rules of files that have expired, that are not trusted, or that match nothing in the releases which they are about. */
export function withIdleRules(result: DiffResult, policy: Policy): DiffResult {
  const rules = forDrift(policy).ignore.filter(({ entry }) => entry);
  if (rules.length === 0) return result;
  const objects = result.releases.flatMap(({ objects, hooks = [], upgrade }) => [
    ...objects,
    ...hooks,
    ...(upgrade ? [...upgrade.objects, ...upgrade.hooks, ...upgrade.crds] : []),
  ]);
  const used = new Set(objects.flatMap(({ expected }) => expected.map(({ ignoredBy }) => ignoredBy)));
  const fits = (pattern: RegExp | undefined, text: string) => pattern?.test(text) !== false;
  const isAboutThese = (rule: IgnoreRule) =>
    result.releases.some(
      (release) =>
        !release.error &&
        !(rule.pin && release.sides) &&
        fits(rule.release, release.name) &&
        [release, ...release.objects].some(({ namespace }) => fits(rule.namespace, namespace)),
    );
  // A rule about values hides them outright, and so leaves no trace of its use.
  const idle = rules.filter(
    (rule) => isAboutThese(rule) && !used.has(rule.entry) && rule.kind?.source !== globPattern('values').source,
  );
  const idleRules = [
    ...new Map(
      idle.map((rule) => [
        rule.entry,
        { ...(rule.entry as RuleEntry), state: stateOfIdle(rule), ...endedPinOf(rule, result) },
      ]),
    ).values(),
  ];
  return idleRules.length > 0 ? { ...result, idleRules } : result;
}

function endedPinOf(rule: IgnoreRule, { releases }: DiffResult): Pick<IdleRule, 'endedPin'> {
  if (!rule.pin || !rule.path || rule.manager) return {};
  const stillDiffers = releases.some(({ name, objects }) =>
    objects.some((object) => object.differences.some(({ path }) => covers(rule, name, object, path))),
  );
  return stillDiffers ? { endedPin: rule.pin.write ? 'write' : 'value' } : {};
}

function stateOfIdle(rule: IgnoreRule): IdleRule['state'] {
  if (hasExpired(rule)) return 'expired';
  return rule.isUntrusted ? 'untrusted' : 'unused';
}
