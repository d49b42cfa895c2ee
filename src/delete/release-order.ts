// Of several releases, one that uses another's CRD or Namespace goes first.
import { groupBy, unique } from '../core/collections.ts';
import { isCrd, isNamespace, kindDefinedBy } from '../manifest/kinds.ts';
import { groupKind, nameOf } from '../manifest/object.ts';
import type { DeletePlan } from './plan.ts';

/** For each plan, the others that have resources of a kind that it defines, or live in a namespace that it deletes. */
export function usersOfEach(plans: DeletePlan[]): Map<DeletePlan, DeletePlan[]> {
  const needs = plans.flatMap((plan) => {
    const objects = plan.going.filter(({ origin }) => origin === 'manifest').map(({ object }) => object);
    const namespaces = [plan.inventory.release.namespace, ...objects.map(({ metadata }) => metadata.namespace)];
    return unique([...objects.map(groupKind), ...namespaces.map((name) => `Namespace/${name}`)]).map((need) => ({
      need,
      plan,
    }));
  });
  const byNeed = groupBy(needs, ({ need }) => need);
  return new Map(
    plans.map((provider) => {
      const kinds = [...provider.inventory.candidates.values()]
        .filter(({ object }) => isCrd(object))
        .map(({ object }) => kindDefinedBy(object));
      const namespaces = provider.going.filter(({ object }) => isNamespace(object)).map(({ object }) => nameOf(object));
      const users = [...kinds, ...namespaces].flatMap((provided) => byNeed.get(provided) ?? []).map(({ plan }) => plan);
      return [provider, unique(users).filter((user) => user !== provider)];
    }),
  );
}

/** In a cycle, the order given decides. */
export function usersFirst(users: Map<DeletePlan, DeletePlan[]>): DeletePlan[] {
  const [seen, ordered] = [new Set<DeletePlan>(), [] as DeletePlan[]];
  function visit(plan: DeletePlan): void {
    if (seen.has(plan)) return;
    seen.add(plan);
    users.get(plan)?.forEach(visit);
    ordered.push(plan);
  }
  for (const plan of users.keys()) visit(plan);
  return ordered;
}
