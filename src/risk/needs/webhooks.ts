// Finds webhooks that the plan puts into force while they have no pod to answer, and the writes that fail on them.
import { SECRETS } from '../../cluster/resource.ts';
import { indexBy } from '../../core/collections.ts';
import type { Json } from '../../core/json.ts';
import { dig, listAt, objectAt, own } from '../../core/json.ts';
import { conditionOf } from '../../manifest/conditions.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { identityOf, identityOfRef } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import { recordOutline } from '../../release/next-record.ts';
import { isRecordOf } from '../../release/ownership.ts';
import type { Effect } from '../effect.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { howToName } from '../rules/credentials.ts';
import {
  getAfterThePlan,
  listAfterThePlan,
  liveBackends,
  ROLLING_KINDS,
  servicesUsedBy,
  WEBHOOK_KINDS,
} from './graph.ts';
import { podCountOf } from './pod-limits.ts';
import { isBehind } from './selected-pods.ts';
import { NO_PODS_START, type Stakes, stakesOf, stopsFirst } from './stakes.ts';
import type { Moment } from './timeline.ts';
import { intercepts, isWebhookConfiguration, podCreationFor } from './webhook-matches.ts';

const WEBHOOK_NOT_UP: Cause<{ related: KubeObject[]; service: ObjectRef }> = {
  id: 'rejected',
  message: ({ related, service }, wording) =>
    `${wording.writer} writes it after the webhook of ${wording.names(related)}, which cannot answer yet: ${wording.name(service)} has no ready pod`,
  remedy: () =>
    'install without this object first, and add it once those pods are ready; or make it a post-install hook, and pass --wait',
};

const NO_SUCH_SERVICE: Cause<{ service: ObjectRef }> = {
  id: 'missing-reference',
  message: ({ service }, wording) =>
    `every write that its webhook matches would fail, since ${wording.name(service)} does not exist`,
  remedy: () => 'add that Service, or correct its name',
};

const RECORD_BLOCKED: Cause<{ service: ObjectRef }> = {
  id: 'rejected',
  message: ({ service }, wording) =>
    `Helm would leave the release pending: its last write of the record must pass this webhook, and ${wording.name(service)} has no ready pod yet`,
  remedy: () =>
    "deploy with --wait; or leave out Helm's records, which have the label owner=helm, by an objectSelector",
};

const DEAD_WEBHOOK_ENFORCED: Cause<{ service: ObjectRef }> = {
  id: 'unexpected',
  message: ({ service }, wording) =>
    `every write that its webhook matches would fail, since ${wording.name(service)} has no ready pod`,
  remedy: () => 'mend those pods first',
};

const LEAVE_OUT = 'leave those pods out by an objectSelector or a namespaceSelector';

const PODS_LOCKED_OUT: Cause<{ related: KubeObject[]; service: ObjectRef }> = {
  id: 'rejected',
  message: ({ related, service }, wording) =>
    `the pods of ${wording.names(related)} can never start: they must pass this webhook, and ${wording.name(service)} gets no pod before them`,
  remedy: () => LEAVE_OUT,
};

const GUARDS_ITS_OWN_PODS: Cause<{ related: KubeObject[] }> = {
  id: 'unexpected',
  message: ({ related }, wording) =>
    `its webhook must admit its own pods, so unless one is made before it takes effect, the pods of ${wording.names(related)} never start`,
  remedy: () => LEAVE_OUT,
};

const BACKEND_LOCKED_OUT: Cause<Stakes & { related: KubeObject[] }> = {
  ...NO_PODS_START,
  message: ({ related }, wording) =>
    `its old pods would stop, and its new pods can never start: they must pass the webhook of ${wording.names(related)}, which only they answer`,
  remedy: (_, wording) => eitherOf(LEAVE_OUT, howToName(wording)),
};

export function findUnansweredWebhooks(context: RuleContext): Risk[] {
  return [...blockedWrites(context), ...deadWebhooks(context), ...stoppedBackends(context)];
}

