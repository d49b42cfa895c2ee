// A plan's steps. Each says what it writes, and nothing about whether that is safe.
import type { Present, Resource } from '../cluster/resource.ts';
import type { Shape } from '../compare/shape.ts';
import type { JsonObject } from '../core/json.ts';
import { someOf } from '../core/text.ts';
import type { Chart } from '../helm/chart.ts';
import type { RollbackOptions, UpgradeOptions } from '../helm/helm.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import { nameOf } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { RecordFormat, StoredRecord } from '../release/model.ts';
import type { RecordChange } from '../release/records.ts';
import { resourceOfRecord } from '../release/records.ts';
import type { HookObject } from '../release/revision.ts';
import type { Effect } from '../risk/effect.ts';
import type { Obstacle } from '../risk/risk.ts';
import type { Subject } from '../survey/survey.ts';

/** One request. `object` is the one that is sent or, for a patch, the one that is patched. */
export type Write = { resource: Resource; object: KubeObject; manager?: string } & (
  | { action: 'create'; ifAbsent?: boolean }
  | { action: 'replace'; strict?: boolean }
  | { action: 'patch'; patch: JsonObject }
  | { action: 'apply'; force?: boolean }
);

export interface Deletion {
  /** As written, or as found. */
  object: KubeObject;
  /** Absent where the kind is no longer served. */
  resource?: Resource;
  /** Absent where the object was already gone when the plan was made. */
  live?: KubeObject;
  /** Set where the object is deleted only because its owner is, or its CRD (`holder`). */
  follows?: 'owner' | 'holder';
}

export interface DeleteStep {
  action: 'delete';
  deletions: Deletion[];
  /** Reads each object again first, and skips one whose owner or keep policy has changed since the plan was made. */
  recheck?: boolean;
  /** Fails the step if an object has changed since it was read. */
  ifUnchanged?: boolean;
  propagation?: 'Foreground' | 'Orphan';
}

export interface HooksStep {
  action: 'run-hooks';
  event: string;
  /** In the order in which they run. */
  hooks: HookObject[];
  /** The revision by which leftovers of earlier runs of these hooks are recognised. */
  source: StoredRevision;
  effects: Effect[];
}

export interface HandOverStep {
  action: 'hand-over';
  resource: Resource;
  recorded: KubeObject;
  /** Where the object still differs from the record. */
  kept: FieldPath[];
  /** Whether the next render may lack a field, named as in `managedFields`. Helm would erase it as its only owner. */
  mayBeDropped?: (trail: readonly string[], isReverted?: boolean) => boolean;
  /** How the release was written, and when. */
  installer: { storage: RecordFormat; operation: 'Apply' | 'Update'; time?: string; manager?: string };
  /** The next upgrade applies server-side, though the last one did not. */
  isBeforeSwitch?: boolean;
  /** The shape of a custom resource, from its CRD. */
  shape?: Shape;
}

/** A call of the helm program. `effects` are the preview's prediction of what it will write. */
export type HelmStep = { effects: Effect[] } & (
  | { action: 'helm-upgrade'; chart: Chart; options: UpgradeOptions }
  | { action: 'helm-rollback'; revision: number; options: RollbackOptions }
  | { action: 'helm-uninstall'; options: RollbackOptions }
);

/**
 * A step without a description is bookkeeping, and is not shown. `isBeforeLock` is for creating the namespace that the
 * lock's Lease is in.
 */
export type Step = { description?: string; isBeforeLock?: boolean } & (
  | (Write & { action: 'create' | 'patch' })
  /** `live` is the object that is overwritten. */
  | (Write & { action: 'replace' | 'apply'; live: KubeObject | undefined; origin?: 'crds' })
  | DeleteStep
  | HooksStep
  | HelmStep
  | HandOverStep
  /** Fails where anything but the status has changed since `object` was read. */
  | ({ action: 'patch-as-seen'; resource: Resource; object: KubeObject; patch: JsonObject; manager: string } & Pick<
      Effect,
      'shape' | 'drift'
    >)
  /** Waits for the terminating pods that run under these service accounts. */
  | { action: 'await-pods'; accounts: ObjectRef[] }
  /** Force-applies the objects in parallel, and retries briefly while a CRD or service account is not there yet. */
  | { action: 'apply-all'; objects: KubeObject[]; manager: string }
  /** Puts Helm's ownership marks on live objects. */
  | { action: 'mark'; objects: Present[] }
  | { action: 'create-record'; record: StoredRecord }
  /** A change that is `optional` is given up, with a warning, where the server refuses it. */
  | { action: 'change-record'; record: StoredRecord; change: RecordChange; optional?: boolean }
  /** Keeps a copy of the object in the cluster, for a rerun to put back while `record` is the current one. */
  | { action: 'save-copy'; original: KubeObject; record?: StoredRecord }
  | { action: 'drop-copy'; original: KubeObject }
  | { action: 'back-up'; path: string; content: JsonObject; makesFolder?: boolean }
);

export interface Plan {
  steps: Step[];
  /** The failures and caveats that the planner found. `assess` adds what the steps would destroy. */
  obstacles: Obstacle[];
}

/** The plan for one release. The release's name is empty where the steps concern none. */
export interface ReleasePlan extends Plan, Subject {
  /** The judge dry-runs the pods that the plan would start. */
  triesPods?: boolean;
}

export function joinPlans(...plans: Partial<Plan>[]): Plan {
  return {
    steps: plans.flatMap(({ steps = [] }) => steps),
    obstacles: plans.flatMap(({ obstacles = [] }) => obstacles),
  };
}

export const describeSteps = (steps: Step[]): string[] => steps.flatMap(({ description }) => description ?? []);

export function deletionOf({ resource, live }: Present): Deletion {
  return { object: live, resource, live };
}

export function recordDeletion(record: StoredRecord): Deletion {
  return deletionOf({ resource: resourceOfRecord(record), live: record.object });
}

const MOST_NAMED = 10;

/** A step whose description names only the objects that still exist. */
export function deleteStep(
  deletions: Deletion[],
  home: string,
  options: Omit<DeleteStep, 'action' | 'deletions'> = {},
): Step & DeleteStep {
  const names = deletions.flatMap(({ live }) => (live ? nameOf(live, home) : []));
  return {
    action: 'delete',
    deletions,
    ...options,
    description: names.length > 0 ? `delete ${someOf(names, MOST_NAMED)}` : undefined,
  };
}
