// Finds pods that would start without their data, while the claims that hold it stay behind unused.

import { isCustom } from '../../cluster/absence.ts';
import { CLAIMS } from '../../cluster/resource.ts';
import { groupBy, groupByEach, indexBy, once, oncePer } from '../../core/collections.ts';
import { dig, listAt, stringAt, stringifyJson } from '../../core/json.ts';
import { isJobOrPod } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { byName, groupKind, identityOf } from '../../manifest/object.ts';
import { hasPods, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Volume } from '../../manifest/volumes.ts';
import { isPrepopulatedClaim, isWritten, volumesOf } from '../../manifest/volumes.ts';
import { type Effect, isPassingHook } from '../effect.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';
import { perPlan } from '../rule-context.ts';
import { allowedIfMadeByThisRun, NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import {
  changedMounts,
  droppedMounts,
  hiddenData,
  isHelper,
  leftNode,
  madeReadOnly,
  replacedStorage,
  sharesAClaim,
  survivingMounts,
} from './changed-mounts.ts';
import { afterThePlan, ROLLING_KINDS, workloadsIn, workloadsOfOperators } from './graph.ts';
import { mayLeaveClaims, type NeverReady, neverReadyOn } from './never-ready.ts';
import { isTakenFrom, volumeNamedBy } from './storage-classes.ts';

/** What the pods find where their data was. With neither claims nor a `subPath`, that is an empty folder. */
interface Destination extends Pick<Volume, 'workload' | 'claims' | 'isPrepopulated'> {
  subPath?: string;
  /** The mount is dropped, and no volume takes its place. */
  isUnmounted?: boolean;
  /** The old claims that it replaces, if not all. */
  replaced?: string[];
}

/** The claims that one volume leaves behind. */
interface LeftClaims {
  claims: KubeObject[];
  neverReady?: NeverReady;
}

interface Stranding {
  left: LeftClaims[];
  destination: Destination;
  holds?: 'older' | 'other';
}

const DATA_STRANDED: Cause<Stranding> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: ({ left }, consent) =>
    left.every(
      ({ claims, neverReady }) => mayLeaveClaims(neverReady, consent) || allowedIfMadeByThisRun(claims, consent),
    )
      ? 'note'
      : undefined,
  message({ left, destination: { claims, subPath }, holds }, wording) {
    const onClaims = `${holds ? `claims with ${holds} data` : 'new, empty claims'} (${wording.some(claims)})`;
    const elsewhere = claims.length > 0 ? onClaims : 'an empty folder';
    const place = subPath === undefined ? elsewhere : `another folder of the volume (/${subPath})`;
    return `its pods would start on ${place}, and their data stays behind in ${wording.names(left.flatMap((one) => one.claims))}`;
  },
  remedy({ destination: { workload, subPath, replaced }, left }) {
    if (workload.metadata.namespace !== left[0]?.claims[0]?.metadata.namespace)
      return 'a claim serves only its own namespace: keep the old one, or move the data first';
    if (replaced) return 'keep the old ordinals.start, or move the data first';
    return subPath === undefined
      ? 'keep the old names, or have the chart use the existing claims'
      : 'keep the old subPath, or move the data first';
  },
};

export const isStranding = ({ cause }: Risk) => cause === DATA_STRANDED;

const placedClaims = ({ workload, claims }: Volume) => claims.map((name) => `${workload.metadata.namespace}/${name}`);

const SHARED_CLAIM_DROPPED: Cause<{ claims: string[]; related: KubeObject[] }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ claims, related }, wording) =>
    `its pods no longer mount ${wording.some(claims)}, which ${wording.names(related)} goes on using`,
};

const EMPTY_DIR_REPLACED: Cause<{ path: string; claims: string[] }> = {
  id: 'unexpected',
  message: ({ path, claims }, wording) =>
    `${path} starts empty on ${wording.some(claims)}, and what the running pods hold in their emptyDir goes with them`,
  remedy: () => 'if you need that, copy it out first',
};

/** Trying every new claim for every old one would take quadratic time, and one is enough to refuse. */
const MOST_STAND_INS = 10;

/** People delete a workload to get past an immutable field. Its claims stay, and the record says how it used them. */
function deletedByHand({ object, origin, isUnread }: Effect, { surroundings }: RuleContext): KubeObject | undefined {
  const isWorkload = origin === 'manifest' && !isUnread && podSpecOf(object);
  const recorded = isWorkload ? surroundings.listingsOf(object).at(-1)?.object : undefined;
  return recorded && { ...recorded, metadata: object.metadata };
}