/** A webhook in force loses all its pods at once, and must admit those that replace them. */
function stoppedBackends(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  // A StatefulSet or DaemonSet replaces one pod at a time, and the others answer meanwhile.
  const isAtOnce = ({ action, object, before }: Effect) =>
    action === 'recreate' ||
    object.kind === 'Deployment' ||
    (object.kind === 'StatefulSet' && podCountOf(before) === 1);
  const stopping = indexBy(
    effects.filter(
      (effect) => effect.before && !isPassingHook(effect) && isAtOnce(effect) && stopsFirst(effect, timeline),
    ),
    ({ object }) => identityOf(object),
  );
  if (stopping.size === 0) return [];
  const kept = WEBHOOK_KINDS.flatMap((kind) => surroundings.list(kind, '').found).flatMap(
    (live) => timeline.atTheEnd(live) ?? [],
  );
  const risks = kept.flatMap((configuration) =>
    listAt(configuration, 'webhooks')
      .filter(mustAnswer)
      .flatMap((webhook) => {
        const [ref] = servicesUsedBy({ ...configuration, webhooks: [webhook] });
        const service = ref && getAfterThePlan(ref, context).found;
        if (!service) return [];
        const backends = ROLLING_KINDS.flatMap((kind) => listAfterThePlan(kind, ref.namespace, context)).filter(
          (workload) => hasPods(workload) && isBehind(service, workload),
        );
        const stuck = backends.flatMap((workload) =>
          intercepts(webhook, podCreationFor(workload), context) ? (stopping.get(identityOf(workload)) ?? []) : [],
        );
        return (stuck.length === backends.length ? stuck : []).map((effect) =>
          riskOf(BACKEND_LOCKED_OUT, effect.object, { related: [configuration], ...stakesOf(effect, timeline) }),
        );
      }),
  );
  return [...indexBy(risks, ({ object }) => JSON.stringify(object)).values()];
}

/** People delete a broken webhook, or let it fail open, to get on with their work. */
function deadWebhooks(context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  const enforcedBy = (configuration: KubeObject | undefined) =>
    configuration
      ? servicesUsedBy({ ...configuration, webhooks: listAt(configuration, 'webhooks').filter(mustAnswer) })
      : [];
  const isAbsent = (ref: ObjectRef) => {
    const { found, unread } = getAfterThePlan(ref, context);
    return !found && !unread;
  };
  const isDown = (ref: ObjectRef) => {
    const service = getAfterThePlan(ref, context).found;
    if (!service || Object.keys(objectAt(service, 'spec', 'selector')).length === 0) return false;
    const startsPods = (effect: Effect) =>
      effect.after &&
      isBehind(service, effect.after) &&
      hasPods(effect.after) &&
      (!effect.before || changesIn(effect).length > 0);
    if (timeline.moments.some(({ effect }) => startsPods(effect))) return false;
    const backends = liveBackends(context)(service);
    const isReady = (backend: KubeObject) =>
      !podSpecOf(backend) || conditionOf(backend, 'Ready')?.holds || dig(backend.status, 'readyReplicas');
    return !backends.unread && !backends.found.some(isReady);
  };
  return effects.flatMap((effect) => {
    const { before, after } = effect;
    if (!after || isPassingHook(effect) || !isWebhookConfiguration(after)) return [];
    const known = new Set(enforcedBy(before).map(identityOfRef));
    const absent = enforcedBy(after).find((ref) => !known.has(identityOfRef(ref)) && isAbsent(ref));
    if (absent) return riskOf(NO_SUCH_SERVICE, after, { service: absent });
    if (known.size > 0) return [];
    // A webhook that the chart has for the first time comes with its pods.
    const service = before || surroundings.listingsOf(after).length > 0 ? enforcedBy(after).find(isDown) : undefined;
    return service ? riskOf(DEAD_WEBHOOK_ENFORCED, after, { service }) : [];
  });
}

/** A controller tries again, so its pods are stuck only if the webhook's own are, or come after Helm has waited for them. */
function blockedPods(since: number, configuration: KubeObject, webhook: Json, context: RuleContext): Risk[] {
  const { timeline } = context;
  const [service] = servicesUsedBy({ ...configuration, webhooks: [webhook] });
  const met = timeline.moments.filter((moment) => {
    const { before, after, hook } = moment.effect;
    if (!after || (before && !hook) || !podSpecOf(after) || !hasPods(after) || ['Pod', 'CronJob'].includes(after.kind))
      return false;
    const start = timeline.startOfPods(moment);
    return (
      start > since && timeline.stateAt(configuration, start) && intercepts(webhook, podCreationFor(after), context)
    );
  });
  const found =
    service && met.length > 0 && !canAnswer(service, since, context) && getAfterThePlan(service, context).found;
  if (!found) return [];
  const backends = timeline.moments.filter(({ effect: { after } }) => after && isBehind(found, after));
  if (backends.length === 0) return [];
  const objectsOf = (moments: Moment[]) => moments.map(({ effect }) => effect.object);
  const first = backends.find((backend) => backend.at < since || !met.includes(backend));
  const stuck = met.filter(({ at, effect }) => !first || (effect.hook && isJobOrPod(effect.object) && at < first.at));
  if (stuck.length > 0) return [riskOf(PODS_LOCKED_OUT, configuration, { related: objectsOf(stuck), service })];
  const isRace = backends.every((backend) => met.includes(backend));
  return isRace ? [riskOf(GUARDS_ITS_OWN_PODS, configuration, { related: objectsOf(met) })] : [];
}

