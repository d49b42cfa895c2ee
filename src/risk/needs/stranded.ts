// Do pods start without their data, while the claims that hold it stay behind?
import { CLAIMS } from '../../cluster/resource.ts';
import { groupBy, indexBy } from '../../core/collections.ts';
import { own, stringAt } from '../../core/json.ts';
import { isTask } from '../../manifest/kinds.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { identityOf } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';
import type { Mount, Volume } from '../../manifest/volumes.ts';
import { imageNameOf, isFilledClaim, volumesOf } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import { isOnlyThisRuns, NEEDS_ALLOW_DATA_LOSS } from '../rules/deleted-data.ts';
import type { Scene } from '../scene.ts';

/** What the pods find where their data was. With neither claims nor a `subPath`, that is an empty folder. */
interface Successor extends Pick<Volume, 'workload' | 'claims' | 'isFilled'> {
  subPath?: string;
}

const DATA_STRANDED: Cause<{ stranded: KubeObject[]; successor: Successor; isStale: boolean }> = {
  ...NEEDS_ALLOW_DATA_LOSS,
  ruling: ({ stranded }, consent) => isOnlyThisRuns(stranded, consent),
  message({ stranded, successor: { claims, subPath }, isStale }, wording) {
    const onClaims = `${isStale ? 'claims with older data' : 'new, empty claims'} (${wording.some(claims)})`;
    const elsewhere = claims.length > 0 ? onClaims : 'an empty folder';
    const place = subPath === undefined ? elsewhere : `another folder of the volume (/${subPath})`;
    return `its pods would start on ${place}, and their data stays behind in ${wording.names(stranded)}`;
  },
  remedy: ({ successor }) =>
    successor.subPath === undefined
      ? 'keep the old names, or have the chart use the existing claims'
      : 'keep the old subPath, or move the data first',
};

const placedClaims = ({ workload, claims }: Volume) => claims.map((name) => `${workload.metadata.namespace}/${name}`);
const isWritten = ({ mounts }: Volume) => mounts.length === 0 || mounts.some(({ isReadOnly }) => !isReadOnly);

export function findStrandedData(scene: Scene): Risk[] {
  const lasting = scene.effects.filter(({ hook, object }) => !hook && !isTask(object));
  const old = lasting.flatMap(({ before }) => volumesOf(before));
  const next = lasting.flatMap(({ after }) => volumesOf(after));
  const uses = next.flatMap((volume) => placedClaims(volume).map((claim) => ({ claim, volume })));
  const usesOf = groupBy(uses, ({ claim }) => claim);

  const keyOf = ({ workload, name, claims }: Volume) => `${identityOf(workload)} ${name} ${claims[0]}`;
  const known = new Set(old.map(keyOf));
  const added = next.filter((volume) => !known.has(keyOf(volume)));
  const created = lasting.flatMap(({ before, after }) => (after && !before && podSpecOf(after) ? after : []));

  const risks = old.flatMap((volume) => {
    if (volume.claims.length === 0 || !isWritten(volume)) return [];
    const users = placedClaims(volume)
      .flatMap((claim) => usesOf.get(claim) ?? [])
      .map((use) => use.volume)
      .filter(({ mounts }) => mounts.length > 0 || volume.mounts.length === 0);
    const staying = scene.timeline.atTheEnd(volume.workload);
    const successors =
      users.length > 0
        ? movedWithin(volume, users)
        : staying
          ? successorsIn(staying, volume)
          : successorsAmong(added, created, volume);
    return successors.flatMap((successor) => strandedBy(successor, volume, scene));
  });
  return [...indexBy(risks, ({ object }) => JSON.stringify(object)).values()];
}

/** The claim is still mounted, but the same path now leads to another folder of it. */
function movedWithin(old: Volume, users: Volume[]): Successor[] {
  return old.mounts.flatMap(({ path, subPath, isReadOnly }) => {
    const there = users
      .filter(({ workload }) => workload.metadata.name === old.workload.metadata.name)
      .flatMap((volume) => volume.mounts.flatMap((mount) => (mount.path === path ? { ...volume, ...mount } : [])));
    return isReadOnly || there.some((mount) => mount.subPath === subPath) ? [] : there.slice(0, 1);
  });
}

