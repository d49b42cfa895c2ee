// Asks the API server about the Pod or claim that a workload's controller would make, and decides what the answer says about
// the plan. A refusal counts unless something shows that the real pods will not meet it.
import { isCustom } from '../../cluster/absence.ts';
import { groupByEach, once, oncePer } from '../../core/collections.ts';
import { dig, jsonEqual, listAt, objectAt, stringAt, stringifyJson, valuesAlong } from '../../core/json.ts';
import { isClaim, isJobOrPod, isNamespace } from '../../manifest/kinds.ts';
import { claimsByTemplate, ephemeralClaimsOf } from '../../manifest/made-claims.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind, groupOf } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { samplePodOf } from '../../manifest/sample-pod.ts';
import type { Effect } from '../effect.ts';
import { changesIn } from '../effect.ts';
import type { RuleContext } from '../rule-context.ts';
import type { SampleAnswer } from '../surroundings.ts';
import { ROLLING_KINDS, workloadsIn } from './graph.ts';
import { podCountOf } from './pod-limits.ts';
import type { Moment } from './timeline.ts';

export interface PodRefusal {
  reason: string;
  /** Why the real pods may get through all the same. */
  doubt?: 'unanswered' | 'as-running' | 'by-user' | 'may-be-made';
  lacksAccount?: boolean;
}

type Sampler = (workload: KubeObject) => KubeObject | undefined;

const ADMISSION = 'admissionregistration.k8s.io';
const POLICY_ENGINES = /(^|\.)(kyverno\.io|gatekeeper\.sh|kubewarden\.io|sigstore\.dev)$/;

/** What admission looks up for a pod: the kind, the fields that name it, and the refusals that leaving it out causes. */
const LOOKED_UP = [
  {
    apiVersion: 'v1',
    kind: 'ServiceAccount',
    fields: ['serviceAccountName', 'serviceAccount'],
    topic: /service ?account|security context constraint|PodSecurityPolicy/i,
  },
  { apiVersion: 'scheduling.k8s.io/v1', kind: 'PriorityClass', fields: ['priorityClassName'], topic: /priority/i },
  { apiVersion: 'node.k8s.io/v1', kind: 'RuntimeClass', fields: ['runtimeClassName'], topic: /runtime ?class/i },
];

export const hasRunningPods = (live: KubeObject | undefined) =>
  Number(dig(live, 'status', 'replicas') ?? dig(live, 'status', 'currentNumberScheduled')) > 0;

export class PodAdmission {
  private readonly context: RuleContext;
  /** The moments at which an object changes, by namespace and by each bearing that the change has on admission. */
  private readonly changes = once(() =>
    groupByEach(
      this.context.timeline.moments.filter(({ effect }) => isChange(effect)),
      ({ effect }) => bearingsOf(effect).map((bearing) => `${effect.object.metadata.namespace ?? ''} ${bearing}`),
    ),
  );
  private readonly runningIn = oncePer((namespace: string) =>
    workloadsIn(this.context.surroundings, namespace, ROLLING_KINDS).found.find(hasRunningPods),
  );

  constructor(context: RuleContext) {
    this.context = context;
  }

  /** `undefined` where the server was not asked, or its answer says nothing. */
  verdictOn(moment: Moment): PodRefusal | 'admitted' | undefined {
    const { surroundings } = this.context;
    const { after } = moment.effect;
    const pod = surroundings.trySample && after && samplePodOf(after);
    const namespace = pod?.metadata.namespace ?? '';
    if (!pod || this.isBrought('v1', 'Namespace', namespace)) return undefined;

    // Admission stops at the first object that it cannot find, so the Pod is tried without those that are to come.
    const spec = objectAt(pod, 'spec');
    const coming = LOOKED_UP.filter(({ apiVersion, kind, fields }) =>
      fields.some((field) =>
        this.isBrought(apiVersion, kind, stringAt(spec, field), kind === 'ServiceAccount' ? namespace : ''),
      ),
    );
    const kept = Object.entries(spec).filter(([field]) => !coming.some(({ fields }) => fields.includes(field)));
    const answer = surroundings.trySample?.({ ...pod, spec: Object.fromEntries(kept) });
    if (!answer || answer.outcome === 'unknown') return undefined;
    if (answer.outcome === 'admitted') return 'admitted';
    const { reason = '' } = answer;
    // Kubernetes makes the default account by itself.
    if (coming.some(({ topic }) => topic.test(reason)) || /serviceaccount "default" not found/.test(reason))
      return undefined;
    return this.refusalIn(answer, moment, samplePodOf);
  }

