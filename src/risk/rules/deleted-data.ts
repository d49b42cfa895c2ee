// Finds data that is lost when an object is deleted.
import { isCustom } from '../../cluster/absence.ts';
import { CLAIMS, CRDS, NAMESPACES, VOLUMES } from '../../cluster/resource.ts';
import { groupBy, indexBy, unique } from '../../core/collections.ts';
import { dig, stringAt } from '../../core/json.ts';
import { plural } from '../../core/text.ts';
import {
  claimNamesOf,
  claimPrefixesOf,
  claimsOfStatefulSet,
  dataHeldBy,
  isClaim,
  isReclaimed,
  isStorage,
  VOLUME_SNAPSHOTS,
} from '../../manifest/kinds.ts';
import { belongsTo, claimedBy } from '../../manifest/marks.ts';
import type { KindRef, KubeObject } from '../../manifest/object.ts';
import { groupKind, identityOf, refOf } from '../../manifest/object.ts';
import { uninstallPolicyOf } from '../../manifest/resource-policy.ts';
import { isRecordOf } from '../../release/ownership.ts';
import { isCrdOrNamespace } from '../cascade.ts';
import type { Consent, Ruling } from '../consent.ts';
import type { Effect } from '../effect.ts';
import { deletedBy } from '../effect.ts';
import { boundClaimOf } from '../needs/graph.ts';
import type { Cause, Risk, Wording } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import type { Answer } from '../surroundings.ts';
import { joinAnswers, listWidely } from '../surroundings.ts';

export const NEEDS_ALLOW_DATA_LOSS = { id: 'data-loss', flag: () => '--allow-data-loss' as const } as const;

export function whyHelmDeletes({ hook, isMovedToCrds, isUninstall, isUndo }: Effect): string {
  if (isUndo) return 'the undo would delete it';
  if (isUninstall) return 'the release is uninstalled, so Helm would delete it';
  const why = isMovedToCrds ? 'it moved from templates/ to crds/' : 'the chart no longer has it';
  return `${hook ? 'it is a hook that Helm makes anew' : why}, so Helm would delete it`;
}

interface Loss {
  effect: Effect;
  /** The claims, volumes and other objects with data that are deleted. May include the object itself. */
  related: KubeObject[];
  /** The error, if `related` may be incomplete. */
  unread?: string;
  /** The owner with which the garbage collector deletes the data, whatever its annotations say. */
  owner?: KubeObject;
}

function destroying({ effect }: Loss, what: string): string {
  if (effect.action === 'recreate' && !effect.hook) return `making it anew destroys ${what}`;
  return effect.origin ? `${whyHelmDeletes(effect)}, and with it ${what}` : `deleting it destroys ${what}`;
}

function howToKeep(
  { effect: { hook, event, action, origin, isUninstall }, owner, related }: Loss,
  wording: Wording,
): string {
  if (hook) return `to keep it, ${wording.skipHook(event)}`;
  if (owner && action !== 'recreate')
    return claimPrefixesOf(owner).length > 0 && dataHeldBy(owner)
      ? `to keep the data, first set persistentVolumeClaimRetentionPolicy.whenDeleted of ${wording.name(owner)} to Retain`
      : `to keep the data, first remove the ownerReferences of ${wording.names(related)}`;
  // `helm uninstall` reads the policy from the record, so annotating the live object would not help.
  if (isUninstall) return 'to keep it, first deploy it with the annotation helm.sh/resource-policy: keep';
  if (action === 'recreate') return 'to keep that, leave out --recreate';
  return origin || wording.command === 'delete' ? wording.keepIt() : 'leave it';
}

/** Nothing stops a deletion that has begun. */
const isTerminating = ({ metadata }: KubeObject) => metadata.deletionTimestamp !== undefined;

/** Lets the undo of `--atomic` delete objects that the failed run itself created. */
export function allowedIfMadeByThisRun(objects: KubeObject[], { isMadeByThisRun }: Consent): Ruling | undefined {
  return isMadeByThisRun && objects.every(isMadeByThisRun) ? 'note' : undefined;
}

/**
 * `isOwn`: the data is the release's alone. `delete` then only asks for confirmation, since destroying it is what was
 * requested.
 */
