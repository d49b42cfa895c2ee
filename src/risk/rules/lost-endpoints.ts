// Finds writes that lose the addresses of a Service without a selector. Only a selector would bring them back.
import { ENDPOINTS, SERVICES } from '../../cluster/resource.ts';
import { objectAt, valuesAlong } from '../../core/json.ts';
import { groupKind, type KubeObject, labelOf, refOf } from '../../manifest/object.ts';
import { deletedBy, type Effect } from '../effect.ts';
import { getAfterThePlan } from '../needs/graph.ts';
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

const ENDPOINTS_EMPTIED: Cause<{ related: KubeObject[] }> = {
  id: 'in-use',
  isSaved: () => true,
  message: ({ related }, wording) =>
    `it loses all its addresses, and ${wording.names(related)} has no selector, so that leads nowhere`,
};

const hasAddresses = (endpoints: KubeObject | undefined) =>
  ['subsets.addresses', 'subsets.notReadyAddresses', 'endpoints.addresses'].some(
    (path) => valuesAlong(endpoints, path).length > 0,
  );
const hasSelector = (service: KubeObject) => Object.keys(objectAt(service, 'spec', 'selector')).length > 0;

export function findLostEndpoints(context: RuleContext): Risk[] {
  return [...deletedWithService(context), ...emptied(context)];
}

function emptied(context: RuleContext): Risk[] {
  return context.effects.flatMap(({ before, after }) => {
    if (!before || !after || !hasAddresses(before) || hasAddresses(after)) return [];
    const name =
      groupKind(before) === ENDPOINTS.kind ? before.metadata.name : labelOf(before, 'kubernetes.io/service-name');
    if (!name) return [];
    const { found } = getAfterThePlan({ ...refOf(before), apiVersion: 'v1', kind: SERVICES.kind, name }, context);
    return found && !hasSelector(found) ? riskOf(ENDPOINTS_EMPTIED, before, { related: [found] }) : [];
  });
}

/** Kubernetes deletes a Service's Endpoints with it, without an owner reference. */
function deletedWithService({ effects, surroundings }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const service = deletedBy(effect);
    if (!service || groupKind(service) !== 'Service' || hasSelector(service)) return [];
    const { found } = surroundings.get({ ...refOf(service), kind: ENDPOINTS.kind });
    if (!found || !hasAddresses(found) || hasAddresses(surroundings.listingsOf(found).at(-1)?.object)) return [];
    return riskOf(ENDPOINTS_DELETED, service, { effect, related: [found] });
  });
}
