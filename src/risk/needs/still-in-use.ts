// Finds objects that stay, and depend on something that the plan deletes.
import { SERVICES } from '../../cluster/resource.ts';
import { groupBy, unique } from '../../core/collections.ts';
import { dig, type JsonObject, jsonEqual, stringAt } from '../../core/json.ts';
import { isClaim, isClaimOfStatefulSet } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef, labelOf, refOf } from '../../manifest/object.ts';
import { hasPods, podLabelsOf, podSpecOf, rolloutBlockerOf } from '../../manifest/pod-spec.ts';
import { isRecordOf } from '../../release/ownership.ts';
import type { Effect } from '../effect.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import { perPlan, type RuleContext } from '../rule-context.ts';
import { joinAnswers } from '../surroundings.ts';
import {
  afterThePlan,
  CLASS_OF_FIELD,
  listAfterThePlan,
  liveBackends,
  neededBy,
  needsOfPods,
  possibleUsersOf,
  workloadsIn,
  writtenBehind,
} from './graph.ts';
import { keysOf } from './missing.ts';
import { isBehind, selectorOf, workloadsBehind } from './selected-pods.ts';

const NEEDED_BY_PODS = ['Secret', 'ConfigMap', 'ServiceAccount', ...Object.values(CLASS_OF_FIELD).map(groupKind)];

const namespacesOf = (objects: KubeObject[]) => unique(objects.map(({ metadata }) => metadata.namespace ?? ''));

type Users = { related: KubeObject[] };

const STILL_NEEDED: Cause<Users & { keys?: string[]; goesWithOwner?: boolean }> = {
  id: 'in-use',
  message: ({ related, keys }, wording) =>
    `${keys ? `it loses ${wording.some(keys)}` : 'it is deleted'}, and the pods of ${wording.names(related)} still need that`,
  remedy({ keys, goesWithOwner }, wording) {
    if (keys) return 'change those first';
    // The garbage collector knows nothing of Helm's keep policy.
    return `change those first; or, ${goesWithOwner ? 'to keep it, remove its ownerReferences' : wording.keepIt()}`;
  },
};

/**
 * Rewords a data loss whose claims other pods still mount. Kubernetes deletes such a claim once those pods stop, and
 * that cannot be cancelled.
 */
function inUse(loss: Risk, claims: KubeObject[], users: KubeObject[]): Risk {
  const { message, ruling } = loss.cause;
  const cause: Risk['cause'] = {
    ...loss.cause,
    isFlagUnadvised: true,
    ruling: claims.every(({ metadata }) => metadata.deletionTimestamp) ? ruling : undefined,
    message: (facts, wording) =>
      `${message(facts, wording)}; the pods of ${wording.names(users)} mount ${wording.names(claims)}, and would lose its data`,
    remedy: (facts, wording) =>
      ['move those to another claim first', loss.cause.remedy?.(facts, wording)].join('; or, '),
  };
  return { ...loss, cause };
}

/** Rewords a data loss for a user who may not list every kind of workload. */
function perhapsInUse(loss: Risk, unread: string): Risk {
  const message: Risk['cause']['message'] = (facts, wording) =>
    `${loss.cause.message(facts, wording)}; other workloads may mount that too, which cannot be told: ${unread}`;
  return { ...loss, cause: { ...loss.cause, message } };
}

export const SERVICE_STILL_CALLED: Cause<Users> = {
  id: 'in-use',
  // `delete` prints its own line for each such Service.
  ruling: (_, { command }) => (command === 'delete' ? 'note' : undefined),
  message: ({ related }, wording) => `it is deleted, and ${wording.names(related)} then leads nowhere`,
  remedy: () => 'change or delete that too',
};

const STILL_NAMED: Cause<Users> = {
  id: 'in-use',
  message: ({ related }, wording) => `it is deleted, and ${wording.names(related)} would still refer to it`,
  remedy: () => 'change those first',
};

const PODS_LOSE_NAMES: Cause<Users> = {
  id: 'in-use',
  message: ({ related }, wording) =>
    `it is deleted, and the pods of ${wording.names(related)} have their DNS names only through it, as their serviceName`,
  remedy: () => 'keep the Service under that name',
};

const SERVICE_WITHOUT_PODS: Cause<Users> = {
  id: 'in-use',
  message: ({ related }, wording) => `it led to the pods of ${wording.names(related)}, and afterwards selects none`,
};

