// Turns the outcome of a search for values into its masked result.
import { type ObjectDiff, type Policy, toObjectResult } from '../compare/policy.ts';
import type { ObjectResult } from '../compare/result.ts';
import { indexBy, unique } from '../core/collections.ts';
import { dig, isObject, type Json, type JsonObject, jsonEqual } from '../core/json.ts';
import { HelmError } from '../helm/failure.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import { identityOfRef } from '../manifest/object.ts';
import { MASK, type Masker } from '../secrets/masker.ts';
import {
  type Assignment,
  assigned,
  assignmentsBetween,
  isAtOrBelow,
  leavesIn,
  mergedValues,
  valueName,
} from './assignments.ts';
import type { Edit } from './edits.ts';
import type { EditedField, FoundValue, KeptDrift, LeftoverField, UnkeptField } from './kept-drift.ts';
import { assignmentsOf, type Proof } from './proof.ts';
import type { ValueSearch } from './search.ts';
import type { ValueOrigins } from './secret-values.ts';
import { copiesOtherValues, holdsSecret, valueParts } from './secret-values.ts';
import { fieldsEditedIn } from './undeployed.ts';
import type { Withheld } from './withheld.ts';

interface SearchOutcome {
  search: ValueSearch;
  found: Proof;
  /** The part of `found` that holds no secret. */
  written: Proof;
  withheld: Withheld;
  /** By edit: the values that would overwrite what the file holds and the release does not have yet. */
  conflicts: Map<Edit, Assignment[]>;
  /** The edits that the file holds among other changes of the same field. */
  alreadyKept: Edit[];
  origins: ValueOrigins;
  undeployedEffects: { ofFile: ObjectDiff[]; ofChart: ObjectDiff[] };
}

export function describeSearch(
  outcome: SearchOutcome,
  release: string,
  policy: Policy,
): Omit<KeptDrift, 'name' | 'namespace' | 'notes' | 'leftOut' | 'errors'> {
  const { search, found, written, alreadyKept, undeployedEffects } = outcome;
  const { deployed, fileValues } = outcome.origins;
  const { masker } = policy;
  const { keyOf, fieldOf } = namerOf(masker);
  const assignments = assignmentsOf(written.steps);
  const secrets = secretsOf(outcome);
  const fileAfterwards = assigned(fileValues, assignments);
  const withheldEdits = secrets.flatMap((one) => editsKeptBy(one, found));
  const known = valueParts([fileValues, search.defaults]);
  const given = valueParts(secrets.map(({ path }) => dig(deployed, ...path) ?? null));
  /** A value that is not written is not shown either: not in its edited field, nor wherever else the chart prints it. */
  function resultOf(effect: ObjectDiff): ObjectResult {
    const fields = fieldsEditedIn(withheldEdits, effect);
    const findings = effect.findings?.map((finding) => {
      const { path, from, to } = finding;
      const quotes = [...valueParts([from ?? null, to ?? null])].some((part) => given.has(part) && !known.has(part));
      if (!quotes && !fields.overlaps(path)) return finding;
      return { ...finding, from: maskedIfPresent(from), to: maskedIfPresent(to) };
    });
    return toObjectResult({ ...effect, findings }, release, { ...policy, ignore: [] });
  }
  // A list or text that was found still holds the file's own parts, so it does not count as replacing them.
  const isReplaced = ({ path }: Assignment) =>
    assignments.some(
      ({ path: at, value }) => isAtOrBelow(path, at) && !Array.isArray(value) && !String(value).includes('\n'),
    );
  const differing = assignmentsBetween(deployed, mergedValues(deployed, fileValues));
  const undeployed = differing.filter((one) => !isReplaced(one));
  const values = [...assignments, ...secrets].map((one) =>
    describeValue(one, assignments.includes(one), outcome, masker),
  );
  const setElsewhere = values.flatMap(({ key, action, fields }): UnkeptField[] =>
    action === 'remove-elsewhere' ? fields.map((field) => ({ ...field, reason: 'set-elsewhere', keys: [key] })) : [],
  );
  return {
    values,
    alreadyKept: distinct(
      [...search.edits.filter((edit) => !search.prover.start.open.has(edit)), ...alreadyKept].map(fieldOf),
    ),
    notKept: distinct([
      ...[...written.open].map((edit) => ({ ...fieldOf(edit), ...whyNotKept(edit, outcome, masker) })),
      ...setElsewhere,
    ]),
    alsoChanges: written.effects.map(resultOf),
    notDeployed: { keys: undeployed.map(keyOf), changes: undeployedEffects.ofFile.map(resultOf) },
    mayBeOverridden: differing.filter(({ path }) => dig(deployed, ...path) !== undefined).map(keyOf),
    chartChanges: undeployedEffects.ofChart.map(resultOf),
    notInFile: leavesIn(assigned(deployed, assignments))
      .filter(({ path }) => dig(fileAfterwards, ...path) === undefined)
      .map(keyOf),
  };
}

