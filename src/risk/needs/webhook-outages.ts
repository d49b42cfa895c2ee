// Finds the cluster's webhooks that fail closed and are down, and the writes of Helm that fail on them.
import { ENDPOINT_SLICES } from '../../cluster/resource.ts';
import { indexBy, unique } from '../../core/collections.ts';
import { dig, listAt, stringAt } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { groupKind, identityOfRef, refOf, shownRefOf } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import { changesIn, type Effect } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { servicesUsedBy, WEBHOOK_KINDS } from './graph.ts';
import { isBehind } from './selected-pods.ts';
import type { Moment } from './timeline.ts';
import { intercepts, podCreationFor } from './webhook-matches.ts';
import { mustAnswer } from './webhooks.ts';

type Outage = 'does not exist' | 'has no ready pod';

const WEBHOOK_DOWN: Cause<{ webhook?: string; service: ObjectRef; outage: Outage; refused: ObjectRef[] }> = {
  id: 'rejected',
  message: ({ webhook, service, outage, refused }, wording) =>
    `${wording.writer} cannot write ${wording.names(refused)}, since the webhook ${webhook} cannot answer: ${wording.name(service)} ${outage}`,
  remedy: () => "bring the webhook's pods back first",
};

/** Why nothing answers at a Service, given its EndpointSlices. */
export function outageOf(service: KubeObject | undefined, slices: KubeObject[]): Outage | undefined {
  if (!service) return 'does not exist';
  // A terminating pod that still serves gets the traffic if no other does.
  const answers = slices
    .flatMap((slice) => listAt(slice, 'endpoints'))
    .some((endpoint) => dig(endpoint, 'conditions', 'ready') !== false || dig(endpoint, 'conditions', 'serving'));
  return answers || dig(service, 'spec', 'type') === 'ExternalName' ? undefined : 'has no ready pod';
}

/** `counts` picks the effects that fail the run if they fail, and that no dry run has tried. */
export function findWebhookOutages(context: RuleContext, counts = (_: Effect) => true): Risk[] {
  const { surroundings, timeline } = context;
  const writes = timeline.moments.flatMap((moment) => (counts(moment.effect) ? requestsOf(moment, context) : []));
  if (writes.length === 0) return [];
  return WEBHOOK_KINDS.flatMap((kind) => surroundings.list(kind, '').found).flatMap((live) => {
    // What the plan makes of the configuration counts from that write on.
    const states = unique([live, ...timeline.effectsOn(refOf(live)).flatMap(({ effect }) => effect.after ?? [])]);
    const risks = states.flatMap((configuration) =>
      listAt(configuration, 'webhooks')
        .filter(mustAnswer)
        .flatMap((webhook) => {
          const [service] = servicesUsedBy({ ...configuration, webhooks: [webhook] });
          const met = writes.filter(
            ({ at, effect }) => intercepts(webhook, effect, context) && timeline.stateAt(live, at) === configuration,
          );
          const { outage, until = 0 } = service && met.length > 0 ? outageAt(service, context) : {};
          const objects = met.flatMap(({ at, effect }) => (at <= until ? shownRefOf(effect.object) : []));
          if (!service || !outage || objects.length === 0) return [];
          const refused = [...indexBy(objects, identityOfRef).values()];
          return riskOf(WEBHOOK_DOWN, live, { webhook: stringAt(webhook, 'name'), service, outage, refused });
        }),
    );
    return risks.slice(0, 1);
  });
}

/** The requests of an effect that reach admission. Helm waits for the pod of a hook's Job, so that counts too. */
function requestsOf(moment: Moment, { timeline }: RuleContext): Moment[] {
  const { at, effect } = moment;
  const { object, before, after, hook, isUnread } = effect;
  if (isUnread) return [];
  if (!after) return (before ?? timeline.lastBefore(refOf(object), at)?.after) ? [moment] : [];
  if (!hook || groupKind(after) !== 'Job.batch') return [moment];
  return [moment, { at, effect: podCreationFor(after) }];
}

/** The outage is certain only `until` the plan changes the Service, or a workload behind it. */
function outageAt(ref: ObjectRef, { surroundings, timeline }: RuleContext): { outage?: Outage; until?: number } {
  const { found: service, unread } = surroundings.get(ref);
  const labelSelector = `kubernetes.io/service-name=${ref.name}`;
  const slices = surroundings.list(ENDPOINT_SLICES, ref.namespace, { labelSelector });
  const outage = unread || (service && slices.unread) ? undefined : outageOf(service, slices.found);
  if (!outage) return {};
  const mayMend = (moment: Moment) => {
    const { before, after } = moment.effect;
    const isBackend = service && after && podSpecOf(after) && hasPods(after) && isBehind(service, after);
    return (isBackend || timeline.effectsOn(ref).includes(moment)) && (!before || changesIn(moment.effect).length > 0);
  };
  return { outage, until: timeline.moments.find(mayMend)?.at ?? timeline.moments.length };
}
