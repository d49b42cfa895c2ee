// Whether a difference came with the install itself, as a mutating webhook's does.
import { jsonEqual, objectAt } from '../core/json.ts';
import { valueAt } from '../manifest/field-path.ts';
import type { KubeObject } from '../manifest/object.ts';
import { pathPattern } from '../manifest/path-pattern.ts';
import { type Change, findChanges } from './changes.ts';
import type { DriftedObject } from './expected.ts';
import { mayBeReplicaCount } from './expected.ts';
import type { FieldManager } from './managed-fields.ts';
import { isInteractiveClient, isKnownInstaller } from './managed-fields.ts';

/** A pod template that a workload's controller has kept, in a ReplicaSet or a ControllerRevision. */
export interface EarlierPodTemplate {
  /** The live workload, with that template in place of its own. */
  workload: KubeObject;
  createdAt: number;
  /** The controller numbers each rollout, so a template that was used again may have several numbers. */
  numbers: number[];
}

/** When a stored revision may have written the object. */
export interface RevisionWrite {
  revision: number;
  object?: KubeObject;
  from: number;
  to: number;
}

/** The operation of the newest stored revision. */
export interface LastOperation {
  startedAt: number;
  endedAt?: number;
  /** The object in the revision before. */
  previous?: KubeObject;
  /** The record that would show when the operation ended is gone. */
  isEndLost?: boolean;
  /** The server does not time a write that only changes values. */
  isUntimed: boolean;
  /** The `resourceVersion` of the write that ended the operation. Absent where the record may have been written since. */
  endVersion?: number;
}

/** What may have written the object in place of the compared revision. */
export interface Sequel {
  /** Why no value can be put down to the compared revision. */
  doubt?: string;
  /** The object in the later revisions that list it. Each of them failed or is pending. */
  later: { revision: number; object: KubeObject }[];
  /** From the compared revision's end to the next one's start. Helm reuses the number of a deleted record. */
  pause?: { from: number; to: number };
}

/** `others` are the readable revisions, and `newest` is the number of the last record. */
export function sequelOf(
  { revision, status }: { revision: number; status: string },
  others: InstallHistory['others'],
  newest: number,
): Sequel {
  if (status !== 'deployed')
    return { later: [], doubt: `revision ${revision} is ${status} and may not have written it` };
  const later = others.filter((other) => other.revision > revision);
  if (later.length < newest - revision) return { later: [], doubt: 'a later one that is lost may have set it' };
  return { later: later.flatMap(({ revision, object }) => (object ? { revision, object } : [])) };
}

export interface InstallHistory {
  sequel?: Sequel;
  /** When the last operation that has a record was over, by the server's clock. Absent while one is pending. */
  recordedAt?: string;
  /** Absent where the newest record is not the deployed one, or is a copy. */
  lastOperation?: LastOperation;
  /** This object in the other stored revisions; absent from one that lacks it. */
  others: { revision: number; object?: KubeObject }[];
  /** When each stored revision began. Absent where the server does not time every write. */
  starts?: Map<number, number>;
  /** The stored revisions that list the object, the oldest first. Empty for Tiller's. */
  writes?: RevisionWrite[];
  /** Whether every revision that may have written the object is still stored and readable. */
  complete: boolean;
  /** The object may have been there before the release first listed it. */
  mayBeAdopted?: boolean;
  /** The managers that wrote the release's records: the originals, and copies such as a restore makes. */
  recordWriters?: { originals: string[]; copies: string[] };
}

/**
 * Whether only the installer's own write can have brought this value. The server settles ownership before admission,
 * so what a webhook adds has no owner, and what it changes stays the installer's.
 */
export function cameWithInstall(
  change: Change,
  owners: FieldManager[],
  subject: DriftedObject,
  history: InstallHistory,
): boolean {
  const installers = [...subject.installers].filter((manager) => !isCopier(manager, history));
  if (installers.length === 0) return false;
  // `kubectl scale` can leave replicas with no owner or the old one, and a withdrawn `stringData` key leaves its data.
  if (mayBeReplicaCount(change, subject.shape)) return false;
  const isSecretData = subject.live.kind === 'Secret' && change.path[0] === 'data';
  // An older server does not keep the value of a withdrawn key, but empties it.
  if (isSecretData && change.to === '') return false;
  if (owners.length === 0) {
    return change.change === 'added' && !isSecretData && !mayComeFromOtherVersion(change, subject, history);
  }
  return owners.every(
    (owner) =>
      installers.includes(owner.manager) &&
      !wroteAfterRecord(owner, history) &&
      !mayHaveAbsorbed(owner, change, subject.recorded, history),
  );
}