/** Names keys and fields for the result, with secrets masked. */
const namerOf = (masker: Masker) => ({
  keyOf: ({ path }: Assignment) => masker.knownSecrets(valueName(path)),
  fieldOf: (edit: Edit): EditedField => ({ object: edit.ref, path: masker.path(outermostNewElement(edit)) }),
});

const secretsOf = ({ found, withheld }: SearchOutcome) =>
  assignmentsOf(found.steps).filter((one) => withheld.secrets.has(one));

const maskedIfPresent = (value: Json | undefined) => (value === undefined ? undefined : MASK);

function describeValue(
  assignment: Assignment,
  isWritten: boolean,
  { found, withheld, origins }: SearchOutcome,
  masker: Masker,
): FoundValue {
  const { deployed, fileValues } = origins;
  const { keyOf, fieldOf } = namerOf(masker);
  const { path, value } = assignment;
  const key = keyOf(assignment);
  const fields = distinct(editsKeptBy(assignment, found).map(fieldOf));
  const inFile = dig(fileValues, ...path);
  const setElsewhere = (inFile === undefined && dig(deployed, ...path) !== undefined) || undefined;
  if (!isWritten)
    return {
      key,
      action: 'secret',
      flag: typeof value === 'string' ? '--set-file' : '--set-json',
      copiesOtherValues: withheld.copies.includes(assignment) || undefined,
      setElsewhere,
      fields,
    };
  const shown = (data: Json | undefined) => (data === undefined ? undefined : masker.value('', path, data));
  const replaces = jsonEqual(inFile, dig(deployed, ...path)) ? undefined : shown(inFile);
  const removal = inFile === undefined ? 'remove-elsewhere' : 'remove';
  const action = value === undefined ? removal : 'set';
  const hidesMap = (value === null && isObject(dig(deployed, ...path))) || undefined;
  return { key, action, value: shown(value), replaces, setElsewhere, hidesMap, fields };
}