/** Adds the `in-use` risks. `risks` tell which claims and Secrets are deleted indirectly. */
export function withStillInUse(risks: Risk[], context: RuleContext): Risk[] {
  const { effects, surroundings, timeline } = context;
  const going = effects.flatMap(({ action, before, hook }) =>
    action === 'delete' && before && !hook && !timeline.atTheEnd(before) && !isRecordOf(before, surroundings.release)
      ? before
      : [],
  );
  const lostTo = (id: Risk['id'], risk: Risk) => (risk.id === id && risk.facts.related) || [];
  const claimsIn = (risk: Risk) => lostTo('data-loss', risk).filter(isClaim);
  const forPods = [...going, ...risks.flatMap((risk) => lostTo('credential', risk))].filter((object) =>
    NEEDED_BY_PODS.includes(groupKind(object)),
  );
  const shrinking = effects.filter(dropsKeys);
  const places = namespacesOf([...forPods, ...risks.flatMap(claimsIn), ...shrinking.map(({ object }) => object)]);
  const { found: workloads, unread } = joinAnswers(places.map((namespace) => workloadsIn(surroundings, namespace)));
  const gone = unique([...going, ...forPods]);

  // Workloads that the plan writes are checked by `missing.ts`.
  const stays = (user: KubeObject) =>
    timeline.effectsOn(refOf(user)).length === 0 &&
    !context.cascade.isRemoved(user) &&
    context.cascade.fateOf(user).is !== 'orphaned';
  const naming = [
    ...possibleUsersOf(gone, surroundings).flatMap((user) => afterThePlan(user, context) ?? []),
    ...effects.flatMap(({ action, after, hook }) =>
      action === 'create' && after && !hook && !podSpecOf(after) ? after : [],
    ),
  ];
  const edges = [...workloads, ...naming].flatMap((user) => neededBy(user).map((needed) => ({ user, needed })));
  const edgesTo = groupBy(edges, ({ needed }) => identityOfRef(needed));
  const usersOf = (object: KubeObject) => (edgesTo.get(identityOf(object)) ?? []).map(({ user }) => user);
  const needOf = (user: KubeObject, object: KubeObject) =>
    needsOfPods(user).find(({ needed }) => identityOfRef(needed) === identityOf(object));

  // Pods that a rollout leaves on the old template go on needing what the new one has given up.
  const holdsBackPods = (user: KubeObject, object: KubeObject) => {
    const next = afterThePlan(user, context);
    if (!next || !hasPods(next) || !hasPods(user) || needOf(next, object)) return false;
    const isRemade = timeline.effectsOn(refOf(user)).some(({ effect }) => effect.action === 'recreate');
    const partition = Number(dig(next.spec, 'updateStrategy', 'rollingUpdate', 'partition'));
    return !isRemade && (rolloutBlockerOf(next) !== undefined || partition > 0);
  };

  // `missing.ts` sees only what the plan itself deletes, and not a Secret that goes with its owner.
  const goesOnNeeding = (user: KubeObject, object: KubeObject) => {
    const written = context.cascade.isDeleted(object)
      ? undefined
      : (timeline.effectsOn(refOf(user)).at(-1)?.effect.after ?? timeline.successorOf(user));
    return written ? needOf(written, object) !== undefined : stays(user) || holdsBackPods(user, object);
  };

  return [
    ...risks.map((risk) => {
      // A StatefulSet that is scaled down is no bystander of its own claims.
      const givesUp = (user: KubeObject, claim: KubeObject) =>
        isClaimOfStatefulSet(claim, user) && !context.cascade.isRemoved(claim);
      const mounting = (claim: KubeObject) => usersOf(claim).filter((user) => stays(user) && !givesUp(user, claim));
      const claims = claimsIn(risk).filter((claim) => mounting(claim).length > 0);
      if (claims.length > 0) return inUse(risk, claims, claims.flatMap(mounting));
      return unread && claimsIn(risk).length > 0 ? perhapsInUse(risk, unread) : risk;
    }),
    ...forPods.flatMap((object) => {
      const related = usersOf(object).filter(
        (user) => podSpecOf(user) && goesOnNeeding(user, object) && !needOf(user, object)?.optional,
      );
      const goesWithOwner = !context.cascade.isDeleted(object);
      return related.length > 0 ? riskOf(STILL_NEEDED, object, { related, goesWithOwner }) : [];
    }),
    ...shrinking.flatMap(({ object, before = object, after = object }) => {
      const dropped = new Set(keysOf(before));
      for (const key of keysOf(after)) dropped.delete(key);
      const lost = (user: KubeObject) => {
        const { keys = [], subPaths = [] } = needOf(user, object) ?? {};
        return [...keys, ...subPaths].filter((key) => dropped.has(key));
      };
      const related = usersOf(object).filter((user) => stays(user) && lost(user).length > 0);
      return related.length > 0 ? riskOf(STILL_NEEDED, object, { related, keys: related.flatMap(lost) }) : [];
    }),
    ...gone.flatMap((object) => {
      // An autoscaler that an operator has made follows its owner.
      const follows = ({ metadata }: KubeObject) => podSpecOf(object) && metadata.ownerReferences?.length;
      const related = usersOf(object).filter((user) => !podSpecOf(user) && !follows(user));
      const cause = groupKind(object) === 'Service' ? SERVICE_STILL_CALLED : STILL_NAMED;
      return related.length > 0 ? riskOf(cause, object, { related }) : [];
    }),
    ...governingServices(going, context),
    ...servicesWithoutPods(context),
  ];
}

