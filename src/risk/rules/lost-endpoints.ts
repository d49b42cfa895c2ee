// Kubernetes deletes a Service's Endpoints with it, without an owner reference. Only a selector would bring them back.
import { ENDPOINTS } from '../../cluster/resource.ts';
import { listAt, objectAt } from '../../core/json.ts';
import { groupKind, type KubeObject, refOf } from '../../manifest/object.ts';
import { deletedBy, type Effect } from '../effect.ts';
import { type Cause, type Risk, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { NEEDS_ALLOW_DATA_LOSS } from './deleted-data.ts';

const ENDPOINTS_DELETED: Cause<{ effect: Effect; related: KubeObject[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  // A Service that goes for good needs no addresses. One that is made anew would lead nowhere.
  ruling: ({ effect }) => (effect.action === 'recreate' ? undefined : 'warning'),
  savedWithIt: ({ related }) => related,
  message: ({ related }, wording) =>
    `it has no selector, and deleting it also deletes ${wording.names(related)}, whose addresses no record holds`,
  remedy: ({ effect: { action, hook } }) =>
    action === 'recreate' && !hook ? 'to keep them, leave out --recreate' : undefined,
};

const hasAddresses = (endpoints: KubeObject | undefined) => listAt(endpoints, 'subsets').length > 0;

export function findLostEndpoints({ effects, surroundings }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const service = deletedBy(effect);
    if (!service || groupKind(service) !== 'Service') return [];
    if (Object.keys(objectAt(service, 'spec', 'selector')).length > 0) return [];
    const { found } = surroundings.get({ ...refOf(service), kind: ENDPOINTS.kind });
    if (!found || !hasAddresses(found) || hasAddresses(surroundings.listingsOf(found).at(-1)?.object)) return [];
    return riskOf(ENDPOINTS_DELETED, service, { effect, related: [found] });
  });
}
