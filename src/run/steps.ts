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
  /** Absent where it was gone when the plan was made. */
  live?: KubeObject;
  /** It goes only because its owner does, or the CRD that holds it. */
  follows?: 'owner' | 'holder';
}

export interface DeleteStep {
  action: 'delete';
  deletions: Deletion[];
  /** Each is read again first, and stays if it has changed hands since the plan was made. */
  recheck?: boolean;
  /** Any change since it was read fails the step. */
  ifUnchanged?: boolean;
  propagation?: 'Foreground' | 'Orphan';
}

export interface HooksStep {
  action: 'run-hooks';
  event: string;
  /** In order. */
  hooks: HookObject[];
  /** The revision that says what earlier runs of them have left. */
  source: StoredRevision;
  effects: Effect[];
}

export interface HandOverStep {
  action: 'hand-over';
  resource: Resource;
  recorded: KubeObject;
  /** Where the object still differs from the record. */
  kept: FieldPath[];
  /** How the release was written, and when. */
  installer: { storage: RecordFormat; operation: 'Apply' | 'Update'; time?: string; manager?: string };
  /** The next upgrade applies server-side, though the last one did not. */
  isBeforeSwitch?: boolean;
  /** Of a custom resource. */
  shape?: Shape;
}

/** What Helm will write is foretold by the preview. */
export type HelmStep = { effects: Effect[] } & (
  | { action: 'helm-upgrade'; chart: Chart; options: UpgradeOptions }
  | { action: 'helm-rollback'; revision: number; options: RollbackOptions }
  | { action: 'helm-uninstall'; options: RollbackOptions }
);

/** One without a description only keeps the books. The namespace that holds the lock comes before the lock. */
export type Step = { description?: string; isBeforeLock?: boolean } & (
  | (Write & { action: 'create' | 'patch' })
  /** `live` is what it writes over. */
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
  /** Until the pods that are stopping under these accounts have stopped. */
  | { action: 'await-pods'; accounts: ObjectRef[] }
  /** Forced, side by side, and waiting a moment for kinds and accounts that are on their way. */
  | { action: 'apply-all'; objects: KubeObject[]; manager: string }
  /** Puts Helm's ownership marks on live objects. */
  | { action: 'mark'; objects: Present[] }
  | { action: 'create-record'; record: StoredRecord }
  /** A change that is `optional` is given up, with a warning, where the server refuses it. */
  | { action: 'change-record'; record: StoredRecord; change: RecordChange; optional?: boolean }
  | { action: 'back-up'; path: string; content: JsonObject; makesFolder?: boolean }
);

export interface Plan {
  steps: Step[];
  /** What stands in the way, or will surprise, whatever the steps destroy. */
  obstacles: Obstacle[];
  warnings: string[];
}

/** The plan for one release. Its name is empty where the steps concern none. */
export type ReleasePlan = Plan & Subject;

export function joinPlans(...plans: Partial<Plan>[]): Plan {
  return {
    steps: plans.flatMap(({ steps = [] }) => steps),
    obstacles: plans.flatMap(({ obstacles = [] }) => obstacles),
    warnings: plans.flatMap(({ warnings = [] }) => warnings),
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

/** Described by the objects that are still there. */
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