function governingServices(going: KubeObject[], context: RuleContext): Risk[] {
  const headless = going.filter((live) => groupKind(live) === 'Service' && stringAt(live.spec, 'clusterIP') === 'None');
  const sets = namespacesOf(headless)
    .flatMap((namespace) => listAfterThePlan({ apiVersion: 'apps/v1', kind: 'StatefulSet' }, namespace, context))
    .filter((set) => hasPods(set) && afterThePlan(set, context));
  const governed = groupBy(sets, ({ metadata, spec }) => `${metadata.namespace}/${stringAt(spec, 'serviceName')}`);
  return headless.flatMap((service) => {
    const related = governed.get(`${service.metadata.namespace}/${service.metadata.name}`);
    return related ? riskOf(PODS_LOSE_NAMES, service, { related }) : [];
  });
}

export function dropsKeys(effect: Effect): boolean {
  const isConfig = ['Secret', 'ConfigMap'].includes(groupKind(effect.object)) && !isPassingHook(effect);
  return isConfig && changesIn(effect).some(({ change, path }) => change === 'removed' && path[0] !== 'metadata');
}

const servicesWithEndpoints = perPlan(
  ({ timeline }) =>
    new Set(
      timeline.written().flatMap((object) => {
        const name = object.kind === 'Endpoints' ? object.metadata.name : labelOf(object, 'kubernetes.io/service-name');
        return name ? `${object.metadata.namespace}/${name}` : [];
      }),
    ),
);

/** Whether a Service needs no pods: it is an ExternalName, or the plan writes its endpoints. */
const leadsElsewhere = ({ metadata, spec }: KubeObject, context: RuleContext) =>
  stringAt(spec, 'type') === 'ExternalName' ||
  servicesWithEndpoints(context).has(`${metadata.namespace}/${metadata.name}`);

function servicesWithoutPods(context: RuleContext): Risk[] {
  const { surroundings, timeline, cascade } = context;
  const effects = context.effects.filter((effect) => !isPassingHook(effect));
  const differs = ({ before, after }: Effect, partOf: (object: KubeObject) => JsonObject) =>
    before !== undefined && (!after || !jsonEqual(partOf(before), partOf(after)));
  const relabelled = effects.filter((effect) => podSpecOf(effect.object) && differs(effect, podLabelsOf));
  const redirected = effects.filter(
    (effect) => groupKind(effect.object) === 'Service' && effect.after && differs(effect, selectorOf),
  );
  const places = namespacesOf([...relabelled, ...redirected].map(({ object }) => object));
  if (places.length === 0) return [];
  // A changed selector may also leave a workload that the plan does not write.
  const former = workloadsBehind([
    ...effects.flatMap(({ before }) => (before && podSpecOf(before) ? before : [])),
    ...namespacesOf(redirected.map(({ object }) => object)).flatMap(
      (namespace) => workloadsIn(surroundings, namespace).found,
    ),
  ]);
  return places
    .flatMap((namespace) => surroundings.list(SERVICES, namespace).found)
    .flatMap((live) => {
      const service = afterThePlan(live, context);
      const related = service ? former(live).filter(hasPods) : [];
      if (!service || related.length === 0 || leadsElsewhere(service, context)) return [];
      if (writtenBehind(context)(service).some((workload) => hasPods(workload) || isBehind(live, workload))) return [];
      const { found, unread } = liveBackends(context)(service);
      // A pod of a workload that the plan rewrites is on its way out.
      const isLasting = (other: KubeObject) =>
        timeline.effectsOn(refOf(other)).length === 0 &&
        !cascade.isRemoved(other) &&
        hasPods(other) &&
        !(other.kind === 'Pod' && other.metadata.ownerReferences?.length);
      return unread || found.some(isLasting) ? [] : riskOf(SERVICE_WITHOUT_PODS, live, { related });
    });
}
