// A plan's steps. Each says what it writes, and what that destroys.
import type { Present, Resource } from '../cluster/resource.ts';
import type { JsonObject } from '../core/json.ts';
import type { Chart } from '../helm/chart.ts';
import type { RollbackOptions, UpgradeOptions } from '../helm/helm.ts';
import type { FieldPath } from '../manifest/field-path.ts';
import type { KubeObject, ObjectRef } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Loss } from '../release/loss.ts';
import type { RecordFormat, StoredRecord } from '../release/model.ts';
import type { Ownership } from '../release/ownership.ts';
import { OURS } from '../release/ownership.ts';
import type { RecordChange } from '../release/records.ts';
import { resourceOfRecord } from '../release/records.ts';
import type { HookObject } from '../release/revision.ts';

/** One request. `object` is the one that is sent or, for a patch, the one that is patched. */
export type Write = { resource: Resource; object: KubeObject; manager?: string } & (
  | { action: 'create'; ifAbsent?: boolean; strict?: boolean }
  | { action: 'replace' }
  | { action: 'patch'; patch: object }
  | { action: 'apply'; force?: boolean }
);

export interface Deletion {
  /** As written, or as found. */
  object: KubeObject;
  /** Absent where the kind is no longer served. */
  resource?: Resource;
  /** Absent where it was gone when the plan was made. */
  live?: KubeObject;
  ownership: Ownership;
  /** The flag that permits it where the object is kept, or not the release's. */
  flag?: string;
  /** It goes only because its owner does. */
  isDependant?: boolean;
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
  source: StoredRevision;
}

export interface HandOverStep {
  action: 'hand-over';
  resource: Resource;
  recorded: KubeObject;
  /** Where the object still differs from the record. */
  kept: FieldPath[];
  /** How the release was written, and when. */
  installer: { storage: RecordFormat; operation: 'Apply' | 'Update'; time?: string };
}

export type HelmStep =
  | { action: 'helm-upgrade'; chart: Chart; options: UpgradeOptions }
  | { action: 'helm-rollback'; revision: number; options: RollbackOptions }
  | { action: 'helm-uninstall'; options: RollbackOptions };

export type Step = { description?: string; losses?: Loss[] } & (
  | Write
  | DeleteStep
  | HooksStep
  | HelmStep
  | HandOverStep
  /** Fails where anything but the status has changed since `object` was read. */
  | { action: 'patch-as-seen'; resource: Resource; object: KubeObject; patch: JsonObject; manager: string }
  /** Forced, side by side, and waiting a moment for kinds and accounts that are on their way. */
  | { action: 'apply-all'; objects: KubeObject[]; manager: string }
  /** Puts Helm's ownership marks on live objects. */
  | { action: 'mark'; objects: Present[] }
  | { action: 'create-record'; record: StoredRecord }
  /** A change that is `optional` is given up, with a warning, where the server refuses it. */
  | { action: 'change-record'; record: StoredRecord; change: RecordChange; optional?: boolean }
  | { action: 'back-up'; path: string; content: JsonObject; makesFolder?: boolean }
);

export type ProblemId =
  | 'rejected'
  | 'immutable'
  | 'conflict'
  | 'not-owned'
  | 'missing-crd'
  | 'missing-namespace'
  | 'forbidden'
  | 'record-too-large'
  | 'unchecked'
  | 'data-loss'
  | 'release-state'
  | 'fail-on';

/** A reason to refuse. Whoever makes one masks the text that it quotes. */
export interface Problem {
  id: ProblemId;
  /** Absent where it concerns the whole release. */
  object?: ObjectRef;
  message: string;
  remedy: string;
}

export interface Plan {
  steps: Step[];
  /** With any of these, nothing is written. */
  problems: Problem[];
  warnings: string[];
}

export function joinPlans(...plans: Partial<Plan>[]): Plan {
  return {
    steps: plans.flatMap(({ steps = [] }) => steps),
    problems: plans.flatMap(({ problems = [] }) => problems),
    warnings: plans.flatMap(({ warnings = [] }) => warnings),
  };
}

export const describeSteps = (steps: Step[]): string[] => steps.flatMap(({ description }) => description ?? []);

export function deletionOf({ resource, live }: Present, ownership: Ownership, flag?: string): Deletion {
  return { object: live, resource, live, ownership, flag };
}

export function recordDeletion(record: StoredRecord): Deletion {
  return deletionOf({ resource: resourceOfRecord(record), live: record.object }, OURS);
}
