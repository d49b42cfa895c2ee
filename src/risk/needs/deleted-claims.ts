// Finds claims that someone has deleted: those that only a running pod still holds, and those that Helm makes anew.
import { CLAIMS, VOLUMES } from '../../cluster/resource.ts';
import { unique } from '../../core/collections.ts';
import { dig, stringAt } from '../../core/json.ts';
import { isClaim } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { byName } from '../../manifest/object.ts';
import { hasPods, restartsPods } from '../../manifest/pod-spec.ts';
import { isPrepopulatedClaim, volumesOf } from '../../manifest/volumes.ts';
import type { Effect } from '../effect.ts';
import { changesIn, deletedBy, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import { workloadsOfOperators } from './graph.ts';
import { volumesReservedFor } from './storage-classes.ts';

const LAST_USER_STOPS: Cause<{ terminating: KubeObject[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: (_, { command }) => (command === 'delete' ? 'needs-yes' : undefined),
  message: ({ terminating }, wording) =>
    `its pods would stop, and only they still hold the deleted ${wording.names(terminating)}, so the data would go`,
  remedy: () => "first copy the data out, or set the volume's reclaim policy to Retain",
};

const REMADE_EMPTY: Cause<object> = {
  id: 'unexpected',
  isLoss: true,
  message: () => 'it has been deleted, and is made anew without its data',
  remedy: () => 'if you have a backup, restore the claim first',
};

const VOLUME_LEFT_BEHIND: Cause<{ volumes: KubeObject[] }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  message: ({ volumes }, wording) =>
    `it has been deleted, and would be made anew empty, while its data stays behind in ${wording.names(volumes)}`,
  remedy: () => "to get that back, first remove the uid from the volume's spec.claimRef",
};

export function findDeletedClaims(context: RuleContext): Risk[] {
  return [...terminatingClaims(context), ...remadeClaims(context)];
}

/** `revert` makes a claim anew only if it is named, so this is about Helm's writes. */
function remadeClaims({ effects, surroundings }: RuleContext): Risk[] {
  return effects.flatMap(({ action, origin, object }) => {
    if (action !== 'create' || origin !== 'manifest' || !isClaim(object)) return [];
    // A failed revision may never have made it.
    if (!surroundings.listingsOf(object).some(({ source }) => source?.record.status === 'deployed')) return [];
    const reserved = volumesReservedFor(object, surroundings.list(VOLUMES, '').found);
    // A volume that names the claim without a uid is bound to the new one.
    if (isPrepopulatedClaim(object) || reserved.some(({ spec }) => !dig(spec, 'claimRef', 'uid'))) return [];
    const volumes = reserved.filter(({ spec }) => stringAt(spec, 'persistentVolumeReclaimPolicy') === 'Retain');
    return volumes.length > 0 ? riskOf(VOLUME_LEFT_BEHIND, object, { volumes }) : riskOf(REMADE_EMPTY, object, {});
  });
}

function terminatingClaims(context: RuleContext): Risk[] {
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
    const terminating = unique(names)
      .flatMap((name) => byName(found).get(name) ?? [])
      .filter((claim) => claim.metadata.deletionTimestamp && !cascade.isRemoved(claim));
    return terminating.length > 0 ? riskOf(LAST_USER_STOPS, object, { terminating }) : [];
  });
}

function claimsInUseBy(workload: KubeObject | undefined): string[] {
  return hasPods(workload) ? volumesOf(workload).flatMap(({ claims }) => claims) : [];
}

/** The claims of the pods that the effect restarts, deletes or scales away. */
function claimsLetGoBy(effect: Effect): string[] {
  const { before, after, orphans } = effect;
  const names = isPassingHook(effect) ? [] : claimsInUseBy(before);
  if (names.length === 0 || (deletedBy(effect) && !orphans)) return names;
  if (!after) return [];
  if (restartsPods(after, changesIn(effect))) return names;
  const scalesDown = Number(dig(after, 'spec', 'replicas')) < Number(dig(before, 'spec', 'replicas'));
  const kept = new Set(claimsInUseBy(after));
  return scalesDown ? names.filter((name) => !kept.has(name)) : [];
}
