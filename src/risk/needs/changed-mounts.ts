// Compares the mounts of a workload before and after, and warns where its pods may no longer find their data on a volume.
import { NODES } from '../../cluster/resource.ts';
import type { Json } from '../../core/json.ts';
import { jsonEqual, listAt, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { podSpecOf } from '../../manifest/pod-spec.ts';
import type { Mount, Volume } from '../../manifest/volumes.ts';
import { counterpartOf, pathOfFolder, volumesOf } from '../../manifest/volumes.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { Surroundings } from '../surroundings.ts';
import { changedDataPaths } from './data-paths.ts';
import { pinOf, termsOfPods } from './node-terms.ts';
import type { Timeline } from './timeline.ts';

const DEFAULT_CONTAINER = 'kubectl.kubernetes.io/default-container';

const MOUNT_DROPPED: Cause<{ container: string; claims: string[]; path: string }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ container, claims, path }, wording) =>
    `its container ${container} no longer mounts ${wording.some(claims)} at ${path}`,
  remedy: () => 'if it keeps its data there, keep the mount',
};

const MOUNT_MOVED: Cause<{ claims: string[]; from: string; to: string }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ claims, from, to }, wording) => `the data of ${wording.some(claims)} moves from ${from} to ${to}`,
  remedy: () => 'make sure that the program looks for it there',
};

const STORAGE_REPLACED: Cause<{ inline: string; path: string }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ inline, path }) => `${path} is no longer on ${inline}, so its pods start without what is stored there`,
  remedy: () => 'if that is their data, keep the old volume or move the data first',
};

const NODE_LEFT: Cause<{ inline: string; nodes: string[] }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ inline, nodes }, wording) =>
    `its pods are no longer pinned to the node ${wording.some(nodes)}, so they may start without what is stored there in ${inline}`,
  remedy: () => 'if that is their data, keep the old nodeSelector, nodeName and affinity, or move the data first',
};

const DATA_HIDDEN: Cause<{ claims: string[]; path: string }> = {
  id: 'unexpected',
  isLoss: true,
  message: ({ claims, path }, wording) => `a new volume at ${path} hides whatever ${wording.some(claims)} holds there`,
  remedy: () => 'if the pods still need that, copy it into the new volume first',
};

const MADE_READ_ONLY: Cause<{ claims: string[]; path: string }> = {
  id: 'unexpected',
  message: ({ claims, path }, wording) =>
    `${path} becomes read-only, so its pods can no longer write to ${wording.some(claims)}`,
  remedy: () => 'if they keep their data there, leave out readOnly',
};

/** The workload goes on mounting the claims of `old`, but nowhere for writing. */
export function madeReadOnly(workload: KubeObject, old: Volume): Risk[] {
  const mounts = volumesOf(workload).flatMap((volume) => (sharesAClaim(volume, old) ? volume.mounts : []));
  const [written] = survivingMounts(workload, old);
  const still = written?.afterwards.find((other) => sharesAClaim(other, old));
  return still && mounts.every(({ isReadOnly }) => isReadOnly)
    ? [riskOf(MADE_READ_ONLY, workload, { claims: old.claims, path: still.path })]
    : [];
}

/** For a volume whose claims are not stranded. */
export function changedMounts(workload: KubeObject, old: Volume, timeline: Timeline): Risk[] {
  return [
    ...droppedByHelpers(workload, old),
    ...movedMounts(workload, old),
    ...hiddenData(workload, old),
    ...hiddenByOwnClaim(workload, old),
    ...survivingMounts(workload, old).flatMap((mounts) => changedDataPaths(workload, old, mounts, timeline)),
  ];
}

export function sharesAClaim(one: Volume, other: Volume): boolean {
  const claims = new Set(other.claims);
  const isBeside = one.workload.metadata.namespace === other.workload.metadata.namespace;
  return isBeside && one.claims.some((claim) => claims.has(claim));
}

/** The writable mounts of `old` whose container still exists, each with that container's new mounts. */
export function survivingMounts(workload: KubeObject, old: Volume) {
  const mounts = volumesOf(workload).flatMap((volume) => volume.mounts.map((mount) => ({ ...volume, ...mount })));
  const running = listAt(podSpecOf(old.workload), 'containers');
  return old.mounts.flatMap((mount) => {
    const container = counterpartOf(mount.container, old.workload, workload);
    // Skip init containers, which only prepare the data, and containers that are removed.
    if (!container || mount.isReadOnly || !running.includes(mount.container)) return [];
    return { mount, afterwards: mounts.filter((other) => other.container === container) };
  });
}

/** The mounts of `old` that are dropped, while their container reaches that folder by no other mount. */
export const droppedMounts = (workload: KubeObject, old: Volume) =>
  survivingMounts(workload, old).filter(
    ({ mount, afterwards }) =>
      !afterwards.some(
        (other) => other.path === mount.path || (sharesAClaim(other, old) && pathOfFolder(other, mount.subPath)),
      ),
  );

