// Tells which objects a plan's own pods will create, as a chart's Job or operator creates a webhook's certificate.
import { groupBy, once, unique } from '../../core/collections.ts';
import { stringAt, valuesAlong } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { identityOfRef, refOf } from '../../manifest/object.ts';
import { containersOf, hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import type { RuleContext } from '../rule-context.ts';
import { needsOfPods } from './graph.ts';
import { accountsOf, beyond, isBinding, permissionsOf, roleOf } from './permissions.ts';
import type { Moment } from './timeline.ts';

/** Pods are taken to create an object if they may, can start without it, and are given its name or a right to it by name. */
export function madeByPods(starts: Moment[], context: RuleContext): (wanted: ObjectRef, by: number) => boolean {
  const byName = once(() => groupBy(namesKnownTo(starts, context), ({ name }) => name));
  return (wanted, by) =>
    (byName().get(wanted.name) ?? []).some(({ at, grants, needs }) => {
      if (at >= by || needs.has(identityOfRef(wanted))) return false;
      const held = grants.flatMap(({ namespace, rights }) =>
        !namespace || namespace === wanted.namespace ? rights : [],
      );
      return beyond([['create', '', `${wanted.kind.toLowerCase()}s`, '*']], held).length === 0;
    });
}

function namesKnownTo(starts: Moment[], { timeline, surroundings }: RuleContext) {
  const subjects = timeline.moments.flatMap(({ effect: { after } }) =>
    after && isBinding(after) ? accountsOf(after).map((account) => ({ account, binding: refOf(after) })) : [],
  );
  const byAccount = groupBy(subjects, ({ account }) => identityOfRef(account));
  return starts.flatMap((start) => {
    const workload = start.effect.after as KubeObject;
    if (!hasPods(workload)) return [];
    const name = stringAt(podSpecOf(workload), 'serviceAccountName') || 'default';
    const account = identityOfRef({ ...refOf(workload), apiVersion: 'v1', kind: 'ServiceAccount', name });
    const runsAt = timeline.startOfPods(start);
    const grants = (byAccount.get(account) ?? []).flatMap(({ binding }) => {
      const stored = timeline.lastBefore(binding, runsAt)?.after;
      const role = stored && roleOf(stored);
      if (!role) return [];
      const written = timeline.lastBefore(role, runsAt);
      const rights = permissionsOf(written ? written.after : surroundings.get(role).found);
      return { namespace: stored.kind === 'RoleBinding' ? binding.namespace : undefined, rights };
    });
    const needs = new Set(
      needsOfPods(workload).flatMap(({ needed, optional }) => (optional ? [] : identityOfRef(needed))),
    );
    const inRoles = grants.flatMap(({ rights }) => rights.flatMap((right) => right.slice(-1)));
    return unique([...wordsGivenTo(workload), ...inRoles]).map((name) => ({ name, at: start.at, grants, needs }));
  });
}

function wordsGivenTo(workload: KubeObject): string[] {
  return containersOf(workload)
    .flatMap((container) => ['command', 'args', 'env.value'].flatMap((path) => valuesAlong(container, path)))
    .flatMap((text) => String(text).split(/[^\w.-]+/));
}
