// Finds containers that the API server admits, and that no kubelet starts.
import { unique } from '../../core/collections.ts';
import { jsonEqual, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { containersOf, hasPods, podSpecOf, podSpecPathOf } from '../../manifest/pod-spec.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { securityContextOf } from './pod-security.ts';
import { NO_PODS_START, type Stakes, stakesOf } from './stakes.ts';

type Fault = 'root' | 'image';

const WORDS: Record<Fault, { cause: string; remedy: string }> = {
  root: {
    cause: 'with both runAsNonRoot and runAsUser: 0',
    remedy: 'give it another user, or set runAsNonRoot to false for it',
  },
  image: { cause: "since its image's name is not valid", remedy: "set the image's repository and tag" },
};

const CANNOT_START: Cause<Stakes & { fault: Fault; containers: string[] }> = {
  ...NO_PODS_START,
  message: ({ stopsFirst, containers, fault }, wording) =>
    `${stopsFirst ? 'its old pods would stop, and ' : ''}its container ${wording.some(containers)} cannot start ${WORDS[fault].cause}`,
  remedy: ({ fault }) => WORDS[fault].remedy,
};

/** What a template prints for an unset part. Other odd names may be placeholders, which a webhook replaces. */
const LACKS_A_PART = /%!|<nil>|<no value>|^[:/]|[:/@]$|[:/]:/;

function faultsOf(workload: KubeObject | undefined): { fault: Fault; name: string }[] {
  return containersOf(workload).flatMap((container) => {
    const { runAsNonRoot, runAsUser } = securityContextOf(workload && podSpecOf(workload), container);
    const faults: Fault[] = [];
    if (runAsNonRoot === true && runAsUser === 0) faults.push('root');
    if (LACKS_A_PART.test(stringAt(container, 'image') ?? '')) faults.push('image');
    return faults.map((fault) => ({ fault, name: stringAt(container, 'name') ?? '' }));
  });
}

export function findUnstartableContainers({ effects, timeline }: RuleContext): Risk[] {
  return effects.flatMap((effect) => {
    const { object, after, isUnread } = effect;
    if (isUnread || !hasPods(after)) return [];
    // Where the old template has the same fault, a webhook may mend its pods.
    const known = faultsOf(timeline.formerOf(effect));
    const added = faultsOf(after).filter((one) => !known.some((old) => jsonEqual(old, one)));
    return unique(added.map(({ fault }) => fault)).map((fault) => {
      const containers = added.flatMap((one) => (one.fault === fault ? one.name : []));
      const paths = [podSpecPathOf(object).slice(0, 2)];
      return riskOf(CANNOT_START, object, { ...stakesOf(effect, timeline), fault, containers, paths });
    });
  });
}
