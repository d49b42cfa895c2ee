// The result of a search for values: masked, and in the shape that `-o json` prints.
import { type ObjectDiff, type Policy, toObjectResult } from '../compare/policy.ts';
import type { ObjectResult } from '../compare/result.ts';
import { indexBy, unique } from '../core/collections.ts';
import { dig, isObject, type Json, type JsonObject, jsonEqual } from '../core/json.ts';
import { HelmError } from '../helm/failure.ts';
import type { FieldPath, PathStep } from '../manifest/field-path.ts';
import { identityOfRef, type ObjectRef } from '../manifest/object.ts';
import { MASK } from '../secrets/masker.ts';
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
import { assignmentsOf, type Proof, type ValueSearch } from './search.ts';
import { copiesOtherValues, holdsSecret, valueParts } from './secret-values.ts';
import { fieldsEditedIn } from './undeployed.ts';

/** `path` is empty for a whole object. */
export interface EditedField {
  object: ObjectRef;
  path: string;
}

export interface FoundValue {
  /** As `--set` spells it. */
  key: string;
  /** `remove-elsewhere`: the key has to go, and the file does not set it. A `secret` is neither shown nor written. */
  action: 'set' | 'remove' | 'remove-elsewhere' | 'secret';
  value?: Json;
  /** What the file said, where that was not yet deployed. */
  replaces?: Json;
  /** For a secret: the flag that passes it. */
  flag?: '--set-file' | '--set-json';
  /** For a secret: it counts as one because it holds what another file or flag gave the release. */
  copiesOtherValues?: true;
  /** The release has this key from other values, which override the file if they come after it. */
  setElsewhere?: true;
  /** A null for a whole map, which also hides the keys that other values add to it. */
  hidesMap?: true;
  fields: EditedField[];
}

export interface UnkeptField extends EditedField {
  /**
   * `not-deployed`: the value would overwrite what the file holds and the release does not have yet. `set-elsewhere`: a key
   * has to go, and other values than the file's set it.
   */
  reason:
    | 'no-value'
    | 'secret'
    | 'refused'
    | 'side-effect'
    | 'search-limit'
    | 'not-deployed'
    | 'needs-chart'
    | 'set-elsewhere';
  /** The values that were tried. Absent for `no-value` and `search-limit`. */
  keys?: string[];
  /** For `side-effect` with one key: its value, unless that is a list, a map or may be secret, or any text would do. */
  value?: Json;
  /** For `refused`: what Helm said. */
  error?: string;
  /** For `side-effect`: the live fields that those values would remove or change. */
  affects?: EditedField[];
}

export interface LeftoverField extends EditedField {
  revision: number;
}

export interface KeptDrift {
  name: string;
  namespace: string;
  values: FoundValue[];
  /** What the chart renders as it is live with no further value. */
  alreadyKept: EditedField[];
  notKept: UnkeptField[];
  alsoChanges: ObjectResult[];
  /** The release's values that the file lacks, and that an upgrade with the file alone would drop. */
  notInFile: string[];
  /** The file's values that the release does not have yet, and what an upgrade with them changes. */
  notDeployed: { keys: string[]; changes: ObjectResult[] };
  /** The keys for which the release and the file have different values: not deployed yet, or overridden by later ones. */
  mayBeOverridden: string[];
  /** What the chart that was named changes by itself, where it is not the deployed one. */
  chartChanges: ObjectResult[];
  /** Drift that a failed or unfinished revision left. It is kept only where `--only` names it. */
  leftOut: LeftoverField[];
  /** What the chart in the record cannot tell, and the file's aliases that become copies. */
  notes: string[];
  /** What could not be checked. */
  errors: string[];
}

export const NOTHING_TO_KEEP = {
  values: [],
  alreadyKept: [],
  notKept: [],
  alsoChanges: [],
  notInFile: [],
  notDeployed: { keys: [], changes: [] },
  mayBeOverridden: [],
  chartChanges: [],
  notes: [],
};

interface Searched {
  search: ValueSearch;
  found: Proof;
  /** The part of `found` that holds no secret. */
  written: Proof;
  secrets: Assignment[];
  /** Those that would copy other values into the file. */
  copies: Assignment[];
  conflicts: Map<Edit, Assignment[]>;
  /** The edits that the file holds among other changes of the same field. */
  alreadyKept: Edit[];
  isSecret(assignment: Assignment, edits: Edit[]): boolean;
  deployed: JsonObject;
  fileValues: JsonObject;
  undeployedEffects: { ofFile: ObjectDiff[]; ofChart: ObjectDiff[] };
}

