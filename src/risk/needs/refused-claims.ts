// Finds workloads whose pods would never start, since a claim that a controller makes for them is refused or gets no
// volume. The server admits the workload all the same.

import { CLAIMS } from '../../cluster/resource.ts';
import { parseQuantity } from '../../compare/quantity.ts';
import { once } from '../../core/collections.ts';
import { dig, jsonEqual, listAt, own } from '../../core/json.ts';
import { claimNamesOf, isClaim, isJobOrPod } from '../../manifest/kinds.ts';
import { claimsByTemplate, ephemeralClaimsOf } from '../../manifest/made-claims.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { byName, refOf } from '../../manifest/object.ts';
import { hasPods, podSpecOf, podSpecPathOf } from '../../manifest/pod-spec.ts';
import type { Effect } from '../effect.ts';
import { isPassingHook } from '../effect.ts';
import type { Cause, Risk, Wording } from '../risk.ts';
import { eitherOf, riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { howToName } from '../rules/credentials.ts';
import { listAfterThePlan } from './graph.ts';
import { LIMIT_RANGES } from './namespace-rules.ts';
import { PodAdmission } from './pod-admission.ts';
import { podCountOf } from './pod-limits.ts';
import { QuotaLedger } from './quotas.ts';
import { NO_PODS_START, type Stakes, stakesOf } from './stakes.ts';
import { requestedBytes, unboundRisks, withItsClass } from './storage-classes.ts';

/** The server's `reason`, or the `demand` of a LimitRange or ResourceQuota. */
type Refusal = { reason: string } | { rule: KubeObject; demand: string };

const refusalIn = (refusal: Refusal, wording: Wording) =>
  'rule' in refusal
    ? `${wording.name(refusal.rule)} would refuse the claims of its pods: it ${refusal.demand}`
    : `the API server would refuse the claims of its pods: ${refusal.reason}`;

const CLAIMS_REJECTED: Cause<Refusal & Stakes> = {
  ...NO_PODS_START,
  message: (facts, wording) => `${facts.stopsFirst ? 'its old pods would stop, and ' : ''}${refusalIn(facts, wording)}`,
  remedy: ({ stopsFirst }, wording) =>
    eitherOf('make the claims fit, or change what refuses them', stopsFirst && howToName(wording)),
};

const CLAIMS_IN_DOUBT: Cause<{ reason: string }> = {
  id: 'unexpected',
  message: ({ reason }) => `the claims of its pods may be refused: ${reason}`,
};

export function findRefusedClaims(context: RuleContext): Risk[] {
  const { timeline, surroundings } = context;
  const admission = new PodAdmission(context);
  // A controller tries again, so its claims meet the quota as the whole plan leaves it.
  const ledger = once(() => new QuotaLedger(context));
  const isAbsent = (claim: KubeObject, { before }: Effect) => {
    const last = timeline.effectsOn(refOf(claim)).at(-1);
    const { found, unread } = surroundings.list(CLAIMS, claim.metadata.namespace ?? '', { metadataOnly: true });
    // Where claims cannot be listed, a new StatefulSet may find those of an earlier one.
    return last ? !last.effect.after : unread ? before !== undefined : !byName(found).has(claim.metadata.name);
  };

  return timeline.moments.flatMap((moment): Risk[] => {
    const { effect } = moment;
    const { object, before, after, isUnread } = effect;
    if (!after || isUnread) return [];
    if (isClaim(after)) return before ? [] : unboundRisks(object, after, false, context);
    if (!podSpecOf(after) || !hasPods(after) || before === after) return [];

    const had = new Set(before && claimNamesOf(before));
    const templated = claimsByTemplate(after).map((claims) =>
      claims.filter((claim) => !had.has(claim.metadata.name) && isAbsent(claim, effect)),
    );
    const isPassing = isPassingHook(effect);
    const [old, next] = [isPassing ? undefined : before, after].map(ephemeralClaimsOfAll) as [
      KubeObject[],
      KubeObject[],
    ];
    const isAlike = (claim: KubeObject) => old.some(({ spec }) => jsonEqual(spec, claim.spec));
    const ephemeral = ephemeralClaimsOf(after).filter(
      (claim) => isPassing || next.length > old.length || !isAlike(claim),
    );
    const samples = [...templated.flatMap((claims) => claims.slice(0, 1)), ...ephemeral];
    if (samples.length === 0) return [];

    const stakes = stakesOf(effect, timeline);
    // A running pod cannot take another claim, so it has to stop. More replicas alone stop none.
    const running = new Set(before && claimNamesOf(withReplicasOf(before, after)));
    const stopsFirst =
      samples.some(({ metadata }) => running.has(metadata.name)) ||
      (stakes.stopsFirst && (!before || ephemeral.length > 0));
    const paths = ephemeral.length > 0 ? [podSpecPathOf(after).slice(0, 2)] : [['spec', 'replicas'], TEMPLATES];
    const rejected = (refusal: Refusal) => [
      riskOf(CLAIMS_REJECTED, object, { ...stakes, ...refusal, stopsFirst, paths }),
    ];

    const classed = (claims: KubeObject[]) => claims.map((claim) => withItsClass(claim, context));
    const { namespace = '' } = object.metadata;
    const was = classed(old);
    const will = classed([...templated.flat(), ...next]);
    const [excess] = ledger().add(namespace, CLAIMS.plural, was, will);
    // The claims of a Job go with its pods.
    if (isJobOrPod(after) || after.kind === 'CronJob') ledger().add(namespace, CLAIMS.plural, will, was);
    if (excess) return rejected({ rule: excess.quota, demand: `limits ${excess.resource} to ${excess.limit}` });
    const ranges = listAfterThePlan(LIMIT_RANGES, namespace, context);
    const [breach] = samples.flatMap((claim) => ranges.flatMap((range) => unmetSizes(claim, range)));
    if (breach) return rejected(breach);
    const refusals = samples.flatMap((claim) => admission.verdictOnClaim(moment, claim) ?? []);
    const { reason, doubt } = refusals.find((refusal) => !refusal.doubt) ?? refusals[0] ?? {};
    if (reason !== undefined) return doubt ? [riskOf(CLAIMS_IN_DOUBT, object, { reason })] : rejected({ reason });
    return samples.flatMap((claim) => unboundRisks(object, claim, stopsFirst, context)).slice(0, 1);
  });
}

const TEMPLATES = ['spec', 'volumeClaimTemplates'];

const withReplicasOf = (before: KubeObject, after: KubeObject): KubeObject => ({
  ...before,
  spec: { ...(before.spec as object), volumeClaimTemplates: listAt(after, ...TEMPLATES) },
});

function ephemeralClaimsOfAll(workload: KubeObject | undefined): KubeObject[] {
  const claims = workload ? ephemeralClaimsOf(workload) : [];
  return claims.flatMap((claim) => Array.from({ length: podCountOf(workload) }, () => claim));
}

function unmetSizes(claim: KubeObject, range: KubeObject): Refusal[] {
  const size = requestedBytes(claim);
  return listAt(range, 'spec', 'limits')
    .filter((limit) => own(limit, 'type') === CLAIMS.kind)
    .flatMap((limit) =>
      (['max', 'min'] as const).flatMap((side) => {
        const text = dig(limit, side, 'storage');
        const bound = parseQuantity(text) ?? size;
        const isBroken = side === 'max' ? size > bound : size < bound;
        return isBroken
          ? { rule: range, demand: `allows a claim at ${side === 'max' ? 'most' : 'least'} ${text}` }
          : [];
      }),
    );
}