export function findStrandedData(context: RuleContext): Risk[] {
  const lasting = context.effects.filter((effect) => !isPassingHook(effect) && !isJobOrPod(effect.object));
  const old = lasting.flatMap((effect) => volumesOf(effect.before ?? deletedByHand(effect, context)));
  const { timeline } = context;
  const lineOf = (workload: KubeObject) => identityOf(timeline.predecessorOf(workload) ?? workload);
  const keyOf = (volume: Volume) => `${lineOf(volume.workload)} ${volume.name} ${placedClaims(volume)[0]}`;
  const known = new Set(old.map(keyOf));
  const next = lasting.flatMap(({ after }) => volumesOf(after));
  const added = next.filter((volume) => !known.has(keyOf(volume)));
  const takers = groupBy(
    added
      // A backup that only reads the claim, or runs now and then, does not take it over.
      .filter((volume) => isWritten(volume) && volume.workload.kind !== 'CronJob')
      .flatMap((volume) => placedClaims(volume).map((claim) => ({ claim, taker: volume.workload }))),
    ({ claim }) => claim,
  );
  const used = new Set(old.flatMap(placedClaims));
  const fresh = groupBy(
    added
      .filter((volume) => hasPods(volume.workload) && isWritten(volume))
      .filter((volume) => placedClaims(volume).some((claim) => !used.has(claim))),
    ({ workload }) => workload.metadata.namespace ?? '',
  );
  const leftBehind = claimsLeftBehind(context);
  // A claim that exists, or starts with data, may have been prepared for the move, and so is tried last.
  const standInsIn = oncePer((namespace: string) => {
    const existing = byName(context.surroundings.list(CLAIMS, namespace).found);
    const mayBePrepared = ({ claims, isPrepopulated }: Volume) =>
      isPrepopulated ||
      claims.some((name) => existing.has(name) || isPrepopulatedClaim(timeline.atTheEnd(claimNamed(name, namespace))));
    const volumes = fresh.get(namespace) ?? [];
    return [...volumes.filter((one) => !mayBePrepared(one)), ...volumes.filter(mayBePrepared)].slice(0, MOST_STAND_INS);
  });
  /** Names, images and paths can all change at once, so any new claim may stand in for one that nothing uses any more. */
  const anyNewClaim = (volume: Volume) => {
    const { namespace = '' } = volume.workload.metadata;
    return fresh.has(namespace) && hasPods(volume.workload) && leftBehind(volume).length > 0
      ? standInsIn(namespace)
      : [];
  };

  const risks = old.flatMap((volume) => {
    const staying = timeline.atTheEnd(volume.workload) ?? timeline.successorOf(volume.workload);
    if (volume.inline && staying)
      return [...leftNode(staying, volume, context.surroundings), ...replacedStorage(staying, volume)];
    if (volume.claims.length === 0) return staying ? replacedEmptyDir(staying, volume, context) : [];
    if (!isWritten(volume)) return staying ? hiddenData(staying, volume) : [];
    const handedTo = placedClaims(volume)
      .flatMap((claim) => takers.get(claim) ?? [])
      .flatMap(({ taker }) => (lineOf(taker) === identityOf(volume.workload) ? [] : taker));
    const isHandedOn = handedTo.length > 0;
    const evident = staying
      ? [...shiftedOrdinals(staying, volume), ...destinationsIn(staying, volume, isHandedOn)]
      : [];
    const destinations: Destination[] = evident.length > 0 ? evident : anyNewClaim(volume);
    const stranded = destinations.flatMap((destination) => strandedBy(destination, volume, context));
    const related =
      stranded.length > 0 && destinations.every(({ isUnmounted }) => isUnmounted) ? otherWriters(volume, context) : [];
    if (related.length > 0) return riskOf(SHARED_CLAIM_DROPPED, volume.workload, { claims: volume.claims, related });
    if (stranded.length > 0 || !staying) return stranded;
    if (isHandedOn && droppedMounts(staying, volume).length > 0)
      return riskOf(SHARED_CLAIM_DROPPED, volume.workload, { claims: volume.claims, related: handedTo });
    const readOnly = madeReadOnly(staying, volume).filter(() => otherWriters(volume, context).length === 0);
    return [...readOnly, ...changedMounts(staying, volume, timeline)];
  });
  risks.push(...strandedByOperators(context));
  return [...groupBy(risks, ({ id, object }) => JSON.stringify([id, object])).values()].map(asOne);
}

/** A workload gets one line. It holds all the claims that stay behind, since each of them may be reason to refuse. */
function asOne(alike: Risk[]): Risk {
  const last = alike.findLast(({ cause }) => cause !== EMPTY_DIR_REPLACED) ?? (alike[0] as Risk);
  if (!isStranding(last)) return last;
  const facts = { ...last.facts, left: alike.filter(isStranding).flatMap((risk) => (risk.facts as Stranding).left) };
  return { ...last, facts };
}