  verdictOnClaim(moment: Moment, claim: KubeObject): PodRefusal | undefined {
    if (this.isBrought('v1', 'Namespace', claim.metadata.namespace)) return undefined;
    const answer = this.context.surroundings.trySample?.(claim);
    if (!answer || answer.outcome === 'unknown' || answer.outcome === 'admitted') return undefined;
    return this.refusalIn(
      answer,
      moment,
      (running) => claimsByTemplate(running)[0]?.[0] ?? ephemeralClaimsOf(running)[0],
    );
  }

  private refusalIn(answer: SampleAnswer, moment: Moment, sampleOf: Sampler): PodRefusal | undefined {
    const { outcome, reason = '' } = answer;
    if (this.mayBeLifted(answer, moment)) return undefined;
    if (outcome === 'unanswered') return { reason, doubt: 'unanswered' };
    if (outcome === 'forbidden' && /not found|no \w+ with name/.test(reason)) {
      const isAnother = ({ object }: Effect) => object !== moment.effect.object;
      const doubt = this.follows(moment, 'may-create', isAnother) ? 'may-be-made' : undefined;
      return { reason, doubt, lacksAccount: /serviceaccount "/.test(reason) };
    }
    return /exceeded quota/.test(reason) ? { reason } : this.comparedWithRunning(answer, moment.effect, sampleOf);
  }

  /** A policy may refuse our dry run and admit the controller. If so, it also refuses a sample of pods that run now. */
  private comparedWithRunning(
    { outcome, reason = '' }: SampleAnswer,
    effect: Effect,
    sampleOf: Sampler,
  ): PodRefusal | undefined {
    const { surroundings, timeline } = this.context;
    const [{ object }, before] = [effect, timeline.formerOf(effect)];
    if (outcome === 'invalid') return { reason };
    const neighbour = () => (outcome === 'denied' ? this.runningIn(object.metadata.namespace ?? '') : undefined);
    const running = hasRunningPods(before) ? before : neighbour();
    const sample = running && sampleOf(running);
    const control = sample && surroundings.trySample?.(sample);
    if (control?.outcome === 'admitted') return { reason };
    const policy = this.named('ValidatingAdmissionPolicy', /ValidatingAdmissionPolicy '([^']+)'/, reason);
    const isByUser = /userInfo|authorizer/.test(stringifyJson(policy?.spec ?? null));
    if (control?.reason === reason) return isByUser ? undefined : { reason, doubt: 'as-running' };
    return { reason, doubt: isByUser ? 'by-user' : undefined };
  }

  /** Whether the plan changes what gave the refusal, before the pods must start. */
  private mayBeLifted(answer: SampleAnswer, moment: Moment): boolean {
    const { outcome, reason = '' } = answer;
    const isRelabelled = ({ before, after }: Effect) => !jsonEqual(before?.metadata.labels, after?.metadata.labels);
    const { namespace } = moment.effect.object.metadata;
    if (outcome !== 'invalid' && this.follows(moment, `Namespace/${namespace}`, isRelabelled)) return true;
    if (this.follows(moment, 'sets-terms', (effect) => changesTermsOf(answer, effect))) return true;
    if (/exceeded quota/.test(reason))
      return this.follows(moment, 'frees-quota', (effect) => effect !== moment.effect || freesOwnQuota(effect));
    const binding = this.named('ValidatingAdmissionPolicyBinding', /with binding '([^']+)'/, reason);
    return this.follows(moment, `named/${stringAt(binding, 'spec', 'paramRef', 'name') ?? ''}`);
  }

  /** Whether the pods of that moment start after such a change, in their namespace or to a cluster-wide object. */
  private follows(moment: Moment, bearing: Bearing, counts: (effect: Effect) => boolean = () => true): boolean {
    const start = this.context.timeline.startOfPods(moment);
    return [moment.effect.object.metadata.namespace ?? '', ''].some((place) => {
      const changes = this.changes().get(`${place} ${bearing}`);
      const first = changes?.find(({ at, effect }) => at >= start || counts(effect));
      return first !== undefined && first.at < start;
    });
  }

  private named(kind: string, pattern: RegExp, reason: string): KubeObject | undefined {
    const name = pattern.exec(reason)?.[1];
    if (!name) return undefined;
    return this.context.surroundings.get({ apiVersion: `${ADMISSION}/v1`, kind, name, namespace: '' }).found;
  }

  private isBrought(apiVersion: string, kind: string, name = '', namespace = ''): boolean {
    const moments = this.context.timeline.effectsOn({ apiVersion, kind, name, namespace });
    return !moments[0]?.effect.before && moments.some(({ effect }) => effect.after);
  }
}

