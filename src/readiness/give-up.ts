// When to stop waiting for a workload that has a fault. Many faults heal: an application crashes until its database
// is up, and an operator makes a Secret a moment after the pod asks for it.
import type { Fault, FaultKind } from './faults.ts';

export interface FaultHistory {
  /** How long the fault has lasted since anything else last became ready. */
  lastedMs: number;
  /** Restarts of the pod, or a Job's failed pods: in all, and within `lastedMs`. */
  failures: number;
  recentFailures: number;
  /** Something without a fault is still coming up, which may be what this one needs. */
  othersStarting: boolean;
}

const GIVE_UP_AFTER_MS: Record<FaultKind, number> = {
  'image-pull': 15_000,
  'cannot-start': 15_000,
  'missing-config': 20_000,
  'pod-refused': 20_000,
  unschedulable: 30_000,
  'crash-loop': 45_000,
  'out-of-memory': 45_000,
  failed: 45_000,
  'not-ready': Number.POSITIVE_INFINITY,
};
const FAILURES_THAT_MAKE_A_LOOP = 2;
const FACTOR_WHILE_OTHERS_START = 3;

export function isPastRecovery(fault: Fault, history: FaultHistory): boolean {
  if (fault.mayHeal) return false;
  if (history.othersStarting) return history.lastedMs >= GIVE_UP_AFTER_MS[fault.kind] * FACTOR_WHILE_OTHERS_START;
  const loops = history.failures >= FAILURES_THAT_MAKE_A_LOOP && history.recentFailures > 0;
  return loops || history.lastedMs >= GIVE_UP_AFTER_MS[fault.kind];
}
