import type { Operation, ReleaseResult, RiskResult, SummaryId } from '../compare/result.ts';
import type { ApplyOptions } from '../helm/chart.ts';
import type { AskedCrd } from '../preview/coming-apis.ts';
import type { DueHook, HelmExtras } from '../preview/extras.ts';
import type { RecordRewrite, Upgrade, UpgradeContext, UpgradeRequest } from '../preview/model.ts';
import type { Unserved } from '../preview/unserved.ts';
import type { ObjectReadiness } from '../readiness/tracker.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Hook, Release } from '../release/model.ts';
import type { RunOptions, User } from '../run/runner.ts';
import type { HelmStep, ReleasePlan, Step } from '../run/steps.ts';

export interface InstallRequest extends UpgradeRequest, Omit<RunOptions, 'timeoutMs'> {
  apply: ApplyOptions & { timeoutMs: number };
  skipChecks?: boolean;
  allowDataLoss?: boolean;
  recover?: boolean;
  /** Whether to wait for readiness once Helm is done. */
  awaitReadiness: boolean;
  stableForMs?: number;
  atomic?: boolean;
  /** The risks that `--fail-on` turns into refusals. */
  failOn?: SummaryId[];
}

export interface InstallContext extends UpgradeContext {
  user: User;
  /** Plans the migration of a release that only Helm 2 holds, with all that stands against upgrading it afterwards. */
  planMigration(release: Release, upgrade: Upgrade): Promise<ReleasePlan>;
  /** Shows a rollback's plan before anything is written. */
  show?(planned: InstallResult, isAsking: boolean): void;
}

/** All that was read about an install. */
export interface InstallFacts extends HelmExtras {
  /** The release as it was when these facts were read. */
  release?: Release;
  /** The newest revision of a first install that still owes an install hook. */
  unfinished?: StoredRevision;
  upgrade: Upgrade;
  /** We run the hooks, and Helm runs none. */
  runsHooks: boolean;
  /** The objects, the release's own or taken over, that are in the way of a hook whose policy does not remove them. */
  leftoverHooks: DueHook[];
  /** The hooks that an interrupted run had started. */
  interruptedHooks: Hook[];
  unserved: Unserved[];
  askedCrds: AskedCrd[];
  /** At a first install, Helm goes on only once the cluster serves what is in `crds/`. */
  helmAwaitsCrds: boolean;
  absentNamespaces: string[];
  /** Stored manifests that Helm could not work from. */
  rewrites: RecordRewrite[];
  migration?: ReleasePlan;
  /**
   * The server validates fields. Helm would then skip its own validation, but only after downloading the schemas, so we
   * turn that off.
   */
  serverValidates: boolean;
}

/** The phases run in this order. After `migration`, the rest is planned again. */
export type InstallStep = Step & {
  phase: 'namespace' | 'migration' | 'preparation' | 'before-helm' | 'helm' | 'after-helm';
};

export interface InstallPlan extends ReleasePlan {
  facts: InstallFacts;
  /** The number that the new revision will have. */
  revision: number;
  steps: InstallStep[];
  helmStep: Step & HelmStep;
}

export type DeployOutcome = Pick<InstallResult, 'result'> & Partial<InstallResult>;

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
  problems: RiskResult[];
  warnings: string[];
  /** The file that holds what was overwritten. */
  backup?: string;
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
