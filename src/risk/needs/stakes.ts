import { dig, objectAt } from '../../core/json.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import { restartsPods } from '../../manifest/pod-spec.ts';
import type { Consent } from '../consent.ts';
import { hasFlag } from '../consent.ts';
import type { Effect } from '../effect.ts';
import { changesIn, isPassingHook } from '../effect.ts';
import type { Cause } from '../risk.ts';
import { leftUnlessNamed } from '../rules/credentials.ts';
import { podCountOf } from './pod-limits.ts';
import type { Timeline } from './timeline.ts';

export const refusedUnlessNamed = (consent: Consent, object: ObjectRef) =>
  hasFlag(consent.command, '--skip-checks') ? 'refused' : leftUnlessNamed(consent, object);

export interface Stakes {
  /** The old pods stop before new ones have started. */
  stopsFirst: boolean;
  /** No pods run in place of the new ones. */
  isNew: boolean;
}

/** The ruling on a workload whose new pods cannot start. */
export const NO_PODS_START: Omit<Cause<Stakes>, 'message'> = {
  id: 'rejected',
  ruling({ stopsFirst, isNew }, consent, object) {
    if (stopsFirst) return refusedUnlessNamed(consent, object) ?? 'warning';
    return isNew && hasFlag(consent.command, '--skip-checks') ? 'refused' : 'warning';
  },
  flag: () => '--skip-checks',
};

export function stakesOf(effect: Effect, timeline: Timeline): Stakes {
  const { object, before, hook } = effect;
  const stops = !isPassingHook(effect) && stopsFirst(effect, timeline);
  // Nothing waits for the pods of a CronJob.
  return { stopsFirst: stops, isNew: !stops && (hook !== undefined || !before) && object.kind !== 'CronJob' };
}

/** Only a rolling update that must keep some pods available starts a new pod before it stops the old ones. */
export function stopsFirst(effect: Effect, timeline: Timeline): boolean {
  const [before, { after }] = [timeline.formerOf(effect), effect];
  if (!after || podCountOf(before) === 0) return false;
  if (!effect.before) return after.kind !== 'CronJob';
  if (effect.action === 'recreate' && !effect.orphans) return true;
  if (!restartsPods(after, changesIn(effect))) return false;
  if (after.kind === 'StatefulSet' || after.kind === 'DaemonSet') return true;
  return dig(after, 'spec', 'strategy', 'type') === 'Recreate' || mostUnavailable(after) >= podCountOf(after);
}

/** The Deployment controller rounds a percentage down, and lets one pod go if it may not add any. */
function mostUnavailable(workload: KubeObject): number {
  const { maxUnavailable, maxSurge } = objectAt(workload, 'spec', 'strategy', 'rollingUpdate');
  const given = String(maxUnavailable ?? '25%');
  const amount = Number.parseInt(given, 10);
  const count = given.endsWith('%') ? Math.floor((amount * podCountOf(workload)) / 100) : amount;
  return Number.parseInt(String(maxSurge), 10) === 0 ? Math.max(count, 1) : count;
}
