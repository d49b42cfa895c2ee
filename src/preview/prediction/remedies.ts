// What to do about a failure, and what that costs. People paste these, so each must fit the kind.
import { isKnownInstaller, isPersonsTool } from '../../compare/managed-fields.ts';
import { unique } from '../../core/collections.ts';
import { someOf } from '../../core/text.ts';
import { dataHeldBy, isClaim, isTask } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupKind } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import { hooksOfEvent } from '../../release/hooks.ts';
import type { Failure, Upgrade } from '../model.ts';

export const RECREATE = '--recreate';
export const UPGRADE_CRDS = '--upgrade-crds';
export const STALE_CRD_REMEDY = `Helm never upgrades crds/; pass ${UPGRADE_CRDS}, which changes the CRD for every user of it in the cluster`;

/** What is lost, or stops, while an object is made anew. */
export function costOfRecreating(live: KubeObject): string {
  const kind = groupKind(live);
  if (kind === 'StatefulSet.apps') return 'its pods and claims stay as they are';
  const data = dataHeldBy(live);
  if (data) return `that destroys ${data}`;
  if (kind === 'Job.batch') return 'it then runs again';
  if (podSpecOf(live)) return 'all its pods stop before new ones start';
  if (kind === 'Service') return 'it gets a new address, and so does its load balancer';
  return kind.endsWith('Binding.rbac.authorization.k8s.io')
    ? 'its subjects lack the role meanwhile'
    : 'it is absent meanwhile';
}

export function remedyForImmutable(live: KubeObject): string {
  const keep = isClaim(live) ? "put the claim's live values into the chart" : 'keep the old value';
  const needsPermission = dataHeldBy(live) && live.kind !== 'StatefulSet' ? ' --allow-data-loss' : '';
  return `${keep}; or pass ${RECREATE} ${live.kind}/${live.metadata.name}${needsPermission} to make it anew: ${costOfRecreating(live)}`;
}

export function remedyForConflict(managers: string[]): string {
  const controllers = unique(managers).filter((manager) => !isPersonsTool(manager) && !isKnownInstaller(manager));
  return controllers.length > 0
    ? `leave the field out of the chart; or pass --force-conflicts, which erases what ${controllers.join(' and ')} wrote there: whatever relies on that breaks until it is written again, and then the conflict is back`
    : 'put the live value into the chart; or pass --force-conflicts, which erases that edit';
}

export function remedyFor({ id, managers = [] }: Failure, live: KubeObject | undefined): string {
  if (id === 'conflict') return remedyForConflict(managers);
  if (id === 'stale-crd') return STALE_CRD_REMEDY;
  if (id === 'immutable' && live) return remedyForImmutable(live);
  return live
    ? 'correct the chart; or, where the chart is sound and only the merge is not, edit that field by hand first'
    : 'correct the chart or its values';
}

/** A hook may delete or change the very object that is in the way, and nothing can tell beforehand. */
export function hookMayMend({ hooks, operation }: Upgrade): string {
  const first = hooksOfEvent(hooks, `pre-${operation}`).filter(({ object }) => isTask(object));
  const names = someOf(
    first.map(({ object }) => `${object.kind}/${object.metadata.name ?? object.metadata.generateName}`),
  );
  return first.length > 0
    ? `. The pre-${operation} hook ${names} runs first and may mend this; if it does, pass --skip-checks`
    : '';
}
