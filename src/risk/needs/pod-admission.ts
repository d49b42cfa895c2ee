// Asks the API server about the Pod or claim that a workload's controller would make, and decides what the answer says about
// the plan. A refusal counts unless something shows that the real pods will not meet it.
import { isCustom } from '../../cluster/absence.ts';
import { groupBy, oncePer } from '../../core/collections.ts';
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
  /** The moments at which an object changes, by namespace. */
  private changes?: Map<string, Moment[]>;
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
    const start = this.context.timeline.startOfPods(moment);
    const earlier = this.changesAround(moment.effect.object.metadata.namespace ?? '').flatMap(({ at, effect }) =>
      at < start ? effect : [],
    );
    if (earlier.some((effect) => this.mayLift(effect, answer, moment.effect))) return undefined;
    if (outcome === 'unanswered') return { reason, doubt: 'unanswered' };
    if (outcome === 'forbidden' && /not found|no \w+ with name/.test(reason)) {
      const mayMakeIt = ({ object, hook }: Effect) =>
        object !== moment.effect.object && (hook ? isJobOrPod(object) : isCustom(object));
      const doubt = earlier.some(mayMakeIt) ? 'may-be-made' : undefined;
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

  /** Whether the effect changes what gave the refusal. */
  private mayLift(effect: Effect, { outcome, reason = '' }: SampleAnswer, starting: Effect): boolean {
    const { object, before, after } = effect;
    const { name } = object.metadata;
    if (isNamespace(object))
      return (
        outcome !== 'invalid' &&
        name === starting.object.metadata.namespace &&
        !jsonEqual(before?.metadata.labels, after?.metadata.labels)
      );
    if (groupKind(object) === 'LimitRange') return outcome !== 'invalid' || reason.includes('.resources');
    if (groupKind(object) === 'ResourceQuota') return reason.includes(`quota: ${name}`);
    if (POLICY_ENGINES.test(groupOf(object))) return outcome === 'denied';
    if (groupOf(object) === ADMISSION) {
      const names = [name, ...listAt(before, 'webhooks').map((webhook) => stringAt(webhook, 'name'))];
      const mayMend =
        object.kind.startsWith('Mutating') &&
        (!after?.webhooks ||
          valuesAlong(after, 'webhooks.rules.resources').some((to) =>
            /^(pods$|persistentvolumeclaims$|\*)/.test(`${to}`),
          ));
      return mayMend || names.some((one) => reason.includes(`'${one}'`) || reason.includes(`"${one}"`));
    }
    if (/exceeded quota/.test(reason)) return freesQuota(effect, effect === starting);
    const binding = this.named('ValidatingAdmissionPolicyBinding', /with binding '([^']+)'/, reason);
    return !podSpecOf(object) && stringAt(binding, 'spec', 'paramRef', 'name') === name;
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

  /** The changes in the namespace, and to cluster-wide objects. */
  private changesAround(namespace: string): Moment[] {
    this.changes ??= groupBy(
      this.context.timeline.moments.filter(
        ({ effect }) =>
          effect.hook ||
          effect.action === 'recreate' ||
          !effect.before ||
          !effect.after ||
          changesIn(effect).length > 0,
      ),
      ({ effect }) => effect.object.metadata.namespace ?? '',
    );
    return [namespace, ''].flatMap((place) => this.changes?.get(place) ?? []);
  }
}

/** Whether old pods or claims may go, and leave their share to new ones. */
function freesQuota({ action, before, after }: Effect, isOwn: boolean): boolean {
  if (before && isClaim(before)) return !after;
  if (!before || !podSpecOf(before) || podCountOf(before) === 0) return false;
  if (!isOwn || action === 'recreate' || after?.kind !== 'Deployment') return true;
  if (dig(after, 'spec', 'strategy', 'type') === 'Recreate' || podCountOf(after) < podCountOf(before)) return true;
  // A rolling update that may not lose a pod needs room for one more. A percentage is rounded down.
  const unavailable = String(dig(after, 'spec', 'strategy', 'rollingUpdate', 'maxUnavailable') ?? '25%');
  const most = Number.parseInt(unavailable, 10) * (unavailable.endsWith('%') ? podCountOf(after) / 100 : 1);
  return most >= 1 || /^0%?$/.test(String(dig(after, 'spec', 'strategy', 'rollingUpdate', 'maxSurge')));
}