function successorsIn(workload: KubeObject, old: Volume): Successor[] {
  const known = new Set(volumesOf(old.workload).flatMap(({ claims }) => claims));
  const isNew = ({ claims }: Volume) => claims.some((claim) => !known.has(claim));
  const others = volumesOf(workload).filter((volume) => volume.claims[0] !== old.claims[0]);
  const inItsPlace = others.filter((volume) => sharesAPath(old, volume) || volume.name === old.name);
  const successors = inItsPlace.length > 0 ? inItsPlace : others.filter(isNew);
  if (successors.length > 0) return successors;
  // The data of a container that is gone is missed by nobody.
  const goesOn = ({ container }: Mount) =>
    containersOf(workload).some(
      (other) => own(other, 'name') === own(container, 'name') || imageNameOf(other) === imageNameOf(container),
    );
  return old.mounts.some(goesOn) ? [{ workload, claims: [] }] : [];
}

/** The workload goes, as when it is renamed or changes its kind. */
function successorsAmong(added: Volume[], created: KubeObject[], old: Volume): Successor[] {
  const isBeside = (workload: KubeObject) => workload.metadata.namespace === old.workload.metadata.namespace;
  const repositories = containersOf(old.workload).map(imageNameOf);
  const isSameProgram = (workload: KubeObject) =>
    containersOf(workload).some((container) => repositories.includes(imageNameOf(container)));
  const successors = added.filter(
    (next) =>
      isBeside(next.workload) &&
      (next.claims.length > 0
        ? isSameProgram(next.workload) || sharesAPath(old, next)
        : isSameProgram(next.workload) && (sharesAPath(old, next) || old.name === next.name)),
  );
  if (successors.length > 0) return successors;
  return created
    .filter((workload) => isBeside(workload) && workload.metadata.name === old.workload.metadata.name)
    .map((workload) => ({ workload, claims: [] }));
}

const sharesAPath = (one: Volume, other: Volume) =>
  one.mounts.some(({ path }) => other.mounts.some((mount) => mount.path === path));

function strandedBy(successor: Successor, old: Volume, { surroundings, timeline, cascade }: Scene): Risk[] {
  const { namespace = '' } = old.workload.metadata;
  const { found, unread } = surroundings.list(CLAIMS, namespace);
  const existing = indexBy(found, ({ metadata }) => metadata.name);
  const claimNamed = (name: string) => ({ apiVersion: 'v1', kind: CLAIMS.kind, metadata: { name, namespace } });
  const stranded = old.claims
    .flatMap((name) => existing.get(name) ?? (unread ? claimNamed(name) : []))
    .filter((claim) => (unread || stringAt(claim, 'status', 'phase') === 'Bound') && !cascade.goes(claim));
  if (stranded.length === 0) return [];

  const recorded = surroundings.listingsOf(old.workload).at(-1)?.object;
  const isMountedByHand = recorded && !volumesOf(recorded).some(({ claims }) => claims[0] === old.claims[0]);
  const madeAt = (claim: KubeObject | undefined) => stringAt(claim, 'metadata', 'creationTimestamp') ?? '';
  const taken = successor.subPath === undefined ? successor.claims : [];
  const there = taken.flatMap((name) => existing.get(name) ?? []);
  // A claim that someone made later was prepared for the move. An earlier one is where the pods came from.
  const isStale = there.length > 0 && (isMountedByHand || there.every((claim) => madeAt(claim) < madeAt(stranded[0])));
  const isPrepared =
    (there.length > 0 && !isStale) ||
    (there.length === 0 && taken.length > 0 && successor.isFilled) ||
    taken.some((name) => !existing.has(name) && isFilledClaim(timeline.atTheEnd(claimNamed(name))));
  return isPrepared ? [] : [riskOf(DATA_STRANDED, successor.workload, { stranded, successor, isStale })];
}