const BACKUP_TOOL = /velero|kasten|k10|trilio|stork|stash|backup|restore/i;

/** A tool that copies a release writes Helm's marks too, along with every edit that was made before. */
export function isCopier(manager: string, { recordWriters }: Pick<InstallHistory, 'recordWriters'>): boolean {
  if (isKnownInstaller(manager)) return false;
  if (BACKUP_TOOL.test(manager) || recordWriters?.copies.includes(manager)) return true;
  // A program that embeds Helm may have one name for its records and another for its objects.
  return (
    recordWriters?.originals.every((writer) => writer !== manager && isKnownInstaller(writer.toLowerCase())) ?? false
  );
}

/** Where `autoscaling/v1` shows the fields that only `v2` has. */
const CONVERTED_FIELD = pathPattern('metadata.annotations["autoscaling.alpha.kubernetes.io/*"]');

// A manager's fields are listed as its own API version spells them, so in another version they may seem unowned.
function mayComeFromOtherVersion(
  { path }: Change,
  { live, installers }: DriftedObject,
  { others }: InstallHistory,
): boolean {
  if (path[0] === 'metadata' && path[1] === 'labels') return false;
  const versionChanged = others.some(({ object }) => object && object.apiVersion !== live.apiVersion);
  if (versionChanged && CONVERTED_FIELD(path)) return true;
  return (live.metadata.managedFields ?? []).some(
    ({ apiVersion, manager = '', fieldsV1 = {} }) =>
      apiVersion !== live.apiVersion &&
      !installers.has(manager) &&
      Object.keys(fieldsV1).some((key) => key !== 'f:status' && (key !== 'f:metadata' || isInteractiveClient(manager))),
  );
}

/**
 * Helm ends every operation by writing its record, so a later write belongs to a revision whose record is gone. Flux
 * alone writes between revisions, to correct drift.
 */
export function wroteAfterRecord({ manager, entry }: FieldManager, { recordedAt }: InstallHistory): boolean {
  return manager !== 'helm-controller' && Date.parse(entry.time ?? '') > Date.parse(recordedAt ?? '');
}

export function lastInstalledAt({ live, installers }: DriftedObject): number {
  return Math.max(
    ...(live.metadata.managedFields ?? []).flatMap(({ manager = '', time = '' }) =>
      installers.has(manager) ? Date.parse(time) : [],
    ),
  );
}

/**
 * The generation that the stored revisions account for: one for each that changed more than the object's metadata. One
 * that began after the installer's last write found its values there already, unless it only removed: that is not timed.
 */
export function recordedGeneration(
  written: KubeObject,
  revision: number,
  { others, starts }: InstallHistory,
  installedAt: number,
): number {
  const versions = [...others, { revision, object: written }]
    .sort((a, b) => a.revision - b.revision)
    .flatMap(({ revision, object }) =>
      object ? { body: { ...object, metadata: { name: '' } }, start: starts?.get(revision) ?? -Infinity } : [],
    );
  return versions.filter(({ body, start }, index) => {
    const before = versions[index - 1]?.body;
    if (!before || jsonEqual(before, body)) return !before;
    return !(start > installedAt) || findChanges(before, body, 'neither').every(({ change }) => change === 'removed');
  }).length;
}

// Helm 3 merges into an atomic map and then owns all of it, keys that were added by hand included.
function mayHaveAbsorbed(
  { depth }: FieldManager,
  { path }: Change,
  recorded: KubeObject,
  history: InstallHistory,
): boolean {
  if (typeof path[depth] !== 'string') return false;
  const objects = [recorded, ...history.others.flatMap(({ object }) => object ?? [])];
  const maps = objects.map((object) => objectAt(valueAt(object, path.slice(0, depth))));
  // Owning a map that was always empty is not owning it whole.
  if (maps.every((map) => Object.keys(map).length === 0)) return false;
  return !history.complete || maps.some((map) => !jsonEqual(map, maps[0]));
}