/** For a volume as it is now: its bound claims that outlast the plan, and that no running workload then writes to. */
export function claimsLeftBehind(context: RuleContext): (volume: Volume) => KubeObject[] {
  const { surroundings, timeline } = context;
  const writtenBy = (workloads: KubeObject[]) =>
    new Set(workloads.flatMap(volumesOf).filter(isWritten).flatMap(placedClaims));
  const planned = once(() => writtenBy(timeline.written().filter((object) => !isJobOrPod(object))));
  const byOthers = oncePer((namespace: string) =>
    writtenBy(
      workloadsIn(surroundings, namespace, ROLLING_KINDS).found.flatMap((live) => afterThePlan(live, context) ?? []),
    ),
  );
  return ({ workload, claims }) => {
    const { namespace = '' } = workload.metadata;
    const dropped = claims.filter((name) => !planned().has(`${namespace}/${name}`));
    return (dropped.length > 0 ? lastingClaims(dropped, namespace, context) : []).filter(
      ({ metadata }) => !byOthers(namespace).has(`${namespace}/${metadata.name}`),
    );
  };
}

const claimNamed = (name: string, namespace: string) => ({
  apiVersion: 'v1',
  kind: CLAIMS.kind,
  metadata: { name, namespace },
});

/** Those of the claims that are bound, and that the plan does not delete. One that cannot be read counts as bound. */
function lastingClaims(names: string[], namespace: string, { surroundings, cascade }: RuleContext): KubeObject[] {
  const { found, unread } = surroundings.list(CLAIMS, namespace);
  const existing = byName(found);
  return names
    .flatMap((name) => existing.get(name) ?? (unread ? claimNamed(name, namespace) : []))
    .filter((claim) => (unread || stringAt(claim, 'status', 'phase') === 'Bound') && !cascade.isRemoved(claim));
}

/** The volumes that running workloads mount and may write to when the plan ends, by the name of each claim. */
const writersIn = perPlan((context, namespace) => {
  const writers = workloadsIn(context.surroundings, namespace, ROLLING_KINDS).found.flatMap((live) => {
    const volumes = volumesOf(afterThePlan(live, context)).filter(({ workload }) => hasPods(workload));
    return volumes
      .filter((volume) => volume.mounts.length > 0 && isWritten(volume))
      .map(({ claims }) => ({ live, claims }));
  });
  return groupByEach(writers, ({ claims }) => claims);
});

/** The other workloads that keep running with all of a volume's claims, and may write to them. */
function otherWriters({ workload, claims }: Volume, context: RuleContext): KubeObject[] {
  return (writersIn(context, workload.metadata.namespace).get(claims[0] ?? '') ?? [])
    .filter((other) => claims.every((claim) => other.claims.includes(claim)))
    .flatMap(({ live }) => (identityOf(live) === identityOf(workload) ? [] : live));
}

/** `workload` is what the volume's own has become. `isHandedOn`: another workload starts to use the claim. */
function destinationsIn(workload: KubeObject, old: Volume, isHandedOn: boolean): Destination[] {
  const isOld = (volume: Volume) => sharesAClaim(volume, old);
  const known = new Set(volumesOf(old.workload).flatMap(placedClaims));
  const isNew = (volume: Volume) => placedClaims(volume).some((claim) => !known.has(claim));
  if (old.mounts.length === 0) {
    const volumes = volumesOf(workload);
    return isHandedOn || volumes.some(isOld)
      ? []
      : volumes.filter((volume) => volume.name === old.name || isNew(volume));
  }
  const repointed = survivingMounts(workload, old).flatMap(({ mount, afterwards }): Destination[] => {
    const there = afterwards.find(({ path }) => path === mount.path);
    if (!there) return [];
    if (isOld(there)) return there.subPath === mount.subPath ? [] : [there];
    return [{ workload, claims: there.claims, isPrepopulated: there.isPrepopulated }];
  });
  const dropped = droppedMounts(workload, old).flatMap(({ mount, afterwards }) => {
    if (isHandedOn || isHelper(mount.container, workload, old)) return [];
    const { claims = [], isPrepopulated } = afterwards.find(isNew) ?? {};
    return { workload, claims, isPrepopulated, isUnmounted: claims.length === 0 };
  });
  return [...repointed, ...dropped];
}

/** A StatefulSet's ordinals shift so that some pods keep their claims, and the rest trade theirs for others. */
function shiftedOrdinals(workload: KubeObject, old: Volume): Destination[] {
  const next = volumesOf(workload).find((volume) => volume.name === old.name && sharesAClaim(volume, old));
  if (!next) return [];
  const [had, has] = [new Set(old.claims), new Set(next.claims)];
  const claims = next.claims.filter((claim) => !had.has(claim));
  const replaced = old.claims.filter((claim) => !has.has(claim));
  return claims.length > 0 && replaced.length > 0 ? [{ ...next, claims, replaced }] : [];
}

