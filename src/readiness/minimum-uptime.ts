// Kubernetes calls a container with no readiness probe ready the moment it starts, also between two crashes.
// So such a container, and any that has restarted, has to stay up for a moment before we believe it.
import { cached } from '../core/collections.ts';
import { dig, listAt, own, stringAt } from '../core/json.ts';
import type { KubeObject } from '../manifest/object.ts';

const WITHOUT_A_PROBE_MS = 5000;
const AFTER_A_RESTART_MS = 10_000;

export class MinimumUptime {
  private readonly firstSeen = new Map<string, number>();

  holds(pod: KubeObject, now: number): boolean {
    const held = listAt(pod, 'status', 'containerStatuses').map((status) => {
      const startedAt = Date.parse(stringAt(status, 'state', 'running', 'startedAt') ?? '');
      if (Number.isNaN(startedAt)) return false;
      const [name, restarts] = [own(status, 'name'), Number(own(status, 'restartCount') ?? 0)];
      const container = listAt(pod, 'spec', 'containers').find((candidate) => own(candidate, 'name') === name);
      const isProbed = dig(container, 'readinessProbe') ?? dig(container, 'startupProbe');
      const termMs = restarts > 0 ? AFTER_A_RESTART_MS : isProbed ? 0 : WITHOUT_A_PROBE_MS;
      // The node's clock may be ahead of ours.
      const seenAt = cached(this.firstSeen, `${pod.metadata.uid} ${name} ${restarts}`, () => now);
      return now - Math.min(startedAt, seenAt) < termMs;
    });
    return held.includes(true);
  }
}