const isChange = (effect: Effect) =>
  Boolean(effect.hook) ||
  effect.action === 'recreate' ||
  !effect.before ||
  !effect.after ||
  changesIn(effect).length > 0;

/** `named`: a policy may take the object as its parameters. `may-create`: a task or an operator may make what is missing. */
type Bearing = 'sets-terms' | 'frees-quota' | 'may-create' | `Namespace/${string}` | `named/${string}`;

function bearingsOf({ object, before, after, hook }: Effect): Bearing[] {
  if (isNamespace(object)) return [`Namespace/${object.metadata.name}`];
  const group = groupOf(object);
  const setsTerms =
    ['LimitRange', 'ResourceQuota'].includes(groupKind(object)) || group === ADMISSION || POLICY_ENGINES.test(group);
  const freesQuota = before && (isClaim(before) ? !after : podSpecOf(before) && podCountOf(before) > 0);
  const bearings: (Bearing | false | undefined)[] = [
    setsTerms ? 'sets-terms' : !podSpecOf(object) && `named/${object.metadata.name}`,
    freesQuota && 'frees-quota',
    (hook ? isJobOrPod(object) : isCustom(object)) && 'may-create',
  ];
  return bearings.flatMap((bearing) => bearing || []);
}

/** Whether the effect on a LimitRange, quota, policy or webhook changes what gave the answer. */
function changesTermsOf({ outcome, reason = '' }: SampleAnswer, { object, before, after }: Effect): boolean {
  const { name } = object.metadata;
  if (groupKind(object) === 'LimitRange') return outcome !== 'invalid' || reason.includes('.resources');
  if (groupKind(object) === 'ResourceQuota') return reason.includes(`quota: ${name}`);
  if (groupOf(object) !== ADMISSION) return outcome === 'denied';
  const names = [name, ...listAt(before, 'webhooks').map((webhook) => stringAt(webhook, 'name'))];
  const mayMend =
    object.kind.startsWith('Mutating') &&
    (!after?.webhooks ||
      valuesAlong(after, 'webhooks.rules.resources').some((to) => /^(pods$|persistentvolumeclaims$|\*)/.test(`${to}`)));
  return mayMend || names.some((one) => reason.includes(`'${one}'`) || reason.includes(`"${one}"`));
}

/** Whether a workload's old pods may go first, and leave their share of a quota to its new ones. */
function freesOwnQuota({ action, before, after }: Effect): boolean {
  if (action === 'recreate' || after?.kind !== 'Deployment') return true;
  if (dig(after, 'spec', 'strategy', 'type') === 'Recreate' || podCountOf(after) < podCountOf(before)) return true;
  // A rolling update that may not lose a pod needs room for one more. A percentage is rounded down.
  const unavailable = String(dig(after, 'spec', 'strategy', 'rollingUpdate', 'maxUnavailable') ?? '25%');
  const most = Number.parseInt(unavailable, 10) * (unavailable.endsWith('%') ? podCountOf(after) / 100 : 1);
  return most >= 1 || /^0%?$/.test(String(dig(after, 'spec', 'strategy', 'rollingUpdate', 'maxSurge')));
}
