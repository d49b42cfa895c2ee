// Keeps what the file holds and the release does not have yet. The search aims at the live objects, which lack it, so
// its answer would undo it.
import { isUserError } from '../core/errors.ts';
import { dig, isObject, isZero, type Json, jsonEqual } from '../core/json.ts';
import { fieldAt, PathSet } from '../manifest/field-path.ts';
import { identityOfRef } from '../manifest/object.ts';
import type { Masker } from '../secrets/masker.ts';
import { type Assignment, isAtOrBelow, mergedValues, type ValuePath } from './assignments.ts';
import { type Edit, widenedToList } from './edits.ts';
import { deletesObject } from './effects.ts';
import { assignmentsOf, type Proof, type SearchStep } from './proof.ts';
import type { ValueSearch } from './search.ts';
import type { ValueOrigins } from './secret-values.ts';
import { mergedThreeWays } from './three-way.ts';

/** What to write for `found`, so that the file loses nothing that is not deployed. Nothing, where the two conflict. */
export function besideUndeployed(found: Assignment, origins: ValueOrigins, masker: Masker): Assignment | undefined {
  const { fileValues, deployed, defaults } = origins;
  // A key below a scalar, a list or a null takes its place.
  const depth = found.path.findIndex((_, at) => !isObject(dig(fileValues, ...found.path.slice(0, at + 1))));
  const path = depth < 0 ? found.path : found.path.slice(0, depth + 1);
  if (dig(fileValues, ...path) === undefined) return found;
  const released = mergedValues(defaults, deployed);
  const [base, ours] = [released, mergedValues(released, fileValues)].map((values) => dig(values, ...path));
  if (jsonEqual(base, ours) || (ours === null && isZero(base))) return found;
  if (path.length < found.path.length) return undefined;
  const merged = mergedThreeWays(base, ours, found.value);
  if (merged) return jsonEqual(merged.value, found.value) ? found : { path, value: merged.value };
  // The report shows a scalar that is replaced, unless it is masked.
  const isScalar = ours === null || (typeof ours !== 'object' && !String(ours).includes('\n'));
  return isScalar && masker.value('', path, ours ?? null) === ours ? found : undefined;
}

export interface MergedProof {
  proof: Proof;
  /** The edits that are given up, each with the values that would have overwritten something. */
  conflicts: Map<Edit, Assignment[]>;
  /** The edits that the file turns out to hold already, among its other changes. */
  alreadyKept: Edit[];
}

/** `found` with the file's undeployed values merged in, and without the values for which that fails. */
export async function keepingUndeployed(
  search: ValueSearch,
  found: Proof,
  origins: ValueOrigins,
  masker: Masker,
): Promise<MergedProof> {
  const { deployed, fileValues } = origins;
  const inFile = (path: ValuePath): Assignment => ({ path, value: dig(mergedValues(deployed, fileValues), ...path) });
  const inRelease = (path: ValuePath): Assignment => ({ path, value: dig(deployed, ...path) });
  const conflicts = new Map<Edit, Assignment[]>();
  for (let proof = found; ; ) {
    const merges = new Map<Assignment, Assignment>();
    const lost: Assignment[] = [];
    for (const one of assignmentsOf(proof.steps)) {
      const isUndeployed = !jsonEqual(inFile(one.path).value, inRelease(one.path).value);
      const onlyUndoes = isUndeployed && (await keepsAsMuch(search, proof, inRelease(one.path)));
      const merged = onlyUndoes ? inFile(one.path) : besideUndeployed(one, origins, masker);
      if (!merged) lost.push(one);
      else if (merged !== one) merges.set(one, merged);
    }
    if (lost.length === 0) {
      if (merges.size === 0) return { proof, conflicts, alreadyKept: [] };
      const paths = [...merges.keys()].map(({ path }) => path);
      const idle = [...merges.values()].filter(({ path, value }) => jsonEqual(value, inFile(path).value));
      const steps = without(
        proof.steps.map((step) => ({ ...step, assignments: step.assignments.map((one) => merges.get(one) ?? one) })),
        idle,
      );
      const merged = await provedMerge(search, proof, steps, [paths.map(inRelease), paths.map(inFile)]);
      if (merged) {
        const served = new Set(steps.flatMap(({ edits }) => edits));
        const edits = proof.steps.flatMap((step) => step.edits);
        return {
          proof: merged,
          conflicts,
          alreadyKept: edits.filter((one) => !served.has(one) && !proof.open.has(one)),
        };
      }
      lost.push(...merges.keys());
    }
    for (const { assignments, edits } of proof.steps) {
      const given = assignments.filter((one) => lost.includes(one));
      if (given.length > 0) for (const edit of edits) conflicts.set(edit, given);
    }
    const overwriting = proof.steps.flatMap(({ assignments }) => assignments.filter((one) => isAmong(one, lost)));
    proof = await search.without(new Set(overwriting), proof);
  }
}

