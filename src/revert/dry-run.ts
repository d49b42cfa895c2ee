// Tries each write of a revert before any is made.

import { ApiError } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Present } from '../cluster/resource.ts';
import { indexBy } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import { identityOfRef } from '../manifest/object.ts';
import { isPlainlyInvalid, problemFrom } from '../plan/rejections.ts';
import type { DeleteStep, Problem, Step } from '../plan/steps.ts';
import { dryRun, tryDeletion } from '../plan/writes.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { RevertFacts } from './facts.ts';
import type { Remainder, Reversal, RevertOptions, RevertPlan } from './model.ts';
import { planRevert } from './plan.ts';

type Writes = Omit<RevertPlan, 'release'>;

interface Refusal {
  reversal: Reversal;
  problem: Problem;
  /** The server stores no such change, whoever asks: an immutable field, or one that moves only one way. */
  isFinal: boolean;
  /** As the server writes them: `spec.containers[0].image`. */
  fields: string[];
}

/** An object whose change the server will not store stays. Any other refusal is a problem. */
export async function triedOut<Plan extends Writes>(snapshot: Snapshot, plan: Plan): Promise<Plan> {
  return withoutRefused(plan, await refusalsOf(snapshot, plan));
}

/** Where the server refuses some fields of an object, the rest of its drift is still reverted. */
export async function planTriedRevert(
  snapshot: Snapshot,
  facts: RevertFacts,
  options: RevertOptions,
): Promise<RevertPlan> {
  const plan = planRevert(facts, options);
  const refusals = await refusalsOf(snapshot, plan);
  const partial = refusals.filter(
    ({ reversal: { diff }, isFinal, fields }) =>
      isFinal &&
      diff.findings?.some(({ path }) => !isAmong(path, fields)) &&
      diff.findings.some(({ path }) => isAmong(path, fields)),
  );
  if (partial.length === 0) return withoutRefused(plan, refusals);

  const refused = indexBy(partial, ({ reversal }) => identityOfRef(reversal.diff.ref));
  const entries = facts.entries.map((entry) => {
    const { chosen } = entry;
    const fields = chosen && refused.get(identityOfRef(chosen.ref))?.fields;
    if (!fields) return entry;
    return { ...entry, chosen: { ...chosen, findings: chosen.findings?.filter(({ path }) => !isAmong(path, fields)) } };
  });
  const rest = await triedOut(snapshot, planRevert({ ...facts, entries }, options));
  return { ...rest, stays: [...rest.stays, ...partial.map(remainderOf)] };
}

function isAmong(path: FieldPath, fields: string[]): boolean {
  const names = `${path.filter((step) => typeof step === 'string').join('.')}.`;
  return fields.some((field) => {
    const refused = `${field.replace(/\[\d+\]/g, '').replace(/\[(.*?)\]/g, '.$1')}.`;
    return names.startsWith(refused) || refused.startsWith(names);
  });
}

async function refusalsOf({ cluster, masker }: Snapshot, { reversals }: Writes): Promise<Refusal[]> {
  const coming = reversals.filter(({ action }) => action === 'create').map(({ diff }) => diff.ref);
  const refusals = reversals.map(async (reversal): Promise<Refusal[]> => {
    const refusal = await orUserError(tryStep(cluster, reversal.steps[0] as Step));
    if (!isUserError(refusal)) return [];
    if (!(refusal instanceof ApiError)) throw refusal;
    // Its namespace, CRD or account comes back in the same run.
    const awaitsSibling =
      refusal.status === 404
        ? coming.some((ref) => isCrd(ref) || isNamespace(ref))
        : coming.some(({ name }) => refusal.message.includes(`"${name}" not found`));
    if (awaitsSibling && reversal.action === 'create') return [];
    const { kind, apiVersion, name, namespace } = reversal.diff.ref;
    const object = { apiVersion, kind, metadata: { name, namespace } };
    const problem = problemFrom(refusal, { object, live: reversal.live }, masker);
    const isFinal = problem.id === 'immutable' || isPlainlyInvalid(refusal);
    return [{ reversal, problem, isFinal, fields: refusal.causes.map(({ field }) => field) }];
  });
  return (await Promise.all(refusals)).flat();
}

const remainderOf = ({ reversal, problem }: Refusal): Remainder => ({
  object: reversal.diff.ref,
  message: problem.message,
});

function withoutRefused<Plan extends Writes>(plan: Plan, refusals: Refusal[]): Plan {
  const refused = new Set(refusals.map(({ reversal }) => reversal));
  const remedy = 'mend that, or leave the object out with --only or --ignore';
  return {
    ...plan,
    reversals: plan.reversals.filter((reversal) => !refused.has(reversal)),
    stays: [...plan.stays, ...refusals.filter(({ isFinal }) => isFinal).map(remainderOf)],
    problems: [
      ...plan.problems,
      ...refusals.flatMap(({ isFinal, problem }) => (isFinal ? [] : { ...problem, remedy })),
    ],
  };
}

function tryStep(cluster: Cluster, step: Step): Promise<unknown> {
  if (step.action === 'create') return dryRun(cluster, step);
  if (step.action === 'patch-as-seen') return dryRun(cluster, { ...step, action: 'patch' });
  if (step.action === 'hand-over')
    return dryRun(cluster, { action: 'patch', resource: step.resource, object: step.recorded, patch: {} });
  return Promise.all((step as DeleteStep).deletions.map((deletion) => tryDeletion(cluster, deletion as Present)));
}