export function describeOutcome(
  {
    search,
    found,
    written,
    secrets,
    copies,
    conflicts,
    alreadyKept,
    isSecret,
    deployed,
    fileValues,
    undeployedEffects,
  }: Searched,
  release: string,
  policy: Policy,
): Omit<KeptDrift, 'name' | 'namespace' | 'notes' | 'leftOut' | 'errors'> {
  const { masker } = policy;
  const keyOf = ({ path }: Assignment) => masker.knownSecrets(valueName(path));
  const fieldOf = (edit: Edit): EditedField => ({ object: edit.ref, path: masker.path(outermostNewElement(edit)) });
  const assignments = assignmentsOf(written.steps);

  function describeValue(assignment: Assignment): FoundValue {
    const { path, value } = assignment;
    const [key, fields] = [keyOf(assignment), distinct(editsKeptBy(assignment, found).map(fieldOf))];
    const inFile = dig(fileValues, ...path);
    const setElsewhere = (inFile === undefined && dig(deployed, ...path) !== undefined) || undefined;
    if (!assignments.includes(assignment))
      return {
        key,
        action: 'secret',
        flag: typeof value === 'string' ? '--set-file' : '--set-json',
        copiesOtherValues: copies.includes(assignment) || undefined,
        setElsewhere,
        fields,
      };
    const shown = (data: Json | undefined) => (data === undefined ? undefined : masker.value('', path, data));
    const replaces = jsonEqual(inFile, dig(deployed, ...path)) ? undefined : shown(inFile);
    const action = value !== undefined ? 'set' : inFile === undefined ? 'remove-elsewhere' : 'remove';
    const hidesMap = (value === null && isObject(dig(deployed, ...path))) || undefined;
    return { key, action, value: shown(value), replaces, setElsewhere, hidesMap, fields };
  }

  function shownValueOf([only, another]: Assignment[], edit: Edit): Json | undefined {
    if (!only || another || typeof only.value === 'object') return undefined;
    // A probe switches an empty text on with `true`.
    if (only.value === true && typeof dig(search.defaults, ...only.path) !== 'boolean') return undefined;
    return mayBeSecret(only, edit) ? undefined : only.value;
  }

  const mayBeSecret = (one: Assignment, edit: Edit) =>
    isSecret(one, [edit]) ||
    holdsSecret(one, [edit], {}, masker) ||
    copiesOtherValues(one, [edit], { deployed, fileValues, defaults: search.defaults });

  function whyNot(edit: Edit): Omit<UnkeptField, keyof EditedField> {
    const refusal = search.refusals.get(edit);
    const conflict = conflicts.get(edit);
    if (conflict) return { reason: 'not-deployed', keys: conflict.map(keyOf) };
    if (!found.open.has(edit))
      return { reason: 'secret', keys: secrets.filter((one) => editsKeptBy(one, found).includes(edit)).map(keyOf) };
    const doubtful = search.needingChart.get(edit);
    if (doubtful) return { reason: 'needs-chart', keys: doubtful.map(keyOf) };
    const rejection = search.rejections.get(edit);
    if (rejection)
      return {
        reason: 'side-effect',
        keys: rejection.assignments.map(keyOf),
        value: shownValueOf(rejection.assignments, edit),
        affects: distinct(rejection.damage.map(fieldOf)),
      };
    if (!refusal) return { reason: search.unsearched.has(edit) ? 'search-limit' : 'no-value' };
    const { error } = refusal;
    // A schema's error quotes the value.
    const quotesSecret = refusal.assignments.some((one) => mayBeSecret(one, edit));
    return {
      reason: 'refused',
      keys: refusal.assignments.map(keyOf),
      error: quotesSecret ? MASK : error instanceof HelmError ? error.reason : error.message,
    };
  }

  const fileAfterwards = assigned(fileValues, assignments);
  const withheld = secrets.flatMap((one) => editsKeptBy(one, found));
  const known = valueParts([fileValues, search.defaults]);
  const given = valueParts(secrets.map(({ path }) => dig(deployed, ...path) ?? null));
  /** A value that is not written is not shown either: not in its edited field, nor wherever else the chart prints it. */
  function resultOf(effect: ObjectDiff): ObjectResult {
    const fields = fieldsEditedIn(withheld, effect);
    const findings = effect.findings?.map((finding) => {
      const { path, from, to } = finding;
      const quotes = [...valueParts([from ?? null, to ?? null])].some((part) => given.has(part) && !known.has(part));
      if (!quotes && !fields.overlaps(path)) return finding;
      return { ...finding, from: from === undefined ? from : MASK, to: to === undefined ? to : MASK };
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
  const values = [...assignments, ...secrets].map(describeValue);
  const setElsewhere = values.flatMap(({ key, action, fields }): UnkeptField[] =>
    action === 'remove-elsewhere' ? fields.map((field) => ({ ...field, reason: 'set-elsewhere', keys: [key] })) : [],
  );
  return {
    values,
    alreadyKept: distinct(
      [...search.edits.filter((edit) => !search.start.open.has(edit)), ...alreadyKept].map(fieldOf),
    ),
    notKept: distinct([...[...written.open].map((edit) => ({ ...fieldOf(edit), ...whyNot(edit) })), ...setElsewhere]),
    alsoChanges: written.effects.map(resultOf),
    notDeployed: { keys: undeployed.map(keyOf), changes: undeployedEffects.ofFile.map(resultOf) },
    mayBeOverridden: differing.filter(({ path }) => dig(deployed, ...path) !== undefined).map(keyOf),
    chartChanges: undeployedEffects.ofChart.map(resultOf),
    notInFile: leavesIn(assigned(deployed, assignments))
      .filter(({ path }) => dig(fileAfterwards, ...path) === undefined)
      .map(keyOf),
  };
}

/** With no drift to keep, nothing is rendered, and only the keys are known in which the file differs from the release. */
export function describeDifferences(differing: Assignment[], deployed: JsonObject, { masker }: Policy) {
  const keysOf = (some: Assignment[]) => some.map(({ path }) => masker.knownSecrets(valueName(path)));
  return {
    notDeployed: { keys: keysOf(differing), changes: [] },
    mayBeOverridden: keysOf(differing.filter(({ path }) => dig(deployed, ...path) !== undefined)),
  };
}

export function describeLeftovers(leftovers: (Edit & { revision: number })[], { masker }: Policy): LeftoverField[] {
  return distinct(
    leftovers.map((edit) => ({
      object: edit.ref,
      path: masker.path(outermostNewElement(edit)),
      revision: edit.revision,
    })),
  );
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