const isAmong = ({ path }: Assignment, others: Assignment[]) => others.some((one) => isAtOrBelow(path, one.path));

function without(steps: SearchStep[], left: Assignment[]): SearchStep[] {
  return steps
    .map((step) => ({ ...step, assignments: step.assignments.filter((one) => !isAmong(one, left)) }))
    .filter(({ assignments }) => assignments.length > 0);
}

const proveWith = (search: ValueSearch, { steps }: Proof, assignments: Assignment[]) =>
  search.prover.prove([...steps, { template: '', assignments, edits: [] }]);

async function keepsAsMuch(search: ValueSearch, proof: Proof, assignment: Assignment): Promise<boolean> {
  const other = await proveWith(search, proof, [assignment]);
  return !isUserError(other) && [...other.open].every((edit) => proof.open.has(edit));
}

/**
 * A field that has both an edit and an undeployed change cannot equal the live one. It has to be the merge of what the
 * release's values, the file's and the found ones make of it.
 */
async function provedMerge(
  search: ValueSearch,
  found: Proof,
  steps: SearchStep[],
  [released, inFile]: [Assignment[], Assignment[]],
): Promise<Proof | undefined> {
  const [merged, base, ours] = await Promise.all([
    search.prover.prove(steps),
    proveWith(search, found, released),
    proveWith(search, found, inFile),
  ]);
  if (isUserError(merged) || isUserError(base) || isUserError(ours)) return undefined;
  if (merged.damage.length > 0 || merged.effects.some(deletesObject)) return undefined;
  const shared = [...merged.open].filter((edit) => !found.open.has(edit));
  const isMerged = (edit: Edit) => {
    const identity = search.identityOf(edit);
    const [was, file, live, now] = [base, ours, found, merged].map(({ render }) =>
      fieldIn(render.get(identity)?.object, edit),
    );
    const expected = mergedThreeWays(was, file, live);
    return expected !== undefined && jsonEqual(expected.value, now);
  };
  if (!shared.every(isMerged)) return undefined;
  // What else differs in those fields is the file's doing, and is reported as that.
  const effects = merged.effects.flatMap((effect) => {
    const fields = fieldsEditedIn(shared, effect);
    const findings = effect.findings?.filter(({ path }) => !fields.overlaps(path));
    return findings?.length === 0 ? [] : [{ ...effect, findings }];
  });
  return { ...merged, effects, open: new Set([...merged.open].filter((edit) => found.open.has(edit))) };
}

/** The fields of one object that these edits are in. */
export function fieldsEditedIn(edits: Edit[], { ref }: Pick<Edit, 'ref'>): PathSet {
  const inObject = edits.filter((edit) => identityOfRef(edit.ref) === identityOfRef(ref));
  return new PathSet(inObject.flatMap(({ change }) => (change ? widenedToList(change) : [])));
}

const fieldIn = (object: Json | undefined, { change }: Edit) =>
  fieldAt(object, change ? widenedToList(change).path : []);