function blockedWrites(context: RuleContext): Risk[] {
  const { moments } = context.timeline;
  const webhooks = moments.flatMap(({ at, effect: { before, after } }) =>
    after && !before && isWebhookConfiguration(after)
      ? listAt(after, 'webhooks').flatMap((webhook) =>
          mustAnswer(webhook) ? { at, configuration: after, webhook } : [],
        )
      : [],
  );
  const firstTask = (from: number) =>
    moments.find(({ at, effect }) => at > from && effect.hook && isJobOrPod(effect.object))?.at;
  // Helm ends by marking its record as deployed, at once unless it waits for pods.
  const isHurried = moments.some(({ effect }) => effect.origin) && !moments.some(({ effect }) => effect.isAwaited);
  const { release } = context.surroundings;
  const created = context.effects.find(({ object }) => isRecordOf(object, release));
  const record = created?.object ?? recordOutline(release, 1, SECRETS);
  const lastWrite: Effect = {
    action: 'replace',
    object: record,
    after: record,
    resource: created?.resource ?? SECRETS,
  };
  const risks = webhooks.flatMap(({ at: since, configuration, webhook }) => {
    const [service] = servicesUsedBy({ ...configuration, webhooks: [webhook] });
    // Pods can come up while Helm waits for them, or for a hook.
    const waits = moments.some(({ effect }) => effect.isAwaited) && since < context.timeline.settled;
    const until = Math.min(waits ? context.timeline.settled : moments.length, (firstTask(since) ?? moments.length) + 1);
    const met = moments
      .slice(since + 1, until)
      .filter(({ effect }) => effect.after && intercepts(webhook, effect, context));
    const isRecordMet = isHurried && firstTask(since) === undefined && intercepts(webhook, lastWrite, context);
    if (!service || (met.length === 0 && !isRecordMet) || canAnswer(service, since, context)) return [];
    return met.length > 0
      ? met.map(({ effect }) => riskOf(WEBHOOK_NOT_UP, effect.object, { related: [configuration], service }))
      : [riskOf(RECORD_BLOCKED, configuration, { service })];
  });
  const ofPods = webhooks.flatMap(({ at, configuration, webhook }) => blockedPods(at, configuration, webhook, context));
  return [...new Map([...risks, ...ofPods].map((risk) => [JSON.stringify([risk.id, risk.object]), risk])).values()];
}

/**
 * Whether a write fails if the webhook is down. One with `matchConditions` is skipped, since only the server evaluates
 * CEL.
 */
export const mustAnswer = (webhook: Json) =>
  own(webhook, 'failurePolicy') !== 'Ignore' && listAt(webhook, 'matchConditions').length === 0;

function canAnswer(ref: ObjectRef, since: number, context: RuleContext): boolean {
  const { timeline, surroundings } = context;
  const { found: live, unread } = surroundings.get(ref);
  const service = timeline.effectsOn(ref).at(-1)?.effect.after ?? live;
  if (unread || !service) return unread !== undefined;
  if (Object.keys(objectAt(service, 'spec', 'selector')).length === 0) return true;
  // A workload created before a hook's Job or Pod has had time to start while Helm waited for that.
  const lastTask =
    timeline.moments.findLast(({ at, effect }) => at < since && effect.hook && isJobOrPod(effect.object))?.at ?? 0;
  const hadTime = timeline.moments
    .slice(0, lastTask)
    .some(({ effect: { after } }) => after && podSpecOf(after) && isBehind(service, after));
  const backends = liveBackends(context)(service);
  return hadTime || backends.found.length > 0 || backends.unread !== undefined;
}
