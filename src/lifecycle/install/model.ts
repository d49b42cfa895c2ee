import type { Observed } from '../../cluster/live-objects.ts';
import type { Resource } from '../../cluster/resource.ts';
import type { ReleaseResult } from '../../compare/result.ts';
import type { LocatedHook } from '../../drift/hooks.ts';
import type { Upgrade, UpgradeContext, UpgradeRequest } from '../../drift/upgrade/gather.ts';
import type { ApplyOptions } from '../../helm/chart.ts';
import type { KubeObject, ObjectRef } from '../../manifest/object.ts';
import type { ObjectReadiness } from '../../readiness/watch.ts';
import type { Release, StoredRecord } from '../../release/model.ts';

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
}

/** Takes over a release that only Helm 2 holds. */
export interface Migrator {
  /** What stands against migrating and then upgrading, beyond the usual checks. It only reads. */
  check(release: Release, upgrade: Upgrade): Promise<Problem[]>;
  /** Called with the release's lock held. */
  migrate(release: Release): Promise<void>;
}

export interface InstallContext extends UpgradeContext {
  migrator?: Migrator;
}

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
  | 'release-state';

/** A reason to refuse. Whoever makes one masks the text that it quotes. */
export interface Problem {
  id: ProblemId;
  /** Absent where it concerns the whole release. */
  object?: ObjectRef;
  message: string;
  remedy: string;
}

/** A write that has to come before Helm's. */
export type Step =
  | { action: 'create-namespace'; object: KubeObject }
  | { action: 'migrate'; release: Release }
  | { action: 'recover'; record: StoredRecord; isOurs: boolean }
  | { action: 'map-apis'; record: StoredRecord; manifest: string; mappings: string[] }
  | { action: 'create-crd'; object: KubeObject }
  | { action: 'remove-hook'; object: KubeObject; resource: Resource };

export interface InstallPlan {
  /** As it was when the plan was made. */
  release?: Release;
  upgrade: Upgrade;
  operation: 'install' | 'upgrade';
  /** Those that will run. */
  hooks: (LocatedHook & Observed)[];
  /** The number that the new revision will have. */
  revision: number;
  /** Helm then leaves validation to the server too, but only after downloading its schemas to find that out. */
  serverValidates: boolean;
  steps: Step[];
  problems: Problem[];
  warnings: string[];
}

/** Masked, and in the shape that `-o json` prints. */
export interface InstallResult {
  /** `failed`: Helm gave up, and no hook or workload explains it. */
  result: 'planned' | 'refused' | 'deployed' | 'not-ready' | 'failed';
  name: string;
  namespace: string;
  operation: InstallPlan['operation'];
  revision: number;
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
