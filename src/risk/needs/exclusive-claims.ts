// Finds pods that wait for good, since other pods keep the ReadWriteOncePod claim that they mount.
import { CLAIMS, PODS } from '../../cluster/resource.ts';
import { groupByEach, oncePerObject } from '../../core/collections.ts';
import { dig, listAt, objectAt, stringAt } from '../../core/json.ts';
import { isJobOrPod, outcomeOfJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { groupKind, identityOf, identityOfRef } from '../../manifest/object.ts';
import { hasPods, matchesSelector, restartsPods } from '../../manifest/pod-spec.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import { getAfterThePlan, listAfterThePlan, needsOfPods, ROLLING_KINDS, workloadsIn } from './graph.ts';
import { podCountOf } from './pod-limits.ts';
import { NO_PODS_START, type Stakes, stakesOf, stopsFirst } from './stakes.ts';
import type { Moment } from './timeline.ts';

/** Without `related`, the workload's own old pod holds the claim. */
type Held = { claim: ObjectRef; related?: KubeObject[] };

const CLAIM_HELD: Cause<Held & Stakes> = {
  ...NO_PODS_START,
  message: ({ claim, related }, wording) =>
    related
      ? `its pods cannot start: ${wording.name(claim)} is ReadWriteOncePod, and a pod of ${wording.names(related)} holds it`
      : `its rollout cannot finish: ${wording.name(claim)} is ReadWriteOncePod, and the old pod holds it until the new one is ready`,
  remedy: ({ related }) =>
    related
      ? 'stop that pod first, or mount another claim'
      : 'let the old pod stop first: set spec.strategy.rollingUpdate.maxUnavailable to 100%',
};

const CLAIM_MAY_BE_HELD: Cause<Held & Stakes> = {
  id: 'unexpected',
  message: (facts, wording) => `unless an earlier hook frees the claim, ${CLAIM_HELD.message(facts, wording)}`,
  remedy: CLAIM_HELD.remedy,
};

const CLAIM_SHARED: Cause<Held> = {
  id: 'unexpected',
  message: ({ claim, related }, wording) =>
    `${wording.name(claim)} is ReadWriteOncePod, so only one ${related ? `pod of this and ${wording.names(related)}` : 'of its replicas'} can run`,
  remedy: () => 'give each pod a claim of its own',
};

const claimsOf = (workload: KubeObject | undefined): ObjectRef[] =>
  workload && hasPods(workload)
    ? needsOfPods(workload).flatMap(({ needed }) => (needed.kind === CLAIMS.kind ? needed : []))
    : [];

const mounts = (workload: KubeObject | undefined, claim: ObjectRef) =>
  claimsOf(workload).some(({ name }) => name === claim.name);

const byClaim = (workloads: KubeObject[]) => groupByEach(workloads, (one) => claimsOf(one).map(identityOfRef));
const podsByClaim = oncePerObject(byClaim);
const liveUsers = perPlan(({ surroundings }, namespace) =>
  byClaim(workloadsIn(surroundings, namespace, [...ROLLING_KINDS, PODS]).found.filter(isLasting)),
);
const finalUsers = perPlan((context, namespace) =>
  byClaim(ROLLING_KINDS.flatMap((kind) => listAfterThePlan(kind, namespace, context))),
);
const firstTask = perPlan(({ timeline }) =>
  timeline.moments.find(({ effect: { hook, after } }) => hook && after && isJobOrPod(after)),
);

/** A Job's pod ends by itself, and a workload stands for its own pods. */
const isLasting = ({ kind, metadata, spec }: KubeObject) =>
  kind !== PODS.kind || (!metadata.ownerReferences?.length && (dig(spec, 'restartPolicy') ?? 'Always') === 'Always');

export function findHeldClaims(context: RuleContext): Risk[] {
  return context.timeline.moments.flatMap((moment) => {
    const { before, after, isUnread } = moment.effect;
    // Nothing waits for the pods of a CronJob or a suspended Job.
    if (isUnread || before === after || after?.kind === 'CronJob' || dig(after, 'spec', 'suspend')) return [];
    const isExclusive = (claim: ObjectRef) =>
      listAt(getAfterThePlan(claim, context).found, 'spec', 'accessModes').includes('ReadWriteOncePod');
    return claimsOf(after)
      .filter(isExclusive)
      .flatMap((claim) => riskOn(claim, moment, context) ?? [])
      .slice(0, 1);
  });
}

function riskOn(claim: ObjectRef, moment: Moment, context: RuleContext): Risk | undefined {
  const { timeline } = context;
  const { effect, at } = moment;
  const { object, before } = effect;
  const after = effect.after as KubeObject;
  const held = (related?: KubeObject[]) => {
    const cause = (firstTask(context)?.at ?? at) < at ? CLAIM_MAY_BE_HELD : CLAIM_HELD;
    return riskOf(cause, object, { ...stakesOf(effect, timeline), claim, related });
  };
  const isOther = (user: KubeObject) => identityOf(user) !== identityOf(after);
  const usersIn = (index: typeof liveUsers) => index(context, claim.namespace).get(identityOfRef(claim)) ?? [];

  if (before && !isPassingHook(effect) && mounts(before, claim)) {
    const rolls = groupKind(after) === 'Deployment.apps' && restartsPods(after, changesIn(effect));
    if (rolls && !stopsFirst(effect, timeline) && holds(before, claim, context)) return held();
    return podCountOf(after) > Math.max(podCountOf(before), 1) ? riskOf(CLAIM_SHARED, object, { claim }) : undefined;
  }
  const start = timeline.startOfPods(moment);
  const holders = usersIn(liveUsers).filter(
    (live) => isOther(live) && mounts(timeline.stateAt(live, start), claim) && holds(live, claim, context),
  );
  if (holders.length > 0) return held(holders);
  if (isJobOrPod(after)) return undefined;
  const rivals = usersIn(finalUsers).filter(isOther);
  if (rivals.length > 0) return riskOf(CLAIM_SHARED, object, { claim, related: rivals });
  return podCountOf(after) > 1 ? riskOf(CLAIM_SHARED, object, { claim }) : undefined;
}

/** A pod holds its claim from when it has a node until it ends, ready or not. */
function holds(workload: KubeObject, claim: ObjectRef, { surroundings }: RuleContext): boolean {
  if (dig(workload.status, 'readyReplicas') || dig(workload.status, 'numberReady')) return true;
  const pods = podsByClaim(surroundings.list(PODS, claim.namespace).found).get(identityOfRef(claim)) ?? [];
  return pods.some(
    (pod) =>
      !pod.metadata.deletionTimestamp &&
      !outcomeOfJobOrPod(pod) &&
      (stringAt(pod.spec, 'nodeName') || stringAt(pod.status, 'phase') === 'Running') &&
      (workload.kind === PODS.kind
        ? pod.metadata.name === workload.metadata.name
        : matchesSelector(objectAt(workload.spec, 'selector'), objectAt(pod.metadata, 'labels'))),
  );
}