const DATA_DELETED: Cause<Loss & { isOwn: boolean }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: ({ effect, related, isOwn }, consent) =>
    consent.command === 'delete' && isOwn
      ? related.length > 0 && related.every(isTerminating)
        ? 'warning'
        : 'needs-yes'
      : allowedIfMadeByThisRun(related.length > 0 ? related : [effect.before ?? effect.object], consent),
  message(loss, wording) {
    const { effect, related, unread } = loss;
    const object = effect.before ?? effect.object;
    const owned = related.filter((other) => other !== object);
    const parts = [
      owned.length > 0 && !isStorage(object) ? undefined : dataHeldBy(object),
      owned.length > 0 && `the data of ${wording.names(owned)}`,
      unread && `whatever claims it owns, which cannot be told: ${unread}`,
    ];
    const isHeld = groupKind(object) === VOLUMES.kind && owned.some(isClaim);
    return `${destroying(loss, parts.filter(Boolean).join(', and '))}${isHeld ? ' (the volume stays Terminating until that claim goes)' : ''}`;
  },
  remedy: howToKeep,
};

/** A CRD or Namespace is deleted. `related` are the objects in it that are not the release's. */
const HOLDER_DELETED: Cause<Loss> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling({ effect, related, unread }, consent) {
    const holder = effect.before ?? effect.object;
    // Others may have put something into a Namespace or CRD that this run made.
    if (consent.command !== 'delete')
      return unread || related.length > 0 ? undefined : allowedIfMadeByThisRun([holder], consent);
    if (!unread && related.every((object) => consent.picks?.(refOf(object)))) return 'note';
    return isTerminating(holder) ? 'warning' : undefined;
  },
  message(loss, wording) {
    const { effect, related, unread } = loss;
    if (effect.origin || (related.length === 0 && !unread))
      return destroying(loss, `${dataHeldBy(effect.object)}${related.length > 0 ? `: ${wording.names(related)}` : ''}`);
    return unread
      ? `cannot tell what deleting it takes with it: ${unread}`
      : `deleting it takes ${plural(related.length, 'other object')} with it: ${wording.names(related)}`;
  },
  remedy: howToKeep,
};

export function findDeletedData(context: RuleContext): Risk[] {
  const { effects, surroundings, cascade } = context;
  const owners = cascade.deleted.filter((object) => !isRecordOf(object, surroundings.release));
  const owned = ownedData(context, owners);
  const byOwner = groupBy(owned.found, ({ owner }) => identityOf(owner));
  const deletions = indexBy(effects.filter((effect) => deletedBy(effect) && !effect.orphans).reverse(), ({ object }) =>
    identityOf(object),
  );
  const ownerOf = new Map(owned.found.map(({ data, owner }) => [identityOf(data), owner]));
  for (const set of owners) for (const claim of claimsOfSet(set, context)) ownerOf.set(identityOf(claim), set);
  return [...deletions.values()].reverse().flatMap((effect): Risk[] => {
    const object = deletedBy(effect) as KubeObject;
    if (isCrdOrNamespace(object)) return [holderDeleted(effect, object, context)];
    const dependants = [
      ...(byOwner.get(identityOf(object)) ?? []).map(({ data }) => data),
      ...claimsOfSet(object, context),
      ...claimOfVolume(object, context),
      ...keptVolumeOfClaim(object, context),
    ];
    const related = [...indexBy([...(isStorage(object) ? [object] : []), ...dependants], identityOf).values()];
    // Of built-in kinds, only a StatefulSet makes claims of its own.
    const unread = isCustom(object) ? owned.unreadFor(object) : undefined;
    if (related.length === 0 && !unread && !dataHeldBy(object)) return [];
    const isOwn = dependants.every(
      (data) => !uninstallPolicyOf(data) && (!claimedBy(data) || belongsTo(data, surroundings.release)),
    );
    const owner = related.map((data) => ownerOf.get(identityOf(data))).find((one) => one && !isStorage(one));
    return [riskOf(DATA_DELETED, object, { effect, related, unread, isOwn, owner })];
  });
}

function holderDeleted(effect: Effect, holder: KubeObject, { cascade, surroundings }: RuleContext): Risk {
  const { found, unread } = cascade.contentsOf(holder);
  const objects = found.map(({ live }) => live);
  const isLeftByAHook = (live: KubeObject) =>
    !isClaim(live) &&
    surroundings.listingsOf(live).at(-1)?.origin === 'hook' &&
    surroundings.ownershipOf(live).verdict === 'hook';
  // Custom resources that the plan deletes before their CRD count too, unless a record lists them.
  const early = cascade.deleted.filter(
    (live) => cascade.holderOf(live) === holder && isCustom(live) && surroundings.listingsOf(live).length === 0,
  );
  const related = [...objects, ...early].filter((live) => !cascade.isDependant(live, true) && !isLeftByAHook(live));
  return riskOf(HOLDER_DELETED, holder, { effect, related, unread });
}