function whyNotKept(edit: Edit, outcome: SearchOutcome, masker: Masker): Omit<UnkeptField, keyof EditedField> {
  const { search, found, withheld, conflicts, origins } = outcome;
  const { keyOf, fieldOf } = namerOf(masker);
  const mayBeSecret = (one: Assignment) =>
    withheld.isSecret(one, [edit]) || holdsSecret(one, [edit], {}, masker) || copiesOtherValues(one, [edit], origins);

  function shownValueOf([only, another]: Assignment[]): Json | undefined {
    if (!only || another || typeof only.value === 'object') return undefined;
    // A probe switches an empty text on with `true`.
    if (only.value === true && typeof dig(search.defaults, ...only.path) !== 'boolean') return undefined;
    return mayBeSecret(only) ? undefined : only.value;
  }

  const conflict = conflicts.get(edit);
  if (conflict) return { reason: 'not-deployed', keys: conflict.map(keyOf) };
  if (!found.open.has(edit))
    return {
      reason: 'secret',
      keys: secretsOf(outcome)
        .filter((one) => editsKeptBy(one, found).includes(edit))
        .map(keyOf),
    };
  const doubtful = search.needingChart.get(edit);
  if (doubtful) return { reason: 'needs-chart', keys: doubtful.map(keyOf) };
  const rejection = search.rejections.get(edit);
  if (rejection?.damage.every(({ shadows }) => shadows))
    return {
      reason: 'shadows',
      keys: rejection.assignments.map(keyOf),
      shadowed: rejection.damage.flatMap(({ shadows = [] }) => shadows.map((path) => keyOf({ path }))),
    };
  const users = (rejection?.damage ?? []).flatMap(({ ref, neededBy }) =>
    neededBy && identityOfRef(ref) === identityOfRef(edit.ref) ? [{ ref: neededBy }] : [],
  );
  if (rejection)
    return {
      reason: users.length > 0 ? 'still-needed' : 'side-effect',
      keys: rejection.assignments.map(keyOf),
      value: shownValueOf(rejection.assignments),
      affects: distinct((users.length > 0 ? users : rejection.damage.filter(({ shadows }) => !shadows)).map(fieldOf)),
    };
  const refusal = search.refusals.get(edit);
  if (!refusal) return { reason: search.unsearched.has(edit) ? 'search-limit' : 'no-value' };
  const { error } = refusal;
  const said = error instanceof HelmError ? error.reason : error.message;
  // A schema's error quotes the value.
  const quotesSecret = refusal.assignments.some(mayBeSecret);
  return {
    reason: 'refused',
    keys: refusal.assignments.map(keyOf),
    error: quotesSecret ? MASK : said,
  };
}

/** With no drift to keep, nothing is rendered, and only the keys are known in which the file differs from the release. */
export function describeDifferences(differing: Assignment[], deployed: JsonObject, { masker }: Policy) {
  const { keyOf } = namerOf(masker);
  return {
    notDeployed: { keys: differing.map(keyOf), changes: [] },
    mayBeOverridden: differing.filter(({ path }) => dig(deployed, ...path) !== undefined).map(keyOf),
  };
}

export function describeLeftovers(leftovers: (Edit & { revision: number })[], { masker }: Policy): LeftoverField[] {
  return distinct(leftovers.map((edit) => ({ ...namerOf(masker).fieldOf(edit), revision: edit.revision })));
}

/**
 * The edits that one value keeps. Where values were found together, each gets the fields that are named like its key.
 */
function editsKeptBy({ path }: Assignment, { steps, open }: Proof): Edit[] {
  const setting = steps.filter(({ assignments }) => assignments.some((one) => isAtOrBelow(one.path, path)));
  const kept = unique(setting.flatMap(({ edits }) => edits)).filter((edit) => !open.has(edit));
  const isNamesake = (step: PathStep, at: number, field: FieldPath) =>
    typeof step === 'string' ? at === field.length - 1 && step === path.at(-1) : step.keys?.name === path.at(-1);
  const namesakes = kept.filter(({ change }) => change?.path.some(isNamesake));
  return setting.some(({ assignments }) => assignments.length > 1) && namesakes.length > 0 ? namesakes : kept;
}

/** A new element of a list is named once, and not by each of its fields. */
function outermostNewElement({ change }: Edit): FieldPath {
  const { path = [], wholeAt = Number.POSITIVE_INFINITY } = change ?? {};
  const element = path.findIndex((step, at) => typeof step !== 'string' && at + 1 >= wholeAt);
  return element < 0 ? path : path.slice(0, element + 1);
}

function distinct<T extends EditedField>(fields: T[]): T[] {
  return [...indexBy(fields, ({ object, path }) => `${identityOfRef(object)} ${path}`).values()];
}
