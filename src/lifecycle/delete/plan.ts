// Works out, by reading alone, all that deleting some releases would do.
import { unique } from '../../core/collections.ts';
import { groupKind, identityOf } from '../../manifest/object.ts';
import type { Release } from '../../release/model.ts';
import { doomedBy, planContents } from './bystanders.ts';
import { planClaims } from './claims.ts';
import { readHistory } from './history.ts';
import { takeInventory } from './inventory.ts';
import { type Context, isCrd, isNamespace, isStorage, type Plan } from './model.ts';
import { kindDefinedBy } from './presence.ts';
import { planSweeps } from './sweep.ts';

export interface Subject {
  context: Context;
  /** One for each set of records. */
  releases: Release[];
}

/** In the order in which they can be carried out. What one of them deletes is no bystander to another. */
export async function planDeletes(subjects: Subject[]): Promise<Plan[]> {
  const plans = await Promise.all(subjects.map(planOwnObjects));
  for (const [index, plan] of plans.entries()) {
    await planContents((subjects[index] as Subject).context, plan, plans);
    const claims = [...plan.targets.flatMap(({ live }) => (live && isStorage(live) ? [live] : [])), ...plan.claims];
    plan.claims = [...new Map(claims.map((claim) => [identityOf(claim), claim])).values()];
    plan.warnings = unique(plan.warnings);
  }
  return dependantsFirst(plans);
}

async function planOwnObjects({ context, releases }: Subject): Promise<Plan> {
  const history = await readHistory(context, releases);
  const plan: Plan = {
    release: context.release,
    history,
    targets: [],
    staying: [],
    claims: [],
    refusals: [],
    warnings: [],
  };
  for (const { record, problem } of history.unreadable) {
    // The upgrade that superseded a revision also removed what it dropped.
    if (record.status === 'superseded' && history.revisions.length > 0) plan.warnings.push(problem);
    else if (context.options.ignoreUnreadable) plan.warnings.push(`${problem}; objects that only it lists stay behind`);
    else
      plan.refusals.push(
        `${problem}, so its objects are unknown; --ignore-unreadable deletes the record and leaves them`,
      );
  }
  const recordsCrds = history.revisions.some(({ written }) => written.some(({ origin }) => origin === 'crds'));
  if (context.options.optIns.has('crds') && !recordsCrds) {
    plan.warnings.push("--delete-crds deletes nothing: the record has no crds/, and Helm does not record a subchart's");
  }
  await takeInventory(context, plan);
  await planClaims(context, plan, doomedBy(context, [plan]));
  await planSweeps(context, plan);
  return plan;
}

/** Whether `user` has resources of a kind that `provider` defines, or lives in a namespace that it deletes. */
export function dependsOn(user: Plan, provider: Plan): boolean {
  if (user === provider) return false;
  const kinds = [...provider.targets, ...provider.staying]
    .map(({ object }) => object)
    .filter(isCrd)
    .map(kindDefinedBy);
  const namespaces = provider.targets
    .filter(({ object }) => isNamespace(object))
    .map(({ object }) => object.metadata.name);
  const objects = user.targets.filter(({ origin }) => origin === 'manifest').map(({ object }) => object);
  return (
    namespaces.includes(user.release.namespace) ||
    objects.some((object) => kinds.includes(groupKind(object)) || namespaces.includes(object.metadata.namespace ?? ''))
  );
}

function dependantsFirst(plans: Plan[]): Plan[] {
  if (plans.length <= 1) return plans;
  // In a cycle, the order given decides.
  const next = plans.find((plan) => !plans.some((other) => dependsOn(other, plan))) ?? (plans[0] as Plan);
  return [next, ...dependantsFirst(plans.filter((plan) => plan !== next))];
}
