// Finds containers that must run as root and may not. The server admits their pods, and the kubelet never starts them.
import { stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { containersOf, hasPods, podSpecOf, podSpecPathOf } from '../../manifest/pod-spec.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { securityContextOf } from './pod-security.ts';
import { NO_PODS_START, stakesOf } from './stakes.ts';

const ROOT_FORBIDDEN: Cause<ReturnType<typeof stakesOf> & { containers: string[] }> = {
  ...NO_PODS_START,
  message: ({ stopsFirst, containers }, wording) =>
    `${stopsFirst ? 'its old pods would stop, and ' : ''}its container ${wording.some(containers)} cannot start with both runAsNonRoot and runAsUser: 0`,
  remedy: () => 'give it another user, or set runAsNonRoot to false for it',
};

const forbiddenIn = (workload: KubeObject | undefined) =>
  containersOf(workload).flatMap((container) => {
    const { runAsNonRoot, runAsUser } = securityContextOf(workload && podSpecOf(workload), container);
    return runAsNonRoot === true && runAsUser === 0 ? (stringAt(container, 'name') ?? '') : [];
  });

export function findForbiddenRoot({ effects, timeline }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { object, after, isUnread } = effect;
    // Where the old template has the same fault, a webhook may mend its pods.
    const known = forbiddenIn(timeline.formerOf(effect));
    const containers = forbiddenIn(after).filter((name) => !known.includes(name));
    if (containers.length === 0 || isUnread || !hasPods(after)) return [];
    const paths = [podSpecPathOf(object).slice(0, 2)];
    return riskOf(ROOT_FORBIDDEN, object, { ...stakesOf(effect, timeline), containers, paths });
  });
}
