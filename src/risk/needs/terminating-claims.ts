// Finds claims that someone has deleted, and that survive only because a running pod mounts them.
import { CLAIMS } from '../../cluster/resource.ts';
import { dig } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { hasPods, restartsPods } from '../../manifest/pod-spec.ts';
import { volumesOf } from '../../manifest/volumes.ts';
import type { Effect } from '../effect.ts';
import { changesIn, deletedBy } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import { workloadsOfOperators } from './graph.ts';

const LAST_USER_STOPS: Cause<{ terminating: KubeObject[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: (_, { command }) => (command === 'delete' ? 'needs-yes' : undefined),
  message: ({ terminating }, wording) =>
    `its pods would stop, and only they still hold the deleted ${wording.names(terminating)}, so the data would go`,
  remedy: () => "first copy the data out, or set the volume's reclaim policy to Retain",
};

export function findTerminatingClaims(context: RuleContext): Risk[] {
  const { effects, surroundings, cascade } = context;
  const direct = effects.flatMap((effect) => ({ object: effect.object, names: claimsLetGoBy(effect) }));
  const collected = workloadsOfOperators(context).map(({ workload }) => ({
    object: workload,
    names: claimsInUseBy(workload),
  }));
  return [...direct, ...collected].flatMap(({ object, names }) => {
    if (names.length === 0) return [];
    const { found } = surroundings.list(CLAIMS, object.metadata.namespace ?? '', { metadataOnly: true });
    // A claim that the plan deletes too is reported as deleted data.
    const terminating = found.filter(
      (claim) => claim.metadata.deletionTimestamp && names.includes(claim.metadata.name) && !cascade.isRemoved(claim),
    );
    return terminating.length > 0 ? riskOf(LAST_USER_STOPS, object, { terminating }) : [];
  });
}

function claimsInUseBy(workload: KubeObject | undefined): string[] {
  return hasPods(workload) ? volumesOf(workload).flatMap(({ claims }) => claims) : [];
}

/** The claims of the pods that the effect restarts, deletes or scales away. */
function claimsLetGoBy(effect: Effect): string[] {
  const { before, after, orphans, hook } = effect;
  const names = hook ? [] : claimsInUseBy(before);
  if (names.length === 0 || (deletedBy(effect) && !orphans)) return names;
  if (!after) return [];
  if (restartsPods(after, changesIn(effect))) return names;
  const scalesDown = Number(dig(after, 'spec', 'replicas')) < Number(dig(before, 'spec', 'replicas'));
  const kept = new Set(claimsInUseBy(after));
  return scalesDown ? names.filter((name) => !kept.has(name)) : [];
}
