import type { Cluster } from '../../cluster/cluster.ts';
import type { Resource } from '../../cluster/resource.ts';
import type { Masker } from '../../compare/masker.ts';
import { UserError } from '../../core/errors.ts';
import type { Log } from '../../core/log.ts';
import type { ReleaseName } from '../../manifest/marks.ts';
import { displayName, groupKind, type KubeObject, refOf } from '../../manifest/object.ts';
import type { History } from './history.ts';
import type { Rivals } from './rivals.ts';

/** What stays unless `--delete-<word>` is given. */
export type OptIn = 'kept' | 'claims' | 'hooks' | 'crds' | 'unmarked';

export interface Sweep {
  kind: string;
  selector: string;
}

export interface DeleteOptions {
  dryRun: boolean;
  runHooks: boolean;
  keepHistory: boolean;
  allowDataLoss: boolean;
  ignoreUnreadable: boolean;
  ignoreUnreachable: boolean;
  optIns: Set<OptIn>;
  sweeps: Sweep[];
  /** For each wait. */
  timeoutMs: number;
  /** Absent where finalizers are never stripped. */
  stripFinalizersAfterMs?: number;
  tillerNamespace?: string;
}

/** What every step of one release's delete works with. */
export interface Context {
  cluster: Cluster;
  release: ReleaseName;
  options: DeleteOptions;
  rivals: Rivals;
  masker: Masker;
  log: Log;
}

/** A `dependant` is owned by something that is deleted; a `bystander` is another's, in a CRD or Namespace that is. */
export type Origin = 'manifest' | 'hook' | 'crds' | 'claim' | 'sweep' | 'dependant' | 'bystander';

export interface Target {
  /** As written, or as found. */
  object: KubeObject;
  /** Absent where the kind is no longer served. */
  resource?: Resource;
  /** Absent where it was gone when the plan was made. */
  live?: KubeObject;
  origin: Origin;
  note?: string;
}

export interface Reason {
  reason: string;
  optIn?: OptIn;
}

export type Staying = Target & Reason;

export interface Plan {
  release: ReleaseName;
  history: History;
  targets: Target[];
  staying: Staying[];
  /** The claims and volumes that go, by whatever way. */
  claims: KubeObject[];
  /** With any of these, nothing is changed. */
  refusals: string[];
  warnings: string[];
}

/** The delete ran, and the release is not gone: exit 1. */
export class UnfinishedError extends UserError {}

export const isCrd = (object: KubeObject) => groupKind(object) === 'CustomResourceDefinition.apiextensions.k8s.io';
export const isNamespace = (object: KubeObject) => groupKind(object) === 'Namespace';
export const isClaim = (object: KubeObject) => groupKind(object) === 'PersistentVolumeClaim';
export const isStorage = (object: KubeObject) => isClaim(object) || groupKind(object) === 'PersistentVolume';

export function nameOf(object: KubeObject, { namespace }: ReleaseName): string {
  return displayName(refOf(object), namespace);
}

export function foundTarget(resource: Resource, live: KubeObject, origin: Origin, note?: string): Target {
  return { object: live, resource, live, origin, note };
}