/** Whether a container only helps another one, which goes on using the volume. */
export function isHelper(container: Json, workload: KubeObject, old: Volume): boolean {
  const [first] = survivingMounts(workload, old);
  // A sidecar may be listed first. The workload's name or kubectl's annotation then tells the main container.
  const name = stringAt(container, 'name');
  const isMain =
    container === first?.mount.container ||
    [workload, old.workload].some(({ metadata }) => `-${metadata.name}`.endsWith(`-${name}`)) ||
    stringAt(workload, 'spec', 'template', 'metadata', 'annotations', DEFAULT_CONTAINER) === name;
  return !isMain && first?.afterwards.some((other) => sharesAClaim(other, old)) === true;
}

function droppedByHelpers(workload: KubeObject, old: Volume): Risk[] {
  return droppedMounts(workload, old)
    .filter(({ mount }) => isHelper(mount.container, workload, old))
    .map(({ mount: { container, path } }) =>
      riskOf(MOUNT_DROPPED, workload, { container: stringAt(container, 'name') ?? '', claims: old.claims, path }),
    );
}

function movedMounts(workload: KubeObject, old: Volume): Risk[] {
  return survivingMounts(workload, old).flatMap(({ mount, afterwards }) => {
    const paths = afterwards.flatMap((other) => (sharesAClaim(other, old) && pathOfFolder(other, mount.subPath)) || []);
    // A folder has not moved to where a mount of its parent showed it all along.
    const shown = old.mounts
      .filter((other) => other.container === mount.container && other.subPath !== mount.subPath)
      .map((other) => pathOfFolder(other, mount.subPath));
    const to = paths.includes(mount.path) ? undefined : paths.find((path) => !shown.includes(path));
    return to ? riskOf(MOUNT_MOVED, workload, { claims: old.claims, from: mount.path, to }) : [];
  });
}

/** Another volume is newly mounted inside a claim's folder, or in place of a claim that is only read. */
export function hiddenData(workload: KubeObject, old: Volume): Risk[] {
  const isSameContainer = (mount: Mount, next: Mount) =>
    counterpartOf(mount.container, old.workload, workload) === next.container;
  const others = (object: KubeObject) => volumesOf(object).filter((volume) => !sharesAClaim(volume, old));
  const known = others(old.workload).flatMap(({ mounts }) => mounts);
  const isKnown = (next: Mount) => known.some((mount) => mount.path === next.path && isSameContainer(mount, next));
  const isHidden = (mount: Mount, by: Mount, { claims }: Volume) =>
    isSameContainer(mount, by) &&
    (by.path.startsWith(`${mount.path}/`) || (by.path === mount.path && mount.isReadOnly && claims.length === 0));
  return others(workload).flatMap((volume) =>
    volume.mounts
      .filter((added) => !isKnown(added) && old.mounts.some((mount) => isHidden(mount, added, volume)))
      .map(({ path }) => riskOf(DATA_HIDDEN, workload, { claims: old.claims, path })),
  );
}

/** A new mount of the same claim shows another of its folders at a path that an old mount covered. */
function hiddenByOwnClaim(workload: KubeObject, old: Volume): Risk[] {
  return survivingMounts(workload, old).flatMap(({ mount, afterwards }) => {
    const earlier = old.mounts.filter(({ container }) => container === mount.container);
    const isInnermost = ({ path }: Mount) =>
      path.startsWith(`${mount.path}/`) &&
      !earlier.some((other) => other.path.length > mount.path.length && `${path}/`.startsWith(`${other.path}/`));
    return afterwards
      .filter(
        (added) => sharesAClaim(added, old) && isInnermost(added) && pathOfFolder(mount, added.subPath) !== added.path,
      )
      .map(({ path }) => riskOf(DATA_HIDDEN, workload, { claims: old.claims, path }));
  });
}

/** Only a warning, because storage without a claim is often not the workload's own data: a node's logs, say. */
export function replacedStorage(workload: KubeObject, { inline = '', ...old }: Volume): Risk[] {
  // An agent on every node mounts the node's files, and not its own.
  const mayHoldData =
    !inline.startsWith('hostPath') || (old.workload.kind !== 'DaemonSet' && DATA_ON_NODE.test(inline));
  return survivingMounts(workload, old).flatMap(({ mount: { path }, afterwards }) => {
    const there = afterwards.find((other) => other.path === path);
    const isDropped = mayHoldData && !afterwards.some((other) => other.inline === inline);
    return (there ? there.inline !== inline : isDropped) ? riskOf(STORAGE_REPLACED, workload, { inline, path }) : [];
  });
}

/** A node's devices, sockets and clock are no data. */
const DATA_ON_NODE = /^hostPath (?!\/(dev|proc|sys|(var\/)?run|etc\/localtime)(\/|$)|.*\.sock$)/;

/** The same `hostPath` on another node is another folder. */
export function leftNode(workload: KubeObject, old: Volume, surroundings: Surroundings): Risk[] {
  const { inline = '' } = old;
  if (old.workload.kind === 'DaemonSet' || !DATA_ON_NODE.test(inline)) return [];
  if (jsonEqual(termsOfPods(old.workload), termsOfPods(workload)) || survivingMounts(workload, old).length === 0)
    return [];
  const { found } = surroundings.list(NODES, '');
  const nodes = pinOf(old.workload, found);
  return nodes.length > 0 && !jsonEqual(nodes, pinOf(workload, found))
    ? [riskOf(NODE_LEFT, workload, { inline, nodes })]
    : [];
}
