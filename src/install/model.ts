import type { Observed } from '../cluster/live-objects.ts';
import type { Concern, ConcernId, Operation, ReleaseResult } from '../compare/result.ts';
import type { ApplyOptions } from '../helm/chart.ts';
import { flag } from '../helm/chart.ts';
import type { KubeObject } from '../manifest/object.ts';
import type { HelmStep, Plan, Problem, Step } from '../plan/steps.ts';
import type { RecordRewrite, Upgrade, UpgradeContext, UpgradeRequest } from '../preview/model.ts';
import type { ObjectReadiness } from '../readiness/tracker.ts';
import type { Hook, Release } from '../release/model.ts';
import type { Ownership } from '../release/ownership.ts';
import type { HookObject } from '../release/revision.ts';

export interface InstallRequest extends UpgradeRequest {
  apply: ApplyOptions & { timeoutMs: number };
  dryRun?: boolean;
  skipChecks?: boolean;
  allowDataLoss?: boolean;
  recover?: boolean;
  /** Whether to wait for readiness once Helm is done. */
  awaitReadiness: boolean;
  stableForMs?: number;
  atomic?: boolean;
  /** What in the preview's summary stops the run. */
  failOn?: ConcernId[];
}

export interface InstallContext extends UpgradeContext {
  /** Plans the migration of a release that only Helm 2 holds, with all that stands against upgrading it afterwards. */
  planMigration(release: Release, upgrade: Upgrade): Promise<Plan>;
  /** Where the user is asked first: shows the plan, and resolves to whether to go on. */
  confirm?(planned: InstallResult): Promise<boolean>;
}

/** An object that Helm writes besides the manifest. `ownership` is known where it exists. */
export type Extra = Observed & { ownership?: Ownership };
export type DueHook = Extra & HookObject;

/** All that was read about an install. */
export interface InstallFacts {
  /** As it was then. */
  release?: Release;
  upgrade: Upgrade;
  operation: Operation;
  /** Those that will run. */
  hooks: DueHook[];
  /** The hooks that an interrupted run had started. */
  interruptedHooks: Hook[];
  /** Those of `crds/` that Helm will send. */
  crds: Extra[];
  /** All of `crds/`, where some kind is not served yet. */
  shippedCrds: KubeObject[];
  /** Under `--upgrade-crds`: those of `crds/` that the cluster lacks, or has otherwise. */
  crdUpgrades: Observed[];
  absentNamespaces: string[];
  /** Stored manifests that Helm could not work from. */
  rewrites: RecordRewrite[];

  migration?: Plan;
  /** Helm then leaves validation to the server too, but only after downloading its schemas to find that out. */
  serverValidates: boolean;
}

export interface InstallPlan extends Plan {
  facts: InstallFacts;
  /** The number that the new revision will have. */
  revision: number;
  /** The namespace comes before the lock, which lives in it. After a migration the plan is made anew. */
  steps: (Step & { phase?: 'namespace' | 'migration' })[];
  helmStep: Step & HelmStep;
}

export interface CheckedPlan extends InstallPlan {
  concerns: Concern[];
}

/** The flags by which the user has let go of what the guard would otherwise keep. */
export function permittedFor({ allowDataLoss, apply }: InstallRequest): string[] {
  return [...flag('allow-data-loss', allowDataLoss), ...flag('take-ownership', apply.takeOwnership)];
}

/** Masked, and in the shape that `-o json` prints. */
export interface InstallResult {
  /** `failed`: Helm gave up, and no hook or workload explains it. */
  result: 'planned' | 'refused' | 'deployed' | 'not-ready' | 'failed';
  name: string;
  namespace: string;
  operation: Operation;
  revision: number;
  /** For a rollback: the revision that it goes to. */
  target?: number;
  chart: string;
  steps: string[];
  problems: Problem[];
  warnings: string[];
  /** Under `--dry-run`. */
  preview?: ReleaseResult;
  /** Why it is `not-ready` or `failed`. */
  error?: string;
  readiness?: (ObjectReadiness & { hook?: boolean })[];
  /** What `--atomic` did about a failure. */
  undo?: { done: boolean; message: string };
  drift?: ReleaseResult;
  notes?: string;
}