/** A renamed or moved custom resource gets new workloads from its operator, and they get new claims. */
function strandedByOperators(context: RuleContext): Risk[] {
  const created = context.effects.flatMap((effect) => (!effect.before && !isPassingHook(effect) && effect.after) || []);
  const kindAndPlace = (object: KubeObject) => `${groupKind(object)} ${object.metadata.namespace}`;
  const successors = indexBy(created.filter(isCustom), kindAndPlace);
  const kindAndName = (object: KubeObject) => `${groupKind(object)} ${object.metadata.name}`;
  const moved = indexBy(created.filter(isCustom), kindAndName);
  return (successors.size > 0 ? workloadsOfOperators(context) : []).flatMap(({ workload, owner }) => {
    const successor = successors.get(kindAndPlace(owner)) ?? moved.get(kindAndName(owner));
    if (!successor) return [];
    const namesClaim = (claim: string) =>
      successor.metadata.namespace === owner.metadata.namespace && stringifyJson(successor).includes(`"${claim}"`);
    return volumesOf(workload)
      .filter((volume) => volume.claims.length > 0 && isWritten(volume) && !volume.claims.some(namesClaim))
      .flatMap((volume) => strandedBy({ workload: successor, claims: [] }, volume, context));
  });
}

/** Whether a new claim starts with data. A volume that it names must exist for that, and be free. */
function startsWithData(claim: KubeObject | undefined, context: RuleContext): boolean {
  if (!claim || !stringAt(claim.spec, 'volumeName')) return isPrepopulatedClaim(claim);
  const { found, unread } = volumeNamedBy(claim, context);
  return Boolean(found ?? unread) && !isTakenFrom(claim, found);
}

/** Whoever turns persistence on means to keep what is at that path, and may expect it to be carried over. */
function replacedEmptyDir(workload: KubeObject, old: Volume, context: RuleContext): Risk[] {
  if (!['readyReplicas', 'numberReady'].some((count) => dig(old.workload, 'status', count))) return [];
  const { namespace = '' } = workload.metadata;
  const mayHoldData = (name: string) =>
    byName(context.surroundings.list(CLAIMS, namespace).found).has(name) ||
    startsWithData(context.timeline.atTheEnd(claimNamed(name, namespace)), context);
  return survivingMounts(workload, old).flatMap(({ mount: { path }, afterwards }) => {
    const { claims = [], isPrepopulated } = afterwards.find((other) => other.path === path) ?? {};
    const isEmpty = claims.length > 0 && !isPrepopulated && !claims.some(mayHoldData);
    return isEmpty ? riskOf(EMPTY_DIR_REPLACED, workload, { path, claims }) : [];
  });
}

function strandedBy(destination: Destination, old: Volume, context: RuleContext): Risk[] {
  const { surroundings, timeline } = context;
  const { namespace = '' } = old.workload.metadata;
  const stranded = lastingClaims(destination.replaced ?? old.claims, namespace, context);
  if (stranded.length === 0) return [];
  const facts = { left: [{ claims: stranded, neverReady: neverReadyOn(old, surroundings) }], destination };

  const recorded = surroundings.listingsOf(old.workload).at(-1)?.object;
  const isMountedByHand = recorded && !volumesOf(recorded).some((volume) => sharesAClaim(volume, old));
  const madeAt = (claim: KubeObject | undefined) => stringAt(claim, 'metadata', 'creationTimestamp') ?? '';
  const taken = destination.subPath === undefined ? destination.claims : [];
  const { namespace: place = namespace } = destination.workload.metadata;
  const waiting = byName(surroundings.list(CLAIMS, place).found);
  const there = taken.flatMap((name) => waiting.get(name) ?? []);
  // Whatever its age, a claim that the pods already run with was not prepared for the move.
  const running = listAt(podSpecOf(old.workload), 'containers');
  const inUse = new Set(
    volumesOf(old.workload)
      .filter(({ mounts }) => mounts.some(({ container }) => running.includes(container)))
      .flatMap(placedClaims),
  );
  if (taken.some((name) => inUse.has(`${place}/${name}`) && !old.claims.includes(name)))
    return [riskOf(DATA_STRANDED, destination.workload, { ...facts, holds: 'other' })];
  // A claim newer than the stranded one was prepared for the move. An older one holds outdated data.
  const isStale = there.length > 0 && (isMountedByHand || there.every((claim) => madeAt(claim) < madeAt(stranded[0])));
  const isPrepared =
    (there.length > 0 && !isStale) ||
    (there.length === 0 && taken.length > 0 && destination.isPrepopulated) ||
    taken.some((name) => !waiting.has(name) && startsWithData(timeline.atTheEnd(claimNamed(name, place)), context));
  return isPrepared
    ? []
    : [riskOf(DATA_STRANDED, destination.workload, { ...facts, holds: isStale ? 'older' : undefined })];
}
