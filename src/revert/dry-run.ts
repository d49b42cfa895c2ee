// Tries each write of a revert before any is made.
import { ApiError } from '../cluster/api-error.ts';
import type { Cluster } from '../cluster/cluster.ts';
import type { Present } from '../cluster/resource.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { isCrd, isNamespace } from '../manifest/kinds.ts';
import { problemFrom } from '../plan/rejections.ts';
import type { DeleteStep, Step } from '../plan/steps.ts';
import { dryRun, tryDeletion } from '../plan/writes.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { RevertPlan } from './model.ts';

/** An object whose change the server calls immutable stays. Any other refusal is a problem. */
export async function triedOut<Plan extends Omit<RevertPlan, 'release'>>(
  { cluster, masker }: Snapshot,
  plan: Plan,
): Promise<Plan> {
  const coming = plan.reversals.filter(({ action }) => action === 'create').map(({ diff }) => diff.ref);
  const verdicts = await Promise.all(
    plan.reversals.map(async (reversal) => {
      const refusal = await orUserError(tryStep(cluster, reversal.steps[0] as Step));
      if (!isUserError(refusal)) return { reversal };
      if (!(refusal instanceof ApiError)) throw refusal;
      // Its namespace, CRD or account comes back in the same run.
      const awaitsSibling =
        refusal.status === 404
          ? coming.some((ref) => isCrd(ref) || isNamespace(ref))
          : coming.some(({ name }) => refusal.message.includes(`"${name}" not found`));
      if (awaitsSibling && reversal.action === 'create') return { reversal };
      const { kind, apiVersion, name, namespace } = reversal.diff.ref;
      return {
        problem: problemFrom(
          refusal,
          { object: { apiVersion, kind, metadata: { name, namespace } }, live: reversal.live },
          masker,
        ),
      };
    }),
  );
  const problems = verdicts.flatMap(({ problem }) => problem ?? []);
  return {
    ...plan,
    reversals: verdicts.flatMap(({ reversal }) => reversal ?? []),
    stays: [
      ...plan.stays,
      ...problems.flatMap(({ id, object, message }) => (id === 'immutable' && object ? { object, message } : [])),
    ],
    problems: [
      ...plan.problems,
      ...problems
        .filter(({ id }) => id !== 'immutable')
        .map((problem) => ({ ...problem, remedy: 'mend that, or leave the object out with --only or --ignore' })),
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