/** A StatefulSet's claims, found by name, since the controller may not have set its owner reference yet. */
function claimsOfSet(object: KubeObject, { surroundings }: RuleContext): KubeObject[] {
  if (isStorage(object) || !dataHeldBy(object)) return [];
  const { found } = surroundings.list(CLAIMS, object.metadata.namespace ?? '', { metadataOnly: true });
  // The controller goes by its pods, and so never owns a claim that an earlier scale-down left.
  const ofPods = new Set(claimNamesOf(object, { atLeast: Number(dig(object, 'status', 'replicas') ?? 0) }));
  return claimsOfStatefulSet(found, object).filter(
    ({ metadata }) => ofPods.has(metadata.name) || metadata.ownerReferences?.length,
  );
}

/** The claim that a PersistentVolume is bound to, unless the claim is deleted anyway. */
function claimOfVolume(volume: KubeObject, { surroundings, cascade }: RuleContext): KubeObject[] {
  const claim = boundClaimOf(volume, surroundings);
  return claim && !cascade.isRemoved(claim) ? [claim] : [];
}

/** A volume of the release that the plan leaves, and that Kubernetes reclaims with its claim all the same. */
function keptVolumeOfClaim(claim: KubeObject, { surroundings, cascade }: RuleContext): KubeObject[] {
  const name = isClaim(claim) && stringAt(claim.spec, 'volumeName');
  const named = name && { apiVersion: VOLUMES.apiVersion, kind: VOLUMES.kind, metadata: { name } };
  if (!named || cascade.isDeleted(named) || surroundings.listingsOf(named).length === 0) return [];
  const volume = surroundings.get(refOf(named)).found;
  return volume && isReclaimed(volume) ? [volume] : [];
}

/**
 * Finds the data that `owners` own. Kubernetes cannot list an object's dependants, so we follow owner references up
 * from each claim or volume.
 */
function ownedData({ surroundings, cascade }: RuleContext, owners: KubeObject[]) {
  const places = unique(owners.map(({ metadata }) => metadata.namespace ?? ''));
  const metadataOnly = { metadataOnly: true };
  const inPlace = (kind: KindRef, namespace: string) =>
    namespace
      ? surroundings.list(kind, namespace, metadataOnly)
      : listWidely(surroundings, kind, [surroundings.release.namespace], metadataOnly);
  const answers = new Map<string, Answer<KubeObject[]>>(
    places.map((namespace) => {
      // Only a cluster-scoped object can own another one.
      const others = namespace ? [VOLUME_SNAPSHOTS] : [VOLUME_SNAPSHOTS, VOLUMES, NAMESPACES, CRDS];
      const found = others.flatMap((kind) => inPlace(kind, kind === VOLUME_SNAPSHOTS ? namespace : '').found);
      return [namespace, joinAnswers([inPlace(CLAIMS, namespace), { found }])];
    }),
  );
  const candidates = [...indexBy(joinAnswers([...answers.values()]).found, identityOf).values()];
  const fates = candidates
    .filter((data) => !isScratchSpace(data))
    .map((data) => ({ data, fate: cascade.fateOf(data) }));
  const unknown = fates.flatMap(({ data, fate }) => (fate.is === 'unknown' ? { data, unread: fate.unread } : []));
  return {
    found: fates.flatMap(({ data, fate }) => (fate.is === 'collected' ? { data, owner: fate.with } : [])),
    unreadFor: ({ metadata: { namespace = '' } }: KubeObject) =>
      answers.get(namespace)?.unread ??
      unknown.find(({ data }) => !namespace || data.metadata.namespace === namespace)?.unread,
  };
}

/** The claim of an ephemeral volume is named after its pod, and goes at every restart. */
function isScratchSpace({ metadata: { name, ownerReferences = [] } }: KubeObject): boolean {
  return ownerReferences.some((owner) => owner.kind === 'Pod' && name.startsWith(`${owner.name}-`));
}
