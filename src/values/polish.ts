import { isUserError } from '../core/errors.ts';
import { dig, type Json, type JsonObject } from '../core/json.ts';
import type { Assignment } from './assignments.ts';
import type { Edit } from './edits.ts';
import { nullsFor } from './nulls.ts';
import { assignmentsOf, MOST_HELM_RUNS, type Proof, type Prover } from './proof.ts';
import type { Template } from './reads/chart-reads.ts';
import type { TemplateReads } from './template-reads.ts';

/** With each value in the type of its default, where that renders the same. */
export async function withTypesOfDefaults(prover: Prover, defaults: JsonObject, found: Proof): Promise<Proof> {
  let proof = found;
  for (const one of assignmentsOf(found.steps)) {
    const value = inTypeOf(dig(defaults, ...one.path), one.value);
    if (value === one.value) continue;
    const retyped = (other: Assignment) => (other === one ? { ...one, value } : other);
    const next = await prover.prove(
      proof.steps.map((step) => ({ ...step, assignments: step.assignments.map(retyped) })),
    );
    if (!isUserError(next) && prover.rendersAlike(proof, next)) proof = next;
  }
  return proof;
}

/** With a null for each key that is taken out, where that renders the same: another file may set the key too. */
export async function withNulls(prover: Prover, found: Proof): Promise<Proof> {
  let proof = found;
  for (const step of found.steps) {
    for (const removal of step.assignments.filter(({ value }) => value === undefined)) {
      for (const nulled of nullsFor(removal.path, prover.valuesAfter(proof.steps))) {
        if (prover.runs > MOST_HELM_RUNS || !assignmentsOf(proof.steps).includes(removal)) break;
        const next = await prover.prove([...proof.steps, { ...step, assignments: [nulled] }]);
        if (!isUserError(next) && prover.rendersAlike(proof, next)) proof = next;
      }
    }
  }
  return proof;
}

/** Drops a step that only came closer to an edit which in the end is not kept, or whose work a later one does. */
export async function withoutNeedlessSteps(prover: Prover, reads: TemplateReads, found: Proof): Promise<Proof> {
  let proof = found;
  for (const step of found.steps.toReversed()) {
    const serves = step.edits.filter((edit) => !proof.open.has(edit));
    const isShared = (edit: Edit) => proof.steps.some((other) => other !== step && other.edits.includes(edit));
    const template = reads.template(step.template) as Template;
    const mayBeSuperseded = proof.steps
      .slice(proof.steps.indexOf(step))
      .some((later) => later.template !== step.template && reads.readsAny(template, later.assignments));
    if (!serves.every(isShared) && !mayBeSuperseded) continue;
    const without = await prover.prove(proof.steps.filter((other) => other !== step));
    if (isUserError(without) || without.damage.length > 0) continue;
    if ([...without.open].every((edit) => proof.open.has(edit))) proof = without;
  }
  return proof;
}

/** An empty text as a default stands for no value, and so has no type. */
function inTypeOf(like: Json | undefined, value: Json | undefined): Json | undefined {
  if (value === undefined || typeof value === 'object') return value;
  const spellings = [String(value), Number(value), String(value) === 'true'];
  return spellings.find((one) => like !== '' && typeof one === typeof like && String(one) === String(value)) ?? value;
}
