import type { ObjectRef } from '../../manifest/object.ts';
import { identityOfRef } from '../../manifest/object.ts';
import { hasPods, outdatesPods, podSpecPathOf } from '../../manifest/pod-spec.ts';
import { hasBuiltinController } from '../../manifest/sample-pod.ts';
import type { Effect } from '../effect.ts';
import { changesIn } from '../effect.ts';
import type { FieldFault } from '../failures.ts';
import { findInvalidValuesOfPods } from '../invalid-values.ts';
import type { Cause, Risk, Wording } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { howToName } from '../rules/credentials.ts';
import { findBreaches, findCrowdedHooks } from './namespace-rules.ts';
import type { PodRefusal } from './pod-admission.ts';
import { hasRunningPods, PodAdmission } from './pod-admission.ts';
import { NO_PODS_START, type Stakes, stakesOf } from './stakes.ts';
import type { Moment, Timeline } from './timeline.ts';

/** The server's `reason`, or the `faults` that we know it to refuse. */
type Rejection = Partial<PodRefusal> & Stakes & { faults?: FieldFault[] };

const reasonFor = ({ reason, faults = [] }: Rejection, wording: Wording) =>
  reason ?? wording.some(faults.map(({ path, message }) => `${wording.masker.path(path)} ${message}`));

const PODS_REJECTED: Cause<Rejection> = {
  ...NO_PODS_START,
  message: (facts, wording) =>
    `${facts.stopsFirst ? 'its old pods would stop, and ' : ''}the API server would refuse its pods: ${reasonFor(facts, wording)}`,
  remedy: ({ stopsFirst, faults }, wording) =>
    [
      faults ? 'correct the chart or its values' : 'make the pods fit, or change what refuses them',
      stopsFirst && howToName(wording),
    ]
      .filter(Boolean)
      .join('; or, '),
};

const DOUBTS: Record<NonNullable<PodRefusal['doubt']>, string> = {
  unanswered: 'its pods cannot be created while a webhook is unreachable',
  'as-running': 'its pods may be refused, though a dry run of pods that run now is refused in the same way',
  'by-user': 'its pods may be refused, by a policy that depends on who creates them',
  'may-be-made': 'its pods would be refused, unless a hook or an operator makes what they lack',
};

const PODS_IN_DOUBT: Cause<Required<Pick<PodRefusal, 'reason' | 'doubt'>>> = {
  id: 'unexpected',
  message: ({ reason, doubt }) => `${DOUBTS[doubt]}: ${reason}`,
};

export function findRefusedPods(context: RuleContext): Risk[] {
  const breaches = [...findBreaches(context), ...findCrowdedHooks(context)];
  const admission = new PodAdmission(context);
  const rejections = context.timeline.moments.flatMap((moment) => rejectionAt(moment, admission, context.timeline));
  // One risk for each workload. A breach names its rule, so it wins unless only the rejection stops the run.
  const keyOf = ({ object }: Risk) => identityOfRef(object as ObjectRef);
  const isOfNew = ({ facts }: Risk) => 'isNew' in facts && facts.isNew === true;
  const [breached, stopped] = [new Set(breaches.map(keyOf)), new Set(rejections.filter(isOfNew).map(keyOf))];
  return [
    ...breaches.filter((risk) => !stopped.has(keyOf(risk))),
    ...rejections.filter((risk) => isOfNew(risk) || !breached.has(keyOf(risk))),
  ];
}

/** A workload that is itself rejected makes no pods, and their refusal would only repeat its own. */
export function withoutPodsOfRejected(risks: Risk[], obstacles: Risk[]): Risk[] {
  const rejected = new Set(
    obstacles.flatMap(({ id, object }) => (id === 'rejected' && object ? identityOfRef(object) : [])),
  );
  return risks.filter(
    ({ cause, object }) => cause.ruling !== NO_PODS_START.ruling || !object || !rejected.has(identityOfRef(object)),
  );
}

function rejectionAt(moment: Moment, admission: PodAdmission, timeline: Timeline): Risk[] {
  const { effect } = moment;
  const { object, after, hook } = effect;
  const before = timeline.formerOf(effect);
  if (!after || !hasBuiltinController(after) || !hasPods(after) || !bringsTemplate(effect)) return [];
  const verdict = admission.verdictOn(moment);
  const facts = { ...stakesOf(effect, timeline), paths: [podSpecPathOf(after).slice(0, 2)] };
  // A webhook may mend a Pod, but the dry run shows nothing of its claims.
  const faults = findInvalidValuesOfPods(after, hasRunningPods(before) ? before : undefined).filter(
    ({ path }) => verdict !== 'admitted' || path[1] === 'volumeClaimTemplates',
  );
  if (faults.length > 0) return [riskOf(PODS_REJECTED, object, { ...facts, faults })];
  if (!verdict || verdict === 'admitted') return [];
  const { reason, doubt, lacksAccount } = verdict;
  // `missing.ts` warns of the account. That is enough where the pods can wait for it, and none stop.
  if (lacksAccount && (doubt || !(hook || facts.stopsFirst))) return [];
  return [
    doubt ? riskOf(PODS_IN_DOUBT, object, { reason, doubt }) : riskOf(PODS_REJECTED, object, { ...facts, reason }),
  ];
}

/** Whether pods are to be made from a template that has none now. */
function bringsTemplate(effect: Effect): boolean {
  const { action, before, after, isUnread } = effect;
  if (action === 'create' || action === 'recreate') return true;
  if (!after || isUnread) return false;
  const changes = changesIn(effect);
  return !hasPods(before) || outdatesPods(after, changes) || changes.some(({ path }) => path[1] === 'jobTemplate');
}
